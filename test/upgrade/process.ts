// One process of some release of Keelson. It does one job, and reports on lines of the form `name <JSON>`.
import { DatabaseSync } from "node:sqlite";
import { setTimeout } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { shop, siteIn } from "./shop.ts";

const { release, job, store, directory } = JSON.parse(process.argv[2]);
const load = (entry) => import(pathToFileURL(`${release.directory}/${entry}.${release.extension}`).href);
const keelson = await load("index");
const { desk, writer, counter, chat } = shop(keelson, await load("testing/index"), directory);
const site = siteIn(directory);

const say = (name, value = null) => console.log(name, JSON.stringify(value));
const open = (agents = [desk, writer], options = {}) =>
  keelson.createRuntime({ agents, store, leaseMs: 1_000, onLog: ({ event, ...rest }) => say(event, rest), ...options });
const outcomeOf = (call) =>
  call.then(
    () => "done",
    ({ message }) => message,
  );
async function until(condition) {
  while (!(await condition())) await setTimeout(10);
}

/** A cancel stays unread only while a worker holds the run. This stands for one that then dies. */
async function cancelUnread(runtime, id) {
  const raw = await keelson.openStore(store);
  const { row } = await raw.claim(id, { leaseMs: 60_000, explicit: false });
  await runtime.cancel(id);
  await raw.renew([row], 0);
  await raw.close();
}

async function tell(runtime, ...calls) {
  await runtime.send("chat", JSON.stringify(calls));
  await runtime.resume("chat");
}

const JOBS = {
  /** Makes each of thirty refunds, and proposes each again. */
  async "make a long chat"() {
    const agent = chat(1);
    await using runtime = await open([agent]);
    await runtime.run(agent, "Hello.", { id: "chat" });
    for (let n = 0; n < 30; n++) await tell(runtime, ["refund", `long ${n}`], ["refund", `long ${n >> 1}`]);
  },

  /** A deploy removes the tool that gave a whole turn's worth of evidence, and older evidence is rerun. */
  async "rerun old evidence"() {
    for (const version of [1, 2]) {
      const agent = chat(version);
      await using runtime = await open([agent]);
      if (version === 1) {
        await runtime.run(agent, "Hello.", { id: "chat" });
        await tell(runtime, ["look", "a"]);
        await tell(runtime, ["glance", "b"], ["glance", "c"]);
      } else await tell(runtime);
    }
  },

  async "import a chat"() {
    const agent = chat(1);
    await using other = await open([agent], { store: keelson.memoryStore() });
    await other.run(agent, "Hello.", { id: "chat" });
    for (const id of ["m1", "m2"]) await other.send("chat", "Hello again.", { id });
    await other.resume("chat");
    await using runtime = await open([agent]);
    await runtime.import(await other.export("chat", { move: true }));
    await runtime.send("chat", "Still here.", { id: "m3" });
    await runtime.resume("chat");
  },

  /** Leaves a run in every status, and two writes in flight for the test to kill it in. */
  async "make runs"() {
    for (const version of [1, 2, 3]) {
      const agent = counter(version);
      await using runtime = await open([agent]);
      await (version === 1 ? runtime.run(agent, "count", { id: "counter" }) : runtime.resume("counter"));
    }
    const runtime = await open();
    const run = (id, options = {}) => runtime.run(desk, id, { id, ...options });
    for (const id of ["small", "failing", "sleepy", "sleepy told", "large", "parent", "bereaved"]) await run(id);
    await runtime.send("sleepy told", "First.", { id: "m1" });
    await runtime.approve("large approved", (await run("large approved")).pending[0].id, { by: "ann" });
    await runtime.reject("large rejected", (await run("large rejected")).pending[0].id, { by: "ann" });
    await runtime.cancel((await run("large cancelled")).id);
    await cancelUnread(runtime, (await run("large cancelling")).id);
    await run("small blocked", { budget: { toolCalls: 0 } });
    await runtime.start(desk, "small ready", { id: "small ready" });
    await runtime.run(writer, "long", { id: "long" });
    await runtime.approve("large moved", (await run("large moved")).pending[0].id, { by: "ann" });
    const exported = await runtime.export("large moved", { move: true });

    void run("slow");
    void run("retried");
    await until(() => site.paid().filter((what) => what.endsWith("held")).length === 2);
    const { runs } = await runtime.list({ limit: 100 });
    const checkpoints = Object.fromEntries(
      await Promise.all(runs.map(async ({ id }) => [id, await runtime.checkpoint(id)])),
    );
    say("made", { runs, checkpoints, exported });
  },

  /** Leaves more than a page of runs with keyed writes, one of them in flight. */
  async "make keyed writes"() {
    const runtime = await open();
    const run = (id) => runtime.run(desk, id, { id });
    for (const id of ["keyed first", "delegated", "keyed damaged"]) await run(id);
    await runtime.approve("keyed large", (await run("keyed large")).pending[0].id, { by: "ann" });
    await runtime.resume("keyed large");
    await Promise.all(Array.from({ length: 110 }, (_, n) => run(`keyed ${n}`)));
    void run("keyed held");
    await until(() => site.paid().includes("keyed held"));
    say("made", await runtime.export("delegated"));
  },

  /** Leaves two runs that each have an approval, then another item, and then a cancel, all unread. */
  async "cancel approved runs"() {
    await using runtime = await open();
    for (const id of ["large 1", "large 2"]) {
      await runtime.approve(id, (await runtime.run(desk, id, { id })).pending[0].id);
      await runtime.extend(id, { budget: { turns: 500 } });
      await cancelUnread(runtime, id);
    }
  },

  /** Works, with a write in flight. Once that has returned, it tries every way to do more. */
  async "work through a migration"() {
    const runtime = await open();
    await runtime.approve("large", (await runtime.run(desk, "large", { id: "large" })).pending[0].id);
    await runtime.run(desk, "large waiting", { id: "large waiting" });
    await runtime.start(desk, "slow", { id: "slow" });
    void runtime.work();
    await until(async () => site.paid().includes("slow held") && (await runtime.get("large")).status === "completed");
    say("working");
    await site.held();
    await runtime.approve("large waiting", (await runtime.get("large waiting")).pending[0].id);
    say("tried", {
      run: await outcomeOf(runtime.run(desk, "small", { id: "small" })),
      resume: await outcomeOf(runtime.resume("large waiting")),
      delete: await outcomeOf(runtime.delete("large")),
      open: await outcomeOf(open()),
    });
  },

  async "start a run"() {
    await using runtime = await open();
    await runtime.approve("large new", (await runtime.run(desk, "large new", { id: "large new" })).pending[0].id);
    say("started", await runtime.export("large new"));
  },

  async work() {
    const runtime = await open();
    say("limits", (await runtime.journal("large old"))[0].limits);
    await runtime.work();
  },

  /** Opens the store once the test lets it, so that several processes can do so at once. */
  async open() {
    say("ready");
    await site.held();
    await (await keelson.openStore(store)).close();
    say("opened");
  },

  async "die before SQLite commits"() {
    const { exec } = DatabaseSync.prototype;
    DatabaseSync.prototype.exec = function (sql) {
      if (sql === "COMMIT") process.kill(process.pid, "SIGKILL");
      exec.call(this, sql);
    };
    await keelson.openStore(store);
  },
};

await JOBS[job]();
