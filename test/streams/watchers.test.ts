// What watchers cost: counted in reads, bytes and timers.
import { defineAgent, KeelsonError, memoryStore } from "keelson";
import { manualClock, scriptedModel } from "keelson/testing";
import { expect, test } from "vitest";
import { Inbox } from "../../src/console/inbox.ts";
import { openRuntime } from "../support/runtimes.ts";
import { refund, shop } from "./support.ts";

const chat = (reply = "Hello.") =>
  defineAgent({ name: "chat", model: scriptedModel(() => reply), conversational: true });

/** `here` reaches the store through a meter, and `elsewhere` stands for another process. */
async function metered(agent) {
  const clock = manualClock();
  const store = memoryStore({ clock });
  const used = { loads: 0, bytes: 0, atOnce: 0, mostAtOnce: 0, polls: 0, timers: 0, down: false };
  const meters = {
    async load(...args) {
      used.loads++;
      used.mostAtOnce = Math.max(used.mostAtOnce, ++used.atOnce);
      const stored = await store.load(...args);
      used.atOnce--;
      used.bytes += (stored.commits ?? []).join("").length;
      return stored;
    },
    async heads(ids) {
      used.polls++;
      if (used.down) throw new KeelsonError("STORE_UNAVAILABLE", "down");
      return store.heads(ids);
    },
  };
  const after = (...args) => {
    used.timers++;
    return clock.after(...args);
  };
  const through = new Proxy(store, { get: (target, key) => meters[key] ?? target[key] });
  const here = await openRuntime({ agents: [agent], store: through, clock: { ...clock, after } });
  const elsewhere = await openRuntime({ agents: [agent], store, clock });
  const reset = () => Object.assign(used, { loads: 0, bytes: 0, polls: 0, timers: 0 });
  return { clock, used, reset, here, elsewhere };
}

function watch(runtime, id, options) {
  const heard = [];
  const ended = (async () => {
    for await (const event of runtime.events(id, options)) if (event.kind !== "delta") heard.push(event);
  })();
  ended.catch(() => {});
  return { heard, ended };
}

const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const journalOf = async (runtime, runId) => (await runtime.journal(runId)).map((entry) => ({ ...entry, runId }));

async function say(runtime, id, count = 1) {
  for (let said = 0; said < count; said++) {
    await runtime.send(id, "more");
    await runtime.resume(id);
  }
}

test("watchers of many runs catch up a few at a time, and then share each poll and its timer", async () => {
  const agent = chat();
  const { clock, used, reset, here, elsewhere } = await metered(agent);
  await Promise.all(times(40, (n) => elsewhere.run(agent, "hi", { id: `r${n}` })));
  const watchers = times(400, (n) => watch(here, `r${n % 40}`));
  await clock.settle();
  expect(used.loads).toBe(40);
  expect(used.mostAtOnce).toBeLessThanOrEqual(3);

  reset();
  await clock.advance(1_000, { stepMs: 100 });
  expect(used).toMatchObject({ loads: 0, polls: 10, timers: 11 });

  await say(elsewhere, "r7");
  await clock.advance(500, { stepMs: 100 });
  expect(used.loads).toBe(1);
  for (const n of [7, 8, 367]) expect(watchers[n].heard).toEqual(await journalOf(elsewhere, `r${n % 40}`));
});

test("a commit made here reaches its watchers with no read, and they follow the run when it moves away", async () => {
  const agent = chat();
  const { clock, used, reset, here, elsewhere } = await metered(agent);
  for (const id of ["alone", "watched"]) await here.run(agent, "hi", { id });
  const watchers = times(200, () => watch(here, "watched"));
  await clock.settle();
  const loadsOf = async (id) => {
    reset();
    await say(here, id, 3);
    await clock.settle();
    return used.loads;
  };
  expect(await loadsOf("watched")).toBe(await loadsOf("alone"));
  expect(watchers[199].heard).toEqual(await journalOf(elsewhere, "watched"));

  await say(elsewhere, "watched");
  await say(here, "watched");
  await say(elsewhere, "watched");
  await clock.advance(500, { stepMs: 100 });
  expect(watchers[199].heard).toEqual(await journalOf(elsewhere, "watched"));
});

test.each([
  ["falls far behind", "x".repeat(300_000), 0],
  ["takes nothing for a minute", "Hello.", 60_000],
])("a watcher that %s holds up nobody, and later reads what was not kept for it", async (_, reply, ms) => {
  const agent = chat(reply);
  const { clock, used, reset, here, elsewhere } = await metered(agent);
  await here.run(agent, "hi", { id: "r", budget: { tokens: 1e9 } });
  const [slow, quick] = [here.events("r", { until: "rest" }), watch(here, "r")];
  const first = (await slow.next()).value;
  await say(here, "r", 5);
  await clock.advance(ms, { stepMs: 1_000 });
  const all = await journalOf(elsewhere, "r");
  expect(quick.heard).toEqual(all);
  reset();
  expect([first, ...(await Array.fromAsync(slow))]).toEqual(all);
  expect(used.loads).toBeGreaterThan(0);
});

test("a watcher reads a long run only as fast as it takes events, and from a snapshot if it begins near the end", async () => {
  const agent = chat("x".repeat(100_000));
  const { used, reset, here, elsewhere } = await metered(agent);
  await elsewhere.run(agent, "hi", { id: "r", budget: { tokens: 1e9 } });
  await say(elsewhere, "r", 24);
  const all = await journalOf(elsewhere, "r");
  const from = (after) => Array.fromAsync(here.events("r", { after, until: "rest" }));
  expect(await from(0)).toEqual(all);
  const whole = used.bytes;

  for (const after of [all.length + 5, all.length, all.length - 1, all.length - 6]) {
    reset();
    expect(await from(after)).toEqual(all.slice(after));
    expect(used.bytes).toBeLessThan(whole / 3);
  }
  reset();
  await here.events("r").next();
  expect(used.bytes).toBeLessThan(whole / 2);
});

test("a new watcher believes nothing that an older one has seen", async () => {
  const agent = chat();
  const { clock, here, elsewhere } = await metered(agent);
  await elsewhere.run(agent, "hi", { id: "r" });
  await here.events("r").next();
  await say(elsewhere, "r");
  expect(await Array.fromAsync(here.events("r", { until: "rest" }))).toEqual(await journalOf(elsewhere, "r"));

  await elsewhere.cancel("r");
  await elsewhere.delete("r");
  const late = watch(here, "r");
  await clock.settle();
  await expect(late.ended).rejects.toMatchObject({ code: "RUN_DELETED" });
  expect(late.heard).toEqual([]);
});

test("a bad id fails only its own watcher, and a lasting outage fails them all", async () => {
  const agent = chat();
  const { clock, used, here, elsewhere } = await metered(agent);
  await elsewhere.run(agent, "hi", { id: "r" });
  const [good, ...bad] = ["r", "nobody", "a\u0000b", 7].map((id) => watch(here, id));
  for (const { ended } of bad) await expect(ended).rejects.toMatchObject({ code: "RUN_NOT_FOUND" });
  used.down = true;
  await expect(clock.skipWaits(good.ended)).rejects.toMatchObject({ code: "STORE_UNAVAILABLE" });
});

test("an open inbox reads a run again only when it has changed, by an unread answer too", async () => {
  const { agent } = shop(scriptedModel([refund(200, 300), "Done."]));
  const { clock, used, reset, here, elsewhere } = await metered(agent);
  const runs = await Promise.all(times(3, () => elsewhere.run(agent, "go")));
  const inbox = new Inbox();
  const { items } = await inbox.page(here, "all");
  expect(items).toHaveLength(6);
  reset();
  await clock.advance(3_600_000);
  expect((await inbox.page(here, "all")).items).toEqual(items);
  expect(used.loads).toBe(0);

  await elsewhere.approve(runs[0].id, runs[0].pending[1].id);
  const left = (await inbox.page(here, "all")).items.map(({ pending }) => pending.id);
  expect(left).not.toContain(runs[0].pending[1].id);
  expect(used.loads).toBeLessThanOrEqual(1);
});
