import type { FamilyWrites } from "../../core/state/past.ts";
import type { RunState } from "../../core/state/run.ts";
import { FORMAT } from "../../journal/commit.ts";
import { type Item, isUrgent, sealItem } from "../../journal/inbox.ts";
import { Texts } from "../../journal/packing.ts";
import type { CountersQuery } from "../../stores/counters.ts";
import { isMovingIn } from "../../stores/state.ts";
import type {
  AgentRevision,
  Append,
  AppendResult,
  DeltaPlace,
  EraseOptions,
  Lease,
  ListQuery,
  LoadPage,
  Mark,
  NewRun,
  NoticeKind,
  Place,
  Presence,
  Released,
  ScheduleChange,
  ScheduleRange,
  SentDelta,
  StateChange,
  Store,
  StoredRun,
  StoreState,
  UsageQuery,
  WaitingQuery,
  WritesQuery,
} from "../../stores/store.ts";
import { transactionRefused } from "../../stores/transaction.ts";
import { idOf } from "../../util/address.ts";
import { type Clock, sleep } from "../../util/clock.ts";
import { KeelsonError, type Reason } from "../../util/errors.ts";
import { SizedCache } from "../../util/sized-cache.ts";
import { LeaseLost } from "../errors.ts";
import { faultOf, type Log } from "../log.ts";
import { Batcher } from "./batcher.ts";
import { expectNotMoving, expectOpen, KnownState } from "./known-state.ts";
import type { KnownPast } from "./load-past.ts";
import { NO_COMMITS } from "./load-row.ts";
import { backfill } from "./past-writes.ts";
import { SeenHeads } from "./seen-heads.ts";
import { StoreClient } from "./store-client.ts";
import { StoreTime } from "./store-time.ts";

export type Erasure = Omit<EraseOptions, "toParent"> & { readonly parent?: string | null };

export type Creation = { readonly created: boolean; readonly now: number; readonly mark: Mark | null };

const BUSY_MS = 100;
const CACHE_BYTES = 16 * 1024 * 1024;

/**
 * The runtime's only way to its store, shared by all tenants, so each `id` here is an address. It batches writes, follows
 * the store's clock, and notices outages and lost commits.
 */
export class StoreConnection {
  /** How long each lease that it takes lasts. */
  readonly leaseMs: number;
  readonly time: StoreTime;
  /** Why the last write failed, until one succeeds. */
  fault: Reason | undefined;
  /** The latest outage, from the store's last answer before it to its first after, on the monotonic clock. */
  outage: { readonly from: number; readonly to: number } | undefined;
  // What has been read and checked, and is worth keeping between two readings. Runs are kept by their addresses.
  readonly texts: Texts = new Texts();
  readonly pasts: SizedCache<KnownPast> = new SizedCache(CACHE_BYTES);
  readonly relatives: SizedCache<{ readonly version: string; readonly run: Promise<RunState | undefined> }> =
    new SizedCache(CACHE_BYTES);
  readonly familyWrites: SizedCache<{ readonly freshUntil: number; readonly writes: Promise<FamilyWrites> }> =
    new SizedCache(CACHE_BYTES);
  private readonly store: Store;
  private readonly known: KnownState;
  private readonly seen = new SeenHeads();
  private readonly deltaFaults = new Set<string>();
  private backfilling: Promise<StoreState> | undefined;
  private answeredAt: number;
  /** How many writes await an answer, and since when some write always has. */
  private readonly waiting = { writes: 0, since: 0 };
  private readonly clock: Clock;
  private readonly log: Log;
  private readonly appends: Batcher<Append, AppendResult>;
  private readonly creations: Batcher<NewRun, Creation | "busy">;

  constructor(store: Store, clock: Clock, log: Log, leaseMs: number) {
    this.store = store;
    this.leaseMs = leaseMs;
    this.clock = clock;
    this.log = log;
    this.answeredAt = clock.monotonic();
    this.time = new StoreTime(clock);
    this.known = new KnownState(log);
    this.appends = new Batcher(clock, {
      remote: store.remote,
      together: (appends) => this.appendAll(appends),
      alone: async (one) => (await this.persist(() => this.appendAll([one])))[0] as AppendResult,
    });
    this.creations = new Batcher(clock, {
      together: (runs) => this.createAll(runs),
      alone: async (run, thrown) => {
        // The store refused the batch, perhaps for one run's sake. After any other fault, it may hold the run already.
        if (!(thrown instanceof KeelsonError && thrown.code === "STORE_FAILED")) throw thrown;
        return (await this.createAll([run]))[0] as Creation | "busy";
      },
    });
  }

  of(tenant: string | null): StoreClient {
    return new StoreClient(this, tenant);
  }

  /** As the latest answer gave it. Undefined before the first. */
  get knownState(): StoreState | undefined {
    return this.known.latest;
  }

  /** The `fault`, or that writes have gone unanswered for so long that its leases have lapsed. */
  get trouble(): Reason | undefined {
    const silentMs = this.clock.monotonic() - Math.max(this.answeredAt, this.waiting.since);
    if (this.fault || this.waiting.writes === 0 || silentMs < this.leaseMs) return this.fault;
    const message = "The store has answered no write for a whole lease. Check that it is running and can be reached.";
    return { code: "STORE_UNAVAILABLE", message };
  }

  async state(): Promise<StoreState> {
    return (await this.read(() => this.store.state())).state;
  }

  /** The store's secret, once the writes of release 0.1.0's runs are on record. No run is driven before that. */
  async ready(): Promise<string> {
    const state = this.known.latest ?? (await this.state());
    if (state.backfill === null || state.readOnly) return state.secret;
    this.backfilling ??= backfill(this.of(null), state, this.clock, this.log).finally(() => {
      this.backfilling = undefined;
    });
    return (await this.backfilling).secret;
  }

  changeState(change: StateChange): ReturnType<Store["changeState"]> {
    return this.write(() => this.store.changeState(change));
  }

  contents(place: Place): ReturnType<Store["contents"]> {
    return this.store.contents(place);
  }

  writeRecords(identities: readonly string[]): ReturnType<Store["writeRecords"]> {
    return this.read(() => this.store.writeRecords(identities));
  }

  counters(names: readonly string[]): ReturnType<Store["counters"]> {
    return this.read(() => this.store.counters(names));
  }

  listCounters(query: CountersQuery): ReturnType<Store["listCounters"]> {
    return this.store.listCounters(query);
  }

  writtenTools(): ReturnType<Store["writtenTools"]> {
    return this.store.writtenTools();
  }

  usage(query: UsageQuery): ReturnType<Store["usage"]> {
    return this.store.usage(query);
  }

  waitingRuns(query: WaitingQuery): ReturnType<Store["waiting"]> {
    return this.store.waiting(query);
  }

  listWrites(query: WritesQuery): ReturnType<Store["listWrites"]> {
    return this.store.listWrites(query);
  }

  revisions(agent: string): Promise<readonly string[]> {
    return this.store.revisions(agent);
  }

  async load(id: string, after?: number, page?: LoadPage): ReturnType<Store["load"]> {
    // A transaction may see an older moment, which is no sign of a restore.
    if (page?.transaction) return this.joining().load(id, after, page);
    const { order } = this.seen;
    const stored = await this.read(() => this.store.load(id, after, page));
    if (stored === "deleted") return stored;
    if (stored !== "missing" && endsEarly(stored, after, page)) await this.expectArrived();
    const since = this.seen.lostSince(id, stored === "missing" ? 0 : stored.row.head.seq, order);
    if (since === undefined) return stored;
    await this.reportRestore(since);
    return this.read(() => this.store.load(id, after, page));
  }

  past(id: string, after: number, bytes: number): ReturnType<Store["past"]> {
    return this.store.past(id, after, bytes);
  }

  sharedText(digest: string): Promise<string | undefined> {
    return this.store.sharedText(digest);
  }

  wasPosted(id: string, key: string): Promise<boolean> {
    return this.store.wasPosted(id, key);
  }

  heads(ids: readonly string[]): ReturnType<Store["heads"]> {
    return this.store.heads(ids);
  }

  sendDeltas(deltas: readonly SentDelta[]): ReturnType<Store["sendDeltas"]> {
    return this.orNone(() => this.store.sendDeltas(deltas));
  }

  readDeltas(places: readonly DeltaPlace[], watchMs: number): ReturnType<Store["readDeltas"]> {
    return this.orNone(() => this.store.readDeltas(places, watchMs));
  }

  list(query: ListQuery): ReturnType<Store["list"]> {
    return this.read(() => this.store.list(query));
  }

  async claim(id: string, explicit: boolean): ReturnType<Store["claim"]> {
    const { order } = this.seen;
    const claim = await this.write(() => this.store.claim(id, { leaseMs: this.leaseMs, explicit }));
    if (claim.kind === "sealed" && !claim.row.sealed) expectNotMoving(claim.state);
    if (claim.kind === "claimed") await this.checkHeads([claim.row], order);
    return claim;
  }

  async claimDue(
    agents: readonly AgentRevision[],
    limit: number,
    notifies: readonly NoticeKind[] = [],
  ): ReturnType<Store["claimDue"]> {
    const { order } = this.seen;
    const request = { agents, format: FORMAT, notifies, limit, leaseMs: this.leaseMs };
    const claimed = await this.write(() => this.store.claimDue(request));
    await this.checkHeads(claimed.rows, order);
    return claimed;
  }

  renew(leases: readonly Lease[]): ReturnType<Store["renew"]> {
    return this.write(() => this.store.renew(leases, this.leaseMs));
  }

  announce(presence: Presence): ReturnType<Store["announce"]> {
    return this.write(() => this.store.announce(presence));
  }

  markDelivered(lease: Released, delivered: string, wakeAt: number | null): Promise<void> {
    return this.write(() => this.store.markDelivered(lease, delivered, wakeAt));
  }

  /** `parent` is woken in the same transaction, since nothing afterwards tells whose child the run was. */
  async erase(id: string, { parent, ...options }: Erasure = {}): Promise<boolean> {
    const key = `deleted:${idOf(id)}`;
    const toParent = parent ? { key, body: sealItem(parent, key, { kind: "nudge" }), ready: true } : undefined;
    // The record of a keyed write outlives its run, so it must be made first.
    await this.ready();
    const erased = await this.write(() => this.store.erase(id, { ...options, toParent }));
    if (!erased) expectNotMoving(await this.state());
    return erased;
  }

  schedules(range: ScheduleRange): ReturnType<Store["schedules"]> {
    return this.read(() => this.store.schedules(range));
  }

  dueSchedules(agents: readonly string[], limit: number): ReturnType<Store["dueSchedules"]> {
    return this.read(() => this.store.dueSchedules(agents, limit));
  }

  async changeSchedules(changes: readonly ScheduleChange[]): ReturnType<Store["changeSchedules"]> {
    const { order } = this.seen;
    const answer = await this.write(() => this.store.changeSchedules(changes));
    expectOpen(answer.state);
    const added = changes.flatMap(({ run }, at) => (run && answer.changed[at] ? run : []));
    await this.noteAdded(added, order, answer.now);
    return answer;
  }

  watch(listener: (id?: string) => void): () => void {
    return this.store.watch(listener);
  }

  async create(run: NewRun): Promise<Creation> {
    if (run.transaction) {
      // This acknowledges nothing, since the caller may roll back. Nor is its failure a fault of the store.
      const { created, now, mark, state } = await this.joining().create([run]);
      expectOpen(state);
      return { created: created[0] === true, now, mark };
    }
    const bytes = run.commits.reduce((sum, text) => sum + text.length, 0);
    for (const end = this.clock.monotonic() + this.leaseMs; ; await sleep(this.clock, BUSY_MS)) {
      const creation = await this.creations.add(run, bytes);
      if (creation !== "busy") return creation;
      if (this.clock.monotonic() < end) continue;
      const message = `An open transaction is starting run ${JSON.stringify(idOf(run.id))}. Try again once it has ended.`;
      throw new KeelsonError("STORE_UNAVAILABLE", message);
    }
  }

  /** An append that fails may have been stored. Sending it again is safe, and is done for as long as a lease. */
  async append(append: Append): Promise<AppendResult> {
    const { commit, snapshot } = append;
    const bytes = (commit?.text.length ?? 0) + (snapshot?.text.length ?? 0) + (snapshot?.past?.length ?? 0);
    const result = await this.appends.add(append, bytes);
    // A store that has lost the run's latest commits fences too. If this look fails, the next load sees the same.
    if (result.kind === "fenced") await this.load(append.id, NO_COMMITS).catch(() => {});
    return result;
  }

  post(id: string, key: string, item: Item, ready = false, unmark = false): ReturnType<Store["post"]> {
    return this.write(() =>
      this.store.post(id, { key, body: sealItem(id, key, item), ready, unmark, urgent: isUrgent(item) }),
    );
  }

  /** Tries an idempotent operation until it succeeds, fails for good, or has taken as long as a lease. */
  async persist<T>(operation: () => Promise<T>): Promise<T> {
    const end = this.clock.monotonic() + this.leaseMs;
    for (let delayMs = 10; ; delayMs = Math.min(2 * delayMs, 500)) {
      try {
        return await operation();
      } catch (thrown) {
        const lasting = thrown instanceof KeelsonError && thrown.code !== "STORE_UNAVAILABLE";
        if (lasting || thrown instanceof LeaseLost || this.clock.monotonic() + delayMs > end) throw thrown;
      }
      await sleep(this.clock, delayMs);
    }
  }

  private joining(): Store {
    if (this.store.joinsTransactions) return this.store;
    throw transactionRefused("Only a PostgreSQL store can join a transaction. Start the run after the commit instead.");
  }

  /** A long run moves in over several pages. Until the last, it is not whole, and not damaged either. */
  private async expectArrived(): Promise<void> {
    if (this.known.latest && !isMovingIn(this.known.latest)) return;
    const state = await this.state();
    if (isMovingIn(state)) expectNotMoving(state);
  }

  private async appendAll(appends: readonly Append[]): Promise<readonly AppendResult[]> {
    const { results, now } = await this.write(() => this.store.append(appends));
    for (const [at, { id, head, commit }] of appends.entries()) {
      if (commit && results[at]?.kind === "stored") this.seen.acknowledged(id, head.seq + 1, now);
    }
    return results;
  }

  private async createAll(runs: readonly NewRun[]): Promise<(Creation | "busy")[]> {
    const { order } = this.seen;
    const { created, busy, now, mark, state } = await this.write(() => this.store.create(runs));
    expectOpen(state);
    const added = runs.filter((_, at) => created[at]);
    await this.noteAdded(added, order, now);
    return runs.map(({ id }, at) => (busy?.includes(id) ? "busy" : { created: created[at] === true, now, mark }));
  }

  private async noteAdded(added: readonly NewRun[], order: number, now: number): Promise<void> {
    // An id that was free again belongs to a run that the store has lost.
    await this.checkHeads(
      added.map(({ id }) => ({ id, head: { seq: 0 } })),
      order,
    );
    for (const { id, head } of added) this.seen.acknowledged(id, head.seq, now);
  }

  /** A report fences the leases that these rows were given, so nothing is done on what they say. */
  private async checkHeads(rows: readonly { id: string; head: { seq: number } }[], order: number): Promise<void> {
    const lost = rows.flatMap(({ id, head }) => this.seen.lostSince(id, head.seq, order) ?? []);
    if (lost.length > 0) await this.reportRestore(Math.max(...lost));
  }

  private async reportRestore(since: number): Promise<void> {
    const { state } = await this.write(() => this.store.reportRestore(since));
    this.seen.forgetThrough(Math.max(since, (state.noticedAt ?? 0) - 1));
  }

  /** No run depends on deltas, so their failure is no outage. Each kind of fault is logged once. */
  private async orNone<T>(operation: () => Promise<readonly T[]>): Promise<readonly T[]> {
    try {
      return await operation();
    } catch (thrown) {
      const fault = faultOf(thrown);
      if (!this.deltaFaults.has(fault.code)) this.log({ level: "warn", event: "deltas.failed", ...fault });
      this.deltaFaults.add(fault.code);
      return [];
    }
  }

  private read<T>(operation: () => Promise<T>): Promise<T> {
    return this.known.sample(() => this.time.sample(operation));
  }

  /** Only writes begin or end an outage. A store may serve reads while no lease can be renewed. */
  private async write<T>(operation: () => Promise<T>): Promise<T> {
    if (this.waiting.writes++ === 0) this.waiting.since = this.clock.monotonic();
    try {
      const answer = await this.read(operation);
      const from = this.answeredAt;
      this.answeredAt = this.clock.monotonic();
      if (this.fault) {
        this.outage = { from, to: this.answeredAt };
        this.log({ level: "info", event: "store.recovered" });
      }
      this.fault = undefined;
      return answer;
    } catch (thrown) {
      const fault = faultOf(thrown);
      if (fault.code !== this.fault?.code) this.log({ level: "warn", event: "store.failed", ...fault });
      this.fault = fault;
      throw thrown;
    } finally {
      this.waiting.writes--;
    }
  }
}

/** The commits stop short of the head, and not because the page was full. */
function endsEarly({ row, commits, snapshot }: StoredRun, after = 0, page?: LoadPage): boolean {
  const reached = (snapshot ? snapshot.seq - 1 : after) + commits.length;
  return reached < row.head.seq && (!page || commits.length === 0);
}
