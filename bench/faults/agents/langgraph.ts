import { Annotation, Command, END, interrupt, START, StateGraph } from "@langchain/langgraph";
import { SqliteSaver } from "@langchain/langgraph-checkpoint-sqlite";
import { type App, callModel, pay, settings, world } from "../app.ts";
import type { Refund } from "../world.ts";

export async function open(): Promise<App> {
  const checkpointer = SqliteSaver.fromConnString(settings().location);
  checkpointer.db.pragma("journal_mode=WAL");
  checkpointer.db.pragma("synchronous=FULL");
  const State = Annotation.Root({ results: Annotation<boolean[]>, call: Annotation<Refund | null> });
  const graph = new StateGraph(State)
    .addNode("model", ({ results }) => callModel({ results }))
    .addNode("refund", async ({ results, call }, { executionInfo }) => {
      // A node starts again from its top after an interrupt, so the policy is read again.
      const { ruling } = await world("desk");
      if (ruling === "ask") interrupt(call);
      // Unlike the task's id, this key outlasts a restore.
      const key = `${executionInfo?.threadId}-${results.length}`;
      return { results: [...results, ruling !== "deny" && (await pay(call as Refund, key))] };
    })
    .addEdge(START, "model")
    .addConditionalEdges("model", ({ call }) => (call ? "refund" : END))
    .addEdge("refund", "model")
    .compile({ checkpointer });

  const endings = new Map<string, string>();
  async function invoke(id: string, input: Parameters<typeof graph.invoke>[0]): Promise<void> {
    const state = await graph.invoke(input, { configurable: { thread_id: id }, durability: "sync" });
    if ("__interrupt__" in state) await world("ask", id);
    else endings.set(id, "completed");
  }
  return {
    async start(id) {
      void invoke(id, { results: [] });
      return id;
    },
    resume: async (id) => void invoke(id, null),
    approve: (id) => invoke(id, new Command({ resume: true })),
    ending: async (id) => endings.get(id),
  };
}
