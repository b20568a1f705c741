// Keelson beside its peers: turns a second, and the time to resume.
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { hasPostgres, type TestPostgres, testPostgres } from "../test/support/postgres.ts";
import { chartOf } from "./chart.ts";
import { figure, inFreshProcess, median, onEmptyDatabase, printTable, spread } from "./harness.ts";
import type { Shape, Trial } from "./trial.ts";

type Entrant = { readonly name: string; readonly subject: string; readonly database: string };

const OWN = {
  keelson: "Keelson",
  guarded: "Keelson, policy and reducer",
  keyed: "Keelson, keyed, quota, keys",
  floor: "Floor",
};
const ENTRANTS: readonly Entrant[] = Object.entries({
  SQLite: { ...OWN, openworkflow: "OpenWorkflow", langgraph: "LangGraph", "pi-durable": "Pi Durable" },
  PostgreSQL: { ...OWN, langgraph: "LangGraph", dbos: "DBOS", restate: "Restate (own server)" },
}).flatMap(([database, names]) => Object.entries(names).map(([subject, name]) => ({ name, subject, database })));

const SHAPES: readonly Shape[] = [
  { runs: 1, turns: 200, cold: true },
  { runs: 1, turns: 200 },
  { runs: 100, turns: 20 },
];

const installed = existsSync(join(import.meta.dirname, "node_modules"));
const INSTALL = "Install them with: npm ci --prefix bench";

export function expectPeers(): void {
  if (!installed) throw new Error(`The peers are missing. ${INSTALL}`);
}

/** Takes every entrant's samples in interleaved rounds, so that a busy minute falls on all of them. */
async function compete<T>(
  subjects: readonly string[] | undefined,
  rounds: number,
  sample: (entrant: Entrant, server: TestPostgres | undefined) => Promise<T>,
): Promise<[Entrant, T[]][]> {
  if (!installed) console.log(`\nThe peers are left out. ${INSTALL}`);
  const server = hasPostgres() ? await testPostgres() : undefined;
  const results = ENTRANTS.filter(
    ({ subject }) => (subjects?.includes(subject) ?? true) && (installed || subject in OWN),
  )
    .filter(({ database }) => server || database === "SQLite")
    .map((entrant): [Entrant, T[]] => [entrant, []]);
  try {
    for (let round = 1; round <= rounds; round++) {
      console.error(`round ${round} of ${rounds}`);
      // Each round begins with another entrant.
      const first = Math.floor(((round - 1) * results.length) / rounds);
      for (const [entrant, samples] of [...results.slice(first), ...results.slice(0, first)]) {
        samples.push(
          await sample(entrant, entrant.database === "SQLite" || entrant.subject === "restate" ? undefined : server),
        );
      }
    }
  } finally {
    await server?.close();
  }
  return results;
}

export const trial = <T = number>(settings: Trial): Promise<T> => inFreshProcess("trial.ts", settings);

/** How each entrant stands to Keelson on the same database. */
function ratios(results: [Entrant, number[]][], of: (keelson: number, other: number) => number): string[] {
  return results.map(([{ subject, database }, samples]) => {
    const keelson = results.find(([other]) => other.subject === "keelson" && other.database === database);
    return subject === "keelson" || !keelson ? "" : `${figure(of(median(keelson[1]), median(samples)))}x`;
  });
}

export async function rates(rounds: number, subjects: string[] | undefined, chart: string | undefined): Promise<void> {
  const results = await compete(subjects, rounds, ({ subject }, server) =>
    onEmptyDatabase(server, (location) => trial<number[]>({ kind: "rate", subject, location, shapes: SHAPES })),
  );
  const byShape = SHAPES.map((_, at) =>
    results.map(([entrant, samples]): [Entrant, number[]] => [entrant, samples.map((each) => each[at] as number)]),
  );
  const columns = byShape.flatMap((shape) => [
    shape.map(([, samples]) => spread(samples)),
    ratios(shape, (keelson, other) => keelson / other),
  ]);
  const titles = SHAPES.map(
    ({ runs, turns, cold }) => `${runs} run${runs > 1 ? "s" : ""} of ${turns} turns${cold ? ", barely warm" : ""}`,
  );
  printTable(
    "Turns a second",
    ["Database", "Runtime", ...titles.flatMap((title) => [title, "Keelson's ratio"])],
    results.map(([{ database, name }], row) => [database, name, ...columns.map((column) => column[row] as string)]),
  );
  if (!chart) return;
  const panels = byShape.map((shape, at) => ({
    title: `Turns a second, ${titles[at]}`,
    bars: shape
      .filter(([{ subject }]) => subject !== "floor")
      .map(([entrant, samples]) => ({ ...entrant, value: median(samples) })),
  }));
  writeFileSync(chart, chartOf(panels.filter((_, at) => !SHAPES[at]?.cold)));
}

export async function resuming(rounds: number, subjects: string[] | undefined): Promise<void> {
  const able = ["keelson", "floor", "langgraph", "dbos"].filter((subject) => subjects?.includes(subject) ?? true);
  const results = await compete(able, rounds, ({ subject }, server) =>
    onEmptyDatabase(server, async (location) => {
      await trial({ kind: "kill", subject, location, turns: 1_000 });
      // Keelson's lease on the killed run has to lapse.
      await new Promise((resolve) => setTimeout(resolve, 1_000));
      return trial({ kind: "resume", subject, location, turns: 1_000 });
    }),
  );
  const faster = ratios(results, (keelson, other) => other / keelson);
  printTable(
    "Resuming at turn 1,000 after a SIGKILL",
    ["Database", "Runtime", "Milliseconds to the next model call", "Keelson's ratio"],
    results.map(([{ database, name }, samples], row) => [database, name, spread(samples), faster[row] as string]),
  );
}
