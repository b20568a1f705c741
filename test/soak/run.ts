// Drives runs on four worker processes and PostgreSQL, while workers are killed and frozen. Release 0.1.0 begins, and today's
// build takes over. Then the database crashes, a policy and a model change, and a lagging standby is promoted. At the end it
// audits the store against a ledger, and exits with 1 on any violation.
//
//   npm run soak -- [--kills 2000] [--runs 4000] [--seed N]
//
// The seed fixes the tasks and the faults. Where each fault lands also depends on the machine.
import { randomInt } from "node:crypto";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { availableParallelism, tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import type { Run } from "../../src/index.ts";
import { Random } from "../simulator/random.ts";
import { ledgerAt } from "../support/ledger.ts";
import { startPostgres } from "../support/postgres.ts";
import { release01 } from "../upgrade/releases.ts";
import { allRuns, audit, journalsSince } from "./audit.ts";
import { POINTS } from "./fate.ts";
import { Fleet, WORKERS } from "./fleet.ts";
import { leaks, passedLimits } from "./limits.ts";
import { Office } from "./office.ts";
import { billsAt, changeModel, deathsAt, LEASE_MS, load, REFUND_CENTS, SETTLE_MS, TIMEOUT_MS } from "./shop.ts";

const KILLS_TO_A_FREEZE = 25;
/** With no new effect for this long, whatever is unfinished is stuck. */
const STALL_MS = 70_000;

const { values } = parseArgs({
  options: { kills: { type: "string", default: "2000" }, runs: { type: "string" }, seed: { type: "string" } },
});
const [kills, seed] = [Number(values.kills), Number(values.seed ?? randomInt(2 ** 31))];
const runs = Number(values.runs ?? 2 * kills);
if (![kills, runs, seed].every(Number.isSafeInteger) || kills < 20 || runs < kills) {
  console.error(
    "--kills must be a whole number of at least 20, --runs one of at least as many, and --seed a whole number.",
  );
  process.exit(2);
}

const began = Date.now();
const directory = mkdtempSync(join(tmpdir(), "keelson-soak-"));
process.on("exit", () => rmSync(directory, { recursive: true, force: true }));
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(1));
const ledger = ledgerAt(join(directory, "ledger"));
writeFileSync(ledger.path, "");

const OLD = { ...release01(), old: true };
const TODAY = { directory: join(import.meta.dirname, "../../dist"), extension: "js" };
/** Most of the refunds that are approved fit. The tokens all do, so that the runs get to their writes. */
const terms = { refunds: REFUND_CENTS * Math.floor(runs * 0.06), tokens: 1e9, fickle: true };
const database = await startPostgres();
const site = { store: database.url, ledger: ledger.path, terms };
const fleet = new Fleet({ ...site, compileCache: join(directory, "cache") });
const office = new Office(site, seed);
const random = new Random(seed);

const tally = new Map<string, number>();
const count = (what: string, times = 1) => tally.set(what, (tally.get(what) ?? 0) + times);
const say = (what: string) => console.log(`${String(Math.round((Date.now() - began) / 1000)).padStart(5)} s  ${what}`);

/** Gives up when the fleet has stalled, which the audit then reports. */
async function waitFor(condition: () => Promise<boolean>, everyMs = 100) {
  for (let [lines, since] = [0, Date.now()]; !(await condition()); await sleep(everyMs)) {
    if (Date.now() - since < STALL_MS) continue;
    const now = ledger.all().length;
    if (now === lines) return;
    [lines, since] = [now, Date.now()];
  }
}

/** A doomed worker dies only while it holds a run, so it may need more of them. */
async function untilDoomed(most: number) {
  for (let [killed, since] = [fleet.killed, Date.now()]; fleet.doomed > most; await sleep(10)) {
    if (fleet.killed > killed) [killed, since] = [fleet.killed, Date.now()];
    else if (Date.now() - since > STALL_MS) throw new Error("The workers take no runs.");
    else if (Date.now() - Math.max(since, office.startedAt) > 250) await office.start(1);
  }
}

/** When the last worker of 0.1.0 had gone. */
let upgradedAt: number;
let formerPrimary: { revive: () => Promise<string>; since: number };

/** These come in order, evenly spaced among the kills. */
const EVENTS = {
  async "upgrade from 0.1.0"() {
    await office.dismiss(30);
    await fleet.start(TODAY, LEASE_MS);
    upgradedAt = Date.now();
    await office.open(TODAY);
  },
  async "crash of the database"() {
    await office.start(10);
    await sleep(random.between(50, 300));
    await database.stop("immediate");
    await sleep(LEASE_MS);
    await database.start();
  },
  async "rolling deploy, change of model and rush of runs"() {
    await office.start(Math.round(runs / 10));
    changeModel(ledger.path);
    await fleet.deploy("2");
  },
  async "failover to a lagging standby"() {
    // A frozen worker would outlast the permit that the store is about to forget.
    await fleet.thawed();
    await office.start(10);
    const [since, first] = [Date.now(), office.started.length];
    const promote = await database.laggingStandby();
    const written = ledger.all().length;
    await office.start(20);
    await waitFor(async () => ledger.all().length >= written + 20);
    formerPrimary = { revive: await promote(), since };
    await office.deliverAgain(first);
  },
};
const events = new Map(
  Object.keys(EVENTS).map((name, at, all) => [Math.round((kills * (at + 1)) / (all.length + 1)), name]),
);

say(
  `Soaking ${WORKERS} workers on ${availableParallelism()} cores, with --kills ${kills} --runs ${runs} --seed ${seed}`,
);
await office.open(OLD);
await fleet.start(OLD);
for (let kill = 0; kill < kills; kill++) {
  const event = events.get(kill);
  // Half of the workers are left alone, so that runs get on between the deaths.
  await untilDoomed(event ? 0 : WORKERS / 2 - 1);
  if (event || kill % 100 === 99)
    say(`${fleet.killed} kills, ${office.started.length} runs${event ? `: ${event}` : ""}`);
  await EVENTS[event]?.();
  if (kill % KILLS_TO_A_FREEZE === 10 && fleet.freeze()) count("SIGSTOPs past the lease");
  // Workers try the runs that have met two deaths one at a time. Faster kills would block them all as crash loops.
  await waitFor(() => office.hasFewerThan(4, { status: "ready", agent: "shop" }), 50);
  const fate = { point: random.pick(POINTS), passes: random.pick([0, 0, 1]), delayMs: random.between(0, 40) };
  await waitFor(async () => fleet.doom(fate), 10);
  await office.start(Math.max(0, Math.round(((kill + 1) * runs) / kills) - office.started.length));
}
await untilDoomed(0);
const struckAt = Date.now();
say(`${fleet.killed} kills, ${office.started.length} runs: coming to rest`);
let restless: Run | undefined;
await waitFor(async () => {
  restless = await office.restless();
  return !restless;
}, 1_000);
await office.dismiss();
await fleet.stop();
// The permits of killed workers lapse.
await sleep(Math.max(0, struckAt + TIMEOUT_MS + SETTLE_MS + LEASE_MS - Date.now()));

say("auditing");
const { createRuntime, openStore } = await load(TODAY);
const formerStore = await openStore(await formerPrimary.revive(), { readOnly: true });
const formerRuntime = await createRuntime({ store: formerStore, onLog: () => {} });
const former = await journalsSince(formerRuntime, formerPrimary.since);
const store = await openStore(database.url);
const runtime = await createRuntime({ store, onLog: () => {} });
const lines = ledger.all();
const { violations, tally: found, margins } = await audit(runtime, office.addresses, lines, former);
const [effects, bills] = [lines.filter((line) => line.effect), billsAt(ledger.path).all()];
violations.push(
  ...passedLimits(effects, bills, terms, margins),
  ...(await Array.fromAsync(leaks(store, effects, bills, margins))),
  ...fleet.faults,
);
for await (const { tenant, parent, updatedAt } of allRuns(runtime, {}, "summaries")) {
  count("runs, with their children");
  if (tenant !== null || parent) continue;
  count("upgrade: top runs that 0.1.0 began");
  if (updatedAt > upgradedAt) count("upgrade: of those, runs that went on after it");
}
for (const each of [formerRuntime, formerStore, runtime, store, database]) await each.close();

for (const [what, times] of found) count(what, times);
for (const { point, holding } of deathsAt(ledger.path).all()) {
  count(`SIGKILLs ${point}`);
  count("runs that killed workers held", holding);
}
for (const { event, code } of fleet.logged) {
  if (event === "run.claimed") count("claims after a lapsed lease");
  if (code) count(`leases dropped: ${code}`);
}
count("SIGKILLs", fleet.killed);
count("effects in the ledger", effects.length);
count("upgrade: effects of 0.1.0", effects.filter(({ old }) => old).length);

if (restless) {
  const { tenant, id, status, reason, pending } = restless;
  violations.push(`no rest: ${JSON.stringify({ tenant, id, status, reason, pending })}`);
}
if (fleet.killed !== kills) violations.push(`${fleet.killed} workers were killed, and not ${kills}.`);
const mustHappen = [
  "claims after a lapsed lease",
  "upgrade: of those, runs that went on after it",
  "failover: effects whose Intent was lost",
];
for (const what of mustHappen) if (!tally.get(what)) violations.push(`This soak shows too little, with no "${what}".`);
for (const [what, times] of [...tally].sort()) console.log(`${String(times).padStart(7)}  ${what}`);
for (const violation of violations.slice(0, 20)) console.error(violation);
say(`${violations.length} violations`);
process.exitCode = violations.length > 0 ? 1 : 0;
