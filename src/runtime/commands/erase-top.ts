// Erasing a top run must leave its forks whole. The family's write records and counters go with the last of them.

import { liveChildren } from "../../core/state/run.ts";
import { hasEnded } from "../../core/state/status.ts";
import type { Item } from "../../journal/inbox.ts";
import { entryOf, forksOf, since } from "../driver/originals.ts";
import { latestOf } from "../driver/relatives.ts";
import { NO_COMMITS } from "../io/load-row.ts";
import { tryLoadLatest } from "../io/load-run.ts";
import type { Row } from "../io/row.ts";
import type { StoreClient } from "../io/store-client.ts";

/** `row` is missing if the run has been erased before. With `ifUnchanged`, a run that has been claimed since is kept. */
export async function eraseTop(
  store: StoreClient,
  id: string,
  row: Row | undefined,
  ifUnchanged: boolean,
): Promise<boolean> {
  const family = row?.family ?? id;
  const keepRecords = id === family;
  const news = row ? await lastNews(store, row) : [];
  const unchanged = (ifUnchanged || news.length > 0) && (await store.erase(id, { ifEpoch: row?.epoch, keepRecords }));
  const erased = unchanged || (!ifUnchanged && (await store.erase(id, { keepRecords })));
  if (unchanged) await tell(store, id, news);
  // Forks are counted only now, when no more can be made of it. Of two that are erased together, one finds the other gone.
  const firstIsGone = (erased && id === family) || (await store.load(family, NO_COMMITS)) === "deleted";
  if (firstIsGone && (await forksOf(store, family)).length === 0) await store.erase(family);
  return erased;
}

/** Before a descendant of an ended run is erased, while its forks can still be told what that wrote. */
export async function tellForks(store: StoreClient, top: Row): Promise<void> {
  await tell(store, top.id, await lastNews(store, top));
}

async function tell(store: StoreClient, original: string, news: readonly [string, Item][]): Promise<void> {
  for (const [fork, item] of news) await store.post(fork, `original:${original}`, item);
}

/**
 * What the run has done, for each fork that still reads it for that. There is nothing to tell while it is at work. A fork that
 * is not told asks a person about every write.
 */
async function lastNews(store: StoreClient, { id, family = id, leaseUntil }: Row): Promise<[string, Item][]> {
  const live = (await forksOf(store, family)).filter((fork) => fork.id !== id && !hasEnded(fork.status));
  const run = live.length > 0 && leaseUntil === null ? await latestOf(store, id) : undefined;
  if (!run || liveChildren(run).length > 0) return [];
  const news: [string, Item][] = [];
  for (const row of live) {
    const fork = (await tryLoadLatest(store, row.id))?.run;
    const turn = fork?.originals.find((each) => each.id === id && each.live)?.turn;
    if (!fork || turn === undefined) continue;
    const { live: _live, ...last } = entryOf(await since(store, run, turn), fork);
    news.push([row.id, last]);
  }
  return news;
}
