// A process outlives a lossy failover, and a request that rests on the lost history reaches the new server.

import { defineAgent, defineTool, RetryLater } from "keelson";
import { scriptedModel } from "keelson/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { restorableStore } from "../../src/stores/memory/index.ts";
import { openRuntime } from "../support/runtimes.ts";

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
