import { Session } from "node:inspector";
import { Script } from "node:vm";
import { createRuntime, defineAgent, memoryStore } from "../../src/index.ts";
import { scriptedModel } from "../../src/testing/scripted-model.ts";
import { tellOfBacktests, tellOfPlainBacktest } from "./backtests.ts";
import {
  check,
  checkFanOut,
  checkForks,
  checkJobs,
  checkSchedules,
  checkTenants,
  type Failure,
} from "./checker/index.ts";
import {
  tellOfFirstTenant,
  tellOfHeldEdit,
  tellOfQueue,
  tellOfRepair,
  tellOfReplay,
  tellOfReturningBlock,
  tellOfSlowStart,
} from "./epilogues.ts";
import { FanOutStory } from "./fan-out/story.ts";
import { tellOfForgery } from "./forgery.ts";
import { ForksStory } from "./forks/story.ts";
import { describe, type Fact } from "./history.ts";
import { JobsStory } from "./jobs/story.ts";
import { SECRET } from "./outside.ts";
import { decisionsIn, type Tally } from "./paths.ts";
import { tellOfDistantNo, tellOfNo } from "./rejections.ts";
import { tellOfSchedules } from "./schedules.ts";
import { Story, Stuck } from "./story.ts";
import {
  tellOfLostAttempt,
  tellOfLostCharge,
  tellOfLostClaim,
  tellOfLostParent,
  tellOfLostPayment,
  tellOfLostRead,
  tellOfLostRequest,
  tellOfLostRetry,
} from "./survivors.ts";
import { TenantsStory } from "./tenants/story.ts";
import { World } from "./world.ts";

export type Simulation = {
  readonly seed: number;
  readonly history: readonly Fact[];
  readonly faults: ReadonlyMap<string, number>;
  readonly failure: Failure | undefined;
};

/** A first run loads modules on demand, in real time, which no seed could repeat. */
async function warmUp() {
  const agent = defineAgent({ name: "warm-up", model: scriptedModel(["done"]) });
  await using runtime = await createRuntime({ agents: [agent], store: memoryStore() });
  await runtime.run(agent, "Warm up.");
  await runtime.schedule(agent, "Warm up.", { id: "warm-up", cron: "@daily" });
}

await warmUp();

// The stage time limit watches real time, which has no place in a simulation. Without an inspector, it falls back on `vm`.
const { connect } = Session.prototype;
function refuseInspector() {
  throw new Error("A simulation has no inspector.");
}
const { runInContext } = Script.prototype;
function runUnwatched(context: { work(): void }) {
  return context.work();
}

/** Simulations share the process's microtask queue, so only one may run at a time. */
export async function simulate(seed: number): Promise<Simulation> {
  const world = new World(seed);
  const { tenants, fanOut, jobs, forks } = world.theme;
  const judge = tenants ? checkTenants : fanOut ? checkFanOut : jobs ? checkJobs : forks ? checkForks : check;
  const Other = tenants ? TenantsStory : fanOut ? FanOutStory : jobs ? JobsStory : forks ? ForksStory : undefined;
  let afterwards: (() => Promise<void>) | undefined;
  const tell = async () => {
    if (Other) {
      const other = new Other(world);
      afterwards = () => tellOfPlainBacktest(world, other);
      return other.tell();
    }
    const story = new Story(world);
    afterwards = () => tellOfBacktests(world, seed, story.database.store);
    await story.tell();
    if (seed % 10 !== 3) return;
    await tellOfForgery(world);
    await tellOfReplay(world, seed % 20 === 3 ? "approval" : "resolution");
    await tellOfFirstTenant(world, seed % 20 === 3);
    await tellOfLostParent(world, seed % 20 === 3 ? "parent" : "Intent");
    await (seed % 20 === 3 ? tellOfLostClaim : tellOfLostAttempt)(world);
    await tellOfNo(world, seed);
    if (seed % 50 !== 3) return;
    await tellOfLostRequest(world);
    await tellOfLostRead(world);
    await tellOfHeldEdit(world, "before");
    await tellOfHeldEdit(world, "after");
    await tellOfQueue(world, seed % 100 === 3 ? 1 : 2);
    await tellOfReturningBlock(world);
    await tellOfDistantNo(world, seed);
    await tellOfRepair(world, seed % 100 === 3 ? "meanwhile" : "before");
    await (seed % 100 === 3 ? tellOfLostCharge : tellOfLostRetry)(world);
    await tellOfSlowStart(world);
    await tellOfRepair(world, "stalled");
    await tellOfLostPayment(world, seed % 100 === 3 ? "approval" : "uncertain");
  };
  const main = await play(seed, world, judge, tell, async () => afterwards?.());
  if (main.failure || seed % 10 !== 7) return main;
  const second = new World(seed);
  const ticks = await play(seed, second, checkSchedules, () => tellOfSchedules(second));
  for (const [fault, times] of second.counts) world.counts.set(fault, (world.counts.get(fault) ?? 0) + times);
  return ticks.failure ? ticks : main;
}

/** `afterwards` runs once the world has stopped. */
async function play(
  seed: number,
  world: World,
  judge: typeof check,
  tell: () => Promise<void>,
  afterwards?: () => Promise<void>,
): Promise<Simulation> {
  const abort = (thrown: unknown) => world.abort(thrown);
  let stopped: Failure | undefined;
  Script.prototype.runInContext = runUnwatched;
  Session.prototype.connect = refuseInspector;
  // The runtime searches the environment for secrets, so the real one would change the story, and is slow to read.
  const { env } = process;
  process.env = { SIMULATED_API_KEY: SECRET };
  process.on("unhandledRejection", abort);
  try {
    await world.play(tell);
    await afterwards?.();
  } catch (thrown) {
    const [rule, message] = thrown instanceof Stuck ? ["Progress", thrown.message] : ["Error", (thrown as Error).stack];
    stopped = { rule, message: String(message), facts: world.history.length };
  } finally {
    Script.prototype.runInContext = runInContext;
    Session.prototype.connect = connect;
    process.env = env;
    // A simulated crash leaves its worker on the process's list, which would keep the whole world in memory.
    delete globalThis[Symbol.for("keelson.workers")];
    process.off("unhandledRejection", abort);
  }
  const failure = judge(world.history) ?? stopped;
  return { seed, history: world.history, faults: world.counts, failure };
}

/** Most faults are errors that nobody reads, so stacks are taken only when a failure is repeated. */
async function simulateQuickly(seed: number) {
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 0;
  const simulation = await simulate(seed).finally(() => {
    Error.stackTraceLimit = stackTraceLimit;
  });
  return simulation.failure?.rule === "Error" ? simulate(seed) : simulation;
}

export function traceOf({ history, failure }: Simulation) {
  return history.slice(0, failure?.facts).map(describe).join("\n");
}

export type Report = { tally: Tally; failures: { seed: number; failure: Failure }[] };

export async function simulateAll(seeds: Iterable<number>, mostFailures = Infinity): Promise<Report> {
  const report: Report = { tally: { faults: {}, decisions: {} }, failures: [] };
  const { faults, decisions } = report.tally;
  for (const seed of seeds) {
    const { history, failure, ...simulation } = await simulateQuickly(seed);
    for (const [fault, times] of simulation.faults) faults[fault] = (faults[fault] ?? 0) + times;
    for (const decision of decisionsIn(history)) decisions[decision] = (decisions[decision] ?? 0) + 1;
    if (failure && report.failures.push({ seed, failure }) >= mostFailures) break;
  }
  return report;
}

export function* range(from: number, count: number, step = 1) {
  for (let seed = from; seed < from + count; seed += step) yield seed;
}
