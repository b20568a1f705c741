// The store knows a write by the key that it had then, and no revision shows a change of `key`. So a process reads each
// write of a fan-out once, and all the children that it drives share that, where each would load a thousand siblings.

import type { FamilyWrites, WritesOfRun } from "../../core/state/past.ts";
import { pastOf } from "../../core/state/past.ts";
import { roughSize } from "../../util/json.ts";
import { mapAtMost } from "../../util/map-at-most.ts";
import { listRows } from "../io/load-row.ts";
import { tryLoadLatest } from "../io/load-run.ts";
import type { Row } from "../io/row.ts";
import type { StoreClient } from "../io/store-client.ts";

/** Only other code can write under another key, so this bounds what is missed while two deploys work side by side. */
const FRESH_MS = 1_000;
/** A very large family is read less often, so that this stays a small share of the work. */
const REST_FACTOR = 10;
const READS_AT_ONCE = 8;
const RUN_BYTES = 256;

/** What the descendants of the top run have written, as it was a moment ago. */
export async function familyWritesOf(store: StoreClient, top: string): Promise<FamilyWrites> {
  const [{ familyWrites: cache }, address] = [store.connection, store.addressOf(top)];
  const known = cache.get(address);
  const began = store.time.earliest();
  if (known && began < known.freshUntil) return known.writes;
  const read = async (): Promise<FamilyWrites> => {
    const found = new Map<string, WritesOfRun>();
    await readBelow(store, top, (await known?.writes) ?? new Map(), found);
    return found;
  };
  const reading = { freshUntil: Infinity, writes: read() };
  cache.set(address, reading, 0);
  try {
    const writes = await reading.writes;
    const now = store.time.earliest();
    reading.freshUntil = now + Math.max(FRESH_MS, REST_FACTOR * (now - began));
    cache.set(
      address,
      reading,
      [...writes.values()].reduce((sum, { bytes }) => sum + bytes, RUN_BYTES),
    );
    return writes;
  } catch (thrown) {
    cache.delete(address);
    throw thrown;
  }
}

async function readBelow(
  store: StoreClient,
  parent: string,
  known: FamilyWrites,
  found: Map<string, WritesOfRun>,
): Promise<void> {
  const begun = await store.persist(async () => {
    const all: Row[] = [];
    for await (const row of listRows(store, { parent })) if (row.head.seq > 1) all.push(row);
    return all;
  });
  const current = async (row: Row): Promise<WritesOfRun | undefined> =>
    known.get(row.id)?.head === row.head.digest ? known.get(row.id) : writesOf(store, row);
  for (const each of await mapAtMost(READS_AT_ONCE, begun, current)) {
    if (!each) continue;
    found.set(each.runId, each);
    if (each.hasChildren) await readBelow(store, each.runId, known, found);
  }
}

async function writesOf(store: StoreClient, { id, head }: Row): Promise<WritesOfRun | undefined> {
  const run = (await store.persist(() => tryLoadLatest(store, id, "past")))?.run;
  if (!run) return undefined;
  const calls = pastOf(run).flatMap(({ result, ...call }) => (result && call.written && !call.child ? call : []));
  const bytes = calls.reduce((sum, { input }) => sum + RUN_BYTES + roughSize(input), RUN_BYTES);
  return { runId: id, head: head.digest, hasChildren: run.children > 0, calls, bytes };
}
