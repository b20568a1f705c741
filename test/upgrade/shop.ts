// Agents that any release can build. All that they do goes in a ledger outside the store.
import { existsSync, writeFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { ledgerAt } from "../support/ledger.ts";

const pay = (what, cents = 1) => ({ calls: [{ tool: "pay", input: { what, cents } }] });

/** A task is a name. Its first word chooses the script, and each payment is named after it. */
const SCRIPTS = {
  small: (task) => [pay(task)],
  large: (task) => [pay(task, 5_000)],
  slow: (task) => [pay(`${task} held`), pay(`${task} after`)],
  retried: (task) => [{ calls: [{ tool: "put", input: { what: `${task} held`, cents: 1 } }] }],
  parent: (task) => [{ calls: [{ tool: "clerk", input: { task: `large of ${task}` } }] }],
  bereaved: (task) => [{ calls: [{ tool: "clerk", input: { task: `failing of ${task}` } }] }],
  failing: (task) => [pay(task), "Fail."],
  keyed: (task) => [
    { calls: [{ tool: "refund", input: { what: task.split(" by ")[0], cents: task.includes("large") ? 5_000 : 1 } }] },
  ],
  delegated: (task) => [{ calls: [{ tool: "clerk", input: { task: `keyed ${task}` } }] }],
  sleepy: (task) => [pay(task), "Suspend."],
};

export function siteIn(directory: string) {
  const ledger = ledgerAt(`${directory}/ledger`);
  return {
    ledger,
    /** What was paid, once for each time. */
    paid: () =>
      ledger
        .all()
        .flatMap(({ what }) => what ?? [])
        .sort(),
    /** A payment whose name ends in "held" has its effect, and then returns only after this. */
    letGo: () => writeFileSync(`${directory}/go`, ""),
    async held() {
      while (!existsSync(`${directory}/go`)) await setTimeout(10);
    },
  };
}

export function shop({ allow, ask, defineAgent, defineTool, jsonSchema }, { scriptedModel }, directory: string) {
  const { ledger, paid, held } = siteIn(directory);
  const inputSchema = jsonSchema({
    type: "object",
    properties: { what: { type: "string" }, cents: { type: "integer" } },
    required: ["what", "cents"],
  });
  const execute = async ({ what }, { idempotencyKey }) => {
    ledger.add({ what, key: idempotencyKey, pid: process.pid });
    if (what.endsWith("held")) await held();
    return what.startsWith("long") ? "receipt ".repeat(400) : "paid";
  };
  const tools = {
    pay: defineTool({ description: "Pay", inputSchema, execute }),
    refund: defineTool({ description: "Pay once", inputSchema, key: ({ what }) => what, execute }),
    put: defineTool({ description: "Pay at most once for each key", inputSchema, effect: "idempotent", execute }),
  };
  const common = {
    policy: { version: "1", authorize: ({ call }) => (call.input.cents > 1_000 ? ask("It is large.") : allow()) },
    model: scriptedModel(({ prompt, turn }) => {
      const task = prompt.find(({ role }) => role === "user").content[0].text;
      ledger.add({ asked: task, pid: process.pid });
      return SCRIPTS[task.split(" ")[0]](task)[turn] ?? "Done.";
    }),
    reduce({ state, text, outcomes }) {
      if (outcomes.length > 0) return { kind: "continue", state };
      if (text === "Fail.") return { kind: "fail", reason: "It was told to." };
      return text === "Suspend." ? { kind: "suspend", state } : { kind: "complete", result: text };
    },
  };
  const clerk = defineAgent({ ...common, name: "clerk", tools });
  const desk = defineAgent({
    ...common,
    name: "desk",
    tools: { ...tools, clerk: clerk.asTool() },
    receive: ({ message }) => ({ kind: "complete", result: message }),
  });

  /** Makes twelve payments, which do not fit its window. The tenth needs an approval. */
  const writer = defineAgent({
    name: "writer",
    tools,
    policy: common.policy,
    contextWindow: 6_000,
    maxOutputTokens: 500,
    model: scriptedModel(({ toolChoice }) => {
      if (toolChoice?.type === "none") return "Payments were made.";
      const next = paid().filter((what) => what.startsWith("long")).length + 1;
      return next > 12 ? "Done." : pay(`long ${next}`, next === 10 ? 5_000 : 1);
    }),
  });

  /** Its state counts the migrations that it has been through. */
  const counter = (version: number) =>
    defineAgent({
      name: "counter",
      version,
      model: scriptedModel(() => "Hello."),
      initialize: () => ({ migrations: 0 }),
      reduce: ({ state }) => ({ kind: "suspend", state }),
      migrations: Object.fromEntries(
        Array.from({ length: version - 1 }, (_, at) => [
          at + 2,
          { from: jsonSchema({ type: "object" }), migrate: ({ migrations }) => ({ migrations: migrations + 1 }) },
        ]),
      ),
    });

  /** Makes the calls that each message lists. From its second version on, it has another model, and no `glance`. */
  const chat = (version: number) => {
    const look = defineTool({
      description: "Look",
      inputSchema,
      effect: "read",
      evidence: true,
      execute: () => "seen",
    });
    const model = scriptedModel(({ prompt, toolChoice }) => {
      if (toolChoice?.type === "none") return "Refunds were made.";
      const { role, content } = prompt.at(-1);
      if (role !== "user" || !content[0].text.startsWith("[")) return "Done.";
      return { calls: JSON.parse(content[0].text).map(([tool, what]) => ({ tool, input: { what, cents: 1 } })) };
    });
    return defineAgent({
      name: "chat",
      conversational: true,
      contextWindow: 6_000,
      maxOutputTokens: 500,
      limits: { callsPerTurn: 2 },
      tools: { refund: tools.refund, look, ...(version === 1 && { glance: look }) },
      model: Object.assign(model, { modelId: `model-${version}` }),
    });
  };

  return { desk, writer, counter, chat };
}
