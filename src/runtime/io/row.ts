// A run's row, and what that tells without the journal.

import { RECOVERIES } from "../../core/state/limits.ts";
import { JournalError } from "../../journal/commit.ts";
import type { Labels, RunRow, StoredRun } from "../../stores/store.ts";
import { idOf, tenantOf } from "../../util/address.ts";

/** A run's row above the port, where `id` and `parent` are bare ids. Only a fork has `family`. */
export type Row = RunRow & { readonly tenant: string | null; readonly family?: string };

/** The label by which a family's forks are found. No user's label has a line break, and no user is shown this one. */
const FAMILY = "\nfamily";

export function familyLabel(family: string | undefined): Labels {
  return family === undefined ? {} : { [FAMILY]: family };
}

export type Stored = Omit<StoredRun, "row"> & { readonly row: Row };

export function rowOf(row: RunRow): Row {
  const named = { ...row, id: idOf(row.id), parent: row.parent && idOf(row.parent), tenant: tenantOf(row.id) };
  if (!(FAMILY in row.labels)) return named;
  const { [FAMILY]: family, ...labels } = row.labels;
  return { ...named, labels, family };
}

/** A row that only holds the id of a child run that was never started. A real run cannot end in its first commit. */
export function isPlaceholder({ parent, status, head, quarantine }: Row): boolean {
  return parent !== null && status === "cancelled" && head.seq === 1 && quarantine === null;
}

export function isLeased(row: Row, now: number): boolean {
  return row.leaseUntil !== null && row.leaseUntil > now;
}

/** The machine blocks a run at the recovery after `RECOVERIES`. If there is yet another, that worker did not get so far. */
export function diesLoading({ recoveries }: Row): boolean {
  return recoveries > RECOVERIES + 1;
}

/** Its journal has no ending. It is never driven again, even if it is repaired, since its parent may have gone on. */
export function isCancelledUnread({ status, quarantine }: Row): boolean {
  return status === "cancelled" && quarantine !== null;
}

/** Why no reader may load the run: it was cancelled unread, or may kill whichever process loads it until it is resumed. */
export function whyUnread(row: Row): JournalError | undefined {
  const { quarantine } = row;
  if (quarantine && isCancelledUnread(row)) return new JournalError(quarantine.code, quarantine.message);
  // An explicit resume zeroes the count, and so lifts this before the quarantine is cleared.
  return quarantine?.code === "RECOVERY_LOOP" && diesLoading(row) ? setAside(row) : undefined;
}

export function setAside({ id, recoveries }: Row): JournalError {
  return new JournalError(
    "RECOVERY_LOOP",
    `Run ${id} is set aside unread: its worker died ${recoveries} times in a row, the last time before it had loaded the run. ` +
      "It may have a write in doubt. Look at the workers' logs, then resume it in a process with more memory, or cancel it.",
  );
}
