// npm run bench -- [section...] [--rounds 5] [--only keelson --only floor] [--chart docs/images/turns.svg]
// npm run bench -- realistic [row...] [--scale 1 --scale 10]
import { execFileSync } from "node:child_process";
import { cpus } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { footprint, growth, memory } from "./costs.ts";
import { rates, resuming } from "./peers.ts";
import { realTurn } from "./real-turn/index.ts";
import { ROWS, realistic } from "./realistic/index.ts";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    rounds: { type: "string", default: "5" },
    only: { type: "string", multiple: true },
    chart: { type: "string" },
    scale: { type: "string", multiple: true, default: ["1", "10"] },
  },
});
const rounds = Number(values.rounds);
const scales = values.scale.map(Number);
// What follows `realistic` names its rows.
const rows = positionals.includes("realistic") ? positionals.splice(positionals.indexOf("realistic") + 1) : [];

const script = (name: string) => async (): Promise<void> => {
  console.log(`\n## ${name}\n`);
  execFileSync(process.execPath, [join(import.meta.dirname, `${name}.ts`)], { stdio: "inherit" });
};

const USUAL = {
  turns: () => rates(rounds, values.only, values.chart),
  "real-turn": () => realTurn(rounds),
  growth: () => growth(rounds),
  resume: () => resuming(rounds, values.only),
  memory: () => memory(rounds),
  footprint,
  check: script("check"),
  fleet: script("fleet"),
};
const SECTIONS: Record<string, () => Promise<void>> = {
  ...USUAL,
  "store-scale": script("store-scale"),
  backtest: script("backtest"),
  console: script("console"),
  faults: script("faults/index"),
  realistic: () => realistic(rows, scales, rounds),
};

if (!(Number.isInteger(rounds) && rounds > 0) || positionals.some((name) => !Object.hasOwn(SECTIONS, name))) {
  console.error(`--rounds takes a whole number, and the sections are: ${Object.keys(SECTIONS).join(", ")}.`);
  process.exit(2);
}
if (!scales.every((scale) => scale > 0 && scale < Infinity) || rows.some((name) => !Object.hasOwn(ROWS, name))) {
  console.error(`--scale takes a positive number, and the rows of realistic are: ${Object.keys(ROWS).join(", ")}.`);
  process.exit(2);
}
console.log(
  `${cpus().length} cores of ${cpus()[0]?.model}, Node ${process.version}. Timings are medians of ${rounds} rounds.`,
);
for (const name of positionals.length > 0 ? positionals : Object.keys(USUAL)) await SECTIONS[name]?.();
