// Releases a run that cannot be driven. It is blocked, unless it cannot be loaded and has been cancelled.

import { hasEnded, LIVE } from "../../core/state/status.ts";
import type { Head } from "../../journal/commit.ts";
import type { Release } from "../../stores/store.ts";
import type { Reason } from "../../util/errors.ts";
import type { HeldLease } from "../fleet/held-lease.ts";
import { listRows } from "../io/load-row.ts";
import { isCancelledUnread } from "../io/row.ts";
import type { StoreClient } from "../io/store-client.ts";
import { PARENT_CANCELLED } from "./children.ts";
import { type Notifier, withNotices } from "./notices.ts";

/** How long a run in a newer format is left before this release looks at it again. */
const NEWER_FORMAT_MS = 60_000;

const CANCELLED_UNREAD =
  "It may have a write in doubt, so check the systems that it writes to. It will send nothing more.";

export async function quarantine(
  { store, notifier }: { readonly store: StoreClient; readonly notifier: Notifier },
  lease: HeldLease,
  head: Head,
  reason: Reason,
  explicit: boolean,
): Promise<void> {
  const { id, row } = lease;
  const leave = async (left: Release): Promise<void> => {
    // A run that is due again at once may well go on.
    const notices = left.wakeAt === now ? undefined : notifier.noticesOfUnread(lease, left, now);
    const { kind } = await store.release(lease, head, withNotices(left, notices));
    if (notices && kind === "stored") await notifier.deliver(lease, head, notices, left.wakeAt);
  };
  const nudge = async (run: string | null): Promise<unknown> =>
    run !== null && store.post(run, `unread:${id}`, { kind: "nudge" }, run !== id);
  const now = store.time.earliest();

  if (isCancelledUnread(row)) {
    await nudge(row.parent);
    await leave({ status: "cancelled", wakeAt: null, onCode: false, quarantine: row.quarantine });
    return;
  }
  // Other code may get past any other fault, and then end the run in its journal.
  const lasting = reason.code === "JOURNAL_DAMAGED" || reason.code === "RECOVERY_LOOP";
  // Whoever resumes a run is trying to repair it, and may try again.
  const cancellable = lasting && !explicit && !hasEnded(row.status);
  if (cancellable && (await store.wasPosted(id, "cancel"))) {
    // Whoever posted the cancel may not have reached the children, and this run will never tend them again.
    for await (const child of listRows(store, { parent: id, status: LIVE }))
      await store.post(child.id, "cancel", PARENT_CANCELLED, true);
    const cause = reason.code === "RECOVERY_LOOP" ? "it killed its workers" : "its journal is damaged";
    const message = `Run ${id} was cancelled unread, because ${cause}. ${CANCELLED_UNREAD}`;
    // It stays due, in case this process dies before the parent has heard.
    const wakeAt = row.parent === null ? null : now + store.leaseMs;
    await leave({ status: "cancelled", wakeAt, onCode: false, quarantine: { code: reason.code, message } });
    await nudge(row.parent);
    return;
  }
  // A newer worker may have started while this one held the run, so the first time it is due again at once.
  const wakeAt = reason.code === "FORMAT_UNKNOWN" ? now + (row.quarantine ? NEWER_FORMAT_MS : 0) : null;
  await leave({ status: "blocked", wakeAt, onCode: !lasting, quarantine: reason, waitingSince: row.updatedAt });
  // A cancel that came just now found the run held.
  if (cancellable && (await store.wasPosted(id, "cancel"))) await nudge(id);
}
