// Putting on record the writes that were made with no claim in this store: under release 0.1.0, or before an import.

import type { Intent } from "../../core/state/call.ts";
import { isDeferred, isInDoubt } from "../../core/state/call.ts";
import { identityOf, wholeTenant } from "../../core/state/identity.ts";
import { pastOf } from "../../core/state/past.ts";
import type { RunState } from "../../core/state/run.ts";
import { openCalls } from "../../core/state/run.ts";
import type { Spending } from "../../core/state/spending.ts";
import { JournalError } from "../../journal/commit.ts";
import { keysTakenBy } from "../../journal/inbox.ts";
import type { PastWrite, StoreState } from "../../stores/store.ts";
import { addTo, type UsageRow, usageRowsOf } from "../../stores/usage.ts";
import { type Clock, giveWay } from "../../util/clock.ts";
import { KeelsonError } from "../../util/errors.ts";
import type { Json } from "../../util/json.ts";
import { unlessGone } from "../errors.ts";
import { faultOf, type Log } from "../log.ts";
import { JournalReader } from "./journal-reader.ts";
import { findRow } from "./load-row.ts";
import type { StoreClient } from "./store-client.ts";

const RUNS_AT_A_TIME = 100;

/** The run's keyed and approved writes, and others that happen once in a tenant. `family` is the id of its top run. */
export function pastWritesOf(secret: string, run: RunState, family: string): PastWrite[] {
  const { tenant } = run.started;
  const identify = (
    tool: string,
    input: Json,
    { key, once }: Pick<Intent, "key" | "once">,
    tenant: string | undefined,
  ): string | null =>
    key !== undefined || once === "tenant" ? identityOf(secret, wholeTenant(tenant), { tool, key, input }) : null;
  const written = pastOf(run).flatMap(({ turn, tool, input, intent, written, child }): PastWrite[] => {
    // A fork's earlier turns are its original's work.
    if (!intent || !written || child || turn < (run.started.fork?.turn ?? 0)) return [];
    const keyIdentity = identify(tool, input, intent, undefined);
    if (keyIdentity === null && written.approvedBy === undefined) return [];
    const listed = { tool, keyIdentity, approvedBy: written.approvedBy ?? null };
    const identity = tenant === undefined ? null : identify(tool, input, intent, tenant);
    return [{ runId: run.id, at: intent.now, kind: "written", family, listed, ...(identity && { identity }) }];
  });
  const unsettled = openCalls(run).flatMap((call): PastWrite[] => {
    const { intent } = call.attempt;
    const identity =
      intent &&
      !intent.child &&
      (isInDoubt(call) || (isDeferred(call) && call.effect !== "read")) &&
      identify(intent.tool, intent.input, intent, tenant);
    if (!identity) return [];
    return [{ runId: run.id, at: intent.now, kind: "unsettled", identity, call: `${call.turn}-${call.index}` }];
  });
  return [...written, ...unsettled];
}

/** The id of a run's top run. `parentOf` gives null for a top run, and for one that it does not know. */
export async function topOf(id: string, parentOf: (id: string) => Promise<string | null>): Promise<string> {
  // Damage could make a run its own ancestor.
  const line = new Set([id]);
  for (const member of line) line.add((await parentOf(member)) ?? member);
  return [...line].at(-1) as string;
}

/**
 * Records the writes and usage of release 0.1.0's runs. Each page is stored with the cursor after it, and only if the
 * state is as it was when the page was read. So a kill loses one page's work, and a slow rival adds nothing.
 */
export async function backfill(store: StoreClient, from: StoreState, clock: Clock, log: Log): Promise<StoreState> {
  const parentOf = async (id: string): Promise<string | null> => (await findRow(store, id))?.parent ?? null;
  let state = from;
  while (state.backfill !== null) {
    const { rows, cursor = null } = await store.list({ cursor: state.backfill || undefined, limit: RUNS_AT_A_TIME });
    const pastWrites: PastWrite[] = [];
    const usage: UsageRow[] = [];
    // Release 0.1.0 had no tenants.
    for (const { id, parent } of rows.filter(({ tenant }) => tenant === null)) {
      const keys: string[] = [];
      const spent = new Map<string, Spending>();
      const run = await unlessGone(readablePart(store, id, keys, spent, log));
      if (run) usage.push(...usageRowsOf(id, [...spent.values()]));
      if (run && !run.ending) await takeImportedKeys(store, id, keys);
      const family = parent === null ? id : await topOf(parent, parentOf);
      if (run) for (const past of pastWritesOf(state.secret, run, family)) pastWrites.push(past);
      await giveWay(clock);
    }
    ({ state } = await store.connection.changeState({
      version: state.version,
      set: { backfill: cursor },
      pastWrites,
      contents: { usage },
    }));
  }
  return state;
}

/** Gives the store's secret once the backfill is done. `what` begins the sentence that says why it cannot be. */
export async function expectBackfilled(store: StoreClient, what: string): Promise<string> {
  // This process holds no lease, so nothing else would tell it that a move has changed the secret.
  const { backfill, readOnly } = await store.state();
  if (!readOnly || backfill === null) return store.ready();
  throw new KeelsonError(
    "STORE_READ_ONLY",
    `${what} not on record yet, and a read-only store cannot change that. Drive any run first.`,
  );
}

/**
 * An import under 0.1.0 took no inbox keys, so a message from before it would count again. The missing keys are the
 * run's first ones. They are taken last to first, so that this still holds after a kill.
 */
async function takeImportedKeys(store: StoreClient, id: string, keys: readonly string[]): Promise<void> {
  const missing: string[] = [];
  for (const key of keys) {
    if (await store.wasPosted(id, key)) break;
    missing.push(key);
  }
  for (const key of missing.reverse()) await store.post(id, key, { kind: "nudge" });
}

/** The writes before any damage were made all the same. Fills `keys` and `spent` from what it reads. */
async function readablePart(
  store: StoreClient,
  id: string,
  keys: string[],
  spent: Map<string, Spending>,
  log: Log,
): Promise<RunState | undefined> {
  // A commit of a later format was counted when it was stored.
  const count = (spending: Spending, format: number): void => void (format === 1 && addTo(spent, spending));
  const reader = await JournalReader.open(store, id);
  reader.chain.onSpending = count;
  try {
    for await (const page of reader.pages())
      for (const { commit } of page) keys.push(...commit.entries.flatMap(keysTakenBy));
    return reader.chain.run;
  } catch (thrown) {
    if (!(thrown instanceof JournalError)) throw thrown;
    log({ level: "warn", event: "writes.unread", run: id, ...faultOf(thrown) });
  }
  // The commit that failed may have been applied in part.
  const head = reader.chain.applied;
  if (head.seq === 0) return undefined;
  const { stored } = reader;
  const again = (await JournalReader.open(store, id)).asOf({ ...stored, row: { ...stored.row, head } });
  spent.clear();
  again.chain.onSpending = count;
  return again.fold().catch((thrown) => (thrown instanceof JournalError ? undefined : Promise.reject(thrown)));
}
