// The soak's agents, for either release. A task is a list of steps, and every effect is a line in a ledger that the
// runtime never sees.
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import type { Runtime } from "../../src/index.ts";
import type { ScriptedRequest } from "../../src/testing/scripted-model.ts";
import { addressOf } from "../../src/util/address.ts";
import { ledgerAt } from "../support/ledger.ts";
import type { Point } from "./fate.ts";

export const LEASE_MS = 1_500;
export const FREEZE_MS = 2_500;
export const TIMEOUT_MS = 1_500;
/** A request that lands after its deadline plus this is beyond P1, so it is well over a freeze. */
export const SETTLE_MS = 5_000;

/** Each has the same run ids, the same tasks and so the same write keys. */
export const TENANTS = ["acme", "bolt", "cole"];
export const REFUND_CENTS = 100;
export const CHARGES_AT_ONCE = 3;
export const UPSERTS_A_MINUTE = 200;
const USAGE = { input: 10, output: 5 };
export const TOKENS_A_CALL = USAGE.input + USAGE.output;

/** Each tenant's quotas. With `fickle`, plans fail now and then until `changeModel`. */
export type Terms = { readonly refunds: number; readonly tokens: number; readonly fickle?: boolean };

/** The `old` one is 0.1.0, which has no tenants, quotas, throttles or snapshots. */
export type Release = { readonly directory: string; readonly extension: string; readonly old?: boolean };

export async function load({ directory, extension, old }: Release) {
  const entry = (name: string) => import(pathToFileURL(`${directory}/${name}.${extension}`).href);
  const [keelson, { scriptedModel }] = await Promise.all([entry("index"), entry("testing/index")]);
  return { ...keelson, scriptedModel, old };
}

export const viewOf = (runtime: Runtime, tenant: string | null = null) =>
  tenant === null ? runtime : runtime.forTenant(tenant);
export const billsAt = (ledgerPath: string) => ledgerAt(`${ledgerPath}-model`);
export const deathsAt = (ledgerPath: string) => ledgerAt(`${ledgerPath}-deaths`);
/** Moves one tenant to a larger model. */
export const changeModel = (ledgerPath: string) => writeFileSync(`${ledgerPath}-large`, "");

/**
 * - `charge` can be reconciled, `email` needs a person when it is uncertain, and `upsert` may be sent again.
 * - `refund` needs approval, `wire` is always denied, and `coupon` is denied from policy 2 on.
 * - `nap` sets a timer, and `ship` hands a charge and an email to a sub-agent.
 */
export const STEPS = ["lookup", "charge", "email", "upsert", "refund", "wire", "coupon", "nap", "ship"];
export const SHIPPING = ["charge", "email"];

/** A task is "STEP STEP for PARCEL". */
export function readTask(task: string) {
  const [steps, parcel] = task.split(" for ");
  return { steps: steps.split(" "), parcel };
}

export const isDenied = (tool: string, policy: string) => tool === "wire" || (tool === "coupon" && policy !== "1");
export const hasEffect = (ledgerPath: string, key: string) => readFileSync(ledgerPath).includes(`"effect":"${key}"`);

/** `reach` is told of each point at which a worker may die. */
type Setting = { ledger: string; policy: string; terms?: Terms; reach?: (point: Point) => void };

export function shopAt(keelson: Awaited<ReturnType<typeof load>>, setting: Setting) {
  const { allow, ask, defineAgent, defineTool, deny, jsonSchema, scriptedModel, old } = keelson;
  const { ledger: ledgerPath, policy, terms = { refunds: 1e9, tokens: 1e9 }, reach = () => {} } = setting;
  const objectOf = (properties) => jsonSchema({ type: "object", properties, required: Object.keys(properties) });
  const inputSchema = objectOf({ step: { type: "integer" }, parcel: { type: "string" } });
  const latency = () => sleep(Math.random() * 40);
  const ifNew = (settings: object) => (old ? {} : settings);

  const effectful = (tool: string, more = {}) =>
    defineTool({
      description: tool,
      inputSchema,
      timeoutMs: TIMEOUT_MS,
      async execute({ step, parcel }, { tenant = null, runId, idempotencyKey: effect, grant }) {
        const [from, run] = [Date.now(), addressOf(tenant, runId)];
        await latency();
        reach("before an effect");
        ledgerAt(ledgerPath).add({ effect, run, parcel, step, tool, grant, policy, from, at: Date.now(), old });
        reach("after an effect");
        await latency();
      },
      ...more,
    });
  async function reconcile(_input, { idempotencyKey }) {
    reach("in reconcile");
    return { happened: hasEffect(ledgerPath, idempotencyKey) };
  }

  const reply = ({ prompt, turn: replies, results }: ScriptedRequest) => {
    // A step is taken again if a change of model dropped its call, or if its worker died at every attempt.
    const step =
      replies - results.filter(({ value }) => /Not run:|did not go through/.test(JSON.stringify(value))).length;
    const { steps, parcel } = readTask(prompt.find(({ role }) => role === "user").content[0].text);
    const tool = steps[step];
    if (tool === undefined || tool === "nap") return { text: tool ?? "done" };
    // Each sub-agent has its own parcel. Otherwise its writes would be repeats of the others' in its family.
    const input = tool === "ship" ? { task: `${SHIPPING.join(" ")} for ${parcel}/${step}` } : { step, parcel };
    return { calls: [{ tool, input }] };
  };
  const modelFor = (tenant: string | null, modelId: string) =>
    scriptedModel(
      async (request) => {
        billsAt(ledgerPath).add({ tenant, tokens: TOKENS_A_CALL, old });
        await latency();
        reach("in a model call");
        return { ...reply(request), usage: USAGE };
      },
      { modelId },
    );

  const plans = (name: string) => ({
    configure({ tenant = null }) {
      const [fickle, changed] = [terms.fickle && name === "shop", existsSync(`${ledgerPath}-large`)];
      if (fickle && !changed && Math.random() < 0.02) throw new Error("The table of plans is down.");
      return { model: modelFor(tenant, fickle && changed && tenant === "acme" ? "large" : "small") };
    },
    quotas: {
      refunds: { per: "tenant", max: terms.refunds, count: ({ call }) => (call.tool === "refund" ? REFUND_CENTS : 0) },
      tokens: { per: "tenant", max: terms.tokens, count: "tokens" },
    },
  });

  const agent = (name: string, tools = {}) =>
    defineAgent({
      name,
      model: modelFor(null, "small"),
      ...ifNew(plans(name)),
      instructions: "Take the steps in order.",
      tools: {
        lookup: defineTool({ description: "lookup", inputSchema, effect: "read", execute: latency }),
        charge: effectful("charge", {
          reconcile,
          key: ({ parcel, step }) => `${parcel} ${step}`,
          ...ifNew({ throttle: { concurrent: CHARGES_AT_ONCE, per: "tenant" } }),
        }),
        upsert: effectful("upsert", { effect: "idempotent", ...ifNew({ throttle: { perMinute: UPSERTS_A_MINUTE } }) }),
        ...Object.fromEntries(["email", "refund", "wire", "coupon"].map((tool) => [tool, effectful(tool)])),
        ...tools,
      },
      policy: {
        version: policy,
        authorize: ({ call }) =>
          isDenied(call.tool, policy) ? deny("Not allowed.") : call.tool === "refund" ? ask("A refund.") : allow(),
      },
      limits: { settleMs: SETTLE_MS, ...ifNew({ snapshotBytes: 512 }) },
      stateSchema: objectOf({ turns: { type: "integer" } }),
      initialize: () => ({ turns: 0 }),
      reduce({ state: { turns }, text, now }) {
        if (text === "done") return { kind: "complete", result: turns };
        const state = { turns: turns + 1 };
        return text === "nap" ? { kind: "suspend", state, until: now + 300 } : { kind: "continue", state };
      },
    });
  return agent("shop", { ship: agent("shipper").asTool() });
}
