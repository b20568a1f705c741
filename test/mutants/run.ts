// npm run mutants -- [part of a name]
import { availableParallelism } from "node:os";
import { Copy } from "./copy.ts";
import type { Mutant } from "./mutant.ts";
import { MUTANTS } from "./mutants.ts";

/** A mutant must fail within these seeds, at one that passes without it. */
const SEEDS = 2_000;
const MOST_STRAY_FAILURES = 10;
/** Seeds this far apart share a theme, if it is one of those that go by the seed. */
const THEME_STEP = 50;

async function firstFailure(copy: Copy, mutant: Pick<Mutant, "edits">, from: number, step = 1) {
  const args = ["--from", from, "--seeds", SEEDS - from, "--step", step, "--bail"].map(String);
  const { status, stdout, stderr } = await copy.simulate(mutant, args);
  if (status === 0) return undefined;
  const [line, seed, rule] = /^seed (\d+) fails (\w+): .*/m.exec(stdout) ?? [];
  if (!line) throw new Error(`the simulator did not finish: ${stderr}`);
  return { line, seed: Number(seed), rule };
}

/** A mutant that only crashes, or breaks another rule, does not show that its own rule can fail. */
async function catchFrom(copy: Copy, mutant: Mutant, from: number, step: number) {
  let failure = await firstFailure(copy, mutant, from, step);
  for (let stray = 1; failure && !mutant.rules.includes(failure.rule); stray++) {
    if (stray === MOST_STRAY_FAILURES) throw new Error(`only other rules catch it: ${failure.line}`);
    const next = failure.seed + step;
    failure = next < SEEDS ? await firstFailure(copy, mutant, next, step) : undefined;
  }
  return failure;
}

/** A change to the code changes what a seed does, so a mutant's own seed may no longer catch it. */
async function catchMutant(copy: Copy, mutant: Mutant) {
  const hinted = mutant.seed !== undefined && (await catchFrom(copy, mutant, mutant.seed, THEME_STEP));
  const failure = hinted || (await catchFrom(copy, mutant, 0, 1));
  if (!failure) throw new Error(`${mutant.rules.join(" or ")} did not catch it in ${SEEDS} seeds`);
  return failure;
}

const chosen = MUTANTS.filter(({ name }) => name.includes(process.argv[2] ?? ""));
if (chosen.length === 0) {
  console.error(`No mutant has "${process.argv[2]}" in its name. The names are in test/mutants.`);
  process.exit(2);
}
const waiting = [...chosen];
/** The seed that caught each mutant. */
const catches: number[] = [];

async function takeMutants() {
  using copy = new Copy();
  for (let mutant = waiting.shift(); mutant; mutant = waiting.shift()) {
    try {
      const { line, seed } = await catchMutant(copy, mutant);
      console.log(`caught  ${mutant.name}\n        ${line}`);
      catches.push(seed);
    } catch (thrown) {
      console.log(`FAILED  ${mutant.name}\n        ${(thrown as Error).message}`);
    }
  }
}

await Promise.all(Array.from({ length: Math.min(availableParallelism(), chosen.length) }, takeMutants));

const { simulateAll } = await import("../simulator/simulate.ts");
const { failures } = await simulateAll(new Set(catches));
for (const { seed, failure } of failures)
  console.log(`FAILED  seed ${seed} fails without a mutant too: ${failure.message}`);
const caught = catches.filter((seed) => failures.every((each) => each.seed !== seed)).length;
console.log(`${caught} of ${chosen.length} mutants caught`);
process.exitCode = caught > 0 && caught === chosen.length ? 0 : 1;
