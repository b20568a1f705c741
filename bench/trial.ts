// One measurement of one subject, in a process of its own. It prints its figures as JSON.
import assert from "node:assert/strict";
import type { Job, Subject } from "./workload.ts";

/** A `cold` shape is timed once, when the process has done only one short run. */
export type Shape = { readonly runs: number; readonly turns: number; readonly cold?: boolean };
export type Trial = { readonly subject: string; readonly location: string } & (
  | { readonly kind: "rate"; readonly shapes: readonly Shape[] }
  | { readonly kind: "kill" | "resume"; readonly turns: number }
);

const WARM_UP_MS = 4_000;
const TIMED_MS = 1_500;

const trial: Trial = JSON.parse(process.argv[2] as string);
const { open }: { open(job: Job): Promise<Subject> } = await import(`./subjects/${trial.subject}.ts`);
let writes = 0;
let began = Number.NaN;

function report(figure: number | number[]): never {
  console.log(JSON.stringify(figure));
  process.exit();
}

const subject = await open({
  location: trial.location,
  recovering: trial.kind !== "rate",
  onWrite: () => void writes++,
  onModel(turn) {
    if (trial.kind === "kill" && turn === trial.turns) process.kill(process.pid, "SIGKILL");
    if (trial.kind !== "resume") return;
    assert.deepEqual({ turn, writes }, { turn: trial.turns, writes: 0 });
    report(performance.now() - began);
  },
});

let started = 0;

/** Repeats the shape, with new runs, until the time is up. */
async function turnsPerSecond({ runs, turns }: Shape, leastMs: number): Promise<number> {
  const start = performance.now();
  let expected = 0;
  writes = 0;
  do {
    await Promise.all(Array.from({ length: runs }, () => subject.run(`run-${started++}`, turns)));
    expected += runs * turns;
  } while (performance.now() - start < leastMs);
  assert.equal(writes, expected);
  return (1000 * writes) / (performance.now() - start);
}

if (trial.kind === "rate") {
  const rates: number[] = [];
  await turnsPerSecond({ runs: 1, turns: 20 }, 0);
  for (const [at, shape] of trial.shapes.entries()) if (shape.cold) rates[at] = await turnsPerSecond(shape, 0);
  // A worker lives for hours, so the other shapes are timed after the subject's code has been compiled.
  await turnsPerSecond({ runs: 100, turns: 20 }, WARM_UP_MS);
  for (const [at, shape] of trial.shapes.entries()) if (!shape.cold) rates[at] = await turnsPerSecond(shape, TIMED_MS);
  await subject.close();
  report(rates);
} else if (trial.kind === "kill") {
  await subject.run("run", trial.turns + 1);
} else {
  await subject.resume?.("run", () => {
    began = performance.now();
  });
}
throw new Error("The run ended before the point that was to be measured.");
