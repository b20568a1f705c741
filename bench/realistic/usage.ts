import assert from "node:assert/strict";
import { createRuntime, openStore, type UsageDimension, type UsageRow } from "../../dist/index.js";
import { testPostgres } from "../../test/support/postgres.ts";
import { median, onEmptyDatabase } from "../harness.ts";
import { apart, type Finding, type Row, under } from "./row.ts";

const RUNS_PER_TENANT = 100;
const MONTH = { from: "2026-12-01", to: "2027-01-01" };
const FIRST_DAY = Date.parse(MONTH.from) / 86_400_000;
const GROUPINGS: UsageDimension[][] = [["tenant"], ["day"], ["agent", "model"], ["tenant", "day"]];

export const usage: Row = {
  title: "usage over a month, with 100 runs for each tenant",
  usual: 100_000,
  unit: "runs",
  async measure(runs) {
    const postgres = await testPostgres();
    try {
      const findings: Finding[] = [];
      for (const server of [undefined, postgres]) {
        const times = await onEmptyDatabase(server, async (location) => {
          await apart(import.meta, fill, location, runs);
          return apart(import.meta, ask, location, runs);
        });
        for (const [what, ms] of times)
          findings.push(under(`${server ? "PostgreSQL" : "SQLite"}, ${what}`, ms, 1_000, "ms"));
      }
      return findings;
    } finally {
      await postgres.close();
    }
  },
};

/** Adds the sums that the runs would leave. Every tenant is active on every day. */
export async function fill(location: string, runs: number): Promise<void> {
  const store = await openStore(location);
  for (let day = 0; day < 31; day++) {
    const count = Math.ceil((RUNS_PER_TENANT - day) / 31);
    const spent = { runs: count, modelCalls: 3 * count, toolCalls: 2 * count, tokens: 9_000 * count, priced: count };
    const rows = Array.from({ length: runs / RUNS_PER_TENANT }, (_, n): UsageRow => {
      const names = { tenant: `tenant-${n}`, agent: `agent-${n % 5}`, model: `model-${n % 3}` };
      return { ...names, day: FIRST_DAY + day, ...spent, nanoUsd: 31_234_567 * count };
    });
    await store.changeState({ version: (await store.state()).state.version, set: {}, contents: { usage: rows } });
  }
  await store.close();
}

export async function ask(store: string, runs: number): Promise<[string, number][]> {
  await using runtime = await createRuntime({ store });
  async function timed(view: typeof runtime, groupBy: UsageDimension[], expected: number): Promise<number> {
    const samples: number[] = [];
    while (samples.length < 3) {
      const began = performance.now();
      const totals = await view.usage({ groupBy, ...MONTH });
      samples.push(performance.now() - began);
      assert.equal(
        totals.reduce((sum, total) => sum + total.runs, 0),
        expected,
      );
    }
    return median(samples);
  }
  const times: [string, number][] = [];
  for (const groupBy of GROUPINGS) times.push([`by ${groupBy.join(" and ")}`, await timed(runtime, groupBy, runs)]);
  return [...times, ["one tenant by day", await timed(runtime.forTenant("tenant-7"), ["day"], RUNS_PER_TENANT)]];
}
