// What goes between the client and `fetch`.
import { RetryLater } from "../agent/later.ts";
import { retryAfterIn } from "../util/time.ts";
import { withExactNumbers } from "./exact-numbers.ts";
import { linesOf } from "./lines.ts";

/** The server, or something in front of it, turned a call away before any tool saw it. */
export class TurnedAway extends Error {}

const BEFORE_HANDLING = [401, 403, 429];
/** A server that asks for longer is refusing, and the model may know of another way. */
const LONGEST_WAIT_MS = 3_600_000;

export function fetchWith(headers: () => Readonly<Record<string, string>>): typeof fetch {
  return async (url, init) => {
    const merged = new Headers(headers());
    for (const [name, value] of new Headers(init?.headers)) merged.set(name, value);
    const response = await fetch(url, { ...init, headers: merged });
    const request = typeof init?.body === "string" ? JSON.parse(init.body) : undefined;
    if (response.status >= 400 && request?.method === "tools/call") throw await failureOf(response, request.id);
    return response.status === 200 ? exactly(response) : response;
  };
}

async function failureOf(response: Response, id: unknown): Promise<Error> {
  const body = await response.text();
  const wait = response.headers.get("retry-after");
  const message = `The server answered HTTP ${response.status}${wait ? ` (Retry-After: ${wait})` : ""}: ${body}`;
  const early = BEFORE_HANDLING.includes(response.status) && !response.redirected && !mayAnswer(body, id);
  const afterMs = Math.max(0, retryAfterIn(wait ?? "", response.headers.get("date") ?? ""));
  if (early && response.status === 429 && afterMs <= LONGEST_WAIT_MS) return new RetryLater({ afterMs, message });
  return early ? new TurnedAway(message) : new Error(message);
}

/** An answer to the call itself may come from its handler, which passes on a status that it met halfway. */
function mayAnswer(body: string, id: unknown): boolean {
  return new RegExp(`"id"\\s*:\\s*"?${id}\\b`).test(body);
}

async function exactly(response: Response): Promise<Response> {
  const type = response.headers.get("content-type") ?? "";
  if (/^application\/json/i.test(type)) return new Response(withExactNumbers(await response.text()), response);
  if (!/^text\/event-stream/i.test(type) || !response.body) return response;
  const events = exactEvents(response.body.pipeThrough(new TextDecoderStream()));
  return new Response(ReadableStream.from(events).pipeThrough(new TextEncoderStream()), response);
}

async function* exactEvents(chunks: AsyncIterable<string>): AsyncGenerator<string> {
  let data: string[] = [];
  for await (const line of linesOf(chunks)) {
    if (line.startsWith("data:")) data.push(line.slice("data:".length));
    else if (line !== "" || data.length === 0) yield `${line}\n`;
    else {
      yield `data:${withExactNumbers(data.join("\n")).replaceAll("\n", "\ndata:")}\n\n`;
      data = [];
    }
  }
}
