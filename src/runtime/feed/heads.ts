import type { RunHead } from "../../stores/store.ts";
import { type Clock, giveWay } from "../../util/clock.ts";
import type { StoreClient } from "../io/store-client.ts";

const MOST_IDS = 1_000;

/** Asks the store for the heads of runs, in batches and on one connection, however many callers want them. */
export class Heads {
  private readonly store: StoreClient;
  private readonly clock: Clock;
  private readonly asked = new Map<string, PromiseWithResolvers<RunHead | undefined>>();
  private asking = false;

  constructor(store: StoreClient, clock: Clock) {
    this.store = store;
    this.clock = clock;
  }

  /** From a read that begins after this call. Undefined if the run is gone. */
  of(id: string): Promise<RunHead | undefined> {
    const answer = this.asked.get(id) ?? Promise.withResolvers();
    this.asked.set(id, answer);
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
