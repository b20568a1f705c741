// Puts one run's history to today's code, under the stage time limit.

import type { CompiledAgent } from "../../agent/compile.ts";
import { rereadInput, rereadTask } from "../../agent/reread.ts";
import type { Reading } from "../../core/machine/action.ts";
import { failureOf } from "../../core/machine/jobs.ts";
import type { RunState } from "../../core/state/run.ts";
import {
  type Gathered,
  type PastStep,
  type RuledCall,
  type Shaped,
  wasCarriedOut,
} from "../../core/upgrade/history.ts";
import { Judge, mismatch, type NewEnding, type NewVerdict } from "../../core/upgrade/judge.ts";
import type { Clock } from "../../util/clock.ts";
import { messageOf, type Reason } from "../../util/errors.ts";
import type { Json } from "../../util/json.ts";
import type { Secrets } from "../../util/secrets/secrets.ts";
import { withTimeout } from "../../util/timeout.ts";
import type { StageRunner } from "../driver/stage-runner.ts";
import type { BacktestedRun, ChangedCall, DivergedStage, JudgedStage, Unjudged, Whose } from "./report.ts";
import { reasonToReport } from "./report.ts";

export type TrialDeps = { readonly clock: Clock; readonly stages: StageRunner; readonly secrets: Secrets };

type Tried<T> = { readonly value?: T; readonly failure?: Reason };
type Judged = Tried<NewVerdict | NewEnding>;

export class RunTrial {
  private readonly deps: TrialDeps;
  private readonly agent: CompiledAgent;
  private readonly whose: Whose;
  private readonly judge: Judge;
  /** Each task that the run has had, as today's schema reads it. */
  private readonly tasks = new Map<Json, Tried<Json>>();
  private readonly changed: ChangedCall[] = [];
  private readonly diverged: DivergedStage[] = [];
  private readonly unjudged: Unjudged[] = [];
  private calls = 0;
  private steps = 0;

  constructor(deps: TrialDeps, agent: CompiledAgent, whose: Whose) {
    this.deps = deps;
    this.agent = agent;
    this.whose = whose;
    this.judge = new Judge(agent, agent.config.policy?.load !== undefined);
  }

  /** Undefined if no stage of the run's own ran in the time asked about. */
  get findings(): BacktestedRun | undefined {
    const { whose, calls, changed, diverged, unjudged } = this;
    return this.steps === 0 ? undefined : { ...whose, calls, changed, diverged, unjudged };
  }

  async hear(run: RunState, { calls, stages }: Gathered): Promise<void> {
    const rulings = calls.flatMap((call) => call.rulings);
    const inputs = await this.bounded(run, "An inputSchema", () => this.withTodaysInputs(rulings));
    const steps = [...(inputs.value ?? rulings), ...stages];
    for (const { task } of steps) if (!this.tasks.has(task)) this.tasks.set(task, await this.reread({ ...run, task }));
    const results = await this.rerun(steps, run.limits.stageMs);
    this.steps += steps.length;
    let at = 0;
    for (const call of calls) {
      const verdicts = results.slice(at, at + call.rulings.length) as Tried<NewVerdict>[];
      this.addCall(call, inputs.failure ? [{ failure: inputs.failure }] : verdicts);
      at += call.rulings.length;
    }
    for (const stage of stages) this.addStage(stage, results[at++] as Tried<NewEnding>);
  }

  /** A transform changes no contract, and yet the policy gets what it gives. A refinement may have held only then. */
  private async withTodaysInputs(rulings: readonly PastStep[]): Promise<PastStep[]> {
    // A call is in the ruling on each later call of its turn too.
    const inputs = new Map<string, Map<Json, Json>>();
    const steps: PastStep[] = [];
    for (const past of rulings) {
      const calls: Shaped[] = [];
      for (const call of past.calls ?? []) {
        const place = `${past.revision.digest} ${call.tool}`;
        const known = inputs.get(place) ?? new Map<Json, Json>();
        inputs.set(place, known);
        if (!known.has(call.input)) {
          const reading = call.restated ? undefined : await rereadInput(this.agent, past, call);
          known.set(call.input, reading && reading.issue === undefined ? reading.value : call.input);
        }
        const input = known.get(call.input) as Json;
        calls.push(input === call.input ? call : { ...call, input });
      }
      steps.push({ ...past, calls });
    }
    return steps;
  }

  private async reread(run: RunState): Promise<Tried<Json>> {
    const { agent } = this;
    const read = (): ReturnType<typeof rereadTask> => rereadTask(agent, run);
    const tried = agent.parseTask ? await this.bounded(run, "taskSchema", read) : { value: await read() };
    const { value: reading, failure }: Tried<Reading> = tried;
    if (reading?.issue === undefined) return reading ?? { failure };
    return { failure: failureOf("task", mismatch("TASK_INVALID", "The task", reading.issue)) };
  }

  private async bounded<T>({ limits }: RunState, schema: string, read: () => Promise<T>): Promise<Tried<T>> {
    const ended = await withTimeout(this.deps.clock, limits.hookMs, read).ended;
    if (ended.how === "returned") return { value: ended.value };
    return ended.how === "threw"
      ? { failure: { code: "SCHEMA_FAILED", message: `${schema} failed: ${messageOf(ended.thrown)}` } }
      : { failure: { code: "SCHEMA_TIMEOUT", message: `${schema} took over limits.hookMs.` } };
  }

  /** One step that fails or is stopped does not keep the others from being judged. */
  private async rerun(steps: readonly PastStep[], limitMs: number): Promise<Judged[]> {
    const jobs = steps.map((past) => (): Judged => {
      const { value: task = null, failure } = this.tasks.get(past.task) as Tried<Json>;
      if (failure) return { failure };
      const { stage } = past.step;
      try {
        return { value: stage === "authorize" ? this.judge.verdict(past, task) : this.judge.ending(past, task) };
      } catch (thrown) {
        return { failure: failureOf(stage, thrown) };
      }
    });
    let results: Judged[] = [];
    while (results.length < jobs.length) {
      const action = { do: "stage", stage: "replay", jobs: jobs.slice(results.length) } as const;
      const { values, failure } = await this.deps.stages.run(action, limitMs);
      results = results.concat(values as Judged[], failure ? [{ failure }] : []);
    }
    return results;
  }

  /** A call is reported by the first of its rulings that differs. */
  private addCall({ call, rulings, replaced, answer }: RuledCall, results: readonly Tried<NewVerdict>[]): void {
    this.calls++;
    const { tool } = call;
    const at = results.findIndex(({ value }) => value);
    const [ruling, verdict] = [rulings[at], results[at]?.value];
    if (!ruling || !verdict) {
      const failure = results.find((each) => each.failure)?.failure;
      if (failure) this.addUnjudged({ what: "call", turn: call.turn, tool }, failure);
      return;
    }
    const { input, was, now, needs } = verdict;
    this.changed.push({
      ...this.whose,
      turn: ruling.turn,
      at: ruling.step.now,
      tool,
      input,
      was: was.kind,
      now: now.kind,
      ...(now.kind !== "allow" && { reason: this.deps.secrets.redact(now.reason) }),
      ...(needs.was.length + needs.now.length > 0 && { needs }),
      answer: at < replaced ? "edited" : answer,
      carriedOut: at >= replaced && wasCarriedOut(call),
    });
  }

  private addStage({ step, turn }: PastStep, { value, failure }: Tried<NewEnding>): void {
    const stage = step.stage as JudgedStage;
    if (failure) this.addUnjudged({ what: "stage", turn, stage }, failure);
    if (value) this.diverged.push({ ...this.whose, turn, at: step.now, stage, ...value });
  }

  private addUnjudged(about: Omit<Unjudged, keyof Whose | "reason">, { code, message }: Reason): void {
    const reason = reasonToReport({ code, message: this.deps.secrets.redact(message) });
    this.unjudged.push({ ...this.whose, ...about, reason });
  }
}
