import { liveChildren, type RunState } from "../../core/state/run.ts";
import { hasEnded } from "../../core/state/status.ts";
import type { Commit } from "../../journal/commit.ts";
import type { Entry } from "../../journal/entry.ts";
import type { Clock } from "../../util/clock.ts";
import type { Stopper } from "../../util/stopper.ts";
import { Validator } from "../../util/validator.ts";
import { JournalReader } from "../io/journal-reader.ts";
import { NO_COMMITS, unlessGone } from "../io/load-row.ts";
import { checkedItems, loadRun } from "../io/load-run.ts";
import type { StoreClient } from "../io/store-client.ts";
import type { Feed, PartialText } from "./feed.ts";

/** An entry with its place: `position` counts a run's entries from 1, and `seq` and `at` are its commit's. */
export type JournalEntry = Entry & { readonly position: number; readonly seq: number; readonly at: number };

/** Text that a model is writing now. It has the position of the entry before it, and is not stored. */
export type Delta = {
  readonly kind: "delta";
  readonly position: number;
  /** Where it goes in the reply. After a reconnect the deltas begin again from 0. */
  readonly offset: number;
  readonly text: string;
};

/** On an `unanswered` entry, `replaced` says that the deltas since the last `request` are void. */
export type RunEvent = { readonly runId: string } & ((JournalEntry & { readonly replaced?: true }) | Delta);

export type EventOptions = {
  /** The position of the last event already seen. Default 0. */
  readonly after?: number;
  /** `rest` also ends the stream when the run must wait for a person, a message or a time. Default `end`. */
  readonly until?: "end" | "rest";
  readonly signal?: AbortSignal;
};

type Deps = { readonly store: StoreClient; readonly clock: Clock; readonly feed: Feed; readonly closing: Stopper };

const POLL_MS = 100;
const IDLE_POLL_MS = 500;

type Placed = Pick<Commit, "entries" | "seq" | "at">;

/** `end` is the position of the commit's last entry. */
function entriesOf({ entries, seq, at }: Placed, end: number): JournalEntry[] {
  return entries.map((entry, index) => ({ ...entry, position: end - entries.length + index + 1, seq, at }));
}

export function eventsOf(runId: string, commit: Placed, end: number): RunEvent[] {
  return entriesOf(commit, end).map((entry) => ({
    ...entry,
    runId,
    ...(entry.kind === "unanswered" && { replaced: true }),
  }));
}

export async function journal(store: StoreClient, id: string): Promise<JournalEntry[]> {
  const entries: JournalEntry[] = [];
  const reader = await JournalReader.open(store, id);
  for await (const page of reader.pages())
    for (const { commit, position } of page) entries.push(...entriesOf(commit, position));
  checkedItems(reader.stored, reader.chain.run);
  return entries;
}

export function events(deps: Deps, id: string, options: EventOptions): AsyncGenerator<RunEvent, void> {
  const validator = new Validator("INVALID_ARGUMENT", "events");
  validator.object(options, ["after", "until", "signal"]);
  validator.at("until").expect([undefined, "end", "rest"].includes(options.until), 'be "end" or "rest"');
  return follow(deps, id, options);
}

async function* follow(
  deps: Deps,
  id: string,
  { after = 0, until, signal }: EventOptions,
): AsyncGenerator<RunEvent, void> {
  const { store, feed, clock, closing } = deps;
  const told = { partial: undefined as PartialText | undefined, chunks: 0, offset: 0 };
  let changed = false;
  let wake = (): void => {};
  const onChange = (): void => {
    changed = true;
    wake();
  };
  const stopped = (): boolean => signal?.aborted === true || closing.stopped;
  const unfollow = feed.follow(id, onChange);
  const unlisten = closing.listen(onChange);
  signal?.addEventListener("abort", onChange);
  try {
    const reader = await store.persist(() => JournalReader.openBefore(store, id, after));
    const { chain } = reader;
    let stored: JournalReader["stored"] | undefined;
    while (!stopped()) {
      changed = false;
      // While the model here answers the request that was read last, the store has nothing new.
      if (!stored || feed.partials.get(id)?.position !== chain.run.position) {
        if (stored) await reader.refresh();
        stored = reader.stored;
        for await (const page of reader.pages()) {
          for (const event of page.flatMap(({ commit, position }) => eventsOf(id, commit, position))) {
            if (stopped()) return;
            if (event.position > after) yield event;
          }
        }
        const { run } = chain;
        if (run.ending || stored.row.sealed || (until === "rest" && (await isAtRest(store, stored, run)))) return;
      }

      const partial = feed.partials.get(id);
      if (partial?.position === chain.run.position && partial.position >= after) {
        if (told.partial !== partial) Object.assign(told, { partial, chunks: 0, offset: 0 });
        const text = partial.chunks.slice(told.chunks).join("");
        const { offset } = told;
        Object.assign(told, { chunks: partial.chunks.length, offset: offset + text.length });
        if (text !== "") yield { kind: "delta", runId: id, position: partial.position, offset, text };
      }
      if (changed) continue;
      const { promise, resolve } = Promise.withResolvers<void>();
      const cancel = clock.after(
        stored.row.leaseUntil === null && stored.row.status !== "ready" ? IDLE_POLL_MS : POLL_MS,
        resolve,
      );
      wake = resolve;
      await promise;
      cancel();
    }
  } catch (thrown) {
    // Closing the runtime closes the store under a read.
    if (!stopped()) throw thrown;
  } finally {
    unfollow();
    unlisten();
    signal?.removeEventListener("abort", onChange);
  }
}

/** A run that waits for children rests only when they all do. */
async function isAtRest(
  store: StoreClient,
  stored: JournalReader["stored"],
  run: RunState | undefined,
): Promise<boolean> {
  if (!isIdle(stored)) return false;
  for (const id of run && !stored.row.quarantine ? liveChildren(run) : []) {
    // The row alone shows a busy child, which spares reading its journal at every poll.
    const child = await store.load(id, NO_COMMITS);
    if (typeof child === "string" || !isIdle(child)) return false;
    if (!(await isAtRest(store, child, (await unlessGone(loadRun(store, id)))?.run))) return false;
  }
  return true;
}

/** A child that has ended or gone is not idle: its parent is about to hear of it. */
function isIdle(stored: JournalReader["stored"] | string): boolean {
  if (typeof stored === "string") return false;
  const { row, inbox } = stored;
  if (row.leaseUntil !== null || row.status === "ready" || hasEnded(row.status)) return false;
  return inbox.length === 0 || row.quarantine !== null;
}
