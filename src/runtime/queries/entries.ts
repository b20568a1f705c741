// A run's stored entries for a view, a page at a time, from the start or from a snapshot.

import type { RunState } from "../../core/state/run.ts";
import { copyOf } from "../../core/state/snapshot.ts";
import { emptyTranscript, exchangeCount } from "../../core/state/transcript.ts";
import { type Item, openItem } from "../../journal/inbox.ts";
import type { Runtime } from "../api.ts";
import { entriesOf, type JournalEntry } from "../feed/event.ts";
import { internalsOf } from "../internals.ts";
import { JournalReader, LATEST_SNAPSHOT, type ReadCommit } from "../io/journal-reader.ts";
import { checkedItems } from "../io/load-run.ts";
import type { StoreClient } from "../io/store-client.ts";

/** The latest snapshot up to a commit, or the latest that leaves the entries after a position to be read. */
export type EntriesFrom = { readonly snapshot: number } | { readonly position: number };

export type StoredEntries = {
  /** The run before the first of the entries. Undefined if they begin at the start. */
  readonly from: RunState | undefined;
  /** The commit of `from`, or 0. */
  readonly seq: number;
  /** The inbox items that will come after the entries. */
  readonly unread: () => Item[];
  readonly entries: AsyncGenerator<JournalEntry, void>;
};

export async function openEntries(store: StoreClient, id: string, at: EntriesFrom): Promise<StoredEntries> {
  const reader = await ("position" in at
    ? JournalReader.openBefore(store, id, at.position)
    : JournalReader.open(store, id, at.snapshot));
  const { chain, stored } = reader;
  return {
    from: chain.began && copyOf(chain.run, emptyTranscript(exchangeCount(chain.run), chain.began.past.count)),
    seq: chain.began?.seq ?? 0,
    unread: () => stored.inbox.map((item) => openItem(store.addressOf(id), item)),
    entries: entriesFrom(reader),
  };
}

async function* entriesFrom(reader: JournalReader): AsyncGenerator<JournalEntry, void> {
  for await (const { commit, position } of commitsFrom(reader)) yield* entriesOf(commit, position);
}

/** The row and the inbox are checked before the last batch is given, so a short run gives all or nothing. */
export async function* commitsFrom(reader: JournalReader): AsyncGenerator<ReadCommit, void> {
  const { chain, stored } = reader;
  for await (const page of reader.pages()) {
    if (page.at(-1)?.commit.seq === stored.row.head.seq) checkedItems(stored, chain.run);
    yield* page;
  }
}

/** The entries from the latest snapshot, then from ever earlier ones. The last is from the start. */
export async function* entriesFurtherBack(runtime: Runtime, id: string): AsyncGenerator<StoredEntries, void> {
  let stored = await internalsOf(runtime).entries(id, { snapshot: LATEST_SNAPSHOT });
  const latest = stored.seq;
  yield stored;
  while (stored.from) {
    // Twice as far each time, so that all the tries together cost about two of the last.
    stored = await internalsOf(runtime).entries(id, { snapshot: stored.seq - 1 - (latest - stored.seq) });
    yield stored;
  }
}
