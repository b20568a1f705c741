import type { Clock } from "../../util/clock.ts";
import { KeelsonError } from "../../util/errors.ts";
import { Slots } from "../../util/slots.ts";
import { Stopper } from "../../util/stopper.ts";
import { withTimeout } from "../../util/timeout.ts";
import type { Agents } from "../agents.ts";
import type { DriveRun } from "../driver/drive-run.ts";
import type { Notifier } from "../driver/notices.ts";
import type { StageRunner } from "../driver/stage-runner.ts";
import { type Row, rowOf } from "../io/row.ts";
import type { StoreClient } from "../io/store-client.ts";
import type { Log } from "../log.ts";
import { Ticker } from "../schedules/ticker.ts";
import { CrashIsolation, isSuspect, type Trial } from "./crash-isolation.ts";
import type { HeldLease } from "./held-lease.ts";
import type { Leases } from "./leases.ts";
import { LeftRuns } from "./left-runs.ts";
import { Memory } from "./memory.ts";
import { joinNeighbours } from "./neighbours.ts";
import type { Presence } from "./presence.ts";
import { TimeSlices } from "./time-slices.ts";
import type { WorkerBounds, WorkReport } from "./work-options.ts";

/** Hints can be lost, so the store is asked at least this often. */
const POLL_MS = 1_000;
/** A run may be due and yet locked by another worker's claim. */
const SOONEST_MS = 5;
const MOST_CLAIMS = 256;
/** Runs that sit out a delay take no slot, but they do take memory. While a provider is down, that is every run. */
const MOST_ASLEEP = 1_024;
/** How long live holders have to renew, after an outage that may have outlasted their leases. */
const GRACE_MS = 1_000;
/** How long other workers have to take the runs that this one had no memory for. */
const STAND_BACK_MS = 250;

type Deps = {
  readonly agents: Agents;
  readonly store: StoreClient;
  readonly clock: Clock;
  readonly leases: Leases;
  readonly presence: Presence;
  readonly stages: StageRunner;
  readonly log: Log;
  readonly driveRun: DriveRun;
  readonly notifier: Notifier;
};

/** Claims due runs and drives them, within a bound on their number and one on their bytes. */
export class Worker {
  private readonly deps: Deps;
  private readonly bounds: WorkerBounds;
  private readonly stopper = new Stopper();
  private readonly ticker: Ticker;
  private readonly left: LeftRuns;
  private readonly suspects: CrashIsolation;
  private readonly mostHeld: number;
  private readonly slots: Slots;
  private readonly memory: Memory;
  private readonly slices: TimeSlices;
  /** The last look found no room to claim. */
  private cramped = false;
  private readonly driving = new Map<HeldLease, Promise<void>>();
  /** The last claim found nothing due, and no run was being driven. */
  private foundNothing = false;
  /** Since when each claim has failed. */
  private failingSince: number | undefined;
  private roused = false;
  private rouse: () => void = () => {};

  constructor(deps: Deps, bounds: WorkerBounds) {
    const { concurrency, memoryBytes } = bounds;
    this.deps = deps;
    this.bounds = bounds;
    const onRoom = (): void => this.lookIfRoom();
    const slots = new Slots(concurrency, onRoom);
    this.slots = slots;
    this.memory = new Memory(
      { clock: deps.clock, slots, patienceMs: deps.store.leaseMs, onRoom },
      memoryBytes,
      concurrency,
    );
    this.mostHeld = concurrency + MOST_ASLEEP;
    this.ticker = new Ticker(deps, this.stopper);
    this.left = new LeftRuns(deps);
    this.slices = new TimeSlices(deps.clock);
    this.suspects = new CrashIsolation(deps);
  }

  /** Resolves once it has been stopped or is done, and every run that it held is released. */
  async work(outer: Stopper): Promise<WorkReport | undefined> {
    const { clock, log } = this.deps;
    const { deadline } = this.bounds;
    if (deadline?.leftMs() === 0) return this.unknownReport();
    const unlisten = outer.listen(() => this.stopper.stop());
    if (!deadline) return this.claimAndDrain().finally(unlisten);
    const cancelCut = clock.after(deadline.leftMs(), () => {
      this.stopper.stop();
      for (const lease of this.driving.keys()) lease.cutShort();
    });
    const working = withTimeout(clock, deadline.leftMs(0.9), () => this.claimAndDrain());
    const ended = await working.ended;
    unlisten();
    cancelCut();
    if (ended.how === "returned") return ended.value;
    if (ended.how === "threw") throw ended.thrown;
    const held = this.driving.size + this.left.held;
    const message = "Its deadline came before it had finished. The runs that it holds go on once their leases lapse.";
    log({ level: "warn", event: "worker.overran", held, message });
    return this.unknownReport();
  }

  private async claimAndDrain(): Promise<WorkReport | undefined> {
    const { deps, stopper } = this;
    const unwatch = deps.store.connection.watch(() => this.room() > 0 && this.look());
    stopper.listen(() => {
      for (const lease of this.driving.keys()) lease.stop();
      this.look();
    });
    deps.log({ level: "info", event: "worker.started", concurrency: this.slots.free });
    const brief = this.bounds.untilIdle || this.bounds.deadline !== undefined;
    // A store that is down is logged by its client. The worker outlasts it.
    await deps.presence.addWorkers(1, brief).catch(() => {});

    let leave: (() => void) | undefined;
    try {
      while (!stopper.stopped && this.hasTime()) {
        const storeId = deps.store.connection.knownState?.id;
        if (storeId !== undefined) leave ??= joinNeighbours(storeId, { runtime: deps.presence, brief }, deps.log);
        this.roused = this.foundNothing = false;
        const waitMs = await this.claim().catch((thrown) => this.outlast(thrown));
        this.ticker.follow();
        if (this.bounds.untilIdle && this.foundNothing) {
          if (!(await this.ticker.startedAny())) break;
        } else if (waitMs > 0 && !this.roused) await this.idle(waitMs);
      }
    } finally {
      leave?.();
      unwatch();
      await this.ticker.close();
      await Promise.all([this.left.giveBack(), ...this.driving.values()]);
      await deps.presence.addWorkers(-1, brief).catch(() => {});
      deps.log({ level: "info", event: "worker.stopped" });
    }
    return brief ? this.report().catch(() => this.unknownReport()) : undefined;
  }

  /** Whether more runs are worth claiming. Those that it holds go on for as long as their calls fit. */
  private hasTime(): boolean {
    const { deadline, concurrency } = this.bounds;
    const { late, held } = this.left;
    return !deadline || (deadline.leftMs() > deadline.spareMs && late < concurrency && held < MOST_ASLEEP);
  }

  /** Gives how long to wait after a claim has failed. Nothing else would end a worker that waits to be idle. */
  private outlast(thrown: unknown): number {
    const { clock, store } = this.deps;
    this.failingSince ??= clock.monotonic();
    const lasting = thrown instanceof KeelsonError && thrown.code !== "STORE_UNAVAILABLE";
    if (this.bounds.untilIdle && (lasting || clock.monotonic() - this.failingSince >= store.leaseMs)) throw thrown;
    return Math.min(POLL_MS, Math.ceil(store.leaseMs / 4));
  }

  private async report(): Promise<WorkReport> {
    const { presence, store, notifier } = this.deps;
    const { nextDueAt, now, state } = await store.connection.claimDue(presence.agents, 0, notifier.kinds);
    const names = presence.agents.flatMap(({ agent }) => (presence.isSuperseded(agent) ? [] : agent));
    const ticks = state.scheduled ? await store.connection.dueSchedules(names, 1) : undefined;
    const next = Math.min(nextDueAt ?? Infinity, ticks?.rows.length ? now : (ticks?.nextDueAt ?? Infinity));
    return { idle: next > now, nextDueAt: next === Infinity ? null : next, tooLong: this.left.tooLong };
  }

  /** The store has not said what is left, so the caller should come again. */
  private unknownReport(): WorkReport {
    return { idle: false, nextDueAt: this.deps.clock.now(), tooLong: this.left.tooLong };
  }

  /** How many runs it may claim. One that waits for memory has lent its slot, and will want it back. */
  private room(): number {
    const { slots, memory } = this;
    if (memory.full) return 0;
    const held = this.driving.size + this.left.held;
    return Math.max(0, Math.min(slots.free - memory.waiting, this.mostHeld - held, MOST_CLAIMS));
  }

  /** Gives how long to wait before claiming again. */
  private async claim(): Promise<number> {
    const { presence, store, leases, notifier } = this.deps;
    this.cramped = this.room() === 0;
    if (this.cramped) return this.slices.review(() => this.othersWait()).then(() => POLL_MS);
    this.slices.withdraw();
    await presence.begin();
    if (notifier.kinds.length > 0) await notifier.subscribe();
    // After an outage or a pause, its own runs look abandoned.
    if (store.connection.fault?.code === "STORE_UNAVAILABLE" || leases.anyLapsed()) await leases.renewAll();
    const graceMs = Math.max(this.graceMs(), this.memory.gaveBackAt + STAND_BACK_MS - this.deps.clock.monotonic());
    if (graceMs > 0) return Math.ceil(graceMs);
    const limit = this.room();
    this.cramped = limit === 0;
    if (this.cramped || this.stopper.stopped) return POLL_MS;

    const wasIdle = this.driving.size === 0;
    const { nextDueAt, now, ...claimed } = await store.connection.claimDue(presence.agents, limit, notifier.kinds);
    this.failingSince = undefined;
    this.foundNothing = wasIdle && claimed.rows.length === 0 && (nextDueAt ?? Infinity) > now;
    const rows = claimed.rows.map(rowOf).filter((row) => !this.left.keep(row));
    for (const row of rows) if (!isSuspect(row)) this.drive(row);
    const trial = await this.suspects.tryOne(rows.filter(isSuspect));
    if (trial) this.drive(trial.row, trial);
    if (claimed.rows.length === limit) return 0;
    return Math.max(SOONEST_MS, Math.min(POLL_MS, (nextDueAt ?? Infinity) - now));
  }

  private async othersWait(): Promise<boolean> {
    const { presence, store, notifier } = this.deps;
    if (this.slots.wanted) return true;
    const { nextDueAt, now } = await store.connection.claimDue(presence.agents, 0, notifier.kinds);
    return (nextDueAt ?? Infinity) <= now;
  }

  private graceMs(): number {
    const { store, clock } = this.deps;
    const { outage } = store.connection;
    if (!outage || outage.to - outage.from < store.leaseMs / 2) return 0;
    return Math.ceil(outage.to + Math.min(GRACE_MS, store.leaseMs / 2) - clock.monotonic());
  }

  private drive(row: Row, trial?: Trial): void {
    const { deps, slots, memory } = this;
    const lease = deps.leases.hold(row);
    lease.deadline = this.bounds.deadline;
    if (this.stopper.stopped) lease.stop();
    const agent = deps.agents.get(row.agent);
    this.slices.begin(lease);
    const driven = slots
      .acquire()
      .then(() =>
        deps.driveRun(lease, { agent, explicit: false, wake: false, slot: slots, memory, onEvent: trial?.onEvent }),
      )
      // The fault is logged, and the run is taken up again once its lease has lapsed.
      .catch(() => {})
      .then(() => {
        trial?.end();
        this.left.add(lease);
        this.driving.delete(lease);
        memory.free(lease);
        slots.release();
        if (this.slices.end(lease) || (this.bounds.untilIdle && this.driving.size === 0)) this.look();
      });
    this.driving.set(lease, driven);
  }

  private lookIfRoom(): void {
    if (this.cramped && this.room() > 0) this.look();
  }

  private look(): void {
    this.roused = true;
    this.rouse();
  }

  private async idle(ms: number): Promise<void> {
    const { promise, resolve } = Promise.withResolvers<void>();
    const cancel = this.deps.clock.after(ms, resolve);
    this.rouse = resolve;
    await promise;
    cancel();
  }
}
