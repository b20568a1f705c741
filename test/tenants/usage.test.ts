import { defineAgent, memoryStore } from "keelson";
import { scriptedModel } from "keelson/testing";
import { expect, onTestFinished, test } from "vitest";
import { skippingClock, tool } from "../runtime/kit.ts";
import { mockProvider } from "../support/provider.ts";
import { onEachDatabase, openRuntime } from "../support/runtimes.ts";
import { connectTo } from "../support/sql.ts";

const DAY_MS = 86_400_000;
const prices = { input: 1_000, output: 1_000 };
const dayOf = (time: number) => new Date(time).toISOString().slice(0, 10);
const helper = defineAgent({ name: "helper", model: scriptedModel(["Found."], { modelId: "small" }) });
const desk = defineAgent({
  name: "desk",
  model: scriptedModel([{ calls: [{ tool: "look" }] }, "Done."], { modelId: "large" }),
  prices,
  tools: { look: tool("read", () => "seen") },
});
const ONE_RUN = { usd: 0.03, tokens: 30, modelCalls: 2, toolCalls: 1, runs: 1 };

onEachDatabase((freshStore, database) => {
  test.runIf(database === "PostgreSQL")("no run waits for a row of usage that another transaction holds", async () => {
    const store = freshStore();
    const runtime = await openRuntime({ agents: [desk], store });
    await runtime.run(desk, "Go.");
    const rival = await connectTo(store);
    onTestFinished(() => rival.end());
    await rival.query("BEGIN; SELECT FROM usage FOR UPDATE");
    for (const _ of [1, 2]) await runtime.run(desk, "Go.");
    expect(await runtime.usage()).toEqual([{ usd: 0.09, tokens: 90, modelCalls: 6, toolCalls: 3, runs: 3 }]);
    expect((await rival.query("SELECT FROM usage GROUP BY day HAVING count(*) > 2")).rowCount).toBe(0);
  });

  test("usage is each tenant's own, outlives its runs, and moves with the store", async () => {
    const runtime = await openRuntime({ agents: [desk, helper], store: freshStore() });
    const acme = runtime.forTenant("007");
    await Promise.all([acme.run(desk, "Go.", { id: "r" }), runtime.run(helper, "Go.", { id: "r" })]);
    await acme.run(desk, "Go.", { id: "r" });
    const expected = [
      { tenant: null, agent: "helper", model: "small", tokens: 15, modelCalls: 1, toolCalls: 0, runs: 1 },
      { tenant: "007", agent: "desk", model: "large", ...ONE_RUN },
    ];
    const groupBy = ["tenant", "agent", "model"] as const;
    expect(await runtime.usage({ groupBy })).toStrictEqual(expected);
    expect(await acme.usage({ groupBy })).toStrictEqual([expected[1]]);
    expect(await runtime.forTenant("other").usage()).toEqual([]);

    const importer = await openRuntime({ store: ":memory:" });
    for (const _ of [1, 2]) await importer.import(await acme.export("r"));
    expect(await importer.usage({ groupBy })).toStrictEqual([expected[1]]);

    await acme.delete("r");
    const target = memoryStore();
    await runtime.moveTo(target);
    expect(await (await openRuntime({ store: target })).usage({ groupBy })).toStrictEqual(expected);
  });
});

test("a child's usage counts once, under its own agent", async () => {
  const model = scriptedModel([{ calls: [{ tool: "ask", input: { task: "Find." } }] }, "Done."]);
  const lead = defineAgent({ name: "lead", model, tools: { ask: helper.asTool({ description: "Finds." }) } });
  const runtime = await openRuntime({ agents: [lead], store: ":memory:" });
  const { tokens, modelCalls, toolCalls } = (await runtime.run(lead, "Go.")).usage;
  expect(await runtime.usage()).toStrictEqual([{ tokens, modelCalls, toolCalls, runs: 2 }]);
  expect(await runtime.usage({ groupBy: ["agent"] })).toMatchObject([{ tokens: 15 }, { tokens: 30 }]);
});

test("a fallback's calls count under its model, answered or not", async () => {
  const down = await mockProvider([{ status: 529, message: "Overloaded" }]);
  const [own, second] = [down.model("anthropic"), down.model("responses")];
  const fallbacks = [second, scriptedModel(["Done."], { modelId: "last" })].map((model) => ({ model, prices }));
  const agent = defineAgent({ name: "desk", model: own, prices, fallbacks });
  const runtime = await openRuntime({ agents: [agent], store: ":memory:" });
  await runtime.run(agent, "Go.");
  const totals = await runtime.usage({ groupBy: ["model"] });
  expect(Object.fromEntries(totals.map(({ model, modelCalls, usd }) => [model, [modelCalls, usd]]))).toEqual({
    [own.modelId]: [1, 0],
    [second.modelId]: [1, 0],
    last: [1, 0.015],
  });
});

test("usage falls on the day that it was spent, and each day that the range touches counts whole", async () => {
  const clock = skippingClock();
  clock.skip(DAY_MS - (clock.now() % DAY_MS) + DAY_MS / 2);
  const runtime = await openRuntime({ agents: [desk], store: ":memory:", clock });
  const noon = clock.now();
  const [first, second] = [dayOf(noon), dayOf(noon + DAY_MS)];
  const { id } = await runtime.start(desk, "Go.");
  clock.skip(DAY_MS);
  await runtime.resume(id);
  expect(await runtime.usage({ groupBy: ["day"] })).toEqual([
    { day: first, usd: 0, tokens: 0, modelCalls: 0, toolCalls: 0, runs: 1 },
    { day: second, ...ONE_RUN, runs: 0 },
  ]);
  const days = async (range) => (await runtime.usage({ groupBy: ["day"], ...range })).map(({ day }) => day);
  expect(await days({ from: first, to: second })).toEqual([first]);
  expect(await days({ from: new Date(noon + 1_000), to: `${second}T00:01` })).toEqual([first, second]);
  expect(await days({ from: `${first}T23:00-02:00` })).toEqual([second]);
  expect(await days({ from: noon, to: noon })).toEqual([]);
});

test.each([
  { groupBy: "day" },
  { groupBy: ["run"] },
  { from: "2026-02-30" },
  { from: "May 1" },
  { to: new Date(Number.NaN) },
  { from: 2, to: 1 },
  { tenant: "a" },
])("usage refuses %j", async (options) => {
  const runtime = await openRuntime({ store: ":memory:" });
  await expect(runtime.usage(options as never)).rejects.toMatchObject({ code: "INVALID_ARGUMENT" });
});
