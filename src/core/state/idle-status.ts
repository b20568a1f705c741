import type { EntryOf } from "../../journal/entry.ts";
import { type Reason, sentence } from "../../util/errors.ts";
import { backOff } from "../../util/time.ts";
import type { Call } from "./call.ts";
import {
  awaitsReconcile,
  hasBadResult,
  hasWaitingEdit,
  isAwaiting,
  isDeferred,
  isUncertain,
  openRequest,
  requestsOf,
} from "./call.ts";
import { SHORT_DELAY_MS } from "./limits.ts";
import { openInOrder, parkedWait, unparked } from "./parked.ts";
import type { Pending } from "./pending.ts";
import { pendingLateWrite, pendingOn } from "./pending.ts";
import type { ControlState } from "./run.ts";
import { askableCalls, idempotencyKeyOf, openCalls } from "./run.ts";
import type { Status } from "./status.ts";

export type IdleStatus = {
  readonly status: Exclude<Status, "running">;
  readonly reason?: Reason;
  readonly wakeAt?: number;
};

/** Where a run stands while nobody drives it. */
export function idleStatusOf(run: ControlState, now: number): IdleStatus {
  if (run.ending) return { status: run.ending.status, reason: run.ending.reason ?? cancelReason(run) };
  const calls = openCalls(run);
  const uncertain = calls.find(isUncertain);
  if (uncertain) return { status: "uncertain", reason: uncertainReason(run, uncertain) };
  if (run.lateWrites[0]) return { status: "uncertain", reason: lateReason(pendingLateWrite(run, run.lateWrites[0])) };
  if (run.blocked) return { status: "blocked", reason: run.blocked.reason, ...nextLookAtQuota(run.blocked, now) };
  const parked = parkedWait(run, now);
  if (calls.some((call) => isAwaiting(call) && !isDeferred(call))) return { status: "waiting", ...parked };
  if (run.cancel) return { status: "ready" };
  if (run.interrupt && calls.some((call) => isDeferred(call) && call.effect !== "read"))
    return { status: "waiting", ...parked };
  const bad = calls.find(hasBadResult)?.attempt;
  if (bad?.kind === "badResult") return { status: "blocked", reason: bad.failure };
  if (run.interrupt) return { status: run.queue.length > run.interrupt.unread ? "ready" : "suspended" };
  if (!parked) return statusWith(run, calls, now);
  const free = unparked(openInOrder(calls), now);
  const others = free.length > 0 ? statusWith(run, free, now) : undefined;
  return { status: "waiting", ...parked, wakeAt: Math.min(parked.wakeAt, others?.wakeAt ?? Infinity) };
}

/** `calls` are the open ones that nothing parked holds up. */
function statusWith(run: ControlState, calls: readonly Call[], now: number): IdleStatus {
  if (calls.some(hasWaitingEdit)) return { status: "ready" };
  if (run.queuedAt !== undefined) return queuedStatus(run, run.queuedAt, now);

  const requests = calls.flatMap((call) => openRequest(call) ?? []);
  const expiry = Math.min(...requests.map(({ expiresAt }) => expiresAt ?? Infinity));
  if (run.delay)
    return { status: "waiting", reason: delayReason(run.delay), wakeAt: Math.min(expiry, nextLook(run.delay, now)) };
  if (requests.length > 0) return { status: "waiting", wakeAt: expiry === Infinity ? undefined : expiry };
  if (run.suspension && !hasWakingMessage(run)) return { status: "suspended", wakeAt: run.suspension.until };
  if (run.retry && run.retry.at > now) return { status: "waiting", reason: run.retry.reason, wakeAt: run.retry.at };
  return { status: "ready" };
}

/** An independent child is woken when a place is free. Its own sub-agents are not, and must look for one. */
function queuedStatus({ started: { parent } }: ControlState, since: number, now: number): IdleStatus {
  const delayMs = parent?.places?.id === parent?.id ? SHORT_DELAY_MS : backOff(now - since, 50, SHORT_DELAY_MS);
  return { status: "ready", wakeAt: now + delayMs };
}

export function hasWakingMessage({ queue, suspension }: ControlState): boolean {
  return queue.length > (suspension?.unread ?? 0);
}

/** Another run's write is usually settled within moments, and may wait days for a person. So the looks grow rarer. */
function nextLook(delay: EntryOf<"delayed">, now: number): number {
  return delay.until ?? now + backOff(now - delay.now, 50, 30_000);
}

/** Room may come at any moment, as other runs give amounts back or the quota is raised, and comes for sure with a new period. */
function nextLookAtQuota({ needs, now: since }: EntryOf<"blocked">, now: number): Pick<IdleStatus, "wakeAt"> {
  return needs ? { wakeAt: Math.min(now + backOff(now - since, 100, 900_000), needs.until ?? Infinity) } : {};
}

function delayReason({ identity, throttled }: EntryOf<"delayed">): Reason {
  if (throttled)
    return {
      code: "THROTTLED",
      message: "Its next call waits for room under the tool's throttle. A worker goes on by itself.",
    };
  const cause =
    identity === undefined
      ? "The store was restored, and an attempt at this write from before that could still land, or its execute has not returned."
      : "Another run is making the same write, and how that ends is not known yet.";
  return { code: "WRITE_DELAYED", message: `${cause} A worker goes on by itself; or resume it later.` };
}

function lateReason({ tool, reason, idempotencyKey }: Pending): Reason {
  const next = `Look for the key ${idempotencyKey} where it was sent, undo what is too much, then resolve it as happened.`;
  return { code: "EFFECT_UNCERTAIN", message: `A late result came for ${tool}. ${reason} ${next}` };
}

function cancelReason({ cancel }: ControlState): Reason | undefined {
  if (!cancel) return undefined;
  const by = cancel.by === null ? "" : ` by ${cancel.by}`;
  return { code: "CANCELLED", message: `Cancelled${by}${cancel.reason ? `: ${cancel.reason}` : "."}` };
}

function uncertainReason(run: ControlState, call: Call): Reason {
  const look = awaitsReconcile(call) ? "To settle it before a worker asks reconcile again, look" : "Look";
  return {
    code: "EFFECT_UNCERTAIN",
    message:
      `Nobody knows whether ${call.tool} happened. ${sentence(pendingOn(run, call)?.reason ?? "")} ` +
      `${look} for the key ${idempotencyKeyOf(run, call)} where it was sent, then resolve it.`,
  };
}

/**
 * Since when a run that is left with this status has needed a person, if it does. A request keeps its first time through
 * messages, other approvals and being asked again, so that a customer who asks for news does not lose their place.
 */
export function waitingSince(run: ControlState, status: Status, now: number): number | undefined {
  const stopped = status === "uncertain" || status === "blocked";
  if (!stopped && status !== "waiting") return undefined;
  const times = askableCalls(run).flatMap((call) => {
    const kind = pendingOn(run, call)?.kind;
    return kind ? [(kind === "approval" ? requestsOf(call)[0] : call.attempt.intent)?.now ?? now] : [];
  });
  if (stopped) times.push(run.blocked?.now ?? now);
  return times.length > 0 ? Math.min(...times) : undefined;
}
