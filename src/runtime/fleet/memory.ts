import { getHeapStatistics } from "node:v8";
import type { RunState } from "../../core/state/run.ts";
import { heldBytes } from "../../core/state/transcript.ts";
import type { Clock } from "../../util/clock.ts";
import { KeelsonError } from "../../util/errors.ts";
import { Slots } from "../../util/slots.ts";
import type { OnCommit } from "../io/load-run.ts";
import { Garbage } from "./garbage.ts";
import type { HeldLease } from "./held-lease.ts";

const MiB = 1024 * 1024;
/** A load holds a page of text before anything of it can be weighed. */
const LOADS_AT_ONCE = 8;
/** An embedded store answers without yielding, so timers get their turn after a load of this size. */
const YIELD_BYTES = 64 * 1024;
/** Large runs are let in up to this part of the bound. The rest is for them to grow into. */
const FILL = 0.75;

/** A run in use takes a few times what it holds, for its prompt and its commits, and the heap keeps garbage too. */
export function defaultMemoryBytes(): number {
  return Math.floor(Math.min(getHeapStatistics().heap_size_limit / 8, 64 * MiB));
}

type Load<T> = (onCommit: OnCommit) => Promise<T>;

/** Ends a load that has no room. It is a `KeelsonError` so that the store's client does not try again. */
class NoRoom extends KeelsonError {}

type Waiter = { readonly lease: HeldLease; readonly answer: (admitted: boolean) => void };

type Deps = {
  readonly clock: Clock;
  readonly slots: Slots;
  /** How long runs keep their leases while they wait for room. */
  readonly patienceMs: number;
  /** There may be room to claim again. */
  readonly onRoom: () => void;
};

/**
 * Bounds the bytes of the runs that one worker holds. A run within an equal share of the bound never waits. A larger one
 * is loaded alone, when there is room or no other large run is held, so one of any size gets through.
 */
export class Memory {
  /** When runs were last given back for want of room, on the monotonic clock. */
  gaveBackAt: number = -Infinity;
  private readonly deps: Deps;
  private readonly mostBytes: number;
  private readonly shareBytes: number;
  private readonly loads = new Slots(LOADS_AT_ONCE);
  private readonly sizes = new Map<HeldLease, number>();
  private readonly garbage = new Garbage();
  private total = 0;
  private readonly large = new Set<HeldLease>();
  /** The large run that is being loaded, whose size is not known yet. */
  private loading: HeldLease | undefined;
  /** The run that has stood still longest comes first, so one that is given back and claimed again keeps its place. */
  private readonly waiters: Waiter[] = [];
  private cancelPatience: (() => void) | undefined;

  constructor(deps: Deps, mostBytes: number, concurrency: number) {
    this.deps = deps;
    this.mostBytes = mostBytes;
    this.shareBytes = mostBytes / concurrency;
  }

  get waiting(): number {
    return this.waiters.length;
  }

  /** The largest run is not counted, so that it alone never keeps the small ones out. */
  get full(): boolean {
    return this.total - this.largest() >= this.mostBytes;
  }

  /** Gives undefined if the run found no room, and must be given back. */
  async load<T extends { readonly run: RunState }>(lease: HeldLease, load: Load<T>): Promise<T | undefined> {
    for (;;) {
      await this.loads.acquire();
      try {
        const loaded = await load((run) => this.grow(lease, run.transcript.bytes));
        this.grow(lease, heldBytes(loaded.run));
        return loaded;
      } catch (thrown) {
        if (!(thrown instanceof NoRoom)) throw thrown;
      } finally {
        this.endLoad(lease);
      }
      // What was read is dropped, so a run that waits holds only its lease.
      this.free(lease);
      if (!(await this.waitForRoom(lease))) return undefined;
    }
  }

  /** A held run has grown. One that no longer fits is released at its next stage boundary, and waits its turn. */
  weigh(lease: HeldLease, run: RunState): void {
    const bytes = heldBytes(run);
    this.set(lease, bytes);
    if (bytes <= this.shareBytes || !this.full) return;
    const staying = [...this.large].filter(({ stopping }) => !stopping);
    const leaving = [...this.large].reduce((sum, other) => sum + (other.stopping ? this.sizeOf(other) : 0), 0);
    // The last large run stays whatever its size.
    if (staying.length > 1 && this.total - leaving - this.largest(staying) >= this.mostBytes) lease.stop();
  }

  free(lease: HeldLease): void {
    this.garbage.add(this.sizeOf(lease));
    this.set(lease, 0);
    this.sizes.delete(lease);
  }

  private grow(lease: HeldLease, bytes: number): void {
    if (bytes > this.shareBytes && this.loading !== lease) {
      if (this.waiters.length > 0 || !this.hasRoom()) throw new NoRoom("INTERNAL", "The run waits for memory.");
      this.loading = lease;
    }
    this.set(lease, bytes);
  }

  private endLoad(lease: HeldLease): void {
    if (this.sizeOf(lease) < YIELD_BYTES) this.loads.release();
    else this.deps.clock.soon(() => this.loads.release());
    if (this.loading === lease) this.loading = undefined;
    this.admit();
  }

  private set(lease: HeldLease, bytes: number): void {
    const before = this.sizeOf(lease);
    const wasFull = bytes < before && this.full;
    this.total += bytes - before;
    this.sizes.set(lease, bytes);
    if (bytes > this.shareBytes) this.large.add(lease);
    else this.large.delete(lease);
    if (bytes <= before) this.admit();
    if (wasFull) this.deps.onRoom();
  }

  private sizeOf(lease: HeldLease): number {
    return this.sizes.get(lease) ?? 0;
  }

  private largest(among: Iterable<HeldLease> = this.large): number {
    let most = 0;
    for (const lease of among) most = Math.max(most, this.sizeOf(lease));
    return most;
  }

  private hasRoom(): boolean {
    return !this.loading && (this.large.size === 0 || this.total < FILL * this.mostBytes);
  }

  private admit(): void {
    const [next] = this.waiters;
    if (!next || !this.hasRoom()) return;
    this.loading = next.lease;
    next.answer(true);
  }

  private async waitForRoom(lease: HeldLease): Promise<boolean> {
    const { clock, slots, patienceMs } = this.deps;
    if (lease.stopping || lease.lost) return false;
    const { promise, resolve } = Promise.withResolvers<boolean>();
    const interrupted = (): void => waiter.answer(false);
    const waiter: Waiter = {
      lease,
      answer: (admitted) => {
        this.waiters.splice(this.waiters.indexOf(waiter), 1);
        lease.endWait(interrupted);
        if (this.waiters.length === 0) this.cancelPatience?.();
        resolve(admitted);
      },
    };
    if (this.waiters.length === 0) this.cancelPatience = clock.after(patienceMs, () => this.giveBackAll());
    const place = this.waiters.findLastIndex((other) => other.lease.row.updatedAt <= lease.row.updatedAt) + 1;
    this.waiters.splice(place, 0, waiter);
    // Only a stop or a loss ends this wait, so the inbox need not be checked meanwhile.
    lease.beginWait(interrupted, Infinity);
    // A held run that has slept may need the slot before it can make room.
    slots.release();
    this.admit();
    const admitted = await promise;
    await slots.acquire();
    return admitted;
  }

  private giveBackAll(): void {
    this.gaveBackAt = this.deps.clock.monotonic();
    for (const waiter of [...this.waiters]) waiter.answer(false);
  }
}
