import type { Head } from "../../journal/commit.ts";
import type { Entry, EntryOf } from "../../journal/entry.ts";
import { hasCode, KeelsonError, messageOf } from "../../util/errors.ts";

/** A commit was not acknowledged. It may or may not have been stored; resuming the run finds out. */
export class CommitError extends KeelsonError {
  readonly runId: string;
  /** The Transition that the commit held, if any. It does not count until it is stored. */
  readonly outcome: EntryOf<"transition"> | undefined;
  /** The checkpoint that the commit would have made. */
  readonly checkpoint: Head;

  constructor(runId: string, entries: readonly Entry[], checkpoint: Head, cause: unknown) {
    const full = hasCode(cause, "STORE_FULL");
    const message = `Commit ${checkpoint.seq} of run ${runId} could not be saved: ${messageOf(cause)} Nothing was done on the strength of it. Resume the run once the store is back.`;
    super(full ? "STORE_FULL" : "COMMIT_FAILED", message, { cause });
    this.runId = runId;
    const transitions = entries.filter((entry) => entry.kind === "transition");
    // Messages may be received after the Transition that ends the run.
    this.outcome = transitions.findLast(({ next }) => next === "complete" || next === "fail") ?? transitions.at(-1);
    this.checkpoint = checkpoint;
  }
}
