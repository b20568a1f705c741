import type { Status } from "../core/state/status.ts";
import type { RunRow } from "./store.ts";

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
