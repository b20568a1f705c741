import { ask, defineAgent, memoryStore } from "keelson";
import { scriptedModel } from "keelson/testing";
import { expect, test } from "vitest";
import { calls, codesOf, keepingOutcomes, tool } from "../runtime/kit.ts";
import { openRuntime } from "../support/runtimes.ts";

const script = ({ turn }) => (turn === 0 ? calls(["pay", { cents: 5 }]) : "Done.");

async function service(configure, config = {}) {
  const paid = [];
  const agent = defineAgent({
    name: "desk",
    model: scriptedModel(script),
    instructions: "Be kind.",
    tools: { look: tool("read", () => "ok"), pay: tool("write", (input) => paid.push(input)) },
    configure,
    ...keepingOutcomes,
    ...config,
  });
  return { agent, paid, runtime: await openRuntime({ agents: [agent], store: memoryStore() }) };
}

const asking = { policy: { version: "1", authorize: () => ask("Sure?") } };

test("each tenant gets its own model, prices, instructions and tools", async () => {
  const requests = [];
  const model = scriptedModel((request) => requests.push(request) && script(request), { modelId: "large" });
  const plan = { model, prices: { input: 1e5, output: 0 }, instructions: "Be brief.", tools: ["look"] };
  const { agent, runtime, paid } = await service(({ tenant }) => (tenant === "acme" ? plan : undefined), {
    budget: { usd: 1_000 },
  });
  const run = await runtime.forTenant("acme").run(agent, "task");
  expect(run).toMatchObject({ revision: { model: "large" }, usage: { usd: 2 } });
  expect(requests[0]).toMatchObject({ prompt: [{ content: "Be brief." }, {}], tools: [{ name: "look" }] });
  expect([codesOf(run), paid]).toEqual([["INVALID_CALL"], []]);
  expect((await runtime.forTenant("other").run(agent, "task")).reason.code).toBe("PRICES_MISSING");
});

test.each([
  ["another model", { model: scriptedModel(() => "Done.", { modelId: "other" }) }, "DROPPED"],
  ["fewer tools", { tools: ["look"] }, "INVALID_CALL"],
])("an approved call does not go out under %s", async (_, later, code) => {
  let plan = {};
  const { agent, runtime, paid } = await service(() => plan, asking);
  await runtime.approve("r", (await runtime.run(agent, "task", { id: "r" })).pending[0].id);
  plan = later;
  expect((await runtime.check()).runs).toMatchObject([{ outcome: "replan" }]);
  expect([codesOf(await runtime.resume("r")), paid]).toEqual([[code], []]);
});

test("a configured model does not make older code pass for newer", async () => {
  const model = scriptedModel(script, { modelId: "large" });
  const store = memoryStore();
  const { agent: old, paid } = await service(() => ({ model }), {
    policy: { version: "0", authorize: () => ({ kind: "allow" }) },
  });
  const before = await openRuntime({ agents: [old], store });
  await before.start(old, "task");
  await before.close();
  const next = defineAgent({ ...old, ...asking });
  const after = await openRuntime({ agents: [next], store });
  await after.run(next, "task", { id: "r" });
  await after.close();
  expect((await (await openRuntime({ agents: [old], store })).resume("r")).status).toBe("waiting");
  expect(paid).toEqual([]);
});

test("a quota that configure raises lets a blocked run go on", async () => {
  let max = 7;
  const quotas = { refunds: { per: "tenant", max: 1, count: ({ call }) => call.input.cents } };
  const { agent, runtime } = await service(() => ({ quotas: { refunds: max } }), { quotas });
  await runtime.run(agent, "task");
  expect((await runtime.run(agent, "task", { id: "r" })).reason.code).toBe("QUOTA_EXCEEDED");
  max = 10;
  expect((await runtime.resume("r")).status).toBe("completed");
});

test.each([
  [() => Promise.reject(new Error("The plans table is down.")), "The plans table is down."],
  [() => ({ tools: ["delete"] }), "names delete"],
  [() => ({ quotas: { spend: 1 } }), "spend"],
  [() => ({ model: "gpt" }), "model object"],
  [() => ({ instruction: "Typo." }), "instruction"],
])("a configure that fails blocks that one run with the cause (%#)", async (bad, cause) => {
  let broken = true;
  const { agent, runtime } = await service(({ tenant }) => (tenant === "bad" && broken ? bad() : {}));
  const run = await runtime.forTenant("bad").run(agent, "task", { id: "r" });
  expect(run).toMatchObject({
    status: "blocked",
    reason: { code: "CONFIGURE_FAILED", message: expect.stringContaining(cause) },
  });
  expect((await runtime.forTenant("good").run(agent, "task")).status).toBe("completed");
  broken = false;
  expect((await runtime.forTenant("bad").resume("r")).status).toBe("completed");
});
