import { randomBytes } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import type { CompiledAgent } from "../../agent/compile.ts";
import { checkedBudget } from "../../agent/figures.ts";
import { boundsOf } from "../../core/state/limits.ts";
import type { RunState } from "../../core/state/run.ts";
import { decodeCommit, JournalError, NO_HEAD } from "../../journal/commit.ts";
import type { EntryOf } from "../../journal/entry.ts";
import { sentIfChanged } from "../../journal/entry.ts";
import type { Budget } from "../../journal/terms.ts";
import { newRow } from "../../stores/rows.ts";
import type { Labels, LoadPage, NewRun, Transaction } from "../../stores/store.ts";
import { MOST_PRIORITY } from "../../stores/turns.ts";
import { hasCode, KeelsonError, sentence } from "../../util/errors.ts";
import { type Json, own, toJson } from "../../util/json.ts";
import type { Stopper } from "../../util/stopper.ts";
import { Validator } from "../../util/validator.ts";
import { firstCommitOf, type RunStart } from "../driver/first-commit.ts";
import type { StageRunner } from "../driver/stage-runner.ts";
import type { Presence } from "../fleet/presence.ts";
import { load } from "../io/load-row.ts";
import type { Row } from "../io/row.ts";
import type { StoreClient } from "../io/store-client.ts";

export type StartOptions = {
  /** Starting the same id with the same task, labels and budget again is the same run. Default: a random id. */
  readonly id?: string;
  /** Lowers the agent's budget. */
  readonly budget?: Partial<Budget>;
  readonly labels?: Labels;
  /** A whole number. Workers take higher ones first, and children inherit it. Default: 0. */
  readonly priority?: number;
  /** A `pg` client that is in a transaction on the store's database. The run exists if and only if that commits. */
  readonly transaction?: Transaction;
};

export type StartDeps = { readonly store: StoreClient; readonly presence: Presence; readonly stages: StageRunner };

const MOST_LABELS = 64;

type Given = Pick<RunStart, "id" | "labels" | "callerBudget" | "priority">;

/** `fresh` is absent if this very run was stored before, unless only a transaction may be able to see it yet. */
type Created = { readonly id: string; readonly fresh?: { readonly row: Row; readonly run: RunState } };

/** Stores a new run. A caller that will drive it gives a `stopper`, and gets the run's lease. */
export async function create(
  deps: StartDeps,
  agent: CompiledAgent,
  task: unknown,
  options: StartOptions,
  stopper: Stopper | undefined,
): Promise<Created> {
  const given = checkedOptions(agent, options);
  const { transaction } = options;
  const firstCommit: LoadPage = { bytes: 1, transaction };
  let start: RunStart;
  try {
    start = { ...given, ...(await parseTask(agent, task)) };
  } catch (thrown) {
    const refused = hasCode(thrown, "INVALID_TASK");
    if (refused && options.id && (await isRedelivery(deps, agent, given, task, firstCommit))) return { id: given.id };
    throw thrown;
  }
  await deps.presence.begin();
  const { run, stored } = await firstCommitOf(deps, agent, start);
  const leased = stopper?.stopped === false && !deps.presence.isReplaced(agent.name);
  const fresh: NewRun = {
    ...stored,
    transaction,
    start: leased ? { leaseMs: deps.store.leaseMs } : { status: "ready", due: true },
  };
  const { created, now, mark } = await deps.store.create(fresh);
  if (created) return { id: run.id, fresh: { row: { ...newRow(fresh, now, mark), tenant: deps.store.tenant }, run } };
  const { row, commits, inboxPosted } = await load(deps.store, run.id, 0, firstCommit);
  expectSameRun(row, startOf(commits), run);
  const untouched = row.epoch === 0 && row.head.seq === 1 && inboxPosted === 0;
  return { id: run.id, ...(transaction && untouched && { fresh: { row, run } }) };
}

/** What a new run would begin with. Throws as `start` would for wrong options or a wrong task. */
export async function checkedStart(
  agent: CompiledAgent,
  task: unknown,
  options: StartOptions,
  validator?: Validator,
): Promise<RunStart> {
  return { ...checkedOptions(agent, options, validator), ...(await parseTask(agent, task)) };
}

function checkedOptions(
  agent: CompiledAgent,
  options: StartOptions,
  validator: Validator = new Validator("INVALID_ARGUMENT", "Starting a run"),
): Given {
  const { transaction } = options;
  // A pool would run each statement outside the transaction.
  const isClient = typeof transaction?.query === "function" && !("totalCount" in transaction);
  validator
    .at("transaction")
    .expect(transaction === undefined || isClient, "be a pg client, such as pool.connect() gives");
  const id = checkedRunId(options.id, validator);
  const callerBudget = checkedBudget(options.budget, validator.at("budget"));
  if (callerBudget.usd !== undefined && !agent.has.prices && !agent.config.configure)
    validator.at("budget.usd").refuse("needs the agent to have prices");
  const labels = Object.entries(validator.at("labels").object(options.labels ?? {}));
  validator.at("labels").expect(labels.length <= MOST_LABELS, `hold at most ${MOST_LABELS} labels`);
  const checked = labels.map(([key, value]) => [
    validator.at("labels key").name(key),
    validator.at("labels").at(key).text(value, 1_024),
  ]);
  const priority = validator.at("priority").integer(options.priority ?? 0, -MOST_PRIORITY, MOST_PRIORITY);
  return { id, ...(priority !== 0 && { priority }), labels: Object.freeze(Object.fromEntries(checked)), callerBudget };
}

async function parseTask(agent: CompiledAgent, task: unknown): Promise<Pick<RunStart, "task" | "sent">> {
  const refuse = (problem: string): KeelsonError =>
    new KeelsonError("INVALID_TASK", `The task for ${agent.name} ${sentence(problem)} Nothing was started.`);
  const measure = (value: unknown): Json => {
    const measured = toJson(value, boundsOf(agent.limits, "taskBytes"));
    if (measured.ok) return measured.value;
    throw refuse(
      measured.oversized
        ? `is too large: ${measured.problem}. Shrink it, or raise the agent's limits`
        : `is not JSON: ${measured.problem}`,
    );
  };
  if (!agent.parseTask) {
    if (typeof task !== "string") throw refuse("must be a string, unless the agent has a taskSchema");
    return { task: measure(task) };
  }
  const sent = measure(task);
  const parsed = await agent.parseTask(sent);
  if (parsed.issue !== undefined) throw refuse(`does not fit taskSchema: ${parsed.issue}`);
  const value = measure(parsed.value);
  return { task: value, ...sentIfChanged(sent, value) };
}

/** The id is taken. That is the same run only if it has the same agent, task, labels and budget. */
function expectSameRun(row: Row, first: EntryOf<"started"> | undefined, { started }: RunState): void {
  // Whoever goes on to read the run reports the damage.
  if (!first) return;
  if (row.agent !== started.agent) throw conflict(started.id, [`the agent ${row.agent}`]);
  const sameTask = isDeepStrictEqual(sentOf(first), sentOf(started)) || isDeepStrictEqual(first.task, started.task);
  const differences = [...(sameTask ? [] : ["another task"]), ...differencesOf(first, started)];
  if (differences.length > 0) throw conflict(started.id, differences);
}

/** Whether a task that today's schema refuses has already started this very run. */
async function isRedelivery(
  { store }: StartDeps,
  { name }: CompiledAgent,
  given: Given,
  task: unknown,
  firstCommit: LoadPage,
): Promise<boolean> {
  const stored = await store.load(given.id, 0, firstCommit);
  const first = typeof stored === "string" ? undefined : startOf(stored.commits);
  if (first?.agent !== name) return false;
  const sent = toJson(task, boundsOf(first.limits, "taskBytes"));
  if (!sent.ok || !isDeepStrictEqual(sent.value, sentOf(first))) return false;
  const differences = differencesOf(first, given);
  if (differences.length > 0) throw conflict(given.id, differences);
  return true;
}

/** It gives names and no values, since the run may be another customer's. */
function differencesOf(first: EntryOf<"started">, again: Given): string[] {
  const differing = (what: string, a: Readonly<Record<string, unknown>>, b: typeof a): string[] => {
    const keys = Object.keys({ ...a, ...b }).filter((key) => own(a, key) !== own(b, key));
    return keys.length > 0 ? [`${what} (${keys.sort().join(", ")})`] : [];
  };
  return [
    ...(first.fork ? ["a history that was forked from another run"] : []),
    ...differing("other labels", first.labels, again.labels),
    ...differing("another budget", first.callerBudget, again.callerBudget),
  ];
}

function conflict(id: string, differences: readonly string[]): KeelsonError {
  return new KeelsonError(
    "RUN_CONFLICT",
    `Run ${JSON.stringify(id)} already exists, with ${differences.join(" and ")}. Use another id, or resume that run.`,
  );
}

export function startOf(commits: readonly string[]): EntryOf<"started"> | undefined {
  try {
    const [first] = decodeCommit(NO_HEAD, commits[0] ?? "").commit?.entries ?? [];
    return first?.kind === "started" ? first : undefined;
  } catch (thrown) {
    if (thrown instanceof JournalError) return undefined;
    throw thrown;
  }
}

function sentOf({ task, sent = task }: EntryOf<"started">): Json {
  return sent;
}

/** The caller's id for a new run, or else a random one. */
export function checkedRunId(given: string | undefined, validator: Validator): string {
  return validator.at("id").name(given ?? `run_${randomBytes(10).toString("hex")}`);
}
