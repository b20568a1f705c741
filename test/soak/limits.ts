// Holds the quotas and throttles against the ledgers, and the store's counters against what happened.
import type { Store } from "../../src/index.ts";
import { tenantOf } from "../../src/util/address.ts";
import { CHARGES_AT_ONCE, REFUND_CENTS, TENANTS, type Terms, UPSERTS_A_MINUTE } from "./shop.ts";

/** A request was on its way from `from`, and took effect `at`. */
type Effect = { run: string; tool: string; from: number; at: number };
type Bill = { tenant: string | null; tokens: number };

/** What may count with no line in a ledger, by tenant: refunds that are in doubt, and model calls that were never answered. */
export type Doubts = Map<string | null, { refunds: number; tokens: number }>;

export function* passedLimits(effects: readonly Effect[], bills: readonly Bill[], terms: Terms) {
  for (const tenant of TENANTS) {
    const { refunds, tokens } = spentBy(tenant, effects, bills);
    if (refunds > terms.refunds) yield `quota passed: ${tenant} refunded ${refunds} cents`;
    if (tokens > terms.tokens) yield `quota passed: ${tenant} used ${tokens} tokens`;
    const charges = effects.filter(({ run, tool }) => tool === "charge" && tenantOf(run) === tenant);
    const most = mostAtOnce(charges.map(({ from, at }) => [from, at]));
    if (most > CHARGES_AT_ONCE) yield `throttle passed: ${tenant} had ${most} charges at once`;
  }
  const most = mostAtOnce(effects.filter(({ tool }) => tool === "upsert").map(({ at }) => [at, at + 60_000]));
  if (most > UPSERTS_A_MINUTE) yield `throttle passed: ${most} upserts in a minute`;
}

/** For a store at rest, where the permits of dead workers have had time to lapse. */
export async function* leaks(store: Store, effects: readonly Effect[], bills: readonly Bill[], doubts: Doubts) {
  const used = async (...name: unknown[]) => (await store.counters([JSON.stringify(name)])).counters[0].used;
  for (const tenant of TENANTS) {
    for (const [quota, spent] of Object.entries(spentBy(tenant, effects, bills))) {
      const [counted, doubt] = [await used("quota", [tenant], quota, null, null), doubts.get(tenant)?.[quota] ?? 0];
      if (counted < spent || counted > spent + doubt)
        yield `leaked amount: ${quota} of ${tenant} is at ${counted}, where ${spent} happened and ${doubt} is in doubt`;
    }
    const permits = await used("throttle", [tenant], "charge", "concurrent");
    if (permits > 0) yield `leaked permit: ${tenant} holds ${permits}`;
  }
}

function spentBy(tenant: string | null, effects: readonly Effect[], bills: readonly Bill[]) {
  return {
    refunds: REFUND_CENTS * effects.filter(({ run, tool }) => tool === "refund" && tenantOf(run) === tenant).length,
    tokens: bills.reduce((sum, bill) => sum + (bill.tenant === tenant ? bill.tokens : 0), 0),
  };
}

function mostAtOnce(spans: readonly number[][]) {
  const edges = spans.flatMap(([from, to]) => [
    [from, 1],
    [to, -1],
  ]);
  let [open, most] = [0, 0];
  for (const [, change] of edges.sort((a, b) => a[0] - b[0] || a[1] - b[1])) {
    open += change;
    most = Math.max(most, open);
  }
  return most;
}
