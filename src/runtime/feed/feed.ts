import type { ControlState } from "../../core/state/run.ts";
import { addressOf, idOf, tenantOf } from "../../util/address.ts";
import type { Clock } from "../../util/clock.ts";
import type { StoreClient } from "../io/store-client.ts";
import { DeltaReader } from "./delta-reader.ts";
import { DeltaSender } from "./delta-sender.ts";
import { eventsOf, type Placed } from "./event.ts";
import { reachedBy } from "./event-reader.ts";
import { Heads } from "./heads.ts";
import { Pacer } from "./pacer.ts";
import type { PartialText } from "./partial-text.ts";
import { type FeedParts, RunFeed, type Watcher } from "./run-feed.ts";

const TICK_MS = 100;
/** A run is polled once in this many ticks, or more seldom if that would put over `ROWS_PER_TICK` of its pace in one. */
const TICKS = { busy: 1, idle: 5 } as const;
const ROWS_PER_TICK = 500;
const SWEEP_MS = 1_000;
/** Events that nobody takes are kept for this many sweeps, or for one while the feed holds over `AMPLE_BYTES`. */
const PATIENCE = 30;
const AMPLE_BYTES = 16 * 1024 * 1024;

/** What happens to runs, by address, for all who watch them through this runtime. They all share its polls and timers. */
export class Feed {
  private readonly sender: DeltaSender;
  private readonly reader: DeltaReader;
  private readonly isHeld: (address: string) => boolean;
  private readonly parts: FeedParts;
  private readonly runs = new Map<string, RunFeed>();
  private opened = 0;
  private ticks = 0;
  private stopTick: (() => void) | undefined;
  private stopSweep: (() => void) | undefined;

  constructor(store: StoreClient, clock: Clock, isHeld: (address: string) => boolean) {
    this.sender = new DeltaSender(store.connection, clock);
    this.reader = new DeltaReader(store.connection, clock);
    this.isHeld = isHeld;
    this.parts = { store, clock, heads: new Heads(store.connection, clock), pacer: new Pacer(clock) };
  }

  join(address: string, position: number, untilRest: boolean): { readonly run: RunFeed; readonly watcher: Watcher } {
    const run = this.runs.get(address) ?? this.open(address);
    this.runs.set(address, run);
    this.sweepLater();
    return { run, watcher: run.join(position, untilRest) };
  }

  leave(address: string, watcher: Watcher): void {
    const run = this.runs.get(address);
    run?.leave(watcher);
    if (run?.watchers.size === 0) this.runs.delete(address);
    if (this.runs.size > 0) return;
    this.stopTick?.();
    this.stopSweep?.();
    this.stopTick = this.stopSweep = undefined;
  }

  /** The polls go on, and keep the process alive, only while someone waits for them. */
  waitsFor(address: string, run: RunFeed): void {
    this.pollLater();
    if (!this.isHeld(address) && run.awaitedReply()) this.reader.want(address, run);
  }

  /** `run` is as the stored commit left it. */
  committed(run: ControlState, commit: Placed, bytes: number): void {
    this.runs
      .get(addressOf(run.started.tenant, run.id))
      ?.committed({ events: eventsOf(run.id, commit, run.position), bytes, reached: reachedBy(run) });
  }

  released(address: string): void {
    this.runs.get(address)?.released();
  }

  /** A model has written more of a reply here. */
  typed(address: string, partial: PartialText, text: string): void {
    if (partial.length === 0) this.sender.begin(address, partial);
    partial.add(text);
    this.runs.get(address)?.typed();
  }

  stoppedTyping(address: string, partial: PartialText): void {
    this.sender.end(address, partial);
  }

  /** The reply that is being written for the run, here or elsewhere. */
  partialOf(address: string): PartialText | undefined {
    return this.sender.partialOf(address) ?? this.runs.get(address)?.heard;
  }

  private pollLater(): void {
    this.stopTick ??= this.parts.clock.after(TICK_MS, () => this.tick());
  }

  private open(address: string): RunFeed {
    const { parts } = this;
    const store = parts.store.of(tenantOf(address));
    return new RunFeed(store === parts.store ? parts : { ...parts, store }, idOf(address), this.opened++);
  }

  private tick(): void {
    this.stopTick = undefined;
    this.ticks++;
    const waiting = { busy: [] as RunFeed[], idle: [] as RunFeed[] };
    for (const run of this.runs.values()) if (run.pace) waiting[run.pace].push(run);
    for (const pace of ["busy", "idle"] as const) {
      const runs = waiting[pace];
      const period = Math.max(TICKS[pace], Math.ceil(runs.length / ROWS_PER_TICK));
      for (const run of runs) if ((run.number + this.ticks) % period === 0) void run.poll();
      if (runs.length > 0) this.pollLater();
    }
  }

  private sweepLater(): void {
    this.stopSweep ??= this.parts.clock.after(SWEEP_MS, () => this.sweep(), { background: true });
  }

  private sweep(): void {
    this.stopSweep = undefined;
    let bytes = 0;
    for (const run of this.runs.values()) bytes += run.bytes;
    for (const run of this.runs.values()) run.sweep(bytes > AMPLE_BYTES ? 1 : PATIENCE);
    this.sweepLater();
  }
}
