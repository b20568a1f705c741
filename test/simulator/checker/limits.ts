// Quotas and throttles, held against what the bank and the model provider wrote down.
import { tenantOf } from "../../../src/util/address.ts";
import { SETTLE_MS } from "../outside.ts";
import { CENTS_A_MINUTE, MINUTE_MS, type Order, type Plan, type Tenant, THROTTLES } from "../tenants/terms.ts";
import { START } from "../world.ts";
import { type FactOf, must, type Rule } from "./books.ts";

/** How long after its deadline a frozen worker may still report that an attempt has ended. */
const LATE_MS = 30_000;

const centsOf = (orders: readonly Order[]) => orders.reduce((sum, { cents }) => sum + cents, 0);
const deedOf = ({ tenant, op }: Order) => `${tenant} ${op}`;
const add = <Key>(sums: Map<Key, number>, key: Key, more: number) => sums.set(key, (sums.get(key) ?? 0) + more);
const shareThrottle = (a: Pick<Order, "tool" | "tenant">, b: Pick<Order, "tool" | "tenant">) =>
  a.tool === b.tool && (THROTTLES[a.tool].per === "store" || a.tenant === b.tenant);

/** A plan is only ever raised, so the latest is the bound. */
export function withinQuotas(): Rule {
  const [plans, tokens] = [new Map<Tenant, Plan>(), new Map<Tenant, number>()];
  const proposedAt = new Map<string, number>();
  const paid: Order[] = [];
  const within = (used: number, max: number, what: string) =>
    must(used <= max, () => `the ledger has ${used} ${what}, and the quota is ${max}`);
  return {
    name: "Quota",
    fact(fact) {
      if (fact.kind === "plan") plans.set(fact.tenant, fact.plan);
      if (fact.kind !== "billed" && fact.kind !== "paid") return;
      const { tenant, time } = fact;
      const plan = plans.get(tenant) as Plan;
      if (fact.kind === "billed") {
        for (const call of fact.calls) proposedAt.set(deedOf(call), proposedAt.get(deedOf(call)) ?? time);
        return within(add(tokens, tenant, fact.tokens).get(tenant) as number, plan.tokens, `tokens for ${tenant}`);
      }
      paid.push(fact);
      within(centsOf(paid.filter((each) => each.tenant === tenant)), plan.cents, `cents for ${tenant}`);
      within(centsOf(paid.filter(({ family }) => family === fact.family)), plan.family, `cents for ${fact.family}`);
      // A write counts in the minute of its reservation, which lies between its proposal and its effect.
      for (let minutes = 1, from = time - (time % MINUTE_MS); from >= 0; minutes++, from -= MINUTE_MS) {
        const since = paid.filter((each) => (proposedAt.get(deedOf(each)) as number) >= from);
        within(centsOf(since), minutes * CENTS_A_MINUTE, `cents in ${minutes} minutes`);
      }
    },
  };
}

export function withinThrottles(): Rule {
  /** When the receiver last had to do with each request. */
  const requests = new Map<number, FactOf<"opened"> & { closedAt?: number }>();
  return {
    name: "Throttle",
    fact(fact) {
      if (fact.kind === "closed") (requests.get(fact.n) as { closedAt?: number }).closedAt ??= fact.time;
      if (fact.kind !== "opened") return;
      requests.set(fact.n, { ...fact });
      const { concurrent, perMinute } = THROTTLES[fact.tool];
      const from = fact.time - (perMinute ? MINUTE_MS : 0);
      const { length } = [...requests.values()].filter(
        (each) => shareThrottle(each, fact) && (each.closedAt ?? Infinity) > from,
      );
      must(
        length <= (concurrent ?? perMinute),
        () => `${fact.tool} had ${length} calls ${perMinute ? "in a minute" : "at once"}`,
      );
    },
  };
}

/**
 * A quota's counter is never below what happened, and above it only by what may be in doubt: the unpaid calls of runs that
 * have not completed, and the model calls whose answers were not stored.
 */
export function noAmountLeaks(): Rule {
  const [paid, proposed]: Order[][] = [[], []];
  const [billed, unanswered] = [new Map<Tenant, number>(), new Map<Tenant, number>()];
  const reserved = new Map<string, number>();
  return {
    name: "Leak",
    fact(fact) {
      if (fact.kind === "paid") paid.push(fact);
      if (fact.kind === "billed") {
        proposed.push(...fact.calls);
        add(billed, fact.tenant, fact.tokens);
      }
      // A worker may die between storing a request and sending it, which the provider never sees.
      for (const entry of fact.kind === "commit" ? fact.commit.entries : []) {
        const { run } = fact as FactOf<"commit">;
        if (entry.kind === "request") reserved.set(run, entry.tokens);
        if (entry.kind === "request" || entry.kind === "unanswered") add(unanswered, tenantOf(run), entry.tokens);
        if (entry.kind === "proposal" || entry.kind === "unanswered")
          add(unanswered, tenantOf(run), -(reserved.get(run) as number));
      }
      if (fact.kind !== "reading") return;
      const done = new Set(paid.map(deedOf));
      const open = proposed.filter((call) => fact.unfinished.includes(call.family) && !done.has(deedOf(call)));
      for (const { quota, of, used } of fact.amounts) {
        const counts = (order: Order) => quota === "minute" || order[quota === "family" ? "family" : "tenant"] === of;
        const [least = 0, doubt = 0] =
          quota === "tokens"
            ? [billed.get(of), unanswered.get(of)]
            : [centsOf(paid.filter(counts)), centsOf(open.filter(counts))];
        must(
          used >= least && used <= least + doubt,
          () => `the counter ${quota} of ${of} is at ${used}, where ${least} happened and ${doubt} may be in doubt`,
        );
      }
    },
  };
}

/** A permit is held only for an attempt whose answer is not stored and that could still land, and then for its minute. */
export function noPermitLeaks(): Rule {
  const attempts: { tool: string; tenant: Tenant; place: string; until: number }[] = [];
  return {
    name: "Leak",
    fact(fact) {
      for (const entry of fact.kind === "commit" ? fact.commit.entries : []) {
        const { run } = fact as FactOf<"commit">;
        if (entry.kind === "intent" && !entry.child) {
          const until = entry.deadline - START + SETTLE_MS;
          attempts.push({ tool: entry.tool, tenant: tenantOf(run), place: `${run} ${entry.call}`, until });
        }
        if (entry.kind !== "observed" || entry.source || entry.childUsage) continue;
        const attempt = attempts.findLast(({ place }) => place === `${run} ${entry.call}`);
        // Its minute is counted from its worker's reckoning of the time, which errs on the late side.
        if (attempt && !THROTTLES[attempt.tool].perMinute) attempt.until = 0;
      }
      for (const permit of fact.kind === "reading" ? fact.permits : []) {
        const { tool, used } = permit;
        const from = fact.time - (THROTTLES[tool].perMinute ? MINUTE_MS + LATE_MS : 0);
        const { length } = attempts.filter((each) => shareThrottle(each, permit) && each.until > from);
        must(used <= length, () => `${used} permits of ${tool} are held, for ${length} attempts`);
      }
    },
  };
}
