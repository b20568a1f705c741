// One measurement of Keelson alone on SQLite, in a process of its own. It prints its figures as JSON.
import assert from "node:assert/strict";
import { statSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { createRuntime, defineAgent, openStore, type Store } from "../dist/index.js";
import { plainAgent } from "./subjects/keelson.ts";
import { instantModel } from "./subjects/model.ts";
import type { Job } from "./workload.ts";

export type Probe = { readonly kind: keyof typeof PROBES; readonly location: string; readonly count: number };
export type Figures<K extends Probe["kind"]> = Awaited<ReturnType<(typeof PROBES)[K]>>;

const { kind, location, count }: Probe = JSON.parse(process.argv[2] as string);
const job: Job = { location, recovering: false, onModel() {}, onWrite() {} };
const MB = 1e6;

const PROBES = {
  /** One run of `count` turns. */
  async growth() {
    let calls: number[] = [];
    const agent = plainAgent({ ...job, onModel: () => void calls.push(performance.now()) });
    await using warm = await createRuntime({ agents: [agent], store: `${location}.warm` });
    await warm.run(agent, "2000");
    calls = [];

    await (await openStore(location)).close();
    const emptyBytes = statSync(location).size;
    const store = await openStore(location);
    let flushes = 0;
    const append: Store["append"] = (batch) => {
      flushes += Number(calls.length > 0 && calls.length <= count);
      return store.append(batch);
    };
    const runtime = await createRuntime({ agents: [agent], store: { ...store, append } });
    assert.equal((await runtime.run(agent, String(count))).status, "completed");
    await runtime.close();
    await store.close();
    return {
      bytesPerTurn: (statSync(location).size - emptyBytes) / count,
      flushesPerTurn: flushes / count,
      lastTurnMs: ((calls.at(-1) as number) - (calls.at(-101) as number)) / 100,
    };
  },

  /** `count` runs, all inside their sixth model call at once. */
  async inFlight() {
    const everyone = Promise.withResolvers<void>();
    let arrived = 0;
    const hold = (turn: number): Promise<void> | undefined => {
      if (turn !== 5) return undefined;
      if (++arrived === count) everyone.resolve();
      return everyone.promise;
    };
    const agent = plainAgent(job, instantModel(job, { wait: hold }));
    await using runtime = await createRuntime({ agents: [agent], store: location });
    const runs = await Promise.all(Array.from({ length: count }, async () => (await runtime.run(agent, "6")).status));
    assert.deepEqual(new Set(runs), new Set(["completed"]));
    return { peakMb: (process.resourceUsage().maxRSS * 1024) / MB };
  },

  /** A worker that has taken `count` runs to a suspension, and now idles. */
  async waiting() {
    const agent = defineAgent({ name: "bench", model: instantModel(job), conversational: true });
    await using runtime = await createRuntime({ agents: [agent], store: location });
    void runtime.work();
    for (let n = 0; n < count; n += 500)
      await Promise.all(Array.from({ length: 500 }, () => runtime.start(agent, "0")));
    while ((await runtime.summaries({ status: ["ready", "running"], limit: 1 })).runs.length > 0) await sleep(100);
    globalThis.gc?.();
    await sleep(1_000);
    const before = process.cpuUsage();
    await sleep(3_000);
    const { user, system } = process.cpuUsage(before);
    return { heapMb: process.memoryUsage().heapUsed / MB, cpuPercent: (user + system) / 30_000 };
  },
};

console.log(JSON.stringify(await PROBES[kind]()));
