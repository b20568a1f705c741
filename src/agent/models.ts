// An agent's model, its settings, and the fallbacks that stand in for it.

import type { Json } from "../util/json.ts";
import { isObject, toJson } from "../util/json.ts";
import type { Validator } from "../util/validator.ts";
import type { CompiledAgent } from "./compile.ts";
import type { AnyConfig, Fallback } from "./config.ts";
import { EFFORTS } from "./config.ts";
import { refuseRemoteTools } from "./provider-tool.ts";

const MOST_FALLBACKS = 8;

export function checkModels(config: AnyConfig, validator: Validator): void {
  checkModel(config, validator);
  refuseRemoteTools(config.model, config.providerOptions, validator);
  const { fallbacks = [] } = config;
  const list: Validator = validator.at("fallbacks");
  list.must(Array.isArray(fallbacks) && fallbacks.length <= MOST_FALLBACKS, `be a list of at most ${MOST_FALLBACKS}`);
  for (const [index, fallback] of fallbacks.entries()) {
    const at = list.at(`${index}`);
    at.object(fallback, ["model", "prices", "contextWindow"]);
    checkModel(fallback, at);
    refuseRemoteTools(fallback.model, undefined, at);
    // Otherwise an outage would switch a usd budget off.
    if (config.prices && !fallback.prices) at.at("prices").refuse("must be given, since the agent has prices");
    if (fallback.prices && !config.prices) at.at("prices").refuse("needs the agent to have prices too");
  }
}

function checkModel({ model, prices, contextWindow }: Fallback, validator: Validator): void {
  const at: Validator = validator.at("model");
  // The AI SDK would send a bare id to a hosted gateway.
  at.must(typeof model !== "string", 'be a model object, such as anthropic("claude-opus-5"), not a string');
  const named = typeof model?.provider === "string" && typeof model.modelId === "string";
  at.must(named && typeof model.doStream === "function", "be an AI SDK language model");
  at.must(model.specificationVersion === "v4", "come from an AI SDK 7 provider package (specification v4). Upgrade it");
  if (contextWindow !== undefined) validator.at("contextWindow").integer(contextWindow, 1, 1e9);
  if (prices === undefined) return;
  const given = validator.at("prices").object(prices, ["input", "output", "cacheRead", "cacheWrite"]);
  for (const key of ["input", "output", "cacheRead", "cacheWrite"]) {
    if (given[key] !== undefined || !key.startsWith("cache")) validator.at("prices").at(key).amount(given[key]);
  }
}

export function checkModelSettings({ effort, maxOutputTokens, temperature }: AnyConfig, validator: Validator): void {
  if (effort !== undefined && !EFFORTS.includes(effort))
    validator.at("effort").refuse(`must be one of ${EFFORTS.join(", ")}`);
  if (maxOutputTokens !== undefined) validator.at("maxOutputTokens").integer(maxOutputTokens, 1, 1e9);
  if (temperature !== undefined) validator.at("temperature").amount(temperature);
}

const ABOUT_DISPLAY = /^(send|include|exclude|display)|(summary|format)$/i;

/** The provider options that set how hard the model thinks. The others can change without a replan. */
export function effortOptionsOf({ providerOptions }: AnyConfig, validator: Validator): Json {
  const measured = toJson(validator.object(providerOptions ?? {}), { bytes: 1024 * 1024, depth: 32, nodes: 100_000 });
  if (!measured.ok) validator.refuse(`must be JSON: ${measured.problem}`);
  const pick = (value: Json, setsEffort = false): Json => {
    if (!isObject(value)) return setsEffort ? value : null;
    const members = Object.entries(value)
      .filter(([key]) => !ABOUT_DISPLAY.test(key))
      .map(([key, member]) => [key, pick(member, setsEffort || /think|reason|effort/i.test(key))] as const)
      .filter(([, member]) => member !== null);
    return members.length > 0 ? Object.fromEntries(members) : null;
  };
  return pick(measured.value);
}

const standIns = new WeakMap<CompiledAgent, readonly CompiledAgent[]>();

/** The agent with a fallback, counted from 1, in its model's place. It is the same object each time. */
export function withFallback(agent: CompiledAgent, number: number | undefined): CompiledAgent {
  if (number === undefined) return agent;
  const { config } = agent;
  const all =
    standIns.get(agent) ??
    (config.fallbacks ?? []).map(({ model, prices, contextWindow }) => ({
      ...agent,
      config: { ...config, model, prices, contextWindow },
    }));
  standIns.set(agent, all);
  return all[number - 1] as CompiledAgent;
}
