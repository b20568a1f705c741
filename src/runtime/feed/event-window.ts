import { damaged } from "../../journal/commit.ts";
import type { RunEvent } from "./event.ts";
import type { EventReader, Reached, Told } from "./event-reader.ts";

/** Besides the latest addition. A watcher that falls further behind reads again from the store. */
const MOST_BYTES = 1024 * 1024;

/** A stretch of one run's events, shared by the watchers that are in it. It grows at its end and shrinks at its start. */
export class EventWindow {
  /** Undefined until it has been given a commit. */
  reached: Reached | undefined;
  /** What extends it from the store. */
  reader: EventReader | undefined;
  /** How many sweeps have passed since it gave or was given an event. */
  unused = 0;
  bytes = 0;
  /** The position that it was opened for, which it may have yet to reach. */
  private readonly target: number;
  /** The position before its first event. */
  private start: number;
  private readonly events: RunEvent[] = [];
  private readonly sizes: { readonly end: number; readonly bytes: number }[] = [];

  constructor(target: number) {
    this.target = this.start = target;
  }

  get end(): number {
    return Math.max(this.reached?.position ?? 0, this.target);
  }

  covers(position: number): boolean {
    return this.start <= position && position <= this.end;
  }

  after(position: number): RunEvent | undefined {
    this.unused = 0;
    return this.events[position - this.start];
  }

  /** A new reader may begin with commits that it has had already. */
  add(commits: readonly Told[]): void {
    this.unused = 0;
    this.dropWhile(() => this.bytes > MOST_BYTES);
    for (const { events, bytes, reached } of commits) {
      const last = this.reached?.head;
      if (reached.head.seq === last?.seq && reached.head.digest !== last.digest)
        throw damaged(last.seq, "it is not the one that was there before");
      if (last && reached.head.seq <= last.seq) continue;
      if (!last) this.start = reached.position - events.length;
      for (const event of events) this.events.push(event);
      this.sizes.push({ end: reached.position, bytes });
      this.bytes += bytes;
      this.reached = reached;
    }
  }

  /** Drops whole commits, so that nobody is left with half of one. */
  dropWhile(isDone: (end: number) => boolean): void {
    const { start } = this;
    let count = 0;
    for (const { end, bytes } of this.sizes) {
      if (!isDone(end)) break;
      this.start = end;
      this.bytes -= bytes;
      count++;
    }
    this.sizes.splice(0, count);
    this.events.splice(0, this.start - start);
  }
}
