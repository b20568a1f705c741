import * as fc from "fast-check";
import { createRuntime, memoryStore } from "keelson";
import { manualClock } from "keelson/testing";
import { expect, test } from "vitest";
import { ChainReader } from "../../src/core/state/chain-reader.ts";
import { controlOf } from "../../src/core/state/snapshot.ts";
import { conversationOf, promptStart } from "../../src/core/state/transcript.ts";
import { completePast } from "../../src/runtime/io/load-past.ts";
import { loadRun } from "../../src/runtime/io/load-run.ts";
import { StoreConnection } from "../../src/runtime/io/store-connection.ts";
import { obedientChat, say } from "./kit.ts";

const size = fc.constantFrom(0, 300, 3_000);
const call = fc.oneof(
  fc.tuple(fc.constant("look"), fc.record({ size })),
  fc.tuple(
    fc.constant("pay"),
    fc.record({ order: fc.nat(4), size: fc.constantFrom(0, 300), large: fc.constantFrom(false, false, true) }),
  ),
  fc.tuple(fc.constant("mail"), fc.record({ size, large: fc.constantFrom(false, false, true) })),
);
/** `answer` is what a person does about each request that follows. Undefined leaves it open under the next message. */
const step = fc.record({
  calls: fc.array(call, { minLength: 1, maxLength: 3 }),
  answer: fc.constantFrom("approve", "reject", undefined),
  restart: fc.boolean(),
});
const story = fc.array(step, { minLength: 8, maxLength: 20 });

/** A state that grows, and that would show a change in the order of an outcome's keys. */
const stages = {
  initialize: () => ({ log: [] }),
  reduce: ({ state, outcomes }) => ({
    kind: outcomes.length > 0 ? "continue" : "suspend",
    state: { log: [...state.log, ...outcomes.map((outcome) => JSON.stringify(outcome).slice(0, 200))] },
  }),
};

async function play(steps, snapshotBytes, afterEach = async (_store, _clock) => {}) {
  const clock = manualClock();
  const store = memoryStore({ clock });
  const { agent, prompts, made } = obedientChat({ ...stages, limits: { snapshotBytes, historyBytes: 12_000 } });
  const open = () => createRuntime({ agents: [agent], store, clock });
  let runtime = await open();
  let run = await runtime.run(agent, "Hello.", { id: "r" });
  for (const { calls, answer, restart } of steps) {
    if (restart) runtime = await runtime.close().then(open);
    run = await say(runtime, ...calls);
    await afterEach(store, clock);
    while (answer && run.pending[0]) {
      await runtime[answer]("r", run.pending[0].id);
      run = await runtime.resume("r");
      await afterEach(store, clock);
    }
  }
  expect(await runtime.verify()).toMatchObject({ ok: true });
  await runtime.close();
  return { prompts, made, status: run.status, state: run.state, usage: run.usage };
}

const asJson = (value) => JSON.parse(JSON.stringify(value));
const wakeOf = (run) =>
  asJson([
    controlOf(run),
    run.segment.steps,
    conversationOf(run, promptStart(run)),
    run.transcript.past,
    run.transcript.summarizedWrites,
  ]);

test("a snapshot and its tail always equal the full fold", async () => {
  let skipped = 0;
  const compare = async (store, clock) => {
    const reader = new ChainReader();
    for (const text of (await store.load("r")).commits) reader.read(text);
    const client = new StoreConnection(store, clock, () => {}, 1_000).of(null);
    const control = (await loadRun(client, "r")).run;
    const { run: woken, snapshots } = await loadRun(client, "r", "prompt");
    await completePast(client, woken, snapshots);
    expect(asJson(controlOf(control))).toEqual(asJson(controlOf(reader.run)));
    expect(wakeOf(woken)).toEqual(wakeOf(reader.run));
    if (control.transcript.pastFrom > 0 && woken.transcript.from > 0) skipped++;
  };
  await fc.assert(
    fc.asyncProperty(
      story,
      fc.constantFrom(1, 2_000, 8_000),
      async (steps, every) => void (await play(steps, every, compare)),
    ),
    { seed: 15, numRuns: 8 },
  );
  expect(skipped).toBeGreaterThan(20);
});

test("snapshots change no prompt, write, state or charge", async () => {
  await fc.assert(
    fc.asyncProperty(story, async (steps) => {
      expect(await play(steps, 1)).toEqual(await play(steps, 2 ** 30));
    }),
    { seed: 16, numRuns: 8 },
  );
});
