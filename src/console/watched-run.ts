import { setImmediate } from "node:timers/promises";
import type { Runtime } from "../runtime/api.ts";
import { internalsOf } from "../runtime/internals.ts";
import type { Latest } from "../runtime/queries/latest.ts";
import { CachedRead } from "./cached-read.ts";
import { TimelineItems } from "./timeline-items.ts";

/** How many entries are added before other HTTP requests get a turn. */
const BATCH = 2_000;

/** A run that someone is looking at. Once its timeline is asked for, its journal is read once and then followed. */
export class WatchedRun {
  private readonly items = new TimelineItems();
  private readonly timeline = this.items.timeline;
  private readonly stopper = new AbortController();
  private readonly lastRun: CachedRead<Latest>;
  private readonly begin: () => Promise<void>;
  private following: Promise<void> | undefined;
  private moved = Promise.withResolvers<void>();
  private telling = false;
  private finished = false;

  /** `onFault` is told when the run can no longer be followed. */
  constructor(runtime: Runtime, id: string, onFault: () => void) {
    this.lastRun = new CachedRead(() => internalsOf(runtime).latest(id));
    this.begin = () => {
      const following = this.follow(runtime, id);
      following.catch(onFault);
      return following;
    };
  }

  latest(): Promise<Latest> {
    // A child's requests and spend do not show in its parent's journal, so a parent is never taken to be unchanged.
    return this.lastRun.get(
      ({ run }) => this.following !== undefined && run.checkpoint.seq >= this.timeline.seq && run.children.length === 0,
    );
  }

  /** The timeline, once it has caught up with `latest`. */
  async timelineOf({ run, position }: Latest): Promise<TimelineItems> {
    this.following ??= this.begin();
    const isBehind = (): boolean => this.timeline.seq < run.checkpoint.seq || this.timeline.position < position;
    while (isBehind() && !this.finished) await this.moved.promise;
    if (this.finished) await this.following;
    return this.items;
  }

  forget(): void {
    this.lastRun.forget();
  }

  stop(): void {
    this.stopper.abort();
  }

  private async follow(runtime: Runtime, id: string): Promise<void> {
    try {
      let unpaused = 0;
      for await (const event of runtime.events(id, { signal: this.stopper.signal })) {
        if (event.kind === "delta") continue;
        if (++unpaused > BATCH && event.seq > this.timeline.seq) {
          unpaused = 0;
          await setImmediate();
        }
        if (event.seq > this.timeline.seq) this.tellSoon();
        this.items.add(event);
      }
    } finally {
      this.finished = true;
      this.moved.resolve();
    }
  }

  /** Wakes the waiting readers only after the current batch of entries, so that none sees half of a commit. */
  private tellSoon(): void {
    if (this.telling) return;
    this.telling = true;
    void setImmediate().then(() => {
      this.telling = false;
      this.moved.resolve();
      this.moved = Promise.withResolvers();
    });
  }
}
