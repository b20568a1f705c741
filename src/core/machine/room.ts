// Whether the quotas and throttles have room for the next step, and waiting until they do. The store has the last word,
// so counters are read only once it has refused a commit.

import { backOff } from "../../util/time.ts";
import { roundUsd } from "../state/budget.ts";
import type { Call } from "../state/call.ts";
import { isRejected } from "../state/call.ts";
import type { Steps } from "./action.ts";
import { act } from "./action.ts";
import type { Clearance } from "./authorize.ts";
import type { Draw } from "./quotas.ts";
import { drawsOf, quotaExceeded } from "./quotas.ts";
import { Block, type Session } from "./session.ts";
import type { Bound } from "./throttles.ts";
import { boundsOn } from "./throttles.ts";
import type { Next } from "./wait.ts";
import { delay, spreadOf } from "./wait.ts";

type Used = Map<string, number>;

/** How long a worker keeps a throttled run before it lets it go. A caller of `run` or `resume` waits for as long as it takes. */
const PATIENCE_MS = 2_000;
const [SOONEST_MS, LATEST_MS] = [10, 500];

function read(session: Session, wanted: readonly { readonly counter: string }[]): Steps<Used> {
  return readCounters(session, [...new Set(wanted.map(({ counter }) => counter))]);
}

export function* readCounters(session: Session, names: readonly string[]): Steps<Used> {
  if (names.length === 0) return new Map();
  if (session.counters.length > 0) yield* session.flush();
  const counters = yield* act({ do: "counters", names });
  return new Map(names.map((name, at) => [name, counters[at]?.used ?? 0]));
}

const overdrawn = (used: Used, draws: readonly Draw[]): Draw | undefined =>
  draws.find(({ counter, amount, quota }) => amount > 0 && roundUsd((used.get(counter) ?? 0) + amount) > quota.max);

const isFull = (used: Used, bounds: readonly Bound[]): boolean =>
  bounds.some(({ counter, max }) => (used.get(counter) ?? 0) >= max);

/** Blocks the run unless a model call fits. */
export function* expectRoom(session: Session, draws: readonly Draw[]): Steps {
  const over = overdrawn(session.readsFirst ? yield* read(session, draws) : new Map(), draws);
  if (!over) return;
  const block = quotaExceeded(session, over);
  // A block with `needs` waits until that very amount fits. A fallback's amount is no guide, since the run's own model
  // may come back and need less. So that block has no `needs`, and is tried again as in any outage.
  throw session.fallback ? new Block(block.reason, "time") : block;
}

/** As many of the calls as fit, which is none if the first is throttled. If a quota stops the first, the run is blocked. */
export function* fitting(session: Session, batch: readonly Clearance[]): Steps<readonly Clearance[]> {
  const wanted = batch.flatMap(({ call, draws }) => [...draws, ...boundsOn(session, call)]);
  const used = session.readsFirst ? yield* read(session, wanted) : new Map<string, number>();
  for (const [at, { call, draws }] of batch.entries()) {
    const [over, bounds] = [overdrawn(used, draws), boundsOn(session, call)];
    if (over && at === 0) throw quotaExceeded(session, over);
    if (over || isFull(used, bounds)) return batch.slice(0, at);
    for (const { counter, amount } of draws) used.set(counter, (used.get(counter) ?? 0) + amount);
    for (const { counter } of bounds) used.set(counter, (used.get(counter) ?? 0) + 1);
  }
  return batch;
}

/** Sleeps, with no slot, until the call's throttle may have room. The call is then authorized afresh. */
export function* awaitPermit(session: Session, call: Call): Next {
  const bounds = boundsOn(session, call);
  session.throttledSince ??= session.now;
  // So that no commit stands between finding room and taking it.
  session.prepay("authorize");
  yield* session.flush();
  do {
    const waited = session.now - session.throttledSince;
    if (session.options.inWorker && waited >= PATIENCE_MS) {
      delay(session, { kind: "delayed", call: call.index, now: session.now, throttled: true });
      return {};
    }
    yield* act({ do: "sleep", ms: backOff(waited, SOONEST_MS, LATEST_MS, spreadOf(session.run.key)) });
    if (session.stopping || session.inbox.length > 0) return undefined;
  } while (isFull(yield* read(session, bounds), bounds));
  return undefined;
}

/** Whether a run that was left to wait for a quota or a throttle must wait on. Finding that out costs no commit. */
export function* stillHasNoRoom(session: Session): Steps<boolean> {
  const { run, now, options } = session;
  const needs = run.blocked?.needs;
  if (needs) {
    // Under other terms, the amount must be worked out again.
    if ((needs.until ?? Infinity) <= now || needs.terms !== (options.quotaTerms ?? "")) return false;
    const named = options.quotas?.filter(({ name }) => name === needs.quota) ?? [];
    const draws = drawsOf(
      session,
      named.map((quota) => ({ quota, amount: needs.amount })),
    );
    return overdrawn(yield* read(session, draws), draws) !== undefined;
  }
  const call = run.delay && run.turn?.calls[run.delay.call];
  const bounds = call && !isRejected(call) ? boundsOn(session, call) : [];
  return isFull(yield* read(session, bounds), bounds);
}
