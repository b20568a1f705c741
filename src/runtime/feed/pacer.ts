import type { Clock } from "../../util/clock.ts";
import { Slots } from "../../util/slots.ts";

/** Of the ten connections in a default pool, which a worker needs too. */
const READS_AT_ONCE = 3;
const WAKES_PER_PASS = 64;

/** Makes watchers take turns at the store and at the event loop, so that no number of them can crowd out a worker. */
export class Pacer {
  private readonly clock: Clock;
  private readonly readers = new Slots(READS_AT_ONCE);
  private readonly sleepers: (() => void)[] = [];
  private woken = 0;

  constructor(clock: Clock) {
    this.clock = clock;
  }

  async read<T>(work: () => Promise<T>): Promise<T> {
    await this.readers.acquire();
    try {
      return await work();
    } finally {
      // An embedded store answers without ever letting anything else run.
      this.clock.soon(() => this.readers.release());
    }
  }

  /** Calls back at once, unless many have been woken in this pass of the event loop. */
  wake(sleeper: () => void): void {
    if (this.woken === WAKES_PER_PASS) return void this.sleepers.push(sleeper);
    if (this.woken++ === 0) this.clock.soon(() => this.nextPass());
    sleeper();
  }

  private nextPass(): void {
    this.woken = 0;
    for (const sleeper of this.sleepers.splice(0, WAKES_PER_PASS)) this.wake(sleeper);
  }
}
