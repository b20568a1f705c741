// A refund desk. The task is its script, as JSON; the environment varies its code, as a deploy would.
import { appendFileSync, existsSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { allow, ask, defineAgent, defineTool } from "keelson";
import { scriptedModel } from "keelson/testing";
import { z } from "zod";

const { POLICY = "v1", UNIT = "cents", AFTER_PAYING, KEYED, TURNS = "10" } = process.env;

const REFUND = [
  { text: "Let me look at the order.", calls: [{ tool: "lookup", input: { order: "A1" } }] },
  { text: "I will refund it.", calls: [{ tool: "refund", input: { order: "A1", [UNIT]: 8000 } }] },
  "The refund is on its way.",
];

const lookup = defineTool({
  description: "Look up an order",
  effect: "read",
  inputSchema: z.object({ order: z.string() }),
  execute: ({ order }) => ({ order, total: 8000 }),
});

const refund = defineTool({
  description: `Refund an order, in ${UNIT}`,
  inputSchema: z.object({ order: z.string(), [UNIT]: z.number() }),
  outputSchema: z.object({ receipt: z.string() }),
  ...(KEYED && { key: ({ order }) => order }),
  execute: async (input) => {
    appendFileSync("ledger.jsonl", `${JSON.stringify(input)}\n`);
    if (AFTER_PAYING === "die") process.kill(process.pid, "SIGKILL");
    if (AFTER_PAYING === "reject") void Promise.reject(new Error("a forgotten promise"));
    while (AFTER_PAYING === "wait" && !existsSync("go")) await setTimeout(10);
    return { receipt: "r1" };
  },
});

export default defineAgent({
  name: "desk",
  model: scriptedModel(({ prompt, turn }) => {
    const task = prompt.find(({ role }) => role === "user").content[0].text;
    return (task.startsWith("[") ? JSON.parse(task) : REFUND)[turn];
  }),
  prices: { input: 300, output: 1500 },
  budget: { turns: Number(TURNS) },
  tools: { lookup, refund },
  policy: {
    version: POLICY,
    authorize: ({ call }) =>
      call.tool === "refund" && POLICY !== "open"
        ? ask(`order ${call.input.order} is over the limit`, POLICY === "finance" ? { role: "finance" } : {})
        : allow(),
  },
});

export function onPending({ run, pending }) {
  appendFileSync("notices.jsonl", `${JSON.stringify({ run: run.id, kind: pending.kind })}\n`);
}
