import { isDeepStrictEqual } from "node:util";
import type { Status } from "../core/state/status.ts";
import type { Runtime } from "../runtime/api.ts";
import { headsOf, type Latest, latestOf } from "../runtime/queries/latest.ts";
import { remedyFor } from "../runtime/queries/remedy.ts";
import type { RunHead } from "../stores/store.ts";
import { KeelsonError } from "../util/errors.ts";
import type { InboxItem, InboxKind, InboxPage, RunSummary } from "./api-types.ts";
import { LruCache } from "./lru-cache.ts";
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
  private readonly runtime: Runtime;
  private readonly known = new LruCache<Needs>(5_000, 120_000);

  constructor(runtime: Runtime) {
    this.runtime = runtime;
  }

  /** A cursor is the number of a source, a dot, and the store's cursor within it. */
  async page(kind: InboxKind | "all", from = "0."): Promise<InboxPage> {
    const sources = SOURCES[kind];
    const [, first = "", rest] = /^(\d)\.(.*)$/.exec(from) ?? [];
    if (rest === undefined) throw new KeelsonError("INVALID_CURSOR", "That is not a cursor. Begin at the first page.");
    let [source, cursor] = [Number(first), rest || undefined];
    const items: InboxItem[] = [];
    for (let lists = 0; source < sources.length && items.length < PAGE && lists < MOST_LISTS; lists++) {
      const page = await this.runtime.summaries({ status: sources[source], cursor, limit: PAGE });
      const ids = page.runs.map(({ id }) => id);
      const heads = new Map((ids.length > 0 ? await headsOf(this.runtime, ids) : []).map((head) => [head.id, head]));
      for (const run of page.runs) {
        const needed = await this.itemsOf(run, heads.get(run.id));
        for (const item of needed) if (kind === "all" || kindOf(item) === kind) items.push(item);
      }
      cursor = page.cursor;
      if (cursor === undefined) source++;
    }
    // A run that changed status meanwhile may have been met twice.
    const distinct = new Map(items.map((item) => [item.pending?.id ?? `run ${item.run.id}`, item]));
    return { items: [...distinct.values()], ...(source < sources.length && { cursor: `${source}.${cursor ?? ""}` }) };
  }

  private async itemsOf({ id, updatedAt }: RunSummary, head: RunHead | undefined): Promise<readonly InboxItem[]> {
    if (!head) return [];
    const known = this.known.peek(id);
    // A busy run is not read at each commit, unless it needed someone when it was last read.
    const busy = head.lease === "live" && Date.now() - updatedAt < QUIET_MS;
    if (busy && !known) return [];
    if (!isDeepStrictEqual(known?.head, head)) this.known.drop(id);
    const items = await this.known.use(id, () => ({ head, items: this.read(id) })).items;
    if (busy && items.length === 0) this.known.drop(id);
    return items;
  }

  private async read(id: string): Promise<readonly InboxItem[]> {
    try {
      return itemsIn(await latestOf(this.runtime, id));
    } catch (thrown) {
      this.known.drop(id);
      if (thrown instanceof KeelsonError && thrown.code === "RUN_DELETED") return [];
      throw thrown;
    }
  }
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
