import { setImmediate } from "node:timers/promises";
import { queryObjects } from "node:v8";
import { expect, test } from "vitest";
import { spawnScript } from "../support/processes.ts";
import { FULL_SIZE } from "../support/size.ts";
import { unreached } from "./paths.ts";
import { range, simulate, simulateAll, traceOf } from "./simulate.ts";
import { World } from "./world.ts";

const SEEDS = FULL_SIZE ? 600 : 100;

test(`every promise holds over ${SEEDS} seeds`, { timeout: 600_000 }, async () => {
  const { failures, tally } = await simulateAll(range(0, SEEDS));
  expect(failures.map(({ seed, failure }) => `seed ${seed} fails ${failure.rule}: ${failure.message}`)).toEqual([]);
  // It takes all 600 to reach every listed fault and decision.
  if (FULL_SIZE) expect(unreached(tally)).toEqual([]);
});

test("a seed gives the same history, to the byte, whatever ran before it", async () => {
  const recorded = async (seed: number) =>
    JSON.stringify((await simulate(seed)).history, (key, value) => (key === "by" ? value?.name : value));
  const first = [];
  for (const seed of range(1_000, SEEDS / 20)) first.push(await recorded(seed));
  expect(new Set(first).size).toBe(SEEDS / 20);
  for (let at = first.length - 1; at >= 0; at--) expect(await recorded(1_000 + at)).toBe(first[at]);
});

test("a simulation that is over is not kept in memory", async () => {
  await simulateAll(range(0, 20));
  await setImmediate();

  // Each of the five kinds of story keeps its latest surroundings.
  expect(queryObjects(World)).toBeLessThan(10);
});

test("the command prints the same trace from another process", async () => {
  const trace = traceOf(await simulate(7));
  const args = ["--from", "7", "--seeds", "1", "--trace"];
  const { code, stdout } = await spawnScript(new URL("run.ts", import.meta.url), args).ended;
  expect(trace).toContain("--- the faults stop ---");
  expect(stdout).toContain(trace);
  expect(code).toBe(0);
});

test("threads share the seeds out, and count what one thread counts", async () => {
  const counts = async (jobs: string) => {
    const { stdout } = await spawnScript(new URL("run.ts", import.meta.url), ["--seeds", "9", "--jobs", jobs]).ended;
    return stdout.replace(/at \d+ a second/, "");
  };
  const alone = await counts("1");
  expect(alone).toMatch(/\d+ {2}intent write/);
  expect(await counts("2")).toBe(alone);
});
