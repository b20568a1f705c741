// Compiled, never run. Each @ts-expect-error fails the build if its line starts to compile.
import { anthropic } from "@ai-sdk/anthropic";
import { toStandardJsonSchema } from "@valibot/to-json-schema";
import { dynamicTool, tool } from "ai";
import { type } from "arktype";
import {
  allow,
  ask,
  createRuntime,
  type DynamicTools,
  defer,
  defineAgent,
  defineTool,
  deny,
  type ToolContext,
} from "keelson";
import * as v from "valibot";
import { expectTypeOf } from "vitest";
import { z } from "zod";

const model = anthropic("claude-opus-5");

const refund = defineTool({
  description: "Refund an order",
  inputSchema: z.object({ orderId: z.string(), cents: z.int().positive() }),
  outputSchema: z.object({ refundId: z.string(), status: z.enum(["paid", "queued"]) }),
  execute: async () => ({ refundId: "r1", status: "paid" }),
  key: (input) => input.orderId,
  reconcile: async (input) =>
    input.cents > 0 ? { happened: true, output: { refundId: "r1", status: "paid" } } : { happened: false },
  version: 2,
  migrations: {
    2: {
      from: z.object({ orderId: z.string(), usd: z.number() }),
      migrate: ({ orderId, usd }) => ({ orderId, cents: Math.round(usd * 100) }),
    },
  },
});

const lookupOrder = defineTool({
  description: "Look an order up",
  effect: "read",
  inputSchema: type({ orderId: "string" }),
  execute: ({ orderId }, { context }: ToolContext<{ bankToken: string }>) => ({
    orderId,
    token: context.bankToken.length,
    placed: new Date(),
    total: 10n,
    items: 3,
    note: undefined as string | undefined,
  }),
});

const notify = defineTool({
  description: "Send a note",
  inputSchema: toStandardJsonSchema(v.object({ to: v.string() })),
  execute: async ({ to }) => {
    expectTypeOf(to).toEqualTypeOf<string>();
  },
});

const settled = { description: "Pay", inputSchema: z.object({ now: z.boolean() }) };
const Paid = z.object({ status: z.enum(["paid"]) });
const later = defer({ timeoutMs: 1 });
type OutputOfTool<T extends { "~types"?: { output: unknown } }> = NonNullable<T["~types"]>["output"];
const always = defineTool({ ...settled, execute: async () => later, reconcile: async () => later });
const checked = defineTool({ ...settled, outputSchema: Paid, execute: async () => later });
const either = defineTool({
  ...settled,
  outputSchema: Paid,
  execute: async ({ now }) => (now ? { status: "paid" } : later),
});
const bare = defineTool({ ...settled, execute: async ({ now }) => (now ? { cents: 1 } : later) });
expectTypeOf<OutputOfTool<typeof checked | typeof either>["status"]>().toEqualTypeOf<"paid">();
expectTypeOf<OutputOfTool<typeof bare>["cents"]>().toEqualTypeOf<number>();
expectTypeOf<string>().toExtend<OutputOfTool<typeof always>>();
// @ts-expect-error: deferring does not excuse a result that breaks the schema.
defineTool({ ...settled, outputSchema: Paid, execute: async ({ now }) => (now ? { status: "lost" } : later) });

const weather = tool({
  inputSchema: z.object({ city: z.string() }),
  execute: async ({ city }) => ({ city, degrees: 4 }),
});

const State = z.object({ refundedCents: z.int(), tier: z.enum(["standard", "gold"]), orders: z.array(z.string()) });

const support = defineAgent({
  name: "support",
  model,
  tools: { lookupOrder, refund, notify, weather },
  policy: {
    version: "v4",
    load: async ({ calls }) => ({ limit: 2000 * calls.length, since: new Date() }),
    authorize: ({ call, earlier, state, task, facts }) => {
      expectTypeOf(call.tool).toEqualTypeOf<"lookupOrder" | "refund" | "notify" | "weather">();
      expectTypeOf(facts).toEqualTypeOf<{ readonly limit: number; readonly since: string }>();
      expectTypeOf(task).toEqualTypeOf<string>();
      expectTypeOf(state.tier).toEqualTypeOf<"standard" | "gold">();
      // @ts-expect-error There is no such tool.
      if (call.tool === "refnud") return deny("no");
      // @ts-expect-error That is another tool's field.
      if (call.tool === "lookupOrder" && call.input.cents) return deny("no");
      if (call.tool === "weather" && call.input.city === "") return deny("no city");
      const before = earlier.reduce((sum, other) => sum + (other.tool === "refund" ? other.input.cents : 0), 0);
      return call.tool === "refund" && before + call.input.cents > facts.limit ? ask("over the limit") : allow();
    },
  },
  context: async ({ runId }) => ({ bankToken: runId }),
  base: async ({ task, context }) => `${task}${context.bankToken}`,
  version: 2,
  stateSchema: State,
  initialize: () => ({ refundedCents: 0, tier: "standard", orders: [] }),
  observe: ({ state }) => ({
    instructions: state.tier,
    activeTools: state.tier === "gold" ? ["refund", "notify"] : ["notify"],
  }),
  reduce: ({ state, text, outcomes, now }) => {
    // @ts-expect-error A stage's input is readonly,
    state.refundedCents = 1;
    // @ts-expect-error all the way down.
    state.orders.push("x");
    for (const outcome of outcomes) {
      // @ts-expect-error A failed call has no output.
      outcome.output;
      if (!outcome.ok) return { kind: "fail", reason: outcome.error };
      if (outcome.tool === "refund") expectTypeOf(outcome.output.status).toEqualTypeOf<"paid" | "queued">();
      if (outcome.tool === "notify") expectTypeOf(outcome.output).toEqualTypeOf<null>();
      if (outcome.tool === "weather") expectTypeOf(outcome.output.degrees).toEqualTypeOf<number>();
      if (outcome.tool !== "lookupOrder") continue;
      expectTypeOf(outcome.output.placed).toEqualTypeOf<string>();
      expectTypeOf(outcome.output.total).toEqualTypeOf<string>();
      expectTypeOf(outcome.output.items).toEqualTypeOf<number>();
      expectTypeOf(outcome.output.note).toEqualTypeOf<string | undefined>();
    }
    if (text === "wait") return { kind: "suspend", state, until: now + 1000 };
    if (outcomes.length > 0)
      return { kind: "continue", state: { ...state, tier: "gold", orders: [...state.orders, text] } };
    return { kind: "complete", result: { cents: state.refundedCents, text } };
  },
  messageSchema: z.object({ paid: z.boolean() }),
  receive: ({ state, message }) => (message.paid ? { kind: "fail", reason: "paid" } : { kind: "continue", state }),
  migrations: {
    2: {
      from: z.object({ refundedCents: z.int() }),
      migrate: (old) => {
        expectTypeOf(old).toEqualTypeOf<{ readonly refundedCents: number }>();
        return { ...old, tier: "standard", orders: [] };
      },
    },
  },
});

const plain = defineAgent({ name: "plain", model, tools: { refund, escalate: support.asTool() } });

const typed = defineAgent({
  name: "typed",
  model,
  taskSchema: z.object({ repo: z.string(), tries: z.int().default(1) }),
  prompt: ({ task }) => `${task.repo} ${task.tries.toFixed()}`,
  resultSchema: z.object({ verdict: z.enum(["yes", "no"]) }),
  context: () => ({ token: "secret" }),
  base: ({ context }) => {
    expectTypeOf(context).toEqualTypeOf<{ token: string }>();
    return context.token;
  },
});

const schemaless = defineAgent({
  name: "schemaless",
  model,
  initialize: () => ({ count: 0 }),
  reduce: ({ state }) =>
    state.count > 2
      ? { kind: "complete", result: state.count }
      : { kind: "continue", state: { count: state.count + 1 } },
});

declare const discovered: DynamicTools;
defineAgent({
  name: "mixed",
  model,
  tools: { ...discovered, refund, other: dynamicTool({ inputSchema: z.object({}), execute: async () => 1 }) },
  policy: {
    version: "1",
    authorize: ({ call }) => {
      if (!call.dynamic) return call.input.cents > 0 ? allow() : deny("nothing to refund");
      expectTypeOf(call.tool).toEqualTypeOf<string>();
      expectTypeOf(call.input).toEqualTypeOf<unknown>();
      return ask(call.tool);
    },
  },
});

const runtime = await createRuntime({ agents: [support, plain, typed, schemaless] });

const supported = await runtime.run(support, "refund order 7");
expectTypeOf(supported.state.tier).toEqualTypeOf<"standard" | "gold">();
// @ts-expect-error Only a completed run has a result.
supported.result.cents;
if (supported.status === "completed") expectTypeOf(supported.result.cents).toEqualTypeOf<number>();

// @ts-expect-error A run that cannot be read has no revision.
supported.revision.model;
if (supported.readable) expectTypeOf(supported.revision.model).toEqualTypeOf<string>();
if (supported.status === "completed") expectTypeOf(supported.limits.depth).toEqualTypeOf<number>();

const resumed = await runtime.resume("id", { agent: plain });
if (resumed.status === "completed") expectTypeOf(resumed.result).toEqualTypeOf<string>();

const judged = await runtime.run(typed, { repo: "." });
expectTypeOf(judged.task.tries).toEqualTypeOf<number>();
if (judged.status === "completed") expectTypeOf(judged.result.verdict).toEqualTypeOf<"yes" | "no">();

const counted = await runtime.get("id", { agent: schemaless });
if (counted.status === "completed") expectTypeOf(counted.result).toEqualTypeOf<number>();
expectTypeOf((await runtime.get("id")).state).toEqualTypeOf<unknown>();

const varied = defineAgent({ ...support, effort: "high" });
expectTypeOf((await runtime.run(varied, "x")).state.tier).toEqualTypeOf<"standard" | "gold">();

// @ts-expect-error The task has a schema.
await runtime.run(typed, "a string");
// @ts-expect-error The task is a string.
await runtime.start(plain, { repo: "." });

const stateful = { name: "wrong", model, tools: { refund }, stateSchema: State };
const initialize = () => ({ refundedCents: 0, tier: "gold" as const, orders: [] });
// @ts-expect-error Not one of the enum's values.
defineAgent({ ...stateful, initialize: () => ({ refundedCents: 0, tier: "silver", orders: [] }) });
// With a schema, stages may be written above an `initialize` that reads its input.
defineAgent({
  ...stateful,
  policy: { version: "1", authorize: ({ state }) => (state.tier === "gold" ? allow() : ask("not gold")) },
  observe: ({ state }) => ({ instructions: state.orders.join() }),
  initialize: ({ task }) => ({ refundedCents: 0, tier: "gold", orders: [task] }),
});
defineAgent({
  ...stateful,
  observe: ({ state }) => ({ instructions: state.orders.join() }),
  // @ts-expect-error The state is still checked there.
  initialize: ({ task }) => ({ refundedCents: 0, tier: "silver", orders: [task] }),
});
// @ts-expect-error A field is missing.
defineAgent({ ...stateful, initialize: ({ task }) => ({ tier: "gold", orders: [task] }) });
defineAgent({
  ...stateful,
  initialize,
  // @ts-expect-error A field has the wrong type.
  reduce: ({ state }) => ({ kind: "continue", state: { ...state, refundedCents: "1" } }),
});
// @ts-expect-error Not a kind of Transition.
defineAgent({ ...stateful, initialize, reduce: ({ state }) => ({ kind: "carry on", state }) });
// @ts-expect-error A stage is synchronous.
defineAgent({ ...stateful, initialize, reduce: async ({ state }) => ({ kind: "continue", state }) });
// @ts-expect-error There is no such tool.
defineAgent({ ...stateful, initialize, observe: () => ({ activeTools: ["refnud"] }) });
// @ts-expect-error There is no such setting.
defineAgent({ name: "wrong", model, polcy: {} });
// @ts-expect-error A model is an object.
defineAgent({ name: "wrong", model: "claude-opus-5" });
// @ts-expect-error The result does not fit its schema.
defineAgent({ name: "wrong", model, resultSchema: z.number(), reduce: () => ({ kind: "complete", result: "7" }) });

const described = { description: "", inputSchema: z.object({ id: z.string() }) };
// @ts-expect-error There is no such field.
defineTool({ ...described, execute: ({ orderId }) => orderId });
// @ts-expect-error The output does not fit its schema.
defineTool({ ...described, outputSchema: z.object({ ok: z.boolean() }), execute: ({ id }) => ({ ok: id }) });
// @ts-expect-error Not an effect.
defineTool({ ...described, effect: "safe", execute: () => null });
