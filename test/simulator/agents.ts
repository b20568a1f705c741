import { z } from "zod";
import { type Agent, defineAgent, defineTool } from "../../src/index.ts";
import { type Outside, SETTLE_MS, timeoutOf } from "./outside.ts";
import { type Provider, WINDOW_TOKENS } from "./provider.ts";
import {
  centsOf,
  centsPerUnit,
  drifts,
  FEW_TOOLS,
  limitIn,
  type Planted,
  PRICES,
  plantedRuling,
  type Release,
  SHORT_LIMITS,
  SNAPSHOT_BYTES,
  settingOf,
  TIGHT_TOOL_CALLS,
  versionOf,
} from "./releases.ts";

/** The agents are defined once for each release, and reach the simulation that is running through this. */
export const surroundings = {} as { outside: Outside; provider: Provider };

/** Converting a zod schema takes longer than a turn, so each is converted once. */
export function once<S extends z.ZodType>(schema: S): S {
  const json = z.toJSONSchema(schema, { target: "draft-7", io: "input" });
  const { $schema: _dialect, ...bare } = json;
  return { "~standard": { ...schema["~standard"], jsonSchema: { input: () => bare, output: () => bare } } } as never;
}

const Query = once(z.object({ op: z.string() }));
const Amount = once(z.object({ op: z.string(), amount: z.number() }));
const Order = once(z.object({ op: z.string(), amount: z.number(), order: z.number() }));
const State = once(
  z.object({
    v: z.number(),
    total: z.number(),
    messages: z.number(),
    turns: z.number().optional(),
    notes: z.string().optional(),
    drift: z.number().optional(),
  }),
);
const Job = once(z.object({ op: z.string() }));

const FILLER = "filler ".repeat(300);

function toolsOf(release: Pick<Release, "pay" | "bulk" | "patient">) {
  const tool = (name: string, inputSchema: z.ZodType, settings: object) =>
    defineTool({
      description: release.bulk === "bulky" && name === "pay" ? FILLER : name,
      inputSchema,
      timeoutMs: timeoutOf(release),
      execute: (input, context) => surroundings.outside.call(name, input as never, context),
      ...settings,
    });
  const reconcile = (_input: unknown, { idempotencyKey }: { idempotencyKey: string }) =>
    surroundings.outside.reconcile(idempotencyKey);
  const toCents = { from: Amount, migrate: (old: { amount: number }) => ({ ...old, amount: old.amount * 100 }) };
  return {
    lookup: tool("lookup", Query, { effect: "read" }),
    audit: tool("audit", Query, { effect: "read", evidence: true }),
    pay: tool("pay", Amount, {
      version: versionOf(release.pay),
      migrations: release.pay === "2" ? { 2: toCents } : {},
    }),
    ship: tool("ship", Order, { reconcile, key: ({ order }: { order: number }) => `order ${order}` }),
    email: tool("email", Amount, { effect: "idempotent" }),
    charge: tool("charge", Amount, { effect: "idempotent", reconcile, once: "tenant" }),
    ping: tool("ping", Amount, { once: false }),
  };
}

function modelNamed(modelId: string) {
  return {
    specificationVersion: "v4",
    provider: "simulated",
    modelId,
    supportedUrls: {},
    doStream: (options) => surroundings.provider.stream(options, modelId),
  } as Parameters<typeof defineAgent>[0]["model"];
}

/** A release's policy, with a planted change or with none. */
export function authorizerOf(release: Release, planted?: Planted) {
  return ({ task, call, facts, ...rest }) => {
    const setting = settingOf(release, rest);
    surroundings.outside.policyRan(task.op, call.input.op, setting);
    const [cents, limit] = [centsOf(release, call.tool, call.input), limitIn(release, setting, facts.limit)];
    return plantedRuling(release, planted, call.tool, cents, limit);
  };
}

function settingsOf(release: Release) {
  const priced = (name: keyof typeof PRICES) => ({
    model: modelNamed(name),
    ...(release.priced && { prices: PRICES[name] }),
  });
  return {
    ...priced(release.model),
    ...(release.model !== "small" && { fallbacks: [priced("standby")] }),
    effort: release.effort,
    instructions: release.instructions,
    maxOutputTokens: 100,
    // The small model's window is declared. The large one's shows only when the provider refuses a prompt.
    ...(release.model === "small" && { contextWindow: WINDOW_TOKENS }),
    taskSchema: Job,
    limits: {
      settleMs: SETTLE_MS,
      hookMs: 2_000,
      modelMs: 3_000,
      resultBytes: 4_096,
      snapshotBytes: SNAPSHOT_BYTES[release.snapshots],
      ...(release.bulk === "short history" && { historyBytes: 1_000 }),
      ...(release.limits === "short limits" && SHORT_LIMITS),
    },
    policy: {
      version: release.policy,
      load: ({ runId, calls }) => surroundings.outside.facts(runId, calls),
      authorize: authorizerOf(release),
    },
  };
}

function stagesOf(release: Release) {
  const version = versionOf(release.state);
  const unit = centsPerUnit(release.state);
  const ran = (stage: string, { op }: { op: string }, state?: { v: number }, paid?: object[]) =>
    surroundings.outside.stageRan(stage, op, state?.v, paid);
  const migrate = (old: { total: number }) => {
    if (release.state !== "2") throw new Error("a mistake in the migration");
    return { ...old, v: 2, total: old.total * 100 };
  };
  return {
    version,
    stateSchema: State,
    migrations: version === 2 ? { 2: { from: State, migrate } } : {},
    initialize({ task }) {
      ran("initialize", task);
      return { v: version, total: 0, messages: 0, ...(release.bulk === "bulky" && { notes: FILLER }) };
    },
    observe({ task, state }) {
      ran("observe", task, state);
      if (state.turns % 2 === 1) return { calls: [surroundings.outside.choose(task.op, state.turns % 4)] };
      return state.messages === 1 || release.stages === "narrowed" ? { activeTools: FEW_TOOLS } : {};
    },
    reduce({ task, state: before, outcomes, text, now }) {
      const payments = outcomes.flatMap(({ tool, ok, input }) => (ok && tool === "pay" ? input : []));
      ran("reduce", task, before, payments);
      const paid = outcomes.filter(({ ok, duplicate }) => ok && !duplicate).map(({ output }) => output.cents ?? 0);
      const state = { ...before, total: paid.reduce((sum, cents) => sum + cents / unit, before.total) };
      if (release.pipeline) state.turns = (before.turns ?? 0) + 1;
      if (drifts(release)) state.drift = (before.drift ?? 0) + 1;
      if (text === "done") return { kind: "complete", result: state.total * unit };
      if (text === "give up") return { kind: "fail", reason: "The model gave up." };
      if (text === "wait") return { kind: "suspend", state, until: now + 1_500 };
      return { kind: text === "ask the customer" ? "suspend" : "continue", state };
    },
    receive({ task, state, message }) {
      ran("receive", task, state);
      if (message === "stop") return { kind: "complete", result: state.total * unit };
      return {
        kind: message === "hold on" ? "suspend" : "continue",
        state: { ...state, messages: state.messages + 1 },
      };
    },
  };
}

/** There are too many releases to keep an agent for each, so a story forgets those of the one before. */
export const defined = new Map<string, Agent>();
const toolSets = new Map<string, ReturnType<typeof toolsOf>>();

/** The top agent. Its sub-agents are plain tool loops: one that writes, and one that only reads. */
export function agentOf(release: Release): Agent {
  const name = JSON.stringify(release);
  let agent = defined.get(name);
  if (agent) return agent;
  const kind = `${release.pay} ${release.bulk} ${release.patient}`;
  const tools = toolSets.get(kind) ?? toolsOf(release);
  toolSets.set(kind, tools);
  const settings = settingsOf(release);
  const clerk = defineAgent({ ...settings, name: "clerk", tools: { pay: tools.pay, ship: tools.ship } });
  const scout = defineAgent({ ...settings, name: "scout", tools: { lookup: tools.lookup } });
  agent = defineAgent({
    ...settings,
    ...(!release.plain && stagesOf(release)),
    ...(release.messages === "without receive" && { receive: undefined }),
    ...(release.budget === "tight" && { budget: { toolCalls: TIGHT_TOOL_CALLS } }),
    name: release.plain ? "teller" : "desk",
    tools: { ...tools, clerk: clerk.asTool({ description: "clerk" }), scout: scout.asTool({ description: "scout" }) },
    ...(!release.baseless && { base: ({ runId }) => surroundings.outside.readBase(runId) }),
  });
  defined.set(name, agent);
  return agent;
}
