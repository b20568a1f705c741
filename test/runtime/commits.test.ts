import { CommitError, KeelsonError } from "keelson";
import { describe, expect, test, vi } from "vitest";
import { onEachDatabase, openRuntime, until } from "../support/runtimes.ts";
import { calls, entriesOf, gate, keepingOutcomes, lapse, setUp, skippingClock, storeAt, tool, wrapped } from "./kit.ts";

const holds = (appends, text) => appends.some(({ commit }) => commit?.text.includes(text));
const turnsOf =
  (turns) =>
  ({ turn }) =>
    turn < turns ? calls(["pay", { turn }]) : "Done.";

/** A store whose appends fail from the first one that holds `text`, for `times` tries. */
function failingAt(store, text, { stored = false, times = Infinity }) {
  let failures = 0;
  return wrapped(store, {
    async append(appends) {
      if (!holds(appends, text) || failures++ >= times) return store.append(appends);
      if (stored) await store.append(appends);
      throw new KeelsonError(times === Infinity ? "STORE_FAILED" : "STORE_UNAVAILABLE", "The connection was lost.");
    },
  });
}

describe("flushes", () => {
  async function flushesOf(turns, runs = 1) {
    const store = await storeAt();
    const append = vi.fn((appends) => store.append(appends));
    const config = {
      ...keepingOutcomes,
      tools: { pay: tool("write", () => 1) },
      observe: () => ({}),
      policy: { version: "1", load: () => Math.random(), authorize: () => ({ kind: "allow" }) },
    };
    const { run } = await setUp(turnsOf(turns), config, { store: wrapped(store, { append }) });
    await Promise.all(Array.from({ length: runs }, (_, at) => run({ id: `r${at}` })));
    return append.mock.calls.length;
  }

  test("a turn makes three, whatever stages the agent has", async () => {
    expect((await flushesOf(12)) - (await flushesOf(2))).toBe(10 * 3);
  });

  test("runs share them", async () => {
    expect(await flushesOf(3, 50)).toBeLessThan((50 * (await flushesOf(3))) / 5);
  });
});

test("state and facts are stored only when they change", async () => {
  const { run, runtime } = await setUp(turnsOf(3), {
    tools: { pay: tool("write", () => 1) },
    policy: { version: "1", load: () => ({ fact: "unchanging" }), authorize: () => ({ kind: "allow" }) },
    initialize: () => ({ state: "unchanging" }),
    reduce: ({ state, outcomes }) => ({ kind: outcomes.length > 0 ? "continue" : "complete", state: { ...state } }),
    context: () => ({ token: "secret" }),
  });
  await run();
  expect((await runtime.export("r")).match(/unchanging|secret/g)).toEqual(["unchanging", "unchanging"]);
});

onEachDatabase((freshStore) => {
  test("twice the turns with 40 KiB results take twice the bytes, and little more than the results", async () => {
    const store = await storeAt(freshStore());
    const bytesAfter = async (turns) => {
      const tools = { pay: tool("write", () => "x".repeat(40 * 1024)) };
      const { run } = await setUp(turnsOf(turns), { tools }, { store });
      expect((await run({ id: `r${turns}` })).status).toBe("completed");
      return (await store.load(`r${turns}`)).commits.join("").length;
    };
    const [hundred, twoHundred] = [await bytesAfter(100), await bytesAfter(200)];
    expect(twoHundred / hundred).toBeCloseTo(2, 1);
    expect(twoHundred / 200).toBeLessThan(42 * 1024);
  });

  describe.each([
    ["before it is stored", false],
    ["after it is stored", true],
  ])("when a commit fails %s", (_, stored) => {
    async function failing(text, times?: number) {
      const [store, pay] = [await storeAt(freshStore()), vi.fn(() => "paid")];
      const config = { tools: { pay: tool("write", pay) }, ...keepingOutcomes };
      const faulty = await setUp(turnsOf(1), config, { store: failingAt(store, text, { stored, times }) });
      const recover = async () => {
        await lapse(store);
        return (await openRuntime({ agents: [faulty.agent], store })).resume("r");
      };
      return { ...faulty, pay, recover };
    }

    test("a result's commit is sent again, never the tool's call", async () => {
      const { run, pay, runtime } = await failing('"kind":"observed"', 3);
      expect((await run()).result).toMatchObject([{ output: "paid" }]);
      expect([pay.mock.calls.length, (await entriesOf(runtime, "observed")).length]).toEqual([1, 1]);
    });

    test("a result that the journal never takes reaches the run by its inbox", async () => {
      const { run, pay, recover } = await failing('"kind":"observed"');
      await expect(run()).rejects.toMatchObject({ code: "COMMIT_FAILED", runId: "r" });
      expect((await recover()).result).toMatchObject([{ output: "paid" }]);
      expect(pay).toHaveBeenCalledOnce();
    });

    test("an Intent's tool is not called", async () => {
      const { run, pay, runtime } = await failing('"kind":"intent"');
      await expect(run()).rejects.toMatchObject({ code: "COMMIT_FAILED" });
      expect([pay.mock.calls.length, (await entriesOf(runtime, "intent")).length]).toEqual([0, Number(stored)]);
    });

    test("the last Transition is not reported as a success, and the error carries it and its checkpoint", async () => {
      const { run, runtime, recover, model } = await failing('"next":"complete"');
      const error = await run().catch((thrown) => thrown);
      expect(error).toBeInstanceOf(CommitError);
      expect(error).toMatchObject({
        code: "COMMIT_FAILED",
        outcome: { next: "complete", result: [{ output: "paid" }] },
      });
      const { checkpoint } = await runtime.get("r");
      if (stored) expect(checkpoint).toEqual(error.checkpoint);
      else expect(checkpoint.seq).toBe(error.checkpoint.seq - 1);
      expect((await recover()).result).toEqual(error.outcome.result);
      expect(model.callCount).toBe(2);
    });
  });

  test("one run's failing commit does not fail the others in its group", async () => {
    const store = failingAt(await storeAt(freshStore()), "poison", {});
    const pay = (_, { runId }) => runId;
    const { run } = await setUp(turnsOf(1), { tools: { pay: tool("write", pay) } }, { store });
    const ends = await Promise.allSettled(["a", "poison", "b"].map((id) => run({ id })));
    expect(ends.map(({ value, reason }) => value?.status ?? reason.code)).toEqual([
      "completed",
      "COMMIT_FAILED",
      "completed",
    ]);
  });

  test("a worker that lost its lease mid-write cannot append, and its result still settles the call", async () => {
    const [store, slow] = [await storeAt(freshStore()), gate()];
    const pay = vi.fn(slow.pass);
    const first = await setUp(
      turnsOf(1),
      { tools: { pay: tool("write", pay) }, ...keepingOutcomes },
      { store, leaseMs: 600_000 },
    );
    const running = first.run();
    await slow.entered;
    const second = await openRuntime({ agents: [first.agent], store });
    await lapse(store);
    expect((await second.resume("r")).status).toBe("uncertain");
    slow.open("paid");
    expect((await running).status).toBe("ready");
    expect((await second.resume("r")).result).toMatchObject([{ output: "paid" }]);
    expect([pay.mock.calls.length, first.model.callCount]).toEqual([1, 2]);
  });

  test("resume gives running once it sees the holder's lease renewed", async () => {
    const [store, slow] = [await storeAt(freshStore()), gate()];
    const { run, agent } = await setUp(slow.pass, {}, { store, leaseMs: 300_000 });
    const running = run();
    await slow.entered;
    let resumed = false;
    const resuming = (await openRuntime({ agents: [agent], store })).resume("r").finally(() => {
      resumed = true;
    });
    await until(async () => {
      await store.renew([(await store.load("r")).row], 300_000);
      return resumed;
    });
    expect((await resuming).status).toBe("running");
    slow.open("Done.");
    expect((await running).usage.modelCalls).toBe(1);
  });
});

describe("a worker that is paused between an Intent and its dispatch", () => {
  async function paused(pause) {
    const [clock, pay] = [skippingClock(), vi.fn()];
    const store = await storeAt(undefined, { clock });
    let pauses = 0;
    const append = async (appends) => {
      const answer = await store.append(appends);
      if (holds(appends, '"kind":"intent"') && pauses++ === 0) await pause({ store, clock, agent: desk.agent });
      return answer;
    };
    const options = { store: wrapped(store, { append }), clock, leaseMs: 600_000 };
    const desk = await setUp(turnsOf(1), { tools: { pay: tool("write", pay, { timeoutMs: 3_600_000 }) } }, options);
    return { ...desk, pay };
  }

  test("past the deadline does not send it, and makes a new Intent", async () => {
    const { run, pay, runtime } = await paused(({ clock }) => clock.skip(4_000_000));
    expect((await run()).status).toBe("completed");
    expect(await entriesOf(runtime, "unsent")).toHaveLength(1);
    expect(pay.mock.calls.map(([, { attempt }]) => attempt)).toEqual([2]);
  });

  test("past its lease does not send it, and says so, which settles the call", async () => {
    const { run, pay, runtime } = await paused(async ({ store, clock, agent }) => {
      await lapse(store);
      expect((await (await openRuntime({ agents: [agent], store, clock })).resume("r")).status).toBe("uncertain");
      clock.skip(700_000);
    });
    expect([(await run()).status, pay.mock.calls]).toEqual(["ready", []]);
    expect((await runtime.resume("r")).status).toBe("completed");
    expect(pay).toHaveBeenCalledOnce();
  });
});

test("a resume that waited out a lease leaves the run to newer code that came meanwhile", async () => {
  const store = await storeAt();
  const dead = await setUp(["Done."], {}, { store });
  await dead.runtime.start(dead.agent, "task", { id: "r" });
  await store.claim("r", { leaseMs: 600_000, explicit: false });
  const load = vi.fn((id, after, page) => store.load(id, after, page));
  const older = await openRuntime({ agents: [dead.agent], store: wrapped(store, { load }) });
  const resuming = older.resume("r").catch((error) => error);
  await until(() => load.mock.calls.length > 1);

  const newer = await setUp(["Done."], { version: 2 }, { store, leaseMs: 6_000 });
  await newer.run({ id: "other" });
  await lapse(store);
  expect(await resuming).toMatchObject({ code: "REVISION_SUPERSEDED" });
});
