import { hasEnded } from "../../core/state/status.ts";
import type { Row } from "../io/row.ts";
import type { StoreClient } from "../io/store-client.ts";

/** Releases a claimed run that has not been loaded, and leaves it due after `delayMs`. Never rejects. */
export async function giveBack(store: StoreClient, row: Row, delayMs: number): Promise<void> {
  const { head, quarantine } = row;
  const status = hasEnded(row.status) ? row.status : "ready";
  const release = { status, wakeAt: store.time.earliest() + delayMs, onCode: false, quarantine } as const;
  // The store client logs a failure, and the lease then lapses.
  await store
    .of(row.tenant)
    .release(row, head, release)
    .catch(() => {});
}
