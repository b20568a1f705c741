import type { Store } from "../../../src/index.ts";
import { idOf, tenantOf } from "../../../src/util/address.ts";
import { START, type World } from "../world.ts";
import { MINUTE_MS, type Reading, TENANTS, THROTTLES, type Tool } from "./terms.ts";

/** Reads the counters by their stored names. It takes no simulated time, so they are all of one moment. */
export async function readCounters(world: World, store: Store, families: readonly string[]) {
  const sumOf = async (...names: unknown[][]) => {
    const { counters } = await store.counters(names.map((name) => JSON.stringify(name)));
    return counters.reduce((sum, { used }) => sum + used, 0);
  };
  const minutes = Array.from({ length: Math.floor(world.time / MINUTE_MS) + 2 }, (_, at) => START + at * MINUTE_MS);
  const amounts: Reading["amounts"][number][] = [
    { quota: "minute", of: null, used: await sumOf(...minutes.map((from) => ["quota", [], "minute", "minute", from])) },
  ];
  const permits: Reading["permits"][number][] = [];
  for (const tenant of TENANTS) {
    for (const quota of ["cents", "tokens"] as const)
      amounts.push({ quota, of: tenant, used: await sumOf(["quota", [tenant], quota, null, null]) });
    for (const [tool, { per, ...bound }] of Object.entries(THROTTLES)) {
      if (per === "store" && tenant !== null) continue;
      const name = ["throttle", per === "store" ? [] : [tenant], tool, ...Object.keys(bound)];
      permits.push({ tool: tool as Tool, tenant, used: await sumOf(name) });
    }
  }
  for (const of of families)
    amounts.push({ quota: "family", of, used: await sumOf(["quota", [tenantOf(of), idOf(of)], "family", null, null]) });
  return { amounts, permits };
}
