// Runs that no reader loads, which their rows alone tell: one that may kill whichever process loads it, until it is
// resumed, and one that was cancelled unread.

import { RECOVERIES } from "../../core/state/limits.ts";
import { JournalError } from "../../journal/commit.ts";
import type { Row } from "./row.ts";

/** The machine blocks a run at the recovery after `RECOVERIES`. If there is yet another, that worker did not get so far. */
export function diesLoading({ recoveries }: Row): boolean {
  return recoveries > RECOVERIES + 1;
}

/** Its journal has no ending. It is never driven again, even if it is repaired, since its parent may have gone on. */
export function isCancelledUnread({ status, quarantine }: Row): boolean {
  return status === "cancelled" && quarantine !== null;
}

/** Why the run must not be loaded, if it must not. */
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
