import type { Failure } from "../core/machine/action.ts";
import type { ErrorCode } from "../util/codes.ts";
import { KeelsonError, messageOf, type Reason, sentence } from "../util/errors.ts";
import type { Secrets } from "../util/secrets/secrets.ts";
import { retryAfterIn } from "../util/time.ts";

/** The AI SDK's errors are read by shape, as each provider package may have its own copy of their classes. */
type ProviderError = {
  readonly name?: string;
  readonly statusCode?: number;
  readonly isRetryable?: boolean;
  readonly responseHeaders?: Readonly<Record<string, string>>;
  readonly responseBody?: string;
  readonly code?: unknown;
  readonly cause?: unknown;
};

const TOO_LONG =
  /context[ _-]?(length|window|size|limit)|(prompt|input|request|conversation) (is )?too (long|large)|too many (input )?tokens|maximum (number of|prompt|allowed input) (tokens|length)|input token count|reduce the length of the messages|input tokens exceed|exceeded model token limit/i;

/** These quote the chunk that they could not read, which may be reasoning. */
const UNREADABLE = /^AI_(JSONParse|TypeValidation)Error$/;

/** `fetch` would not build the request: the key, a header or the URL is malformed. */
const UNSENDABLE =
  /is an invalid header|to a ByteString|URL that includes credentials|Failed to parse URL|^Invalid URL/;

/** The provider package found fault with the request, and sent nothing. */
const REFUSED_BY_PACKAGE = /^AI_(Invalid(Argument|Prompt)|UnsupportedFunctionality|NoSuchModel)Error$/;
/** No connection was made, so the provider never saw the request. */
const UNREACHED =
  /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|UND_ERR_CONNECT_TIMEOUT|CERT_\w+|\w+_SELF_SIGNED_CERT|SELF_SIGNED_\w+|UNABLE_TO_VERIFY_\w+|ERR_TLS_CERT_\w+)$/;

/** With these, something between here and the model gave up waiting, and the model may have done the work. */
const TIMED_OUT = [408, 504, 524];

/** The error, and then each of its causes. */
function causesOf(thrown: unknown): ProviderError[] {
  const causes: ProviderError[] = [];
  for (let next = thrown; next instanceof Object && causes.length < 8; next = causes.at(-1)?.cause) causes.push(next);
  return causes;
}

/**
 * What a failed call means. Only its message is kept: the error itself carries the whole prompt.
 * `accepted`: the model had begun to answer.
 */
export function failureOf(thrown: unknown, accepted: boolean, promptBytes: number, secrets?: Secrets): Failure {
  const causes = causesOf(thrown);
  const { name } = causes[0] ?? {};
  // The AI Gateway's package wraps the HTTP error in one that has no headers, and makes up a status if there was none.
  const http = causes.find((each) => each.name === "AI_APICallError") ?? causes[0] ?? {};
  const { statusCode, isRetryable, responseHeaders, responseBody } = http;
  const said = UNREADABLE.test(name ?? "") ? "Its answer could not be read." : sentence(messageOf(thrown, secrets));
  const failed = (code: ErrorCode, message: string, facts: Omit<Failure, "kind" | "reason">): Failure => ({
    kind: "failed",
    reason: { code, message },
    ...facts,
  });
  if (thrown instanceof KeelsonError) {
    const { code } = thrown;
    const reason = { code, message: said, ...(code === "REPLY_TOO_LARGE" && { raise: { limit: "replyBytes" } }) };
    return { kind: "failed", reason, free: false, retryable: false };
  }
  if (name === "AI_LoadAPIKeyError" || name === "AI_LoadSettingError") {
    return failed("MODEL_KEY_MISSING", `${said} The CLI also reads a .env file beside the agent file.`, {
      free: true,
      retryable: false,
    });
  }

  const status = typeof statusCode === "number" && statusCode >= 400 ? statusCode : undefined;
  const unreached = causes.some(({ code }) => typeof code === "string" && UNREACHED.test(code));
  const free = !accepted && (status === undefined ? unreached : !TIMED_OUT.includes(status));
  const body = typeof responseBody === "string" ? responseBody.slice(0, 4_000) : "";
  if (status !== 429 && (status === 413 || TOO_LONG.test(`${said} ${body}`))) {
    return { kind: "failed", reason: overflow(`The provider said: ${said}`), free, retryable: true, promptBytes };
  }
  const message = `The model call failed${status ? ` with HTTP ${status}` : ""}: ${said}`;
  const unsent = (why: string): Failure => failed("MODEL_REJECTED", why, { free: true, retryable: false });
  if (!accepted && !status && /^not implemented/i.test(said))
    return unsent(
      `The model's doStream threw: ${said} Keelson calls doStream, never doGenerate, so give the model one.`,
    );
  if (!accepted && !status && UNSENDABLE.test(said))
    return unsent(`${message} Look at the provider's API key, headers and baseURL.`);
  if (!accepted && REFUSED_BY_PACKAGE.test(name ?? "")) return unsent(message);
  if (status && !(isRetryable ?? (status >= 500 || status === 429 || status === 408))) {
    return failed("MODEL_REJECTED", message, { free, retryable: false });
  }
  return failed("MODEL_UNAVAILABLE", message, {
    free,
    retryable: true,
    retryAfterMs: retryAfterMs(responseHeaders ?? {}, body),
  });
}

export function overflow(detail: string): Reason {
  const message = `The prompt is too long for the model. ${detail} Shorten the instructions or tools, or use a model with a larger window.`;
  return { code: "CONTEXT_OVERFLOW", message };
}

const LONGEST_DELAY_MS = 366 * 86_400_000;

function retryAfterMs(headers: Readonly<Record<string, string>>, body: string): number | undefined {
  const delays = [
    Number.parseFloat(headers["retry-after-ms"] ?? ""),
    retryAfterIn(headers["retry-after"] ?? "", headers.date),
    // Gemini says it in the body, as a RetryInfo.
    Number(/"retryDelay"\s*:\s*"([\d.]+)s"/.exec(body)?.[1]) * 1000,
  ];
  const delay = delays.find((ms) => ms >= 0);
  return delay === undefined ? undefined : Math.ceil(Math.min(delay, LONGEST_DELAY_MS));
}
