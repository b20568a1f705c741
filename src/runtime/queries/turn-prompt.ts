// What the model was sent in one turn, built again from the journal.

import type { LanguageModelV4FunctionTool, LanguageModelV4Message } from "@ai-sdk/provider";
import { forModel } from "../../agent/declared-schema.ts";
import { withObjectRoot } from "../../agent/json-schema.ts";
import type { RunState } from "../../core/state/run.ts";
import type { EntryOf } from "../../journal/entry.ts";
import { modelOf, SentPrompt } from "../../model/sent-prompt.ts";
import type { JsonObject } from "../../util/json.ts";
import type { StoreClient } from "../io/store-client.ts";
import { refold, storedBatches } from "./refold.ts";
import { turnNotFound } from "./turn-start.ts";

/** `reasoning`: earlier replies went back as the provider gave them. `format-1`: release 0.1.0 made the call. */
export type Gap = "reasoning" | "format-1";

type Sent = {
  readonly by: "model";
  readonly provider: string;
  readonly model: string;
  readonly instructions: string;
  readonly tools: readonly LanguageModelV4FunctionTool[];
  /** The names of the tools that the provider runs itself. */
  readonly providerTools: readonly string[];
  readonly messages: readonly LanguageModelV4Message[];
  readonly gaps: readonly Gap[];
};

/** No model was asked in a turn whose calls were chosen by the agent's code, or by the runtime, to rerun evidence. */
type Chosen = {
  readonly by: "code" | "runtime";
  readonly calls: readonly { readonly tool: string; readonly input: unknown }[];
};

export type TurnPrompt = { readonly runId: string; readonly turn: number } & (Sent | Chosen);

/** Of a turn with several model calls, it gives the last. It reads on to the end, so that no damage goes unreported. */
export async function turnPrompt(store: StoreClient, id: string, turn: number): Promise<TurnPrompt> {
  let prompts: SentPrompt | undefined;
  let found: Sent | Chosen | undefined;
  let turns = 0;
  for await (const { run, entry } of refold(storedBatches(store, id))) {
    const asks = entry.kind === "request" && entry.summarize === undefined;
    const chooses = entry.kind === "chosen" || (entry.kind === "recheck" && !run.turn?.reply);
    if (asks || chooses) turns = run.turn?.number ?? run.turns + 1;
    if (asks && turns <= turn) {
      prompts ??= new SentPrompt(run);
      prompts.follow(entry);
      if (turns === turn) found = sentBy(run, entry, prompts);
    } else if (chooses && turns === turn) {
      const calls = entry.calls.map(({ tool, input }) => ({ tool, input }));
      found = { by: entry.kind === "chosen" ? "code" : "runtime", calls };
    } else if (entry.kind === "proposal" && entry.keysByPosition && turns === turn && found?.by === "model") {
      // A fork's copy of a format 1 turn is known only by this.
      found = { ...found, gaps: ["format-1"] };
    }
  }
  if (!found) throw turnNotFound({ id, turns }, turn);
  return { runId: id, turn, ...found };
}

function sentBy(run: RunState, request: EntryOf<"request">, prompts: SentPrompt): Sent {
  const { activeTools, providerTools = [] } = request.setup ?? run.setup ?? {};
  const declared = Object.entries(run.revision.tools)
    .filter(([name]) => activeTools?.includes(name) ?? true)
    .map(([name, { description, input }]): LanguageModelV4FunctionTool => {
      return { type: "function", name, description, inputSchema: forModel(withObjectRoot(input as JsonObject)) };
    });
  const { prompt, tools = [] } = prompts.latest(declared.length + providerTools.length > 0 ? declared : undefined);
  const { provider, modelId } = modelOf(run, request);
  return {
    by: "model",
    provider,
    model: modelId,
    instructions: request.instructions ?? run.instructions,
    tools: tools.filter((tool) => tool.type === "function"),
    providerTools,
    messages: prompt,
    gaps: run.format === 1 ? ["format-1"] : request.layout?.unstored ? ["reasoning"] : [],
  };
}
