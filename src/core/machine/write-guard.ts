// What stands between a write that the policy permits and its Intent: other runs' writes, a restore, unread messages.

import type { Concern } from "../../journal/terms.ts";
import type { Call } from "../state/call.ts";
import { isInDoubt } from "../state/call.ts";
import type { Claimed } from "../state/claim.ts";
import { defaultOnce, familyOf, placeOf, untenantedIdentity } from "../state/claim.ts";
import { lostAttemptsEnd } from "../state/pending.ts";
import type { ControlState, Turn } from "../state/run.ts";
import { brief } from "../state/shown.ts";
import type { Mark, WriteRecord } from "../state/write-record.ts";
import { NO_WRITES } from "../state/write-record.ts";
import type { Steps } from "./action.ts";
import { act } from "./action.ts";
import type { Permit } from "./policy-pass.ts";
import type { ProgramTool } from "./program.ts";
import type { Session } from "./session.ts";

/** A write's identity, and what the store knew of it. */
export type Guarded = {
  readonly claimed: Claimed;
  readonly place: ReturnType<typeof placeOf>;
  record: WriteRecord;
  mark: Mark | null;
  /** The same write in runs with no tenant, which may have served this one before the service had tenants. */
  readonly untenanted?: { readonly identity: string; record: WriteRecord };
};

/** Undefined for a read or a sub-agent's call, which claim nothing. The record is a guess until `readRecords` has run. */
export function guardOf({ run, program, options }: Session, call: Call, { key }: Permit): Guarded | undefined {
  const { once, child } = program.tools.get(call.tool) as ProgramTool;
  if (call.effect === "read" || child) return undefined;
  const fresh = {
    tool: call.tool,
    input: call.input,
    key,
    once: once === defaultOnce(key !== undefined) ? undefined : once,
  };
  // A retry keeps the claim that it holds, even if a deploy has changed the tool's `key`.
  const claimed = (isInDoubt(call) && call.attempt.intent) || fresh;
  const identity = untenantedIdentity(options.secret, run, claimed);
  const untenanted = identity === undefined ? undefined : { identity, record: NO_WRITES };
  return { claimed, place: placeOf(options.secret, run, call, claimed), record: NO_WRITES, mark: null, untenanted };
}

export function* readRecords(session: Session, guards: readonly Guarded[]): Steps {
  if (session.settlements.length > 0) yield* session.flush();
  const older = guards.flatMap(({ untenanted }) => untenanted ?? []);
  const identities = [...guards.map(({ place }) => place), ...older].map(({ identity }) => identity);
  const { records, mark } = yield* act({ do: "writes", identities });
  for (const [at, each] of older.entries()) each.record = records[guards.length + at] as WriteRecord;
  for (const [at, guard] of guards.entries()) Object.assign(guard, { record: records[at], mark });
}

/** The other call that holds the write's claim, if one does. */
export function rivalOf(run: ControlState, { record: { holder }, place }: Guarded): WriteRecord["holder"] {
  return holder && (holder.runId !== run.id || holder.call !== place.call) ? holder : null;
}

/** With `once: false`, an earlier identical write is no repeat. */
export function isRepeat({ claimed, record, untenanted }: Guarded, { repeats }: Permit): boolean {
  const last = record.last ?? untenanted?.record.last ?? null;
  return claimed.once !== "never" && (last !== null || repeats !== undefined);
}

/** The call's attempt did not happen, and another call has since made the write under that key or a later one. */
export function hasSpentKey(call: Call, { place, record }: Guarded): boolean {
  const [identity, count] = call.attempt.intent?.idempotencyKey.split("-") ?? [];
  return !isInDoubt(call) && identity === place.identity && Number(count) < (record.last?.count ?? 0);
}

/** Whether another call has sent the same write since this one gave up its attempt, and with that its claim. */
export function* wasOvertaken(session: Session, call: Call): Steps<boolean> {
  const { run, options } = session;
  const { kind, intent } = call.attempt;
  if (kind !== "idle" || !intent || intent.child || call.effect !== "write") return false;
  const place = placeOf(options.secret, run, call, intent);
  const { records } = yield* act({ do: "writes", identities: [place.identity] });
  const guard = { claimed: intent, place, record: records[0] as WriteRecord, mark: null };
  return hasSpentKey(call, guard) || rivalOf(run, guard) !== null;
}

export function writeConcerns(session: Session, call: Call, guard: Guarded, permit: Permit): Concern[] {
  const { run, program, relatives } = session;
  const concerns: Concern[] = [];
  const { last } = guard.record;
  const repeat = isRepeat(guard, permit);
  const identical = (writer: string): { identical?: true } =>
    writer === run.id && guard.claimed.key === undefined ? { identical: true } : {};
  if (repeat && last) {
    concerns.push({
      kind: "repeat",
      runId: last.runId,
      at: last.at,
      count: last.count,
      sameFamily: last.family === familyOf(run),
      ...identical(last.runId),
    });
  } else if (repeat && permit.repeats) {
    const { runId, call: first } = permit.repeats;
    const [writer, at] = [first.by ?? runId, first.intent?.now ?? 0];
    concerns.push({ kind: "repeat", runId: writer, at, count: 0, sameFamily: true, ...identical(writer) });
  }
  const rival = rivalOf(run, guard);
  // A quarantined run may be repaired and send the write again, and an approval must not cover that attempt too.
  if (rival && rival.goneAt !== null)
    concerns.push({ kind: "unsettled", runId: rival.runId, ...(rival.goneAt > 0 && { seq: rival.goneAt }) });
  const before = last ? undefined : guard.untenanted?.record;
  if (before?.last || before?.holder)
    concerns.push({ kind: "untenanted", at: before.last?.at ?? null, unsettled: before.holder !== null });
  // A ledger's "yes" to a repeat may be about the earlier write. Its "no" to a fork says nothing of the original's lost ones.
  const { fork } = (relatives?.ancestors.at(-1) ?? run).started;
  const { reconciles, timeoutMs } = program.tools.get(call.tool) as ProgramTool;
  const ledgerCanTell = reconciles && !repeat && !fork;
  if (guard.mark && !ledgerCanTell) {
    const settlesAt = lostAttemptsEnd(run, timeoutMs, guard.mark);
    concerns.push({ kind: "restored", at: guard.mark.at, ...(settlesAt > 0 && { settlesAt }) });
  }
  return concerns;
}

/** A reworded email is the same email, so a fork asks about every use of a tool that its original went on to write with. */
export function forkConcerns({ relatives, program }: Session, { tool, effect }: Call): Concern[] {
  // A sub-agent's own writes are asked about as they come.
  if (!relatives?.originals || effect === "read" || program.tools.get(tool)?.child) return [];
  const original = relatives.originals.findLast(({ tools }) => tools?.includes(tool) ?? true);
  return original ? [{ kind: "forked", runId: original.id, ...(!original.tools && { unknown: true }) }] : [];
}

const SHOWN_UNREAD = 10;

/** How many messages nobody has read, though the run took them in: it has no `receive`, and code has chosen every turn since. */
export function passedOver({ run, program }: Session, turn: Turn): number {
  return turn.reply?.by === "code" && !program.has.receive ? run.received - run.prompted : 0;
}

/**
 * A message that no model can read before this write: the run's own were held too often, or it is an ancestor's.
 * `passed` is what `passedOver` gave for the first of the runs.
 */
export function messageConcerns(runs: readonly ControlState[], passed: number): Concern[] {
  return runs.flatMap(({ id, queue, messages }, at): Concern[] => {
    const unread = queue.length + (at === 0 ? passed : 0);
    if (unread === 0) return [];
    // The approval stands in for reading them all, and a "stop" may be followed by a "hello?".
    const known = unread > queue.length && queue.length < messages.latest.length ? messages.latest : queue;
    const shown = known.slice(-Math.min(unread, SHOWN_UNREAD)).map(({ message }) => brief(message, 1_000));
    const earlier = unread > shown.length ? [`${unread - shown.length} that are not shown`] : [];
    return [{ kind: "message", runId: id, count: messages.count, text: [...earlier, ...shown].join(", then ") }];
  });
}
