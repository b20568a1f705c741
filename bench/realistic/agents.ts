// The parts that the rows' agents share.
import { randomBytes, randomUUID } from "node:crypto";
import { z } from "zod";
import { defineAgent, defineTool } from "../../dist/index.js";
import { type ScriptedReply, type ScriptedRequest, scriptedModel } from "../../dist/testing/index.js";
import { TEXT } from "../workload.ts";
import { sizeOf } from "./meter.ts";

export const LONG_LIVED = {
  contextWindow: 200_000,
  budget: { turns: 1e7, modelCalls: 1e7, toolCalls: 1e7, tokens: 1e13, fuel: 1e9, resultBytes: 1e12, totalBytes: 1e12 },
};

/** Never the same twice, so that nothing can be stored once for all. */
export const textOf = (bytes: number): string => randomBytes(bytes / 2).toString("hex");

export const callTo = (tool: string) => ({ tool, input: { id: randomUUID() } });

export const toolOf = (effect: "read" | "write", result: () => unknown) =>
  defineTool({ description: "Take a step", effect, inputSchema: z.object({ id: z.string() }), execute: result });

type Reply = Exclude<ScriptedReply, string>;

const SUMMARY = TEXT.repeat(12);

/** Writes the summaries itself, and counts a token for every four bytes of the prompt. */
export function modelOf(script: (request: ScriptedRequest) => Reply | Promise<Reply>, onSummary?: () => void) {
  return scriptedModel(async (request) => {
    const last = request.prompt.at(-1);
    const asked = last?.role === "user" ? last.content.at(-1) : undefined;
    const summarizing = asked?.type === "text" && asked.text.startsWith("Summarise");
    if (summarizing) onSummary?.();
    const reply = summarizing ? { text: SUMMARY } : await script(request);
    // Counted last, since a script may stop the clock, and this is the provider's work.
    return { ...reply, usage: { input: Math.ceil(sizeOf(request.prompt) / 4), output: 50 } };
  });
}

/** Makes one call a turn. It suspends after as many turns as its task says, and after each turn from then on. */
export function walker(step: ReturnType<typeof toolOf>, beforeReply?: () => unknown) {
  return defineAgent({
    ...LONG_LIVED,
    name: "walker",
    model: modelOf(async () => {
      await beforeReply?.();
      return { text: TEXT, calls: [callTo("step")] };
    }),
    tools: { step },
    stateSchema: z.object({ turns: z.int() }),
    initialize: () => ({ turns: 0 }),
    reduce: ({ state, task }) => ({
      kind: state.turns + 1 < Number(task) ? "continue" : "suspend",
      state: { turns: state.turns + 1 },
    }),
  });
}
