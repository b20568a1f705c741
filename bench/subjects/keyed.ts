// Keelson with what a payments service turns on: a key on each write, a quota that all runs share, and encryption.
import { randomBytes } from "node:crypto";
import { z } from "zod";
import { defineAgent, defineTool } from "../../dist/index.js";
import { type Job, type Subject, write } from "../workload.ts";
import { open as openKeelson, plainAgent } from "./keelson.ts";
import { instantModel } from "./model.ts";

export function open(job: Job): Promise<Subject> {
  const record = defineTool({
    description: "Record a step",
    inputSchema: z.object({ step: z.int(), order: z.int() }),
    key: ({ order }) => `order ${order}`,
    execute: async (input) => write(job, input),
  });
  // A key holds across all runs, so no two calls may name one order.
  let orders = 0;
  const model = instantModel(job, { inputOf: (call) => ({ ...call, order: orders++ }) });
  const { name, budget } = plainAgent(job);
  const quotas = { writes: { per: "store", every: "day", max: 1e9, count: () => 1 } } as const;
  const agent = defineAgent({ name, model, budget, tools: { record }, quotas });
  return openKeelson(job, agent, [randomBytes(32).toString("base64")]);
}
