// A wrapped store stands for the faults here, so that every one can be tried. The tests beside this kill real processes.
import { createRuntime, defineAgent, KeelsonError, type Run, type Store } from "keelson";
import { scriptedModel } from "keelson/testing";
import { expect, test } from "vitest";
import { calls, DAY_MS, lapse, skippingClock, storeAt, tool, wrapped } from "../runtime/kit.ts";
import { onEachDatabase } from "../support/runtimes.ts";

/** A store that is `down` goes on refusing commits. After a `blip` it takes the next. */
const FAULTS = {
  "not stored": { stored: false, after: "down" },
  "stored with the acknowledgement lost": { stored: true, after: "down" },
  "dead before it is stored": { stored: false, after: "dead" },
  "dead once it is stored": { stored: true, after: "dead" },
  "not stored, just once": { stored: false, after: "blip" },
  "unacknowledged, just once": { stored: true, after: "blip" },
};
type Fault = { readonly at: number; readonly name: keyof typeof FAULTS };

const COMMITS = 11;
const NEVER = new Promise<never>(() => {});

/** One life of a process, whose commit number `fault.at` meets the fault. */
async function processOn(store: Store, agent, fault?: Fault) {
  const clock = skippingClock();
  const died = Promise.withResolvers();
  const life = { commits: 0, after: "" };
  const committing = (method) => async (batch) => {
    if (life.after === "down") throw new KeelsonError("STORE_FAILED", "The store is down.");
    if (++life.commits !== fault?.at) return store[method](batch);
    const { stored, after } = FAULTS[fault.name];
    if (stored) await store[method](batch);
    life.after = after;
    if (after !== "dead") throw new KeelsonError("STORE_UNAVAILABLE", "The connection was lost.");
    clock.stop();
    died.resolve(undefined);
    return NEVER;
  };
  const faulty = wrapped(store, { create: committing("create"), append: committing("append"), watch: () => () => {} });
  const runtime = await createRuntime({ agents: [agent], store: faulty, clock, leaseMs: DAY_MS, onLog: () => {} });
  const drive = async (id: string) => {
    const driven = runtime.run(agent, "Refund order 7", { id }).catch((error) => {
      expect(error.code).toMatch(/^(COMMIT_FAILED|STORE_UNAVAILABLE)$/);
    });
    return Promise.race([driven, died.promise]);
  };
  return { runtime, life, drive, end: () => (life.after === "dead" ? undefined : runtime.close()) };
}

/** Drives one run to its end through the faults, one to a process. Gives how many commits each process tried. */
async function play(store: Store, id: string, faults: Fault[]) {
  const world = { lookups: 0, refunds: [] };
  const model = scriptedModel([calls("lookup"), calls(["refund", { cents: 500 }]), "Refunded."]);
  const agent = defineAgent({
    name: "desk",
    model,
    tools: {
      lookup: tool("read", () => ++world.lookups && { cents: 500 }),
      refund: tool("write", (_, { idempotencyKey }) => world.refunds.push(idempotencyKey) && { refunded: true }),
    },
    initialize: () => ({ results: 0 }),
    reduce: ({ state, outcomes, text }) =>
      outcomes.length > 0
        ? { kind: "continue", state: { results: state.results + outcomes.filter(({ ok }) => ok).length } }
        : { kind: "complete", result: { text, ...state } },
  });
  // The operator comes after a request could still land, and tells what the ledger shows.
  const dayLater = async (...args) => {
    const stored = await store.load(...args);
    return typeof stored === "string" ? stored : { ...stored, now: stored.now + DAY_MS };
  };
  const operator = await createRuntime({ store: wrapped(store, { load: dayLater }) });

  const tried = [];
  let run: Run | undefined;
  while (run?.status !== "completed" || tried.length < faults.length) {
    expect(tried.length, `${id}: processes`).toBeLessThan(faults.length + 3);
    const { life, drive, end } = await processOn(store, agent, faults[tried.length]);
    const reported = await drive(id);
    await end();
    await lapse(store, id);
    tried.push(life.commits);

    const before = run?.usage ?? {};
    run = await operator.get(id).catch((error) => void expect(error.code).toBe("RUN_NOT_FOUND"));
    if (!run) continue;
    if (reported) expect(run.status, `${id}: what was reported is stored`).toBe(reported.status);
    const floor = { modelCalls: model.callCount, toolCalls: world.lookups + world.refunds.length };
    for (const [key, least] of [...Object.entries(before), ...Object.entries(floor)]) {
      expect(run.usage[key], `${id}: ${key}`).toBeGreaterThanOrEqual(least);
    }
    for (const pending of run.pending) {
      const happened = world.refunds.includes(pending.idempotencyKey);
      await operator.resolve(id, pending.id, happened ? { happened, output: { refunded: true } } : { happened });
    }
  }
  expect(world.refunds, id).toHaveLength(1);
  expect(run.result, id).toEqual({ text: "Refunded.", results: 2 });

  const callsMade = () => model.callCount + world.lookups + world.refunds.length;
  const before = callsMade();
  const last = await processOn(store, agent);
  expect(await last.runtime.resume(id), id).toEqual(run);
  expect([callsMade() - before, last.life.commits], id).toEqual([0, 0]);
  await Promise.all([last.end(), operator.close()]);
  return tried;
}

const upTo = (last: number) => Array.from({ length: last }, (_, index) => index + 1);

onEachDatabase((freshStore) => {
  test("a three-turn, two-tool run with no fault takes the commits that the faults are tried on", async () => {
    expect(await play(await storeAt(freshStore()), "clean", [])).toEqual([COMMITS]);
  });

  test.each(Object.keys(FAULTS))(
    "each commit, and each commit of the recovery, %s: one write, no charge shrinks, no call after the end",
    async (name: Fault["name"]) => {
      const store = await storeAt(freshStore());
      const everyRecovery = async (at: number) => {
        const [, recovery = 0] = await play(store, `at ${at}`, [{ at, name }]);
        for (const again of upTo(recovery)) {
          await play(store, `at ${at}, then at ${again}`, [
            { at, name },
            { at: again, name },
          ]);
        }
        return recovery;
      };
      const recoveries = await Promise.all(upTo(COMMITS).map(everyRecovery));
      // The runtime sends a commit again by itself. Only a failed start goes back to the caller.
      const needed = recoveries.filter((commits) => commits > 0).length;
      expect(needed).toBe(FAULTS[name].after === "blip" ? 1 : COMMITS - Number(FAULTS[name].stored));
    },
    180_000,
  );
});
