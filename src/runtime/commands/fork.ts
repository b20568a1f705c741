// A fork is a new run whose journal begins with a copy of another's. So it needs nothing of that run afterwards, and every
// view shows its whole history. It is built and tried in memory, and stored in one transaction.

import { isDeepStrictEqual } from "node:util";
import { add } from "../../core/state/budget.ts";
import { familyOf, worksApart } from "../../core/state/claim.ts";
import { runKeyOf } from "../../core/state/fold.ts";
import { applyChecked } from "../../core/state/inbox-item.ts";
import { pastOf } from "../../core/state/past.ts";
import type { RunState } from "../../core/state/run.ts";
import { SnapshotTaker } from "../../core/state/snapshot-taker.ts";
import type { Entry, EntryOf } from "../../journal/entry.ts";
import { messageIdsIn } from "../../journal/inbox.ts";
import type { Usage } from "../../journal/terms.ts";
import type { Labels, NewRun } from "../../stores/store.ts";
import { KeelsonError } from "../../util/errors.ts";
import type { Json } from "../../util/json.ts";
import { checkOptions, Validator } from "../../util/validator.ts";
import { agentOf } from "../agents.ts";
import { firstCommitOf } from "../driver/first-commit.ts";
import { entryOf, runsBeside, type Since, since } from "../driver/originals.ts";
import type { ReadDeps } from "../driver/reads.ts";
import { ended, gone, moved } from "../errors.ts";
import { JournalReader } from "../io/journal-reader.ts";
import { recall } from "../io/load-past.ts";
import { load, NO_COMMITS } from "../io/load-row.ts";
import { checkedItems } from "../io/load-run.ts";
import { NewJournal } from "../io/new-journal.ts";
import type { Row } from "../io/row.ts";
import type { StoreClient } from "../io/store-client.ts";
import { mostWholeBytes, tooLargeToHold } from "../io/whole-value.ts";
import type { Run } from "../queries/run-view.ts";
import { getRun } from "../queries/run-view.ts";
import type { Found } from "../queries/turn-start.ts";
import { type Point, PointFinder, turnNotFound } from "../queries/turn-start.ts";
import type { By } from "./answers.ts";
import { dryRunOf } from "./check.ts";
import { checkedRunId, checkedStart, startOf } from "./start.ts";

export type ForkOptions = By & {
  /** The fork takes this turn afresh. Turns count from 1. */
  readonly turn: number;
  /** Forking the same turn under the same id again gives the same run. Default: a random id. */
  readonly id?: string;
};

/** A fork that parts before a message takes its original's place. */
export type MessageBranch = {
  /** The task is message 0. */
  readonly message: number;
  /** How many messages the original must have, so that none is dropped unseen. */
  readonly messages: number;
  /** In place of the message's own. */
  readonly content?: Json;
  /** The start of a run with another task. */
  readonly restart?: EntryOf<"started">;
  readonly labels?: Labels;
};

export type Branch = { readonly turn: number } | MessageBranch;

type Plan = { readonly id: string; readonly by: string | null; readonly branch: Branch };
type Batch = { readonly at: number; readonly entries: readonly Entry[] };

export function fork(deps: ReadDeps, of: string, options: ForkOptions): Promise<Run> {
  const validator = checkOptions("fork", options, ["turn", "id", "by"]);
  const turn = validator.at("turn").integer(options.turn, Number.MIN_SAFE_INTEGER);
  const id = checkedRunId(options.id, validator);
  const by = options.by === undefined ? null : validator.at("by").name(options.by);
  return forkAt(deps, of, { id, by, branch: { turn } });
}

export async function forkAt(deps: ReadDeps, of: string, { id, by, branch }: Plan): Promise<Run> {
  const { store } = deps;
  const replacing = "message" in branch ? branch : undefined;
  const { original, row, copied, found, dropped } = await readOriginal(
    store,
    of,
    replacing?.message === 0 ? undefined : branch,
  );
  if (replacing) expectReplaceable(original, replacing);
  const { turn } = found;
  const now = store.time.earliest();
  const { schedule: _schedule, ...first } = replacing?.restart ?? original.started;
  const fork = {
    ...{ of, turn, now, family: familyOf(original), key: original.started.fork?.key ?? runKeyOf(original.started) },
    copied: copied.reduce((sum, { entries }) => sum + entries.length, 1),
    ...(replacing && { replaces: { messages: original.messages.count } }),
  };
  const started = { ...first, id, fork, labels: { ...first.labels, ...replacing?.labels } };

  const journal = new NewJournal(started);
  for (const batch of copied) journal.add(batch);
  const key = runKeyOf({ ...started, now });
  const inherited = replacing && { dropsUnread: true as const, dropped, used: await usedBy(store, original) };
  journal.add({ at: now, entries: [{ kind: "forked", of, turn, key, by, ...inherited }] });
  const done = await since(store, original, turn);
  const earlier = original.originals.map((each): Entry => ({ kind: "original", ...each, rejections: [] }));
  const runs = [...done.runs, ...(await runsBeside(store, original))];
  journal.add({ at: now, entries: [...earlier, entryOf({ ...done, runs }, journal.run)] });
  for await (const known of writesBeyond(store, done)) journal.add({ at: now, entries: [known] });
  if (replacing)
    for (const entry of carriedOver(original, journal.run, found, replacing))
      journal.add({ at: now, entries: [entry] });

  // What a restore lost of the original is lost to the fork too.
  const fresh: NewRun = { ...journal.stored, mark: row.mark, original: of, start: { status: "ready", due: true } };
  await expectRunnable(deps, journal.run, row);
  if (!(await store.create(fresh)).created) await expectSameFork(store, started);
  return getRun(store, id);
}

function expectReplaceable({ id, ending, cancel, received, queue }: RunState, { messages }: MessageBranch): void {
  if (ending || cancel) throw ended(id);
  if (received + queue.length !== messages)
    throw new KeelsonError("CHAT_OUT_OF_STEP", "The chat has had another message meanwhile. Reload the chat.");
}

/** All that it has used, its live children too. A fork that took no turn is charged one, so that forks cannot be made without end. */
async function usedBy(store: StoreClient, { id, turns, started }: RunState): Promise<Usage> {
  const { usage } = await getRun(store, id);
  const idle = started.fork !== undefined && turns < started.fork.turn;
  return add({ usd: 0, ...usage }, { turns: idle ? 1 : 0 });
}

/** What an operator has granted the original since, and the messages that the fork is to read. */
function carriedOver(
  original: RunState,
  fork: RunState,
  { unread, message }: Found,
  { content }: MessageBranch,
): Entry[] {
  const { extensions: budget, limits } = original;
  const same = isDeepStrictEqual([budget, limits], [fork.extensions, fork.limits]);
  const granted: Entry[] = same ? [] : [{ kind: "extended", budget, limits, by: null }];
  return message ? [...granted, ...unread, { ...message, message: content ?? message.message }] : granted;
}

type Read = {
  readonly original: RunState;
  readonly row: Row;
  readonly copied: Batch[];
  readonly found: Found;
  /** The ids of the messages that come after the point. */
  readonly dropped: string[];
};

/** Checks all of the journal, since a fork must know every write that follows the turn too. With no point, nothing is copied. */
async function readOriginal(store: StoreClient, id: string, point: Point | undefined): Promise<Read> {
  const reader = await JournalReader.open(store, id);
  const { row } = reader.stored;
  if (row.sealed) throw moved();
  if (row.parent !== null) {
    const message = `Run ${id} is a sub-agent's, and cannot go on apart from its parent. Fork run ${row.parent} at the turn that started it.`;
    throw new KeelsonError("INVALID_ARGUMENT", message);
  }
  const finder = point && new PointFinder(point);
  const batches: Batch[] = [];
  const ids: string[] = [];
  let bytes = 0;
  for await (const page of reader.pages()) {
    for (const { commit, text } of page) {
      for (const id of commit.entries.flatMap(messageIdsIn)) ids.push(id);
      if (!finder || finder.found) continue;
      for (const entry of commit.entries) if (!finder.found) finder.add(entry);
      batches.push(commit);
      bytes += text.length;
      if (bytes > mostWholeBytes())
        throw tooLargeToHold(`The history to copy from run ${id}`, "No fork was made. Raise --max-old-space-size.");
    }
  }
  const original = reader.chain.run;
  const items = checkedItems(reader.stored, original);
  applyChecked(original, items);
  const inbox = items.filter((item) => item.kind === "message");
  const found = finder ? (finder.found ?? finder.beforeMessage(inbox)) : { entries: 1, turn: 1, unread: [] };
  if (!found)
    throw point && "turn" in point
      ? turnNotFound(original, point.turn)
      : new KeelsonError("TURN_NOT_FOUND", `Run ${id} has no such message.`);
  const copied = copyOfFirst(found.entries, batches);
  const kept = new Set([...copied.flatMap(({ entries }) => entries), ...found.unread].flatMap(messageIdsIn));
  const dropped = [...new Set([...ids, ...inbox.flatMap(messageIdsIn)])].filter(
    (each) => !kept.has(each) && each !== found.message?.id,
  );
  return { original, row, found, copied, dropped };
}

/** Leaves out the start, and what an original that is itself a fork was told, since the new fork is told all of that again. */
function copyOfFirst(count: number, batches: readonly Batch[]): Batch[] {
  let position = 0;
  const isCopied = ({ kind }: Entry): boolean =>
    ++position <= count && kind !== "started" && kind !== "known" && kind !== "original";
  return batches
    .map(({ at, entries }) => ({ at, entries: entries.filter(isCopied) }))
    .filter(({ entries }) => entries.length > 0);
}

/** The start of a run like the original, with another task and under today's code. */
export async function checkedTask(
  deps: ReadDeps,
  { started }: RunState,
  id: string,
  task: unknown,
): Promise<EntryOf<"started">> {
  const agent = agentOf(deps.agents, started.agent);
  const options = { id, labels: started.labels, budget: started.callerBudget, priority: started.priority };
  const start = await checkedStart(agent, task, options, new Validator("INVALID_ARGUMENT", "fork"));
  return (await firstCommitOf(deps, agent, start)).run.started;
}

/** The family's writes that the copy lacks: the original's later ones, and all those of its sub-agents. */
async function* writesBeyond(store: StoreClient, { original, runs }: Since): AsyncGenerator<EntryOf<"known">> {
  const seen = new Set<string>();
  for (const run of runs) {
    for (const { by, turn, tool, version, input, sent, intent, result: kept, written, child } of pastOf(run)) {
      const lacking = by !== undefined || (written && !child && (run.id !== original.id || turn >= original.turn));
      // An independent child's writes without a key are its own affair.
      if (!lacking || !intent || !kept || (intent.key === undefined && worksApart(run))) continue;
      if (seen.size === seen.add(intent.idempotencyKey).size) continue;
      const result = "seq" in kept ? await recall(store, run.id, kept) : kept;
      if (result) yield { kind: "known", by: by ?? run.id, tool, version, input, sent, ...intent, ...result };
    }
  }
}

/** A process without the agent's code cannot tell, and leaves that to the worker. */
async function expectRunnable(deps: ReadDeps, run: RunState, row: Row): Promise<void> {
  const agent = deps.agents.get(run.started.agent);
  if (!agent) return;
  const loaded = { run, items: [], inboxRead: 0, snapshots: new SnapshotTaker(), now: deps.store.time.earliest() };
  await dryRunOf(deps, agent, { ...loaded, row: { ...row, leaseUntil: null } });
  const refused = run.decision?.refused;
  if (refused)
    throw new KeelsonError(
      refused.code,
      `No fork was made, since today's code could not take it up. ${refused.message}`,
    );
}

async function expectSameFork(store: StoreClient, { id, fork }: EntryOf<"started">): Promise<void> {
  // If the id is free, the original has been erased since it was read.
  if (fork && (await store.load(id, NO_COMMITS)) === "missing") throw gone(fork.of, "deleted");
  const first = startOf((await load(store, id, 0, { bytes: 1 })).commits);
  // Two forks that replace a run may differ in their message alone.
  const replaces = fork?.replaces || first?.fork?.replaces;
  if (!replaces && first?.fork?.of === fork?.of && first?.fork?.turn === fork?.turn) return;
  throw new KeelsonError(
    "RUN_CONFLICT",
    `Run ${JSON.stringify(id)} already exists, and is not this fork. Use another id.`,
  );
}
