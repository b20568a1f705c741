// The soak's agents. A task is a list of steps, and every effect is a line in a ledger that the runtime never sees.
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { allow, ask, defineAgent, defineTool, deny, type Runtime } from "../../src/index.ts";
import { type ScriptedRequest, scriptedModel } from "../../src/testing/scripted-model.ts";
import { addressOf } from "../../src/util/address.ts";
import { ledgerAt } from "../support/ledger.ts";

export const LEASE_MS = 2_000;
export const FREEZE_MS = 4_000;
/** A request that lands after its deadline plus this is beyond P1, so it is well over a freeze. */
export const SETTLE_MS = 8_000;

/** Each has the same run ids, the same tasks and so the same write keys. */
export const TENANTS = ["acme", "bolt", "cole"];
export const REFUND_CENTS = 100;
export const CHARGES_AT_ONCE = 2;
export const UPSERTS_A_MINUTE = 600;
const USAGE = { input: 10, output: 5 };

/** Each tenant's quotas. With `upgradeAt`, plans fail now and then until that time, when one tenant's model changes. */
export type Terms = { readonly refunds: number; readonly tokens: number; readonly upgradeAt?: number };

export const viewOf = (runtime: Runtime, tenant: string | null) =>
  tenant === null ? runtime : runtime.forTenant(tenant);
export const billsAt = (ledgerPath: string) => ledgerAt(`${ledgerPath}-model`);

/**
 * - `charge` can be reconciled, `email` needs a person when it is uncertain, and `upsert` may be sent again.
 * - `refund` needs approval, `wire` is always denied, and `coupon` is denied from policy 2 on.
 * - `nap` sets a timer, and `ship` hands a charge and an email to a sub-agent.
 */
export const STEPS = ["lookup", "charge", "email", "upsert", "refund", "wire", "coupon", "nap", "ship"];

export const isDenied = (tool: string, policy: string) => tool === "wire" || (tool === "coupon" && policy !== "1");
export const hasEffect = (ledgerPath: string, key: string) =>
  readFileSync(ledgerPath, "utf8").includes(`"effect":"${key}"`);

export function shopAt(ledgerPath: string, policy: string, terms: Terms = { refunds: 1e9, tokens: 1e9 }) {
  const ledger = ledgerAt(ledgerPath);
  const inputSchema = z.object({ step: z.int(), parcel: z.string().optional() });
  const latency = () => sleep(Math.random() * 40);

  const effectful = (tool: string, more = {}) =>
    defineTool({
      description: tool,
      inputSchema,
      timeoutMs: 2_500,
      async execute({ step }, { tenant, runId, idempotencyKey, grant }) {
        const from = Date.now();
        await latency();
        ledger.add({
          effect: idempotencyKey,
          run: addressOf(tenant, runId),
          step,
          tool,
          grant,
          policy,
          from,
          at: Date.now(),
        });
        await latency();
      },
      ...more,
    });
  const reconcile = async (_input, { idempotencyKey }) => ({ happened: hasEffect(ledgerPath, idempotencyKey) });

  const reply = ({ prompt, turn: replies, results }: ScriptedRequest) => {
    // A change of model drops the calls that the last one planned, so their steps are taken again.
    const turn = replies - results.filter(({ value }) => JSON.stringify(value).includes("Not run:")).length;
    // Each sub-agent has its own parcel. Otherwise its writes would be repeats of the others' in its family.
    const [steps, parcel] = prompt.find(({ role }) => role === "user").content[0].text.split(" for ");
    const step = steps.split(" ")[turn];
    if (step === undefined || step === "nap") return { text: step ?? "done" };
    return {
      calls: [
        {
          tool: step,
          input:
            step === "ship"
              ? { task: `charge email for ${parcel}/${turn}` }
              : { step: turn, ...(parcel && { parcel }) },
        },
      ],
    };
  };
  const modelFor = (tenant: string | null, modelId: string) =>
    scriptedModel(
      async (request) => {
        billsAt(ledgerPath).add({ tenant, tokens: USAGE.input + USAGE.output });
        await latency();
        return { ...reply(request), usage: USAGE };
      },
      { modelId },
    );

  const agent = (name: string, tools = {}) =>
    defineAgent({
      name,
      model: modelFor(null, "small"),
      configure({ tenant }) {
        const fickle = terms.upgradeAt !== undefined && name === "shop";
        if (fickle && Date.now() < terms.upgradeAt && Math.random() < 0.02)
          throw new Error("The table of plans is down.");
        const large = fickle && tenant === "acme" && Date.now() >= terms.upgradeAt;
        return { model: modelFor(tenant, large ? "large" : "small") };
      },
      quotas: {
        refunds: {
          per: "tenant",
          max: terms.refunds,
          count: ({ call }) => (call.tool === "refund" ? REFUND_CENTS : 0),
        },
        tokens: { per: "tenant", max: terms.tokens, count: "tokens" },
      },
      instructions: "Take the steps in order.",
      tools: {
        lookup: defineTool({ description: "lookup", inputSchema, effect: "read", execute: latency }),
        charge: effectful("charge", {
          reconcile,
          key: ({ parcel, step }) => `${parcel} ${step}`,
          throttle: { concurrent: CHARGES_AT_ONCE, per: "tenant" },
        }),
        upsert: effectful("upsert", { effect: "idempotent", throttle: { perMinute: UPSERTS_A_MINUTE } }),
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
