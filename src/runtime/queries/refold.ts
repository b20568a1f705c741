// Folds a run again from its start, for a reader that must see it as it stood before each entry.

import { apply, begin } from "../../core/state/fold.ts";
import type { RunState } from "../../core/state/run.ts";
import { forgetExchanges, promptStart } from "../../core/state/transcript.ts";
import type { Entry, EntryOf } from "../../journal/entry.ts";
import { JournalReader } from "../io/journal-reader.ts";
import { whyUnread } from "../io/row.ts";
import type { StoreClient } from "../io/store-client.ts";
import { commitsFrom } from "./entries.ts";

/** The entry is applied to the run when the next one is asked for. */
export type NextEntry = { readonly run: RunState; readonly entry: Entry };

/** Entries that have been checked. */
export type Batch = { readonly format: number; readonly entries: readonly Entry[] };

/** It holds no more of the conversation than a prompt does. */
export async function* refold(batches: AsyncIterable<Batch> | Iterable<Batch>): AsyncGenerator<NextEntry, void> {
  let run: RunState | undefined;
  for await (const { format, entries } of batches) {
    for (const entry of entries) {
      if (run) {
        run.format = format;
        yield { run, entry };
        apply(run, entry);
        forgetExchanges(run, promptStart(run));
        run.segment.steps = [];
      } else run = begin(entry as EntryOf<"started">);
    }
  }
}

export async function* storedBatches(store: StoreClient, id: string): AsyncGenerator<Batch, void> {
  const reader = await JournalReader.open(store, id);
  const unread = whyUnread(reader.stored.row);
  if (unread) throw unread;
  for await (const { commit } of commitsFrom(reader)) yield commit;
}
