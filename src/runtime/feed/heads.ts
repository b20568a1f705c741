import type { RunHead } from "../../stores/store.ts";
import { type Clock, giveWay } from "../../util/clock.ts";
import type { StoreConnection } from "../io/store-connection.ts";

const MOST_IDS = 1_000;

/** Asks the store for the heads of runs, by address, in batches and on one connection, however many callers want them. */
export class Heads {
  private readonly store: StoreConnection;
  private readonly clock: Clock;
  private readonly asked = new Map<string, PromiseWithResolvers<RunHead | undefined>>();
  private asking = false;

  constructor(store: StoreConnection, clock: Clock) {
    this.store = store;
    this.clock = clock;
  }

  /** From a read that begins after this call. Undefined if the run is gone. */
  of(address: string): Promise<RunHead | undefined> {
    const answer = this.asked.get(address) ?? Promise.withResolvers();
    this.asked.set(address, answer);
    if (!this.asking) void this.ask();
    return answer.promise;
  }

  private async ask(): Promise<void> {
    this.asking = true;
    while (this.asked.size > 0) {
      await giveWay(this.clock);
      const batch = [...this.asked].slice(0, MOST_IDS);
      const ids = batch.map(([id]) => id);
      for (const id of ids) this.asked.delete(id);
      try {
        const heads = new Map((await this.store.persist(() => this.store.heads(ids))).map((head) => [head.id, head]));
        for (const [id, { resolve }] of batch) resolve(heads.get(id));
      } catch (thrown) {
        for (const [, { reject }] of batch) reject(thrown);
      }
    }
    this.asking = false;
  }
}
