import { allow, ask, defineAgent, defineTool } from "keelson";
import { scriptedModel } from "keelson/testing";
import { z } from "zod";

/**
 * `shop` refunds the order that its task names, and asks first if the name begins with "big". `front` hands its task to
 * `shop`. `told` has the tenant that each hook was given.
 */
export function shops({ role }: { role?: string } = {}) {
  const paid = [];
  const told = {};
  const tell = (hook, value) => (input) => {
    told[hook] = input.tenant;
    return value;
  };
  const once = (tool, inputOf) =>
    scriptedModel(({ turn, prompt }) => {
      const task = prompt.find(({ role }) => role === "user").content[0].text;
      return turn === 0 ? { calls: [{ tool, input: inputOf(task) }] } : "Done.";
    });
  const shop = defineAgent({
    name: "shop",
    model: once("refund", (order) => ({ order })),
    context: tell("context", {}),
    base: tell("base", "1"),
    tools: {
      refund: defineTool({
        description: "Refunds an order",
        inputSchema: z.object({ order: z.string() }),
        key: ({ order }) => order,
        execute: ({ order }, { tenant, idempotencyKey }) => {
          paid.push({ tenant, order, idempotencyKey });
          if (order === "lost") throw new Error("The line went dead.");
          return { order };
        },
      }),
    },
    policy: {
      version: "1",
      load: tell("load", null),
      authorize: ({ call }) => (call.input.order.startsWith("big") ? ask("It is big", role && { role }) : allow()),
    },
  });
  const front = defineAgent({
    name: "front",
    model: once("shop", (task) => ({ task })),
    tools: { shop: shop.asTool({ description: "Refunds" }) },
  });
  return { agents: [front, shop], front, shop, paid, told };
}
