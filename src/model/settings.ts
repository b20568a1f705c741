import type {
  LanguageModelV4,
  LanguageModelV4CallOptions,
  LanguageModelV4FunctionTool,
  LanguageModelV4ProviderTool,
  LanguageModelV4Usage,
} from "@ai-sdk/provider";
import type { Parsed } from "../core/machine/program.ts";
import { roundUsd } from "../core/state/budget.ts";
import type { Limits } from "../journal/terms.ts";
import type { Json, JsonObject } from "../util/json.ts";
import { type Caching, cachingOf } from "./cache.ts";
import { type Dialect, dialectOf } from "./dialect.ts";
import { outputCapOf } from "./output-cap.ts";
import { responseFormatOf } from "./structured.ts";
import { tokensOf } from "./usage.ts";

/** What this layer needs of an agent. */
export type ModelAgent = {
  readonly config: Pick<LanguageModelV4CallOptions, "maxOutputTokens" | "temperature" | "providerOptions"> & {
    readonly model: LanguageModelV4;
    readonly effort?: LanguageModelV4CallOptions["reasoning"];
    readonly contextWindow?: number;
    readonly prices?: {
      readonly input: number;
      readonly output: number;
      readonly cacheRead?: number;
      readonly cacheWrite?: number;
    };
  };
  readonly tools: ReadonlyMap<string, ModelTool>;
  readonly providerTools: readonly LanguageModelV4ProviderTool[];
  /** What a reply without calls must fit. */
  readonly answerSchema: JsonObject | undefined;
};

export type ModelTool = {
  readonly declaration: LanguageModelV4FunctionTool;
  readonly instructions?: string;
  readonly limits: Partial<Limits> | undefined;
  readonly child?: { readonly concurrency?: number | undefined } | undefined;
  readonly parseInput: (value: Json) => Parsed | Promise<Parsed>;
};

export type Charge = { readonly tokens: number; readonly usd: number };

const DEFAULT_OUTPUT_TOKENS = 8_192;

/** How one agent's model is called, and what a call can cost. */
export class ModelSettings {
  readonly agent: ModelAgent;
  readonly options: Pick<
    LanguageModelV4CallOptions,
    "maxOutputTokens" | "temperature" | "providerOptions" | "reasoning"
  >;
  /** The most tokens that one reply can hold, thinking included. */
  readonly outputCap: number;
  readonly dialect: Dialect;
  readonly caching: Caching | undefined;
  readonly responseFormat: LanguageModelV4CallOptions["responseFormat"];
  private readonly prices: Required<NonNullable<ModelAgent["config"]["prices"]>>;
  private readonly declarations: readonly { readonly tool: LanguageModelV4FunctionTool; readonly bytes: number }[];

  constructor(agent: ModelAgent) {
    const { model, effort, temperature, contextWindow = Infinity } = agent.config;
    const { maxOutputTokens = Math.min(DEFAULT_OUTPUT_TOKENS, Math.ceil(contextWindow / 4)) } = agent.config;
    this.dialect = dialectOf(model);
    this.caching = cachingOf(this.dialect, agent.config.providerOptions);
    const { providerOptions } = this.caching ?? agent.config;
    this.responseFormat = agent.answerSchema && responseFormatOf(agent.answerSchema, this.dialect);
    this.agent = agent;
    this.options = { maxOutputTokens, temperature, providerOptions, reasoning: effort };
    this.outputCap = outputCapOf(this.dialect, { ...this.options, maxOutputTokens });
    const premium = this.caching?.writePremium ?? this.dialect.cacheWritePremium;
    const { input = 0, output = 0, cacheRead = input, cacheWrite = input * premium } = agent.config.prices ?? {};
    this.prices = { input, output, cacheRead, cacheWrite };
    this.declarations = [...agent.tools.values()].map(({ declaration }) => ({
      tool: declaration,
      bytes: Buffer.byteLength(JSON.stringify(declaration)),
    }));
  }

  /** The declarations of the active tools, and a bound on the tokens that they add to a prompt. */
  toolsFor(active: readonly string[] | null): {
    readonly tools: LanguageModelV4FunctionTool[];
    readonly bytes: number;
  } {
    const chosen = active ? this.declarations.filter(({ tool }) => active.includes(tool.name)) : this.declarations;
    const preamble = chosen.length > 0 || this.dialect.needsTools ? this.dialect.toolPromptTokens : 0;
    return { tools: chosen.map(({ tool }) => tool), bytes: chosen.reduce((sum, { bytes }) => sum + bytes, preamble) };
  }

  worstCase(inputTokens: number): Charge {
    const { input, cacheWrite, output } = this.prices;
    return charge(inputTokens + this.outputCap, inputTokens * Math.max(input, cacheWrite) + this.outputCap * output);
  }

  /** What a call cost. A count that the provider left out is charged at its bound. */
  settle(usage: LanguageModelV4Usage | undefined, bounds: { readonly input: number; readonly output: number }): Charge {
    const { prices } = this;
    const tokens = tokensOf(usage);
    // No prompt has no tokens. A gateway that says so has not counted.
    const input = tokens.input || bounds.input;
    const output = (tokens.input === 0 ? tokens.output || undefined : tokens.output) ?? bounds.output;
    const read = Math.min(input, tokens.cacheRead ?? 0);
    const written = Math.min(input - read, tokens.cacheWrite ?? 0);
    const fresh = input - read - written;
    return charge(
      input + output,
      fresh * prices.input + read * prices.cacheRead + written * prices.cacheWrite + output * prices.output,
    );
  }
}

function charge(tokens: number, microUsd: number): Charge {
  return { tokens, usd: roundUsd(microUsd / 1e6) };
}

const known = new WeakMap<ModelAgent, ModelSettings>();

export function settingsOf(agent: ModelAgent): ModelSettings {
  const settings = known.get(agent) ?? new ModelSettings(agent);
  known.set(agent, settings);
  return settings;
}

/** Most models that think can write at least this much. */
const MOST_OUTPUT_TOKENS = 64_000;

/** The settings with the default output limit doubled so many times. A limit that the agent gave is never raised. */
export function withLargerCap(settings: ModelSettings, doublings: number): ModelSettings {
  const { agent, options } = settings;
  if (doublings === 0 || agent.config.maxOutputTokens !== undefined) return settings;
  const most = Math.min(MOST_OUTPUT_TOKENS, Math.ceil((agent.config.contextWindow ?? Infinity) / 2));
  const maxOutputTokens = Math.min(most, (options.maxOutputTokens ?? most) * 2 ** doublings);
  return new ModelSettings({ ...agent, config: { ...agent.config, maxOutputTokens } });
}
