import type { KeptText, Rewrite, TextKind } from "../kept-texts.ts";
import type { WritePlace } from "../listing.ts";
import type {
  Append,
  InboxItem,
  KeptItem,
  ListQuery,
  NewSnapshot,
  NoticeKind,
  Restore,
  SeqText,
  SharedText,
  StoreState,
} from "../store.ts";
import type { UsageGroup, UsageQuery, UsageRow } from "../usage.ts";
import type { WaitingQuery, WaitingRun } from "../waiting.ts";
import type { Listener } from "../watchers.ts";
import type { KeptRecord, WriteRow, WritesQuery } from "../writes.ts";
import type { CounterTables } from "./counters.ts";
import type { DeltaTables } from "./deltas.ts";
import type { Fleet } from "./fleet.ts";
import type { LineTables } from "./line.ts";
import type { RunRecord } from "./rules.ts";
import type { ScheduleTables } from "./schedules.ts";

export type Due = { readonly id: string; readonly key: number; readonly at: number };

/** Longest due first, then oldest first. */
export function byDue(a: Due, b: Due): number {
  return a.at - b.at || a.key - b.key;
}

export type Loss = Omit<Restore, "at">;
type OfRun = { readonly kind: Exclude<TextKind, "shared" | "schedule"> };
export type KeyedWrite = { readonly key: number; readonly row: WriteRow };

export interface UsageTables {
  /** Adds to the row that has its dimensions. */
  addUsage(row: UsageRow): void;
  usage(query: UsageQuery): UsageGroup[];
  /** `after` and `last` are as in a page of the contents. */
  usageAfter(after: string | null, limit: number): { readonly rows: UsageRow[]; readonly last: string | null };
}

/** Synchronous storage inside this process. It keeps and finds things, and knows none of the rules. */
export interface Tables extends LineTables, CounterTables, UsageTables, ScheduleTables, DeltaTables {
  /** The transactions that every other call happens in. `work` is run again if another process was in the way. */
  read<T>(work: () => T): Promise<T>;
  write<T>(work: () => T): Promise<T>;

  state(): StoreState;
  setState(state: StoreState): void;
  /** What shows that the storage was restored, until the next `setState`. In a read, it may be a false alarm. */
  loss(): Loss | undefined;

  find(id: string): RunRecord | "missing" | "deleted";
  insert(run: Omit<RunRecord, "key">): RunRecord;
  update(before: RunRecord, after: RunRecord): void;
  /** Also removes its listed writes that have no key. */
  erase(run: RunRecord): void;
  /** Removes the records and counters that are erased with a run that has been erased. */
  eraseRecords(id: string): void;
  /** Takes an id as if its run had been erased. */
  insertErased(id: string): void;
  /** The ids of up to `limit` runs above a key, erased or not, oldest first. */
  idsAfter(key: number, limit: number): { readonly key: number; readonly id: string }[];
  /** The ids of the unsealed runs that are live, leased, due or undelivered. */
  unfinished(): string[];
  /** Up to `limit` runs that match, from the key `highest` down. */
  list(filter: Omit<ListQuery, "cursor" | "limit">, highest: number, limit: number): RunRecord[];
  waiting(query: WaitingQuery): WaitingRun[];
  /** The agent's first `limit` runs that are or will be due, in `byDue` order. */
  queue(agent: string, limit: number): Due[];
  waitingOnCode(agent: string): RunRecord[];
  /** The agent's first `limit` runs that were released with this kind `undelivered`, oldest first. */
  undelivered(agent: string, kind: NoticeKind, limit: number): RunRecord[];

  /** False if the run already has this commit, which only damage can cause. */
  addCommit(run: RunRecord, seq: number, text: string): boolean;
  /** In order, and read only as they are asked for. */
  commits(run: RunRecord, after: number): Iterable<SeqText>;
  /** A short cut for a commit to a held run whose inbox is read. False, with nothing changed, for any other append. */
  appendPlain?(append: Append, now: number): boolean;

  addSnapshot(run: RunRecord, seq: number, snapshot: NewSnapshot): void;
  /** The latest at or below this `seq`. */
  snapshot(run: RunRecord, seq: number): SeqText | undefined;
  /** In order, up to the run's head, and read only as they are asked for. */
  past(run: RunRecord, after: number): Iterable<SeqText>;

  /** Replaces any text under its digest. */
  putShared(shared: SharedText): void;
  sharedText(digest: string): string | undefined;
  /** In the order of their digests, and read only as they are asked for. */
  sharedAfter(digest: string, limit: number): Iterable<SharedText>;

  /** In the order of their runs' keys and then their numbers, and read only as they are asked for. */
  textsAfter(kind: OfRun["kind"], key: number, n: number): Iterable<KeptText & { readonly key: number }>;
  /** Does nothing unless the text is still there. */
  rewrite(change: Rewrite & OfRun): void;
  /** Outside a transaction: removes every copy of a text that has been replaced. */
  compact(): Promise<void>;

  hasItem(run: RunRecord, keyHash: string): boolean;
  addItem(run: RunRecord, item: KeptItem): void;
  /** Read and unread. */
  allItems(run: RunRecord): KeptItem[];
  items(run: RunRecord, after: number): InboxItem[];
  /** Erases the bodies of the run's unread items up to this number. */
  consumeItems(run: RunRecord, through: number): void;

  record(identity: string): KeptRecord | undefined;
  setRecord(record: KeptRecord): void;
  /** In the order of their identities. */
  recordsAfter(identity: string, limit: number): KeptRecord[];
  addWrite(write: WriteRow): void;
  /** Newest first. */
  writes(filter: Pick<WritesQuery, "tenant" | "tool" | "keyIdentity">, before: WritePlace, limit: number): KeyedWrite[];
  writtenTools(): string[];
  /** In the order that they were added. */
  writesAfter(key: number, limit: number): KeyedWrite[];

  fleet(agent: string): Fleet;
  setFleet(agent: string, fleet: Fleet): void;
  agents(): string[];
  /** The agents whose fleets hold this runtime. */
  agentsOf(runtime: string): string[];

  /** Tells the watchers once the transaction has committed. */
  hint(id?: string): void;
  watch(listener: Listener): () => void;
  /** Outside a transaction: removes what `erase` left for later, and what it can of the copies of erased bytes. */
  scrub(): Promise<void>;
  close(): Promise<void>;
}
