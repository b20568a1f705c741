import type { Entry, ToolResult } from "../../journal/entry.ts";
import { own } from "../../util/json.ts";
import type { Call } from "../state/call.ts";
import {
  awaitsReconcile,
  isAwaiting,
  isDeferred,
  isInDoubt,
  isRejected,
  isUnsettled,
  STILL_AWAITED,
  WORKER_STOPPED,
} from "../state/call.ts";
import { MOST_DEFERRALS, TOOL_ATTEMPTS } from "../state/limits.ts";
import { lostAttemptsEnd, settlesAt } from "../state/pending.ts";
import { takesSameInput } from "../state/revision.ts";
import { idempotencyKeyOf, openCalls } from "../state/run.ts";
import { act, type UnderWay } from "./action.ts";
import { awaitChildren, mayStartMore, wereTended } from "./children.ts";
import { deferral, giveUpDeferrals } from "./deferrals.ts";
import type { ProgramTool } from "./program.ts";
import type { Session } from "./session.ts";
import { type Next, retryTime, type Wait, waitUntil } from "./wait.ts";

/** The next step in finding out what became of earlier work, if any is left. Settling never dispatches. */
export function settling(session: Session): Next | undefined {
  const { run } = session;
  if (run.modelCall) {
    const reason = {
      code: "ANSWER_LOST",
      message: "Its worker stopped before the model's answer was stored.",
    } as const;
    session.record({ kind: "unanswered", reason, tokens: run.modelCall.tokens, usd: run.modelCall.usd ?? 0 });
  }
  giveUpDeferrals(session);
  const attempted = openCalls(run).filter((call) => isUnsettled(call) && !isDeferred(call));
  const children = attempted.filter(isAwaiting);
  if (children.length > 0 && !(wereTended(session) && mayStartMore(session))) return awaitChildren(session, children);

  for (const call of attempted) {
    // A write that only a person can settle is left exactly as it is.
    if (call.attempt.kind === "sent" && (call.effect !== "write" || canReconcile(session, call))) {
      session.record({ kind: "unknown", call: call.index, cause: WORKER_STOPPED });
    }
    if (!isInDoubt(call)) continue;
    const refused = call.attempt.kind === "unknown" && call.attempt.refusal !== undefined;
    const obstacle = call.effect === "write" ? "" : (whyNoRetry(session, call) ?? (refused ? UNCONFIRMED : undefined));
    if (obstacle !== undefined) return settleDoubt(session, call, obstacle);
    if (session.afterCrash && canReconcile(session, call)) return askBeforeRetry(session, call);
  }
  return undefined;
}

const UNCONFIRMED = "Its ledger cannot be asked.";

/** A retry under the same key is safe, so only a "yes" changes anything. It spares a receiver that has forgotten the key. */
function* askBeforeRetry(session: Session, call: Call): Next {
  session.afterCrash = false;
  const answer = yield* act({ do: "reconcile", call, idempotencyKey: idempotencyKeyOf(session.run, call) });
  if (!answer.ok || answer.value === "absent" || call.attempt.intent?.repeat) return undefined;
  if ("timeoutMs" in answer.value && !mayDeferAgain(session, call)) return undefined;
  session.record(fromLedger(session, call, answer.value));
  yield* session.flush();
  return undefined;
}

export function fromLedger(session: Session, call: Call, found: ToolResult | UnderWay): Entry {
  return "timeoutMs" in found
    ? { ...deferral(session, call, found.timeoutMs), source: "ledger" }
    : { kind: "observed", call: call.index, source: "ledger", ...found };
}

function mayDeferAgain({ run }: Session, { deferred }: Call): boolean {
  return !run.cancel && (deferred?.times ?? 0) < MOST_DEFERRALS;
}

function canReconcile({ run, options }: Session, call: Call): boolean {
  const tool = options.program?.tools.get(call.tool);
  return tool?.reconciles === true && takesSameInput(own(run.revision.tools, call.tool), tool.contract);
}

function whyNoRetry(session: Session, call: Call): string | undefined {
  if (call.attempt.intent?.child) return "Its record is gone.";
  if (session.run.cancel) return "The run was cancelled, so it is not tried again.";
  if (session.run.interrupt) return "The run was interrupted, so it is not tried again.";
  if (call.attempt.kind === "unknown" && session.now - call.attempt.since >= session.run.limits.idempotentMs) {
    return "Its first attempt is older than limits.idempotentMs, so its receiver may have forgotten the key.";
  }
  if (isRejected(call)) return "Another attempt was rejected.";
  if (call.tries >= TOOL_ATTEMPTS) return `It was tried ${call.tries} times.`;
  if ((call.retriesLater ?? 0) > session.run.limits.retriesLater) return "It asked too often to be tried later.";
  return session.noRetry.get(call.index);
}

function* settleDoubt(session: Session, call: Call, obstacle: string): Next {
  const uncertain = (reason: string, wait: Wait): Wait => {
    if (reason !== "" && call.attempt.kind === "unknown" && reason !== call.attempt.stuck) {
      const transient = wait.wakeAt !== undefined;
      session.record({
        kind: "uncertain",
        call: call.index,
        reason,
        now: session.now,
        ...(transient && { transient }),
      });
    }
    return wait;
  };
  if (!canReconcile(session, call)) {
    // A deploy may have taken away the `reconcile` that the call was waiting for.
    const lost = session.options.program && awaitsReconcile(call);
    return uncertain(obstacle || (lost ? UNCONFIRMED : ""), {});
  }

  // "It did not happen" counts only if the question was put after the last moment at which it still could.
  const askedAt = session.now;
  const idempotencyKey = idempotencyKeyOf(session.run, call);
  const refusal = call.attempt.kind === "unknown" ? call.attempt.refusal : undefined;
  const mark = session.options.marked ? (yield* act({ do: "writes", identities: [] })).mark : null;
  const { timeoutMs } = session.program.tools.get(call.tool) as ProgramTool;
  // A refusal ended the call's only attempt, unless a restore has wiped out others.
  const landsUntil = Math.max(
    refusal === undefined ? settlesAt(session.run, call) : 0,
    lostAttemptsEnd(session.run, timeoutMs, mark),
  );
  // Looked at before the question, since an attempt that ends while the ledger answers makes its "no" stale.
  const awaited = yield* act({ do: "awaited", idempotencyKey });
  const answer = yield* act({ do: "reconcile", call, idempotencyKey });
  if (!answer.ok) return uncertain(answer.reason.message, { wakeAt: retryTime(session) });
  if (answer.value !== "absent") {
    const underWay = "timeoutMs" in answer.value;
    if (underWay && !mayDeferAgain(session, call))
      return uncertain("Its ledger says that it is still under way.", { wakeAt: retryTime(session) });
    if (!underWay && call.attempt.intent?.repeat)
      return uncertain("Its ledger says that it happened, but may mean the earlier, identical write.", {});
    session.record(fromLedger(session, call, answer.value));
  } else if (askedAt < landsUntil) {
    const wait = yield* waitUntil(session, landsUntil);
    return (
      wait && uncertain("Its ledger has no record of it yet, and is asked again once it can no longer land.", wait)
    );
  } else if (awaited && (refusal === undefined || mark)) {
    return uncertain(STILL_AWAITED, { wakeAt: retryTime(session) });
  } else if (refusal === undefined) {
    session.record({ kind: "absent", call: call.index, source: "ledger" });
  } else {
    const bytes = Buffer.byteLength(refusal);
    session.record({ kind: "observed", call: call.index, source: "ledger", error: refusal, bytes });
  }
  yield* session.flush();
  return undefined;
}
