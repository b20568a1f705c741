import type { Entry } from "../../journal/entry.ts";
import type { Item } from "../../journal/inbox.ts";
import type { Call } from "./call.ts";
import { hasBadResult, isAwaiting, isInDoubt, isOpen, outcomeOf } from "./call.ts";
import { completionEntry, uncheckedResult } from "./completion.ts";
import { apply } from "./fold.ts";
import { whyIgnored } from "./fold-answers.ts";
import { failedId, lateWriteId, uncertainId } from "./pending.ts";
import type { RunState } from "./run.ts";
import { callAt, openCalls } from "./run.ts";

/** The entry that an inbox item amounts to now. The run may have moved on since the item was posted. */
export function entryFor(run: RunState, item: Item): Entry | undefined {
  if (run.ending || item.kind === "nudge") return undefined;
  const calls = openCalls(run);
  switch (item.kind) {
    case "extended":
    case "confirmed":
    case "original":
    case "rejection":
      return item;
    case "interrupt":
    case "cancel":
      return run.cancel ? undefined : item;
    case "retry":
      // Nobody has seen a later block, so for that one this is only a nudge.
      return run.blocked?.now === item.blockedAt ? { kind: "unblocked", by: item.by, madeAt: item.madeAt } : undefined;
    case "message":
      return run.cancel ? ignored(item, "The run was cancelled.") : item;
    case "answered":
    case "edit": {
      const { rejection, ...answer } = item;
      const reason = whyIgnored(run, answer);
      if (reason === undefined) return answer;
      // Its author was told that it was taken, so it still counts against later calls.
      return rejection ? { kind: "rejection", pending: answer.pending, ...rejection } : ignored(item, reason);
    }
    case "resolution": {
      const { pending, by, madeAt } = item;
      const signed = { by, ...(madeAt !== undefined && { madeAt }) };
      if (run.lateWrites.some((late) => lateWriteId(run, late) === pending))
        return { kind: "acknowledged", pending, ...signed };
      const call = calls.find((open) => resolves(run, open, item.pending));
      if (!call || !(item.happened || isInDoubt(call)))
        return ignored(item, `Request ${item.pending} was already settled.`);
      const settled = { call: call.index, source: "operator", ...signed } as const;
      if (!item.happened) return { kind: "absent", ...settled };
      return { kind: "observed", ...settled, ...uncheckedResult(item) };
    }
    case "late":
      return lateEntry(run, item);
    case "completion":
      return completionEntry(run, item, uncheckedResult(item));
  }
}

/** Applies an unread item as its holder will, so that whoever posted it sees its effect at once. Gives its entry. */
export function applyItem(run: RunState, item: Item): Entry | undefined {
  const entry = entryFor(run, item);
  const { blocked } = run;
  if (entry) apply(run, entry);
  // Its holder cannot check a result while `context` fails.
  if (givesResult(item, entry) && blocked?.reason.code === "CONTEXT_FAILED") run.blocked = blocked;
  return entry;
}

/** For a reader that passes results on. To it, a call stays open until its holder has checked what it was given. */
export function applyChecked(run: RunState, items: readonly Item[]): void {
  for (const item of items) if (!givesResult(item, entryFor(run, item))) applyItem(run, item);
}

/** Whether the item holds a result from `complete` or `resolve`, which the run's holder must check. */
export function givesResult(item: Item, entry: Entry | undefined): boolean {
  return item.kind === "completion" || (item.kind === "resolution" && entry?.kind === "observed");
}

function lateEntry(run: RunState, item: Extract<Item, { kind: "late" }>): Entry {
  const {
    kind: _kind,
    turn,
    call: index,
    attempt: number,
    idempotencyKey,
    sentAt,
    unsent,
    retryAt,
    deferredUntil,
    ...result
  } = item;
  const call = callAt(run, { turn, index });
  const intent = call?.attempt.intent;
  const what = `attempt ${number} at call ${index} of turn ${turn}`;
  if (!call && turn <= run.turns && turn !== run.turn?.number)
    return ignored(item, `The result of ${what} came after the call was settled.`);
  // After a restore, another call may stand where this one stood.
  if (!call || !intent || (idempotencyKey ?? intent.idempotencyKey) !== intent.idempotencyKey) {
    return ignored(item, `The run has no record of ${what}.`);
  }
  if (deferredUntil !== undefined) {
    return number === call.attempts && isInDoubt(call)
      ? { kind: "deferred", call: index, until: deferredUntil, source: "late" }
      : ignored(item, `Word that ${what} was deferred came after it was settled.`);
  }
  const happened = unsent === undefined && result.error === undefined;
  if (happened && wasGivenUp(call, number)) {
    return {
      kind: "lateWrite",
      turn,
      index,
      attempt: number,
      ...(result.output !== undefined && { output: result.output }),
    };
  }
  if (!isOpen(call) || hasBadResult(call))
    return ignored(item, `The result of ${what} came after the call was settled.`);
  const observed: Entry = { kind: "observed", call: index, source: "late", ...result };
  if (happened) return observed;
  // This attempt did nothing, which says nothing about the other attempts.
  const { attempt } = call;
  if (number !== call.attempts || attempt.kind !== "sent")
    return ignored(item, `The end of ${what} was already recorded.`);
  // After a restore, the very same call may have been sent again under this number.
  if ((sentAt ?? intent.now) !== intent.now) return ignored(item, `The run has no record of ${what}.`);
  if (unsent !== undefined)
    return { kind: "unsent", call: index, cause: unsent, ...(retryAt !== undefined && { retryAt }) };
  return attempt.afterUnknown
    ? ignored(item, `The refusal of ${what} does not settle the attempts before it.`)
    : observed;
}

/** The run has acted as if this attempt never happened: it has told the model so, or has sent a write again. */
function wasGivenUp(call: Call, attempt: number): boolean {
  return (
    outcomeOf(call)?.ok === false ||
    (call.effect === "write" && call.attempts > attempt && call.attempt.kind !== "idle")
  );
}

function ignored(item: Item, reason: string): Entry {
  const kept = item.kind === "late" && item.output !== undefined && { output: item.output };
  return { kind: "ignored", item: item.kind, reason, ...kept };
}

/** Also matches a call that `reconcile` has just reported absent, so that an operator's "it happened" stops a resend. */
export function resolves(run: RunState, call: Call, id: string): boolean {
  if (hasBadResult(call)) return id === failedId(run, call);
  return call.attempt.intent !== null && !isAwaiting(call) && id === uncertainId(run, call);
}
