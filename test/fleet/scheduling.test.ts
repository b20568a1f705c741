import { allow, ask, defineAgent, defineTool } from "keelson";
import { manualClock, scriptedModel } from "keelson/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { openRuntime } from "../support/runtimes.ts";

/** A worker with one slot. Each turn takes a second. */
async function office() {
  const clock = manualClock();
  const claimed: string[] = [];
  const step = defineTool({
    description: "Takes a second",
    effect: "read",
    inputSchema: z.object({ n: z.number() }),
    execute: ({ n }) => new Promise((resolve) => clock.after(1_000, () => resolve(n))),
  });
  const steps = (turns: number) =>
    Array.from({ length: turns }, (_, n) => ({ calls: [{ tool: "step", input: { n } }] }));
  const walker = (name: string, turns: number, verdict = allow()) =>
    defineAgent({
      name,
      model: scriptedModel([...steps(turns), "done"]),
      tools: { step },
      policy: { version: "1", authorize: () => verdict },
    });
  const [short, long, careful] = [walker("short", 1), walker("long", 15), walker("careful", 1, ask("Check"))];
  const boss = defineAgent({
    name: "boss",
    model: scriptedModel([{ calls: [{ tool: "careful", input: { task: "go" } }] }, "done"]),
    tools: { careful: careful.asTool({ description: "Asks first" }) },
  });
  const onLog = (record) => void (record.event === "run.claimed" && claimed.push(record.agent));
  const runtime = await openRuntime({ agents: [short, long, boss], store: ":memory:", clock, onLog });
  async function work(seconds: number, meanwhile = async () => {}) {
    const stop = new AbortController();
    const working = runtime.work({ concurrency: 1, signal: stop.signal });
    await clock.settle();
    await meanwhile();
    await clock.advance(seconds * 1_000, { stepMs: 500 });
    stop.abort();
    await clock.skipWaits(working);
  }
  return { runtime, claimed, short, long, boss, work };
}

test("a higher priority goes first, and a child inherits it", async () => {
  const { runtime, claimed, short, long, boss, work } = await office();
  await runtime.start(long, "go", { priority: -1 });
  await runtime.start(short, "go");
  await runtime.start(boss, "go", { id: "top", priority: 3 });
  await work(2);
  expect(claimed).toEqual(["boss", "careful", "short", "long"]);
  expect((await runtime.journal("top"))[0]).toMatchObject({ kind: "started", priority: 3 });
});

test.each([1.5, "1", 2 ** 31, Number.NaN])("the priority %s is refused", async (priority) => {
  const { runtime, short } = await office();
  await expect(runtime.start(short, "go", { priority })).rejects.toMatchObject({ code: "INVALID_ARGUMENT" });
});

test("an answered child, and then its parent, go before a backlog of higher priority", async () => {
  const { runtime, claimed, short, boss, work } = await office();
  const { id, pending } = await runtime.run(boss, "go");
  for (let n = 0; n < 5; n++) await runtime.start(short, "go", { priority: 1 });
  await runtime.approve(id, pending[0].id);
  claimed.length = 0;
  await work(2);
  expect(claimed.slice(0, 3)).toEqual(["careful", "boss", "short"]);
});

test("a long run keeps its slot while nobody waits", async () => {
  const { runtime, claimed, long, work } = await office();
  const { id } = await runtime.start(long, "go");
  await work(17);
  expect([claimed, (await runtime.get(id)).status]).toEqual([["long"], "completed"]);
});

test("a long run makes way between two turns, once it has had its time", async () => {
  const { runtime, claimed, short, long, work } = await office();
  const { id } = await runtime.forTenant("big").start(long, "go");
  await work(18, () => runtime.forTenant("small").start(short, "go"));
  expect(claimed).toEqual(["long", "short", "long"]);
  const [slow, quick] = [await runtime.forTenant("big").get(id), (await runtime.list({ agent: "short" })).runs[0]];
  expect([slow.status, slow.usage.turns]).toEqual(["completed", 16]);
  expect(quick.updatedAt - quick.createdAt).toBeGreaterThanOrEqual(6_000);
  expect(quick.updatedAt - quick.createdAt).toBeLessThanOrEqual(8_000);
});
