import assert from "node:assert/strict";
import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { createRuntime, defineAgent, defineTool } from "../../dist/index.js";
import { inScratchDirectory } from "../harness.ts";
import { TEXT } from "../workload.ts";
import { callTo, modelOf, textOf, toolOf, walker } from "./agents.ts";
import { apart, MB, type Row, under } from "./row.ts";

const storedBy = (fill: (store: string, size: number) => Promise<void>, mostMb: number) => (size: number) =>
  inScratchDirectory(async (directory) => {
    await apart(import.meta, fill, join(directory, "runs.db"), size);
    const bytes = readdirSync(directory).reduce((sum, name) => sum + statSync(join(directory, name)).size, 0);
    return [under("Stored", bytes / MB, mostMb, "MB")];
  });

export const state: Row = {
  title: "a state that grows by 1 KB a turn",
  usual: 100,
  unit: "turns",
  measure: storedBy(growState, 25),
};

export const tools: Row = {
  title: "1,000 two-turn runs of an agent with many tools",
  usual: 20,
  unit: "tools",
  measure: storedBy(runWithTools, 20),
};

export async function growState(store: string, turns: number): Promise<void> {
  const agent = defineAgent({
    ...walker(toolOf("read", () => textOf(1_000))),
    stateSchema: z.object({ notes: z.array(z.string()) }),
    initialize: () => ({ notes: [] }),
    reduce: ({ state: { notes }, outcomes: [outcome] }) => ({
      kind: notes.length + 1 < turns ? "continue" : "suspend",
      state: { notes: [...notes, outcome?.ok ? String(outcome.output) : ""] },
    }),
  });
  await using runtime = await createRuntime({ agents: [agent], store });
  assert.equal((await runtime.run(agent, "Take notes.")).state?.notes.join("").length, turns * 1_000);
}

export async function runWithTools(store: string, count: number): Promise<void> {
  // About 1.7 KB of contract each, as an MCP server's tools have.
  const toolNumber = (n: number) => {
    const fields = Array.from({ length: 6 }, (_, at) => [`field${at}`, z.string().describe(textOf(200)).optional()]);
    const inputSchema = z.object({ id: z.string(), ...Object.fromEntries(fields) });
    return [`tool${n}`, defineTool({ description: textOf(200), inputSchema, execute: () => textOf(1_000) })];
  };
  const agent = defineAgent({
    name: "equipped",
    model: modelOf(({ turn }) => ({ text: TEXT, calls: turn === 0 ? [callTo("tool0")] : [] })),
    tools: Object.fromEntries(Array.from({ length: count }, (_, n) => toolNumber(n))),
  });
  await using runtime = await createRuntime({ agents: [agent], store });
  for (let batch = 0; batch < 50; batch++) {
    const runs = await Promise.all(Array.from({ length: 20 }, () => runtime.run(agent, "Go.")));
    assert.ok(runs.every(({ status, usage }) => status === "completed" && usage.toolCalls === 1));
  }
}
