import type { KeptPermit } from "../counters.ts";
import type { CounterRow, CounterTables } from "../embedded/counters.ts";
import { sortedIndex } from "./sorted.ts";

export type CounterData = {
  readonly counters: Map<string, CounterRow>;
  /** By counter. `lapsing` is in the order that they lapse. */
  readonly permits: Map<string, { readonly byName: Map<string, KeptPermit>; readonly lapsing: KeptPermit[] }>;
};

export function memoryCounters(data: CounterData): CounterTables {
  const lapsingOf = (counter: string): KeptPermit[] => data.permits.get(counter)?.lapsing ?? [];
  const lapsedOf = (counter: string, now: number): number =>
    sortedIndex(lapsingOf(counter), ({ until }) => until <= now);
  const placeFor = ({ counter, permit, until }: KeptPermit): number =>
    sortedIndex(lapsingOf(counter), (each) => each.until < until || (each.until === until && each.permit < permit));

  function drop(counter: string, from: number, count: number): number {
    for (const { permit } of lapsingOf(counter).splice(from, count)) data.permits.get(counter)?.byName.delete(permit);
    if (lapsingOf(counter).length === 0) data.permits.delete(counter);
    return count;
  }

  function dropPermit(counter: string, permit: string): void {
    const kept = data.permits.get(counter)?.byName.get(permit);
    if (kept) drop(counter, placeFor(kept), 1);
  }

  return {
    counter: (name) => data.counters.get(name),
    setCounter: (row) => void data.counters.set(row.name, row),
    dropCounter: (name) => void data.counters.delete(name),
    countersAfter: (after, limit) =>
      [...data.counters.values()]
        .filter(({ name }) => name > after)
        .sort((a, b) => (a.name < b.name ? -1 : 1))
        .slice(0, limit),
    listCounters: ({ from, to, endings, limit }) =>
      [...data.counters.values()]
        .filter(
          ({ name, erasedWith }) =>
            erasedWith === null && name >= from && name < to && endings.some((end) => name.endsWith(end)),
        )
        .sort((a, b) => (a.name < b.name ? -1 : 1))
        .slice(0, limit),

    permit: (counter, permit) => data.permits.get(counter)?.byName.get(permit)?.until,
    setPermit(permit) {
      dropPermit(permit.counter, permit.permit);
      const kept = data.permits.get(permit.counter) ?? { byName: new Map(), lapsing: [] as KeptPermit[] };
      data.permits.set(permit.counter, kept);
      kept.byName.set(permit.permit, permit);
      kept.lapsing.splice(placeFor(permit), 0, permit);
    },
    dropPermit,
    lapses(counter, now) {
      const lapsed = lapsedOf(counter, now);
      return { lapsed, next: lapsingOf(counter)[lapsed]?.until ?? null };
    },
    dropLapsed: (counter, now) => drop(counter, 0, lapsedOf(counter, now)),
    withLapsed(now, limit) {
      // Each call looks at the next few counters, and sends them to the back.
      const next: string[] = [];
      const count = Math.min(limit, data.permits.size);
      for (const [counter, kept] of data.permits) {
        data.permits.delete(counter);
        data.permits.set(counter, kept);
        if (next.push(counter) === count) break;
      }
      return next.filter((counter) => lapsedOf(counter, now) > 0);
    },
    permitsAfter: (counter, permit, limit) =>
      [...data.permits.values()]
        .flatMap(({ lapsing }) => lapsing)
        .filter((each) => each.counter > counter || (each.counter === counter && each.permit > permit))
        .sort((a, b) => ((a.counter === b.counter ? a.permit < b.permit : a.counter < b.counter) ? -1 : 1))
        .slice(0, limit),
  };
}

export function eraseCounters(data: CounterData, runId: string): void {
  for (const { name, erasedWith } of data.counters.values()) {
    if (erasedWith !== runId) continue;
    data.counters.delete(name);
    data.permits.delete(name);
  }
}
