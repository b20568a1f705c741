// A user's stages, wrapped so that whatever they return is either checked JSON or a coded error.

import { fixIt } from "../core/machine/jobs.ts";
import type { Form, Observation, Program, Selection, StageInput } from "../core/machine/program.ts";
import type { PolicyCall, Verdict } from "../core/state/call.ts";
import { boundsOf, MOST_CALLS_PER_TURN, type SizeLimit } from "../core/state/limits.ts";
import type { Stage } from "../journal/terms.ts";
import { clip, KeelsonError, messageOf, sentence } from "../util/errors.ts";
import { isObject, type Json, type JsonObject, toJson } from "../util/json.ts";
import type { Validator } from "../util/validator.ts";
import type { CompiledTool } from "./compile-tool.ts";
import type { AnyConfig } from "./config.ts";
import { closedParser, givesJsonSchema, jsonSchemaOf, type Parser, parseNow, parserOf } from "./schema.ts";
import { resultInstructions, toolLoop } from "./tool-loop.ts";
import type { Unchecked } from "./values.ts";

type Parts = {
  readonly config: AnyConfig;
  readonly instructions: string;
  readonly tools: ReadonlyMap<string, CompiledTool>;
  readonly state: Form;
  readonly parseMessage: Parser | undefined;
  readonly validator: Validator;
};

type Stages = Pick<Program, "ownStages" | "initialize" | "observe" | "authorize" | "reduce" | "receive"> & {
  readonly answerSchema: JsonObject | undefined;
};

const ALLOW: Verdict = { kind: "allow" };
const NONE = Object.freeze([]);
const REASON_CHARS = 4_000;
const TRANSITION_KEYS = new Map([
  ["continue", ["kind", "state"]],
  ["suspend", ["kind", "state", "until"]],
  ["complete", ["kind", "state", "result"]],
  ["fail", ["kind", "state", "reason"]],
]);

export function stagesOf({ config, instructions, tools, state: form, parseMessage, validator }: Parts): Stages {
  const { initialize, observe, policy, reduce, receive, resultSchema } = config;
  const parseResult = resultSchema === undefined ? undefined : parserOf(resultSchema, validator.at("resultSchema"));
  const shown = parseResult && (!reduce || givesJsonSchema(resultSchema));
  const json = shown ? jsonSchemaOf(resultSchema, validator.at("resultSchema")) : undefined;
  const resultForm = reduce ? undefined : parseResult && json && { parse: closedParser(parseResult, json), json };
  const withResult = (text: string): string =>
    resultForm ? `${text}\n\n${resultInstructions(resultForm)}`.trimStart() : text;
  const declared: Observation = { instructions: withResult(instructions), activeTools: null };
  const keyed = [...tools.values()].some((tool) => tool.key);
  const given = { initialize, observe, reduce, authorize: policy ?? keyed, receive: receive ?? parseMessage };

  function stateFrom(stage: Stage, value: unknown, input: StageInput): Json {
    if (value === input.state && stage !== "initialize") return input.state;
    const state = jsonFrom(stage, "state", value, input, "stateBytes");
    const { issue } = form.parse(state);
    if (issue !== undefined) throw invalid(stage, `a state that does not fit stateSchema (${issue})`);
    return state;
  }

  function resultFrom(stage: Stage, value: unknown, input: StageInput): Json {
    const result = jsonFrom(stage, "result", value, input, "resultBytes");
    if (!parseResult) return result;
    const parsed = parseNow(parseResult, result);
    if (parsed.issue !== undefined) throw invalid(stage, `a result that does not fit resultSchema (${parsed.issue})`);
    return jsonFrom(stage, "result", parsed.value, input, "resultBytes");
  }

  function selectionFrom(stage: Stage, returned: Unchecked, input: StageInput): Selection {
    const next = returned?.kind;
    const keys = TRANSITION_KEYS.get(next);
    if (!keys) throw invalid(stage, 'no Transition (its kind must be "continue", "suspend", "complete" or "fail")');
    expectKeys(stage, returned, keys);
    const state = returned.state === undefined ? input.state : stateFrom(stage, returned.state, input);
    if (next === "complete") return { next, state, result: resultFrom(stage, returned.result, input) };
    if (next === "fail") return { next, state, reason: { code: "AGENT_FAILED", message: messageOf(returned.reason) } };
    if (next === "continue" || returned.until === undefined) return { next, state };
    const until = returned.until instanceof Date ? returned.until.getTime() : returned.until;
    if (!(typeof until === "number" && until >= 0 && until <= 8.64e15)) {
      throw invalid(stage, "an `until` that is not a time in milliseconds");
    }
    return { next, state, until: Math.ceil(until) };
  }

  function observationFrom(returned: Unchecked, input: StageInput): Observation {
    const { instructions: text = instructions, activeTools = null, calls, ...stray } = returned ?? {};
    if (
      typeof text !== "string" ||
      Object.keys(stray).length > 0 ||
      !(activeTools === null || Array.isArray(activeTools))
    ) {
      throw invalid(
        "observe",
        "something other than { instructions?: string, activeTools?: string[], calls?: { tool, input }[] }",
      );
    }
    const unknown = activeTools?.find((name: string) => !Object.hasOwn(config.tools ?? {}, name));
    if (unknown !== undefined)
      throw invalid("observe", `the active tool ${clip(String(unknown), 80)}, which does not exist`);
    const checked = jsonFrom("observe", "set of instructions", text, input, "taskBytes") as string;
    const chosen = calls !== undefined && { calls: callsFrom(calls, tools, input) };
    return { instructions: withResult(checked), activeTools: activeTools && [...activeTools], ...chosen };
  }

  return {
    answerSchema: config.conversational ? undefined : json,
    ownStages: new Set((Object.keys(given) as (keyof typeof given)[]).filter((stage) => given[stage])),
    initialize(input) {
      const { task, now } = input;
      return {
        next: "continue",
        state: initialize ? stateFrom("initialize", runStage("initialize", initialize, { task, now }), input) : null,
      };
    },
    observe(input) {
      const { task, state, now } = input;
      return observe ? observationFrom(runStage("observe", observe, { task, state, now }), input) : declared;
    },
    authorize({ call, earlier, task, state, facts, now }) {
      if (!policy) return ALLOW;
      const calls = { call: callFor(tools, call), earlier: Object.freeze(earlier.map((each) => callFor(tools, each))) };
      return verdictFrom(runStage("authorize", policy.authorize, { ...calls, task, state, facts, now }));
    },
    reduce(input) {
      if (!reduce) return toolLoop(input, config.conversational === true, resultForm);
      const { task, state, now, text, finishReason, unread, files = NONE, sources = NONE } = input;
      const outcomes = Object.freeze(
        input.outcomes.map((outcome) =>
          tools.get(outcome.tool)?.dynamic ? Object.freeze({ ...outcome, dynamic: true }) : outcome,
        ),
      );
      return selectionFrom(
        "reduce",
        runStage("reduce", reduce, { task, state, now, text, finishReason, unread, outcomes, files, sources }),
        input,
      );
    },
    receive(input) {
      const { task, state, now } = input;
      const parsed = parseMessage ? parseNow(parseMessage, input.message) : { value: input.message };
      if (parsed.issue !== undefined) return { invalid: parsed.issue };
      if (!receive) return { next: "continue", state };
      const message = jsonFrom("receive", "message", parsed.value, input, "messageBytes");
      return selectionFrom("receive", runStage("receive", receive, { task, state, now, message }), input);
    },
  };
}

/** A call as a policy sees it. */
export function callFor(tools: ReadonlyMap<string, CompiledTool>, { tool, input }: PolicyCall): PolicyCall {
  return Object.freeze(tools.get(tool)?.dynamic ? { dynamic: true, tool, input } : { tool, input });
}

/** Runs a function that must be synchronous. */
export function runStage(name: string, stage: (input: Unchecked) => unknown, input: object): unknown {
  let returned: unknown;
  try {
    returned = stage(Object.freeze(input));
  } catch (thrown) {
    throw new KeelsonError("STAGE_FAILED", `${name} threw: ${sentence(messageOf(thrown))} ${fixIt(name)}`, {
      cause: thrown,
    });
  }
  if (returned instanceof Promise) {
    // Nobody else will handle its rejection, and that would end the process.
    returned.catch(() => {});
    throw invalid(name, "a promise, but it must be synchronous, not async");
  }
  return returned;
}

function jsonFrom(stage: Stage, what: string, value: unknown, { limits }: StageInput, size: SizeLimit): Json {
  const measured = toJson(value, boundsOf(limits, size));
  if (measured.ok) return measured.value;
  if (!measured.oversized) throw invalid(stage, `a ${what} that is not JSON (${measured.problem})`);
  const message = `${stage} gave a ${what} that is too large: ${measured.problem}. Shrink it, or raise the limit with extend, then resume.`;
  throw new KeelsonError("LIMIT_EXCEEDED", message);
}

function callsFrom(calls: Unchecked, tools: Parts["tools"], input: StageInput): PolicyCall[] {
  if (!Array.isArray(calls)) throw invalid("observe", "`calls` that are not a list");
  if (calls.length > MOST_CALLS_PER_TURN)
    throw invalid(
      "observe",
      `${calls.length} calls, and a turn takes ${MOST_CALLS_PER_TURN}. Keep the rest in the state`,
    );
  const checked = jsonFrom("observe", "list of calls", calls, input, "replyBytes") as readonly Json[];
  return checked.map((call) => {
    const { tool, input: sent = {}, ...stray } = isObject(call) ? call : ({} as JsonObject);
    if (typeof tool !== "string" || Object.keys(stray).length > 0)
      throw invalid("observe", "a call that is not { tool: string, input }");
    if (!tools.has(tool)) throw invalid("observe", `a call to ${clip(tool, 80)}, which is not one of its tools`);
    return { tool, input: jsonFrom("observe", `call to ${tool}`, sent, input, "argumentBytes") };
  });
}

/** Anything that is not plainly a verdict blocks the run. It never allows a call. */
function verdictFrom(returned: Unchecked): Verdict {
  if (returned?.kind === "allow") return ALLOW;
  if ((returned?.kind !== "ask" && returned?.kind !== "deny") || typeof returned.reason !== "string") {
    throw invalid("authorize", "something other than allow(), ask(reason) or deny(reason)");
  }
  const { kind, expiresInMs } = returned;
  if (kind === "ask") expectKeys("authorize", returned, ["kind", "reason", "expiresInMs", "role", "count"]);
  // An approval binds the whole reason, so none of it may be cut.
  const reason = returned.reason.toWellFormed();
  if (kind === "ask" && reason.length > 25 * REASON_CHARS)
    throw invalid("authorize", "a reason of over 100,000 characters");
  if (kind === "deny") return { kind, reason: clip(reason, REASON_CHARS) };
  if (expiresInMs === undefined) return { kind, reason, ...quorumFrom(returned) };
  if (!(typeof expiresInMs === "number" && expiresInMs > 0 && expiresInMs <= 1e14)) {
    throw invalid("authorize", "an expiresInMs that is not a positive number (past a deadline, deny the call)");
  }
  return { kind, reason, expiresInMs: Math.ceil(expiresInMs), ...quorumFrom(returned) };
}

const MOST_APPROVERS = 100;

/** A role or a count that came out undefined must not mean that anyone will do. */
function quorumFrom(returned: Unchecked): { role?: string; count?: number } {
  const { role, count } = returned;
  if ("role" in returned && !(typeof role === "string" && role !== "" && role.length <= 256 && role.isWellFormed()))
    throw invalid("authorize", "a role that is not text of 1 to 256 characters");
  if ("count" in returned && !(Number.isInteger(count) && Number(count) >= 1 && Number(count) <= MOST_APPROVERS))
    throw invalid("authorize", `a count that is not a whole number from 1 to ${MOST_APPROVERS}`);
  return { ...(typeof role === "string" && { role }), ...(typeof count === "number" && { count }) };
}

/** A misspelt `until` or `expiresInMs` must not mean none. */
function expectKeys(stage: Stage, returned: Unchecked, keys: readonly string[]): void {
  for (const key of Object.keys(returned)) {
    if (keys.includes(key) || returned[key] === undefined) continue;
    throw invalid(stage, `"${returned.kind}" with the key ${clip(key, 80)}, and its keys are ${keys.join(", ")}`);
  }
}

function invalid(stage: string, what: string): KeelsonError {
  return new KeelsonError("STAGE_INVALID", `${stage} gave ${what}. ${fixIt(stage)}`);
}
