// Asks today's model about a sample of recorded turns, within a budget.

import type { CompiledAgent } from "../../agent/compile.ts";
import { roundUsd } from "../../core/state/budget.ts";
import type { Charge } from "../../model/settings.ts";
import { KeelsonError, type Reason } from "../../util/errors.ts";
import type { Validator } from "../../util/validator.ts";
import { unlessGone } from "../errors.ts";
import type { ChangedTurn, ModelCost, ModelReport, UnjudgedTurn } from "./model-report.ts";
import { hasSameCalls, replyOf, total } from "./model-report.ts";
import { type BacktestedRun, reasonToReport } from "./report.ts";
import { Sample, type SampledTurn, type Source } from "./sample.ts";
import { type TurnDeps, type TurnTrial, turnTrial } from "./turn-trial.ts";

export type ModelOptions = {
  /** Also put a sample of the recorded turns to today's model and instructions. It needs a `budget`. */
  readonly model?: boolean;
  /** The most that those calls may cost. Give one, or both. */
  readonly budget?: { readonly usd?: number; readonly tokens?: number };
  /** How many turns to ask about. Default 100, and at most 10,000. */
  readonly sample?: number;
  /** The same seed picks the same turns from the same history. Default 0. */
  readonly seed?: number;
  /** Called as each sampled turn is begun, counting from 1. */
  readonly onTurn?: (progress: { readonly number: number; readonly sampled: number }) => void;
};

export const MODEL_OPTIONS = ["model", "budget", "sample", "seed", "onTurn"] as const;

type Scope = {
  readonly agents: ReadonlyMap<string, CompiledAgent>;
  readonly since: number;
  readonly onTurn: ModelOptions["onTurn"];
  readonly signal: AbortSignal | undefined;
  /** Throws once the backtest has been stopped. */
  expectWanted(): void;
};

type Finding = {
  readonly unjudged?: UnjudgedTurn;
  readonly changed?: ChangedTurn;
  readonly cost?: ModelReport["cost"];
};

const AT_ONCE = 4;
const UNITS = ["tokens", "usd"] as const;

/** Undefined unless the options ask for it. */
export function modelBacktest(
  deps: TurnDeps,
  scope: Scope,
  options: ModelOptions,
  validator: Validator,
): ModelBacktest | undefined {
  const { model = false, budget, sample = 100, seed = 0 } = options;
  validator.at("model").flag(model);
  if (!model) {
    for (const key of MODEL_OPTIONS.slice(1))
      if (options[key] !== undefined) validator.at(key).refuse("has no use without model: true");
    return undefined;
  }
  const at = validator.at("budget");
  const { usd, tokens } = at.object(budget ?? {}, UNITS);
  at.expect(
    usd !== undefined || tokens !== undefined,
    "be given, as { usd } or { tokens }, since model calls cost money",
  );
  const most = {
    usd: usd === undefined ? Infinity : at.at("usd").amount(usd),
    tokens: tokens === undefined ? Infinity : at.at("tokens").integer(tokens, 0),
  };
  const unpriced = [...scope.agents.values()].find(({ has, config }) => !has.prices && !config.configure);
  if (usd !== undefined && unpriced) throw pricesMissing(unpriced.name);
  if (scope.onTurn !== undefined) validator.at("onTurn").callback(scope.onTurn);
  const size = validator.at("sample").integer(sample, 1, 10_000);
  return new ModelBacktest(deps, scope, most, new Sample(size, validator.at("seed").integer(seed, 0), scope.since));
}

export class ModelBacktest {
  private readonly deps: TurnDeps;
  private readonly scope: Scope;
  private readonly budget: Charge;
  private readonly sample: Sample;
  /** The calls under way, with their worst cases. */
  private readonly reserved = new Map<Promise<void>, Charge>();
  private readonly spent = { tokens: 0, usd: 0 };
  private readonly charges: ModelCost[] = [];
  private readonly withheld = new Set<string>();
  /** The agents whose model has been called. */
  private readonly called = new Set<string>();
  /** The agents whose provider has run a tool unasked, and would again. */
  private readonly stopped = new Map<string, Reason>();

  constructor(deps: TurnDeps, scope: Scope, budget: Charge, sample: Sample) {
    this.deps = deps;
    this.scope = scope;
    this.budget = budget;
    this.sample = sample;
  }

  /** A run that is damaged, or whose agent is not here, has been reported as that, and gives no turns. */
  async offer({ runId, tenant, agent, unjudged }: BacktestedRun, read: Source["read"]): Promise<void> {
    if (unjudged.some(({ what }) => what === "run")) return;
    await unlessGone(this.sample.offer({ whose: { runId, tenant, agent }, read }));
  }

  async run(): Promise<ModelReport> {
    const findings: Finding[] = [];
    try {
      for (const [at, sampled] of this.sample.turns.entries()) {
        this.scope.expectWanted();
        this.scope.onTurn?.({ number: at + 1, sampled: this.sample.turns.length });
        try {
          const trial = await this.admit(sampled);
          const call: Promise<void> = this.compare(sampled, trial).then((finding) => {
            findings[at] = finding;
            this.reserved.delete(call);
          });
          this.reserved.set(call, trial.worstCase);
        } catch (thrown) {
          if (!(thrown instanceof KeelsonError)) throw thrown;
          findings[at] = unjudged(sampled, thrown);
        }
      }
    } finally {
      await Promise.all(this.reserved.keys());
    }
    this.scope.expectWanted();
    const costs = findings.flatMap(({ cost }) => cost ?? []);
    return {
      sampled: findings.length,
      compared: costs.length,
      changed: findings.flatMap(({ changed }) => changed ?? []),
      unjudged: findings.flatMap((finding) => finding.unjudged ?? []),
      cost: { was: total(costs.map(({ was }) => was)), now: total(costs.map(({ now }) => now)) },
      spent: total(this.charges),
      withheld: [...this.withheld],
    };
  }

  /** Waits until the turn's worst case fits beside those under way. So their timing never decides which turns are asked. */
  private async admit(sampled: SampledTurn): Promise<TurnTrial> {
    const { agent } = sampled.source.whose;
    const trial = await turnTrial(this.deps, this.scope.agents.get(agent) as CompiledAgent, sampled);
    if (this.budget.usd < Infinity && !trial.priced) throw pricesMissing(agent);
    const short = (): keyof Charge | undefined => {
      const most = total([this.spent, trial.worstCase, ...this.reserved.values()]);
      return UNITS.find((unit) => (most[unit] ?? 0) > this.budget[unit]);
    };
    // An agent's first call goes alone, in case its provider runs tools unasked.
    const lanes = (): number => (this.called.has(agent) ? AT_ONCE : 1);
    while (this.reserved.size > 0 && (this.reserved.size >= lanes() || short()))
      await Promise.race(this.reserved.keys());
    this.scope.expectWanted();
    const stopped = this.stopped.get(agent);
    if (stopped) throw new KeelsonError(stopped.code, `It was not asked, after an earlier turn. ${stopped.message}`);
    const unit = short();
    if (!unit) return trial;
    const left = Math.max(0, roundUsd(this.budget[unit] - this.spent[unit]));
    const message = `It could cost ${trial.worstCase[unit]} ${unit}, and the budget had ${left} left. Raise that, or lower sample.`;
    throw new KeelsonError("BUDGET_EXHAUSTED", message);
  }

  private async compare(sampled: SampledTurn, trial: TurnTrial): Promise<Finding> {
    const { whose } = sampled.source;
    for (const name of trial.withheld) this.withheld.add(name);
    const asked = await trial.ask(this.scope.signal);
    for (const unit of UNITS) this.spent[unit] += asked.charge[unit];
    const cost = trial.priced ? asked.charge : { tokens: asked.charge.tokens };
    this.charges.push(cost);
    if (asked.charge.tokens > 0) this.called.add(whose.agent);
    if (!asked.ok) {
      if (asked.reason.code === "PROVIDER_RAN_TOOL") this.stopped.set(whose.agent, asked.reason);
      return unjudged(sampled, asked.reason);
    }
    const { at, was } = trial;
    const changed = { ...whose, turn: sampled.turn, at, was: replyOf(was), now: replyOf(asked.value) };
    return { cost: { was: trial.cost, now: cost }, ...(!hasSameCalls(was, asked.value) && { changed }) };
  }
}

function unjudged({ source, turn }: SampledTurn, reason: Reason): Finding {
  return { unjudged: { ...source.whose, turn, reason: reasonToReport(reason) } };
}

function pricesMissing(agent: string): KeelsonError {
  const message = `The agent ${agent} has no prices to count a usd budget by. Add prices, or give the budget in tokens.`;
  return new KeelsonError("PRICES_MISSING", message);
}
