// A run that may kill whichever process loads it. Its row alone tells, and no reader loads it until it is resumed.

import { RECOVERIES } from "../../core/state/limits.ts";
import { JournalError } from "../../journal/commit.ts";
import type { RunRow } from "../../stores/store.ts";

/** The machine blocks a run at the recovery after `RECOVERIES`. If there is yet another, that worker did not get so far. */
export function diesLoading({ recoveries }: RunRow): boolean {
  return recoveries > RECOVERIES + 1;
}

/** An explicit resume zeroes the count, and so lifts this before the quarantine is cleared. */
export function isSetAside(row: RunRow): boolean {
  return row.quarantine?.code === "RECOVERY_LOOP" && diesLoading(row);
}

export function setAside({ id, recoveries }: RunRow): JournalError {
  return new JournalError(
    "RECOVERY_LOOP",
    `Run ${id} is set aside unread: its worker died ${recoveries} times in a row, the last time before it had loaded the run. ` +
      "It may have a write in doubt. Look at the workers' logs, then resume it in a process with more memory, or delete it.",
  );
}
