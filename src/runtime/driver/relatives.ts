// Loads the other runs of a run's family, each with its past. One that is gone or cannot be read is left out.
// A parent may have a thousand children that all read it, so they share what was loaded, and must not change it.

import { applyChecked } from "../../core/state/inbox-item.ts";
import { pastOf } from "../../core/state/past.ts";
import type { ControlState, RunState } from "../../core/state/run.ts";
import { heldBytes } from "../../core/state/transcript.ts";
import { unlessGone } from "../errors.ts";
import { NO_COMMITS } from "../io/load-row.ts";
import { loadRun } from "../io/load-run.ts";
import type { StoreClient } from "../io/store-client.ts";

/** `version` must change whenever the run does. */
async function shared(store: StoreClient, id: string, version: string): Promise<RunState | undefined> {
  const [{ relatives }, address] = [store.connection, store.addressOf(id)];
  const known = relatives.get(address);
  if (known?.version === version) return known.run;
  const loading = { version, run: store.persist(() => load(store, id)) };
  relatives.set(address, loading, 0);
  let run: RunState | undefined;
  try {
    run = await loading.run;
    if (run) run.segment.steps = [];
    return run;
  } finally {
    if (!run) relatives.delete(address);
    else if (relatives.get(address) === loading) relatives.set(address, loading, heldBytes(run) + CONTROL_BYTES);
  }
}

const CONTROL_BYTES = 8 * 1024;

async function load(store: StoreClient, id: string): Promise<RunState | undefined> {
  const loaded = await unlessGone(loadRun(store, id, "past"));
  if (loaded?.run) applyChecked(loaded.run, loaded.items);
  return loaded?.run;
}

export async function latestOf(store: StoreClient, id: string): Promise<RunState | undefined> {
  const stored = await store.persist(() => store.load(id, NO_COMMITS));
  if (typeof stored === "string") return undefined;
  const { row, inboxPosted, inboxRead } = stored;
  return shared(store, row.id, `${row.head.digest} ${row.epoch} ${inboxPosted} ${inboxRead}`);
}

/** A child whose call is settled. If this process has read it before, the store is not asked. */
export async function settledChild(store: StoreClient, id: string): Promise<RunState | undefined> {
  // An ended run never changes. A restore may take it back, though.
  const loaded = await shared(store, id, `ended ${store.connection.knownState?.noticedAt}`);
  // An operator may have settled the call of a child that was taken for lost, and lives on.
  if (loaded && !loaded.ending) store.connection.relatives.delete(store.addressOf(id));
  return loaded;
}

/** Its parent first. */
export async function ancestorsOf(store: StoreClient, run: ControlState): Promise<RunState[]> {
  const parent = run.started.parent && (await latestOf(store, run.started.parent.id));
  return parent ? [parent, ...(await ancestorsOf(store, parent))] : [];
}

/**
 * The descendants of these runs whose calls are settled, and that may have written or had a call rejected. With
 * `family`, it leaves out the independent children that are of another.
 */
export async function activeDescendantsOf(
  store: StoreClient,
  runs: readonly RunState[],
  family?: string,
): Promise<RunState[]> {
  const found: RunState[] = [];
  for (const run of runs) {
    for (const { child } of run.children > 0 ? pastOf(run) : []) {
      if (family !== undefined && (child?.family ?? family) !== family) continue;
      const loaded = child && !child.inert && (await settledChild(store, child.id));
      if (!loaded || loaded.started.parent?.id !== run.id) continue;
      found.push(loaded);
      if (loaded.children > 0) found.push(...(await activeDescendantsOf(store, [loaded], family)));
    }
  }
  return found;
}
