// Before a turn, a model call or an Intent, a run in a fan-out draws on its pools and takes its place, in that same commit.
// The store has the last word, so the counters are read only once it has refused a commit.

import type { EntryOf } from "../../journal/entry.ts";
import type { Stage, Usage, UsageKey } from "../../journal/terms.ts";
import { USAGE_KEYS } from "../../journal/terms.ts";
import { backOff } from "../../util/time.ts";
import { add, NO_USAGE, roundUsd, usageFrom } from "../state/budget.ts";
import type { CounterChange } from "../state/counter.ts";
import type { Pool, PoolTerms } from "../state/pool.ts";
import {
  addToPool,
  exhausted,
  opensPool,
  ownChargeOf,
  placesCounter,
  poolCounter,
  poolsOf,
  roomIn,
  termsOf,
} from "../state/pool.ts";
import type { ControlState } from "../state/run.ts";
import { act, type Steps } from "./action.ts";
import { readCounters } from "./room.ts";
import { Block, type Session } from "./session.ts";
import { type Next, spreadOf, type Wait } from "./wait.ts";

type Work = EntryOf<"request" | "intent" | "chosen" | "recheck">;

/** What the commit must change. Or else the step is given up, and the run waits or chooses its next step afresh. */
export type Drawn = { readonly counters: readonly CounterChange[] } | { readonly wait: Wait | undefined };

const [SOONEST_MS, LATEST_MS] = [5, 250];
const ANY_NUMBER = 1e9;

export function sharesBudget(run: ControlState, work: readonly Work[]): boolean {
  return poolsOf(run, work.some(opensPool)).length > 0;
}

export function* drawOnPools(session: Session, work: readonly Work[]): Steps<Drawn> {
  const { run } = session;
  if (run.started.parent?.pools) session.ancestors ??= yield* act({ do: "ancestors" });
  const parent = session.ancestors?.[0];
  // Any sibling may have woken it, even one that was created after the cancel had gone round.
  if (run.started.parent?.places && (parent?.cancel || parent?.interrupt)) {
    const reason = `Its parent run was ${parent.cancel ? "cancelled" : "interrupted"}.`;
    session.record({ kind: "cancel", by: null, reason });
    return { wait: undefined };
  }
  const terms = termsOf(run, session.ancestors, work.some(opensPool));
  if (!Array.isArray(terms)) throw new Block(terms, "code");
  const charge = work.reduce((sum, entry) => add(sum, ownChargeOf(run, entry)), NO_USAGE);
  const lack = session.readsFirst ? yield* lackOf(session, terms, charge) : undefined;
  if (!lack) return { counters: changesFor(session, terms, charge, work) };
  if (lack === "place" && session.options.inWorker) {
    session.record({ kind: "rested", queuedAt: session.now });
    return { wait: {} };
  }
  const since = session.now;
  do {
    yield* act({ do: "sleep", ms: backOff(session.now - since, SOONEST_MS, LATEST_MS, spreadOf(run.key)) });
  } while (!session.stopping && session.inbox.length === 0 && (yield* lackOf(session, terms, charge)) === lack);
  return { wait: undefined };
}

/** Stores the entry that opens a turn without a model call. If that is refused, the step is simply taken again. */
export function* beginTurn(session: Session, entry: EntryOf<"chosen" | "recheck">, next: Stage): Next {
  if (session.run.turn || !sharesBudget(session.run, [entry])) {
    session.record(entry);
    session.prepay(next);
    yield* session.flush();
    return undefined;
  }
  const drawn = yield* drawOnPools(session, [entry]);
  if ("wait" in drawn) return drawn.wait;
  if (!(yield* act({ do: "commit", tail: [entry], counters: drawn.counters }))) session.refused();
  return undefined;
}

/** A result's size is known only once it is in, and any takes at least one byte. */
function needOf(charge: Usage, key: UsageKey): number {
  return key === "resultBytes" ? charge.toolCalls : charge[key];
}

function changesFor(
  session: Session,
  terms: readonly PoolTerms[],
  charge: Usage,
  work: readonly Work[],
): CounterChange[] {
  const { run } = session;
  const answeredBy = session.now + session.lagMs + run.limits.modelMs;
  // A permit lapses only for the sake of a run that was deleted or quarantined with it.
  const until =
    Math.max(...work.map((each) => ("deadline" in each ? each.deadline : answeredBy))) + run.limits.settleMs;
  const permit = (counter: string, max: number): CounterChange => ({
    kind: "permit",
    counter,
    permit: run.key,
    until,
    max,
  });
  const places = run.started.parent?.places;
  const changes = places ? [permit(placesCounter(run, places), places.max)] : [];
  for (const each of terms) {
    const { pool } = each;
    if (charge.modelCalls > 0) changes.push(permit(poolCounter(run, pool, "modelCall"), ANY_NUMBER));
    for (const key of USAGE_KEYS) {
      const need = needOf(charge, key);
      if (need > 0) changes.push(addToPool(run, pool, key, need, roomIn(each, key)));
      if (need > charge[key]) changes.push(addToPool(run, pool, key, charge[key] - need));
    }
  }
  return changes;
}

/** What the work must wait for. `answers` are those of other runs' model calls, which may cost less than was reserved. */
function* lackOf(session: Session, terms: readonly PoolTerms[], charge: Usage): Steps<"place" | "answers" | undefined> {
  const { run } = session;
  const places = run.started.parent?.places;
  const keys = [...USAGE_KEYS, "modelCall"] as const;
  const names = terms.flatMap(({ pool }) => keys.map((key) => poolCounter(run, pool, key)));
  const counted = yield* readCounters(session, places ? [...names, placesCounter(run, places)] : names);
  if (places && (counted.get(placesCounter(run, places)) ?? 0) >= places.max) {
    if (!run.placed) return "place";
    // Its own permit may have lapsed and been taken. Only giving it up tells.
    if (session.placeRefused) {
      session.placeRefused = false;
      session.record({ kind: "rested" });
      return yield* lackOf(session, terms, charge);
    }
  }
  for (const each of terms) {
    const usedOf = (key: (typeof keys)[number]): number => counted.get(poolCounter(run, each.pool, key)) ?? 0;
    const over = USAGE_KEYS.find(
      (key) => needOf(charge, key) > 0 && roundUsd(usedOf(key) + needOf(charge, key)) > roomIn(each, key),
    );
    if (!over) continue;
    if ((over === "tokens" || over === "usd") && usedOf("modelCall") > 0) return "answers";
    throw new Block(exhausted(run, each, over, usedOf(over), needOf(charge, over)), "operator");
  }
  return undefined;
}

/** Whether a run that was queued for a place must wait on. Finding that out costs no commit. */
export function* stillHasNoPlace(session: Session): Steps<boolean> {
  const places = session.run.started.parent?.places;
  if (!places) return false;
  const name = placesCounter(session.run, places);
  return ((yield* readCounters(session, [name])).get(name) ?? 0) >= places.max;
}

/** What the run's own pool has counted, and no child has reported. Once none is live, it is what the lost ones used. */
export function* unreportedUse(session: Session): Steps<Usage> {
  const { run } = session;
  const pool = poolsOf(run).at(-1) as Pool;
  const counted = yield* readCounters(
    session,
    USAGE_KEYS.map((key) => poolCounter(run, pool, key)),
  );
  const before = run.turn?.usedBefore ?? run.usage;
  return usageFrom((key) => {
    const rest = before[key] + (counted.get(poolCounter(run, pool, key)) ?? 0) - run.usage[key];
    return Math.max(0, key === "usd" ? roundUsd(rest) : rest);
  });
}
