import type { LanguageModelV4FunctionTool } from "@ai-sdk/provider";
import type { Program, ProgramTool } from "../core/machine/program.ts";
import { defaultOnce } from "../core/state/claim.ts";
import { contractOf } from "../core/state/revision.ts";
import { EFFECTS } from "../journal/terms.ts";
import { KeelsonError } from "../util/errors.ts";
import { fieldOrderOf } from "../util/field-order.ts";
import type { Json, JsonObject } from "../util/json.ts";
import type { Validator } from "../util/validator.ts";
import { revived } from "./ai-sdk-call.ts";
import { fromAiSdk } from "./ai-sdk-tool.ts";
import { type Agent, type AnyConfig, isAgent } from "./config.ts";
import { forModel, inAuthorsOrder } from "./declared-schema.ts";
import type { CallContext, ToolDefinition } from "./definition.ts";
import { checkedLimits } from "./figures.ts";
import { stable, withObjectRoot } from "./json-schema.ts";
import { checkedThrottle } from "./quotas.ts";
import {
  closedParser,
  givesJsonSchema,
  jsonSchema,
  jsonSchemaOf,
  migrationsOf,
  type Parser,
  parseNow,
  parserOf,
} from "./schema.ts";
import { DEFAULT_TIMEOUT_MS, TOOL } from "./tool.ts";

export interface CompiledTool
  extends ProgramTool,
    Pick<ToolDefinition, "reconcile" | "needsApproval" | "show" | "instructions"> {
  readonly dynamic: boolean;
  /** Its author gave no `timeoutMs`. */
  readonly defaultTimeout: boolean;
  /** What the model is told of it. */
  readonly declaration: LanguageModelV4FunctionTool;
  readonly parseInput: Parser;
  /** Gives a stored input back the types that its schema made, for a tool that expects them. */
  readonly revive: ((call: Parameters<typeof revived>[1]) => Promise<Json>) | undefined;
  readonly parseOutput: Parser | undefined;
  readonly execute: ((input: Json, context: CallContext) => unknown) | undefined;
}

type Child = Program & { readonly name: string; readonly config: AnyConfig };

const SETTINGS = [
  ...["description", "inputSchema", "outputSchema", "execute", "effect", "timeoutMs", "key", "once", "reconcile"],
  ...["version", "migrations", "evidence", "limits", "throttle", "dynamic", "instructions"],
];
const MOST_CONCURRENCY = 1_000;

export function compileTool(
  name: string,
  value: unknown,
  validator: Validator,
  adopt: (agent: Agent) => Child,
): CompiledTool {
  if (isAgent(value)) validator.refuse("is an agent. Give agent.asTool() instead");
  const given = validator.object(value);
  const child = TOOL in given && isAgent(given.agent) ? adopt(given.agent) : undefined;
  let tool: ToolDefinition;
  if (child)
    tool = childTool(child, validator.object(given, ["agent", "description", "migrations", "concurrency"]), validator);
  else tool = TOOL in given ? (validator.object(given, SETTINGS) as ToolDefinition) : fromAiSdk(given, validator);

  const { effect = "write", evidence, key, reconcile, needsApproval } = tool;
  if (!child) validator.at("execute").callback(tool.execute);
  if (!EFFECTS.includes(effect)) validator.at("effect").refuse(`must be one of ${EFFECTS.join(", ")}`);
  if (evidence && effect !== "read") validator.at("evidence").refuse('needs effect: "read", because evidence is rerun');
  if (key !== undefined) validator.at("key").stage(key);
  const { once = defaultOnce(key !== undefined) } = tool;
  if (![false, "tenant", "run"].includes(tool.once ?? false))
    validator.at("once").refuse('must be "tenant", "run" or false');
  if (reconcile !== undefined) validator.at("reconcile").callback(reconcile);
  const description = validator.at("description").text(tool.description ?? "", 100_000);
  const version = validator.at("version").integer(tool.version ?? 1, 1);

  const concurrency =
    child && given.concurrency !== undefined
      ? validator.at("concurrency").integer(given.concurrency, 1, MOST_CONCURRENCY)
      : undefined;

  const parse = parserOf(tool.inputSchema, validator.at("inputSchema"));
  const input = jsonSchemaOf(tool.inputSchema, validator.at("inputSchema"));
  if ((input.type ?? "object") !== "object")
    validator.at("inputSchema").refuse("must describe an object, as providers require");
  const parseInput = closedParser(parse, input);
  const { outputSchema } = tool;
  const parseOutput = outputSchema === undefined ? undefined : parserOf(outputSchema, validator.at("outputSchema"));
  const written = inAuthorsOrder(input, tool.inputSchema);
  const output = parseOutput ? jsonSchemaOf(outputSchema, validator.at("outputSchema")) : null;
  const declared =
    (tool.strictSchema?.(withObjectRoot(written)) as JsonObject | undefined) ?? forModel(withObjectRoot(written));
  const target = { shape: null, parse: (stored: Json) => parseNow(parseInput, stored) };
  return {
    contract: contractOf({
      version,
      description,
      effect,
      // Whoever serves a dynamic tool fills in its defaults, after the approval, so there they are part of the contract.
      input: tool.dynamic ? input : stable(input),
      output: stable(output),
      order: fieldOrderOf([written, output && inAuthorsOrder(output, outputSchema)]),
      ...(evidence && { evidence: true }),
      ...(needsApproval && { needsApproval: true }),
      ...(child && { agent: child.name }),
      ...(concurrency && { independent: true }),
    }),
    declaration: { type: "function", name, description, inputSchema: declared, ...tool.declared },
    dynamic: tool.dynamic === true,
    timeoutMs: validator.at("timeoutMs").duration(tool.timeoutMs ?? DEFAULT_TIMEOUT_MS),
    defaultTimeout: tool.timeoutMs === undefined,
    limits:
      tool.limits &&
      checkedLimits(tool.limits, validator.at("limits"), ["argumentBytes", "resultBytes", "depth", "nodes"]),
    inputMigrations: migrationsOf(tool.migrations, version, target, validator.at("migrations")),
    child: child && {
      budget: child.budget,
      defaultBudget: child.defaultBudget,
      concurrency,
      hasPrices: child.has.prices,
      configures: child.config.configure !== undefined,
    },
    key: key && ((parsed) => checkedKey(name, key(parsed))),
    once: once || "never",
    throttle: checkedThrottle(tool.throttle, validator.at("throttle")),
    reconciles: reconcile !== undefined,
    parseInput,
    revive: TOOL in given ? undefined : (call) => revived(parseInput, call),
    parseOutput,
    execute: tool.execute,
    reconcile,
    needsApproval,
    show: tool.show,
    instructions: tool.instructions && validator.at("instructions").text(tool.instructions, 100_000),
  };
}

const STRING_TASK = jsonSchema({ type: "object", properties: { task: { type: "string" } }, required: ["task"] });

function childTool(
  child: Child,
  { description, migrations }: Record<string, unknown>,
  validator: Validator,
): ToolDefinition {
  const { taskSchema = STRING_TASK, resultSchema } = child.config;
  validator.must(!child.conversational, "not be a conversational agent, which would never give a result");
  return {
    description: description ?? `Hands a task to the ${child.name} agent, and gives its result.`,
    inputSchema: taskSchema,
    outputSchema: givesJsonSchema(resultSchema) ? resultSchema : undefined,
    // The same task may mean something else to another version of the child.
    version: child.revision.version,
    migrations: migrations as ToolDefinition["migrations"],
    // Children that change nothing may run side by side.
    effect: [...child.tools.values()].every(({ contract }) => contract.effect === "read") ? "read" : "write",
  };
}

/** A key that came out undefined would make every call a duplicate of the first. */
function checkedKey(tool: string, key: unknown): string {
  if (typeof key === "string" && key.isWellFormed()) return key;
  if (typeof key === "number" && Number.isFinite(key)) return String(key);
  // Nobody else will handle its rejection, and that would end the process.
  if (key instanceof Promise) key.catch(() => {});
  throw new KeelsonError(
    "STAGE_INVALID",
    `The key of ${tool} must be text, and it gave ${typeof key}. Fix it, then resume.`,
  );
}
