import { randomBytes } from "node:crypto";
import { systemClock } from "../../util/clock.ts";
import { embeddedStore } from "../embedded/store.ts";
import type { ClockOption } from "../open.ts";
import { checkStoreOptions } from "../options.ts";
import { newState } from "../state.ts";
import type { Store } from "../store.ts";
import { type Data, memoryTables } from "./tables.ts";

export type MemoryOptions = ClockOption & {
  /** What identities and idempotency keys are derived from. Random unless it is given. */
  readonly secret?: string;
};

/**
 * A store that lasts as long as this object, for tests and simulations. Under a given clock and secret it is deterministic.
 * Closing it keeps its runs, so that one runtime after another can use it.
 */
export function memoryStore(options: MemoryOptions = {}): Store {
  checkStoreOptions("memoryStore", options);
  return restorableStore(options).store;
}

export type RestorableStore = {
  readonly store: Store;
  /**
   * Copies the store, and gives a function that puts the copy back, as often as it is called. Told whether the lost
   * history ended quietly, the store notices at its next write, as SQLite does. Otherwise it cannot tell.
   */
  backUp(): (noticed?: { readonly quiet: boolean }) => void;
};

/** A memory store that can lose what it has acknowledged. It is for Keelson's own testing tools. */
export function restorableStore({ clock = systemClock, secret = random() }: MemoryOptions = {}): RestorableStore {
  const state = newState(random(), secret);
  const data: Data = {
    state,
    keys: new Map(),
    runs: [null],
    agents: new Map(),
    children: new Map(),
    waiting: new Map(),
    records: new Map(),
    writes: [],
    counters: new Map(),
    permits: new Map(),
    usage: new Map(),
    schedules: [],
    schedulesDue: new Map(),
    shared: new Map(),
    watches: new Map(),
    loss: undefined,
  };
  return {
    store: embeddedStore(memoryTables(data, clock), clock),
    backUp() {
      const copy = structuredClone(data);
      return (noticed) => {
        Object.assign(data, structuredClone(copy), { loss: noticed && { ...noticed, cause: "it was rolled back" } });
      };
    },
  };
}

function random(): string {
  return randomBytes(32).toString("hex");
}
