// What the way that a reply ended means.
import type { Failure } from "../core/machine/action.ts";
import { correctionOf, type Said, undeclaredCalls } from "../core/state/reply.ts";
import { overflow } from "./failure.ts";
import type { Reply } from "./stream.ts";
import { tokenCount } from "./usage.ts";

/** The packages give these as `length`, but it was the context window that ran out. */
const WINDOW_FULL = /context_window_exceeded|^model_length$/;
/** The reply as the journal keeps it. */
export function saidIn(reply: Reply): Said {
  const { text, finish, rawFinish, commentary, extras } = reply;
  const said = { finish, text, ...(commentary !== undefined && { commentary }), ...extras };
  const odd = reply.calls.length === 0 && correctionOf(said);
  return { ...said, ...(odd && rawFinish && { rawFinish }), ...(isStarved(reply) && { starved: true }) };
}

/** Why nothing of the reply is kept, if that is so. */
export function failureIn(
  said: Said,
  rawFinish = said.finish,
  summarizing: boolean,
  promptBytes: number,
): Failure | undefined {
  const failed = { kind: "failed", free: false, retryable: true } as const;
  const ran = undeclaredCalls(said);
  if (ran) return summarizing ? { ...failed, reason: ran, retryable: false } : undefined;
  if (WINDOW_FULL.test(rawFinish))
    return { ...failed, reason: overflow(`The provider said: ${rawFinish}.`), promptBytes };
  if (!summarizing) return undefined;
  // A summary takes the history's place for good, so only a whole one will do.
  const reason = correctionOf({ text: said.text, finish: said.finish, rawFinish, starved: said.starved })?.reason;
  return (
    reason && { ...failed, reason: { ...reason, message: `No summary of the history was made. ${reason.message}` } }
  );
}

function isStarved({ finish, usage, text, calls }: Reply): boolean {
  if (finish !== "length") return false;
  const thought = tokenCount(usage?.outputTokens?.reasoning) ?? 0;
  return (
    (text.trim() === "" && calls.length === 0) || thought > (tokenCount(usage?.outputTokens?.total) ?? Infinity) / 2
  );
}
