// One agent's due runs in a memory store, as sorted lists.
import { byName, type InLine, isInLine, type LineTables, placeInLine } from "../embedded/line.ts";
import { dueAt, type RunRecord } from "../embedded/rules.ts";
import { byDue, type Due } from "../embedded/tables.ts";
import { sortedIndex } from "./sorted.ts";

type Entry = InLine & Due;
type Order = (a: Entry, b: Entry) => number;

export type Line = Readonly<Record<keyof typeof ORDERS, Entry[]>>;

const byTenant: Order = (a, b) => byName(a.tenant, b.tenant) || byDue(a, b);
const byTier: Order = (a, b) => a.tier - b.tier || byTenant(a, b);
const ORDERS: Readonly<Record<"leased" | "asleep" | "asleepByTenant" | "byTenant" | "byTier", Order>> = {
  leased: byDue,
  asleep: byDue,
  asleepByTenant: byTenant,
  byTenant,
  byTier,
};

export function emptyLine(): Line {
  return { leased: [], asleep: [], asleepByTenant: [], byTenant: [], byTier: [] };
}

export function moveInLine(line: Line, before: RunRecord | null, after: RunRecord | null): void {
  if (before && after && before.row.leaseUntil !== null && before.row.leaseUntil === after.row.leaseUntil) return;
  if (before) for (const [list, place] of placesOf(line, before)) list.splice(place, 1);
  if (after) for (const [list, place, entry] of placesOf(line, after)) list.splice(place, 0, entry);
}

function placesOf(line: Line, run: RunRecord): [Entry[], number, Entry][] {
  const at = dueAt(run.row);
  if (at === null) return [];
  const entry = { ...placeInLine(run), key: run.key, at };
  const names: (keyof Line)[] =
    run.row.leaseUntil !== null ? ["leased"] : isInLine(run) ? ["byTenant", "byTier"] : ["asleep", "asleepByTenant"];
  return names.map((name) => [line[name], sortedIndex(line[name], (each) => ORDERS[name](each, entry) < 0), entry]);
}

export function memoryLine(lineOf: (agent: string) => Line, join: (key: number, now: number) => void): LineTables {
  const due = (list: Entry[], now: number, limit: number): Entry[] =>
    list.slice(0, limit).filter(({ at }) => at <= now);
  function asleepFrom(agent: string, from: string, limit: number): Entry[] {
    const list = lineOf(agent).asleepByTenant;
    const place = sortedIndex(list, (each) => byName(each.tenant, from) < 0);
    return list.slice(place, place + limit);
  }
  return {
    lapsed: (agent, now, limit) => due(lineOf(agent).leased, now, limit).map(({ id }) => id),
    joinLine(agent, tenant, now, limit) {
      const asleep =
        tenant === undefined
          ? lineOf(agent).asleep
          : asleepFrom(agent, tenant, limit).filter((each) => each.tenant === tenant);
      const joining = due(asleep, now, limit);
      for (const { key } of joining) join(key, now);
      return joining.length;
    },
    firstAsleep: (agent, from) => asleepFrom(agent, from, 1)[0],
    firstTier: (agent) => lineOf(agent).byTier[0]?.tier,
    firstInLine(agent, tier, from) {
      const list = lineOf(agent)[tier === undefined ? "byTenant" : "byTier"];
      const tiersApart = (each: Entry): number => each.tier - (tier ?? each.tier);
      const found = list[sortedIndex(list, (each) => (tiersApart(each) || byName(each.tenant, from)) < 0)];
      return found && tiersApart(found) === 0 ? found : undefined;
    },
  };
}
