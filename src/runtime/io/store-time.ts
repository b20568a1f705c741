import type { Clock } from "../../util/clock.ts";

/** Bounds on the store's clock, from the time that each of its answers carries. This machine's own clock may be wrong. */
export class StoreTime {
  private readonly clock: Clock;
  /** The least and the most that the store's clock is ahead of the monotonic one. */
  private least: number;
  private most: number;
  private wallOffset: number;
  private sampled = false;

  constructor(clock: Clock) {
    this.clock = clock;
    this.least = this.most = this.wallOffset = clock.now() - clock.monotonic();
  }

  async sample<T>(call: () => Promise<T>): Promise<T> {
    const before = this.clock.monotonic();
    const wallOffsetBefore = this.clock.now() - before;
    const answer = await call();
    const now = (answer as { readonly now?: number } | undefined)?.now;
    if (now === undefined) return answer;
    const after = this.clock.monotonic();
    const [least, most] = [now - after, now + 1 - before + this.sleptSince(wallOffsetBefore, after)];
    this.most += this.sleptSince(this.wallOffset, after);
    // Samples narrow each other, until one disagrees because a clock has drifted or been set.
    const agrees = this.sampled && least <= this.most && most >= this.least;
    this.least = agrees ? Math.max(least, this.least) : least;
    this.most = agrees ? Math.min(most, this.most) : most;
    this.wallOffset = this.clock.now() - after;
    this.sampled = true;
    return answer;
  }

  earliest(): number {
    return Math.floor(this.clock.monotonic() + this.least + 1e-3);
  }

  latest(): number {
    const monotonic = this.clock.monotonic();
    return Math.ceil(monotonic + this.most + this.sleptSince(this.wallOffset, monotonic) - 1);
  }

  /** The monotonic clock stands still while a machine is suspended, and so falls behind the wall clock. */
  private sleptSince(wallOffset: number, monotonic: number): number {
    const behind = this.clock.now() - monotonic - wallOffset;
    // The wall clock counts whole milliseconds, so a gap of one says nothing, and a longer one may be one too short.
    return behind > 1 ? behind + 1 : 0;
  }
}
