import type { LanguageModelV4ProviderTool } from "@ai-sdk/provider";
import { ANY_SHAPE, type Form, type Program, type Quota } from "../core/machine/program.ts";
import { FAN_OUT_BUDGET } from "../core/state/budget.ts";
import { DEFAULT_LIMITS } from "../core/state/limits.ts";
import { revisionOf } from "../core/state/revision.ts";
import { sha256 } from "../journal/canonical.ts";
import type { Limits } from "../journal/terms.ts";
import type { JsonObject } from "../util/json.ts";
import { Validator } from "../util/validator.ts";
import { type CompiledTool, compileTool } from "./compile-tool.ts";
import type { Agent, AnyConfig } from "./config.ts";
import { checkedBudget, checkedLimits } from "./figures.ts";
import { checkModelSettings, checkModels, effortOptionsOf } from "./models.ts";
import { compileProviderTool, isProviderTool } from "./provider-tool.ts";
import { compileQuotas } from "./quotas.ts";
import { closedIfPossible, formOf, migrationsOf, type Parser } from "./schema.ts";
import { stagesOf } from "./stages.ts";

/** An agent that has been checked, in the form that the runtime uses. */
export interface CompiledAgent extends Program {
  readonly name: string;
  readonly config: AnyConfig;
  readonly tools: ReadonlyMap<string, CompiledTool>;
  readonly providerTools: readonly LanguageModelV4ProviderTool[];
  readonly limits: Limits;
  readonly parseTask: Parser | undefined;
  readonly parseMessage: Parser | undefined;
  readonly answerSchema: JsonObject | undefined;
  readonly children: readonly CompiledAgent[];
  readonly quotas: readonly Quota[];
  /** The parts that change when it is given other instructions. */
  withInstructions(text: string): Pick<Program, "instructions" | "observe">;
}

const STAGES = ["prompt", "initialize", "observe", "reduce", "receive"] as const;
const SETTINGS: readonly (keyof AnyConfig)[] = [
  ...(["name", "model", "instructions", "tools", "policy", "context", "base", "budget", "limits"] as const),
  ...(["effort", "maxOutputTokens", "contextWindow", "temperature", "providerOptions", "prices", "fallbacks"] as const),
  ...([
    "conversational",
    "configure",
    "quotas",
    "taskSchema",
    "stateSchema",
    "messageSchema",
    "resultSchema",
    "version",
    "migrations",
  ] as const),
  ...STAGES,
];

const compiled = new WeakMap<Agent, CompiledAgent>();

export function compile(agent: Agent): CompiledAgent {
  let known = compiled.get(agent);
  if (!known) {
    known = compileConfig(agent as unknown as AnyConfig);
    compiled.set(agent, known);
  }
  return known;
}

function compileConfig(config: AnyConfig): CompiledAgent {
  const name = new Validator("INVALID_AGENT", "defineAgent", "name").name(config.name);
  const validator: Validator = new Validator("INVALID_AGENT", `Agent ${JSON.stringify(name)}`);
  validator.object(config, SETTINGS);
  checkModels(config, validator);
  checkModelSettings(config, validator);
  checkCode(config, validator);
  const budget = checkedBudget(config.budget, validator.at("budget"));
  if (budget.usd !== undefined && !config.prices && !config.configure)
    validator.at("budget.usd").refuse("needs prices to count it by");
  const limits = { ...DEFAULT_LIMITS, ...checkedLimits(config.limits, validator.at("limits")) };
  const instructions = validator.at("instructions").text(config.instructions ?? "", limits.taskBytes);
  const version = validator.at("version").integer(config.version ?? 1, 1);

  const { tools, providerTools, children } = compileTools(config.tools ?? {}, limits.tools, validator.at("tools"));
  if (config.policy) for (const child of children) expectPolicy(child, [], validator);

  const unchecked: Form = { shape: config.initialize ? ANY_SHAPE : null, parse: (value) => ({ value }) };
  const state = config.stateSchema === undefined ? unchecked : formOf(config.stateSchema, validator.at("stateSchema"));
  const optional = (key: "taskSchema" | "messageSchema"): Parser | undefined =>
    config[key] === undefined ? undefined : closedIfPossible(config[key], validator.at(key));
  const parseMessage = optional("messageSchema");
  const quotas = compileQuotas(config.quotas, tools, validator.at("quotas"));
  const unpriced = !config.prices && !config.configure && quotas.find(({ count }) => count === "usd");
  if (unpriced) validator.at("quotas").at(unpriced.name).refuse("needs prices to count it by");
  const stagesWith = (text: string): ReturnType<typeof stagesOf> =>
    stagesOf({ config, instructions: text, tools, state, parseMessage, validator });
  return {
    name,
    config,
    tools,
    providerTools,
    limits,
    budget,
    defaultBudget: [...tools.values()].some(({ child }) => child?.concurrency ?? child?.defaultBudget)
      ? FAN_OUT_BUDGET
      : undefined,
    children,
    parseTask: optional("taskSchema"),
    parseMessage,
    instructions: sha256(instructions),
    conversational: config.conversational === true,
    stateMigrations: migrationsOf(config.migrations, version, state, validator.at("migrations")),
    revision: revisionOf({
      version,
      stateShape: state.shape,
      provider: config.model.provider.toWellFormed(),
      model: config.model.modelId.toWellFormed(),
      effort: config.effort ?? null,
      effortOptions: effortOptionsOf(config, validator.at("providerOptions")),
      policy: config.policy ? validator.at("policy.version").name(config.policy.version) : null,
      tools: Object.fromEntries([...tools].map(([tool, { contract }]) => [tool, contract])),
    }),
    fallbacks: config.fallbacks?.length ?? 0,
    has: {
      base: config.base !== undefined,
      context: config.context !== undefined,
      facts: config.policy?.load !== undefined || [...tools.values()].some((tool) => tool.needsApproval),
      prices: config.prices !== undefined,
      receive: config.receive !== undefined,
      stateSchema: config.stateSchema !== undefined,
    },
    quotas,
    withInstructions: (text) => ({ instructions: sha256(text), observe: stagesWith(text).observe }),
    ...stagesWith(instructions),
  };
}

function compileTools(
  given: object,
  most: number,
  validator: Validator,
): Pick<CompiledAgent, "tools" | "providerTools" | "children"> {
  const declared = Object.entries(validator.object(given));
  // In a literal, `__proto__: tool` sets the prototype and would lose the tool.
  if (Object.getPrototypeOf(given)?.execute) validator.at("__proto__").refuse("cannot be a tool's name");
  if (declared.length > most) validator.refuse(`holds ${declared.length}, over limits.tools (${most})`);
  const tools = new Map<string, CompiledTool>();
  const providerTools: LanguageModelV4ProviderTool[] = [];
  const children: CompiledAgent[] = [];
  const adopt = (agent: Agent): CompiledAgent => {
    const child = compile(agent);
    children.push(child);
    return child;
  };
  for (const [name, value] of declared) {
    const at = validator.at(name);
    at.expect(/^[\w-]{1,64}$/.test(name) && name !== "__proto__", "be named with 1 to 64 letters, digits, _ or -");
    if (isProviderTool(value)) providerTools.push(compileProviderTool(name, value, at));
    else tools.set(name, compileTool(name, value, at, adopt));
  }
  return { tools, providerTools, children };
}

/** A policy covers only its own agent's calls, so the model could go round it by handing a write to a sub-agent. */
function expectPolicy(agent: CompiledAgent, through: readonly string[], validator: Validator): void {
  // Its own sub-agents were checked when it was defined.
  if (agent.config.policy) return;
  const [write] = [...agent.tools].find(([, { contract, child }]) => !child && contract.effect !== "read") ?? [];
  if (write !== undefined) {
    const where = through.length > 0 ? ` (under ${through.join(", then ")})` : "";
    validator
      .at("policy")
      .refuse(
        `does not cover the sub-agent ${JSON.stringify(agent.name)}${where}, which can write with ${write} and has no policy. Give ${agent.name} a policy: this one, or { version: "1", authorize: () => allow() } to allow all its calls`,
      );
  }
  for (const child of agent.children) expectPolicy(child, [...through, agent.name], validator);
}

function checkCode(config: AnyConfig, validator: Validator): void {
  for (const key of STAGES) if (config[key] !== undefined) validator.at(key).stage(config[key]);
  for (const key of ["context", "base", "configure"] as const)
    if (config[key] !== undefined) validator.at(key).callback(config[key]);
  if (config.stateSchema !== undefined && !config.initialize) validator.at("stateSchema").refuse("needs initialize");
  if (config.conversational && config.resultSchema !== undefined && !config.reduce && !config.receive) {
    validator.at("resultSchema").refuse("has no use, because a conversational agent never completes by itself");
  }
  if (config.policy === undefined) return;
  const policy = validator.at("policy").object(config.policy, ["version", "load", "authorize"]);
  validator.at("policy.authorize").stage(policy.authorize);
  if (policy.load !== undefined) validator.at("policy.load").callback(policy.load);
}
