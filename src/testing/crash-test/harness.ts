import { SHORT_DELAY_MS } from "../../core/state/limits.ts";
import type { Commit } from "../../journal/commit.ts";
import type { EntryOf } from "../../journal/entry.ts";
import { type RestorableStore, restorableStore } from "../../stores/memory/index.ts";
import type { Store } from "../../stores/store.ts";
import { type Clock, systemClock } from "../../util/clock.ts";

export const LEASE_MS = 15_000;

/** What one process is given. After `killed`, its store never answers and its timers never fire. */
export type SimulatedProcess = { readonly store: Store; readonly clock: Clock; readonly killed: Promise<undefined> };

/** Each is the index of a boundary. */
export type Faults = { readonly killAt?: number; readonly backUpAt?: number };

/**
 * A store and a clock that outlast processes, and a switch that kills the process at one boundary. A boundary is the
 * moment before or after a write to the store. Every model or tool call lies between two writes, so that covers all.
 */
export class Harness {
  /** The boundaries that have been passed, up to and including the fatal one. */
  readonly boundaries: string[] = [];
  /** The tools that have written, and whether each says that identical calls to it are normal. */
  readonly writers = new Map<string, { readonly mayRepeat: boolean }>();
  /** The indexes of the boundaries that follow a write to the store, at each of which it holds something new. */
  readonly stored: number[] = [];
  /** The first invalid tool call that the model made, and why it was invalid. */
  badCall: string | undefined;
  private readonly killAt: number;
  private readonly backUpAt: number;
  private readonly memory: RestorableStore;
  private putBack: ReturnType<RestorableStore["backUp"]> | undefined;
  private now: number;
  private settleMs = 0;
  private deadline = 0;
  /** The latest Intent, by run id and call index. */
  private readonly intents = new Map<string, EntryOf<"intent">>();

  constructor(start: number, { killAt = Infinity, backUpAt = Infinity }: Faults) {
    this.now = start;
    this.killAt = killAt;
    this.backUpAt = backUpAt;
    this.memory = restorableStore({ clock: this.clockWhile(() => true, new Set()) });
  }

  /** Puts the backup in place of the store. False if none was made, or it has been restored already. */
  restore(): boolean {
    const { putBack } = this;
    this.putBack = undefined;
    putBack?.({ quiet: true });
    return putBack !== undefined;
  }

  /** Moves the clock forward to `time`. False if that time has already passed. */
  skipTo(time: number): boolean {
    const later = time > this.now;
    this.now = Math.max(this.now, time);
    return later;
  }

  boot(): SimulatedProcess {
    const { store } = this.memory;
    const { promise: killed, resolve } = Promise.withResolvers<undefined>();
    const timers = new Set<() => void>();
    let alive = true;
    const pass = (boundary: string): boolean => {
      if (!alive || this.boundaries.length > this.killAt || this.boundaries.push(boundary) <= this.killAt) return alive;
      alive = false;
      for (const cancel of timers) cancel();
      // The next process comes once the lease has lapsed, and nothing that this one sent can still land.
      this.skipTo(Math.max(this.now + LEASE_MS, this.deadline + this.settleMs) + 1);
      resolve(undefined);
      return false;
    };
    const never = new Promise<never>(() => {});
    const write = async <T>(what: string, work: () => Promise<T>): Promise<T> => {
      if (!pass(`before storing ${what}`)) return never;
      const answer = await work();
      this.stored.push(this.boundaries.length);
      if (this.boundaries.length === this.backUpAt) this.putBack = this.memory.backUp();
      return pass(`after storing ${what}`) ? answer : never;
    };
    const killable: Store = {
      ...store,
      create: (runs) => write(this.describe(runs.map(({ id, commits }) => [id, commits[0]])), () => store.create(runs)),
      append: (appends) =>
        write(this.describe(appends.map(({ id, commit }) => [id, commit?.text])), () => store.append(appends)),
      post: (id, item) => write(`an inbox item (${JSON.parse(item.body).item.kind})`, () => store.post(id, item)),
      claim: (id, options) => (alive ? store.claim(id, options) : never),
      renew: (leases, leaseMs) => (alive ? store.renew(leases, leaseMs) : never),
    };
    return { store: killable, clock: this.clockWhile(() => alive, timers), killed };
  }

  /** Time moves only as timers fire, so that every trial sees the same times while fakes may take real time. */
  private clockWhile(alive: () => boolean, timers: Set<() => void>): Clock {
    return {
      now: () => this.now,
      monotonic: () => this.now,
      soon: (callback) => systemClock.soon(() => alive() && callback()),
      after: (ms, callback, options) => {
        if (!alive()) return () => {};
        const due = this.now + Math.ceil(ms);
        const fire = (): void => {
          this.skipTo(due);
          callback();
        };
        const cancel = systemClock.after(ms, fire, options);
        timers.add(cancel);
        return cancel;
      },
    };
  }

  private describe(writes: readonly (readonly [id: string, commit: string | undefined])[]): string {
    return writes
      .map(([id, text]) => (text === undefined ? "a release" : this.read(id, JSON.parse(text))))
      .join(" and ");
  }

  private read(id: string, { seq, entries }: Commit): string {
    const words = entries.flatMap((entry) => {
      if (entry.kind === "started") this.settleMs = Math.max(this.settleMs, entry.limits.settleMs);
      if (entry.kind === "proposal" || entry.kind === "chosen") {
        const bad = entry.calls.find(({ error }) => error !== undefined);
        this.badCall ??= bad && `${bad.tool} (${bad.error})`;
      }
      // A run sits out a short delay, which would take real time in every trial.
      if (entry.kind === "unsent" && entry.retryAt !== undefined && entry.retryAt - this.now <= SHORT_DELAY_MS)
        this.skipTo(entry.retryAt);
      if (entry.kind === "intent") {
        this.deadline = Math.max(this.deadline, entry.deadline);
        this.intents.set(`${id} ${entry.call}`, entry);
        return `the intent to call ${entry.tool}`;
      }
      if (entry.kind === "observed") {
        const intent = this.intents.get(`${id} ${entry.call}`);
        if (intent && intent.effect !== "read" && !intent.child && entry.error === undefined)
          this.writers.set(intent.tool, { mayRepeat: intent.once === "never" });
        return `the result of ${intent?.tool}`;
      }
      return entry.kind === "reservation" && entries.length > 1 ? [] : entry.kind;
    });
    return `commit ${seq} (${words.join(", ")})`;
  }
}
