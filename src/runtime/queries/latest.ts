// What the journal alone cannot tell a view: the unread inbox, the lease, and what live children have spent.

import { applyItem } from "../../core/state/inbox-item.ts";
import type { Revision } from "../../journal/terms.ts";
import { loadRun } from "../io/load-run.ts";
import { isLeased } from "../io/row.ts";
import type { StoreClient } from "../io/store-client.ts";
import type { JournalEntry } from "./events.ts";
import { type CallView, callView } from "./messages.ts";
import { type Run, viewOf, withChildren } from "./run-view.ts";

export type Told = { readonly stop?: "cancel" | "interrupt"; readonly messages: number };

export type Latest = {
  /** As `runtime.get` gives it. */
  readonly run: Run;
  /** How many entries its journal holds, or 0 if the run cannot be read. */
  readonly position: number;
  /** The entries that the unread inbox items will become, numbered as if they were part of the last commit. */
  readonly unread: readonly JournalEntry[];
  /** The open turn's calls, once those entries are applied. */
  readonly openCalls: readonly CallView[];
  readonly contracts?: Revision["tools"];
  /** What people have told a live run, and it has yet to carry out. */
  readonly told?: Told;
};

export async function readLatest(store: StoreClient, id: string): Promise<Latest> {
  const stored = await loadRun(store, id);
  if (!stored.run) return { run: viewOf(stored), position: 0, unread: [], openCalls: [] };
  const { run, row, now, items } = stored;
  const { position } = run;
  const unread: JournalEntry[] = [];
  for (const item of items) {
    const entry = applyItem(run, item);
    if (entry) unread.push({ ...entry, position: run.position, seq: row.head.seq, at: now });
  }
  const openCalls = run.turn?.calls.map((call) => callView(run, call, isLeased(row, now))) ?? [];
  const stop = run.cancel ? "cancel" : run.interrupt ? "interrupt" : undefined;
  const told = run.ending ? undefined : ({ stop, messages: run.queue.length } as const);
  return {
    run: await withChildren(store, viewOf(stored)),
    position,
    unread,
    openCalls,
    told,
    contracts: run.revision.tools,
  };
}
