import { type Every, PERIODS, periodAt } from "../../util/time.ts";
import type { StoreClient } from "../io/store-client.ts";

/** A quota in its current period. `max` is as it was at the latest draw, and null if that was in another store. */
export type QuotaUse = {
  readonly name: string;
  readonly per: "tenant" | "store";
  readonly tenant: string | null;
  readonly every: Every | null;
  readonly until: number | null;
  readonly used: number;
  readonly max: number | null;
};

/** As `drawsOf` names a counter. */
type Name = [kind: "quota", scope: (string | null)[], name: string, every: Every | null];

const MOST = 100_000;

/** The shared quotas that have been drawn on. A tenant gets only its own, since one per store tells of the others. */
export async function quotaUses(store: StoreClient): Promise<QuotaUse[]> {
  // Periods go by the store's clock.
  const { now } = await store.counters([]);
  const start = JSON.stringify(store.tenant === null ? ["quota"] : ["quota", [store.tenant]]).slice(0, -1);
  const periods = [[null, null], ...PERIODS.map((every) => [every, periodAt(every, now).from])];
  const endings = periods.map((period) => `,${JSON.stringify(period).slice(1)}`);
  // A hyphen is the character after a comma.
  const counters = await store.listCounters({ from: `${start},`, to: `${start}-`, endings, limit: MOST });
  return counters.flatMap(({ name: counter, used, max }) => {
    const [, scope, name, every]: Name = JSON.parse(counter);
    if (scope.length > 1) return [];
    const until = every && periodAt(every, now).until;
    return { name, per: scope.length === 0 ? "store" : "tenant", tenant: scope[0] ?? null, every, until, used, max };
  });
}
