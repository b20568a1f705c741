// npm run simulate -- [--from N] [--seeds K] [--step S] [--jobs J] [--trace] [--bail]
import { once } from "node:events";
import { isMainThread, parentPort, Worker, workerData } from "node:worker_threads";
import { Command, InvalidArgumentError } from "commander";
import { type Tally, unreached } from "./paths.ts";
import { type Report, range, simulate, simulateAll, traceOf } from "./simulate.ts";

type Options = { from: number; seeds: number; step: number; jobs: number; trace?: true; bail?: true };

const LISTED_FAILURES = 20;

function integer(least: number) {
  return (text: string) => {
    if (/^\d{1,9}$/.test(text) && Number(text) >= least) return Number(text);
    throw new InvalidArgumentError(`Give a whole number from ${least} to 999999999.`);
  };
}

function share({ from, seeds, step, jobs, bail }: Options, job: number) {
  return simulateAll(range(from + job * step, seeds - job * step, jobs * step), bail ? 1 : Infinity);
}

async function inThread(options: Options, job: number): Promise<Report> {
  const [report] = await once(new Worker(new URL(import.meta.url), { workerData: { options, job } }), "message");
  return report;
}

function printTally(reports: Report[]) {
  const tally: Tally = { faults: {}, decisions: {} };
  for (const part of ["faults", "decisions"] as const) {
    for (const [path, times] of reports.flatMap((report) => Object.entries(report.tally[part]))) {
      tally[part][path] = (tally[part][path] ?? 0) + times;
    }
    console.log(`\n${part}`);
    for (const path of Object.keys(tally[part]).sort())
      console.log(`${String(tally[part][path]).padStart(10)}  ${path}`);
  }
  const missing = unreached(tally);
  console.log(`\nnever reached: ${missing.join(", ") || "none of the listed paths"}`);
}

async function main() {
  const options = new Command("npm run simulate --")
    .option("--from <seed>", "the first seed", integer(0), 0)
    .option("--seeds <count>", "how many seeds", integer(1), 1_000)
    .option("--step <count>", "take only every so many of them", integer(1), 1)
    .option("--jobs <count>", "how many threads", integer(1), 1)
    .option("--trace", "print what happened under the first seed, even if it passes")
    .option("--bail", "stop at the first failure")
    .parse()
    .opts<Options>();
  const before = process.cpuUsage();
  const threads = Array.from(range(1, options.jobs - 1), (job) => inThread(options, job));
  const reports = await Promise.all([share(options, 0), ...threads]);
  const { user, system } = process.cpuUsage(before);
  const failures = reports.flatMap((report) => report.failures).sort((a, b) => a.failure.facts - b.failure.facts);

  if (options.seeds > 1 && failures.length === 0) printTally(reports);
  const traced = failures[0]?.seed ?? (options.trace && options.from);
  if (traced !== undefined) console.log(`\nseed ${traced}\n${traceOf(await simulate(traced))}\n`);
  for (const { seed, failure } of failures.slice(0, LISTED_FAILURES)) {
    console.log(`seed ${seed} fails ${failure.rule}: ${failure.message}`);
  }
  if (failures.length > 0) {
    console.log(`\n${failures.length} failed. To repeat: npm run simulate -- --from ${traced} --seeds 1`);
    process.exitCode = 1;
    return;
  }
  const rate = Math.round(options.seeds / options.step / ((user + system) / 1e6));
  console.log(`seeds ${options.from} to ${options.from + options.seeds - 1} pass, at ${rate} a second of CPU time`);
}

if (isMainThread) await main();
else parentPort?.postMessage(await share(workerData.options, workerData.job));
