import { setTimeout as sleep } from "node:timers/promises";
import { allow, defineAgent, deny, memoryStore } from "keelson";
import { scriptedModel } from "keelson/testing";
import { expect, test } from "vitest";
import { calls, gate, skippingClock, tool } from "../runtime/kit.ts";
import { onEachDatabase, openRuntime, until } from "../support/runtimes.ts";

function caller(throttle, execute, { effect = "write", each = 1, ...settings } = {}) {
  const proposed = Array.from({ length: each }, (_, n) => ["api", { n }]);
  return defineAgent({
    name: "caller",
    model: scriptedModel(({ turn }) => (turn === 0 ? calls(...proposed) : "Done.")),
    tools: { api: tool(effect, execute, { throttle, ...settings }) },
  });
}

function busyApi() {
  const seen = { now: 0, most: 0, calls: 0 };
  const execute = async () => {
    seen.most = Math.max(seen.most, ++seen.now);
    await sleep(15);
    seen.now--;
    seen.calls++;
  };
  return { seen, execute };
}

onEachDatabase((freshStore) => {
  test("two runtimes together keep to a concurrent throttle, and run waits for its permit", async () => {
    const { seen, execute } = busyApi();
    const agent = caller({ concurrent: 2 }, execute);
    const store = freshStore();
    const runtimes = [await openRuntime({ agents: [agent], store }), await openRuntime({ agents: [agent], store })];
    const runs = await Promise.all(Array.from({ length: 12 }, (_, n) => runtimes[n % 2].run(agent, "task")));
    expect(runs.map(({ status }) => status)).toEqual(runs.map(() => "completed"));
    expect(seen.calls).toBe(12);
    expect(seen.most).toBeLessThanOrEqual(2);
  });
});

test("one turn's reads go out only as fast as the throttle allows", async () => {
  const { seen, execute } = busyApi();
  const agent = caller({ concurrent: 3 }, execute, { effect: "read", each: 10 });
  await (await openRuntime({ agents: [agent] })).run(agent, "task");
  expect(seen).toEqual({ now: 0, most: 3, calls: 10 });
});

test("a throttled call holds no slot, its timeout has not begun, and a worker lets it go and takes it up again", async () => {
  const clock = skippingClock();
  const sent = [];
  const agent = caller({ perMinute: 1, per: "tenant" }, (_, { tenant }) => sent.push(tenant), { timeoutMs: 5_000 });
  const runtime = await openRuntime({ agents: [agent], store: memoryStore({ clock }), clock });
  const [a, b] = [runtime.forTenant("a"), runtime.forTenant("b")];
  await a.run(agent, "task");
  await a.start(agent, "task", { id: "r" });
  void runtime.work({ concurrency: 1 });
  await b.start(agent, "task", { id: "r" });
  await until(async () => (await b.get("r")).status === "completed");
  await until(async () => clock.skip(500) ?? (await a.get("r")).reason?.code === "THROTTLED");
  expect(sent).toEqual(["a", "b"]);
  clock.skip(61_000);
  await until(async () => (await a.get("r")).status === "completed");
  expect(sent).toEqual(["a", "b", "a"]);
});

test("the permit of a call that timed out is kept until that call can no longer land", async () => {
  const clock = skippingClock();
  const hung = gate();
  let started = 0;
  const agent = caller({ concurrent: 1 }, () => (started++ === 0 ? hung.pass() : "ok"), { timeoutMs: 5_000 });
  const runtime = await openRuntime({ agents: [agent], store: memoryStore({ clock }), clock, leaseMs: 600_000 });
  const first = runtime.run(agent, "task");
  await hung.entered;
  clock.skip(6_000);
  expect((await first).status).toBe("uncertain");
  const second = runtime.run(agent, "task");
  await sleep(100);
  expect(started).toBe(1);
  clock.skip(31_000);
  expect((await second).status).toBe("completed");
});

test("a cancel ends the wait for a permit", async () => {
  const agent = caller({ perMinute: 1 }, () => "ok");
  const runtime = await openRuntime({ agents: [agent] });
  await runtime.run(agent, "task");
  const waiting = runtime.run(agent, "task", { id: "r" });
  await until(async () => (await runtime.journal("r").catch(() => [])).some(({ kind }) => kind === "proposal"));
  await runtime.cancel("r");
  expect((await waiting).status).toBe("cancelled");
});

test.each([{}, { concurrent: 0 }, { perMinute: 1.5 }, { concurrent: 1, per: "run" }, { perSecond: 1 }])(
  "the throttle %o is refused",
  (throttle) => {
    expect(() => caller(throttle, () => {})).toThrow("throttle");
  },
);

test("a read that another run has throttled is put to the policy again before it goes", async () => {
  const [held, ruled] = [gate(), gate()];
  const state = { sent: 0, closed: false };
  const agent = defineAgent({
    ...caller(
      { concurrent: 1 },
      async () => {
        state.sent++;
        await held.pass();
      },
      { effect: "read" },
    ),
    policy: {
      version: "1",
      load: () => {
        if (state.sent > 0) void ruled.pass();
        return state.closed;
      },
      authorize: ({ facts }) => (facts ? deny("Closed.") : allow()),
    },
  });
  const runtime = await openRuntime({ agents: [agent], store: memoryStore() });
  const first = runtime.run(agent, "first");
  await held.entered;
  const second = runtime.run(agent, "second");
  await ruled.entered;
  await sleep(30);
  state.closed = true;
  held.open();
  await Promise.all([first, second]);
  expect(state.sent).toBe(1);
});
