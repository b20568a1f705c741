import { defineAgent, memoryStore } from "keelson";
import { scriptedModel } from "keelson/testing";
import { expect, onTestFinished, test } from "vitest";
import { calls, tool } from "../runtime/kit.ts";
import { openRuntime, until } from "../support/runtimes.ts";

const KB = 1_000;

/** Runs that read as many results of 10 KB as their task says, and suspend. Once woken, they wait in the model until they are let go. */
async function library(options = {}) {
  const inModel = new Map<string, () => void>();
  const peak = { runs: 0, open: false };
  const model = scriptedModel(async ({ turn, prompt }) => {
    const [, name, reads] = /(\w+) reads (\d+)/.exec(JSON.stringify(prompt));
    if (turn < Number(reads)) return calls(["read", { turn }]);
    if (turn > Number(reads) && !peak.open) {
      await new Promise<void>((resolve) => {
        peak.runs = Math.max(peak.runs, inModel.set(name, resolve).size);
      });
      inModel.delete(name);
    }
    return "read";
  });
  const agent = defineAgent({
    name: "reader",
    model,
    tools: { read: tool("read", () => "x".repeat(10 * KB)) },
    initialize: () => 0,
    reduce: ({ state, outcomes }) => ({ kind: outcomes.length > 0 ? "continue" : "suspend", state }),
  });
  const store = memoryStore();
  const open = async () => {
    const opened = await openRuntime({ agents: [agent], store, ...options });
    // Closing waits for the calls in flight.
    onTestFinished(() => {
      peak.open = true;
      for (const resolve of inModel.values()) resolve();
    });
    return opened;
  };
  const runtime = await open();
  const wake = async (reads: number, ...ids: string[]) => {
    for (const id of ids) {
      await runtime.run(agent, `${id} reads ${reads}`, { id });
      await runtime.send(id, "Go on.");
    }
  };
  const count = async (status) => (await runtime.summaries({ status })).runs.length;
  return { runtime, agent, open, wake, inModel, peak, count };
}

test("large runs take turns within the bound, and small ones pass them", async () => {
  const { runtime, wake, inModel, peak, count } = await library();
  await wake(10, "a", "b", "c", "d", "e");
  await wake(0, "small");
  void runtime.work({ memoryBytes: 250 * KB, concurrency: 8 });
  await until(() => inModel.has("small") && inModel.size === 3);
  await until(async () => {
    inModel.values().next().value?.();
    return (await count("suspended")) === 6;
  });
  expect(peak.runs).toBe(3);
});

test("a run that is larger than the bound gets through, and keeps no small run out", async () => {
  const { runtime, wake, inModel } = await library();
  await wake(20, "huge");
  void runtime.work({ memoryBytes: 50 * KB, concurrency: 4 });
  await until(() => inModel.has("huge"));
  await wake(0, "small");
  await until(() => inModel.has("small"));
});

test("runs that find no room for a lease's time go to another worker", async () => {
  const { runtime, open, wake, inModel } = await library({ leaseMs: 300 });
  await wake(5, "a", "b", "c");
  void runtime.work({ memoryBytes: 1 });
  await until(() => inModel.size === 1);
  void (await open()).work();
  await until(() => inModel.size === 3);
});

test("a worker that is stopped gives back the runs that wait for room at once", async () => {
  const { runtime, wake, inModel, count } = await library({ leaseMs: 600_000 });
  await wake(5, "a", "b", "c");
  const stop = new AbortController();
  void runtime.work({ memoryBytes: 1, signal: stop.signal });
  await until(() => inModel.size === 1);
  expect(runtime.health().held).toBe(3);
  stop.abort();
  await until(async () => (await count("ready")) === 2);
});

test("runs that outgrow the bound while they are held are released, and all finish", async () => {
  const released = [];
  const onLog = ({ event, status }) => event === "run.released" && released.push(status);
  const { runtime, agent, count } = await library({ onLog });
  for (const id of ["a", "b", "c", "d"]) await runtime.start(agent, `${id} reads 12`, { id });
  void runtime.work({ memoryBytes: 100 * KB, concurrency: 4 });
  await until(async () => (await count("suspended")) === 4);
  expect(released).toContain("ready");
  expect(released.length).toBeLessThan(12);
  for (const id of ["a", "b", "c", "d"]) expect((await runtime.get(id)).usage.modelCalls).toBe(13);
});

test.each([0, 1.5, "1 GB"])("memoryBytes of %s is refused", async (memoryBytes) => {
  const { runtime } = await library();
  await expect(runtime.work({ memoryBytes })).rejects.toMatchObject({ code: "INVALID_ARGUMENT" });
});
