import { z } from "zod";
import { defineAgent, defineTool } from "../../../src/index.ts";
import { once } from "../agents.ts";
import { SETTLE_MS, TIMEOUT_MS } from "../outside.ts";
import type { Services } from "./services.ts";
import { CENTS_A_FAMILY, CENTS_A_MINUTE, THROTTLES, type Tool } from "./terms.ts";

/** The agent is defined once, and reaches the simulation that is running through this. */
export const surroundings = {} as { services: Services };

const Input = once(z.object({ op: z.string(), cents: z.number() }));

const toolNamed = (name: Tool, settings: object = {}) =>
  defineTool({
    description: name,
    inputSchema: Input,
    timeoutMs: TIMEOUT_MS,
    throttle: THROTTLES[name],
    execute: (input, context) => surroundings.services.call(name, input, context),
    ...settings,
  });

const tools = {
  lookup: toolNamed("lookup", { effect: "read" }),
  refund: toolNamed("refund", {
    key: ({ op }) => op,
    reconcile: (_input, { idempotencyKey }) => surroundings.services.reconcile(idempotencyKey),
  }),
  pay: toolNamed("pay"),
  email: toolNamed("email", { effect: "idempotent" }),
};

const modelNamed = (modelId: string) => ({
  specificationVersion: "v4",
  provider: "simulated",
  modelId,
  supportedUrls: {},
  doStream: (options) => surroundings.services.stream(modelId, options),
});

const settings = {
  model: modelNamed("small"),
  maxOutputTokens: 100,
  limits: { settleMs: SETTLE_MS, hookMs: 2_000, modelMs: 3_000, snapshotBytes: 2_000 },
};

const cents = ({ call }) => call.input.cents ?? 0;
const clerk = defineAgent({ ...settings, name: "clerk", tools: { pay: tools.pay, refund: tools.refund } });

/** Its clerk declares no quota, and draws on these. */
export const support = defineAgent({
  ...settings,
  name: "support",
  tools: { ...tools, clerk: clerk.asTool({ description: "clerk" }) },
  quotas: {
    cents: { per: "tenant", max: 1e9, count: cents },
    tokens: { per: "tenant", max: 1e9, count: "tokens" },
    family: { per: "run", max: CENTS_A_FAMILY, count: cents },
    minute: { per: "store", every: "minute", max: CENTS_A_MINUTE, count: cents },
  },
  async configure({ tenant, runId }) {
    const { model, ...quotas } = await surroundings.services.planFor(tenant, runId);
    return { model: modelNamed(model), quotas };
  },
});
