import { isDeepStrictEqual } from "node:util";
import type { Reason } from "../../util/errors.ts";
import { hasBadResult, hasWaitingEdit, isOpen, isRejected, openRequest } from "../state/call.ts";
import { hasWakingMessage, idleStatusOf } from "../state/idle-status.ts";
import { RECOVERIES } from "../state/limits.ts";
import { parkedWait } from "../state/parked.ts";
import { placeGivenUp } from "../state/pool.ts";
import { liveChildren, openCalls } from "../state/run.ts";
import { hasEnded } from "../state/status.ts";
import { applyDecision, todaysBudget } from "../upgrade/apply-decision.ts";
import { act, type ReleasePlan, type Steps } from "./action.ts";
import { advanceCalls } from "./calls.ts";
import { recheckEvidence } from "./chosen-calls.ts";
import { leaveUnread, waitsForResult } from "./deferrals.ts";
import { readInbox } from "./inbox.ts";
import { callModel } from "./model-call.ts";
import { stillHasNoPlace } from "./pools.ts";
import { stillHasNoRoom } from "./room.ts";
import { Block, type Session } from "./session.ts";
import { settling } from "./settle.ts";
import { initialize, pause, receive, reduce } from "./transition.ts";
import { type Next, retryTime, type Wait } from "./wait.ts";

const ENDED_BY_MESSAGE = new Set([
  "NO_PROGRESS",
  "REPLY_CUT_OFF",
  "REPLY_INCOMPLETE",
  "MODEL_REFUSED",
  "RESULT_INVALID",
]);

/**
 * Drives a run until its lease is given up. Each step looks only at the journal's state and the session, so a
 * recovery is the same walk as a first run. Live execution, `check` and the simulator all run this.
 */
export function* machine(session: Session): Steps {
  const { run } = session;
  if (run.ending) {
    const release = { status: run.ending.status, wakeAt: null, onCode: false };
    // The store refuses the release while an item is unread, even though no item can change a run that has ended.
    do yield* readInbox(session);
    while (!(yield* act({ do: "commit", tail: [], release })));
    return;
  }
  while (!run.ending) {
    let wait: Wait | undefined;
    try {
      if (session.inbox.length > 0 && !(yield* readInbox(session))) return yield* leaveUnread(session);
      wait = (yield* step(session)) ?? undefined;
      if (wait && run.blocked && session.upToDate && !session.stopping) session.record({ kind: "unblocked" });
    } catch (thrown) {
      if (!(thrown instanceof Block)) throw thrown;
      wait = block(session, thrown);
    }
    if (wait && run.placed) session.record({ kind: "rested" });
    if (wait && (yield* act({ do: "commit", tail: [], release: releasePlanOf(session, wait) }))) return;
  }
}

/** Chooses the next step. The first line that applies wins. It is a plain function, which keeps the generators shallow. */
function step(session: Session): Next | Steps {
  const { run, options } = session;
  if (options.recoveries > RECOVERIES && !run.cancel) throw crashLoop(options.recoveries);
  const settle = settling(session);
  if (settle) return settle;
  if (run.lateWrites.length > 0) return waiting({});
  if (run.cancel) return endCancelled(session);
  if (run.turn?.calls.some(hasBadResult)) return waiting({});
  if (waitsForResult(session)) return waiting({});
  if (session.stopping || !options.program) return waiting({ wakeAt: session.now });
  if (options.unconfigured) throw new Block(options.unconfigured, "time");
  if (!session.upToDate) return catchUp(session);
  if (!run.initialized) return initialize(session);
  if (run.replyFault) {
    if (!session.mayPassFault) throw badReply(run.replyFault);
    session.mayPassFault = false;
    session.record({ kind: "unblocked" });
  }
  if (run.interrupt) return pause(session);
  if (run.turn?.reply) return run.turn.calls.some(isOpen) ? advanceCalls(session, run.turn) : reduce(session, run.turn);
  if (hasWakingMessage(run)) return receive(session);
  if (run.suspension) {
    const { until } = run.suspension;
    const wakes =
      (until ?? Infinity) <= session.now ||
      (session.mayWake && (until !== undefined || !session.program.conversational));
    if (wakes) session.record({ kind: "woke" });
    return waiting(wakes ? undefined : {});
  }
  if (run.stalled.turns >= run.limits.turnsWithoutProgress) throw noProgress(run.stalled.turns);
  if (session.yielding && !run.turn) return waiting({ wakeAt: session.now });
  // What is rerun for a new model waits until `observe` leaves a turn to it.
  const rechecks = run.recheck === "model" ? !session.program.ownStages.has("observe") : run.recheck;
  return rechecks ? recheckEvidence(session) : callModel(session);
}

function* endCancelled({ run }: Session): Steps {
  const release = { status: "cancelled", wakeAt: null, onCode: false } as const;
  yield* act({ do: "commit", tail: [{ kind: "cancelled" }], counters: placeGivenUp(run), release });
}

// biome-ignore lint/correctness/useYield: a step that takes no action.
function* waiting(wait: Wait | undefined): Next {
  return wait;
}

function* catchUp(session: Session): Next {
  if (yield* mustKeepWaiting(session)) return {};
  yield* applyDecision(session);
  return undefined;
}

/** A run may be claimed only to deliver a notice, or to look at another run's write. No fuel is spent on that. */
function* mustKeepWaiting(session: Session): Steps<boolean> {
  const { run, program, now } = session;
  const sameCode =
    run.revision.digest === program.revision.digest && isDeepStrictEqual(run.budget, todaysBudget(session));
  const prompted = session.itemsRead > (run.blocked ? session.newsRead : 0);
  if (session.options.explicit || prompted || !sameCode) return false;
  // Whoever read the message that ends a stall may have stopped, or lacked the code.
  if (run.blocked && ENDED_BY_MESSAGE.has(run.blocked.reason.code) && run.queue.length > 0) return false;
  const calls = openCalls(run);
  // Nothing is done about a message until a turn's plain reads have ended.
  const onlyReads =
    calls.length > 0 && calls.every(({ effect, approval }) => effect === "read" && approval.kind === "none");
  const told = run.interrupt || (run.queue.length > 0 && !onlyReads);
  if (run.blocked?.needs && !told) return yield* stillHasNoRoom(session);
  if (run.blocked) return !run.blocked.transient && (!run.blocked.onCode || session.newsRead > 0);
  // Whoever read a message or an interrupt may have stopped before acting on it.
  if (told || (idleStatusOf(run, now).wakeAt ?? Infinity) <= now) return false;
  if (calls.some(hasWaitingEdit)) return false;
  if (run.queuedAt !== undefined) return yield* stillHasNoPlace(session);
  if (!run.delay) return calls[0] !== undefined && openRequest(calls[0]) !== undefined;
  const { identity, throttled } = run.delay;
  if (throttled) return yield* stillHasNoRoom(session);
  if (identity === undefined) return session.options.marked;
  const { records } = yield* act({ do: "writes", identities: [identity] });
  return records[0]?.holder?.goneAt === null && !calls.some(isRejected);
}

export function block(session: Session, { reason, remedy, needs }: Block): Wait {
  const { blocked } = session.run;
  if (!isDeepStrictEqual(reason, blocked?.reason) || needs?.terms !== blocked?.needs?.terms) {
    session.record({
      kind: "blocked",
      reason,
      now: session.now,
      ...(needs && { needs }),
      ...(remedy !== "operator" && { onCode: true }),
      ...(remedy === "time" && { transient: true }),
    });
  }
  // A message that came before the block ends it too, and nothing else would make the run due.
  if (!session.run.turn && ENDED_BY_MESSAGE.has(reason.code) && session.run.queue.length > 0)
    return { wakeAt: session.now };
  return remedy === "time" && !needs ? { wakeAt: retryTime(session) } : {};
}

function releasePlanOf(session: Session, wait: Wait): ReleasePlan {
  const { run, now } = session;
  const { status, wakeAt } = idleStatusOf(run, now);
  // A session that was stopped, or that lacks the agent's code, leaves the run due so that a worker finishes the job.
  const unfinished = !session.options.program || (session.stopping && liveChildren(run).length > 0);
  // Not even an expired request is asked anew until the decision is made.
  const next = session.decisionWaits ? parkedWait(run, now)?.wakeAt : wakeAt;
  const due = Math.min(
    unfinished && !hasEnded(status) ? now : Infinity,
    wait.wakeAt ?? Infinity,
    next ?? Infinity,
    session.lookAt ?? Infinity,
  );
  return {
    status,
    wakeAt: due === Infinity ? null : due,
    // A deploy may bring a ledger to ask, or a larger budget.
    onCode: status === "uncertain" || run.blocked?.onCode === true || run.blocked?.reason.code === "BUDGET_EXHAUSTED",
  };
}

function noProgress(turns: number): Block {
  const message =
    `Its last ${turns} turns each only failed, or repeated the turn before. ` +
    "Look at them, then send it a message that helps, or resume it to let it try one more turn.";
  return new Block({ code: "NO_PROGRESS", message, raise: { limit: "turnsWithoutProgress" } }, "operator");
}

function badReply({ code, message }: Reason): Block {
  return new Block({ code, message: `${message} Resume the run to go on.` }, "operator");
}

function crashLoop(recoveries: number): Block {
  const message =
    `Its worker died ${recoveries} times in a row before the run made progress, so the run may be what kills it. ` +
    "Look at the workers' logs, then resume it yourself.";
  return new Block({ code: "RECOVERY_LOOP", message }, "operator");
}
