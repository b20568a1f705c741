// Reruns one past step under today's code, in today's shapes. It runs users' functions, so it is used only inside a stage.

import { isDeepStrictEqual } from "node:util";
import type { Quorum } from "../../journal/terms.ts";
import type { ErrorCode } from "../../util/codes.ts";
import { describeChanges, diff } from "../../util/diff.ts";
import { clip, KeelsonError, sentence } from "../../util/errors.ts";
import { type Json, own, toJson } from "../../util/json.ts";
import type { Observation, Program, ProgramTool, Selection, StageInput } from "../machine/program.ts";
import { combined } from "../state/approvers.ts";
import type { PolicyCall, Verdict } from "../state/call.ts";
import { boundsOf } from "../state/limits.ts";
import { takesSameInput } from "../state/revision.ts";
import type { Step, TransitionStep } from "../state/segment.ts";
import type { PastStep, Shaped } from "./history.ts";
import { inputPath, inTodaysShape, migrate, refuseStatePath, statePath } from "./migration.ts";
import { comparable, recordedSelection, rerun, reshaped } from "./replay.ts";
import { unrecordedFact } from "./unrecorded-facts.ts";

/** `input` is what today's policy was given. `needs` are whom it asks for. */
export type NewVerdict = {
  readonly input: Json;
  readonly was: Verdict;
  readonly now: Verdict;
  readonly needs: { readonly was: readonly Quorum[]; readonly now: readonly Quorum[] };
};

/** `observe` ends in "model" or "calls", and `receive` may end in "invalid message". */
export type StageEnd = Selection["next"] | "model" | "calls" | "invalid message";
export type NewEnding = { readonly was: StageEnd; readonly now: StageEnd; readonly difference: string };

/** What a value was recorded under. */
type Terms = Pick<PastStep, "revision" | "limits">;
type Ruling = Extract<Step, { stage: "authorize" }>;

/** Each method gives nothing if the step ends as it did, and throws a coded error if it cannot tell. */
export class Judge {
  private readonly program: Program;
  private readonly readsFacts: boolean;
  /** Many steps in a row have one state. */
  private last: { readonly from: Json; readonly digest: string; readonly state: Json } | undefined;

  constructor(program: Program, readsFacts: boolean) {
    this.program = program;
    this.readsFacts = readsFacts;
  }

  verdict(past: PastStep, task: Json): NewVerdict | undefined {
    const { program } = this;
    const recorded = past.step as Ruling;
    const calls = (past.calls ?? []).map((call): PolicyCall => ({ tool: call.tool, input: this.inputOf(past, call) }));
    const newPolicy = past.revision.policy !== program.revision.policy;
    const facts = newPolicy && !this.readsFacts ? null : recorded.facts;
    const step = { ...recorded, facts, call: calls.at(-1) as PolicyCall, earlier: calls.slice(0, -1) };
    const input = this.stageInput(past, task);
    if (newPolicy && this.readsFacts) {
      const given = [calls, task, input.state];
      const missing = unrecordedFact(step.facts, given, (facts) => rerun(program, { ...step, facts }, input));
      if (missing !== undefined) {
        const message = `Today's policy reads ${clip(missing, 200)}, which was not recorded. Backtest the time since policy.load began to give it.`;
        throw new KeelsonError("FACTS_UNRECORDED", message);
      }
    }
    const [was, now] = [step.verdict, rerun(program, step, input) as Verdict];
    const needs = {
      was: past.request?.needs ?? [],
      now: now.kind === "ask" ? combined([{ role: now.role, count: now.count ?? 1 }]) : [],
    };
    // After a rejection, a request also needs whoever the rejected one did, and the journal has only the sum.
    const summed = past.request?.concerns?.some(({ kind }) => kind === "rejected");
    const same = isDeepStrictEqual(needs.was, summed ? combined([...needs.was, ...needs.now]) : needs.now);
    return was.kind === now.kind && same ? undefined : { input: step.call.input, was, now, needs };
  }

  ending(past: PastStep, task: Json): NewEnding | undefined {
    const { program } = this;
    const input = this.stageInput(past, task);
    if (past.step.stage === "observe") return this.choice(past, rerun(program, past.step, input) as Observation);
    const step = this.withTodaysOutcomes(past) as Step & TransitionStep;
    const was = recordedSelection(step, step.state);
    const fresh = rerun(program, step, input) as Selection;
    const now: Selection = past.interrupted ? { next: "continue", state: fresh.state } : fresh;
    // A new version says that its states are meant to differ.
    const sameVersion = past.revision.version === program.revision.version;
    const side = (selection: Selection): Json => ({
      ...comparable(sameVersion ? selection : { ...selection, state: null }),
      ...(selection.next === "complete" && { result: selection.result ?? null }),
      ...(selection.reason?.code === "AGENT_FAILED" && { reason: selection.reason.message }),
    });
    return differing(was.next, now.next ?? "invalid message", side(was), side(now));
  }

  private choice(past: PastStep, { calls }: Observation): NewEnding | undefined {
    const was = past.calls?.map((call, at) => {
      const tool = this.program.tools.get(call.tool);
      if (!tool || tool.contract.version === call.version) return { tool: call.tool, input: call.rawInput };
      const input = this.inputOf(past, call);
      const fresh = calls?.[at]?.input ?? null;
      // A migration gives parsed input, and `observe` gives it unparsed.
      const same = isDeepStrictEqual(tool.inputMigrations.target.parse(fresh), { value: input });
      return { tool: call.tool, input: same ? fresh : input };
    });
    return differing(
      was ? "calls" : "model",
      calls ? "calls" : "model",
      { calls: was ?? null },
      { calls: calls ?? null },
    );
  }

  private withTodaysOutcomes({ step, calls = [], limits }: PastStep): Step {
    if (step.stage !== "reduce" || !this.program.ownStages.has("reduce")) return step;
    const given = reshaped(step.given, ({ tool: name, input }, at) => {
      const [tool, call] = [this.program.tools.get(name), calls[at] as Shaped];
      if (!tool || call.version === undefined) return input;
      return inTodaysShape(limits, tool, nearest(tool, call));
    });
    if (given) return { ...step, given };
    const message =
      "No migration gives a call of that turn the shape of today's version of its tool. Add the migration.";
    throw new KeelsonError("MIGRATION_MISSING", message);
  }

  inputOf({ limits, revision }: Terms, recorded: Shaped): Json {
    const name = recorded.tool;
    const tool = this.program.tools.get(name);
    if (!tool) throw new KeelsonError("TOOL_MISSING", `The agent no longer has the tool ${name}.`);
    const { version = Infinity, input, rawInput } = nearest(tool, recorded);
    const today = tool.contract.version;
    if (version !== today) {
      const path = inputPath(limits, name, tool, version);
      if (path) return migrate(path, { value: input, sent: rawInput }).value;
      const remedy = today > version ? " Add the migration." : "";
      const message = `No migration takes the input of ${name} from version ${version} to ${today}.${remedy}`;
      throw new KeelsonError("MIGRATION_MISSING", message);
    }
    const before = own(revision.tools, name);
    if (before?.digest === tool.contract.digest || before?.version !== today || takesSameInput(before, tool.contract))
      return input;
    const parsed = tool.inputMigrations.target.parse(rawInput);
    if (parsed.issue !== undefined) throw mismatch("MIGRATION_MISSING", `The input of ${name}`, parsed.issue);
    const json = toJson(parsed.value, boundsOf(limits, "argumentBytes", tool.limits));
    if (!json.ok) throw mismatch("MIGRATION_MISSING", `The input of ${name}`, json.problem);
    return json.value;
  }

  private stageInput(past: PastStep, task: Json): StageInput {
    const { step, revision, limits } = past;
    const { now, state: from } = step;
    if (step.stage === "initialize" || revision.digest === this.program.revision.digest)
      return { task, state: from, now, limits };
    if (this.last?.from !== from || this.last.digest !== revision.digest)
      this.last = { from, digest: revision.digest, state: this.stateOf(past, from) };
    return { task, state: this.last.state, now, limits };
  }

  stateOf({ revision, limits }: Terms, state: Json): Json {
    const { stateMigrations: migrations, revision: today } = this.program;
    if (revision.version === today.version) {
      const { issue } = isDeepStrictEqual(revision.stateShape, today.stateShape) ? {} : migrations.target.parse(state);
      if (issue !== undefined) throw mismatch("STATE_INVALID", "The state", issue);
      return state;
    }
    const path = statePath(limits, this.program, revision.version);
    const refusal = refuseStatePath(path, revision.stateShape);
    if (refusal) throw refusal;
    return migrate(path, { value: state, sent: state }).value;
  }
}

/** The input as it was restated, if that is today's shape, and otherwise as it was sent. */
function nearest(tool: ProgramTool, call: Shaped): Shaped {
  return call.restated?.version === tool.contract.version ? { ...call, ...call.restated } : call;
}

function differing(was: StageEnd, now: StageEnd, before: Json, after: Json): NewEnding | undefined {
  if (isDeepStrictEqual(before, after)) return undefined;
  const changes = diff(before, after);
  return changes.length === 0 ? undefined : { was, now, difference: clip(describeChanges(changes), 1_000) };
}

export function mismatch(code: ErrorCode, subject: string, issue: string): KeelsonError {
  return new KeelsonError(code, `${subject} does not fit today's schema: ${sentence(issue)}`);
}
