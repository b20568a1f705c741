import type { ActionOf, ReleasePlan } from "../../core/machine/action.ts";
import type { Session } from "../../core/machine/session.ts";
import { isProgress } from "../../core/state/fold.ts";
import { waitingSince } from "../../core/state/idle-status.ts";
import type { ControlState } from "../../core/state/run.ts";
import type { SnapshotTaker, Taken } from "../../core/state/snapshot-taker.ts";
import { hasEnded } from "../../core/state/status.ts";
import type { Encoded } from "../../journal/commit.ts";
import type { Entry } from "../../journal/entry.ts";
import type { Append, AppendResult } from "../../stores/store.ts";
import type { Clock } from "../../util/clock.ts";
import { invariant } from "../../util/errors.ts";
import { LeaseLost } from "../errors.ts";
import { eventsOf, type RunEvent } from "../feed/event.ts";
import type { Feed } from "../feed/feed.ts";
import type { HeldLease } from "../fleet/held-lease.ts";
import type { Presence } from "../fleet/presence.ts";
import type { Unsaved } from "../io/outbox.ts";
import type { StoreClient } from "../io/store-client.ts";
import { CommitError } from "./commit-error.ts";
import { type Notices, type Notifier, withNotices } from "./notices.ts";

export type CommitDeps = {
  readonly store: StoreClient;
  readonly clock: Clock;
  readonly presence: Presence;
  readonly notifier: Notifier;
  readonly feed: Feed;
};

export type CommitterParts = {
  readonly lease: HeldLease;
  readonly session: Session;
  /** How many inbox items had been read when the run was loaded. */
  readonly inboxRead: number;
  readonly snapshots: SnapshotTaker;
  readonly onEvent: ((event: RunEvent) => void) | undefined;
};

/** A commit on its way to the store. */
type Sending = {
  readonly tail: readonly Entry[];
  readonly encoded: Encoded | undefined;
  readonly taken: Taken | undefined;
  readonly plan: ReleasePlan | undefined;
  readonly notices: Notices | undefined;
  readonly at: number;
  readonly began: number;
};

/** Stores one session's commits, one at a time. */
export class Committer {
  /** How the run was left, once it has been released. */
  released: { readonly plan: ReleasePlan; readonly notices: Notices | undefined; readonly unread: boolean } | undefined;
  /** What is known of the last write, until a commit holds it. */
  unsaved: Unsaved | undefined;
  /** About how long the next commit will take. */
  commitMs = 0;
  private readonly deps: CommitDeps;
  private readonly parts: CommitterParts;

  constructor(deps: CommitDeps, parts: CommitterParts) {
    this.deps = deps;
    this.parts = parts;
  }

  commit({ tail, claim, counters, release, leavesUnread }: ActionOf<"commit">): boolean | Promise<boolean> {
    const { deps } = this;
    const { lease, session, inboxRead, snapshots } = this.parts;
    const { run, now } = session;
    const plan = release && this.releasePlanOf(release);
    const guarded = (tail.length > 0 || plan !== undefined) && !leavesUnread;
    if (guarded && lease.damage) return this.saveAndThrow(lease.damage);
    if (guarded && session.inbox.length > 0) return false;

    const taken = session.draft.length + tail.length > 0 ? snapshots.take(run, tail, plan?.status) : undefined;
    const encoded = session.encode(tail, taken?.forCommit);
    const notices = plan && deps.notifier.noticesOf(lease, run, plan.status, now);
    const append: Append = {
      id: lease.id,
      epoch: lease.epoch,
      head: run.head,
      commit: encoded && { text: encoded.text, digest: encoded.head.digest },
      snapshot: taken?.forStore,
      shared: encoded && taken ? encoded.shared.concat(taken.shared) : encoded?.shared,
      inboxRead: inboxRead + session.itemsRead,
      guarded,
      progress:
        session.draft.some(isProgress) || tail.some(isProgress) || (plan !== undefined && comesToRest(run, plan, now)),
      writes: claim ? [...session.settlements, claim] : session.settlements,
      counters: counters ? [...session.counters, ...counters] : session.counters,
      usage: session.spentWith(tail),
      release:
        plan && withNotices({ ...plan, quarantine: null, waitingSince: waitingSince(run, plan.status, now) }, notices),
    };
    const sending = { tail, encoded, taken, plan, notices, at: now, began: deps.clock.monotonic() };
    return deps.store.append(append).then(
      (result) => this.answered(sending, result),
      (thrown) => {
        throw new CommitError(run.id, [...session.draft, ...tail], encoded?.head ?? run.head, thrown);
      },
    );
  }

  private answered({ tail, encoded, taken, plan, notices, at, began }: Sending, result: AppendResult): boolean {
    const { deps } = this;
    const { lease, session, onEvent } = this.parts;
    const { run, draft } = session;
    this.commitMs = Math.max(deps.clock.monotonic() - began, this.commitMs / 2);
    if (result.kind === "fenced") throw new LeaseLost();
    lease.receive(result.unread);
    if (result.kind === "conflict") return false;
    if (result.kind === "unread") {
      invariant(session.inbox.length > 0 || lease.damage, "a guarded commit is refused only for an unread item");
      return false;
    }

    session.acknowledge(tail, encoded);
    if (taken) this.parts.snapshots.passed(run, taken.past);
    this.unsaved?.saved();
    this.unsaved = undefined;
    if (plan) this.released = { plan, notices, unread: result.unread.length > 0 };
    const commit = { entries: [...draft, ...tail], at, seq: run.head.seq };
    if (onEvent) for (const event of eventsOf(run.id, commit, run.position)) onEvent(event);
    if (encoded) deps.feed.committed(run, commit, encoded.text.length);
    if (plan) deps.feed.released(lease.address);
    return true;
  }

  /** What has been observed is saved before the run is quarantined. */
  private async saveAndThrow(damage: Error): Promise<never> {
    if (this.parts.session.draft.length > 0) await this.commit({ do: "commit", tail: [] });
    throw damage;
  }

  /** Leaves the run due now, if it may have missed a wake or left work undone during this lease. */
  private releasePlanOf(plan: ReleasePlan): ReleasePlan {
    const { deps } = this;
    const { lease, session } = this.parts;
    // A deploy does not wake a leased run.
    const missedDeploy = plan.onCode && deps.presence.isSuperseded(lease.row.agent);
    // A holder that takes its lease for lost wakes no child, and it may be wrong.
    const gaveUp = lease.lost && !hasEnded(plan.status);
    return missedDeploy || gaveUp ? { ...plan, wakeAt: session.now } : plan;
  }
}

/**
 * A run that its worker has seen through to a wait or to its end is not what killed the workers before, so their deaths stop
 * counting. A wait to try the model again shows no such thing, and nor does a run that is only handed on.
 */
function comesToRest({ retry, blocked }: ControlState, { status, wakeAt }: ReleasePlan, now: number): boolean {
  const waits = ["waiting", "uncertain", "suspended"].includes(status) || blocked?.needs !== undefined;
  return hasEnded(status) || (waits && !retry && (wakeAt ?? Infinity) > now);
}
