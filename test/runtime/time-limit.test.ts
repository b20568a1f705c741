import { expect, test } from "vitest";
import { spawnScript } from "../support/processes.ts";

const script = new URL("time-limit-process.ts", import.meta.url);

async function reportOf(mode: string, flags = "") {
  const { stdout, stderr } = await spawnScript(script, [mode], { env: { NODE_OPTIONS: flags } }).ended;
  expect(stdout, stderr).not.toBe("");
  return JSON.parse(stdout);
}

const STOPS = { loop: false, pattern: false, afterwards: true, runs: 3_000 };

test.each([
  ["as usual", ""],
  ["where there is no inspector", "--permission --allow-fs-read=*"],
  ["where eval is forbidden", "--disallow-code-generation-from-strings"],
])("code that loops is stopped, and other code runs once, %s", async (_, flags) => {
  expect(await reportOf("plain", flags)).toMatchObject({ ...STOPS, mayEval: !flags.includes("disallow") });
});

test("a debugger, which keeps every script that it is shown, is shown a bounded number", async () => {
  const { scripts, ...report } = await reportOf("debugged");
  expect(report).toMatchObject(STOPS);
  expect(scripts).toBeGreaterThan(0);
  expect(scripts).toBeLessThan(1_100);
});
