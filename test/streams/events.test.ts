import { defineAgent, KeelsonError, memoryStore } from "keelson";
import { scriptedModel } from "keelson/testing";
import { expect, test } from "vitest";
import { spawnScript } from "../support/processes.ts";
import { onEachDatabase, openRuntime, until } from "../support/runtimes.ts";
import { refund, shop, typing } from "./support.ts";

function listen(events) {
  const heard = [];
  const ended = (async () => {
    for await (const event of events) heard.push(event);
    return heard;
  })();
  return { heard, ended, text: () => textOf(heard) };
}

const textOf = (events) => events.flatMap(({ kind, text }) => (kind === "delta" ? text : [])).join("");
const stored = (events) => events.filter(({ kind }) => kind !== "delta");

onEachDatabase((freshStore) => {
  test("a reconnect from any position, in another runtime, joins up to the unbroken stream", async () => {
    const store = freshStore();
    const { agent } = shop(typing([{ text: "One moment.", ...refund(1, 200) }, "All done."]));
    const [runtime, other] = [await openRuntime({ agents: [agent], store }), await openRuntime({ store })];
    await runtime.start(agent, "go", { id: "r" });
    const [here, there] = [listen(runtime.events("r")), listen(other.events("r"))];
    await other.approve("r", (await runtime.resume("r")).pending[0].id);
    await runtime.resume("r");

    const unbroken = stored(await here.ended);
    expect(await there.ended).toEqual(unbroken);
    expect(unbroken.map(({ position }) => position)).toEqual(unbroken.map((_, index) => index + 1));
    expect(unbroken).toEqual((await runtime.journal("r")).map((entry) => ({ ...entry, runId: "r" })));
    for (let after = 0; after <= unbroken.length; after++) {
      expect([...unbroken.slice(0, after), ...(await Array.fromAsync(other.events("r", { after })))]).toEqual(unbroken);
    }
  });

  test("text that a killed worker left unfinished is marked as replaced", async () => {
    const store = freshStore();
    const { agent, paid } = shop(typing([refund(1), "A whole thought."]));
    const runtime = await openRuntime({ agents: [agent], store });
    const { child, output, ended } = spawnScript(new URL("stall-mid-reply.ts", import.meta.url), [store]);
    await until(() => output.stdout.includes('"thought "'));
    child.kill("SIGKILL");
    const lines = (await ended).stdout.trim().split("\n");
    const before = lines.map((line) => JSON.parse(line));
    expect(textOf(before)).toBe("Half a thought ");

    const rest = listen(runtime.events("r", { after: before.at(-1).position }));
    await runtime.resume("r");
    const after = await rest.ended;
    expect(after[0]).toMatchObject({ kind: "unanswered", replaced: true });
    expect(after.findLast(({ kind }) => kind === "proposal").text).toBe("A whole thought.");
    expect(stored([...before, ...after])).toEqual(await Array.fromAsync(runtime.events("r")));
    expect(paid).toEqual([]);
  });
});

test("deltas arrive while the model writes, cost no commit, and start over for one who reconnects", async () => {
  const gate = Promise.withResolvers();
  const { agent } = shop(typing(["one two three four"], (word) => word === "three " && gate.promise));
  const runtime = await openRuntime({ agents: [agent] });
  await runtime.start(agent, "go", { id: "r" });
  const first = listen(runtime.events("r"));
  const running = runtime.resume("r");
  await until(() => first.text() === "one two ");
  const { position } = first.heard.at(-1);
  const { checkpoint } = await runtime.get("r");
  const second = listen(runtime.events("r", { after: position }));
  await until(() => second.heard[0]);
  expect(second.heard).toEqual([{ kind: "delta", runId: "r", position, offset: 0, text: "one two " }]);
  gate.resolve();
  await running;

  const heard = await first.ended;
  expect(stored(heard).find((event) => event.position > position).seq).toBe(checkpoint.seq + 1);
  for (const { offset, text } of heard.filter(({ kind }) => kind === "delta")) {
    expect("one two three four".slice(offset, offset + text.length)).toBe(text);
  }
});

test("until: rest waits for every child, and ends though one is only suspended", async () => {
  const gate = Promise.withResolvers();
  const slow = defineAgent({ name: "slow", model: typing(["done"], () => gate.promise) });
  const reduce = ({ state }) => ({ kind: "suspend", state });
  const idle = defineAgent({ name: "idle", model: scriptedModel(["later"]), reduce });
  const calls = ["idle", "slow"].map((tool) => ({ tool, input: { task: "go" } }));
  const tools = { idle: idle.asTool(), slow: slow.asTool() };
  const boss = defineAgent({ name: "boss", model: scriptedModel([{ calls }]), tools });
  const runtime = await openRuntime({ agents: [boss] });
  await runtime.start(boss, "go", { id: "r" });
  const { ended } = listen(runtime.events("r", { until: "rest" }));
  void runtime.work();
  await until(async () => (await runtime.list({ status: "suspended" })).runs[0]);
  gate.resolve();
  await ended;
  const children = (await runtime.summaries({ parent: "r" })).runs;
  expect(children.map(({ status }) => status).sort()).toEqual(["completed", "suspended"]);
});

test("a stream outlasts a short outage of the store", async () => {
  const store = memoryStore();
  let faults = 2;
  const load = (...args) =>
    faults-- > 0 ? Promise.reject(new KeelsonError("STORE_UNAVAILABLE", "down")) : store.load(...args);
  const { agent } = shop(scriptedModel(["done"]));
  await (await openRuntime({ agents: [agent], store })).run(agent, "go", { id: "r" });
  const flaky = new Proxy(store, { get: (target, key) => (key === "load" ? load : target[key]) });
  const events = await Array.fromAsync((await openRuntime({ store: flaky })).events("r"));
  expect(events.at(-1)).toMatchObject({ kind: "transition", next: "complete" });
});

test("a stream ends on its signal or a close, and throws once its run is deleted", async () => {
  const { agent } = shop(scriptedModel([refund(200)]));
  const runtime = await openRuntime({ agents: [agent] });
  const [a, b] = [await runtime.run(agent, "a"), await runtime.run(agent, "b")];
  const stop = new AbortController();
  const streams = [runtime.events(a.id, { signal: stop.signal }), runtime.events(a.id), runtime.events(b.id)].map(
    listen,
  );
  await until(() => streams.every(({ heard }) => heard.at(-1)?.kind === "asked"));
  stop.abort();
  await streams[0].ended;
  await Promise.all([expect(streams[2].ended).rejects.toMatchObject({ code: "RUN_DELETED" }), runtime.delete(b.id)]);
  await runtime.close();
  expect(await streams[1].ended).toEqual(streams[0].heard);
});

test.each([{ after: "3" }, { after: -1 }, { until: "idle" }, { from: 3 }])("events refuses %j", async (options) => {
  const runtime = await openRuntime({});
  expect(() => runtime.events("r", options)).toThrow(expect.objectContaining({ code: "INVALID_ARGUMENT" }));
});

test("messages gives each call as it stands, and a message that waits as queued", async () => {
  const { agent } = shop(scriptedModel([{ text: "Checking.", ...refund(1, 200, 2) }]), { conversational: true });
  const runtime = await openRuntime({ agents: [agent] });
  const { id, pending } = await runtime.run(agent, "refund me");
  await runtime.send(id, "hurry");
  const approval = { id: pending[0].id, reason: "SECRET reason" };
  expect(await runtime.messages(id)).toMatchObject([
    { role: "user", text: "refund me" },
    {
      text: "Checking.",
      calls: [{ status: "ok" }, { status: "approval", pendingId: approval.id, approval }, { status: "proposed" }],
    },
    { role: "user", text: "hurry", queued: true },
  ]);
  await runtime.cancel(id);
  expect((await runtime.messages(id))[1].calls.map(({ status }) => status)).toEqual(["ok", "dropped", "dropped"]);
});
