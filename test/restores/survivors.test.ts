// A process outlives a lossy failover, and a request that rests on the lost history reaches the new server.

import { defineAgent, defineTool, RetryLater } from "keelson";
import { scriptedModel } from "keelson/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { restorableStore } from "../../src/stores/memory/index.ts";
import { openRuntime } from "../support/runtimes.ts";
import { bank } from "./bank.ts";

const clerk = defineAgent({ name: "clerk", model: scriptedModel(["Done."]) });
const desk = defineAgent({
  name: "desk",
  model: scriptedModel(({ turn }) => (turn === 0 ? { calls: [{ tool: "clerk", input: { task: "File." } }] } : "Done.")),
  tools: { clerk: clerk.asTool() },
});
const open = (store, agents, options = {}) => openRuntime({ agents, store, ...options });
const nextMillisecond = () => new Promise((resolve) => setTimeout(resolve, 3));

test("word of a lost child's end does not stand in for that of the child that takes its id", async () => {
  const { store, backUp } = restorableStore();
  let rollBack: ReturnType<typeof backUp> | undefined;
  async function post(id, item) {
    if (id === "r" && rollBack) {
      rollBack({ quiet: true });
      rollBack = undefined;
      await nextMillisecond();
    }
    return store.post(id, item);
  }
  const runtime = await open({ ...store, post }, [desk]);
  await runtime.start(desk, "Go.", { id: "r" });
  rollBack = backUp();
  await runtime.work({ untilIdle: true, concurrency: 1 });
  expect([rollBack, (await runtime.get("r")).status]).toEqual([undefined, "completed"]);
});

test("a worker whose child is refused gives the parent up at once", async () => {
  const { store, backUp } = restorableStore();
  let [rollBack, tries] = [undefined, 0];
  function create(runs) {
    if (runs[0].parent !== null && tries++ === 0) rollBack({ quiet: true });
    return store.create(runs);
  }
  const runtime = await open({ ...store, create }, [desk], { leaseMs: 1_000 });
  await runtime.start(desk, "Go.", { id: "r" });
  rollBack = backUp();
  await runtime.work({ untilIdle: true, concurrency: 1 });
  expect([tries, (await runtime.get("r")).status]).toEqual([2, "completed"]);
});

test("a lost end that was told does not count for the run's real end", async () => {
  const { store, backUp } = restorableStore();
  const answers = ["lost", "kept"];
  const agent = defineAgent({ name: "a", model: scriptedModel(() => answers.shift()) });
  const told = [];
  const onEnded = ({ run }) => void (told.push(run.result) === 1 && rollBack({ quiet: true }));
  const runtime = await open(store, [agent], { onEnded });
  await runtime.start(agent, "Go.", { id: "r" });
  const rollBack = backUp();
  await runtime.work({ untilIdle: true });
  expect(told).toEqual(["lost", "kept"]);
});

test("a lost end that was told does not take the wake time of a run that was started again", async () => {
  const { store, backUp } = restorableStore();
  const empty = backUp();
  const execute = () => Promise.reject(new RetryLater({ afterMs: 3_600_000 }));
  const look = defineTool({ description: "Looks", effect: "read", inputSchema: z.object({}), execute });
  const replies = ["Done.", { calls: [{ tool: "look", input: {} }] }];
  const agent = defineAgent({ name: "a", model: scriptedModel(() => replies.shift()), tools: { look } });
  const other = await open(store, [agent]);
  async function onEnded() {
    empty({ quiet: true });
    await other.run(agent, "Go.", { id: "r" });
  }
  await (await open(store, [agent], { onEnded })).run(agent, "Go.", { id: "r" });
  expect((await store.load("r")).row).toMatchObject({ status: "waiting", epoch: 1, wakeAt: expect.any(Number) });
});

test("a lost claim does not hold a run that was started again and has the same epoch", async () => {
  const { paid, plain, open } = bank();
  const { store, backUp } = restorableStore();
  const empty = backUp();
  const other = await open(store);
  await other.run(plain, "A");
  await other.start(plain, "A", { id: "r" });
  let claims = 0;
  async function claim(...args) {
    const answer = await store.claim(...args);
    if (claims++ > 0) return answer;
    empty({ quiet: true });
    await nextMillisecond();
    await other.start(plain, "A", { id: "r" });
    await store.claim("r", { leaseMs: 60_000, explicit: false });
    return answer;
  }
  const { status } = await (await open({ ...store, claim })).resume("r");
  expect([status, paid]).toEqual(["running", ["A"]]);
});

test("word that a lost attempt did nothing does not settle the attempt that took its number", async () => {
  const { store, backUp } = restorableStore();
  let [sent, paid, rollBack, latePost] = [0, 0, undefined, undefined];
  function execute() {
    if (sent++ > 0) return ++paid;
    rollBack({ quiet: true });
    throw new RetryLater({ afterMs: 1 });
  }
  const pay = defineTool({ description: "Pays", inputSchema: z.object({}), execute });
  const model = scriptedModel(({ turn }) => (turn === 0 ? { calls: [{ tool: "pay", input: {} }] } : "Done."));
  const agent = defineAgent({ name: "a", model, tools: { pay } });
  async function post(...args) {
    latePost ??= () => store.post(...args);
    return "posted";
  }
  // The second attempt pays, and its process stores nothing more.
  const append = (appends) => store.append(appends.map((each) => (paid > 0 ? { ...each, epoch: -1 } : each)));
  const cutOff = await open({ ...store, post, append }, [agent]);
  const runtime = await open(store, [agent]);
  await runtime.start(agent, "Pay.", { id: "r" });
  rollBack = backUp();
  await cutOff.resume("r");
  await nextMillisecond();
  await runtime.confirmRestore({ runs: ["r"] });
  await cutOff.resume("r");
  await store.renew([(await store.load("r")).row], 0);
  await latePost();
  expect([(await runtime.resume("r")).status, paid]).toEqual(["uncertain", 1]);
});
