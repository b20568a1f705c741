import type { DeltaPlace, SentDelta, Store } from "../store.ts";
import type { Tables } from "./tables.ts";

/** Someone wants the run's deltas until this time. Those that are kept are of the reply `digest`, up to `end`. */
export type Watch = { readonly until: number; readonly digest: string | null; readonly end: number };

export interface DeltaTables {
  /** A transaction that need not outlast a power cut, and so waits for no flush. */
  writeUnflushed<T>(work: () => T): Promise<T>;
  watchOf(id: string): Watch | undefined;
  setWatch(id: string, until: number): void;
  lapsedWatches(now: number): string[];
  /** Its deltas go with it. */
  dropWatch(id: string): void;
  /** After the others of its run, which is watched. */
  addDelta(delta: SentDelta): void;
  /** Those of the run that end after the offset, in order. */
  deltasAfter(place: DeltaPlace): SentDelta[];
}

/** Both look before they write, so that a call which changes nothing takes no lock. */
export function deltaCalls(tables: Tables, now: () => number): Pick<Store, "sendDeltas" | "readDeltas"> {
  const isWatched = ({ id }: DeltaPlace, past: number): boolean => (tables.watchOf(id)?.until ?? 0) > past;

  function sendOne(delta: SentDelta): number | null {
    const { id, digest, offset, end } = delta;
    const watch = tables.watchOf(id);
    if (!watch || watch.until <= now()) return null;
    const run = tables.find(id);
    if (typeof run === "string" || run.row.head.digest !== digest) return null;
    const kept = watch.digest === digest ? watch.end : 0;
    if (offset !== kept || end === offset) return kept;
    if (offset === 0) {
      tables.dropWatch(id);
      tables.setWatch(id, watch.until);
    }
    tables.addDelta(delta);
    return end;
  }

  return {
    sendDeltas: async (deltas) =>
      (await tables.read(() => {
        const at = now();
        return deltas.some((delta) => delta.end > delta.offset && isWatched(delta, at))
          ? undefined
          : deltas.map((delta) => sendOne({ ...delta, end: delta.offset }));
      })) ?? tables.writeUnflushed(() => deltas.map(sendOne)),

    async readDeltas(places, watchMs) {
      const exists = ({ id }: DeltaPlace): boolean => typeof tables.find(id) !== "string";
      const { found, lapsing } = await tables.read(() => {
        const found: SentDelta[] = [];
        const lapsing: DeltaPlace[] = [];
        for (const place of places) {
          const watch = tables.watchOf(place.id);
          if ((watch?.until ?? 0) <= now() + watchMs / 2) lapsing.push(place);
          if (watch?.digest !== place.digest || watch.end <= place.offset) continue;
          for (const delta of tables.deltasAfter(place)) found.push(delta);
        }
        return { found, lapsing: lapsing.length > 0 && tables.state().readOnly ? [] : lapsing };
      });
      if (lapsing.length > 0) {
        await tables.writeUnflushed(() => {
          for (const { id } of lapsing.filter(exists)) tables.setWatch(id, now() + watchMs);
        });
      }
      return found;
    },
  };
}

export function sweepWatches(tables: DeltaTables, now: number): void {
  for (const id of tables.lapsedWatches(now)) tables.dropWatch(id);
}
