// A run reads its family once, and then trusts what it read. Whoever changes something that binds the others tells them.

import { familyOf, worksApart } from "../../core/state/claim.ts";
import { rejectionsOf, toldOf } from "../../core/state/rejections.ts";
import type { ControlState } from "../../core/state/run.ts";
import { hasEnded, LIVE } from "../../core/state/status.ts";
import { topRunsOf } from "../driver/originals.ts";
import { listRows } from "../io/load-row.ts";
import type { StoreClient } from "../io/store-client.ts";
import type { InboxDeps } from "./inbox.ts";

/** Has them read their ancestors again. The nudge stops an Intent that is on its way. */
export async function tellDescendants(deps: InboxDeps, run: ControlState, key: string): Promise<void> {
  // The run may have begun its first child since it was read, so the store is asked in any case.
  if (Object.values(run.revision.tools).some(({ agent }) => agent !== undefined)) await nudgeBelow(deps, run.id, key);
}

/** Passes on a person's "no" to this request, if there was one. Doing that twice is harmless. */
export async function tellOfRejection(deps: InboxDeps, run: ControlState, pending: string): Promise<void> {
  const rejection = rejectionsOf(run).findLast(({ answer }) => answer.pending === pending);
  if (!rejection) return;
  const key = `rejection:${run.id}:${pending}:${rejection.answer.madeAt}`;
  // Independent children are families of their own, and there may be a thousand.
  if (Object.values(run.revision.tools).some(({ agent, independent }) => agent !== undefined && !independent))
    await nudgeBelow(deps, run.id, key);
  if (worksApart(run)) return;
  for (const { id, status } of await topRunsOf(deps.store, familyOf(run))) {
    if (id === run.id || hasEnded(status)) continue;
    await deps.store.post(id, key, { kind: "rejection", pending, ...toldOf(rejection) });
    await nudgeBelow(deps, id, key);
  }
}

async function nudgeBelow({ store, leases }: InboxDeps, ancestor: string, key: string): Promise<void> {
  for await (const id of liveDescendants(store, ancestor)) {
    await store.post(id, `ancestor:${ancestor}:${key}`, { kind: "nudge", urgent: true });
    await leases.look(store.addressOf(id));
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
