import { isDeepStrictEqual } from "node:util";
import type { Status } from "../core/state/status.ts";
import type { Runtime } from "../runtime/api.ts";
import { headsOf, type Latest, latestOf } from "../runtime/queries/latest.ts";
import { remedyFor } from "../runtime/queries/remedy.ts";
import type { RunHead } from "../stores/store.ts";
import { KeelsonError } from "../util/errors.ts";
import type { InboxItem, InboxKind, InboxPage, RunSummary } from "./api-types.ts";
import { LruCache } from "./lru-cache.ts";
import { cacheKey } from "./scope.ts";
import { briefOf, summaryOf } from "./views.ts";

/** What a run needed when its head was `head`. */
type Needs = { readonly head: RunHead; readonly items: Promise<readonly InboxItem[]> };

/** Where each kind is looked for, most urgent first. A dead worker's run is `running` until it is taken up. */
const SOURCES: Readonly<Record<InboxKind | "all", readonly Status[]>> = {
  all: ["uncertain", "running", "waiting", "blocked"],
  uncertain: ["uncertain", "running"],
  approval: ["waiting", "uncertain", "blocked"],
  blocked: ["blocked"],
};

const PAGE = 50;
/** Runs that wait for a retry or a child need nobody, so one page stops looking after this many lists. */
const MOST_LISTS = 20;
/** A running run that has committed within this time is taken to have a live worker. */
const QUIET_MS = 10_000;

/** Everything that needs a person. It reads a run again only when its head has changed. */
export class Inbox {
  private readonly known = new LruCache<Needs>(5_000, 120_000);

  /** A cursor is the number of a source, a dot, and the store's cursor within it. */
  async page(runtime: Runtime, kind: InboxKind | "all", from = "0."): Promise<InboxPage> {
    const sources = SOURCES[kind];
    const [, first = "", rest] = /^(\d)\.(.*)$/.exec(from) ?? [];
    if (rest === undefined) throw new KeelsonError("INVALID_CURSOR", "That is not a cursor. Begin at the first page.");
    let [source, cursor] = [Number(first), rest || undefined];
    const items: InboxItem[] = [];
    for (let lists = 0; source < sources.length && items.length < PAGE && lists < MOST_LISTS; lists++) {
      const page = await runtime.summaries({ status: sources[source], cursor, limit: PAGE });
      const heads = await headsByKey(runtime, page.runs);
      for (const run of page.runs) {
        const needed = await this.itemsOf(runtime, run, heads.get(cacheKey(run.tenant, run.id)));
        for (const item of needed) if (kind === "all" || kindOf(item) === kind) items.push(item);
      }
      cursor = page.cursor;
      if (cursor === undefined) source++;
    }
    // A run that changed status meanwhile may have been met twice.
    const distinct = new Map(items.map((item) => [item.pending?.id ?? cacheKey(item.run.tenant, item.run.id), item]));
    return { items: [...distinct.values()], ...(source < sources.length && { cursor: `${source}.${cursor ?? ""}` }) };
  }

  private async itemsOf(
    runtime: Runtime,
    { id, tenant, updatedAt }: RunSummary,
    head: RunHead | undefined,
  ): Promise<readonly InboxItem[]> {
    if (!head) return [];
    const key = cacheKey(tenant, id);
    const known = this.known.peek(key);
    // A busy run is not read at each commit, unless it needed someone when it was last read.
    const busy = head.lease === "live" && Date.now() - updatedAt < QUIET_MS;
    if (busy && !known) return [];
    if (!isDeepStrictEqual(known?.head, head)) this.known.drop(key);
    const items = await this.known.use(key, () => ({ head, items: this.read(viewFor(runtime, tenant), id, key) }))
      .items;
    if (busy && items.length === 0) this.known.drop(key);
    return items;
  }

  private async read(runtime: Runtime, id: string, key: string): Promise<readonly InboxItem[]> {
    try {
      return itemsIn(await latestOf(runtime, id));
    } catch (thrown) {
      this.known.drop(key);
      if (thrown instanceof KeelsonError && thrown.code === "RUN_DELETED") return [];
      throw thrown;
    }
  }
}

function viewFor(runtime: Runtime, tenant: string | null): Runtime {
  return tenant === null ? runtime : runtime.forTenant(tenant);
}

async function headsByKey(runtime: Runtime, runs: readonly RunSummary[]): Promise<Map<string, RunHead>> {
  const heads = new Map<string, RunHead>();
  for (const [tenant, own] of Map.groupBy(runs, (run) => run.tenant)) {
    const ids = own.map(({ id }) => id);
    for (const head of await headsOf(viewFor(runtime, tenant), ids)) heads.set(cacheKey(tenant, head.id), head);
  }
  return heads;
}

/** A child's requests are listed under the child, and so only once. */
function itemsIn({ run, openCalls }: Latest): InboxItem[] {
  const summary = summaryOf(run);
  const pending = run.pending.filter(({ runId }) => runId === run.id);
  const items: InboxItem[] = pending.map((each) => ({ run: summary, pending: briefOf(each) }));
  const { status, reason } = run;
  // A run that is blocked on an unusable result is listed once, as the request for another result.
  const explained =
    pending.some(({ kind }) => kind === "failed") &&
    openCalls.some((call) => call.status === "failed" && call.code === reason?.code);
  if (status === "blocked" && reason && !explained) items.push({ run: summary, reason, remedy: remedyFor(reason) });
  return items;
}

function kindOf({ pending }: InboxItem): InboxKind {
  return !pending || pending.kind === "failed" ? "blocked" : pending.kind;
}
