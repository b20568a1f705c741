// One loop's CPU time for a turn, in a process of its own. It prints milliseconds as JSON.
import assert from "node:assert/strict";
import { createAnthropic } from "@ai-sdk/anthropic";
import { generateText, isStepCount, streamText, tool } from "ai";
import { z } from "zod";
import { createRuntime, defineAgent } from "../../dist/index.js";
import { TOOLS, TURNS } from "./provider.ts";

export type Loop = {
  readonly name: "keelson" | "streamText" | "generateText";
  readonly url: string;
  readonly store: string;
};

const [WARM_UP_RUNS, TIMED_RUNS] = [20, 20];
const { name, url, store }: Loop = JSON.parse(process.argv[2] as string);
const model = createAnthropic({ baseURL: url, apiKey: "none" })("claude-opus-5");
const [instructions, prompt] = ["You handle orders.", "Put the order right."];
let calls = 0;

/** About 20 KB of JSON. */
function resultOf(orderId: string): object {
  const line = (at: number): object => ({
    sku: `SKU-${calls}-${at}`,
    title: "A kettle of brushed steel, with a lid and a filter",
    note: "Sent from the northern depot, and signed for at the door",
    quantity: at,
    cents: 1_200 + at,
    returned: false,
  });
  calls++;
  return { orderId, lines: Array.from({ length: 100 }, (_, at) => line(at)) };
}

const tools = Object.fromEntries(
  Array.from({ length: TOOLS }, (_, at) => [
    `tool_${at}`,
    tool({
      description: `Step ${at} of handling an order. Use it once the customer's request is clear, and say why.`,
      inputSchema: z.object({
        orderId: z.string().describe("The order's id, as the customer gave it"),
        reason: z.enum(["damaged", "late", "unwanted"]),
        cents: z.int().positive().describe("The amount"),
        note: z.string().optional(),
      }),
      execute: async ({ orderId }) => resultOf(orderId),
    }),
  ]),
);

async function open(): Promise<() => PromiseLike<unknown>> {
  const options = { model, instructions, prompt, tools, stopWhen: isStepCount(TURNS + 1) };
  if (name === "streamText") return () => streamText(options).text;
  if (name === "generateText") return () => generateText(options);
  const agent = defineAgent({ name: "orders", model, instructions, tools });
  const runtime = await createRuntime({ agents: [agent], store });
  return () => runtime.run(agent, prompt);
}

const run = await open();
for (let left = WARM_UP_RUNS; left > 0; left--) await run();
const before = process.cpuUsage();
for (let left = TIMED_RUNS; left > 0; left--) await run();
const { user, system } = process.cpuUsage(before);
assert.equal(calls, (WARM_UP_RUNS + TIMED_RUNS) * TURNS);
console.log((user + system) / 1_000 / (TIMED_RUNS * (TURNS + 1)));
process.exit();
