// A quota is a budget that many runs share. It is a counter in the store, which the commit that starts the work draws on.

import { addressOf } from "../../util/address.ts";
import { timeOf } from "../../util/errors.ts";
import { periodAt } from "../../util/time.ts";
import type { Call } from "../state/call.ts";
import { isInDoubt } from "../state/call.ts";
import { familyOf } from "../state/claim.ts";
import type { CounterChange } from "../state/counter.ts";
import { keepsReservation } from "../state/reservations.ts";
import type { ControlState } from "../state/run.ts";
import type { ModelPlan } from "./action.ts";
import type { Quota } from "./program.ts";
import { Block, type Session } from "./session.ts";

/** How much of a quota something needs, before it is known in which period that falls. */
export type Amount = { readonly quota: Quota; readonly amount: number };

/** What one commit must add to one counter. `until` is when its period ends. */
export type Draw = Amount & { readonly counter: string; readonly until: number | undefined };

/** What a call counts for in each quota, or why it is denied. It runs users' functions, so it is used only inside a stage. */
export function amountsFor(quotas: readonly Quota[], call: Call): Amount[] | string {
  const amounts: Amount[] = [];
  // A call reserves once, whatever its attempts.
  if (isInDoubt(call) || keepsReservation(call)) return amounts;
  for (const quota of quotas) {
    if (typeof quota.count !== "function") continue;
    const amount = quota.count(call);
    if (typeof amount !== "number" || !Number.isFinite(amount) || amount < 0)
      return `Denied: the quota ${quota.name} cannot count this call, because its amount is not a number of zero or more.`;
    if (amount > quota.max)
      return `Denied: its amount of ${amount} is more than the quota ${quota.name} allows in all.`;
    if (amount > 0) amounts.push({ quota, amount });
  }
  return amounts;
}

export function amountsOfModelCall(quotas: readonly Quota[], plan: ModelPlan): Amount[] {
  return quotas.flatMap((quota) => (typeof quota.count === "string" ? { quota, amount: plan[quota.count] } : []));
}

/** A run and its ancestors may each declare the same quota. It is drawn on once, under the strictest of their terms. */
export function drawsOf({ run, now }: Session, amounts: readonly Amount[]): Draw[] {
  const draws = new Map<string, Draw>();
  for (const { quota, amount } of amounts) {
    const { name, per, every } = quota;
    const period = every && periodAt(every, now);
    const scope = per === "store" ? [] : [run.started.tenant ?? null, ...(per === "run" ? [familyOf(run)] : [])];
    const counter = JSON.stringify(["quota", scope, name, every ?? null, period?.from ?? null]);
    const other = draws.get(counter);
    const stricter = other && other.quota.max < quota.max ? other.quota : quota;
    draws.set(counter, {
      counter,
      quota: stricter,
      amount: Math.max(amount, other?.amount ?? 0),
      until: period?.until,
    });
  }
  return [...draws.values()];
}

export function changeOf(run: ControlState, { counter, amount, quota }: Draw): CounterChange {
  const erased = quota.per === "run" && { erasedWith: addressOf(run.started.tenant, familyOf(run)) };
  return { kind: "add", counter, amount, max: quota.max, ...erased };
}

export function quotaExceeded({ options }: Session, { quota, amount, until }: Draw): Block {
  const { name, per, every, max, count } = quota;
  const whose = { run: "this run and its sub-agents", tenant: "this tenant", store: "all runs" }[per];
  const next =
    amount > max
      ? "That can never fit: raise the quota, or lower maxOutputTokens."
      : `The run goes on by itself once there is room${until === undefined ? "" : `, as there will be at ${timeOf(until)}`}; or raise the quota.`;
  const needs =
    typeof count === "string" ? `The next model call may take ${amount} ${count}` : `The next call needs ${amount}`;
  const message = `${needs}, and the quota ${name} does not have that left of its ${max}${every ? ` each ${every}` : ""} for ${whose}. ${next}`;
  return new Block({ code: "QUOTA_EXCEEDED", message }, "time", {
    quota: name,
    amount,
    terms: options.quotaTerms ?? "",
    ...(until !== undefined && amount <= max && { until }),
  });
}
