import { isProgress } from "../../core/state/fold.ts";
import type { Clock } from "../../util/clock.ts";
import type { Row } from "../io/row.ts";
import { diesLoading } from "../io/row.ts";
import type { StoreClient } from "../io/store-client.ts";
import type { RunEvent } from "../queries/events.ts";
import { giveBack } from "./give-back.ts";

/** One dead worker is ordinary. After two, a run is isolated, before its calls use the last of their three attempts. */
const DEATHS = 2;
const PUT_OFF_MS = 100;

type Deps = { readonly store: StoreClient; readonly clock: Clock };

export type Trial = {
  readonly row: Row;
  readonly onEvent: (event: RunEvent) => void;
  readonly end: () => void;
};

/** Whether workers keep dying while they hold this run. It may be the cause, or only have been beside the cause. */
export function isSuspect(row: Row): boolean {
  return row.recoveries >= DEATHS && !diesLoading(row);
}

/**
 * The runs of a dead worker lapse together, and would be claimed together. If one of them kills workers, the rest would
 * die with it each time, until all were blocked. So a worker tries such runs one at a time.
 */
export class CrashIsolation {
  private readonly deps: Deps;
  private current: Trial | undefined;

  constructor(deps: Deps) {
    this.deps = deps;
  }

  /** Picks one run to drive, unless a trial is under way. The others are released first, so a crash is not blamed on them. */
  async tryOne(claimed: readonly Row[]): Promise<Trial | undefined> {
    const row = this.current ? undefined : claimed[0];
    const others = claimed.filter((other) => other !== row);
    await Promise.all(others.map((other) => giveBack(this.deps.store, other, PUT_OFF_MS)));
    return row && this.begin(row);
  }

  /** A trial ends once the run has made progress, or its worker has outlived a lease. */
  private begin(row: Row): Trial {
    const end = (): void => {
      cancelTimer();
      if (this.current === trial) this.current = undefined;
    };
    const cancelTimer = this.deps.clock.after(this.deps.store.leaseMs, end);
    const trial: Trial = { row, end, onEvent: (event) => event.kind !== "delta" && isProgress(event) && end() };
    this.current = trial;
    return trial;
  }
}
