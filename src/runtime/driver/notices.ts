// What others must hear once a run has been released. The run stays due until they have, so a crash loses no notice.

import { type Pending, pendingOf } from "../../core/state/pending.ts";
import type { RunState } from "../../core/state/run.ts";
import type { Clock } from "../../util/clock.ts";
import { messageOf } from "../../util/errors.ts";
import { withTimeout } from "../../util/timeout.ts";
import type { HeldLease } from "../fleet/held-lease.ts";
import type { StoreClient } from "../io/store-client.ts";
import type { Log } from "../log.ts";
import { faultOf } from "../log.ts";
import { LIVE } from "../queries/listing.ts";
import type { Run } from "../queries/run-view.ts";
import { TopRuns } from "./top-run.ts";

export type Notices = {
  readonly pending: readonly Pending[];
  /** The parent that has yet to hear of the run's end. */
  readonly parent: string | undefined;
  /** When the run falls due if they are not delivered. */
  readonly dueAt: number;
  /** This process has no handler, so the run is left due for a worker that has one. */
  readonly undelivered?: true;
};

/** `run` is the top run, also when a child run is the one that asks. */
export type PendingHandler = (notice: { readonly run: Run; readonly pending: Pending }) => unknown;

type Deps = {
  readonly store: StoreClient;
  readonly clock: Clock;
  readonly log: Log;
  readonly onPending: PendingHandler | undefined;
};

export class Notifier {
  private readonly deps: Deps;
  private readonly tops = new TopRuns();

  constructor(deps: Deps) {
    this.deps = deps;
  }

  /** `ending` is whether the commit that releases the run also ends it. */
  noticesOf({ row }: HeldLease, run: RunState, ending: boolean, now: number): Notices | undefined {
    const delivered = row.delivered.split(" ");
    // A child tells its parent at each release after its end. It is claimed again only if the parent may have missed that.
    const parent = (ending && row.parent) || undefined;
    const pending = ending ? [] : pendingOf(run).filter(({ id }) => !delivered.includes(id));
    if (parent === undefined && pending.length === 0) return undefined;
    if (parent !== undefined || this.deps.onPending) return { pending, parent, dueAt: now + this.deps.store.leaseMs };
    return { pending: [], parent, dueAt: Infinity, undelivered: true };
  }

  /** Never rejects: what is not delivered is tried again when the run falls due. */
  async deliver(lease: HeldLease, run: RunState, notices: Notices, wakeAt: number | null): Promise<void> {
    const { id, epoch } = lease;
    const store = this.deps.store.of(lease.row.tenant);
    const failed = new Set<string>();
    const nudge = { kind: "nudge", ...(lease.urgent && { urgent: true }) } as const;
    try {
      if (notices.parent !== undefined) {
        if (!(await this.hasLiveChild(store, notices.parent)))
          await store.post(notices.parent, `child:${id}:${epoch}`, nudge, true);
        await store.markDelivered({ id, epoch }, "", wakeAt);
      }
      if (notices.pending.length === 0) return;
      for (const pending of notices.pending) if (!(await this.tell(store, run, pending))) failed.add(pending.id);
      const delivered = pendingOf(run).flatMap((pending) => (failed.has(pending.id) ? [] : pending.id));
      await store.markDelivered(
        { id, epoch },
        delivered.join(" "),
        failed.size > 0 ? Math.min(notices.dueAt, wakeAt ?? Infinity) : wakeAt,
      );
    } catch (thrown) {
      this.deps.log({
        level: "warn",
        event: "notice.failed",
        run: id,
        tenant: store.tenant ?? undefined,
        ...faultOf(thrown),
      });
    }
  }

  /**
   * A parent cannot go on until all its children have ended, so only the last one tells it. Each looks after its own end
   * is stored, so of two that end together, at least one finds the other ended.
   */
  private async hasLiveChild(store: StoreClient, parent: string): Promise<boolean> {
    let cursor: string | undefined;
    do {
      const page = await store.list({ parent, status: LIVE, limit: 1, cursor });
      // A quarantined child is listed as blocked even if it ended long ago, so the parent may not be waiting for it.
      if (page.rows[0]?.quarantine === null) return true;
      cursor = page.cursor;
    } while (cursor !== undefined);
    return false;
  }

  private async tell(store: StoreClient, { id, limits }: RunState, pending: Pending): Promise<boolean> {
    const run = await this.tops.above(store, id);
    const ended = await withTimeout(this.deps.clock, limits.hookMs, () => this.deps.onPending?.({ run, pending }))
      .ended;
    if (ended.how === "returned") return true;
    const message =
      ended.how === "threw" ? `onPending threw: ${messageOf(ended.thrown)}` : "onPending took over limits.hookMs.";
    this.deps.log({
      level: "warn",
      event: "notice.failed",
      run: id,
      tenant: store.tenant ?? undefined,
      pending: pending.id,
      message,
    });
    return false;
  }
}
