import { idleStatusOf } from "../../core/state/idle-status.ts";
import { applyItem } from "../../core/state/inbox-item.ts";
import type { Item } from "../../journal/inbox.ts";
import type { Store } from "../../stores/store.ts";
import { ended, gone, moved } from "../errors.ts";
import type { Leases } from "../fleet/leases.ts";
import type { IntactRun } from "../io/load-run.ts";
import { intact, type LoadedRun } from "../io/load-run.ts";
import type { StoreClient } from "../io/store-client.ts";
import { type Run, viewOf } from "../queries/run-view.ts";

export type InboxDeps = { readonly store: StoreClient; readonly leases: Leases };

/** Throws unless the run can still be spoken to. */
export function writable(stored: LoadedRun): IntactRun {
  if (stored.row.sealed) throw moved();
  return intact(stored);
}

/** Puts an item in a run's inbox, and gives the run as it then stands. Undefined if the key was already used. */
export async function post(deps: InboxDeps, stored: IntactRun, key: string, item: Item): Promise<Run | undefined> {
  const { run, row, now } = stored;
  applyItem(run, item);
  const answer = await deps.store.post(row.id, key, item, idleStatusOf(run, now).status === "ready");
  if (!wasPosted(row.id, answer)) return undefined;
  // A holder in this process hears at once. Any other hears from a hint, a commit or a heartbeat.
  await deps.leases.look(deps.store.addressOf(row.id)).catch(() => {});
  return viewOf(stored);
}

/** False if the key was already used. Throws if the run could not take the item. */
export function wasPosted(id: string, answer: Awaited<ReturnType<Store["post"]>>): boolean {
  if (answer === "duplicate") return false;
  if (answer === "ended") throw ended(id);
  if (answer === "sealed") throw moved();
  if (answer !== "posted") throw gone(id, answer);
  return true;
}
