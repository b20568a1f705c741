import { damaged } from "../../journal/commit.ts";
import type { RunHead } from "../../stores/store.ts";
import type { Clock } from "../../util/clock.ts";
import type { StoreClient } from "../io/store-client.ts";
import type { RunEvent } from "./event.ts";
import { EventReader, type Told } from "./event-reader.ts";
import { EventWindow } from "./event-window.ts";
import type { Heads } from "./heads.ts";
import type { Pacer } from "./pacer.ts";
import { PartialText } from "./partial-text.ts";
import { Descendants, isIdle } from "./rest.ts";

export type FeedParts = {
  readonly store: StoreClient;
  readonly clock: Clock;
  readonly heads: Heads;
  readonly pacer: Pacer;
};

/** One stream of events. It holds a position, and no events. */
export type Watcher = {
  position: number;
  readonly untilRest: boolean;
  /** The moment at which it began. It acts on nothing until the run has been seen after that, since it may be gone. */
  readonly joined: number;
  fault?: { readonly thrown: unknown };
};

/** The latest word of where the run ends, and the moment at which it was asked for. */
type Seen = {
  readonly moment: number;
  readonly seq: number;
  /** Absent if the word is a commit made here. */
  readonly head?: RunHead;
  /** Set while the run's descendants are looked at, and after. */
  family?: "asked" | "busy" | "rests";
};

/** As a `seq`, it makes watchers read, which says how the run has gone. */
const GONE = -1;
/** After a commit made here, the next is likely to be handed over too. */
const TRUSTED_MS = 500;

/** All that the watchers of one run share. Whatever their number, it has one read and one poll under way at most. */
export class RunFeed {
  readonly watchers = new Set<Watcher>();
  /** Spreads the polls of many runs over time. */
  readonly number: number;
  /** What has been read of the reply that a model is writing in another runtime. */
  heard: PartialText | undefined;
  private readonly parts: FeedParts;
  private readonly id: string;
  /** Furthest first. Most runs have one, and another while someone catches up. */
  private windows: EventWindow[] = [];
  /** Those who wait for the read under way, and those who have had everything. */
  private readonly behind = new Map<Watcher, () => void>();
  private readonly caughtUp = new Map<Watcher, () => void>();
  private seen: Seen | undefined;
  /** Counts what happens here, since answers may come in another order than they were asked for. */
  private moment = 0;
  /** What was seen before this moment may be out of date. */
  private doubted = 0;
  private trustedUntil = -Infinity;
  private reading: EventWindow | undefined;
  private polling = false;
  private descendants: Descendants | undefined;

  constructor(parts: FeedParts, id: string, number: number) {
    this.number = number;
    this.parts = parts;
    this.id = id;
  }

  /** How soon it needs a poll. Undefined while nobody waits for one. */
  get pace(): "busy" | "idle" | undefined {
    if (this.caughtUp.size === 0) return undefined;
    return isIdle(this.seen?.head) ? "idle" : "busy";
  }

  get bytes(): number {
    return this.windows.reduce((sum, { bytes }) => sum + bytes, 0);
  }

  join(position: number, untilRest: boolean): Watcher {
    this.doubted = ++this.moment;
    const watcher = { position, untilRest, joined: this.moment };
    this.watchers.add(watcher);
    return watcher;
  }

  /** Also ends its wait. */
  leave(watcher: Watcher): void {
    this.watchers.delete(watcher);
    for (const waiting of [this.behind, this.caughtUp]) {
      waiting.get(watcher)?.();
      waiting.delete(watcher);
    }
  }

  /** The watcher's next event, if it is at hand. */
  take(watcher: Watcher): RunEvent | undefined {
    if (!this.seen || this.seen.moment < watcher.joined) return undefined;
    const event = this.windowAt(watcher.position)?.after(watcher.position);
    if (event) watcher.position++;
    return event;
  }

  /** For a watcher that has nothing to take: undefined if its stream is over, or else when to look again. */
  wait(watcher: Watcher): Promise<void> | undefined {
    if (watcher.fault) throw watcher.fault.thrown;
    const { seen } = this;
    if (seen && seen.moment < watcher.joined) return this.awaitNews(watcher);
    const window = this.windowAt(watcher.position);
    const reached = window?.reached;
    if (reached?.ended) return undefined;
    if (!seen || reached?.head.seq !== seen.seq) {
      if (!this.reading) void this.read(window ?? this.open(watcher.position));
      return new Promise((resolve) => this.behind.set(watcher, resolve));
    }
    if (seen.head?.sealed) return undefined;
    if (watcher.untilRest && isIdle(seen.head)) {
      const { children = [] } = reached;
      if (children.length === 0 || seen.head.quarantined || seen.family === "rests") return undefined;
      if (!seen.family) void this.askFamily(seen, children);
    }
    return this.awaitNews(watcher);
  }

  /** Takes a commit that was made here. */
  committed(told: Told): void {
    const { head, position } = told.reached;
    const window =
      this.windows.find((each) => each !== this.reading && each.reached?.head.seq === head.seq - 1) ??
      this.open(position - told.events.length);
    window.reader = undefined;
    this.extend(window, [told]);
    this.trustedUntil = this.parts.clock.monotonic() + TRUSTED_MS;
    this.saw({ moment: ++this.moment, seq: head.seq });
  }

  /** This process no longer holds the run, so only the store knows how it stands. */
  released(): void {
    this.doubted = ++this.moment;
    this.trustedUntil = -Infinity;
    if (this.caughtUp.size > 0) void this.poll();
  }

  /** The reply to the model call at which the run was last read, if it stood at one. */
  awaitedReply(): PartialText | undefined {
    const reached = this.windows[0]?.reached;
    if (!reached?.callsModel) this.heard = undefined;
    else if (this.heard?.digest !== reached.head.digest) this.heard = new PartialText(reached);
    return this.heard;
  }

  /** The model has written more. */
  typed(): void {
    this.wake(this.caughtUp);
  }

  async poll(): Promise<void> {
    // A poll would void the answer about the family, which may take longer than a poll's period.
    if (this.polling || this.seen?.family === "asked") return;
    if (!this.inDoubt && this.parts.clock.monotonic() < this.trustedUntil) return;
    this.polling = true;
    const moment = ++this.moment;
    try {
      const head = await this.parts.heads.of(this.parts.store.addressOf(this.id));
      this.saw({ moment, seq: head?.seq ?? GONE, head });
    } catch (thrown) {
      this.fail(thrown);
    }
    this.polling = false;
    if (moment < this.doubted && this.caughtUp.size > 0) void this.poll();
  }

  /** Lets go of what every watcher has passed, and of all that has not been used for `patience` sweeps. */
  sweep(patience: number): void {
    const needed = new Map<EventWindow | undefined, number>();
    for (const { position } of this.watchers) {
      const window = this.windowAt(position);
      needed.set(window, Math.min(position, needed.get(window) ?? Infinity));
    }
    this.windows = this.windows.filter((window) => needed.has(window) || window === this.reading);
    for (const window of this.windows) {
      if (window === this.reading) continue;
      const stale = ++window.unused > patience;
      if (stale) window.reader = undefined;
      window.dropWhile((end) => stale || end <= (needed.get(window) ?? 0));
    }
  }

  private get inDoubt(): boolean {
    return (this.seen?.moment ?? 0) < this.doubted;
  }

  private awaitNews(watcher: Watcher): Promise<void> {
    if (this.inDoubt) void this.poll();
    return new Promise((resolve) => this.caughtUp.set(watcher, resolve));
  }

  private windowAt(position: number): EventWindow | undefined {
    for (const window of this.windows) if (window.covers(position)) return window;
    return undefined;
  }

  private open(position: number): EventWindow {
    const window = new EventWindow(position);
    this.windows.push(window);
    return window;
  }

  private extend(window: EventWindow, commits: readonly Told[]): void {
    window.add(commits);
    this.windows.sort((a, b) => (b.reached?.position ?? 0) - (a.reached?.position ?? 0));
  }

  private async read(window: EventWindow): Promise<void> {
    const { store, pacer } = this.parts;
    this.reading = window;
    let moment = 0;
    const attempt = async (): Promise<void> => {
      if (this.watchers.size === 0) return;
      moment = ++this.moment;
      const reader = window.reader ?? new EventReader(store, this.id, window.reached?.position ?? window.end);
      window.reader = undefined;
      const { commits, head } = await reader.next();
      const had = window.reached?.head.seq ?? 0;
      if (head && head.seq < had) throw damaged(head.seq + 1, "it is missing");
      this.extend(window, commits);
      window.reader = reader;
      if (head) this.saw({ moment, seq: head.seq, head });
    };
    try {
      await store.persist(() => pacer.read(attempt));
    } catch (thrown) {
      for (const watcher of this.behind.keys())
        if (
          watcher.joined < moment &&
          watcher.position >= (window.reached?.position ?? 0) &&
          window.covers(watcher.position)
        )
          watcher.fault = { thrown };
    }
    this.reading = undefined;
    this.wake(this.behind);
  }

  private async askFamily(seen: Seen, children: readonly string[]): Promise<void> {
    seen.family = "asked";
    this.descendants ??= new Descendants(this.parts);
    try {
      seen.family = (await this.descendants.rest(children)) ? "rests" : "busy";
      this.wake(this.caughtUp, ({ untilRest }) => untilRest);
    } catch (thrown) {
      seen.family = "busy";
      this.fail(thrown);
    }
  }

  private saw(seen: Seen): void {
    const before = this.seen;
    if (before && before.moment > seen.moment) return;
    this.seen = seen;
    if (seen.seq === GONE) this.windows = [];
    const changed = !before || seen.seq !== before.seq || seen.head?.sealed;
    const idle = isIdle(seen.head);
    this.wake(this.caughtUp, ({ joined, untilRest }) => changed || joined > before.moment || (untilRest && idle));
  }

  private fail(thrown: unknown): void {
    for (const watcher of this.caughtUp.keys()) watcher.fault = { thrown };
    this.wake(this.caughtUp);
  }

  private wake(waiting: Map<Watcher, () => void>, which?: (watcher: Watcher) => boolean): void {
    for (const [watcher, resolve] of waiting) {
      if (which && !which(watcher)) continue;
      waiting.delete(watcher);
      this.parts.pacer.wake(resolve);
    }
  }
}
