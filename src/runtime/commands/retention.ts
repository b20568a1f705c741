import { type EndedStatus, hasEnded } from "../../core/state/status.ts";
import type { StoreState } from "../../stores/store.ts";
import type { Clock } from "../../util/clock.ts";
import { giveWay } from "../../util/clock.ts";
import { hasCode } from "../../util/errors.ts";
import { checkOptions } from "../../util/validator.ts";
import { subscriptionOf } from "../driver/subscriptions.ts";
import { findRow, listRows, load, NO_COMMITS } from "../io/load-row.ts";
import { tryLoadLatest } from "../io/load-run.ts";
import type { Row } from "../io/row.ts";
import type { StoreClient } from "../io/store-client.ts";
import { eraseTop, tellForks } from "./erase-top.ts";
import type { InboxDeps } from "./inbox.ts";

export type PruneOptions = {
  /** Ended runs whose last commit is older than this. */
  readonly olderThanMs: number;
  readonly agent?: string;
  /** Only count them. */
  readonly dryRun?: boolean;
};

export type PruneReport = {
  readonly dryRun: boolean;
  readonly total: number;
  readonly counts: Readonly<Record<EndedStatus, number>>;
};

export async function prune(
  deps: { readonly store: StoreClient; readonly clock: Clock },
  options: PruneOptions,
): Promise<PruneReport> {
  const validator = checkOptions("prune", options, ["olderThanMs", "agent", "dryRun"]);
  const olderThanMs = validator.at("olderThanMs").integer(options.olderThanMs, 0);
  const agent = options.agent === undefined ? undefined : validator.at("agent").name(options.agent);
  const { dryRun = false } = options;
  validator.at("dryRun").flag(dryRun);
  const { now } = await deps.store.list({ limit: 1 });
  const state = await deps.store.state();
  const counts = { completed: 0, failed: 0, cancelled: 0 };
  const told = new Set<string>();
  const query = { status: ["completed", "failed", "cancelled"], agent, updatedBefore: now + 1 - olderThanMs } as const;
  for await (const row of listRows(deps.store, query)) {
    await giveWay(deps.clock);
    const store = deps.store.of(row.tenant);
    if (isUntold(row, state, now)) continue;
    // Only the journal can vouch that the run has ended.
    if (!(await tryLoadLatest(store, row.id))?.run?.ending || (await parentIsLive(store, row))) continue;
    if (dryRun || (await eraseEnded(store, row, told))) counts[row.status as EndedStatus]++;
  }
  return { dryRun, total: counts.completed + counts.failed + counts.cancelled, counts };
}

/** Children come before their parents. `told` has the runs that are still to come, and whose forks have been told. */
async function eraseEnded(store: StoreClient, row: Row, told: Set<string>): Promise<boolean> {
  told.delete(store.addressOf(row.id));
  if (row.parent === null) return eraseTop(store, row.id, row, true);
  for (let above: string | null = row.parent; above !== null && !told.has(store.addressOf(above)); ) {
    const ancestor = await findRow(store, above);
    if (!ancestor || !hasEnded(ancestor.status)) break;
    if (ancestor.parent === null) await tellForks(store, ancestor);
    told.add(store.addressOf(above));
    above = ancestor.parent;
  }
  return store.erase(row.id, { ifEpoch: row.epoch });
}

/** It is still to be taken up for `onEnded`. Once that handler has lapsed, there may be no worker left to do so. */
function isUntold({ parent, agent, wakeAt, leaseUntil }: Row, state: StoreState, now: number): boolean {
  const dueAt = leaseUntil ?? wakeAt;
  return parent === null && dueAt !== null && (dueAt > now || subscriptionOf(state, "ended", agent, now) !== undefined);
}

/** It may have yet to read this run's result. */
async function parentIsLive(store: StoreClient, { parent }: Row): Promise<boolean> {
  const row = parent === null ? undefined : await findRow(store, parent);
  return row !== undefined && !hasEnded(row.status);
}

/** Erases a run and its descendants, whose tasks are made of its content. Repeating it finishes a cut-short call. */
export async function deleteRun(deps: InboxDeps, id: string): Promise<void> {
  const { store } = deps;
  const row = await load(store, id, NO_COMMITS).then(
    ({ row }) => row,
    (thrown) => {
      if (!hasCode(thrown, "RUN_DELETED")) throw thrown;
      return undefined;
    },
  );
  if (row?.parent) await store.erase(id, { parent: row.parent });
  else await eraseTop(store, id, row, false);
  await deps.leases.look(store.addressOf(id));
  await eraseDescendants(deps, id);
}

async function eraseDescendants(deps: InboxDeps, id: string): Promise<void> {
  for await (const child of listRows(deps.store, { parent: id })) {
    // Descendants go first. An erased run is in no list, so after a crash its children could not be found.
    await eraseDescendants(deps, child.id);
    await erase(deps, child.id);
    // Until it was erased, it could start more.
    await eraseDescendants(deps, child.id);
  }
}

async function erase({ store, leases }: InboxDeps, id: string): Promise<void> {
  await store.erase(id);
  await leases.look(store.addressOf(id));
}
