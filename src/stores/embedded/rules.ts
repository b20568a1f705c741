// How each operation changes a run, as pure functions. The PostgreSQL store states the same rules in SQL.
import { hasEnded } from "../../core/state/status.ts";
import { awaitsParent, newRow, releaseMark, SEALED_BY_MOVE } from "../rows.ts";
import type { Append, Head, Lease, Mark, NewRun, NoticeKind, Post, RunRow } from "../store.ts";
import { presumedWait } from "../waiting.ts";

/** Everything that is kept about a run, apart from its commits and inbox items. */
export type RunRecord = {
  /** Numbers the runs in the order that they were added. */
  readonly key: number;
  readonly row: RunRow;
  readonly inboxPosted: number;
  readonly inboxRead: number;
  /** Whether its release asked to be woken by other code, and whether that has happened since. */
  readonly onCode: "waiting" | "woken" | null;
  /** The mark of the release that ended this epoch. */
  readonly released: string | null;
  /** Its release left a notice that no handler has taken. */
  readonly undelivered: NoticeKind | null;
  readonly waitingSince: number | null;
  readonly priority: number;
  readonly urgent: boolean;
  /** When it was last seen to be due, if that was after it was made. See line.ts. */
  readonly linedAt: number | null;
};

/** When a worker may next take the run: as its lease lapses, or as it wakes. */
export function dueAt(row: RunRow): number | null {
  return row.leaseUntil ?? row.wakeAt;
}

export function created(fresh: NewRun, itemsRead: number, mark: Mark | null, now: number): Omit<RunRecord, "key"> {
  const row = newRow(fresh, now, mark);
  return {
    row,
    inboxPosted: itemsRead,
    inboxRead: itemsRead,
    onCode: null,
    released: null,
    undelivered: null,
    waitingSince: presumedWait(row),
    priority: fresh.priority ?? 0,
    urgent: false,
    linedAt: null,
  };
}

export function claimed(run: RunRecord, leaseMs: number, explicit: boolean, now: number): RunRecord {
  const { row } = run;
  return {
    ...run,
    onCode: null,
    released: null,
    undelivered: null,
    row: {
      ...row,
      status: hasEnded(row.status) ? row.status : "running",
      epoch: row.epoch + 1,
      leaseUntil: now + leaseMs,
      wakeAt: null,
      recoveries: explicit ? 0 : row.recoveries + (row.leaseUntil === null ? 0 : 1),
    },
  };
}

export function holds({ row }: RunRecord, lease: Lease): boolean {
  return row.epoch === lease.epoch && row.leaseUntil !== null;
}

export function judgeAppend(run: RunRecord, append: Append): "apply" | "repeat" | "unread" | "fenced" {
  if (holds(run, append) && sameHead(run.row.head, append.head)) {
    return append.guarded && run.inboxPosted > Math.max(run.inboxRead, append.inboxRead) ? "unread" : "apply";
  }
  if (run.row.epoch !== append.epoch || !sameHead(run.row.head, headAfter(append))) return "fenced";
  return (append.release ? run.released === releaseMark(append) : append.commit) ? "repeat" : "fenced";
}

export function appended(run: RunRecord, append: Append, now: number): RunRecord {
  const inboxRead = Math.max(run.inboxRead, Math.min(append.inboxRead, run.inboxPosted));
  const row: RunRow = {
    ...run.row,
    head: headAfter(append),
    recoveries: append.progress ? 0 : run.row.recoveries,
    updatedAt: append.commit ? now : run.row.updatedAt,
  };
  if (!append.release) return { ...run, row, inboxRead };

  const { status, wakeAt, onCode, quarantine, undelivered = null, waitingSince = null } = append.release;
  const owed = run.inboxPosted > inboxRead && quarantine === null;
  return {
    ...run,
    inboxRead,
    onCode: onCode ? "waiting" : null,
    released: releaseMark(append),
    undelivered,
    waitingSince,
    urgent: run.urgent && owed,
    linedAt: now,
    row: {
      ...row,
      status,
      leaseUntil: null,
      wakeAt: owed ? dueBy(wakeAt, now) : wakeAt,
      quarantine: quarantine && { code: quarantine.code, message: quarantine.message },
    },
  };
}

export function posted(run: RunRecord, { ready, unmark, urgent }: Post, now: number): RunRecord {
  const row = unmark ? { ...run.row, mark: null } : run.row;
  const told = { ...run, inboxPosted: run.inboxPosted + 1, urgent: run.urgent || urgent === true, linedAt: now };
  if (row.leaseUntil !== null) return { ...told, row };
  return { ...told, row: { ...row, status: ready ? "ready" : row.status, wakeAt: dueBy(row.wakeAt, now) } };
}

export function markedDelivered(run: RunRecord, lease: Lease, delivered: string, wakeAt: number | null): RunRecord {
  const { row } = run;
  const undisturbed =
    row.epoch === lease.epoch &&
    row.leaseUntil === null &&
    !row.sealed &&
    run.inboxPosted === run.inboxRead &&
    run.onCode !== "woken";
  return { ...run, row: { ...row, delivered, wakeAt: undisturbed ? wakeAt : row.wakeAt } };
}

export function wokenByCode(run: RunRecord, now: number): RunRecord {
  return { ...run, onCode: "woken", row: { ...run.row, wakeAt: dueBy(run.row.wakeAt, now) } };
}

/** The lost history used numbers above this one. Even if one backup is restored twice, the clock has moved on. */
export function pastLostHistory(number: number, now: number): number {
  return Math.max(number + 1_000_000, now * 1_000);
}

export function restored(run: RunRecord, mark: Mark, now: number): RunRecord {
  const { row } = fenced(run, now);
  const wakeAt = row.leaseUntil !== null || awaitsParent(row) ? row.wakeAt : dueBy(row.wakeAt, now);
  return { ...run, released: null, row: { ...row, epoch: pastLostHistory(run.row.epoch, now), wakeAt, mark } };
}

/** Its lease lapses, and its holder cannot renew it. */
export function fenced(run: RunRecord, now: number): RunRecord {
  const { row } = run;
  if (row.leaseUntil === null) return run;
  return { ...run, row: { ...row, epoch: row.epoch + 1, leaseUntil: Math.min(row.leaseUntil, now) } };
}

export function sealedByMove(run: RunRecord): RunRecord {
  const row = { ...run.row, epoch: run.row.epoch + 1, leaseUntil: null, wakeAt: null, sealed: true };
  return { ...run, row, onCode: null, released: SEALED_BY_MOVE, undelivered: null };
}

/** A run that is already overdue keeps its place in the queue. */
function dueBy(wakeAt: number | null, now: number): number {
  return Math.min(wakeAt ?? now, now);
}

function headAfter({ head, commit }: Append): Head {
  return commit ? { seq: head.seq + 1, digest: commit.digest } : { seq: head.seq, digest: head.digest };
}

export function sameHead(a: Head, b: Head): boolean {
  return a.seq === b.seq && a.digest === b.digest;
}
