// A fork that replaces its original cancels it, and takes the messages that reached it meanwhile. Both are safe to repeat.

import type { ControlState } from "../../core/state/run.ts";
import type { EntryOf } from "../../journal/entry.ts";
import { messageKey } from "../../journal/inbox.ts";
import { unlessGone } from "../errors.ts";
import { JournalReader } from "../io/journal-reader.ts";
import { checkedItems, tryLoadLatest } from "../io/load-run.ts";
import type { StoreClient } from "../io/store-client.ts";

/** Whoever made the fork may have died before doing this. So its driver does it too, until its first turn. */
export async function takeOver(store: StoreClient, run: ControlState, by: string | null = null): Promise<void> {
  const { fork } = run.started;
  if (!fork?.replaces || run.turns >= fork.turn) return;
  const { of, replaces } = fork;
  await store.post(of, "cancel", { kind: "cancel", by, reason: `Run ${run.id} took its place.` }, true);
  // Read after the cancel, when it takes no more.
  const original = (await tryLoadLatest(store, of))?.run;
  if (!original || original.messages.count <= replaces.messages) return;
  const late = (await unlessGone(messagesAfter(store, of, replaces.messages))) ?? [];
  for (const [n, message] of late.entries())
    await store.post(run.id, message.id === undefined ? `taken:${n}` : messageKey(message.id), message, true);
}

async function messagesAfter(store: StoreClient, id: string, count: number): Promise<EntryOf<"message">[]> {
  const reader = await JournalReader.open(store, id);
  const late: EntryOf<"message">[] = [];
  let seen = 0;
  for await (const page of reader.pages())
    for (const entry of page.flatMap(({ commit }) => commit.entries))
      if (entry.kind === "message" && ++seen > count) late.push(entry);
  for (const item of checkedItems(reader.stored, reader.chain.run))
    if (item.kind === "message" && ++seen > count) late.push(item);
  return late;
}
