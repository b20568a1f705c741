import { z } from "zod";
import { allow, ask, createRuntime, defineAgent, defineTool, deny } from "../../../dist/index.js";
import { scriptedModel } from "../../../dist/testing/index.js";
import { type App, BUDGET, settings, world } from "../app.ts";

export async function open(keyed = true): Promise<App> {
  const { setup, location } = settings();
  const refund = defineTool({
    description: "Refund an order",
    inputSchema: z.object({ orderId: z.string(), cents: z.int() }),
    effect: setup === "honours" ? "idempotent" : "write",
    key: keyed ? ({ orderId }) => orderId : undefined,
    execute: (input, { idempotencyKey }) => world("pay", { ...input, key: idempotencyKey }),
    reconcile:
      setup === "guarded"
        ? async (_input, { idempotencyKey }) => {
            const paid = (await world("ledger")).some(({ key }) => key === idempotencyKey);
            return paid ? { happened: true, output: "paid" } : { happened: false };
          }
        : undefined,
  });
  const model = scriptedModel(async ({ prompt, results }) => {
    const messages = prompt
      .flatMap((message) => (message.role === "user" ? message.content : []))
      .flatMap((part) => (part.type === "text" ? [part.text] : []));
    const { call } = await world("model", { results: results.map(({ ok }) => ok), messages });
    return call ? { calls: [{ tool: "refund", input: call }] } : "Done.";
  });
  const agent = defineAgent({
    name: "support",
    model,
    tools: { refund },
    budget: { modelCalls: BUDGET },
    policy: {
      version: "1",
      load: async () => (await world("desk")).ruling,
      authorize: ({ facts }) => ({ allow: allow(), ask: ask("over the limit"), deny: deny("no refunds") })[facts],
    },
  });
  const runtime = await createRuntime({
    agents: [agent],
    store: location,
    onPending: ({ pending }) => world("ask", pending.id),
    onLog() {},
  });
  void runtime.work();
  return {
    start: async (id) => (await runtime.start(agent, "Refund order A-17.", { id })).id,
    approve: async (id, request) => void (await runtime.approve(id, request, { by: "operator" })),
    send: async (id, message) => void (await runtime.send(id, message)),
    async ending(id) {
      const { status, pending } = await runtime.get(id);
      if (status === "ready" || status === "running") return undefined;
      if (status === "waiting") return pending.length > 0 ? "asks a person" : undefined;
      // A worker asks `reconcile` again once the lost attempt can no longer land.
      const settling = setup === "guarded" && Date.now() < (pending[0]?.settlesAt ?? 0) + 30_000;
      return settling ? undefined : status;
    },
  };
}
