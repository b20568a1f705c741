// Drives the runs of three tenants on four worker processes and PostgreSQL, while workers are killed and frozen, the database crashes and a
// new policy is rolled out. Then audits the store against a ledger, and exits with 1 on any violation.
//
//   npm run soak -- [--runs 5000] [--seed N]
//
// The seed fixes the tasks and the faults. Where each fault lands also depends on the machine.
import { randomInt } from "node:crypto";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import * as fc from "fast-check";
import { createRuntime, openStore } from "../../src/index.ts";
import { addressOf } from "../../src/util/address.ts";
import { ledgerAt } from "../support/ledger.ts";
import { startPostgres } from "../support/postgres.ts";
import { allRuns, audit } from "./audit.ts";
import { Fleet } from "./fleet.ts";
import { leaks, passedLimits } from "./limits.ts";
import { ATTENDED, answerAll } from "./operator.ts";
import { billsAt, LEASE_MS, REFUND_CENTS, SETTLE_MS, STEPS, shopAt, TENANTS, viewOf } from "./shop.ts";

const WORKERS = 4;
/** With no new effect for this long, whatever is unfinished is stuck. */
const STALL_MS = 60_000;

const { values } = parseArgs({ options: { runs: { type: "string", default: "5000" }, seed: { type: "string" } } });
const [runs, seed] = [Number(values.runs), Number(values.seed ?? randomInt(2 ** 31))];
if (!Number.isSafeInteger(runs) || runs < 100 || !Number.isSafeInteger(seed)) {
  console.error("--runs must be a whole number of at least 100, and --seed a whole number.");
  process.exit(2);
}
const draw = <T>(arbitrary: fc.Arbitrary<T>, numRuns: number) =>
  fc.sample(arbitrary, { seed, numRuns, unbiased: true });
const tasks = await draw(fc.array(fc.constantFrom(...STEPS), { minLength: 2, maxLength: 6 }), runs);
const planned = Array.from({ length: runs }, (_, at) => {
  const n = Math.floor(at / TENANTS.length);
  const [tenant, id] = [TENANTS[at % TENANTS.length], `run-${n}`];
  return { tenant, id, task: `${tasks[n].join(" ")} for ${id}`, labels: n % 10 ? ATTENDED : {} };
});
/** About three in four of the refunds that are approved fit. The tokens all do, so that the runs get to their writes. */
const terms = { refunds: REFUND_CENTS * Math.floor(runs * 0.07), tokens: 1e9, upgradeAt: Date.now() + runs * 30 };

/** One fault follows each wave of new runs. Kills and freezes come before, between and after the others. */
async function planFaults() {
  const chance = fc.record({ worker: fc.nat(WORKERS - 1), delayMs: fc.nat(400), kill: fc.boolean() });
  const plan = (await draw(chance, Math.max(11, Math.round(runs / 100)))).map(({ kill, ...fault }, at) => ({
    ...fault,
    kind: at === 0 || (at > 1 && kill) ? "SIGKILL" : "SIGSTOP",
  }));
  plan[Math.floor(plan.length / 3)].kind = "database crash";
  for (let worker = 0; worker < WORKERS; worker++)
    Object.assign(plan[Math.floor(plan.length / 2) + worker], { kind: "deploy", worker });
  return plan;
}

const began = Date.now();
const directory = mkdtempSync(join(tmpdir(), "keelson-soak-"));
process.on("exit", () => rmSync(directory, { recursive: true, force: true }));
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(1));
const ledger = ledgerAt(join(directory, "ledger"));
writeFileSync(ledger.path, "");
const database = await startPostgres();
const shop = shopAt(ledger.path, "1", terms);
const runtime = await createRuntime({ agents: [shop], store: database.url, onLog: () => {} });
const fleet = new Fleet({ store: database.url, ledger: ledger.path, terms });
console.log(`Soaking ${runs} runs on ${WORKERS} workers, with --seed ${seed}`);

const strikes = {
  SIGKILL: (worker: number) => fleet.kill(worker),
  SIGSTOP: (worker: number) => fleet.freeze(worker),
  deploy: (worker: number) => fleet.deploy(worker, "2"),
  async "database crash"() {
    await database.stop("immediate");
    await sleep(LEASE_MS);
    await database.start();
  },
};

/** Gives up when the fleet has stalled, which the audit then reports. */
async function waitFor(condition: () => Promise<boolean>) {
  for (let [lines, since] = [0, Date.now()]; !(await condition()); await sleep(250)) {
    if (Date.now() - since < STALL_MS) continue;
    const now = ledger.all().length;
    if (now === lines) return;
    [lines, since] = [now, Date.now()];
  }
}

const fewerThan = async (limit: number, query) => (await runtime.summaries({ ...query, limit })).runs.length < limit;

/** A run passes from one of these lists to the other, so only a quiet spell shows that all have come to rest. */
async function atRest() {
  for (const end = Date.now() + LEASE_MS; Date.now() < end; await sleep(100)) {
    if (!(await fewerThan(1, { status: ["ready", "running", "suspended"] }))) return false;
    if (!(await fewerThan(1, { status: ["waiting", "uncertain"], labels: ATTENDED }))) return false;
  }
  // A run that waits for nobody is throttled, and goes on by itself. So does one whose plan could not be read.
  for await (const { status, pending, reason } of allRuns(runtime, { status: ["waiting", "blocked"] }))
    if (status === "waiting" ? pending.length === 0 : reason?.code === "CONFIGURE_FAILED") return false;
  return true;
}

await fleet.start(WORKERS);
let attending = true;
const operator = (async () => {
  for (; attending; await sleep(500)) await answerAll(runtime, ledger.path);
})();

const faults = await planFaults();
for (const [at, { kind, worker, delayMs }] of faults.entries()) {
  const [from, to] = [at, at + 1].map((wave) => Math.round((wave * runs) / faults.length));
  const start = ({ tenant, task, ...options }) => viewOf(runtime, tenant).start(shop, task, options);
  await Promise.all(planned.slice(from, to).map(start));
  await sleep(delayMs);
  await strikes[kind](worker);
  await waitFor(() => fewerThan(100, { status: "ready" }));
}
const struckAt = Date.now();
await waitFor(atRest);
attending = false;
await operator;
await fleet.stop();
// The permits of killed workers lapse.
await sleep(Math.max(0, struckAt + 2 * SETTLE_MS - Date.now()));

const lines = ledger.all();
const addresses = planned.map(({ tenant, id }) => addressOf(tenant, id));
const { violations, tally, doubts } = await audit(runtime, addresses, lines);
const [effects, bills] = [lines.filter((line) => line.effect), billsAt(ledger.path).all()];
const store = await openStore(database.url);
violations.push(
  ...passedLimits(effects, bills, terms),
  ...(await Array.fromAsync(leaks(store, effects, bills, doubts))),
);
await store.close();
await runtime.close();
await database.close();

const takeovers = fleet.logged.filter(({ event }) => event === "run.claimed").length;
violations.push(...fleet.faults, ...(takeovers === 0 ? ["No fault met a run, so this soak shows nothing."] : []));
for (const [kind, all] of Map.groupBy(faults, (fault) => fault.kind)) tally.set(`faults: ${kind}`, all.length);
for (const [code, all] of Map.groupBy(
  fleet.logged.filter(({ code }) => code),
  ({ code }) => code,
))
  tally.set(`leases dropped: ${code}`, all.length);
tally.set("claims after a lapsed lease", takeovers);
tally.set("effects in the ledger", effects.length);
for (const [what, count] of [...tally].sort()) console.log(`${String(count).padStart(7)}  ${what}`);
for (const violation of violations.slice(0, 20)) console.error(violation);
console.log(`${violations.length} violations, in ${Math.round((Date.now() - began) / 1000)} s`);
process.exitCode = violations.length > 0 ? 1 : 0;
