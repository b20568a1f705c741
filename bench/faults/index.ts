// One refund agent on each runtime, through each fault. See docs/comparison.md.
// node bench/faults/index.ts [runtime...] [fault...] [setup...] runs only those cells.
import { setTimeout as sleep } from "node:timers/promises";
import { hasPostgres, testPostgres } from "../../test/support/postgres.ts";
import { inScratchDirectory, onEmptyDatabase, printTable } from "../harness.ts";
import { expectPeers } from "../peers.ts";
import type { Setup } from "./app.ts";
import { type Database, postgres, restate, sqlite } from "./databases.ts";
import { FAULTS, type Fault } from "./faults.ts";
import { AppProcess } from "./processes.ts";
import { World } from "./world.ts";

const RUNTIMES: Record<string, string> = {
  keelson: "Keelson",
  "keelson-keyless": "Keelson, no `key`",
  langgraph: "LangGraph",
  dbos: "DBOS",
  restate: "Restate",
  openworkflow: "OpenWorkflow",
  "pi-durable": "Pi Durable",
};
const SETUPS: Record<Setup, string> = {
  ignores: "The bank ignores idempotency keys",
  honours: "The bank honours idempotency keys",
  guarded: "The bank ignores keys, and your code guards the payment",
};
/** Most of a trial is a wait for a lease, so many run at once. */
const LANES = 12;
const TRIAL_MS = 400_000;

type Cell = { readonly agent: string; readonly fault: Fault; readonly setup: Setup; text?: string };

const words = process.argv.slice(2);
const names = [RUNTIMES, FAULTS, SETUPS].flatMap(Object.keys);
if (words.some((word) => !names.includes(word))) {
  console.error(`The runtimes, faults and setups are: ${names.join(", ")}.`);
  process.exit(2);
}
function chosen<Name extends string>(all: Record<Name, unknown>): Name[] {
  const keys = Object.keys(all) as Name[];
  return keys.some((key) => words.includes(key)) ? keys.filter((key) => words.includes(key)) : keys;
}

expectPeers();
process.once("SIGINT", () => process.exit(130));
const server = chosen(RUNTIMES).includes("dbos") && hasPostgres() ? await testPostgres() : undefined;
const agents = chosen(RUNTIMES).filter((agent) => server || agent !== "dbos");
const faults = chosen(FAULTS).map((name) => FAULTS[name] as Fault);
const cells = chosen(SETUPS).flatMap((setup) =>
  faults
    .filter(({ setups }) => setups.includes(setup))
    .flatMap((fault) => agents.map((agent): Cell => ({ agent, fault, setup })))
    .filter(({ agent }) => agent !== "keelson-keyless" || setup === "ignores"),
);

async function play(cell: Cell, database: Database): Promise<void> {
  const { agent, fault, setup } = cell;
  const world = new World(setup === "honours");
  const settings = { agent, setup, world: await world.listen(), location: database.location };
  const apps: AppProcess[] = [];
  async function launch(name = "first"): Promise<AppProcess> {
    const app = new AppProcess({ ...settings, name });
    apps.push(app);
    await app.ready;
    return app;
  }
  try {
    const late = sleep(TRIAL_MS, undefined, { ref: false }).then(() => Promise.reject(new Error("It did not end.")));
    const ending = await Promise.race([fault.play({ world, database, launch }), late]);
    const count = fault.count?.(world) ?? world.ledger.length;
    const note = ending !== "completed" ? `, ${ending}` : world.modelSawError ? ", model told" : "";
    cell.text = `${count}${count > fault.most ? "†" : ""}${note}`;
  } catch (error) {
    // This is a fault of the benchmark until shown otherwise, and is not held against the runtime.
    cell.text = "no result";
    console.error(error);
    process.exitCode = 1;
  } finally {
    await Promise.all(apps.map((app) => app.kill()));
    await database.close?.();
    world.close();
  }
  console.error(`${RUNTIMES[agent]}, ${setup}, ${fault.title}: ${cell.text}`);
}

const trial = (cell: Cell): Promise<void> =>
  inScratchDirectory(async (directory) => {
    if (cell.agent === "dbos") return onEmptyDatabase(server, (url) => play(cell, postgres(directory, url)));
    return play(cell, cell.agent === "restate" ? await restate(directory) : sqlite(directory));
  });

// The crash loops wait longest, so they go first.
const queue = cells
  .filter(({ agent, fault }) => agent !== fault.except)
  .toSorted((a, b) => Number(b.fault === FAULTS.budget) - Number(a.fault === FAULTS.budget))
  .values();
try {
  await Promise.all(
    Array.from({ length: LANES }, async () => {
      for (const cell of queue) await trial(cell);
    }),
  );
} finally {
  await server?.close();
}

console.log("Payments made, then how the run ended if it did not simply complete. † Too many: left to your code.");
for (const [setup, shown] of Map.groupBy(cells, (cell) => cell.setup)) {
  const rows = [...Map.groupBy(shown, ({ fault }) => fault.title)];
  printTable(
    SETUPS[setup],
    ["Fault", ...new Set(shown.map(({ agent }) => RUNTIMES[agent] as string))],
    rows.map(([title, row]) => [title, ...row.map(({ text }) => text ?? "not run")]),
  );
}
