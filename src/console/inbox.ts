import { isDeepStrictEqual } from "node:util";
import type { Status } from "../core/state/status.ts";
import type { Runtime } from "../runtime/api.ts";
import { internalsOf } from "../runtime/internals.ts";
import type { Latest } from "../runtime/queries/latest.ts";
import { remedyFor } from "../runtime/queries/remedy.ts";
import { notACursor } from "../stores/listing.ts";
import type { RunHead } from "../stores/store.ts";
import { BEFORE_ALL, byWait, type WaitingRun } from "../stores/waiting.ts";
import { addressOf, idOf, tenantOf } from "../util/address.ts";
import { KeelsonError } from "../util/errors.ts";
import { inFieldOrder } from "../util/field-order.ts";
import { own } from "../util/json.ts";
import type { InboxItem, InboxKind, InboxPage, Needed } from "./api-types.ts";
import { LruCache } from "./lru-cache.ts";
import { cacheKey, viewFor } from "./scope.ts";
import { briefOf, summaryOf } from "./views.ts";

/** What a run needed when its head was `head`. */
type Needs = { readonly head: RunHead; readonly items: Promise<readonly Needed[]> };

/** Where each kind is looked for. A run that has been answered or written to may still have requests open. */
const STATUSES: Readonly<Record<InboxKind | "all", readonly Status[]>> = {
  all: ["waiting", "uncertain", "blocked", "ready", "running"],
  approval: ["waiting", "uncertain", "ready", "running"],
  uncertain: ["uncertain", "running"],
  blocked: ["blocked"],
};

const PAGE = 50;
/** Runs whose answers no worker has read yet need nobody, so one page stops looking after this many lists. */
const MOST_LISTS = 20;
/** A running run that has committed within this time is taken to have a live worker. */
const QUIET_MS = 10_000;

/** Everything that needs a person, longest waiting first. It reads a run again only when its head has changed. */
export class Inbox {
  private readonly known = new LruCache<Needs>(5_000, 120_000);

  async page(runtime: Runtime, kind: InboxKind | "all", cursor?: string): Promise<InboxPage> {
    const status = STATUSES[kind];
    const itemsOf = async (runs: readonly WaitingRun[]): Promise<InboxItem[]> =>
      (await this.itemsOf(runtime, runs)).filter((item) => isOfKind(item, kind));
    const from = cursor === undefined ? BEFORE_ALL : placeAt(cursor);
    const items: InboxItem[] = [];
    const seen = new Set<string>();
    let after: WaitingRun | undefined = from;
    for (let lists = 0; after && items.length < PAGE && lists < MOST_LISTS; lists++) {
      const found = await internalsOf(runtime).waiting({ status, after, limit: PAGE + 1 });
      // A run that was released anew meanwhile may be met twice.
      const runs = found.slice(0, PAGE).filter(({ id }) => !seen.has(id));
      items.push(...(await itemsOf(runs)));
      for (const { id } of runs) seen.add(id);
      after = found.length > PAGE ? found[PAGE - 1] : undefined;
    }
    if (kind === "all" || kind === "uncertain") {
      const belongs = (run: WaitingRun): boolean =>
        !seen.has(run.id) && byWait(run, from) > 0 && (!after || byWait(run, after) <= 0);
      const stranded = await itemsOf((await quietRuns(runtime)).filter(belongs));
      items.push(...stranded.filter(({ pending }) => pending?.kind === "uncertain"));
    }
    return { items: items.sort((a, b) => a.since - b.since), ...(after && { cursor: cursorAt(after) }) };
  }

  private async itemsOf(runtime: Runtime, runs: readonly WaitingRun[]): Promise<InboxItem[]> {
    const heads = await headsByAddress(runtime, runs);
    const items: InboxItem[] = [];
    for (const { id, since } of runs) {
      const head = heads.get(id);
      if (head) for (const item of await this.needsOf(runtime, tenantOf(id), head)) items.push({ ...item, since });
    }
    return items;
  }

  private needsOf(runtime: Runtime, tenant: string | null, head: RunHead): Promise<readonly Needed[]> {
    const key = cacheKey(tenant, head.id);
    if (!isDeepStrictEqual(this.known.peek(key)?.head, head)) this.known.drop(key);
    return this.known.use(key, () => ({ head, items: this.read(viewFor(runtime, tenant), head.id, key) })).items;
  }

  private async read(runtime: Runtime, id: string, key: string): Promise<readonly Needed[]> {
    try {
      return itemsIn(await internalsOf(runtime).latest(id));
    } catch (thrown) {
      this.known.drop(key);
      if (thrown instanceof KeelsonError && thrown.code === "RUN_DELETED") return [];
      throw thrown;
    }
  }
}

function cursorAt({ since, id }: WaitingRun): string {
  return `${since}.${Buffer.from(id).toString("base64url")}`;
}

function placeAt(cursor: string): WaitingRun {
  const [, since, encoded = ""] = /^(\d{1,15})\.([\w-]+)$/.exec(cursor) ?? [];
  const id = Buffer.from(encoded, "base64url").toString();
  if (since === undefined || id.includes("\0")) throw notACursor(cursor);
  return { since: Number(since), id };
}

/** A worker that died during a write has released nothing, so its run is `running` until another takes it up. */
async function quietRuns(runtime: Runtime): Promise<WaitingRun[]> {
  const { runs } = await runtime.summaries({ status: "running", limit: PAGE * MOST_LISTS });
  const placed = runs.map(({ tenant, id, updatedAt }) => ({ id: addressOf(tenant, id), since: updatedAt }));
  const heads = await headsByAddress(runtime, placed);
  return placed.filter(({ id, since }) => heads.get(id)?.lease !== "live" || Date.now() - since >= QUIET_MS);
}

async function headsByAddress(runtime: Runtime, runs: readonly WaitingRun[]): Promise<Map<string, RunHead>> {
  const heads = new Map<string, RunHead>();
  for (const [tenant, group] of Map.groupBy(runs, ({ id }) => tenantOf(id))) {
    const ids = group.map(({ id }) => idOf(id));
    for (const head of await internalsOf(viewFor(runtime, tenant)).heads(ids))
      heads.set(addressOf(tenant, head.id), head);
  }
  return heads;
}

/** A child's requests are listed under the child, and so only once. */
function itemsIn({ run, openCalls, contracts = {} }: Latest): Needed[] {
  const summary = summaryOf(run);
  const pending = run.pending.filter(({ runId }) => runId === run.id);
  const items: Needed[] = pending.map((each) => ({
    run: summary,
    pending: briefOf({ ...each, input: inFieldOrder(each.input, own(contracts, each.tool)?.order) }),
  }));
  const { status, reason } = run;
  // A run that is blocked on an unusable result is listed once, as the request for another result.
  const explained =
    pending.some(({ kind }) => kind === "failed") &&
    openCalls.some((call) => call.status === "failed" && call.code === reason?.code);
  if (status === "blocked" && reason && !explained) items.push({ run: summary, reason, remedy: remedyFor(reason) });
  return items;
}

/** Whatever a blocked run needs is listed with it, a request for another result too. */
function isOfKind({ run, pending }: Needed, kind: InboxKind | "all"): boolean {
  return kind === "all" || (kind === "blocked" ? run.status === kind : pending?.kind === kind);
}
