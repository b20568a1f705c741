import type { Clock } from "../../src/index.ts";
import type { Release } from "./releases.ts";
import type { World } from "./world.ts";

export const LEASE_MS = 3_000;

/** One operating-system process, on a machine with its own clocks. */
export class Process {
  readonly name: string;
  readonly release: Release | undefined;
  readonly clock: Clock;
  /** No fault strikes it or its calls to the store. */
  readonly steady: boolean;
  dead = false;
  frozenUntil = 0;
  /** A fault has struck it, or one of its calls to the store. */
  troubled = false;
  /** If it is a function with a time limit: when that ends, on its monotonic clock. */
  deadline: number | undefined;
  readonly onCrash = new Set<() => void>();
  private readonly world: World;
  private wallSkew: number;
  /** How far its monotonic clock is ahead of the world's time. It stands still while the machine is suspended. */
  private monotonicSkew: number;
  /** A machine that is suspended while its wall clock is set back cannot know it, so none has both faults. */
  private readonly suspends: boolean;

  constructor(world: World, name: string, release: Release | undefined, steady = false) {
    const { random } = world;
    this.world = world;
    this.name = name;
    this.release = release;
    this.steady = steady;
    this.suspends = random.chance(0.5);
    this.monotonicSkew = random.between(1_000, 1_000_000);
    this.wallSkew = random.chance(0.5) ? 0 : random.pick([-1, 1]) * random.pick([700, 20_000, 86_400_000]);
    if (this.wallSkew !== 0) world.count("clock skew", `${name} by ${this.wallSkew} ms`);
    this.clock = {
      now: () => world.now + this.wallSkew,
      monotonic: () => world.time + this.monotonicSkew,
      soon: (callback) => void world.after(0, this, callback),
      after: (ms, callback) => {
        const due = this.clock.monotonic() + ms;
        const fire = () => {
          if (this.clock.monotonic() >= due) callback();
          else cancel = world.after(due - this.clock.monotonic(), this, fire);
        };
        let cancel = world.after(ms, this, fire);
        return () => cancel();
      },
    };
  }

  crash() {
    if (this.dead) return;
    this.dead = true;
    this.trouble();
    for (const listener of this.onCrash) listener();
  }

  freeze(ms: number) {
    this.frozenUntil = this.world.time + ms;
    this.trouble();
  }

  trouble() {
    if (!this.troubled) this.world.record({ kind: "troubled", by: this });
    this.troubled = true;
  }

  /** A point in its own code at which it may die. Gives whether it is still alive. */
  survives(where: string, weight = 1) {
    if (!this.dead && !this.steady && this.world.strikes("crash", `${this.name} ${where}`, weight)) this.crash();
    return !this.dead;
  }

  /** A point at which it waits for an answer, and may also be stopped for a while. */
  imperil(where: string, weight = 1) {
    const { world } = this;
    if (this.steady || !this.survives(where, weight) || this.frozenUntil > world.time) return;
    const detail = `${this.name} ${where}`;
    const suspended = this.suspends && world.strikes("machine suspended", detail, weight);
    if (suspended || world.strikes("freeze", detail, weight)) {
      const ms = world.random.between(100, 3 * LEASE_MS);
      this.freeze(ms);
      if (suspended) this.monotonicSkew -= ms;
    } else if (!this.suspends && world.strikes("wall clock set", detail, weight)) {
      this.trouble();
      this.wallSkew += world.random.between(-10_000, 10_000);
    }
  }

  /** Delivers an answer from outside after a delay. */
  answer<T>(ms: number, give: () => T) {
    return new Promise<T>((resolve, reject) => {
      this.world.after(ms, this, () => {
        try {
          resolve(give());
        } catch (thrown) {
          reject(thrown);
        }
      });
    });
  }
}

export function never() {
  return new Promise<never>(() => {});
}
