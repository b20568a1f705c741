import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { createRuntime } from "../../dist/index.js";
import { onEmptyDatabase } from "../harness.ts";
import { textOf, toolOf, walker } from "./agents.ts";
import { apart, MB, type Row, under } from "./row.ts";

const IDS = Array.from({ length: 64 }, (_, n) => `run-${n}`);
/** Long enough for the runs to be held together. */
const MODEL_MS = 2_000;
const step = toolOf("read", () => textOf(50_000));

export const wake: Row = {
  title: "64 runs with 50 KB results, woken together",
  usual: 40,
  unit: "turns",
  measure: (turns) =>
    onEmptyDatabase(undefined, async (store) => {
      await apart(import.meta, fill, store, turns);
      const { peakMb, stallMs } = await apart(import.meta, work, store);
      return [under("Peak resident", peakMb, 400, "MB"), under("Longest stall", stallMs, 100, "ms of CPU")];
    }),
};

export async function fill(store: string, turns: number): Promise<void> {
  const agent = walker(step);
  await using runtime = await createRuntime({ agents: [agent], store });
  for (const id of IDS) {
    assert.equal((await runtime.run(agent, String(turns), { id })).status, "suspended");
    await runtime.send(id, "Go on.");
  }
}

export async function work(store: string) {
  let calls = 0;
  const agent = walker(step, () => sleep(MODEL_MS, calls++));
  await using runtime = await createRuntime({ agents: [agent], store });
  let stallMs = 0;
  let last = process.threadCpuUsage();
  setInterval(() => {
    const { user, system } = process.threadCpuUsage(last);
    stallMs = Math.max(stallMs, (user + system) / 1000);
    last = process.threadCpuUsage();
  }, 1).unref();
  void runtime.work();
  do await sleep(200);
  while ((await runtime.summaries({ status: ["ready", "running"], limit: 1 })).runs.length > 0);
  assert.equal((await runtime.summaries({ status: "suspended", limit: 100 })).runs.length, IDS.length);
  assert.equal(calls, IDS.length);
  return { peakMb: (process.resourceUsage().maxRSS * 1024) / MB, stallMs };
}
