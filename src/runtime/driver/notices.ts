// What others must hear once a run has been released. The run stays due until they have, so a crash loses no notice.

import { idleStatusOf } from "../../core/state/idle-status.ts";
import { DEFAULT_LIMITS } from "../../core/state/limits.ts";
import { type Pending, pendingOf } from "../../core/state/pending.ts";
import type { RunState } from "../../core/state/run.ts";
import { hasEnded, LIVE, type Status } from "../../core/state/status.ts";
import { sha256 } from "../../journal/canonical.ts";
import type { Head, NoticeKind, Release } from "../../stores/store.ts";
import type { Clock } from "../../util/clock.ts";
import { messageOf } from "../../util/errors.ts";
import { withTimeout } from "../../util/timeout.ts";
import type { HeldLease } from "../fleet/held-lease.ts";
import { NO_COMMITS } from "../io/load-row.ts";
import type { Row } from "../io/row.ts";
import type { StoreClient } from "../io/store-client.ts";
import type { Log } from "../log.ts";
import { faultOf } from "../log.ts";
import { getRun, type Run } from "../queries/run-view.ts";
import { HANDLER_OF, type Handlers, kindsTakenBy } from "./handlers.ts";
import { subscribe, subscriptionOf } from "./subscriptions.ts";
import { TopRuns } from "./top-run.ts";

/** `key` goes into the run's `delivered` once a handler has taken it. `code` is that of a block. */
type Notice = { readonly kind: NoticeKind; readonly key: string; readonly pending?: Pending; readonly code?: string };

export type Notices = {
  /** Those that this process has handlers for. */
  readonly own: readonly Notice[];
  /** The keys of those that were delivered before, and still apply. */
  readonly told: readonly string[];
  /** The parent that has yet to hear of the run's end. */
  readonly parent: string | undefined;
  /** When the run falls due if they are not delivered. */
  readonly dueAt: number;
  /** A kind that only other processes have a handler for. Once this one has none of its own left, the run is due for them. */
  readonly others: NoticeKind | undefined;
  readonly hookMs: number;
};

export const ENDED = "ended";

type Deps = {
  readonly store: StoreClient;
  readonly clock: Clock;
  readonly log: Log;
  readonly handlers: Handlers;
  readonly agents: readonly string[];
};

/** The same release, which also keeps the run due until its notices are delivered. */
export function withNotices(release: Release, notices: Notices | undefined): Release {
  if (!notices) return release;
  const due = Math.min(release.wakeAt ?? Infinity, notices.dueAt);
  const undelivered = notices.own.length === 0 ? notices.others : undefined;
  return { ...release, wakeAt: due === Infinity ? null : due, undelivered };
}

/** The run's row, if its journal grew from `head` while a handler ran. Not if a restore has lost `head`. */
async function grownFrom(store: StoreClient, id: string, head: Head): Promise<Row | undefined> {
  const stored = await store.load(id, NO_COMMITS);
  if (typeof stored === "string" || stored.row.head.seq <= head.seq) return undefined;
  const page = await store.load(id, head.seq - 1, { bytes: 1 });
  return typeof page !== "string" && sha256(page.commits[0] ?? "") === head.digest ? page.row : undefined;
}

function keysIn({ delivered }: Row): string[] {
  return delivered.split(" ").filter((key) => key !== "");
}

export class Notifier {
  /** Those that it has handlers for. */
  readonly kinds: readonly NoticeKind[];
  private readonly deps: Deps;
  private readonly tops = new TopRuns();

  constructor(deps: Deps) {
    this.deps = deps;
    this.kinds = kindsTakenBy(deps.handlers);
  }

  /** Never rejects: the store's client logs a fault, and a worker tries again before each claim. */
  subscribe(): Promise<void> {
    return subscribe(this.deps.store.connection, this.kinds, this.deps.agents).catch(() => {});
  }

  /** `status` is what the release sets. Its commit may be the one that ends the run. */
  noticesOf({ row }: HeldLease, run: RunState, status: Status, now: number): Notices | undefined {
    const { hookMs } = run.limits;
    if (hasEnded(status)) {
      // A child tells its parent at each release after its end. It is claimed again only if the parent may have missed that.
      if (row.parent === null) return this.owed(row, [{ kind: "ended", key: ENDED }], now, hookMs);
      const dueAt = now + this.deps.store.leaseMs;
      return { own: [], told: [], parent: row.parent, dueAt, others: undefined, hookMs };
    }
    const all: Notice[] = pendingOf(run, row.mark).map((pending) => ({ kind: "pending", key: pending.id, pending }));
    if (status === "blocked") {
      // A run that is tried again and blocks as before, with no progress between, is no news.
      const code = idleStatusOf(run, now).reason?.code;
      all.unshift({ kind: "blocked", key: `blocked:${code}:${run.turns}:${run.stalledAt}`, code });
    }
    return this.owed(row, all, now, hookMs);
  }

  /** For a run that is released unread. What was told of it before is kept, for when it can be read again. */
  noticesOfUnread({ row }: HeldLease, { status, quarantine }: Release, now: number): Notices | undefined {
    if (hasEnded(status) && row.parent !== null) return undefined;
    const notice: Notice = hasEnded(status)
      ? { kind: "ended", key: ENDED }
      : { kind: "blocked", key: `quarantined:${quarantine?.code}:${row.head.seq}` };
    const notices = this.owed(row, [notice], now, DEFAULT_LIMITS.hookMs);
    return notices && { ...notices, told: keysIn(row) };
  }

  /** Never rejects: what is not delivered is tried again when the run falls due. */
  async deliver(lease: HeldLease, head: Head, notices: Notices, wakeAt: number | null): Promise<void> {
    const { id, epoch } = lease;
    const { digest } = head;
    const store = this.deps.store.of(lease.row.tenant);
    const nudge = { kind: "nudge", ...(lease.urgent && { urgent: true }) } as const;
    try {
      if (notices.parent !== undefined) {
        // After a restore, another child may end under the same id and epoch.
        if (!(await this.hasLiveChild(store, notices.parent)))
          await store.post(notices.parent, `child:${id}:${epoch}:${digest}`, nudge, true);
        await store.markDelivered({ id, epoch, digest }, "", wakeAt);
      }
      if (notices.own.length === 0) return;
      // A process that only calls `run` has no worker to renew it.
      await this.subscribe();
      const taken: { key: string; otherBlock: boolean }[] = [];
      for (const notice of notices.own) {
        const shown = await this.tell(store, lease, notice, notices.hookMs);
        if (shown) taken.push({ key: notice.key, otherBlock: !!notice.code && notice.code !== shown.reason?.code });
      }
      const next = taken.length < notices.own.length ? notices.dueAt : notices.others && store.time.earliest();
      // The notices still count if the run has moved on, and so do those that a later holder delivered.
      const grown = await grownFrom(store, id, head);
      // A handler that was shown a later block has yet to hear of this one, should it come back.
      const heard = taken.flatMap(({ key, otherBlock }) => (grown && otherBlock ? [] : key));
      const delivered = [...new Set([...notices.told, ...heard, ...(grown ? keysIn(grown) : [])])].join(" ");
      const released = { id, epoch, digest: (grown?.head ?? head).digest };
      await store.markDelivered(released, delivered, next ? Math.min(next, wakeAt ?? Infinity) : wakeAt);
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

  private owed(row: Row, all: readonly Notice[], now: number, hookMs: number): Notices | undefined {
    const { store } = this.deps;
    const wantedUntil = (kind: NoticeKind): number | undefined =>
      kind === "pending" ? Infinity : subscriptionOf(store.connection.knownState, kind, row.agent, now)?.until;
    const wanted = all.filter(({ kind }) => this.kinds.includes(kind) || wantedUntil(kind) !== undefined);
    if (wanted.length === 0) return undefined;
    const delivered = row.delivered.split(" ");
    const due = wanted.filter(({ key }) => !delivered.includes(key));
    if (due.length === 0) return undefined;
    const own = due.filter(({ kind }) => this.kinds.includes(kind));
    const others = due.find(({ kind }) => !this.kinds.includes(kind))?.kind;
    const told = all.flatMap(({ key }) => (delivered.includes(key) ? key : []));
    // A time to wake keeps an ended run from `prune`. If it comes, any worker sees whether the notice is still wanted.
    const lapsesAt = (others === "ended" && wantedUntil(others)) || Infinity;
    return { own, told, parent: undefined, dueAt: own.length > 0 ? now + store.leaseMs : lapsesAt, others, hookMs };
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

  /** Gives the run as the handler saw it, if the handler took the notice. */
  private async tell(
    store: StoreClient,
    lease: HeldLease,
    { kind, pending }: Notice,
    hookMs: number,
  ): Promise<Run | undefined> {
    const { clock, handlers, log } = this.deps;
    const { id, deadline } = lease;
    const run = await (pending ? this.tops.above(store, id) : getRun(store, id));
    // Whoever has taken the run up since then will see what is to be told.
    if (kind !== "pending" && (kind === "ended" ? !hasEnded(run.status) : run.status !== "blocked")) return undefined;
    const call = (): unknown =>
      pending
        ? handlers.onPending?.({ run, pending })
        : (kind === "ended" ? handlers.onEnded : handlers.onBlocked)?.({ run });
    const ms = Math.min(hookMs, deadline?.leftMs(0.5) ?? Infinity);
    const ended = await withTimeout(clock, ms, call).ended;
    if (ended.how === "returned") return run;
    const slow = ms < hookMs ? "had not ended by its worker's deadline." : "took over limits.hookMs.";
    const message = `${HANDLER_OF[kind]} ${ended.how === "threw" ? `threw: ${messageOf(ended.thrown)}` : slow}`;
    log({
      level: "warn",
      event: "notice.failed",
      run: id,
      tenant: store.tenant ?? undefined,
      pending: pending?.id,
      message,
    });
    return undefined;
  }
}
