import { setTimeout as pause } from "node:timers/promises";
import { defineAgent, defineTool, KeelsonError, memoryStore } from "keelson";
import { manualClock, scriptedModel } from "keelson/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { sleep } from "../../src/util/clock.ts";
import { builtCopy } from "../support/built.ts";
import { onEachDatabase, openRuntime, until } from "../support/runtimes.ts";

/** An agent that pays `payments` times, in a runtime on a manual clock. */
async function desk({
  modelMs = 0,
  payMs = 0,
  payments = 1,
  tool = {},
  agent: settings = {},
  store: change = {},
} = {}) {
  const clock = manualClock();
  const [paid, logs] = [[], []];
  const execute = async ({ n }) => {
    paid.push(n);
    await sleep(clock, payMs);
    return "ok";
  };
  const model = scriptedModel(async ({ turn }) => {
    await sleep(clock, modelMs);
    return turn < payments ? { calls: [{ tool: "pay", input: { n: turn } }] } : "Done.";
  });
  const pay = defineTool({ description: "Pay", inputSchema: z.object({ n: z.int() }), execute, ...tool });
  const agent = defineAgent({ name: "payer", model, tools: { pay }, ...settings });
  const quick = defineAgent({ name: "quick", model: scriptedModel(["Done."]) });
  const store = { ...memoryStore({ clock }), ...change };
  const runtime = await openRuntime({ agents: [agent, quick], store, clock, onLog: (record) => logs.push(record) });
  await runtime.start(agent, "Pay.", { id: "r" });

  async function invoke(ms = 60_000, options = {}) {
    const deadline = clock.now() + ms;
    const working = runtime.work({ untilIdle: true, deadline: new Date(deadline), ...options });
    const left = await clock.skipWaits(working);
    expect(clock.now()).toBeLessThan(deadline);
    expect((await store.list({ limit: 100 })).rows.filter((row) => row.leaseUntil)).toEqual([]);
    return left;
  }
  const status = async () => (await runtime.get("r")).status;
  return { clock, runtime, quick, model, paid, logs, invoke, status };
}

test.each([{}, { timeoutMs: 20_000 }])("minute-long functions finish a long run, and cut no call: %j", async (tool) => {
  const { invoke, paid, model, status } = await desk({ modelMs: 9_000, payMs: 14_000, payments: 8, tool });
  let invocations = 1;
  for (; !(await invoke()).idle; invocations++) expect(await status()).toBe("ready");
  expect([await status(), paid, model.callCount]).toEqual(["completed", [0, 1, 2, 3, 4, 5, 6, 7], 9]);
  expect(invocations).toBeGreaterThan(3);
});

test("a write that can never fit is reported, holds up no other run, and goes with more time", async () => {
  const { runtime, quick, invoke, paid, logs, status } = await desk({ tool: { timeoutMs: 120_000 } });
  await runtime.start(quick, "Go.", { id: "behind" });
  const left = await invoke(60_000, { concurrency: 1 });
  expect(left).toMatchObject({ idle: false, tooLong: [{ runId: "r", tenant: null, tool: "pay" }] });
  expect(logs.filter(({ level }) => level !== "info")).toMatchObject([{ event: "call.postponed", run: "r" }]);
  expect([paid, await status(), (await runtime.get("behind")).status]).toEqual([[], "ready", "completed"]);
  expect(await invoke(300_000)).toEqual({ idle: true, nextDueAt: null, tooLong: [] });
  expect(paid).toEqual([0]);
});

test("a timeoutMs that equals the default is kept to like any other", async () => {
  const { invoke, paid } = await desk({ payMs: 54_000, tool: { timeoutMs: 60_000 } });
  expect([(await invoke(55_000)).tooLong.length, paid]).toEqual([1, []]);
});

test("a model call that never fits is cut five times, and then blocks its run", async () => {
  const { clock, runtime, invoke, model } = await desk({ modelMs: 100_000 });
  for (let times = 0; times < 7; times++) {
    await invoke();
    await clock.advance(10_000);
  }
  expect(await runtime.get("r")).toMatchObject({ status: "blocked", reason: { code: "OUT_OF_TIME" } });
  expect(model.callCount).toBe(5);
});

test("a write that outlasts the deadline is sent once, and its late result settles it", async () => {
  const { clock, invoke, paid, status } = await desk({ payMs: 40_000 });
  await invoke(30_000);
  expect(await status()).toBe("uncertain");
  await clock.advance(15_000);
  await invoke();
  expect([await status(), paid]).toEqual(["completed", [0]]);
});

test("a hook that hangs is cut in time", async () => {
  const { runtime, invoke } = await desk({ agent: { context: () => new Promise(() => {}) } });
  expect(await invoke(10_000)).toMatchObject({ idle: true, nextDueAt: expect.any(Number) });
  expect((await runtime.get("r")).reason.message).toContain("deadline");
});

test("it returns in time though the store does not answer", async () => {
  const { clock, runtime, logs } = await desk({ store: { claimDue: () => new Promise(() => {}) } });
  const deadline = clock.now() + 10_000;
  expect(await clock.skipWaits(runtime.work({ deadline }))).toMatchObject({ idle: false });
  expect(clock.now()).toBeLessThan(deadline);
  expect(logs.filter(({ event }) => event === "run.claimed")).toEqual([]);
});

test("untilIdle gives up on a store that stays down", async () => {
  const claimDue = () => Promise.reject(new KeelsonError("STORE_UNAVAILABLE", "down"));
  const { clock, runtime } = await desk({ store: { claimDue } });
  await expect(clock.skipWaits(runtime.work({ untilIdle: true }))).rejects.toMatchObject({ code: "STORE_UNAVAILABLE" });
});

test("it starts a schedule's due tick, and says when the next one is", async () => {
  const { clock, runtime, quick, invoke } = await desk();
  await runtime.schedule(quick, "Go.", { id: "daily", cron: "0 2 * * *", timeZone: "UTC" });
  const { nextDueAt } = await invoke();
  await clock.advance(nextDueAt - clock.now());
  expect(await invoke()).toMatchObject({ idle: true, nextDueAt: nextDueAt + 86_400_000 });
  expect((await runtime.list({ agent: "quick" })).runs).toMatchObject([{ status: "completed" }]);
});

test("a deadline that has passed drives nothing, and one that is no time is refused", async () => {
  const { clock, runtime, model } = await desk();
  expect(await clock.skipWaits(runtime.work({ deadline: clock.now() - 1 }))).toMatchObject({ idle: false });
  const seconds = Math.floor(clock.now() / 1000) + 60;
  for (const deadline of [55_000, 0, seconds, Number.NaN, Infinity, new Date("never"), "soon", null])
    await expect(runtime.work({ deadline })).rejects.toMatchObject({ code: "INVALID_ARGUMENT" });
  await expect(runtime.work({ deadline: 55_000 })).rejects.toThrow("looks like a duration");
  await expect(runtime.work({ untilIdle: 1 })).rejects.toMatchObject({ code: "INVALID_ARGUMENT" });
  expect(model.callCount).toBe(0);
});

onEachDatabase((freshStore) => {
  const helper = defineAgent({ name: "helper", model: scriptedModel(() => pause(5, "Helped.")) });
  const model = scriptedModel([{ calls: [{ tool: "helper", input: { task: "Help." } }] }, "Done."]);
  const lead = defineAgent({ name: "lead", model, tools: { helper: helper.asTool() } });

  test("untilIdle sees runs and their children to the end", async () => {
    const runtime = await openRuntime({ agents: [lead], store: freshStore() });
    for (let n = 0; n < 5; n++) await runtime.forTenant(`t${n}`).start(lead, "Go.");
    expect(await runtime.work({ untilIdle: true, concurrency: 2 })).toEqual({
      idle: true,
      nextDueAt: null,
      tooLong: [],
    });
    expect((await runtime.summaries({ status: "completed" })).runs).toHaveLength(10);
  });

  test("only a runtime's first call tries a run that waits for other code, however calls overlap", async () => {
    const model = scriptedModel(() => Promise.reject(Object.assign(new Error("Bad key."), { statusCode: 401 })));
    const options = { agents: [defineAgent({ name: "rejected", model })], store: freshStore() };
    const [one, other] = [await openRuntime(options), await openRuntime(options)];
    await one.start(options.agents[0], "Go.");
    for (const runtime of [one, other]) await runtime.work({ untilIdle: true });
    expect(model.callCount).toBe(2);
    const stop = new AbortController();
    const overlapping = other.work({ deadline: Date.now() + 600_000, signal: stop.signal });
    for (let times = 0; times < 3; times++) await one.work({ untilIdle: true });
    stop.abort();
    await overlapping;
    expect(model.callCount).toBe(2);
  });

  test("a second worker on one store is logged, also from another copy of the module", async () => {
    const [store, logs] = [freshStore(), []];
    const options = { agents: [lead], store, onLog: ({ event }) => logs.push(event) };
    const count = (event) => logs.filter((each) => each === event).length;
    const first = await openRuntime(options);
    await Promise.all([first.work({ untilIdle: true }), first.work({ untilIdle: true })]);
    void first.work();
    void (await openRuntime({ ...options, store: freshStore() })).work();
    const { id } = await first.start(lead, "Go.");
    await until(async () => (await first.get(id)).status === "completed");
    expect(count("worker.duplicate")).toBe(0);

    const again = builtCopy("keelson");
    const agents = [again.defineAgent({ name: "reloaded", model })];
    await using reloaded = await again.createRuntime({ ...options, agents });
    await reloaded.work({ untilIdle: true });
    expect(count("worker.duplicate")).toBe(1);
    await first.close();
    await reloaded.work({ untilIdle: true });
    expect(count("worker.duplicate")).toBe(1);
  });
});
