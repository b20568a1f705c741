import type { Figures } from "../../core/state/budget.ts";
import { add, charged, figuresOf, NO_USAGE } from "../../core/state/budget.ts";
import { awaitsReconcile } from "../../core/state/call.ts";
import { idleStatusOf } from "../../core/state/idle-status.ts";
import { type DeferredCall, deferredCallsOf } from "../../core/state/parked.ts";
import { type Pending, pendingOf } from "../../core/state/pending.ts";
import { toolDigests } from "../../core/state/revision.ts";
import { liveChildren, openCalls, type RunState } from "../../core/state/run.ts";
import { hasEnded, type Status } from "../../core/state/status.ts";
import type { Decided } from "../../core/upgrade/decide.ts";
import { formatRefused } from "../../core/upgrade/decide.ts";
import type { Head, JournalError } from "../../journal/commit.ts";
import type { Limits, Revision } from "../../journal/terms.ts";
import type { Labels } from "../../stores/store.ts";
import type { Reason } from "../../util/errors.ts";
import { MOVED } from "../errors.ts";
import { type LoadedRun, loadLatest, tryLoadLatest } from "../io/load-run.ts";
import type { Row } from "../io/row.ts";
import { isCancelledUnread, isLeased, isPlaceholder } from "../io/row.ts";
import type { StoreClient } from "../io/store-client.ts";

/** What a run was last driven under. */
export type RunRevision = Omit<Revision, "tools" | "stateShape"> & {
  readonly format: number;
  readonly base: string | null;
  /** The digest of each tool's contract. */
  readonly tools: Readonly<Record<string, string>>;
};

/** A run as it stands. */
export type Run<Task = unknown, State = unknown, Result = unknown> = {
  readonly id: string;
  /** Null for a run that was started on the runtime itself. */
  readonly tenant: string | null;
  readonly agent: string;
  /** Null unless the run is `readable`. */
  readonly task: Task;
  /** Null until `initialize` has run, and unless the run is `readable`. */
  readonly state: State;
  readonly labels: Labels;
  /** The model's latest reply. */
  readonly text: string;
  /** Why it is blocked, uncertain or failed, or what holds it up, and the next step. */
  readonly reason?: Reason;
  /** The descendant that `reason` is about, if it is not about this run. */
  readonly stuckChild?: string;
  /** Its own, and those of the child runs that it waits for. */
  readonly pending: readonly Pending[];
  /** The calls that wait for `complete`, if it or its children have any. */
  readonly deferred?: readonly DeferredCall[];
  /** With the worst case of a model call that is not yet answered, and what its children have used. */
  readonly usage: Figures;
  /** The part of `usage` that is not spent yet: the worst case of those model calls. */
  readonly reserved?: Pick<Figures, "tokens" | "usd">;
  /** Here and in `usage`, `usd` is there only if the agent has `prices`. */
  readonly budget: Figures;
  /** The latest decision that found a change. With `refused`, it could not be carried out. */
  readonly decision?: Decided & { readonly refused?: Reason };
  readonly checkpoint: Head;
  readonly wakeAt?: number;
  readonly parent?: string;
  /** The run that it is a fork of, and the first turn that is its own. */
  readonly fork?: { readonly of: string; readonly turn: number };
  /** For a fork: the first run of its family, by which `list` finds it. */
  readonly family?: string;
  /** The schedule that started it, and the time of that tick. */
  readonly schedule?: { readonly id: string; readonly tick: number };
  /** The child runs that it waits for. */
  readonly children: readonly string[];
  readonly createdAt: number;
  readonly updatedAt: number;
} & (
  | (Readable & { readonly status: "completed"; readonly result: Result })
  | (Readable & { readonly status: Exclude<Status, "completed">; readonly result?: undefined })
  | (Unreadable & { readonly status: "blocked" | "cancelled"; readonly result?: undefined })
);

type Readable = { readonly readable: true; readonly revision: RunRevision; readonly limits: Limits };

/** It is quarantined, or is a child that was never started. What only a journal can tell is null or empty. */
type Unreadable = { readonly readable: false; readonly revision: null; readonly limits: null };

/** What the store's index says of a run. A run whose worker died is `running` here until it is taken up. */
export type RunSummary = Pick<
  Run,
  "id" | "tenant" | "agent" | "status" | "labels" | "parent" | "family" | "checkpoint" | "createdAt" | "updatedAt"
>;

export async function getRun(store: StoreClient, id: string): Promise<Run> {
  return withChildren(store, viewOf(await loadLatest(store, id)));
}

const CHILD_SUSPENDED: Reason = {
  code: "CHILD_SUSPENDED",
  message: "It is suspended. Send it a message, or resume it with wake.",
};

/** Adds what the run's live children have used, and what holds them up. */
export async function withChildren(store: StoreClient, view: Run): Promise<Run> {
  if (!view.readable) return withCancel(store, view);
  let merged: Run = view;
  for (const id of view.children) {
    const stored = await tryLoadLatest(store, id);
    if (stored?.row.parent === view.id) merged = withChild(merged, await withChildren(store, viewOf(stored)));
  }
  return merged;
}

export function withChild(parent: Run, child: Run): Run {
  const stuck = !hasEnded(child.status) && (child.reason ?? (child.status === "suspended" && CHILD_SUSPENDED));
  const wakeAt = Math.min(parent.wakeAt ?? Infinity, child.wakeAt ?? Infinity);
  const reason = parent.reason ?? (stuck && { code: stuck.code, message: `Child run ${child.id}: ${stuck.message}` });
  return {
    ...parent,
    pending: [...parent.pending, ...child.pending],
    ...(child.deferred && { deferred: [...(parent.deferred ?? []), ...child.deferred] }),
    usage: together(parent.usage, child.usage),
    ...(child.reserved && { reserved: reservedByBoth(parent.reserved, child.reserved) }),
    ...(reason && { reason }),
    ...(stuck && !parent.reason && { stuckChild: child.stuckChild ?? child.id }),
    ...(wakeAt !== Infinity && { wakeAt }),
  };
}

const CANCEL_WAITS =
  "It has been cancelled, and will send nothing more. It may have a write in doubt, and ends once a worker takes it up.";

async function withCancel(store: StoreClient, view: Run): Promise<Run> {
  const { id, status, reason } = view;
  if (status !== "blocked" || !reason || !(await store.wasPosted(id, "cancel"))) return view;
  return { ...view, reason: { ...reason, message: `${reason.message} ${CANCEL_WAITS}` } };
}

const { usd: _unknown, ...NO_FIGURES } = NO_USAGE;

function together(parent: Figures, child: Figures): Figures {
  const { usd, ...counted } = add({ usd: 0, ...parent }, child);
  return parent.usd === undefined && child.usd === undefined ? counted : { ...counted, usd };
}

function reservedByBoth(parent: Run["reserved"], child: Run["reserved"]): Run["reserved"] {
  const { tokens, usd } = together({ ...NO_FIGURES, ...parent }, { ...NO_FIGURES, ...child });
  return { tokens, ...(usd !== undefined && { usd }) };
}

export function viewOf(stored: LoadedRun): Run {
  const { row, now, run } = stored;
  if (!run) return quarantined(row, stored.error);
  const { status, reason, wakeAt } = statusOf(row, run, now);
  if (isPlaceholder(row)) return unreadable(row, "cancelled", reason);
  const { stateShape: _shape, ...revision } = run.revision;
  const { decision, modelCall } = run;
  const deferred = deferredCallsOf(run);
  return {
    ...summaryOf(row),
    ...(status === "completed" ? { status, result: run.ending?.result } : { status }),
    readable: true,
    task: run.task,
    state: run.state,
    text: run.text,
    ...(run.started.fork && { fork: { of: run.started.fork.of, turn: run.started.fork.turn } }),
    ...(run.started.schedule && { schedule: run.started.schedule }),
    ...(reason && { reason }),
    pending: row.sealed ? [] : pendingShown(row, run, status === "running"),
    ...(deferred.length > 0 && { deferred }),
    usage: figuresOf(run, charged(run)),
    ...(modelCall && {
      reserved: { tokens: modelCall.tokens, ...((modelCall.usd ?? 0) > 0 && { usd: modelCall.usd }) },
    }),
    budget: figuresOf(run, run.budget),
    limits: run.limits,
    revision: { ...revision, tools: toolDigests(revision.tools), format: run.format, base: run.base },
    ...(decision && {
      decision: {
        decision: decision.decision,
        required: decision.required,
        changes: decision.changes,
        ...(decision.refused && { refused: decision.refused }),
      },
    }),
    ...(wakeAt !== undefined && { wakeAt }),
    children: liveChildren(run),
  };
}

const RESTORED: Reason = {
  code: "RUN_RESTORED",
  message: "The run was quarantined, and can now be read whole. Resume it.",
};

function statusOf(row: Row, run: RunState, now: number): { status: Status; reason?: Reason; wakeAt?: number } {
  if (run.ending) return idleStatusOf(run, now);
  if (row.sealed) return { status: "blocked", reason: MOVED };
  if (isLeased(row, now)) return { status: "running" };
  if (row.quarantine?.code === "INTERNAL") return { status: "blocked", reason: row.quarantine };
  if (row.quarantine) return { status: "blocked", reason: RESTORED };
  const idle = idleStatusOf(run, now);
  // The pauses between questions grow without a new entry, so only the row has the time of the next.
  const asksAgain = row.wakeAt !== null && openCalls(run).some(awaitsReconcile);
  return asksAgain ? { ...idle, wakeAt: row.wakeAt } : idle;
}

/** A write that a live worker is still waiting on is not uncertain. */
function pendingShown({ mark }: Row, run: RunState, running: boolean): Pending[] {
  const inFlight =
    running &&
    openCalls(run).some(
      ({ attempt }) =>
        attempt.kind === "sent" || (attempt.kind === "unknown" && attempt.refusal !== undefined && !attempt.stuck),
    );
  return pendingOf(run, mark).filter(({ kind, late }) => late || !(inFlight && kind === "uncertain"));
}

export function summaryOf(row: Row): RunSummary {
  const { id, tenant, agent, status, labels, head, parent, family, createdAt, updatedAt } = row;
  return {
    id,
    tenant,
    agent,
    labels,
    checkpoint: head,
    ...(family !== undefined && { family }),
    ...(parent !== null && { parent }),
    createdAt,
    updatedAt,
    status,
  };
}

function quarantined(row: Row, { code, message, format }: JournalError): Run {
  return {
    ...unreadable(row, isCancelledUnread(row) ? "cancelled" : "blocked", { code, message }),
    ...(format !== undefined && { decision: formatRefused(format) }),
  };
}

function unreadable(row: Row, status: "blocked" | "cancelled", reason: Reason | undefined): Run {
  const unknown = { task: null, state: null, revision: null, limits: null, text: "", pending: [], children: [] };
  return { ...summaryOf(row), ...unknown, readable: false, status, reason, usage: NO_FIGURES, budget: NO_FIGURES };
}
