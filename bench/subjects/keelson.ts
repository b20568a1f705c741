import assert from "node:assert/strict";
import type { LanguageModelV4 } from "@ai-sdk/provider";
import { z } from "zod";
import { type Agent, allow, createRuntime, defineAgent, defineTool, deny } from "../../dist/index.js";
import { type Job, type Subject, write } from "../workload.ts";
import { instantModel } from "./model.ts";

export function plainAgent(job: Job, model: LanguageModelV4 = instantModel(job)) {
  const record = defineTool({
    description: "Record a step",
    inputSchema: z.object({ step: z.int() }),
    execute: async (input) => write(job, input),
  });
  return defineAgent({ name: "bench", model, tools: { record }, budget: { turns: 20_000 } });
}

export function guardedAgent(job: Job) {
  const { name, model, tools, budget } = plainAgent(job);
  return defineAgent({
    ...{ name, model, tools, budget },
    policy: {
      version: "1",
      authorize: ({ call, state }) => (call.input.step === state.recorded ? allow() : deny("out of order")),
    },
    stateSchema: z.object({ recorded: z.int() }),
    initialize: () => ({ recorded: 0 }),
    reduce: ({ state, outcomes, text }) =>
      outcomes.length > 0
        ? { kind: "continue", state: { recorded: state.recorded + outcomes.filter(({ ok }) => ok).length } }
        : { kind: "complete", result: text },
  });
}

export async function open(job: Job, agent: Agent = plainAgent(job), keys?: string[]): Promise<Subject> {
  // The lease only decides how soon a killed run may be resumed, and that wait is not timed.
  const runtime = await createRuntime({
    agents: [agent],
    store: job.location,
    keys,
    ...(job.recovering && { leaseMs: 1_000 }),
  });
  return {
    run: async (id, turns) => assert.equal((await runtime.run(agent, String(turns), { id })).status, "completed"),
    resume(id, began) {
      began();
      return runtime.resume(id);
    },
    close: () => runtime.close(),
  };
}
