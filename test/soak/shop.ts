// The soak's agents. A task is a list of steps, and every effect is a line in a ledger that the runtime never sees.
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { allow, ask, defineAgent, defineTool, deny } from "../../src/index.ts";
import { scriptedModel } from "../../src/testing/scripted-model.ts";
import { ledgerAt } from "../support/ledger.ts";

export const LEASE_MS = 2_000;
export const FREEZE_MS = 4_000;
/** A request that lands after its deadline plus this is beyond P1, so it is well over a freeze. */
const SETTLE_MS = 8_000;

/**
 * - `charge` can be reconciled, `email` needs a person when it is uncertain, and `upsert` may be sent again.
 * - `refund` needs approval, `wire` is always denied, and `coupon` is denied from policy 2 on.
 * - `nap` sets a timer, and `ship` hands a charge and an email to a sub-agent.
 */
export const STEPS = ["lookup", "charge", "email", "upsert", "refund", "wire", "coupon", "nap", "ship"];

export const isDenied = (tool: string, policy: string) => tool === "wire" || (tool === "coupon" && policy !== "1");
export const hasEffect = (ledgerPath: string, key: string) =>
  readFileSync(ledgerPath, "utf8").includes(`"effect":"${key}"`);

export function shopAt(ledgerPath: string, policy: string) {
  const ledger = ledgerAt(ledgerPath);
  const inputSchema = z.object({ step: z.int(), parcel: z.string().optional() });
  const latency = () => sleep(Math.random() * 40);

  const effectful = (tool: string, more = {}) =>
    defineTool({
      description: tool,
      inputSchema,
      timeoutMs: 2_500,
      async execute({ step }, { runId, idempotencyKey, grant }) {
        await latency();
        ledger.add({ effect: idempotencyKey, run: runId, step, tool, grant, policy });
        await latency();
      },
      ...more,
    });
  const reconcile = async (_input, { idempotencyKey }) => ({ happened: hasEffect(ledgerPath, idempotencyKey) });

  const model = scriptedModel(async ({ prompt, turn }) => {
    await latency();
    // Each sub-agent has its own parcel. Otherwise its writes would be repeats of the others' in its family.
    const [steps, parcel] = prompt.find(({ role }) => role === "user").content[0].text.split(" for ");
    const step = steps.split(" ")[turn];
    if (step === undefined || step === "nap") return step ?? "done";
    return {
      calls: [
        {
          tool: step,
          input: step === "ship" ? { task: `charge email for ${turn}` } : { step: turn, ...(parcel && { parcel }) },
        },
      ],
    };
  });

  const agent = (name: string, tools = {}) =>
    defineAgent({
      name,
      model,
      instructions: "Take the steps in order.",
      tools: {
        lookup: defineTool({ description: "lookup", inputSchema, effect: "read", execute: latency }),
        charge: effectful("charge", { reconcile }),
        upsert: effectful("upsert", { effect: "idempotent" }),
        ...Object.fromEntries(["email", "refund", "wire", "coupon"].map((tool) => [tool, effectful(tool)])),
        ...tools,
      },
      policy: {
        version: policy,
        authorize: ({ call }) =>
          isDenied(call.tool, policy) ? deny("Not allowed.") : call.tool === "refund" ? ask("A refund.") : allow(),
      },
      limits: { settleMs: SETTLE_MS, snapshotBytes: 512 },
      stateSchema: z.object({ turns: z.int() }),
      initialize: () => ({ turns: 0 }),
      reduce({ state: { turns }, text, now }) {
        if (text === "done") return { kind: "complete", result: turns };
        const state = { turns: turns + 1 };
        return text === "nap" ? { kind: "suspend", state, until: now + 300 } : { kind: "continue", state };
      },
    });
  return agent("shop", { ship: agent("shipper").asTool() });
}
