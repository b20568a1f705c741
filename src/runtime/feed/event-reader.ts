import { type ControlState, liveChildren } from "../../core/state/run.ts";
import { sha256 } from "../../journal/canonical.ts";
import type { Head } from "../../journal/commit.ts";
import { headOf, type RunHead } from "../../stores/rows.ts";
import { JournalReader, type ReadCommit } from "../io/journal-reader.ts";
import type { StoreClient } from "../io/store-client.ts";
import { eventsOf, type RunEvent } from "./event.ts";

/** A run as one of its commits left it. */
export type Reached = {
  readonly head: Head;
  readonly position: number;
  /** These three are known only for a commit that was the run's last when it was read. */
  readonly ended?: boolean;
  readonly callsModel?: boolean;
  readonly children?: readonly string[];
};

/** One commit, as watchers are told it. */
export type Told = { readonly events: readonly RunEvent[]; readonly bytes: number; readonly reached: Reached };

export function reachedBy(run: ControlState): Reached {
  const { head, position, ending, modelCall } = run;
  return { head, position, ended: ending !== null, callsModel: modelCall !== null, children: liveChildren(run) };
}

/** Reads a run's events from the store, a batch at a time. After it throws, it must not be used. */
export class EventReader {
  private readonly store: StoreClient;
  private readonly id: string;
  private readonly position: number;
  private journal: JournalReader | undefined;
  /** Undefined once it has read up to the head that the store last gave. */
  private batches: AsyncGenerator<ReadCommit[], void> | undefined;

  /** It begins at a snapshot if it can, and never past `position`. */
  constructor(store: StoreClient, id: string, position: number) {
    this.store = store;
    this.id = id;
    this.position = position;
  }

  /** `head` is given if this call asked the store for it. */
  async next(): Promise<{ readonly commits: readonly Told[]; readonly head?: RunHead }> {
    const commits: Told[] = [];
    const asks = !this.batches;
    if (!this.journal) {
      this.journal = await JournalReader.openBefore(this.store, this.id, this.position);
      const { chain } = this.journal;
      if (chain.began) commits.push({ events: [], bytes: 0, reached: reachedBy(chain.run) });
    } else if (asks) await this.journal.refresh();

    const { chain, stored } = this.journal;
    this.batches ??= this.journal.pages();
    const { value: batch = [] } = await this.batches.next();
    for (const { commit, text, position } of batch) {
      const { seq } = commit;
      const reached = seq === chain.head.seq ? reachedBy(chain.run) : { head: { seq, digest: sha256(text) }, position };
      commits.push({ events: eventsOf(this.id, commit, position), bytes: text.length, reached });
    }
    if (batch.length === 0 || batch.at(-1)?.commit.seq === stored.row.head.seq) this.batches = undefined;
    return { commits, head: asks ? headOf(stored, stored.now) : undefined };
  }
}
