// A run reads its family once, and then trusts what it read. Whoever changes something that binds the others tells them.

import { randomUUID } from "node:crypto";
import { areKin, familyOf, worksApart } from "../../core/state/claim.ts";
import { type ControlState, openCalls } from "../../core/state/run.ts";
import { hasEnded, LIVE } from "../../core/state/status.ts";
import type { EntryOf } from "../../journal/entry.ts";
import { own } from "../../util/json.ts";
import { topRunsOf } from "../driver/originals.ts";
import { findRow, listRows } from "../io/load-row.ts";
import { tryLoadLatest } from "../io/load-run.ts";
import type { StoreClient } from "../io/store-client.ts";
import type { InboxDeps } from "./inbox.ts";

/** Has them read their ancestors again. */
export async function tellDescendants(deps: InboxDeps, run: ControlState, key: string): Promise<void> {
  // The run may have begun its first child since it was read, so the store is asked in any case.
  if (!hasSubAgents(run)) return;
  for await (const id of liveDescendants(deps.store, run.id)) await nudge(deps, id, `ancestor:${run.id}:${key}`);
}

/** The same, but not for independent children. No rejection above them binds them, and there may be a thousand. */
export async function tellKinBelow(deps: InboxDeps, run: ControlState): Promise<void> {
  if (hasSubAgents(run)) await nudgeKin(deps, run.id);
}

/** Gives a rejection to the runs that do not read this one: forks, their first original, and children that work beside it. */
export async function tellRelatives(deps: InboxDeps, run: ControlState, item: EntryOf<"rejection">): Promise<void> {
  const { store } = deps;
  const tops = worksApart(run) ? [] : await topRunsOf(store, familyOf(run));
  // Only children that read work side by side. They all read the run that heads them.
  const reads = own(run.revision.tools, item.tool)?.effect === "read";
  const head = reads || tops.length > 0 ? await headOf(store, run) : run.id;
  const ids = tops.flatMap(({ id, status }) => (id === head || hasEnded(status) ? [] : id));
  if (reads && head !== run.id) ids.push(head);
  for (const id of ids) {
    await store.post(id, `rejection:${randomUUID()}`, item);
    await nudgeKin(deps, id);
  }
}

function hasSubAgents({ revision }: ControlState): boolean {
  return Object.values(revision.tools).some(({ agent }) => agent !== undefined);
}

/** Its top run, or the independent child that it works for. */
async function headOf(store: StoreClient, run: ControlState): Promise<string> {
  const parent = run.started.parent && (await tryLoadLatest(store, run.started.parent.id))?.run;
  return parent && areKin(parent, run) ? headOf(store, parent) : run.id;
}

/** It stops an Intent that is on its way. */
async function nudge({ store, leases }: InboxDeps, id: string, key: string): Promise<void> {
  await store.post(id, key, { kind: "nudge", urgent: true });
  await leases.look(store.addressOf(id));
}

/** Reads the run afresh, since it may have begun a child. */
async function nudgeKin(deps: InboxDeps, parent: string): Promise<void> {
  const run = (await tryLoadLatest(deps.store, parent))?.run;
  for (const { attempt, independent } of run ? openCalls(run) : []) {
    const child = attempt.intent?.child;
    if (!child || independent) continue;
    const row = await findRow(deps.store, child.id);
    if (!row) continue;
    // One that nobody holds reads its ancestors when it is next claimed. A nudge would retry it, if it is blocked.
    if (row.leaseUntil !== null) await nudge(deps, child.id, `ancestor:${randomUUID()}`);
    await nudgeKin(deps, child.id);
  }
}

async function* liveDescendants(store: StoreClient, parent: string): AsyncGenerator<string> {
  for await (const { id, epoch } of listRows(store, { parent, status: LIVE })) {
    // One that has never been claimed reads its ancestors later in any case, and is its parent's to wake.
    if (epoch === 0) continue;
    yield id;
    yield* liveDescendants(store, id);
  }
}
