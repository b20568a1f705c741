// Runs as the store gives them, before anything is checked.

import { setImmediate } from "node:timers/promises";
import type { ListQuery, LoadPage } from "../../stores/store.ts";
import type { Clock } from "../../util/clock.ts";
import { giveWay } from "../../util/clock.ts";
import { gone } from "../errors.ts";
import type { Row, Stored } from "./row.ts";
import type { StoreClient } from "./store-client.ts";

/** As `after`, loads a run without its commits. */
export const NO_COMMITS: number = 2 ** 31 - 1;

export async function load(
  store: Pick<StoreClient, "load">,
  id: string,
  after: number,
  page?: LoadPage,
): Promise<Stored> {
  const storable = typeof id === "string" && id.length <= 400 && !/[\p{Cc}\p{Cs}]/u.test(id);
  const stored = storable ? await store.load(id, after, page) : "missing";
  if (typeof stored === "string") throw gone(id, stored);
  return stored;
}

/** Undefined if the run does not exist. */
export async function findRow(store: StoreClient, id: string): Promise<Row | undefined> {
  const stored = await store.load(id, NO_COMMITS);
  return typeof stored === "string" ? undefined : stored.row;
}

/** Every matching row, newest first. The next page is fetched only once the caller is done with this one. */
export async function* listRows(
  store: StoreClient,
  query: Omit<ListQuery, "limit" | "cursor">,
): AsyncGenerator<Row, void> {
  let cursor: string | undefined;
  do {
    // SQLite answers without yielding, so a long walk would keep this process from renewing its leases.
    if (cursor !== undefined) await setImmediate();
    const page = await store.list({ ...query, cursor, limit: 100 });
    yield* page.rows;
    cursor = page.cursor;
  } while (cursor !== undefined);
}

/** The `wanted` rows, up to `size` at a time. Timers get their turn before each batch, so leases are still renewed. */
export async function* inBatches(
  clock: Clock,
  rows: AsyncIterable<Row>,
  size: number,
  wanted: (row: Row) => boolean,
): AsyncGenerator<Row[], void> {
  const batch: Row[] = [];
  for await (const row of rows) {
    if (!wanted(row) || batch.push(row) < size) continue;
    await giveWay(clock);
    yield batch.splice(0);
  }
  await giveWay(clock);
  if (batch.length > 0) yield batch;
}

/** The run, then its descendants. A run's children are looked for only once the caller is done with that run. */
export async function* withDescendants(store: StoreClient, row: Row): AsyncGenerator<Row, void> {
  yield row;
  for await (const child of listRows(store, { parent: row.id })) yield* withDescendants(store, child);
}
