import { isMoving } from "../../stores/state.ts";
import type { StoreState } from "../../stores/store.ts";
import { KeelsonError } from "../../util/errors.ts";
import { keyMissing } from "../../util/sealed.ts";
import type { Log } from "../log.ts";

/**
 * The store's state, from the answers that carry it. Each answer that gives a lease does, and a change of the secret fences
 * every lease. So whoever holds a run has the secret that is in force.
 */
export class KnownState {
  latest: StoreState | undefined;
  private readonly log: Log;

  constructor(log: Log) {
    this.log = log;
  }

  async sample<T>(call: () => Promise<T>): Promise<T> {
    const before = this.latest;
    const answer = await call();
    const state = (answer as { readonly state?: StoreState } | undefined)?.state;
    // The envelope takes the keyring out, so only a runtime without keys sees one.
    if (state?.keyring) throw keyMissing();
    // Answers that overlap may come in any order. One that overlaps no other is the latest, even if a restore took it back.
    if (!state || (this.latest && this.latest !== before && state.version < this.latest.version)) return answer;
    const { restored } = state;
    if (restored && restored.at !== this.latest?.restored?.at) {
      const message =
        `The store may have lost recent history: ${restored.cause}. Until you run keelson confirm-restore, each live run ` +
        "and each new one asks reconcile or a person before it writes.";
      this.log({ level: "error", event: "store.restored", at: restored.at, message });
    }
    this.latest = state;
    return answer;
  }
}

/** Throws if the store is closed for a move that has not finished. */
export function expectNotMoving(state: StoreState): void {
  if (!isMoving(state)) return;
  throw new KeelsonError(
    "STORE_MOVING",
    `A move ${state.movedTo ? "out of" : "into"} this store has not finished. Wait for it, or repeat it if it was cut short.`,
  );
}

export function expectOpen(state: StoreState): void {
  if (!state.movedTo) expectNotMoving(state);
  else
    throw new KeelsonError(
      "STORE_MOVED",
      "This store has moved, and takes no more runs. Use the store that it moved to.",
    );
}
