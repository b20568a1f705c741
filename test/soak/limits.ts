// Holds the quotas and throttles against the ledgers, and the store's counters against what happened.
import type { Store } from "../../src/index.ts";
import { tenantOf } from "../../src/util/address.ts";
import { CHARGES_AT_ONCE, REFUND_CENTS, TENANTS, type Terms, UPSERTS_A_MINUTE } from "./shop.ts";

/** A request was on its way from `from`, and took effect `at`. What is `old` came from 0.1.0, which had no limits. */
type Effect = { run: string; tool: string; grant: string; from: number; at: number; old?: boolean };
type Bill = { tenant: string | null; tokens: number; old?: boolean };

const OWNERS = [null, ...TENANTS];

/** How far each tenant's counters may be from the ledgers, as the journals account for it. */
export class Margins {
  /** Of the Intents that a failover lost. Their permits went with them. */
  readonly lostGrants = new Set<string>();
  private readonly all = new Map(
    OWNERS.map((tenant) => [tenant, { refunds: { doubted: 0, lost: 0 }, tokens: { doubted: 0, lost: 0 } }]),
  );

  /** What is `doubted` may count with no line in a ledger. What a failover `lost` may have a line, and not count. */
  of(tenant: string | null) {
    return this.all.get(tenant);
  }
}

export function* passedLimits(effects: readonly Effect[], bills: readonly Bill[], terms: Terms, margins: Margins) {
  const throttled = effects.filter(({ old, grant }) => !old && !margins.lostGrants.has(grant));
  for (const tenant of OWNERS) {
    for (const [quota, spent] of Object.entries(spentBy(tenant, effects, bills)))
      if (spent > terms[quota] + margins.of(tenant)[quota].lost)
        yield `quota passed: ${quota} of ${tenant} is ${spent}`;
    const charges = throttled.filter(({ run, tool }) => tool === "charge" && tenantOf(run) === tenant);
    const most = mostAtOnce(charges.map(({ from, at }) => [from, at]));
    if (most > CHARGES_AT_ONCE) yield `throttle passed: ${tenant} had ${most} charges at once`;
  }
  const most = mostAtOnce(throttled.filter(({ tool }) => tool === "upsert").map(({ at }) => [at, at + 60_000]));
  if (most > UPSERTS_A_MINUTE) yield `throttle passed: ${most} upserts in a minute`;
}

/** For a store at rest, where the permits of dead workers have had time to lapse. */
export async function* leaks(store: Store, effects: readonly Effect[], bills: readonly Bill[], margins: Margins) {
  const used = async (...name: unknown[]) => (await store.counters([JSON.stringify(name)])).counters[0].used;
  for (const tenant of OWNERS) {
    for (const [quota, spent] of Object.entries(spentBy(tenant, effects, bills))) {
      const [counted, { doubted, lost }] = [
        await used("quota", [tenant], quota, null, null),
        margins.of(tenant)[quota],
      ];
      if (counted < spent - lost || counted > spent + doubted)
        yield `leaked amount: ${quota} of ${tenant} is at ${counted}, where ${spent} happened, ${doubted} is in doubt and ${lost} was lost`;
    }
    const permits = await used("throttle", [tenant], "charge", "concurrent");
    if (permits > 0) yield `leaked permit: ${tenant} holds ${permits}`;
  }
}

function spentBy(tenant: string | null, effects: readonly Effect[], bills: readonly Bill[]) {
  const refunds = effects.filter(({ run, tool, old }) => !old && tool === "refund" && tenantOf(run) === tenant);
  return {
    refunds: REFUND_CENTS * refunds.length,
    tokens: bills.reduce((sum, bill) => sum + (!bill.old && bill.tenant === tenant ? bill.tokens : 0), 0),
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
