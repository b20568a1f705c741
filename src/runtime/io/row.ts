import type { RunRow, StoredRun } from "../../stores/store.ts";
import { idOf, tenantOf } from "../../util/address.ts";

/** A run's row above the port, where `id` and `parent` are bare ids. */
export type Row = RunRow & { readonly tenant: string | null };

export type Stored = Omit<StoredRun, "row"> & { readonly row: Row };

export function rowOf(row: RunRow): Row {
  return { ...row, id: idOf(row.id), parent: row.parent && idOf(row.parent), tenant: tenantOf(row.id) };
}
