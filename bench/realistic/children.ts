import assert from "node:assert/strict";
import { z } from "zod";
import { createRuntime, defineAgent } from "../../dist/index.js";
import { manualClock } from "../../dist/testing/index.js";
import { median, onEmptyDatabase } from "../harness.ts";
import { LONG_LIVED, modelOf } from "./agents.ts";
import { cpuMsOf } from "./meter.ts";
import { apart, type Row, within } from "./row.ts";

const APART_MS = 1_000;

export const children: Row = {
  title: "children that end at different times, against a tenth as many",
  usual: 100,
  unit: "children",
  async measure(count) {
    const { many, few } = await apart(import.meta, compare, count);
    return [within("CPU for the family", many, few, 12, "ms")];
  },
};

export async function compare(count: number) {
  const cpuMs = (size: number) => onEmptyDatabase(undefined, (store) => cpuMsOfFamily(store, size));
  const tenth = Math.ceil(count / 10);
  // Without this, the small family would pay for compiling the code.
  for (let n = 0; n < 3; n++) await cpuMs(100);
  const [before, many, ...after] = [await cpuMs(tenth), await cpuMs(count), await cpuMs(tenth), await cpuMs(tenth)];
  return { many, few: median([before, ...after]) };
}

/** On a manual clock, so that each child's end is handled before the next, however slow that is. */
async function cpuMsOfFamily(store: string, count: number): Promise<number> {
  let ended = 0;
  const child = defineAgent({
    name: "child",
    model: modelOf(({ turn }) => ({ text: turn === 0 ? "Waiting." : `Done, as number ${++ended}.` })),
    stateSchema: z.object({ slept: z.boolean() }),
    initialize: () => ({ slept: false }),
    reduce: ({ state, task, text, now }) =>
      state.slept
        ? { kind: "complete", result: text }
        : { kind: "suspend", state: { slept: true }, until: now + Number(task) * APART_MS },
  });
  const calls = Array.from({ length: count }, (_, n) => ({ tool: "child", input: { task: String(n + 1) } }));
  const parent = defineAgent({
    ...LONG_LIVED,
    name: "parent",
    model: modelOf(({ turn }) => (turn === 0 ? { calls } : { text: "Done." })),
    tools: { child: child.asTool({ description: "Does one part" }) },
    limits: { callsPerTurn: 1_024 },
  });
  const clock = manualClock();
  await using runtime = await createRuntime({ agents: [parent], store, clock });
  void runtime.work();
  return await cpuMsOf(async () => {
    await runtime.start(parent, "Share out the work.");
    for (let steps = 0; ended < count || !(await isDone()); steps++) {
      assert.ok(steps < 2 * count + 100, `The parent has not completed, and ${ended} children have.`);
      await clock.advance(APART_MS);
    }
  });

  async function isDone(): Promise<boolean> {
    return (await runtime.summaries({ agent: "parent", status: "completed" })).runs.length > 0;
  }
}
