import { APICallError } from "@ai-sdk/provider";
import { ask, defineAgent, memoryStore, ToolError } from "keelson";
import { scriptedModel } from "keelson/testing";
import { expect, test } from "vitest";
import { periodAt } from "../../src/util/time.ts";
import { calls, codesOf, DAY_MS, entriesOf, keepingOutcomes, skippingClock, tool } from "../runtime/kit.ts";
import { onEachDatabase, openRuntime, until } from "../support/runtimes.ts";

const refunds = (terms = {}) => ({
  refunds: { per: "tenant", every: "day", max: 1_000, count: ({ call }) => call.input.cents ?? 0, ...terms },
});

/** Refunds as many cents as its task says. */
function desk(config = {}, execute = (_input, _context) => {}, settings = {}) {
  const paid = [];
  const agent = defineAgent({
    name: "desk",
    model: scriptedModel(({ turn, prompt }) =>
      turn === 0 ? calls(["refund", { cents: Number(prompt.at(-1).content[0].text) }]) : "Done.",
    ),
    tools: {
      refund: tool(
        "write",
        async (input, context) => {
          await execute(input, context);
          paid.push([context.tenant, input.cents]);
        },
        settings,
      ),
    },
    quotas: refunds(),
    ...keepingOutcomes,
    ...config,
  });
  return { agent, paid };
}

async function skippable(agent, options = {}) {
  const clock = skippingClock();
  // Noon, so that no test meets a new day by chance.
  clock.skip(1.5 * DAY_MS - (clock.now() % DAY_MS));
  return { clock, runtime: await openRuntime({ agents: [agent], store: memoryStore({ clock }), clock, ...options }) };
}

onEachDatabase((freshStore) => {
  test("racing runtimes never pass a quota, and each tenant has its own", async () => {
    const { agent, paid } = desk({ quotas: refunds({ every: undefined }) });
    const store = freshStore();
    const runtimes = [await openRuntime({ agents: [agent], store }), await openRuntime({ agents: [agent], store })];
    const runs = await Promise.all(
      Array.from({ length: 24 }, (_, n) => runtimes[n % 2].forTenant(n < 16 ? "a" : "b").run(agent, "300")),
    );
    expect(
      paid
        .map(([tenant]) => tenant)
        .sort()
        .join(""),
    ).toBe("aaabbb");
    expect(runs.filter(({ reason }) => reason?.code === "QUOTA_EXCEEDED")).toHaveLength(18);
  });
});

test("a blocked run waits without commits, and goes on by itself in the next period", async () => {
  const { agent, paid } = desk();
  const logged = [];
  const { runtime, clock } = await skippable(agent, { onLog: ({ event }) => logged.push(event) });
  await runtime.run(agent, "800");
  const blocked = await runtime.run(agent, "300", { id: "r" });
  expect(blocked).toMatchObject({
    status: "blocked",
    reason: { code: "QUOTA_EXCEEDED", message: expect.stringContaining("refunds") },
  });
  logged.length = 0;
  void runtime.work();
  clock.skip(3_600_000);
  await until(() => logged.includes("run.released"));
  expect((await runtime.get("r")).checkpoint).toEqual(blocked.checkpoint);
  clock.skip(DAY_MS / 2);
  await until(async () => (await runtime.get("r")).status === "completed");
  expect(paid).toHaveLength(2);
});

test("a refusal gives its amount back, and a write in doubt keeps it until it is known not to have happened", async () => {
  const { agent, paid } = desk({}, ({ cents }) => {
    if (cents === 900) throw new ToolError("Declined.");
    if (cents === 800) throw new Error("Connection reset.");
  });
  const { runtime, clock } = await skippable(agent);
  await runtime.run(agent, "900");
  const doubt = await runtime.run(agent, "800", { id: "doubt" });
  expect((await runtime.run(agent, "300", { id: "r" })).reason.code).toBe("QUOTA_EXCEEDED");
  clock.skip(120_000);
  await runtime.resolve("doubt", doubt.pending[0].id, { happened: false });
  await runtime.cancel("doubt");
  expect((await runtime.resume("r")).status).toBe("completed");
  expect(paid).toEqual([[null, 300]]);
});

test("an idempotent call reserves once, whatever its attempts", async () => {
  const { agent, paid } = desk(
    {},
    (_, { attempt }) => {
      if (attempt < 3) throw new Error("Connection reset.");
    },
    { effect: "idempotent" },
  );
  const { runtime } = await skippable(agent);
  for (const cents of ["600", "400", "1"]) await runtime.run(agent, cents);
  expect(paid.map(([, cents]) => cents)).toEqual([600, 400]);
});

test.each([-1, Number.NaN, Number.POSITIVE_INFINITY, 1_001, undefined, "5"])(
  "an amount of %s is denied, and nobody is asked",
  async (amount) => {
    const { agent, paid } = desk({
      quotas: refunds({ count: () => amount }),
      policy: { version: "1", authorize: () => ask("Sure?") },
    });
    expect(codesOf(await (await skippable(agent)).runtime.run(agent, "5"))).toEqual(["DENIED"]);
    expect(paid).toEqual([]);
  },
);

test("a count that throws blocks that one run with the cause", async () => {
  const count = ({ call }) => (call.input.cents === 13 ? null.cents : 1);
  const { agent } = desk({ quotas: refunds({ count }) });
  const { runtime } = await skippable(agent);
  expect((await runtime.run(agent, "13")).reason).toMatchObject({
    code: "STAGE_FAILED",
    message: expect.stringContaining("quota refunds threw"),
  });
  expect((await runtime.run(agent, "14")).status).toBe("completed");
});

test("model calls reserve their worst case, and are then counted at their cost", async () => {
  const { agent } = desk({ maxOutputTokens: 1_000, quotas: { spend: { per: "store", max: 2_000, count: "tokens" } } });
  const { runtime } = await skippable(agent);
  let runs = 0;
  while ((await runtime.run(agent, "1", { id: `${runs}` })).status === "completed") runs++;
  const [first, second] = await entriesOf(runtime, "request", "0");
  // Each call costs 15 tokens.
  const needed = Math.max(first.tokens, 15 + second.tokens);
  expect(runs).toBe(Math.floor((2_000 - needed) / 30) + 1);
  expect(runs).toBeGreaterThan(3);
});

test("a sub-agent draws on its ancestors' quotas, and is blocked where their code is missing", async () => {
  const { agent: clerk, paid } = desk({ quotas: undefined });
  const boss = defineAgent({
    name: "boss",
    model: scriptedModel([calls(["clerk", { task: "600" }]), calls(["clerk", { task: "500" }]), "Done."]),
    tools: { clerk: clerk.asTool() },
    quotas: refunds({ per: "run", every: undefined }),
  });
  const store = memoryStore();
  const runtime = await openRuntime({ agents: [boss], store });
  const run = await runtime.run(boss, "task");
  expect(run.reason.code).toBe("QUOTA_EXCEEDED");
  expect((await (await openRuntime({ agents: [clerk], store })).resume(run.children[0])).reason.code).toBe(
    "AGENT_MISSING",
  );
  await runtime.run(boss, "another family");
  expect(paid.map(([, cents]) => cents)).toEqual([600, 600]);
});

test.each([
  [{ per: "user" }, "per"],
  [{ every: "fortnight" }, "every"],
  [{ max: Number.NaN }, "max"],
  [{ count: "eur" }, "count"],
  [{ count: "usd" }, "needs prices"],
])("the quota %o is refused when it is defined", (terms, word) => {
  expect(() => desk({ quotas: refunds(terms) })).toThrow(word);
});

test.each([
  ["week", "2027-01-03T23:59:59Z", "2026-12-28", "2027-01-04"],
  ["month", "2026-12-31T23:59:59Z", "2026-12-01", "2027-01-01"],
  ["year", "2028-02-29T00:00:00Z", "2028-01-01", "2029-01-01"],
  ["day", "2027-03-28T00:00:00Z", "2027-03-28", "2027-03-29"],
])("the %s of %s runs from %s to %s", (every, time, from, to) => {
  expect(periodAt(every, Date.parse(time))).toEqual({ from: Date.parse(from), until: Date.parse(to) });
});

test("a read that does not fit blocks its run", async () => {
  const { agent } = desk({}, undefined, { effect: "read" });
  const { runtime } = await skippable(agent);
  await runtime.run(agent, "800");
  expect((await runtime.run(agent, "300")).reason.code).toBe("QUOTA_EXCEEDED");
});

const spend = { spend: { per: "store", max: 2_000, count: "tokens" } };

test.each([
  ["maxOutputTokens is lowered", { quotas: spend, maxOutputTokens: 5_000 }, { quotas: spend, maxOutputTokens: 100 }],
  ["count is mended", {}, { quotas: refunds({ count: ({ call }) => call.input.cents / 100 }) }],
  ["max falls below its call, which is then denied", {}, { quotas: refunds({ max: 200 }) }],
])("a blocked run goes on by itself once %s", async (_what, before, after) => {
  const clock = skippingClock();
  clock.skip(1.5 * DAY_MS - (clock.now() % DAY_MS));
  const store = memoryStore({ clock });
  const { agent } = desk(before);
  const old = await openRuntime({ agents: [agent], store, clock });
  await old.run(agent, "800");
  expect((await old.run(agent, "300", { id: "r" })).reason.code).toBe("QUOTA_EXCEEDED");
  const runtime = await openRuntime({ agents: [desk(after).agent], store, clock });
  clock.skip(3_600_000);
  void runtime.work();
  await until(async () => (await runtime.get("r")).status === "completed");
});

test("prices that only configure gives count against a caller's budget and a parent's quota", async () => {
  const prices = { input: 1, output: 1 };
  const { agent: clerk } = desk({ quotas: undefined, configure: () => ({ prices }) });
  const boss = defineAgent({
    name: "boss",
    model: scriptedModel([calls(["clerk", { task: "600" }]), "Done."]),
    prices,
    tools: { clerk: clerk.asTool() },
    quotas: { spend: { per: "store", max: 10, count: "usd" } },
    ...keepingOutcomes,
  });
  const { runtime } = await skippable(boss, { agents: [boss, clerk] });
  expect((await runtime.run(boss, "go", { budget: { usd: 5 } })).status).toBe("completed");
  expect((await runtime.run(boss, "go")).status).toBe("completed");
  expect((await runtime.run(clerk, "1", { budget: { usd: 1e-9 } })).reason.code).toBe("BUDGET_EXHAUSTED");
});

test("a message that waits behind a blocked read does not make each look a commit", async () => {
  const { agent } = desk({}, undefined, { effect: "read" });
  const logged = [];
  const { runtime, clock } = await skippable(agent, { onLog: ({ event }) => logged.push(event) });
  await runtime.run(agent, "800");
  await runtime.run(agent, "300", { id: "r" });
  await runtime.send("r", "Hello?");
  const { checkpoint } = await runtime.resume("r");
  logged.length = 0;
  clock.skip(3_600_000);
  void runtime.work();
  await until(() => logged.includes("run.released"));
  expect((await runtime.get("r")).checkpoint).toEqual(checkpoint);
});

test.each(["before", "during"])("a reservation travels only with its counter (a move %s the export)", async (when) => {
  const { agent } = desk({ quotas: refunds({ every: undefined }) }, () => Promise.reject(new Error("Reset.")));
  const store = memoryStore();
  let move: (() => Promise<unknown>) | undefined;
  const load = async (...args) => {
    const moving = move;
    move = undefined;
    await moving?.();
    return store.load(...args);
  };
  const open = (on) => openRuntime({ agents: [agent], store: on });
  const [from, to, third] = [await open(store), await open(memoryStore()), await open(memoryStore())];
  const exporter = await open({ ...store, load });
  await from.run(agent, "800", { id: "doubt" });
  if (when === "before") await from.moveTo(to);
  else move = () => from.moveTo(to);
  await expect(third.import(await exporter.export("doubt"))).rejects.toMatchObject({ code: "RUN_NOT_MOVED" });
  expect((await to.run(agent, "300")).reason.code).toBe("QUOTA_EXCEEDED");
});

test("a run that only its fallback's price kept out goes on once its own model is back", async () => {
  let down = true;
  const model = scriptedModel(() => {
    if (!down) return "Done.";
    throw new APICallError({ message: "Overloaded", url: "", requestBodyValues: {}, statusCode: 503 });
  });
  const agent = defineAgent({
    name: "desk",
    model,
    prices: { input: 1, output: 1 },
    maxOutputTokens: 1_000,
    fallbacks: [{ model: scriptedModel(["Dear."]), prices: { input: 500, output: 500 } }],
    quotas: { spend: { per: "store", max: 0.1, count: "usd" } },
  });
  const { runtime, clock } = await skippable(agent);
  expect((await runtime.run(agent, "go", { id: "r" })).reason.code).toBe("QUOTA_EXCEEDED");
  down = false;
  clock.skip(3_600_000);
  void runtime.work();
  await until(async () => (await runtime.get("r")).status === "completed");
});
