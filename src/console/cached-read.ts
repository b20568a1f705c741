type Read<T> = {
  readonly value: Promise<T>;
  done?: { readonly value: T; readonly at: number; readonly costMs: number };
};

/** A read that is cheaper than this is simply made again. */
const CHEAP_MS = 25;
/** A result is reused for this many times its cost, so rereading a busy run takes at most a fifth of the time. */
const CHANGED_PAUSE = 4;
/** A lapsed lease or an unread answer changes a run with no new commit, so every result expires in the end. */
const UNCHANGED_PAUSE = 50;
const OLDEST_MS = 30_000;

/**
 * Caches a read whose cost grows with a run's length. Open pages poll every few seconds, so they share one result,
 * which is kept for a time in proportion to how long the read took.
 */
export class CachedRead<T> {
  private last: Read<T> | undefined;
  private readonly read: () => Promise<T>;

  constructor(read: () => Promise<T>) {
    this.read = read;
  }

  /** `isCurrent` is a cheap check that nothing is known to have changed since the value was read. */
  get(isCurrent: (value: T) => boolean): Promise<T> {
    if (this.last && this.holds(this.last, isCurrent)) return this.last.value;
    const began = performance.now();
    const read: Read<T> = { value: this.read() };
    this.last = read;
    read.value.then(
      (value) => {
        const at = performance.now();
        read.done = { value, at, costMs: at - began };
      },
      () => {
        if (this.last === read) this.forget();
      },
    );
    return read.value;
  }

  forget(): void {
    this.last = undefined;
  }

  private holds({ done }: Read<T>, isCurrent: (value: T) => boolean): boolean {
    if (!done) return true;
    const paid = done.costMs < CHEAP_MS ? 0 : done.costMs;
    const lastsMs = isCurrent(done.value)
      ? Math.max(Math.min(paid * UNCHANGED_PAUSE, OLDEST_MS), paid * CHANGED_PAUSE)
      : paid * CHANGED_PAUSE;
    return performance.now() - done.at < lastsMs;
  }
}
