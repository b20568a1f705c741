import { once } from "node:events";
import { Worker } from "node:worker_threads";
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

test("code that ends in time does not abort a process that aborts on uncaught exceptions", async () => {
  expect(await reportOf("plain", "--abort-on-uncaught-exception")).toMatchObject({ afterwards: true });
});

test("a debugger, which keeps every script that it is shown, is shown a bounded number", async () => {
  const { scripts, ...report } = await reportOf("debugged");
  expect(report).toMatchObject(STOPS);
  expect(scripts).toBeGreaterThan(0);
  expect(scripts).toBeLessThan(1_100);
});

test("a thread that is terminated within the limit ends there, and does not take that for a timeout", async () => {
  const wentOn = new Int32Array(new SharedArrayBuffer(4));
  const code = `
    const { parentPort, workerData } = require("node:worker_threads");
    import("${new URL("../../src/util/time-limit.ts", import.meta.url)}").then(({ finishesWithin }) => {
      finishesWithin(20_000, () => {
        parentPort.postMessage("looping");
        for (;;);
      });
      workerData[0] = 1;
    });`;
  const thread = new Worker(code, { eval: true, workerData: wentOn, execArgv: [] });
  await once(thread, "message");
  await thread.terminate();
  expect(wentOn[0]).toBe(0);
});
