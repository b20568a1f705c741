import { isDeepStrictEqual } from "node:util";
import { canonical, shortDigest } from "../../journal/canonical.ts";
import type { Entry } from "../../journal/entry.ts";
import { sentIfChanged } from "../../journal/entry.ts";
import type { Budget, Change } from "../../journal/terms.ts";
import { USAGE_KEYS } from "../../journal/terms.ts";
import { diff } from "../../util/diff.ts";
import { type Json, own } from "../../util/json.ts";
import { act, type Reading, type Reread, type Steps } from "../machine/action.ts";
import { Block, orBlock, type Session } from "../machine/session.ts";
import { budgetFor, shortfall, spentOrReserved, usageFrom } from "../state/budget.ts";
import type { Call } from "../state/call.ts";
import { isDeferred, isInDoubt } from "../state/call.ts";
import { revisionFields } from "../state/checkpoint.ts";
import { diffContracts } from "../state/revision.ts";
import { openCalls, type RunState } from "../state/run.ts";
import type { Fate } from "./call-fates.ts";
import { fateOf, restatings } from "./call-fates.ts";
import { type Decided, decide, decisionFor } from "./decide.ts";
import { type Migrated, type MigrationPath, migrate, refuseStatePath, statePath, stepsOf } from "./migration.ts";
import { expectRequestsKept, newerAsker } from "./older-code.ts";
import { replay } from "./replay.ts";
import { expectStateFits, refuse, refuseMismatch } from "./schema-mismatch.ts";

/** Compares a stored run with today's code, replays its latest stages, and commits a decision on whatever differs. */
export function* applyDecision(session: Session): Steps {
  const { run, program } = session;
  const { task, calls, messageIssue } = orBlock(yield* act({ do: "reread" }));
  // The base is read with the task, so it cannot be compared first.
  if (task.issue !== undefined) throw refuseMismatch(session, "task", task.issue, changesSince(session, run.base));
  const base = session.options.hasBase ? orBlock(yield* act({ do: "base" })) : null;
  // Until the model has been asked, no work rests on any base.
  // A child that an earlier release began has no record of its parent's base.
  const unrecorded = run.usage.turns === 0 || (run.base === null && !program.has.base);
  if (base !== null && base !== run.base && unrecorded) session.record({ kind: "base", base });

  const changes = changesSince(session, base);
  const newTask = isDeepStrictEqual(task.value, run.task) ? undefined : task.value;
  if (newTask !== undefined) changes.push(taskChange(run.task, newTask));
  for (const [index, reading] of calls) changes.push(readingChange(run, run.turn?.calls[index] as Call, reading));
  if (messageIssue !== undefined) throw refuseMismatch(session, "message", messageIssue, changes);
  if (!changes.some(({ field }) => field === "program")) yield* expectStateFits(session, changes);
  // The code that was refused has gone, as after a rollback.
  if (run.decision?.refused && changes.every(({ field }) => field === "instructions"))
    session.record({ kind: "unblocked" });
  const budget = todaysBudget(session);
  if (run.revision.version === program.revision.version) {
    const verdict = yield* replay(session, newTask ?? run.task, budget);
    if (verdict) changes.unshift(verdict);
  }
  if (!isDeepStrictEqual(budget, run.budget)) changes.push(budgetChange(run.budget, budget));
  session.upToDate =
    changes.length === 0 || (yield* carryOut(session, decisionFor(changes), { base, task: newTask, calls, budget }));
}

/** Reads the base before a write. Gives false if it has moved, in which case the write must not go ahead. */
export function* baseHolds(session: Session): Steps<boolean> {
  const base = orBlock(yield* act({ do: "base" }));
  if (base === session.run.base) return true;
  yield* carryOut(session, decisionFor(changesSince(session, base)), { base });
  return false;
}

/** Records the base after the run's own write. If it cannot be read now, it will differ later and the run will replan. */
export function* followBase(session: Session): Steps {
  const base = yield* act({ do: "base" });
  if (base.ok && base.value !== session.run.base) session.record({ kind: "base", base: base.value });
}

/** What the agent and the run's starter allow, except where an operator has set a figure. */
export function todaysBudget({ run, program }: Session): Budget {
  return { ...budgetFor(program.budget, run.started.callerBudget, program.defaultBudget), ...run.extensions };
}

function budgetChange(from: Budget, to: Budget): Change {
  const differing = (side: Budget): Json =>
    Object.fromEntries(USAGE_KEYS.flatMap((key) => (from[key] === to[key] ? [] : [[key, side[key]]])));
  return { field: "budget", from: differing(from), to: differing(to), diff: diff(from, to) };
}

function taskChange(from: Json, to: Json): Change {
  return { field: "task", from: shortDigest(canonical(from)), to: shortDigest(canonical(to)), diff: diff(from, to) };
}

function readingChange({ revision }: RunState, { tool, input }: Call, reading: Reading): Change {
  const digest = own(revision.tools, tool)?.digest ?? null;
  const parsed: Json = reading.issue === undefined ? { parsed: reading.value } : { issue: reading.issue };
  return { field: "tools", tool, from: digest, to: digest, diff: diff({ parsed: input }, parsed) };
}

function changesSince({ run, program }: Session, base: string | null): Change[] {
  const same = run.revision.digest === program.revision.digest && run.declaredInstructions === program.instructions;
  if (same && run.base === base) return [];
  const { changes } = decide(
    { schema: run.format, ...revisionFields(run.revision, run.base, run.declaredInstructions) },
    revisionFields(program.revision, base, program.instructions),
  );
  return changes.map((change) => {
    const [from, to] = [run, program].map(({ revision }) => own(revision.tools, change.tool ?? ""));
    return from && to ? { ...change, diff: diffContracts(from, to) } : change;
  });
}

/** What a comparison found beside the revision. `task` is given only if it is read differently now. */
type Found = {
  readonly base: string | null;
  readonly task?: Json;
  readonly calls?: Reread["calls"];
  readonly budget?: Budget;
};

/** Commits the decision with all that it requires, or nothing. Gives false if a call must be settled first. */
function* carryOut(session: Session, decided: Decided, { base, task, calls, budget }: Found): Steps<boolean> {
  const { run, program } = session;
  const fates = openCalls(run).flatMap((call) => fateOf(session, decided, call, calls?.get(call.index)) ?? []);
  const movesState = run.initialized && decided.changes.some(({ field }) => field === "program");
  // The result of a deferred call is waited for, whatever has changed.
  session.decisionWaits = openCalls(run).some(isDeferred);
  if (session.decisionWaits) return false;
  const unsettled = openCalls(run).find(
    (call) => isInDoubt(call) && (movesState || fates.some((fate) => fate.call === call)),
  );
  if (unsettled) {
    const fields = [...new Set(decided.changes.map(({ field }) => field))].join(", ");
    session.noRetry.set(unsettled.index, `It cannot be tried again, because of what has changed since: ${fields}.`);
    return false;
  }

  const newer = yield* newerAsker(session);
  let entries: Entry[];
  try {
    if (newer) expectRequestsKept(session, fates);
    entries = yield* migrateAll(session, movesState, [...fates, ...restatings(session, fates)]);
  } catch (thrown) {
    if (thrown instanceof Block) refuse(session, decided, thrown.reason);
    throw thrown;
  }
  session.record({
    kind: "decision",
    ...decided,
    ...(program.revision.digest !== run.revision.digest && { revision: program.revision }),
    ...(program.instructions !== run.declaredInstructions && { instructions: program.instructions }),
    ...(base !== run.base && { base }),
    ...(task !== undefined && { task }),
    ...(budget && !isDeepStrictEqual(budget, run.budget) && { budget }),
    ...(newer && { newer }),
  });
  for (const entry of entries) session.record(entry);
  session.observed = null;
  session.earlier = undefined;
  session.authorizedTurn = 0;
  yield* session.flush();
  return true;
}

/** Runs the migrations, and gives the entries that follow the decision. */
function* migrateAll(session: Session, movesState: boolean, fates: readonly Fate[]): Steps<Entry[]> {
  const entries: Entry[] = [];
  for (const fate of fates) {
    const call = fate.call.index;
    if ("drop" in fate) {
      const error = `Not run: ${fate.drop}. Look at how things stand now, and call it again if it is still needed.`;
      entries.push({ kind: "refused", call, code: "DROPPED", error });
      continue;
    }
    const stored = { value: fate.call.input, sent: fate.call.rawInput };
    try {
      const next = fate.path ? yield* runMigration(session, fate.path, stored) : stored;
      const asSent = sentIfChanged(next.sent, next.value);
      entries.push({ kind: fate.kind, call, input: next.value, steps: fate.path ? stepsOf(fate.path) : [], ...asSent });
    } catch (thrown) {
      if (!(fate.optional && thrown instanceof Block && thrown.reason.code === "MIGRATION_FAILED")) throw thrown;
    }
  }
  return movesState ? [yield* handOff(session), ...entries] : entries;
}

function* handOff(session: Session): Steps<Entry> {
  const { run, program } = session;
  const path = statePath(run.limits, program, run.revision.version);
  const refusal = refuseStatePath(path, run.revision.stateShape);
  if (refusal) throw new Block({ code: refusal.code, message: refusal.message }, "code");
  const budget = todaysBudget(session);
  const need = usageFrom((key) => (key === "fuel" ? fuelFor(path) : 0));
  const over = shortfall({ ...run, budget }, spentOrReserved(run), need);
  if (over) throw new Block({ ...over, message: `Under version ${path.to}: ${over.message}` }, "code");

  const { value: state } = yield* runMigration(session, path, { value: run.state, sent: run.state });
  return {
    kind: "handoff",
    state,
    from: { version: path.from, digest: run.revision.digest },
    to: { version: path.to, digest: program.revision.digest },
    steps: stepsOf(path),
    usage: run.usage,
    budget,
    previous: run.handoff,
  };
}

/** Each function runs twice. With none, the schema still does. */
function fuelFor(path: MigrationPath): number {
  return Math.max(1, 2 * stepsOf(path).length);
}

function* runMigration(session: Session, path: MigrationPath, stored: Migrated): Steps<Migrated> {
  const fuel = fuelFor(path);
  session.afford({ fuel });
  yield* session.pay({ kind: "reservation", stages: { migrate: fuel } });
  const jobs = [(): Migrated => migrate(path, stored)];
  const { values, failure } = yield* act({ do: "stage", stage: "migrate", jobs });
  if (failure) throw new Block(failure, "code");
  return values[0] as Migrated;
}
