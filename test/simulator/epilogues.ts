// Epilogues on stores of their own. They draw nothing, so they change no story.

import { z } from "zod";
import {
  createRuntime,
  defineAgent,
  defineTool,
  memoryStore,
  type Runtime,
  type Store,
  type ToolContext,
} from "../../src/index.ts";
import { scriptedModel } from "../../src/testing/scripted-model.ts";
import { Process } from "./process.ts";
import type { World } from "./world.ts";

/** An agent that pays the next of `payees` in each run. */
export function payer(
  payees: string[],
  execute: (input: { to: string }, context: ToolContext) => unknown,
  { asks = false, timeoutMs = 5 } = {},
) {
  const inputSchema = z.object({ to: z.string() });
  const pay = defineTool({ description: "Pays", inputSchema, key: ({ to }) => to, timeoutMs, execute });
  return defineAgent({
    name: "payer",
    model: scriptedModel(({ turn }) =>
      turn === 0 ? { calls: [{ tool: "pay", input: { to: payees.shift() } }] } : "Done.",
    ),
    tools: { pay },
    limits: { settleMs: 1 },
    ...(asks && { policy: { version: "1", authorize: () => ({ kind: "ask", reason: "It moves money." }) } }),
  });
}

/** A true answer is put back after a rollback, when another call stands in its place. Every payment's reply is lost. */
export async function tellOfReplay(world: World, answer: "approval" | "resolution") {
  const { clock } = new Process(world, `${answer} replayer`, undefined, true);
  const [store, rolledBack] = [0, 1].map(() => memoryStore({ clock, secret: "simulated" })) as [Store, Store];
  let [sent, replay] = [0, async (): Promise<unknown> => undefined];
  const lose = () => Promise.reject(new Error(`Reply ${++sent} was lost.`));
  const agent = payer(["first", "second"], lose, { asks: answer === "approval" });
  const open = (on: Store) => createRuntime({ agents: [agent], store: on, clock, onLog() {} });
  const say = (runtime: Runtime, id: string) =>
    answer === "approval" ? runtime.approve("r", id) : runtime.resolve("r", id, { happened: false });
  async function requestOf(runtime: Runtime) {
    const { pending } = await runtime.resume("r");
    await world.sleep(20);
    return pending[0].id;
  }

  await using first = await open({
    ...store,
    create: (runs) => rolledBack.create(runs).then(() => store.create(runs)),
    post(...args) {
      replay = () => rolledBack.post(...args);
      return store.post(...args);
    },
  });
  await first.start(agent, "Pay.", { id: "r" });
  const id = await requestOf(first);
  await say(first, id);

  await using later = await open(rolledBack);
  const next = await requestOf(later);
  if (answer === "approval" && next !== id) throw new Error("The rollback did not bring the request's id back.");
  const before = sent;
  await replay();
  // Whoever was told of the lost attempt may also answer only now.
  if (answer === "resolution") await say(later, id).catch(() => {});
  await later.resume("r");
  const believed = sent > before;
  await say(later, next).catch(() => {});
  await later.resume("r");
  world.record({ kind: "replayed answer", answer, believed, answerable: sent > before });
}

/** A run with no tenant makes a keyed write, or may have. Then a tenant's run proposes the same. */
export async function tellOfFirstTenant(world: World, inDoubt: boolean) {
  const { clock } = new Process(world, "landlord", undefined, true);
  let sent = 0;
  const agent = payer(["same", "same"], async () => (++sent && inDoubt ? Promise.reject(new Error("Lost.")) : {}));
  const store = memoryStore({ clock, secret: "simulated" });
  await using runtime = await createRuntime({ agents: [agent], store, clock, onLog() {} });
  await runtime.run(agent, "Pay.", { id: "r" });
  const { pending } = await runtime.forTenant("acme").run(agent, "Pay.", { id: "r" });
  world.record({ kind: "first tenant", sent, concerns: pending[0]?.concerns?.map(({ kind }) => kind) ?? [] });
}

const PRIORITIES = [0, 2, -1, 5, 1, 3];

/** Runs queue up before a worker comes. There are too few for its eighth pick, which ignores priority. */
export async function tellOfQueue(world: World, concurrency: number) {
  const { clock } = new Process(world, "usher", undefined, true);
  const begun: number[] = [];
  let [busy, mostBusy] = [0, 0];
  const agent = payer(PRIORITIES.map(String), async (_input, { runId }) => {
    begun.push(Number(runId.slice("at".length)));
    mostBusy = Math.max(mostBusy, ++busy);
    await world.sleep(2);
    return busy--;
  });
  const store = memoryStore({ clock, secret: "simulated" });
  await using runtime = await createRuntime({ agents: [agent], store, clock, onLog() {} });
  for (const priority of PRIORITIES) await runtime.start(agent, "Pay.", { id: `at${priority}`, priority });
  await runtime.work({ concurrency, untilIdle: true });
  world.record({ kind: "queue", concurrency, mostBusy, begun });
}

/** A request about cents is held for a message. The tool moves to dollars, and a person lowers the amount before or after that. */
export async function tellOfHeldEdit(world: World, edited: "before" | "after") {
  const { clock } = new Process(world, "editor", undefined, true);
  const store = memoryStore({ clock, secret: "simulated" });
  const inputSchema = z.object({ amount: z.number() });
  // After an early edit, the model proposes the original payment in the new units, and the new policy allows it.
  const lax = (version: number) => edited === "before" && version > 1;
  const pay = (version: number) => ({ tool: "pay", input: { amount: lax(version) ? 5 : 500 } });
  const look = { tool: "look" };
  let paid = 0;
  const deskAt = (version: number) =>
    defineAgent({
      name: "desk",
      model: scriptedModel([{ calls: [pay(1)] }, { calls: [look] }, { calls: [pay(version)] }, "Done."]),
      tools: {
        pay: defineTool({ description: "Pays", inputSchema, version, execute: () => ++paid }),
        look: defineTool({ description: "Looks", inputSchema: z.object({}), effect: "read", execute: () => "seen" }),
      },
      policy: {
        version: "1",
        authorize: ({ call }) =>
          lax(version) && call.tool === "pay" ? { kind: "allow" } : { kind: "ask", reason: "Sure?" },
      },
    });
  const cents = deskAt(1);
  const before = await createRuntime({ agents: [cents], store, clock, onLog() {} });
  const [held] = (await before.run(cents, "Pay.", { id: "r" })).pending;
  await before.send("r", "Look at the order first.");
  await before.resume("r");
  if (edited === "before") await before.approve("r", held.id, { input: { amount: 300 } });
  await before.close();

  await using after = await createRuntime({ agents: [deskAt(2)], store, clock, onLog() {} });
  const { pending } = await after.resume("r");
  if (edited === "after") await after.approve("r", held.id, { input: { amount: 300 } }).catch(() => {});
  for (const { id, tool } of pending) if (tool === "look") await after.approve("r", id);
  const asked = (await after.resume("r")).pending.map(({ input }) => input);
  world.record({ kind: "held edit", paid, asked });
}

/** Other code blocks a run for another reason just before the handler of its first block looks. Then the first comes back. */
export async function tellOfReturningBlock(world: World) {
  const { clock } = new Process(world, "herald", undefined, true);
  const store = memoryStore({ clock, secret: "simulated" });
  const settings = { name: "payer", model: scriptedModel(["Done."]), budget: { tokens: 1 } };
  const [agent, other] = [defineAgent(settings), defineAgent({ ...settings, taskSchema: z.number() })];
  const told: (string | undefined)[] = [];
  const open = (on: Store) =>
    createRuntime({
      agents: [agent],
      store: on,
      clock,
      onLog() {},
      onBlocked: ({ run }) => told.push(run.reason?.code),
    });
  async function blockOtherwise() {
    await using runtime = await createRuntime({ agents: [other], store, clock, onLog() {} });
    await runtime.resume("r");
  }

  let released = false;
  let detour: Promise<void> | undefined;
  const first = await open({
    ...store,
    append(appends) {
      released ||= appends[0].release?.status === "blocked";
      return store.append(appends);
    },
    async load(...args) {
      if (released) detour ??= blockOtherwise();
      await detour;
      return store.load(...args);
    },
  });
  await first.run(agent, "Pay.", { id: "r" });
  await first.close();
  const next = await open(store);
  const { reason } = await next.resume("r");
  await next.close();
  world.record({ kind: "block came back", code: reason?.code, told });
}

/**
 * A run with a write in doubt is quarantined, so another is asked about it. The first is repaired, and sends it again.
 * If the other is "stalled", all that happens while its Intent is on the way to the store.
 */
export async function tellOfRepair(world: World, approved: "before" | "meanwhile" | "stalled") {
  const { clock } = new Process(world, "repairer", undefined, true);
  const store = memoryStore({ clock, secret: "simulated" });
  let [damaged, sent] = [false, 0];
  const agent = payer(
    ["same", "same"],
    async () => {
      if (++sent === 1) throw new Error("The request was lost.");
      if (sent > 2) return {};
      if (approved !== "meanwhile") throw new Error("The reply was lost.");
      await runtime.approve("rival", request.id);
      await runtime.resume("rival");
      return {};
    },
    { timeoutMs: 1_000 },
  );
  async function load(...args: Parameters<Store["load"]>) {
    const stored = await store.load(...args);
    const spoil = damaged && args[0] === "r" && typeof stored !== "string";
    return spoil ? { ...stored, commits: stored.commits.map((text) => `${text} `) } : stored;
  }
  async function repair() {
    damaged = false;
    await runtime.resume("r");
    // If it is still in doubt, it is quarantined a second time.
    damaged = approved !== "meanwhile";
    await runtime.resume("r");
  }
  const append: Store["append"] = async (appends) => {
    if (approved === "stalled" && sent === 1 && appends[0].writes?.some((each) => "takeOver" in each)) await repair();
    return store.append(appends);
  };
  const open = () => createRuntime({ agents: [agent], store: { ...store, load, append }, clock, onLog() {} });
  await using runtime = await open();
  await using other = await open();
  const [doubt] = (await runtime.run(agent, "Pay.", { id: "r" })).pending;
  await world.sleep(1_100);
  await runtime.resolve("r", doubt.id, { happened: false });
  damaged = true;
  await runtime.resume("r");
  const [request] = (await runtime.run(agent, "Pay.", { id: "rival" })).pending;
  if (approved !== "meanwhile") await runtime.approve("rival", request.id);
  if (approved !== "stalled") await repair();
  await other.resume("rival");
  world.record({ kind: "repaired", paid: sent - 1 });
}

/** The answer to a run's start outlasts its lease. It comes while the same process, under the next, is making a child. */
export async function tellOfSlowStart(world: World) {
  const { clock } = new Process(world, "starter", undefined, true);
  const store = memoryStore({ clock, secret: "simulated" });
  const clerk = defineAgent({ name: "clerk", model: scriptedModel(["Done."]) }).asTool();
  const model = scriptedModel([{ calls: [{ tool: "clerk", input: { task: "Go." } }] }, "Done."]);
  const lead = defineAgent({ name: "lead", model, tools: { clerk } });
  const childMade = Promise.withResolvers<void>();
  const create: Store["create"] = async (runs) => {
    const answer = await store.create(runs);
    if (runs[0].parent) childMade.resolve();
    await (runs[0].parent ? world.sleep(10) : childMade.promise);
    return answer;
  };
  const stop = new AbortController();
  await using runtime = await createRuntime({
    agents: [lead],
    store: { ...store, create },
    clock,
    leaseMs: 1_000,
    onLog() {},
  });
  const working = runtime.work({ signal: stop.signal });
  const running = runtime.run(lead, "Go.", { id: "r", signal: stop.signal });
  await world.sleep(5_000);
  world.record({ kind: "slow start", status: (await runtime.get("r")).status });
  stop.abort();
  await Promise.allSettled([working, running]);
}
