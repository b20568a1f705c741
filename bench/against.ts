// The CPU time of a plain turn in several built checkouts, each against the first: node bench/against.ts ../before .
import { type ChildProcess, fork } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { startPostgres } from "../test/support/postgres.ts";
import { median } from "./harness.ts";
import type { Shape } from "./trial.ts";
import type { Subject } from "./workload.ts";

const MANY: Shape = { runs: 100, turns: 20 };
const ONE: Shape = { runs: 1, turns: 100 };
const WARM_UPS = 2;
const ROUNDS = 15;

/** In a process for each checkout. It answers each shape with the microseconds that it took. */
async function serve(checkout: string, location: string): Promise<void> {
  const { open } = await import(resolve(checkout, "bench/subjects/keelson.ts"));
  const subject: Subject = await open({ location, recovering: false, onWrite() {}, onModel() {} });
  let started = 0;
  process.on("message", async ({ runs, turns }: Shape) => {
    const before = process.cpuUsage();
    await Promise.all(Array.from({ length: runs }, () => subject.run(`run-${started++}`, turns)));
    const { user, system } = process.cpuUsage(before);
    process.send?.(user + system);
  });
  process.on("disconnect", () => process.exit());
  process.send?.(0);
}

/** Linux only. A process that has ended counts nothing. */
function microsecondsOf(pid: number): number {
  try {
    return Number.parseInt(readFileSync(`/proc/${pid}/schedstat`, "utf8"), 10) / 1000;
  } catch {
    return 0;
  }
}

async function compare(name: string, checkouts: string[], location: () => string, serverPids: () => Promise<number[]>) {
  async function perTurn(child: ChildProcess, shape: Shape): Promise<number> {
    const before = new Map((await serverPids()).map((pid) => [pid, microsecondsOf(pid)]));
    child.send(shape);
    let [total] = await once(child, "message");
    for (const pid of await serverPids()) total += Math.max(0, microsecondsOf(pid) - (before.get(pid) ?? 0));
    return total / (shape.runs * shape.turns);
  }
  const children = checkouts.map((checkout) => fork(import.meta.filename, [checkout, location()]));
  await Promise.all(children.map((child) => once(child, "message")));
  for (const shape of [MANY, ONE]) {
    const sides = children.map((child) => ({ child, samples: [] as number[] }));
    for (let round = -WARM_UPS; round < ROUNDS; round++) {
      for (const { child, samples } of round % 2 ? sides.toReversed() : sides) {
        const spent = await perTurn(child, shape);
        if (round >= 0) samples.push(spent);
      }
    }
    for (const [at, { samples }] of sides.entries()) {
      const ratios = samples.map((spent, round) => spent / (sides[0]?.samples[round] ?? Number.NaN));
      const [mid, low, high] = [median(ratios), Math.min(...ratios), Math.max(...ratios)].map((r) => r.toFixed(2));
      const what = `${name}, ${shape.runs} of ${shape.turns} turns, ${checkouts[at]}`;
      console.log(`${what}: ${Math.round(median(samples))} µs, ${mid}x (${low} to ${high})`);
    }
  }
  for (const child of children) child.disconnect();
}

const given = process.argv.slice(2);
if (process.send) await serve(...(given as [string, string]));
else {
  const home = mkdtempSync(join(tmpdir(), "keelson-against-"));
  const postgres = await startPostgres();
  try {
    const pids = async () => (await postgres.query("SELECT pid FROM pg_stat_activity")).map(({ pid }) => pid);
    await compare("PostgreSQL", given, postgres.freshUrl, pids);
    const path = () => join(mkdtempSync(join(home, "store-")), "runs.db");
    await compare("SQLite", given, path, async () => []);
  } finally {
    await postgres.close();
    rmSync(home, { recursive: true, force: true });
  }
}
