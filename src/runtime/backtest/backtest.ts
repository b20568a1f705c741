// What today's code would have done to past runs, from a store or from an export. It only reads.

import { type CompiledAgent, compile } from "../../agent/compile.ts";
import { type Agent, isAgent } from "../../agent/config.ts";
import type { RunState } from "../../core/state/run.ts";
import { History } from "../../core/upgrade/history.ts";
import { JournalError } from "../../journal/commit.ts";
import { addressOf } from "../../util/address.ts";
import type { Clock } from "../../util/clock.ts";
import { KeelsonError, type Reason } from "../../util/errors.ts";
import { Secrets } from "../../util/secrets/secrets.ts";
import type { Stopper } from "../../util/stopper.ts";
import { checkOptions } from "../../util/validator.ts";
import { type Agents, agentOf } from "../agents.ts";
import type { StageRunner } from "../driver/stage-runner.ts";
import { unlessGone } from "../errors.ts";
import { readExport } from "../io/export-file.ts";
import { confirmingDamage, JournalReader } from "../io/journal-reader.ts";
import { inBatches, listRows } from "../io/load-row.ts";
import type { Row } from "../io/row.ts";
import { isPlaceholder, whyUnread } from "../io/row.ts";
import type { StoreClient } from "../io/store-client.ts";
import { type Batch, storedBatches } from "../queries/refold.ts";
import { MODEL_OPTIONS, type ModelBacktest, type ModelOptions, modelBacktest } from "./model-backtest.ts";
import { type BacktestedRun, type BacktestReport, Tally, type Whose } from "./report.ts";
import { RunTrial, type TrialDeps } from "./run-trial.ts";

export type BacktestOptions = ModelOptions & {
  /** Only what was decided from this time on: a Date, milliseconds or ISO text. Default: all that is stored. */
  readonly since?: Date | number | string;
  /** Only this agent's runs. An agent that the runtime lacks is tried in place of the one with its name. */
  readonly agent?: string | Agent;
  /** Pass over the runs of agents that are not here. Otherwise they count as unjudged. */
  readonly skipUnknown?: boolean;
  /** Called for every run, with all that was found in it. */
  readonly onRun?: (run: BacktestedRun) => void;
  /** Ends the backtest with `CHECK_ABORTED`. */
  readonly signal?: AbortSignal;
};

type Deps = {
  readonly agents: Agents;
  readonly clock: Clock;
  readonly stages: StageRunner;
  readonly closing?: Stopper;
};

export const BACKTEST_OPTIONS: readonly string[] = [
  "since",
  "agent",
  "skipUnknown",
  "onRun",
  "signal",
  ...MODEL_OPTIONS,
];

/** Runs that are judged together share the cost of the stage time limit. */
const AT_ONCE = 50;

export async function backtest(deps: Deps, store: StoreClient, options: BacktestOptions): Promise<BacktestReport> {
  const test = new Backtest(deps, options);
  const wanted = (row: Row): boolean => {
    test.expectWanted();
    return row.updatedAt >= test.since && !isPlaceholder(row) && test.covers(row.agent);
  };
  for await (const rows of inBatches(deps.clock, listRows(store, { agent: test.only?.name }), AT_ONCE, wanted)) {
    const judged = rows.map((row) => unlessGone(judgeStored(test, store.of(row.tenant), row)));
    for (const run of await Promise.all(judged)) {
      test.add(run);
      if (run && test.model) await test.model.offer(run, () => storedBatches(store.of(run.tenant), run.runId));
    }
  }
  test.expectWanted();
  return test.finish();
}

async function judgeStored(test: Backtest, store: StoreClient, row: Row): Promise<BacktestedRun | undefined> {
  const whose = { runId: row.id, tenant: row.tenant, agent: row.agent };
  try {
    return await confirmingDamage(async () => {
      const trial = test.trialOf(whose);
      if (!(trial instanceof RunTrial)) return trial;
      const unread = whyUnread(row);
      if (unread) return unjudgedRun(whose, unread);
      const history = new History(test.since);
      const reader = await JournalReader.open(store, row.id);
      const { chain } = reader;
      chain.apply = history.apply;
      for await (const _ of reader.pages()) {
        test.expectWanted();
        if (chain.head.seq < reader.stored.row.head.seq) await trial.hear(chain.run, history.take(chain.run));
      }
      await trial.hear(chain.run, history.take());
      return trial.findings;
    });
  } catch (thrown) {
    if (thrown instanceof JournalError) return unjudgedRun(whose, thrown);
    throw thrown;
  }
}

type Read = { readonly history: History; readonly batches: readonly Batch[] };

/** Throws unless all of the text is whole. Of a run that is in it twice, the longer history counts. */
export async function backtestExport(deps: Deps, text: string, options: BacktestOptions): Promise<BacktestReport> {
  const test = new Backtest(deps, options);
  const histories: Read[] = [];
  const exported = readExport(text, (chain) => {
    const history = new History(test.since);
    const batches: Batch[] = [];
    histories.push({ history, batches });
    chain.apply = (run, entry) => {
      if (test.model)
        batches.push({ format: run.format, entries: run.position === 1 ? [run.started, entry] : [entry] });
      history.apply(run, entry);
    };
  });
  const runs = new Map<string, { readonly run: RunState } & Read>();
  for (const [at, { run }] of exported.entries()) {
    const key = `${run.key} ${addressOf(run.started.tenant, run.id)}`;
    if (run.head.seq > (runs.get(key)?.run.head.seq ?? 0)) runs.set(key, { run, ...(histories[at] as Read) });
  }
  for (const { run, history, batches } of runs.values()) {
    const { id: runId, tenant = null, agent } = run.started;
    if (!test.covers(agent)) continue;
    test.expectWanted();
    const trial = test.trialOf({ runId, tenant, agent });
    if (trial instanceof RunTrial) await trial.hear(run, history.take());
    const found = trial instanceof RunTrial ? trial.findings : trial;
    test.add(found);
    if (found) await test.model?.offer(found, () => batches);
  }
  return test.finish();
}

/** One backtest: its options, checked, and what it has found so far. */
class Backtest {
  readonly tally = new Tally();
  readonly since: number;
  readonly only: CompiledAgent | undefined;
  readonly model: ModelBacktest | undefined;
  private readonly deps: Deps & TrialDeps;
  private readonly options: BacktestOptions;

  constructor(deps: Deps, options: BacktestOptions) {
    const validator = checkOptions("backtest", options, BACKTEST_OPTIONS);
    const { since, agent, skipUnknown = false, onRun, signal } = options;
    if (onRun !== undefined) validator.at("onRun").callback(onRun);
    validator.at("skipUnknown").flag(skipUnknown);
    validator.at("signal").signal(signal);
    validator
      .at("agent")
      .expect(agent === undefined || typeof agent === "string" || isAgent(agent), "be an agent or its name");
    this.since = since === undefined ? 0 : validator.at("since").time(since);
    this.only =
      typeof agent === "string" ? agentOf(deps.agents, validator.at("agent").name(agent)) : agent && compile(agent);
    this.deps = { ...deps, secrets: new Secrets(() => undefined) };
    this.options = options;
    const agents = this.only ? new Map([[this.only.name, this.only]]) : deps.agents;
    const scope = {
      agents,
      since: this.since,
      signal,
      onTurn: options.onTurn,
      expectWanted: () => this.expectWanted(),
    };
    this.model = modelBacktest(deps, scope, options, validator);
  }

  async finish(): Promise<BacktestReport> {
    const { report } = this.tally;
    const model = await this.model?.run();
    return model ? { ...report, ok: report.ok && model.changed.length + model.unjudged.length === 0, model } : report;
  }

  covers(agent: string): boolean {
    return this.only ? agent === this.only.name : !this.options.skipUnknown || this.deps.agents.has(agent);
  }

  /** Without its agent, this is all that can be said of the run. */
  trialOf(whose: Whose): RunTrial | BacktestedRun {
    const agent = this.only ?? this.deps.agents.get(whose.agent);
    if (agent) return new RunTrial(this.deps, agent, whose);
    const message = `No agent here is named ${whose.agent}. Add it, or skip unknown agents.`;
    return unjudgedRun(whose, { code: "AGENT_MISSING", message });
  }

  add(run: BacktestedRun | undefined): void {
    if (!run) return;
    this.tally.add(run);
    this.options.onRun?.(run);
  }

  /** A report on some of the runs must not pass for one on all. */
  expectWanted(): void {
    if (this.options.signal?.aborted || this.deps.closing?.stopped)
      throw new KeelsonError("CHECK_ABORTED", `The backtest was stopped after ${this.tally.runs} runs. Run it again.`);
  }
}

function unjudgedRun(whose: Whose, { code, message }: Reason): BacktestedRun {
  return {
    ...whose,
    calls: 0,
    changed: [],
    diverged: [],
    unjudged: [{ ...whose, what: "run", reason: { code, message } }],
  };
}
