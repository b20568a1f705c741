// What a store records of each write, by its identity. These types are part of the `Store` port.

import type { ListedWrite, WriteRecord } from "../core/state/write-record.ts";

/** A record as a store keeps it. */
export type KeptRecord = Pick<WriteRecord, "count" | "last"> & {
  readonly identity: string;
  readonly holder: { readonly runId: string; readonly call: string } | null;
  readonly erasedWith: string | null;
};

/** A write in the list, with the run that made it and the time. */
export type WriteRow = ListedWrite & { readonly runId: string; readonly at: number };

/**
 * A write that was made with no claim in this store: under release 0.1.0, in another store, or after its run had ended.
 * One that is `unsettled` becomes the holder of its identity, if that has none. One that is `written` is listed if it has
 * `listed`. It raises the count of `identity` (by default its `keyIdentity`, if any), and becomes `last` unless that is later.
 */
export type PastWrite = { readonly runId: string; readonly at: number } & (
  | { readonly kind: "unsettled"; readonly identity: string; readonly call: string }
  | { readonly kind: "written"; readonly family: string; readonly identity?: string; readonly listed?: ListedWrite }
);

export type WritesQuery = {
  /** The writes of the runs whose addresses name this tenant. */
  readonly tenant?: string;
  readonly tool?: string;
  readonly keyIdentity?: string;
  /** From an earlier page. Any other text is refused with `INVALID_CURSOR`. */
  readonly cursor?: string;
  readonly limit: number;
};

/** For both databases. It takes one step in the index for each tool, where DISTINCT would read every write. */
export const WRITTEN_TOOLS = `WITH RECURSIVE tools(name) AS (
    SELECT min(tool) FROM writes
    UNION ALL SELECT (SELECT min(tool) FROM writes WHERE tool > name) FROM tools WHERE name IS NOT NULL)
  SELECT name FROM tools WHERE name IS NOT NULL`;
