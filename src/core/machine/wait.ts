import type { EntryOf } from "../../journal/entry.ts";
import { SHORT_DELAY_MS } from "../state/limits.ts";
import { act, type Steps } from "./action.ts";
import type { Session } from "./session.ts";

/** The run can go no further now, and will be released. `wakeAt` is when to claim it again. */
export type Wait = { readonly wakeAt?: number };

/** A step of the machine gives a Wait, or nothing when the run should go on. */
export type Next = Steps<Wait | undefined>;

/** Sits out a short delay, which keeps the lease and the model's reasoning. A long one is a Wait. */
export function* waitUntil(session: Session, time: number): Next {
  if (time - session.now > SHORT_DELAY_MS || session.stopping) return { wakeAt: time };
  yield* session.flush();
  yield* act({ do: "sleep", ms: time - session.now });
  return undefined;
}

/** From 0 to 1, by a run's key. It spreads delays, so that runs do not all come back together. */
export function spreadOf(key: string): number {
  return Number.parseInt(key.slice(0, 4), 16) / 0xffff;
}

/** When to try again something outside that is down. The delay doubles with the outage, up to an hour. */
export function retryTime({ run, now }: Session): number {
  return now + Math.min(Math.max(now - (run.stalledAt ?? now), 5_000), 3_600_000);
}

export function delay(session: Session, entry: EntryOf<"delayed">): void {
  const { call, identity, until, throttled } = session.run.delay ?? {};
  if (call !== entry.call || identity !== entry.identity || until !== entry.until || throttled !== entry.throttled)
    session.record(entry);
}
