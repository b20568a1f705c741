import type { Counter, CounterChange } from "../core/state/counter.ts";
import type { Spending } from "../core/state/spending.ts";
import type { Status } from "../core/state/status.ts";
import type { Mark, WriteChange, WriteRecord } from "../core/state/write-record.ts";
import type { Reason } from "../util/errors.ts";
import type { ContentsPage, Place } from "./contents.ts";
import type { CountersQuery, ListedCounter } from "./counters.ts";
import type { Rewrite, TextKind, TextsPage } from "./kept-texts.ts";
import type { RunHead } from "./rows.ts";
import type { DueSchedules, ScheduleChange, ScheduleRange, ScheduleRow } from "./schedules.ts";
import type { StateChange, StateChanged, Stated } from "./state.ts";
import type { Transaction } from "./transaction.ts";
import type { UsageGroup, UsageQuery } from "./usage.ts";
import type { WaitingQuery, WaitingRun } from "./waiting.ts";
import type { PastWrite, WriteRow, WritesQuery } from "./writes.ts";

export type { Counter, CounterChange } from "../core/state/counter.ts";
export type { Spending } from "../core/state/spending.ts";
export type { ListedWrite, Mark, WriteChange, WriteRecord } from "../core/state/write-record.ts";
export type { AgentHistory, Contents, ContentsPage, KeptItem, MoreCommits, MovedRun, Place } from "./contents.ts";
export type { CountersQuery, KeptCounter, KeptPermit, ListedCounter } from "./counters.ts";
export type { KeptText, Keyring, Rewrite, TextKind, TextPlace, TextsPage } from "./kept-texts.ts";
export type { RunHead } from "./rows.ts";
export type { DueSchedules, ScheduleChange, ScheduleRange, ScheduleRow } from "./schedules.ts";
export type { Restore, StateChange, StateChanged, Stated, StoreState, Subscription } from "./state.ts";
export type { Transaction } from "./transaction.ts";
export type { UsageGroup, UsageQuery, UsageRow } from "./usage.ts";
export type { WaitingQuery, WaitingRun } from "./waiting.ts";
export type { KeptRecord, PastWrite, WriteRow, WritesQuery } from "./writes.ts";

/**
 * Where runs are kept. A store holds opaque text and a little bookkeeping per run, and never reads a commit.
 *
 * Every method is atomic, and resolves only once what it wrote is durable. A rejection may still have written.
 * All times are milliseconds since the Unix epoch on the store's own clock. A store reports faults as
 * `KeelsonError`s; `STORE_UNAVAILABLE` means that trying again may help.
 *
 * Times and durations are integers. Text is well formed, and only labels, inbox keys and reasons may hold NUL.
 *
 * A store that can tell that it was restored does what `reportRestore` does, before it gives its state or stores a claim.
 */
export interface Store {
  /** Its work is done in another process, so calls to it can overlap with this one's. */
  readonly remote?: boolean;
  /** It heeds `transaction` in `create` and `load`. No other store is given one. */
  readonly joinsTransactions?: boolean;
  /** One cheap read. */
  state(): Promise<Stated<unknown>>;
  changeState(change: StateChange): Promise<StateChanged>;
  /**
   * Says that the store has lost something which it acknowledged at the time `since`. Does nothing if it has noticed a
   * restore after that. Otherwise it sets `restored`, and each live, unsealed run is marked and falls due, except a child
   * that its parent has yet to wake. Its lease lapses, and its epoch jumps past any that the lost history can have reached.
   */
  reportRestore(since: number): Promise<Stated<unknown>>;
  /** One page of what the store holds. It is consistent with other pages once `movedTo` is set. Writes nothing. */
  contents(place: Place): Promise<ContentsPage>;

  /**
   * The same store, for a writer that seals under this keyring. Each method that writes, except `state`, `changeState` and
   * `compact`, is refused with `KEY_MISSING` and changes nothing unless the state has that keyring. The store as it was
   * opened writes only while the state has none.
   */
  under(keyring: string): Store;
  /** One page of the texts of one kind, in a fixed order. `after` is null at the start. Writes nothing. */
  texts(kind: TextKind, after: string | null): Promise<TextsPage>;
  /** Replaces each text that is still as it was read. Nothing else about its run changes. */
  rewrite(changes: readonly Rewrite[]): Promise<void>;
  /** Removes from its files what it can of the texts that were replaced. */
  compact(): Promise<void>;

  /**
   * Adds runs in one flush. An id that is taken, even by a deleted run or earlier in this batch, is left alone.
   * `mark` is what this call gave its new live runs, because a restore is unconfirmed. `busy` names the runs that were left out
   * because an open transaction has their id. They are to be sent again.
   */
  create(
    runs: readonly NewRun[],
  ): Promise<
    Stated<{ readonly created: readonly boolean[]; readonly mark: Mark | null; readonly busy?: readonly string[] }>
  >;
  /** One consistent reading, with the commits above `after` (default 0): all of them, or one page. Writes nothing. */
  load(id: string, after?: number, page?: LoadPage): Promise<StoredRun | "missing" | "deleted">;
  /** One page of the pieces of a run's past above `after`, in order. Empty if there is no such run. Writes nothing. */
  past(id: string, after: number, bytes: number): Promise<readonly SeqText[]>;
  /** Writes nothing. */
  sharedText(digest: string): Promise<string | undefined>;
  /** The heads of those of these distinct runs that exist, in any order. Watchers poll it. Writes nothing. */
  heads(ids: readonly string[]): Promise<readonly RunHead[]>;
  /** Newest first. Runs that are added meanwhile never make a page repeat or skip. Writes nothing. */
  list(query: ListQuery): Promise<Timed<{ readonly rows: readonly RunRow[]; readonly cursor?: string }>>;
  /**
   * The runs whose last release gave a `waitingSince`, by that time and then by id. A run that is created as `waiting`,
   * `uncertain` or `blocked` has waited since then. Other runs must cost it nothing. Writes nothing.
   */
  waiting(query: WaitingQuery): Promise<readonly WaitingRun[]>;

  /** Takes one run's lease, due or not, unless a lease on it is still live. See `RunRow` for what a claim sets. */
  claim(id: string, options: { readonly leaseMs: number; readonly explicit: boolean }): Promise<Claim>;
  /**
   * Takes the leases of up to `limit` runs whose `wakeAt` has come or whose lease has lapsed. If more are due, lapsed
   * leases and undelivered notices go first, then runs with an unread `urgent` item, then by `priority`. Equals take turns
   * by tenant, then by agent, longest due first. Every eighth turn goes round the tenants, whatever is urgent or higher.
   * An agent is passed over while a live presence holds a newer revision of it, or a live and working one holds the same
   * revision and reads a newer `format`.
   * `nextDueAt` is when the next other run of the agents not passed over falls due, if one will. It may be past.
   */
  claimDue(request: ClaimDue): Promise<Stated<{ readonly rows: readonly RunRow[]; readonly nextDueAt: number | null }>>;
  /** Moves each lease that is still held, lapsed or not, to `now + leaseMs`. Results are in the order given. */
  renew(leases: readonly Lease[], leaseMs: number): Promise<Timed<{ readonly leases: readonly Renewal[] }>>;
  /**
   * Applies appends for distinct runs in one flush. One run's refusal never affects another's. Of two that need one
   * identity or counter, the earlier goes first.
   */
  append(appends: readonly Append[]): Promise<Timed<{ readonly results: readonly AppendResult[] }>>;

  /** The record of each identity, in the order given. One that the store has never seen is `NO_WRITES`. Writes nothing. */
  writeRecords(identities: readonly string[]): Promise<Timed<{ readonly records: readonly WriteRecord[] }>>;
  /** The listed writes, newest first. Writes nothing. */
  listWrites(query: WritesQuery): Promise<{ readonly rows: readonly WriteRow[]; readonly cursor?: string }>;
  /** Each tool that has a listed write, in any order. Its cost does not depend on the number of writes. Writes nothing. */
  writtenTools(): Promise<readonly string[]>;

  /** Each counter, in the order given. One that the store has never seen is at 0. Writes nothing. */
  counters(names: readonly string[]): Promise<Timed<{ readonly counters: readonly Counter[] }>>;
  /** In the order of their names, without those that are `erasedWith` a run. Writes nothing. */
  listCounters(query: CountersQuery): Promise<readonly ListedCounter[]>;

  /** The sums of each group that has any usage, in any order. Erasing a run takes nothing from them. Writes nothing. */
  usage(query: UsageQuery): Promise<readonly UsageGroup[]>;

  /** Up to `limit` schedules, in the order of their ids. A page of large ones may end sooner. Writes nothing. */
  schedules(range: ScheduleRange): Promise<Timed<{ readonly rows: readonly ScheduleRow[] }>>;
  /** As `schedules`, for those of these agents that are due, longest due first. The others must cost it nothing. */
  dueSchedules(agents: readonly string[], limit: number): Promise<Timed<DueSchedules>>;
  /**
   * Changes distinct schedules in one flush. It is `stale`, and does nothing, if any is at another version or the store
   * takes no runs. Otherwise a change is left out only if its run is, or if a rival has just added that schedule.
   * Setting a schedule without a run hints, with no id.
   */
  changeSchedules(
    changes: readonly ScheduleChange[],
  ): Promise<Stated<{ readonly stale: boolean; readonly changed: readonly boolean[] }>>;

  /** Adds an item to a run's inbox and makes the run due, now or as soon as it is released. */
  post(id: string, item: Post): Promise<"posted" | "duplicate" | "ended" | "sealed" | "missing" | "deleted">;
  /** Whether this inbox key is taken. False if there is no such run. Writes nothing. */
  wasPosted(id: string, key: string): Promise<boolean>;
  /**
   * Sets `delivered`. Also sets `wakeAt`, but only if the run is still at this epoch, unleased and unsealed, with no
   * unread item, and no announcement has woken it since its release.
   */
  markDelivered(lease: Released, delivered: string, wakeAt: number | null): Promise<void>;

  /**
   * Records that a runtime is alive, and which revisions it holds, until `now + ttlMs`. A `ttlMs` of 0 withdraws it. An
   * agent's revisions are ordered by when the runtime that first announced each began, and its current revision is the
   * newest that is live. When that changes, or a presence begins `working`, or one ceases to (by a lapse too) while
   * another works on, the agent's unleased runs that were released `onCode` fall due. A lapse is noticed by the next
   * announcement that names the agent, and a time with no live presence changes nothing. Returns the live presences
   * that hold a newer revision than this one does.
   */
  announce(presence: Presence): Promise<Stated<{ readonly newer: readonly NewerPresence[] }>>;
  /** Every revision of the agent that was ever announced, oldest first. Writes nothing. */
  revisions(agent: string): Promise<readonly string[]>;

  /**
   * Erases a run's commits, snapshots, past, inbox, labels and reasons, and keeps only its id. Its holder is fenced.
   * The write records and counters that are `erasedWith` it go too, and so do its listed writes that have no key.
   * With `keepRecords`, those records and counters stay until the same id is erased again without it.
   * With `ifEpoch`, does nothing unless the run is at that epoch. `toParent` is posted to the run's parent in the same
   * transaction, as `post` would. Returns whether this call erased it.
   */
  erase(id: string, options?: EraseOptions): Promise<boolean>;

  /**
   * Passes on text that models are writing, for distinct runs. Deltas and watches need not be durable, and no keyring is
   * checked. Each answer is null unless the run is watched and `digest` is its head's. Otherwise it is the offset up to
   * which that reply is now kept. A delta is added only if it begins there and is not empty. It replaces earlier replies.
   */
  sendDeltas(deltas: readonly SentDelta[]): Promise<readonly (number | null)[]>;
  /**
   * The deltas of distinct runs that end after these places, each run's in order. Unless the store is read-only, those runs
   * are then watched for half of `watchMs` at least, and all of it at most. A watch and its deltas are removed by `erase`,
   * by `compact`, and by `announce` once it has lapsed.
   */
  readDeltas(places: readonly DeltaPlace[], watchMs: number): Promise<readonly SentDelta[]>;

  /**
   * Calls back soon after any process may have made a run due or posted to it, with the run's id if it is known.
   * Hints may be lost or needless: the runtime polls behind them. Watching never keeps the process alive.
   */
  watch(listener: (id?: string) => void): () => void;
  close(): Promise<void>;
}

export type EraseOptions = { readonly ifEpoch?: number; readonly toParent?: Post; readonly keepRecords?: boolean };

export type Timed<T> = T & { readonly now: number };
export type Head = { readonly seq: number; readonly digest: string };
export type Lease = { readonly id: string; readonly epoch: number };
/** With `digest`, nothing is done unless the run's head has it, since a restore may have lost what was told. */
export type Released = Lease & { readonly digest?: string };
export type Labels = Readonly<Record<string, string>>;

/** A text that is kept under the `seq` of a commit. */
export type SeqText = { readonly seq: number; readonly text: string };

/** Kept once for the whole store, and never replaced or erased. It may be kept even if what brought it is refused. */
export type SharedText = { readonly digest: string; readonly text: string };

export type LoadPage = {
  /** A page ends with the commit that brings it to this size in UTF-8. Its cost does not depend on the run's length. */
  readonly bytes: number;
  /** Give the latest snapshot at or below this `seq`, if there is one. The commits then begin at its `seq`, whatever `after` is. */
  readonly snapshot?: number;
  /** Read what this transaction sees. */
  readonly transaction?: Transaction;
};

/** What is kept beside a run's chain. The chain is the truth; this is its index and its lock. */
export type RunRow = {
  readonly id: string;
  readonly agent: string;
  readonly parent: string | null;
  readonly labels: Labels;
  /** A claim sets `running`, unless the run has ended. A release sets what it is given. */
  readonly status: Status;
  /** The last commit. `seq` counts from 1. */
  readonly head: Head;
  /** Raised by each claim. */
  readonly epoch: number;
  /** Null once released. In the past, it means that the holder died or froze. */
  readonly leaseUntil: number | null;
  /** When an unleased run falls due. Null for never, and while it is leased. */
  readonly wakeAt: number | null;
  /** Claims of a lapsed lease since the last append that made `progress`. An `explicit` claim zeroes it. */
  readonly recoveries: number;
  /** Why the run must not be driven. Each release replaces it. */
  readonly quarantine: Reason | null;
  /** The run has moved to another store: it cannot be claimed or posted to again. */
  readonly sealed: boolean;
  readonly mark: Mark | null;
  /** The runtime's note of what it has told others about this run. Empty at first. */
  readonly delivered: string;
  readonly createdAt: number;
  /** When the last commit was stored. */
  readonly updatedAt: number;
};

export type NewRun = Pick<RunRow, "id" | "agent" | "parent" | "labels" | "head"> & {
  /** Commits 1 to `head.seq`: one for a new run, more for an import. */
  readonly commits: readonly string[];
  /** Leased to the caller at epoch 1 and `running`, or else unleased at epoch 0. */
  readonly start: { readonly leaseMs: number } | { readonly status: Status; readonly due: boolean };
  /** The run is added in this transaction, and is durable only once that commits. It is alone in its batch. */
  readonly transaction?: Transaction;
  /** Higher is claimed first. Default 0. */
  readonly priority?: number;
  /** For an import, or the child of a marked run. If the store gives a mark too, the run gets the later `at`, and is `quiet` only if both are. */
  readonly mark?: Mark | null;
  /** For a fork. It is added only while this run, of an earlier batch, is in the store, since the family's records may go with that. */
  readonly original?: string;
  /**
   * For a child. It is added only while its parent has this epoch and this head. A later holder may have ended the parent
   * without seeing the child, and a restore may have lost the Intent for it.
   */
  readonly parentAt?: { readonly epoch: number; readonly digest: string };
  /** For an import. They are recorded only if the run is added. */
  readonly pastWrites?: readonly PastWrite[];
  /** What its commits have spent. It is added to its tenant's usage only if the run is added. */
  readonly usage?: readonly Spending[];
  /** For an import: inbox keys that count as posted and read. */
  readonly keys?: readonly string[];
  /** Stored in the same transaction. A different text under the same digest is damaged, and is replaced. */
  readonly shared?: readonly SharedText[];
};

/** Items are numbered from 1 within their run, without gaps, in the order that they were posted. */
export type InboxItem = {
  readonly n: number;
  /**
   * The first 24 characters of the SHA-256 of the key that it was posted under, in base64url. The reader checks the body
   * against it, and cannot notice a body in the wrong place without it.
   */
  readonly keyHash?: string;
  readonly body: string;
};

export type StoredRun = Timed<{
  readonly row: RunRow;
  /** In `seq` order, exactly as they were given. What is missing or damaged is for the reader to find. */
  readonly commits: readonly string[];
  /** Only if the page asked for one. */
  readonly snapshot?: SeqText;
  /** The unread items. */
  readonly inbox: readonly InboxItem[];
  /** How many items have been posted, and how many read, so that a lost one shows. */
  readonly inboxPosted: number;
  readonly inboxRead: number;
}>;

export type ListQuery = {
  /** The runs whose addresses name this tenant. */
  readonly tenant?: string;
  /** Any of these. */
  readonly status?: readonly Status[];
  readonly agent?: string;
  readonly parent?: string;
  /** All of these. */
  readonly labels?: Labels;
  /** Part of the id without its tenant, or of the labels as JSON. A to Z match in either case. It may cost a scan. */
  readonly containing?: string;
  readonly updatedBefore?: number;
  /** From an earlier page. Any other text is refused with `INVALID_CURSOR`. */
  readonly cursor?: string;
  readonly limit: number;
};

/** While a move into the store is unfinished, every run answers `sealed`. */
export type Claim =
  | Stated<{ readonly kind: "claimed" | "held" | "sealed"; readonly row: RunRow }>
  | { readonly kind: "missing" | "deleted" };

export type AgentRevision = { readonly agent: string; readonly revision: string };
export type ClaimDue = {
  readonly agents: readonly AgentRevision[];
  /** The newest journal format that the caller reads. Without it, formats are not compared. */
  readonly format?: number;
  /** The kinds of notice that the caller has handlers for. Runs that were released with one `undelivered` are due now for it. */
  readonly notifies?: readonly NoticeKind[];
  readonly limit: number;
  readonly leaseMs: number;
};

/** `unread` is that run's unread items. */
export type Renewal = { readonly held: false } | { readonly held: true; readonly unread: readonly InboxItem[] };

export type Append = Lease & {
  /** The head that the holder believes the run to have. */
  readonly head: Head;
  /** Becomes commit `head.seq + 1`. Absent when only releasing. */
  readonly commit?: { readonly text: string; readonly digest: string };
  /** Items up to this number are consumed. Their bodies are erased; their keys stay taken. */
  readonly inboxRead: number;
  /** Refuse if there is an item above `inboxRead`. */
  readonly guarded: boolean;
  /** The run has moved on or come to rest, so `recoveries` starts again. */
  readonly progress: boolean;
  readonly release?: Release;
  /** Applied in order, only with `commit`, in its transaction, and once. */
  readonly writes?: readonly WriteChange[];
  /**
   * Applied as `writes` are. A counter never falls below 0. Only a change that has a `max`, and that adds more than 0 or
   * gives a permit a time still to come, can conflict.
   */
  readonly counters?: readonly CounterChange[];
  /** Added to its tenant's usage as `writes` are applied. It must not make one transaction wait for another. */
  readonly usage?: readonly Spending[];
  /** Stored only with `commit`, in its transaction and under its `seq`, in place of anything left there. */
  readonly snapshot?: NewSnapshot;
  /** Stored in the same transaction. A different text under the same digest is damaged, and is replaced. */
  readonly shared?: readonly SharedText[];
};

export type NewSnapshot = {
  readonly text: string;
  /** Earlier snapshots below this `seq` are dropped. Their pieces of the past stay. */
  readonly keepFrom: number;
  /** One more piece of the run's past. */
  readonly past?: string;
  /** Drop the earlier pieces. */
  readonly newPast?: boolean;
};

export type NoticeKind = "pending" | "ended" | "blocked";

export type Release = {
  readonly status: Status;
  /** If an unguarded release leaves items unread, the run is due now instead, unless it is quarantined. */
  readonly wakeAt: number | null;
  /** Other code may unblock this run. */
  readonly onCode: boolean;
  readonly quarantine: Reason | null;
  /** It has a notice of this kind that no handler has taken. Such a release hints, and any claim clears it. */
  readonly undelivered?: NoticeKind;
  /** Since when it has needed a person, if it does. It is kept until the next release. */
  readonly waitingSince?: number;
};

/**
 * - `stored`: done, now or before. Sending the latest append again, at the same epoch, answers `stored` and changes
 *   nothing, even if it was a release or items have been posted since.
 * - `unread`: a guarded append met unread items. Nothing changed.
 * - `conflict`: a claim in `writes` did not hold, or a counter would pass its `max`. Nothing changed. `unread` wins over it.
 * - `fenced`: the epoch or the head differs, the lease was released, or the run is gone. Nothing changed.
 *   A lease that has lapsed but that nobody else has claimed still appends.
 *
 * `unread` holds the items above the append's `inboxRead`.
 */
export type AppendResult =
  | { readonly kind: "stored" | "unread" | "conflict"; readonly unread: readonly InboxItem[] }
  | { readonly kind: "fenced" };

export type Post = {
  /** Within a run, a key counts once for ever. A taken key answers `duplicate`, even after the run has ended. */
  readonly key: string;
  readonly body: string;
  /** Also set the status of an unleased run to `ready`. */
  readonly ready: boolean;
  /** A person waits for it, so the run is claimed before others until it is released with its inbox read. */
  readonly urgent?: boolean;
  /** Also clear the run's mark. */
  readonly unmark?: boolean;
  /** Answer `duplicate` unless the item would get this number. */
  readonly n?: number;
};

export type Presence = {
  readonly runtime: string;
  readonly agents: readonly AgentRevision[];
  /** The newest journal format that it reads. Default 0. */
  readonly format?: number;
  /** It claims due runs. */
  readonly working: boolean;
  /** That it begins or ceases to work wakes no run. */
  readonly quiet?: boolean;
  readonly ttlMs: number;
  /** How long ago it began. Default 0. */
  readonly ageMs?: number;
};

export type NewerPresence = AgentRevision & { readonly working: boolean; readonly expiresAt: number };

/** A place in a reply that a model is writing. `digest` is that of the commit which began the model call. */
export type DeltaPlace = { readonly id: string; readonly digest: string; readonly offset: number };

/** The stretch of a reply from `offset` to `end`. `text` is opaque, so its own length says nothing. */
export type SentDelta = DeltaPlace & { readonly end: number; readonly text: string };
