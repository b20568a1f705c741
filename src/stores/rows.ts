// What all stores work out alike about a run's row.

import { hasEnded, type Status } from "../core/state/status.ts";
import type { Append, Mark, NewRun, RunRow } from "./store.ts";

/** The row that `create` gives a run. `given` is the mark that the store gives its new live runs. */
export function newRow(fresh: NewRun, now: number, given: Mark | null = null): RunRow {
  const { id, agent, parent, labels, head, start, mark = null } = fresh;
  const leased = "leaseMs" in start;
  const status = leased ? "running" : start.status;
  return {
    id,
    agent,
    parent,
    labels: { ...labels },
    status,
    head: { seq: head.seq, digest: head.digest },
    epoch: leased ? 1 : 0,
    leaseUntil: leased ? now + start.leaseMs : null,
    wakeAt: !leased && start.due ? now : null,
    recoveries: 0,
    quarantine: null,
    sealed: false,
    mark: hasEnded(status) ? null : merged(mark, given),
    delivered: "",
    createdAt: now,
    updatedAt: now,
  };
}

function merged(own: Mark | null, given: Mark | null): Mark | null {
  return own ? { at: Math.max(own.at, given?.at ?? 0), quiet: own.quiet && (given?.quiet ?? true) } : given;
}

/** A child that has not begun is its parent's to wake, since the parent may have been cancelled. */
export function awaitsParent({ parent, head, leaseUntil, wakeAt }: RunRow): boolean {
  return parent !== null && head.seq === 1 && leaseUntil === null && wakeAt === null;
}

/** As little of a run's row as shows that the run has changed. */
export type RunHead = {
  readonly id: string;
  readonly seq: number;
  readonly status: Status;
  readonly lease: "none" | "live" | "lapsed";
  /** How many inbox items are unread. */
  readonly unread: number;
  readonly quarantined: boolean;
  readonly sealed: boolean;
};

type Counted = { readonly row: RunRow; readonly inboxPosted: number; readonly inboxRead: number };

export function headOf({ row, inboxPosted, inboxRead }: Counted, now: number): RunHead {
  return {
    id: row.id,
    seq: row.head.seq,
    status: row.status,
    lease: row.leaseUntil === null ? "none" : row.leaseUntil > now ? "live" : "lapsed",
    unread: inboxPosted - inboxRead,
    quarantined: row.quarantine !== null,
    sealed: row.sealed,
  };
}

/** Kept with a released run, so that the same release sent again can be told from a different one. */
export function releaseMark({ head, release }: Append): string | null {
  if (!release) return null;
  const { status, wakeAt, onCode, quarantine, undelivered = 0 } = release;
  return [head.seq, status, wakeAt, Number(onCode), Number(quarantine !== null), undelivered].join();
}

/** Kept in its place with a run that was sealed because its whole store moved. */
export const SEALED_BY_MOVE = "moved";
