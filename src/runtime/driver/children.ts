import type { CompiledAgent } from "../../agent/compile.ts";
import type { ChildReport } from "../../core/machine/action.ts";
import { charged, DEFAULT_BUDGET, hasUsdBudget, NO_USAGE } from "../../core/state/budget.ts";
import type { Call } from "../../core/state/call.ts";
import { familyOf } from "../../core/state/claim.ts";
import { pastOf } from "../../core/state/past.ts";
import { type Places, poolsOf } from "../../core/state/pool.ts";
import { rejectionsOf } from "../../core/state/rejections.ts";
import type { RunState } from "../../core/state/run.ts";
import { hasEnded } from "../../core/state/status.ts";
import type { ChildWrite, EntryOf } from "../../journal/entry.ts";
import { sentIfChanged } from "../../journal/entry.ts";
import type { Item } from "../../journal/inbox.ts";
import type { Budget } from "../../journal/terms.ts";
import { ACTED, listChildWrites } from "../../model/finished-writes.ts";
import { awaitsParent } from "../../stores/rows.ts";
import type { NewRun } from "../../stores/store.ts";
import { invariant, messageOf } from "../../util/errors.ts";
import type { JsonObject } from "../../util/json.ts";
import { mapAtMost } from "../../util/map-at-most.ts";
import type { Agents } from "../agents.ts";
import { LeaseLost, unlessGone } from "../errors.ts";
import type { HeldLease } from "../fleet/held-lease.ts";
import type { Leases } from "../fleet/leases.ts";
import { NO_COMMITS } from "../io/load-row.ts";
import { loadRun } from "../io/load-run.ts";
import { NewJournal } from "../io/new-journal.ts";
import { isPlaceholder } from "../io/row.ts";
import type { StoreClient } from "../io/store-client.ts";
import { firstCommitOf } from "./first-commit.ts";
import { fillPlaces } from "./places.ts";
import { activeDescendantsOf } from "./relatives.ts";
import { refusalOf, resultOf } from "./results.ts";
import type { StageRunner } from "./stage-runner.ts";

export type ChildDeps = {
  readonly agents: Agents;
  readonly store: StoreClient;
  readonly leases: Leases;
  readonly stages: StageRunner;
};

type Parent = {
  readonly lease: HeldLease;
  readonly run: RunState;
  /** An earlier holder authorized these calls, perhaps under an older policy. A missing child is not created on that. */
  readonly inherited: boolean;
  /** It works under quotas, and so will its children. */
  readonly quotas: boolean;
};

/** How many of a run's children are read at a time. */
export const CHILDREN_AT_ONCE = 32;

export const PARENT_CANCELLED: Item = { kind: "cancel", by: null, reason: "Its parent run was cancelled." };

type Child = NonNullable<EntryOf<"intent">["child"]>;

export const PARENT_INTERRUPTED: Item = { kind: "cancel", by: null, reason: "Its parent run was interrupted." };

const NOT_STARTED = "Its parent's worker stopped before the sub-agent was started.";

/** Creates and wakes the calls' children if need be, and reports on each. Safe to repeat. */
export async function tendChildren(deps: ChildDeps, parent: Parent, calls: readonly Call[]): Promise<ChildReport[]> {
  const { store } = deps;
  const tend = (call: Call): Promise<ChildReport> => store.persist(() => tendChild(deps, parent, call));
  if (!calls[0]?.independent) return mapAtMost(CHILDREN_AT_ONCE, calls, tend);
  // Places go to the newest first, so the first child is made last.
  const reports = (await mapAtMost(CHILDREN_AT_ONCE, calls.toReversed(), tend)).reverse();
  for (const tool of new Set(calls.map((call) => call.tool))) {
    const places = placesFor(deps, parent.run, tool);
    if (!parent.lease.lost) await store.persist(() => fillPlaces(store, parent.run, places));
  }
  return reports;
}

/** Where today's code no longer gives a number, children are woken one at a time. Each keeps the bound that it was made with. */
function placesFor({ agents }: ChildDeps, { id, started, revision }: RunState, tool: string): Places {
  const max = agents.get(started.agent)?.tools.get(tool)?.child?.concurrency ?? 1;
  return { id, agent: revision.tools[tool]?.agent ?? tool, max };
}

async function tendChild(deps: ChildDeps, parent: Parent, call: Call): Promise<ChildReport> {
  const { lease, run } = parent;
  const { store } = deps;
  const child = call.attempt.intent?.child;
  invariant(child, "a child has an Intent");
  const stored = await store.load(child.id, NO_COMMITS);
  if (stored === "missing") return create(deps, parent, call, child);
  if (stored === "deleted") return { kind: "lost", cause: `Its child run ${child.id} was deleted.` };
  if (stored.row.parent !== run.id)
    return { kind: "lost", cause: `Another run has taken its child's id, ${child.id}.` };
  if (isPlaceholder(stored.row))
    return run.cancel ? notStarted("the run was cancelled.") : { kind: "unsent", cause: NOT_STARTED };
  if (hasEnded(stored.row.status)) return report(deps, parent, call, child.id);

  // A child is created asleep. A cancel that came before it existed could not reach it, so look for one before waking it.
  const asleep = stored.inboxPosted === 0 && awaitsParent(stored.row);
  // An independent child looks for one itself.
  if (asleep && !call.independent) await deps.leases.renew([lease]);
  if (asleep && lease.lost) await eraseIfOrphan(deps, run.id, child.id);
  if (run.cancel || lease.cancelled) await store.post(child.id, "cancel", PARENT_CANCELLED, true);
  else if (run.interrupt || lease.interrupted) await store.post(child.id, "cancel", PARENT_INTERRUPTED, true);
  else if (call.independent) return { kind: "live", asleep };
  else if (asleep && !lease.lost) await store.post(child.id, "start", { kind: "nudge" }, true);
  return { kind: "live" };
}

/** The parent may have been deleted while this child was being made. */
async function eraseIfOrphan({ store }: ChildDeps, parentId: string, id: string): Promise<void> {
  if ((await store.load(parentId, NO_COMMITS)) === "deleted") await store.erase(id, { ifEpoch: 0 });
}

async function create(deps: ChildDeps, parent: Parent, call: Call, child: Child): Promise<ChildReport> {
  const { run, inherited } = parent;
  if (inherited) return takeId(deps, parent, call, child);
  if (run.cancel || run.interrupt) return notStarted(`the run was ${run.cancel ? "cancelled" : "interrupted"}.`);
  const agent = deps.agents.get(run.revision.tools[call.tool]?.agent ?? "");
  invariant(agent, "whoever grants a call has its sub-agent");
  const { family, places } = call.independent
    ? { family: child.family, places: placesFor(deps, run, call.tool) }
    : (run.started.parent ?? {});
  const pools = poolsOf(run);
  const start = {
    id: child.id,
    ...(agent.parseTask
      ? { task: call.input, ...sentIfChanged(call.rawInput, call.input) }
      : { task: (call.input as JsonObject).task ?? "" }),
    labels: run.started.labels,
    callerBudget: budgetOf(deps, run, agent, child),
    ...(run.started.priority !== undefined && { priority: run.started.priority }),
    parent: {
      ...placeBelow(run),
      ...(parent.quotas && { quotas: true }),
      ...(places && { family, places }),
      ...(pools.length > 0 && { pools }),
    },
  };
  let first: NewJournal;
  try {
    const limits = { ...agent.limits, childDepth: Math.min(agent.limits.childDepth, run.limits.childDepth) };
    first = await firstCommitOf(deps, { ...agent, limits }, start);
  } catch (thrown) {
    return notStarted(messageOf(thrown));
  }
  await add(deps, parent, { ...first.stored, mark: parent.lease.row.mark, start: { status: "ready", due: false } });
  // That is how a deletion is noticed.
  if (call.independent) await deps.leases.renew([parent.lease]);
  return tendChild(deps, parent, call);
}

/** The store refuses the child of a holder that has been replaced, or whose history it has lost. */
async function add({ store }: ChildDeps, { lease, run }: Parent, child: NewRun): Promise<void> {
  const { created } = await store.create({ ...child, parentAt: { epoch: lease.epoch, digest: run.head.digest } });
  if (!created && (await store.load(child.id, NO_COMMITS)) === "missing") throw new LeaseLost();
}

function budgetOf(
  { agents }: ChildDeps,
  run: RunState,
  agent: CompiledAgent,
  { budget, family }: Child,
): Partial<Budget> {
  const capped = hasUsdBudget(run, agents.get(run.started.agent)?.budget ?? {});
  // The pool bounds an independent child. The figure only makes its own sub-agents need prices too.
  if (family !== undefined)
    return capped ? { usd: agent.budget.usd ?? Math.max(run.budget.usd, DEFAULT_BUDGET.usd) } : {};
  const { usd: _usd, ...unpriced } = budget;
  return capped || agent.has.prices ? budget : unpriced;
}

/** The earlier holder never made the child. A placeholder, already cancelled, takes its id, so that each Intent names a run. */
async function takeId(deps: ChildDeps, parent: Parent, call: Call, { id, budget }: Child): Promise<ChildReport> {
  const { run } = parent;
  const now = deps.store.time.earliest();
  const agent = run.revision.tools[call.tool]?.agent ?? call.tool;
  const { tenant, labels, limits, revision, instructions } = run.started;
  const borrowed = { ...(tenant !== undefined && { tenant }), labels, limits, revision, instructions };
  const { stored } = new NewJournal(
    { kind: "started", ...borrowed, id, agent, task: null, budget, callerBudget: {}, now, parent: placeBelow(run) },
    { kind: "cancel", by: null, reason: NOT_STARTED },
    { kind: "cancelled" },
  );
  await add(deps, parent, { ...stored, start: { status: "cancelled", due: false } });
  return tendChild(deps, parent, call);
}

function placeBelow(run: RunState): NonNullable<EntryOf<"started">["parent"]> {
  const { id, started } = run;
  return { id, depth: (started.parent?.depth ?? 0) + 1, ...(familyOf(run) !== id && { top: familyOf(run) }) };
}

function notStarted(why: string): ChildReport {
  return { kind: "ended", result: refusalOf(`The sub-agent was not started: ${why}`), usage: NO_USAGE, inert: true };
}

async function report(deps: ChildDeps, { run }: Parent, call: Call, id: string): Promise<ChildReport> {
  const child = (await unlessGone(loadRun(deps.store, id, "past")))?.run;
  if (!child?.ending) return { kind: "lost", cause: `The record of its child run ${id} cannot be read.` };
  const { status, result, reason } = child.ending;
  const family = [child, ...(await activeDescendantsOf(deps.store, [child]))];
  const writes = family.flatMap((member) =>
    pastOf(member)
      .filter((each) => each.written && !each.child)
      .map(({ tool, input }) => ({ runId: member.id, tool, input })),
  );
  const inert = writes.length === 0 && family.every((member) => rejectionsOf(member).length === 0);
  const ended = { kind: "ended", usage: charged(child), inert } as const;
  if (status === "completed") {
    const movedBase = child.plan === 0 && pastOf(child).some(({ written }) => written);
    return { ...ended, result: await resultOf(run, call, undefined, result), movedBase };
  }
  const why = status === "failed" ? `failed: ${reason?.message}` : "was cancelled.";
  const wrote = listChildWrites(child);
  const { error, bytes } = refusalOf(`The sub-agent ${why}${wrote && ` ${ACTED}\n${wrote}`}`);
  const listed = latestThatFit(writes, run.limits.resultBytes);
  const partly = writes.length > 0 && { writes: listed.writes, bytes: bytes + listed.bytes };
  return { ...ended, result: { error, bytes, ...(wrote && { wrote }), ...partly } };
}

function latestThatFit(all: readonly ChildWrite[], mostBytes: number): { writes: ChildWrite[]; bytes: number } {
  let [from, bytes] = [all.length, 0];
  for (; from > 0; from--) {
    const size = Buffer.byteLength(JSON.stringify(all[from - 1]));
    if (bytes + size > mostBytes) break;
    bytes += size;
  }
  return { writes: all.slice(from), bytes };
}
