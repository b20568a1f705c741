// Stores the Intents of cleared calls, sends them, and records what came back.

import type { Entry, ToolResult } from "../../journal/entry.ts";
import type { Call, Intent } from "../state/call.ts";
import { hasBadResult, hasWritten, isInDoubt, isOpen } from "../state/call.ts";
import type { CounterChange } from "../state/counter.ts";
import { SHORT_DELAY_MS, TOOL_ATTEMPTS } from "../state/limits.ts";
import { parkedUntil } from "../state/parked.ts";
import { lostAttemptsEnd } from "../state/pending.ts";
import { openCalls } from "../state/run.ts";
import type { Mark } from "../state/write-record.ts";
import { followBase } from "../upgrade/apply-decision.ts";
import type { AttemptResult, Steps, UnderWay } from "./action.ts";
import { act } from "./action.ts";
import type { Clearance } from "./authorize.ts";
import { refusal } from "./barrier.ts";
import { deferral, unconfirmed } from "./deferrals.ts";
import { readInbox } from "./inbox.ts";
import { affordableIntents } from "./intent.ts";
import { drawOnPools, sharesBudget } from "./pools.ts";
import type { ProgramTool } from "./program.ts";
import { changeOf } from "./quotas.ts";
import { awaitPermit, fitting } from "./room.ts";
import { orBlock, type Session } from "./session.ts";
import { fromLedger } from "./settle.ts";
import { boundsOn, returnPermits, takePermits } from "./throttles.ts";
import type { Next, Wait } from "./wait.ts";
import { delay } from "./wait.ts";

const LOST_WRITE = "Nothing was sent: this write was made before the store was restored, perhaps by another run.";

export function* dispatch(session: Session, all: readonly Clearance[]): Next {
  const { run } = session;
  const { call: first, write } = all[0] as Clearance;
  if (write?.keySpent) {
    // A call keeps its key, and under this one a receiver would replay the other write's result and do nothing.
    const error = `${first.tool} did not go through, and this call cannot be sent again. Make a new call if it is still needed.`;
    session.record(refusal(first, "TOOL_FAILED", error));
    return undefined;
  }
  const limited = all.some(({ call, draws }) => draws.length > 0 || boundsOn(session, call).length > 0);
  const batch = limited ? yield* fitting(session, all) : all;
  if (batch.length === 0) return yield* awaitPermit(session, first);
  const found = write?.mark ? yield* askLedger(session, batch[0] as Clearance, write.mark) : "absent";
  if (found === "too early") return {};
  // Any run may have used a key that the whole store shares, and with other input. A new run has no claim to that result.
  const ownRetry = isInDoubt(first) && !first.attempt.intent?.repeat;
  const shared = write?.claim.erasedWith === null && !ownRetry;
  const disputed = shared && found !== "absent" && session.options.startedMarked === true;
  const cleared = disputed ? [{ ...(batch[0] as Clearance), write: { ...write, repeat: true } }] : batch;
  const intents = yield* commitIntents(session, cleared, limited);
  if (!Array.isArray(intents)) return intents;
  if (intents[0]?.child) return undefined;

  const calls = batch.slice(0, intents.length).map(({ call }) => call);
  session.afterCrash = false;
  session.throttledSince = undefined;
  if (found !== "absent") returnPermits(session, first, false);
  if (found === "absent") {
    const attempts = yield* act({ do: "dispatch", calls });
    for (const [at, attempt] of attempts.entries()) {
      const call = calls[at] as Call;
      if (attempt.kind !== "unknown" || attempt.ended) returnPermits(session, call, attempt.kind !== "unsent");
      session.record(entryOf(session, call, attempt));
    }
  } else if (disputed) session.record({ kind: "unknown", call: first.index, cause: LOST_WRITE });
  else session.record(fromLedger(session, first, found));
  const goOn = calls.filter((call) => parkedUntil(call, session.now) === undefined);
  if (session.resultsCanWait) return undefined;
  if (openCalls(run).length === 0) session.prepay("reduce", "observe");
  else if (goOn.length > 0 && !calls.some((call) => hasBadResult(call) || (isInDoubt(call) && call.effect === "write")))
    session.prepay("authorize");
  yield* session.flush();

  if (session.options.hasBase && hasWritten(first) && !hasBadResult(first)) yield* followBase(session);
  const retried = goOn.find(
    (call) => isOpen(call) && !hasBadResult(call) && call.effect !== "write" && call.tries < TOOL_ATTEMPTS,
  );
  if (retried) yield* act({ do: "sleep", ms: 50 * 4 ** retried.tries });
  return undefined;
}

/** A marked run may have made this write in the history that was lost. If so, the ledger's result is used. */
function* askLedger(
  session: Session,
  { call, idempotencyKey }: Clearance,
  mark: Mark,
): Steps<ToolResult | UnderWay | "absent" | "too early"> {
  const askedAt = session.now;
  const awaited = yield* act({ do: "awaited", idempotencyKey });
  const answer = orBlock(yield* act({ do: "reconcile", call, idempotencyKey }));
  if (answer !== "absent" || call.effect === "idempotent") return answer;
  const { timeoutMs } = session.program.tools.get(call.tool) as ProgramTool;
  const settledAt = lostAttemptsEnd(session.run, timeoutMs, mark);
  if (askedAt >= settledAt && !awaited) return answer;
  const until = Math.max(settledAt, awaited ? session.now + SHORT_DELAY_MS : 0);
  delay(session, { kind: "delayed", call: call.index, now: session.now, until });
  return "too early";
}

/** Gives nothing if the calls must be authorized again, because something has come in or a claim or a counter was refused. */
function* commitIntents(
  session: Session,
  batch: readonly Clearance[],
  limited: boolean,
): Steps<Intent[] | Wait | undefined> {
  const { call, write } = batch[0] as Clearance;
  for (;;) {
    const intents = affordableIntents(session, batch);
    const drawn = sharesBudget(session.run, intents) ? yield* drawOnPools(session, intents) : undefined;
    if (drawn && "wait" in drawn) return drawn.wait;
    const counters = limited
      ? intents
          .flatMap((intent, at) => countersOf(session, batch[at] as Clearance, intent))
          .concat(drawn?.counters ?? [])
      : drawn?.counters;
    const endsTurn = !intents[0]?.child && intents.length === openCalls(session.run).length;
    if (endsTurn && session.goesStraightOn) session.prepay("reduce", "observe");
    if (yield* act({ do: "commit", tail: intents, claim: write?.claim, counters })) return intents;
    if (session.inbox.length === 0) {
      session.refused();
      return undefined;
    }
    // Messages do not stop reads. Otherwise a stream of them could hold the turn up for ever.
    const harmless =
      call.effect === "read" && session.inbox.every(({ kind }) => kind === "message" || kind === "nudge");
    if (session.stopping || !harmless) return undefined;
    yield* readInbox(session);
  }
}

function countersOf(session: Session, { call, draws }: Clearance, intent: Intent): CounterChange[] {
  return [...draws.map((draw) => changeOf(session.run, draw)), ...takePermits(session, call, intent)];
}

function entryOf(session: Session, call: Call, attempt: AttemptResult): Entry {
  if (attempt.kind === "deferred") return deferral(session, call, attempt.timeoutMs);
  if (attempt.kind === "retryLater") {
    const retryAt = session.now + session.lagMs + attempt.afterMs;
    return { kind: "unsent", call: call.index, cause: attempt.cause, retryAt };
  }
  if (attempt.kind !== "returned") return { kind: attempt.kind, call: call.index, cause: attempt.cause };
  const { bytes, ...result } = attempt.result;
  const { error } = result;
  if (error !== undefined && call.attempt.kind === "sent" && call.attempt.afterUnknown) {
    return {
      kind: "unknown",
      call: call.index,
      cause: `It refused (${error}), but an earlier attempt may have happened.`,
    };
  }
  return unconfirmed(session, call, error) ?? { bytes, call: call.index, kind: "observed", ...result };
}
