import { ask, defineAgent, defineTool, memoryStore } from "keelson";
import { manualClock, scriptedModel } from "keelson/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { restorableStore } from "../../src/stores/memory/index.ts";
import { intercept } from "../deploys/fixtures/intercept.ts";
import { spawnScript } from "../support/processes.ts";
import { onEachDatabase, openRuntime, until } from "../support/runtimes.ts";

const DAY_MS = 86_400_000;
const look = defineTool({ description: "Look", effect: "read", inputSchema: z.object({}), execute: () => "seen" });
const looks = scriptedModel([{ calls: [{ tool: "look" }] }, { calls: [{ tool: "look" }] }, "Done."]);
const quick = defineAgent({ name: "quick", model: scriptedModel(["Done."]) });
const poor = defineAgent({ name: "poor", model: looks, tools: { look }, budget: { modelCalls: 1 } });
const policy = { version: "1", authorize: () => ask("always") };
const asker = defineAgent({ name: "asker", model: looks, tools: { look }, policy });
const calls = ["quick", "poor"].map((tool) => ({ tool, input: { task: "Go." } }));
const tools = { quick: quick.asTool(), poor: poor.asTool() };
const lead = defineAgent({ name: "lead", model: scriptedModel([{ calls }, "Done."]), tools });
const agents = [quick, poor, asker, lead];

/** A runtime with both handlers, and what they have heard. */
async function listening(options) {
  const heard = [];
  const note = ({ run }) => heard.push([run.tenant, run.parent ? run.agent : run.id, run.status, run.reason?.code]);
  const runtime = await openRuntime({ agents, onEnded: note, onBlocked: note, ...options });
  const drain = () => runtime.work({ untilIdle: true }).then(() => heard.splice(0).sort());
  return { runtime, heard, drain };
}

onEachDatabase((freshStore) => {
  test("a notice counts as taken even if the run's journal grows while its handler runs", async () => {
    const store = freshStore();
    const silent = await openRuntime({ agents, store });
    let told = 0;
    async function onPending({ run }) {
      if (++told > 3) return;
      await silent.send(run.id, "Support has been told.");
      await silent.work({ untilIdle: true });
    }
    const runtime = await openRuntime({ agents, store, onPending });
    await runtime.run(asker, "Go.", { id: "stuck" });
    await runtime.work({ untilIdle: true });
    expect(told).toBe(1);
  });

  test("what happens where there is no handler is told once, kept from prune, and history is not", async () => {
    const store = freshStore();
    const silent = await openRuntime({ agents, store });
    await silent.run(quick, "Go.", { id: "history" });
    const { drain } = await listening({ store });
    const acme = silent.forTenant("acme");
    await acme.run(asker, "Go.", { id: "cancelled" });
    await (await openRuntime({ store })).forTenant("acme").cancel("cancelled");
    await acme.run(quick, "Go.", { id: "done" });
    await silent.run(poor, "Go.", { id: "stuck" });

    // A worker with another handler has no business with these.
    const logs = [];
    const other = await openRuntime({
      agents: [quick, asker],
      store,
      onPending: () => {},
      onLog: ({ event }) => logs.push(event),
    });
    await other.work({ untilIdle: true });
    expect(logs).not.toContain("run.claimed");
    expect((await silent.prune({ olderThanMs: 0 })).total).toBe(1);

    expect(await drain()).toEqual([
      [null, "stuck", "blocked", "BUDGET_EXHAUSTED"],
      ["acme", "cancelled", "cancelled", "CANCELLED"],
      ["acme", "done", "completed", undefined],
    ]);
    expect(await drain()).toEqual([]);
    expect((await silent.prune({ olderThanMs: 0 })).total).toBe(2);
  });

  test("a kill inside the handler loses nothing", async () => {
    const store = freshStore();
    expect((await spawnScript(new URL("killed-in-handler.ts", import.meta.url), [store]).ended).signal).toBe("SIGKILL");
    const { runtime, heard } = await listening({ store });
    expect((await runtime.prune({ olderThanMs: 0 })).total).toBe(0);
    void runtime.work();
    await until(() => heard.length > 0);
    expect(heard).toEqual([[null, "r", "completed", undefined]]);
  });

  test("a move takes along the ends that are still to be told, and no others", async () => {
    const [from, to] = [freshStore(), freshStore()];
    const silent = await openRuntime({ agents, store: from });
    await silent.run(quick, "Go.", { id: "history" });
    await (await listening({ store: from })).runtime.run(quick, "Go.", { id: "told" });
    await silent.run(quick, "Go.", { id: "untold" });
    await silent.moveTo(to);
    await (await openRuntime({ agents, store: to })).work({ untilIdle: true });
    expect(await (await listening({ store: to })).drain()).toEqual([[null, "untold", "completed", undefined]]);
  });
});

test("a child's block is told, again after progress, and only its parent's end", async () => {
  const { runtime, drain } = await listening({});
  await runtime.start(lead, "Go.", { id: "r" });
  const blocked = [[null, "poor", "blocked", "BUDGET_EXHAUSTED"]];
  expect(await drain()).toEqual(blocked);
  const [child] = (await runtime.list({ status: "blocked" })).runs;
  await runtime.resume(child.id);
  expect(await drain()).toEqual([]);
  await runtime.extend(child.id, { budget: { modelCalls: 2 } });
  expect(await drain()).toEqual(blocked);
  await runtime.extend(child.id, { budget: { modelCalls: 3 } });
  expect(await drain()).toEqual([[null, "r", "completed", undefined]]);
});

test("a quarantine is told, and so is the cancel of a run that cannot be read", async () => {
  const inner = memoryStore();
  const load = async (...args) => {
    const stored = await inner.load(...args);
    return typeof stored === "string" ? stored : { ...stored, commits: stored.commits.map((text) => `${text}!`) };
  };
  const store = { ...inner, load };
  const { drain } = await listening({ store });
  await (await openRuntime({ agents, store: inner })).start(quick, "Go.", { id: "r" });
  const silent = await openRuntime({ agents, store });
  await silent.work({ untilIdle: true });
  expect(await drain()).toEqual([[null, "r", "blocked", "JOURNAL_DAMAGED"]]);
  expect(await drain()).toEqual([]);
  await silent.cancel("r");
  expect(await drain()).toEqual([[null, "r", "cancelled", "JOURNAL_DAMAGED"]]);
  expect(await drain()).toEqual([]);
});

test("a handler that throws is tried again after a lease", async () => {
  const clock = manualClock();
  let calls = 0;
  const onEnded = () => (++calls < 3 ? Promise.reject(new Error("down")) : undefined);
  const runtime = await openRuntime({ agents, store: ":memory:", clock, onEnded });
  expect((await runtime.run(quick, "Go.")).status).toBe("completed");
  void runtime.work();
  await clock.advance(120_000, { stepMs: 5_000 });
  expect(calls).toBe(3);
});

test("once the handler has been gone for long, ended runs can be pruned again", async () => {
  const clock = manualClock();
  const store = memoryStore({ clock });
  await (await listening({ store, clock })).runtime.close();
  const silent = await openRuntime({ agents, store, clock });
  await silent.run(quick, "Go.");
  const prunedAfter = async (days) => {
    await clock.advance(days * DAY_MS);
    await clock.skipWaits(silent.work({ untilIdle: true }));
    return (await silent.prune({ olderThanMs: 0 })).total;
  };
  expect([await prunedAfter(29), await prunedAfter(9)]).toEqual([0, 1]);
});

test("that takes no worker, and a handler that is still in use does not lapse", async () => {
  const clock = manualClock();
  const store = memoryStore({ clock });
  const onEnded = () => Promise.reject(new Error("down"));
  const runtime = await openRuntime({ agents, store, clock, onEnded, leaseMs: 10 * DAY_MS });
  const prunedAfter = async (days) => {
    await clock.advance(days * DAY_MS);
    return (await runtime.prune({ olderThanMs: 0 })).total;
  };
  await clock.advance(40 * DAY_MS);
  await runtime.run(quick, "Go.");
  expect([await prunedAfter(29), await prunedAfter(9)]).toEqual([0, 1]);
});

test("with neither handler, an end or a block leaves nothing due and changes no state", async () => {
  const store = memoryStore();
  const runtime = await openRuntime({ agents, store, onPending: () => {} });
  for (const agent of [quick, poor]) await runtime.run(agent, "Go.");
  const held = agents.map(({ name }) => ({ agent: name, revision: "any" }));
  const found = await store.claimDue({ agents: held, notifies: ["ended", "blocked"], limit: 9, leaseMs: 1 });
  expect(found).toMatchObject({ rows: [], nextDueAt: null, state: { version: 0 } });
});

test.each(["onEnded", "onBlocked"])("%s must be a function", async (name) => {
  await expect(openRuntime({ [name]: "yes" })).rejects.toMatchObject({ code: "INVALID_ARGUMENT" });
});

test("a notice from a history that the store has lost does not stand for one of the new history", async () => {
  // With the clock still, both blocks have the same key.
  const clock = manualClock();
  const { store, backUp } = restorableStore({ clock });
  const silent = await openRuntime({ agents, store, clock });
  const tasks = [];
  async function onBlocked({ run }) {
    if (tasks.push(run.task) > 1) return;
    putBack({ quiet: true });
    await silent.run(poor, "Second.", { id: "stuck" });
    await silent.extend("stuck", { budget: { fuel: 1_000_000 } });
    await silent.work({ untilIdle: true });
  }
  const runtime = await openRuntime({ agents, store, clock, onBlocked });
  await runtime.work({ untilIdle: true });
  const putBack = backUp();
  await runtime.run(poor, "First.", { id: "stuck" });
  await runtime.work({ untilIdle: true });
  expect(tasks).toEqual(["First.", "Second."]);
});

test("a slow handler's mark keeps the notices that were delivered while it ran", async () => {
  const store = memoryStore();
  const Amount = z.object({ amount: z.number() });
  const payer = defineAgent({
    name: "payer",
    model: scriptedModel([1, 2].map((amount) => ({ calls: [{ tool: "pay", input: { amount } }] }))),
    tools: { pay: defineTool({ description: "Pay", inputSchema: Amount, execute: () => "paid" }) },
    policy: { version: "1", authorize: () => ask("Sure?") },
  });
  const told = [];
  const quick = await openRuntime({
    agents: [payer],
    store,
    onPending: ({ pending }) => void told.push(pending.input),
  });
  async function onPending({ pending }) {
    told.push(pending.input);
    await quick.approve("r", pending.id);
    await quick.resume("r");
  }
  const slow = await openRuntime({ agents: [payer], store, onPending });
  await slow.run(payer, "Pay.", { id: "r" });
  await slow.close();
  await quick.resume("r");
  await quick.close();
  expect(told).toEqual([{ amount: 1 }, { amount: 2 }]);
});

test("a handler that is shown a later block still hears of the first when that comes back", async () => {
  const store = memoryStore();
  const settings = { name: "payer", model: scriptedModel(["Done."]), budget: { tokens: 1 } };
  const [payer, broken] = [defineAgent(settings), defineAgent({ ...settings, taskSchema: z.number() })];
  let released = false;
  let detour: Promise<void> | undefined;
  async function blockOnOtherCode() {
    await using other = await openRuntime({ agents: [broken], store });
    await other.resume("r");
  }
  const slow = intercept(store, async (method, [first], call) => {
    if (method === "load" && released) detour ??= blockOnOtherCode();
    await detour;
    if (method === "append" && first[0].release?.status === "blocked") released = true;
    return call();
  });
  const told = [];
  const onBlocked = ({ run }) => void told.push(run.reason.code);
  const first = await openRuntime({ agents: [payer], store: slow, onBlocked });
  await first.run(payer, "Pay.", { id: "r" });
  await first.close();
  const next = await openRuntime({ agents: [payer], store, onBlocked });
  await next.resume("r");
  await next.close();
  expect(told).toEqual(["TASK_INVALID", "BUDGET_EXHAUSTED"]);
});
