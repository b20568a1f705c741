// A turn that starts independent children opens a pool: counters of all that its run and those children use from then on.
// Each child also needs one of a few places while it works. Places are the permits of another counter.

import type { Entry, EntryOf } from "../../journal/entry.ts";
import { endsModelCall } from "../../journal/entry.ts";
import type { Usage, UsageKey } from "../../journal/terms.ts";
import { USAGE_KEYS } from "../../journal/terms.ts";
import { addressOf } from "../../util/address.ts";
import type { Reason } from "../../util/errors.ts";
import { charged, NO_USAGE, roundUsd, withChargeOf } from "./budget.ts";
import type { CounterChange } from "./counter.ts";
import type { ControlState } from "./run.ts";

type Parent = NonNullable<EntryOf<"started">["parent"]>;

/** Named by the run and the turn that opened it. */
export type Pool = NonNullable<Parent["pools"]>[number];
export type Places = NonNullable<Parent["places"]>;

const NO_POOLS: readonly Pool[] = [];

/** The entry starts an independent child. */
export function opensPool(entry: Entry): boolean {
  return entry.kind === "intent" && entry.child?.family !== undefined;
}

/** The pools that the run draws on: its ancestors', and then its own. `opening` counts one that is about to open. */
export function poolsOf({ id, started, turn }: ControlState, opening = false): readonly Pool[] {
  const above = started.parent?.pools ?? NO_POOLS;
  return turn && (turn.usedBefore || opening) ? [...above, { id, turn: turn.number }] : above;
}

/** `before` is what the pool's run had used when it opened. */
export type PoolTerms = { readonly pool: Pool; readonly budget: Usage; readonly before: Usage };

/** What bounds each of the run's pools today, or why that is not known. */
export function termsOf(
  run: ControlState,
  ancestors: readonly ControlState[] = [],
  opening = false,
): PoolTerms[] | Reason {
  const terms: PoolTerms[] = [];
  for (const pool of poolsOf(run, opening)) {
    const owner = [run, ...ancestors].find(({ id, turn }) => id === pool.id && turn?.number === pool.turn);
    const before = owner?.turn?.usedBefore ?? (owner === run && charged(run));
    if (!owner || !before) {
      const message = `Run ${pool.id}, whose budget this run draws on, cannot be read or no longer waits for it. Restore that run and resume, or cancel this one.`;
      return { code: "PARENT_UNREADABLE", message };
    }
    terms.push({ pool, budget: owner.budget, before });
  }
  return terms;
}

/** The most that the pool may count. */
export function roomIn({ budget, before }: PoolTerms, key: UsageKey): number {
  return Math.max(0, key === "usd" ? roundUsd(budget.usd - before.usd) : budget[key] - before[key]);
}

export function exhausted(
  run: ControlState,
  { pool, budget, before }: PoolTerms,
  key: UsageKey,
  counted: number,
  need: number,
): Reason {
  const used = roundUsd(before[key] + counted);
  const needs = roundUsd(used + need);
  const message =
    `The ${key} budget of run ${pool.id} is ${budget[key]}. That run and its children have used ${used}, and need at least ${needs} to go on. ` +
    `Raise budget.${key} with extend on run ${pool.id}.`;
  return {
    code: "BUDGET_EXHAUSTED",
    message,
    raise: { budget: { [key]: needs }, ...(pool.id !== run.id && { runId: pool.id }) },
  };
}

/** `modelCall` has a permit for each model call whose worst case is reserved, and may yet be corrected. */
export function poolCounter({ started }: ControlState, { id, turn }: Pool, key: UsageKey | "modelCall"): string {
  return JSON.stringify(["pool", started.tenant ?? null, id, turn, key]);
}

export function placesCounter({ started }: ControlState, { id, agent }: Places): string {
  return JSON.stringify(["places", started.tenant ?? null, id, agent]);
}

/** What an entry adds to the run's own use. Children count theirs as they go. An answer corrects its call's worst case. */
export function ownChargeOf(run: ControlState, entry: Entry): Usage {
  switch (entry.kind) {
    case "unknown":
      return NO_USAGE;
    case "observed":
      return withChargeOf(run, { ...entry, childUsage: undefined }, NO_USAGE);
    case "request":
      return { ...withChargeOf(run, entry, NO_USAGE), tokens: entry.tokens, usd: entry.usd ?? 0 };
    case "proposal":
    case "summary":
    case "unanswered": {
      const { tokens = 0, usd = 0 } = run.modelCall ?? {};
      return { ...NO_USAGE, tokens: entry.tokens - tokens, usd: roundUsd((entry.usd ?? 0) - usd) };
    }
    default:
      return withChargeOf(run, entry, NO_USAGE);
  }
}

export function addToPool(run: ControlState, pool: Pool, key: UsageKey, amount: number, max?: number): CounterChange {
  const erasedWith = addressOf(run.started.tenant, pool.id);
  return { kind: "add", counter: poolCounter(run, pool, key), amount, ...(max !== undefined && { max }), erasedWith };
}

/** Gives `changes` with what the entry does to the run's pools and place. It is given the run before the entry is applied. */
export function withPoolChanges(
  changes: readonly CounterChange[],
  run: ControlState,
  entry: Entry,
): readonly CounterChange[] {
  const pools = poolsOf(run);
  if (pools.length === 0) return changes;
  if (entry.kind === "rested") return [...changes, ...placeGivenUp(run)];
  const charge = ownChargeOf(run, entry);
  const all = [...changes];
  for (const pool of pools) {
    if (endsModelCall(entry))
      all.push({ kind: "permit", counter: poolCounter(run, pool, "modelCall"), permit: run.key, until: 0 });
    for (const key of USAGE_KEYS) {
      if (charge[key] === 0) continue;
      // One commit may hold a thousand children's results.
      const counter = poolCounter(run, pool, key);
      const at = all.findIndex((change) => change.counter === counter);
      const before = all[at];
      if (before?.kind === "add") all[at] = { ...before, amount: before.amount + charge[key] };
      else all.push(addToPool(run, pool, key, charge[key]));
    }
  }
  return all;
}

export function placeGivenUp(run: ControlState): CounterChange[] {
  const places = run.started.parent?.places;
  return places && run.placed
    ? [{ kind: "permit", counter: placesCounter(run, places), permit: run.key, until: 0 }]
    : [];
}
