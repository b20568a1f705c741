// All that a store holds, in the form in which it moves to another. These types are part of the `Store` port.
import type { KeptCounter, KeptPermit } from "./counters.ts";
import type { ScheduleRow } from "./schedules.ts";
import type { Head, RunRow, SharedText } from "./store.ts";
import type { UsageRow } from "./usage.ts";
import type { KeptRecord, WriteRow } from "./writes.ts";

export type Contents = {
  readonly agents?: readonly AgentHistory[];
  readonly shared?: readonly SharedText[];
  readonly records?: readonly KeptRecord[];
  readonly writes?: readonly WriteRow[];
  /** These three add to what the store has counted already. */
  readonly counters?: readonly KeptCounter[];
  readonly permits?: readonly KeptPermit[];
  readonly usage?: readonly UsageRow[];
  /** One whose id the store has already is left out. */
  readonly schedules?: readonly ScheduleRow[];
  /** Oldest first. An erased run is only its id. Snapshots and the past stay behind, since they can be made again. */
  readonly runs?: readonly (MovedRun | MoreCommits | string)[];
};

/** A place in one part of the contents. `after` is null at its start, and otherwise means something only to its store. */
export type Place = { readonly part: keyof Contents; readonly after: string | null };

/** `last` is the `after` of the next page. It is null if this one is empty, which ends the part. */
export type ContentsPage = { readonly contents: Contents; readonly last: string | null };

/** Revisions are oldest first. `since` says, for each, when the runtime that first announced it began. */
export type AgentHistory = {
  readonly agent: string;
  readonly revisions: readonly string[];
  readonly since: readonly number[];
};

export type MovedRun = {
  /** It is `sealed` only if it was before the store began to move. */
  readonly row: RunRow;
  /** The first page of them. `MoreCommits` brings the rest. */
  readonly commits: readonly string[];
  /** Every item. One that has been read has no body, and its key stays taken. */
  readonly items: readonly KeptItem[];
  readonly inboxPosted: number;
  readonly inboxRead: number;
  readonly priority?: number;
  readonly urgent?: boolean;
  readonly waitingSince?: number | null;
};

/** A later page of a run's commits. It is added only to a run with this id and head, and replaces nothing. */
export type MoreCommits = {
  readonly id: string;
  readonly head: Head;
  /** The `seq` before the first. */
  readonly after: number;
  readonly commits: readonly string[];
};

export type KeptItem = { readonly n: number; readonly keyHash: string; readonly body: string | null };

/** A page ends at this many rows, or once its texts reach this size. No run gives more commits than that at once. */
export const PAGE = { rows: 200, size: 4_000_000 } as const;

/** Reads no further than the row that brings the texts to this size. */
export function takePage<Row extends { readonly text: string }>(rows: Iterable<Row>, bytes: number): Row[] {
  const page: Row[] = [];
  let size = 0;
  for (const row of rows) {
    page.push(row);
    size += Buffer.byteLength(row.text);
    if (size >= bytes) break;
  }
  return page;
}
