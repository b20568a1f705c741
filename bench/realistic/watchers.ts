import assert from "node:assert/strict";
import { once, setMaxListeners } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { createRuntime } from "../../dist/index.js";
import { testPostgres } from "../../test/support/postgres.ts";
import { figure } from "../harness.ts";
import { textOf, toolOf, walker } from "./agents.ts";
import { apart, type Row } from "./row.ts";

const ROUND_TRIP_MS = 20;
const BUSY_RUNS = 64;
const MODEL_MS = 100;
const [SETTLE_MS, TIMED_MS] = [2_000, 6_000];

export const watchers: Row = {
  title: "watchers beside a worker with 64 busy runs, and PostgreSQL 20 ms away",
  usual: 500,
  unit: "watchers",
  async measure(count) {
    const postgres = await testPostgres();
    try {
      const near = postgres.freshUrl();
      await apart(import.meta, fill, near, count);
      using far = await distant(near);
      const { watched, alone } = await apart(import.meta, rates, far.url, count);
      const share = `${figure(watched)} against ${figure(alone)}: ${Math.floor((100 * watched) / alone)}%`;
      return [{ what: "Turns a second", figure: share, target: "at least 90%", met: watched >= 0.9 * alone }];
    } finally {
      await postgres.close();
    }
  },
};

/** A relay on loopback that delays each direction by half the round trip. */
async function distant(location: string) {
  const { hostname, port } = new URL(location);
  const later = (act: () => unknown) => setTimeout(act, ROUND_TRIP_MS / 2);
  const relay = (from: Socket, to: Socket) =>
    from
      .setNoDelay()
      .on("data", (chunk) => later(() => to.write(chunk)))
      .on("close", () => later(() => to.end()))
      .on("error", () => {});
  const server = createServer((client) => {
    const database = connect(Number(port || 5432), hostname);
    relay(client, database);
    relay(database, client);
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  const host = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  return { url: Object.assign(new URL(location), { host }).href, [Symbol.dispose]: () => void server.close() };
}

const step = toolOf("write", () => textOf(1_000));

/** One run for each watcher. The first are left for the worker, and the rest are suspended. */
export async function fill(store: string, count: number): Promise<void> {
  const agent = walker(step);
  await using runtime = await createRuntime({ agents: [agent], store });
  for (let n = 0; n < BUSY_RUNS; n++) await runtime.start(agent, "Infinity", { id: `run-${n}` });
  for (let from = BUSY_RUNS; from < count; from += 200) {
    const ids = Array.from({ length: Math.min(200, count - from) }, (_, n) => `run-${from + n}`);
    await Promise.all(ids.map((id) => runtime.run(agent, "1", { id })));
  }
}

export async function rates(store: string, count: number) {
  let turns = 0;
  const runtime = await createRuntime({ agents: [walker(step, () => sleep(MODEL_MS, turns++))], store });
  void runtime.work();

  async function rate(): Promise<number> {
    await sleep(SETTLE_MS);
    const [from, began] = [turns, performance.now()];
    await sleep(TIMED_MS);
    return (1000 * (turns - from)) / (performance.now() - began);
  }

  const before = await rate();
  const leave = new AbortController();
  setMaxListeners(0, leave.signal);
  const heard = new Uint32Array(count);
  const watching = Array.from(heard, async (_, n) => {
    for await (const _ of runtime.events(`run-${n}`, { signal: leave.signal })) heard[n]++;
  });
  while (heard.includes(0)) await sleep(100);
  await sleep(SETTLE_MS);
  const atFirst = heard.slice(0, BUSY_RUNS);
  const watched = await rate();
  assert.ok(
    atFirst.every((events, n) => (heard[n] as number) > events),
    "A watcher of a busy run heard nothing more.",
  );
  leave.abort();
  await Promise.allSettled(watching);
  return { watched, alone: (before + (await rate())) / 2 };
}
