import { allow, ask, defineAgent, defineTool, deny } from "keelson";
import { scriptedModel } from "keelson/testing";
import { z } from "zod";
import { type CompiledAgent, compile } from "../../../src/agent/compile.ts";

/** What a story may change with `deploy name=value`. */
export const DEFAULT_SETTINGS = {
  model: "small",
  effort: "low",
  /** A key of `POLICIES`. It is also the policy's version. */
  policy: "allow",
  effect: "write",
  key: "no",
  reconcile: "no",
  receive: "no",
  version: "1",
  /** The name of the state's one field. */
  state: "count",
  toolCalls: "10",
};
export type Settings = typeof DEFAULT_SETTINGS;

const POLICIES = {
  allow: () => allow(),
  ask: () => ask("a refund"),
  "ask-v2": () => ask("a refund"),
  "ask-for-an-hour": () => ask("a refund", { expiresInMs: 3_600_000 }),
  "ask-over-20": ({ dollars }) => (dollars > 20 ? ask("over $20") : allow()),
  "two-of-finance": ({ dollars }) => {
    if (dollars > 500) return deny("over $500");
    return ask("a refund", { role: "finance", count: dollars > 50 ? 2 : 1 });
  },
  deny: () => deny("refunds are paused"),
};

/** A refund desk with a write, and a read that is evidence. */
export function agentWith(settings: Settings): CompiledAgent {
  const refund = defineTool({
    description: "Refunds an order",
    inputSchema: z.object({ order: z.string(), dollars: z.number() }),
    effect: settings.effect,
    execute: playedByTheDriver,
    ...(settings.key === "yes" && { key: ({ order }) => order }),
    ...(settings.reconcile === "yes" && { reconcile: playedByTheDriver }),
  });
  const lookup = defineTool({
    description: "Looks an order up",
    inputSchema: z.object({ order: z.string() }),
    effect: "read",
    evidence: true,
    execute: playedByTheDriver,
  });
  const agent = defineAgent({
    name: "desk",
    model: scriptedModel(playedByTheDriver, { modelId: settings.model }),
    effort: settings.effort,
    tools: { refund, lookup },
    policy: {
      version: settings.policy,
      authorize: ({ call }) => (call.tool === "lookup" ? allow() : POLICIES[settings.policy](call.input)),
    },
    budget: { toolCalls: Number(settings.toolCalls) },
    version: Number(settings.version),
    stateSchema: z.object({ [settings.state]: z.number() }),
    initialize: () => ({ [settings.state]: 0 }),
    ...(settings.receive === "yes" && { receive: () => ({ kind: "complete", result: "Stopped." }) }),
  });
  return compile(agent);
}

function playedByTheDriver(): never {
  throw new Error("The core called the outside world itself.");
}
