import type { DeltaTables } from "../embedded/deltas.ts";
import type { SentDelta } from "../store.ts";

export type Watches = Map<string, { readonly until: number; readonly deltas: SentDelta[] }>;

export function memoryDeltas(data: { readonly watches: Watches }): DeltaTables {
  return {
    writeUnflushed: async (work) => work(),
    watchOf(id) {
      const watch = data.watches.get(id);
      const last = watch?.deltas.at(-1);
      return watch && { until: watch.until, digest: last?.digest ?? null, end: last?.end ?? 0 };
    },
    setWatch: (id, until) => void data.watches.set(id, { until, deltas: data.watches.get(id)?.deltas ?? [] }),
    lapsedWatches: (now) => [...data.watches].flatMap(([id, { until }]) => (until <= now ? id : [])),
    dropWatch: (id) => void data.watches.delete(id),
    addDelta: (delta) => void data.watches.get(delta.id)?.deltas.push({ ...delta }),
    deltasAfter({ id, offset }) {
      const deltas = data.watches.get(id)?.deltas ?? [];
      return deltas.slice(deltas.findLastIndex(({ end }) => end <= offset) + 1);
    },
  };
}
