import { finishesWithin } from "../../src/util/time-limit.ts";

const scripts = new Set();
let [runs, mayEval] = [0, false];
if (process.argv[2] === "debugged") {
  const session = new (await import("node:inspector")).Session();
  session.connect();
  session.post("Debugger.enable");
  session.on("Debugger.scriptParsed", ({ params }) => scripts.add(params.scriptId));
}
const loop = finishesWithin(20, () => {
  for (;;);
});
finishesWithin(10_000, () => {
  try {
    mayEval = new Function("return true")();
  } catch {}
});
for (let left = 3_000; left > 0; left--) finishesWithin(10_000, () => runs++);
const pattern = finishesWithin(20, () => /(a+)+$/.test(`${"a".repeat(60)}b`));
// From a callback, as stages run. While a module is being evaluated, Node aborts on no exception.
const afterwards = await new Promise((resolve) => setImmediate(() => resolve(finishesWithin(10_000, () => {}))));
console.log(JSON.stringify({ loop, pattern, afterwards, runs, scripts: scripts.size, mayEval }));
