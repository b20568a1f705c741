import { isDeepStrictEqual } from "node:util";
import type { Budget, Change, Stage } from "../../journal/terms.ts";
import { describeChanges, diff } from "../../util/diff.ts";
import { clip } from "../../util/errors.ts";
import type { Json, JsonObject } from "../../util/json.ts";
import { own } from "../../util/json.ts";
import { act, type Steps } from "../machine/action.ts";
import { runJobs } from "../machine/jobs.ts";
import type { Program, Selection, StageInput } from "../machine/program.ts";
import { Block, type Session } from "../machine/session.ts";
import { reduceInput } from "../machine/transition.ts";
import type { Outcome, PolicyCall, Verdict } from "../state/call.ts";
import type { Step, TransitionStep, TurnResult } from "../state/segment.ts";
import { inTodaysShape } from "./migration.ts";

/**
 * Reruns the stages of the current segment on their recorded input, under a new reservation. A Transition that
 * differs blocks the run. Gives the first verdict that differs, which counts as a changed policy.
 */
export function* replay(session: Session, task: Json, budget: Budget): Steps<Change | undefined> {
  const { run, program } = session;
  const steps = run.segment.steps.filter((step) => step.stage !== "authorize" || isComparable(session, step));
  if (steps.length === 0) return undefined;

  const stages: { [K in Stage]?: number } = {};
  for (const { stage } of steps) stages[stage] = (stages[stage] ?? 0) + 1;
  // Today's budget takes effect only with the decision, and a deploy may have raised it because the fuel had run out.
  session.afford({ fuel: steps.length }, budget.fuel > run.budget.fuel ? budget : undefined);
  yield* session.pay({ kind: "reservation", stages, replay: true });

  const jobs = steps.map((step) => {
    const input = { task, state: step.state, now: step.now, limits: run.limits };
    return () => {
      const today = asToday(session, step);
      return today && rerun(program, today, input);
    };
  });
  const { values, failure } = steps.some(({ stage }) => program.ownStages.has(stage))
    ? yield* act({ do: "stage", stage: "replay", jobs })
    : runJobs("replay", jobs);

  let change: Change | undefined;
  for (const [at, value] of values.entries()) {
    const step = steps[at] as Step;
    if (step.stage === "authorize") change ??= changedVerdict(step.call.tool, step.verdict, value as Verdict);
    else if (step.stage !== "observe" && value !== undefined) expectRecorded(step, step.state, value as Selection);
  }
  if (failure) {
    const message = `While replaying ${steps[values.length]?.stage}: ${failure.message}`;
    throw new Block({ ...failure, message }, "code");
  }
  return change;
}

/** Under another policy or tool, a verdict is expected to differ, and the call is authorized afresh in any case. */
function isComparable({ run, program }: Session, { call, earlier }: Extract<Step, { stage: "authorize" }>): boolean {
  if (run.revision.digest === program.revision.digest) return true;
  const unchanged = ({ tool }: PolicyCall): boolean =>
    own(run.revision.tools, tool)?.digest === own(program.revision.tools, tool)?.digest;
  return run.revision.policy === program.revision.policy && [call, ...earlier].every(unchanged);
}

/** The step as today's code would be given it. Undefined if it cannot be. */
function asToday({ run, program }: Session, step: Step): Step | undefined {
  if (
    step.stage !== "reduce" ||
    run.revision.registry === program.revision.registry ||
    !program.ownStages.has("reduce")
  )
    return step;
  const given = reshaped(step.given, (outcome) => {
    const tool = program.tools.get(outcome.tool);
    const version = own(run.revision.tools, outcome.tool)?.version;
    if (!tool || !version) return outcome.input;
    return inTodaysShape(run.limits, tool, { ...outcome, version, rawInput: outcome.input });
  });
  return given && { ...step, given };
}

/** A finished turn with its inputs in today's shape. Undefined if a call that ran cannot be given that. */
export function reshaped(
  given: TurnResult,
  inputOf: (outcome: Outcome, index: number) => Json | undefined,
): TurnResult | undefined {
  const outcomes: Outcome[] = [];
  for (const [index, outcome] of given.outcomes.entries()) {
    const input = inputOf(outcome, index);
    if (input === undefined && outcome.ok) return undefined;
    outcomes.push(input === undefined || input === outcome.input ? outcome : Object.freeze({ ...outcome, input }));
  }
  return { ...given, outcomes };
}

export function rerun(program: Program, step: Step, input: StageInput): unknown {
  switch (step.stage) {
    case "initialize":
      return program.initialize(input);
    case "observe":
      return program.observe(input);
    case "authorize":
      return program.authorize({ ...input, call: step.call, earlier: step.earlier, facts: step.facts });
    case "reduce":
      return program.reduce(reduceInput(input, step.given));
    case "receive":
      return program.receive({ ...input, message: step.message });
  }
}

export function recordedSelection({ recorded }: TransitionStep, stateBefore: Json): Selection {
  return { ...recorded, state: recorded.state === undefined ? stateBefore : recorded.state };
}

function changedVerdict(tool: string, recorded: Verdict, fresh: Verdict): Change | undefined {
  const words = (verdict: Verdict): string => (verdict.kind === "ask" ? `ask: ${verdict.reason}` : verdict.kind);
  if (words(recorded) === words(fresh)) return undefined;
  return { field: "policy", tool, from: words(recorded), to: words(fresh) };
}

function expectRecorded(step: TransitionStep, stateBefore: Json, fresh: Selection): void {
  const was = comparable(recordedSelection(step, stateBefore));
  const is = comparable(fresh);
  if (isDeepStrictEqual(was, is)) return;
  const where = step.stage === "reduce" ? `reduce at turn ${step.turn}` : step.stage;
  const shown = (side: Json): string => clip(JSON.stringify(side), 400);
  throw new Block(
    {
      code: "REPLAY_DIVERGED",
      message:
        `On replay, ${where} gave a different Transition: ${describeChanges(diff(was, is))}. ` +
        `Recorded: ${shown(was)}. New: ${shown(is)}. Make the stage pure (read the time from \`now\`), ` +
        "or raise the agent's version if the change is meant, then resume.",
    },
    "code",
  );
}

/** A segment holds no terminal Transition, and a note's wording is the runtime's own, so neither is compared. */
export function comparable({ next, state, until }: Selection): JsonObject {
  return { kind: next ?? "invalid message", state: state ?? null, ...(until !== undefined && { until }) };
}
