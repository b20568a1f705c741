// Epilogues in which a process outlives a lossy failover, so that a request from the lost history reaches the new server.

import { z } from "zod";
import {
  type Agent,
  createRuntime,
  defer,
  defineAgent,
  defineTool,
  RetryLater,
  type Store,
  ToolError,
} from "../../src/index.ts";
import { restorableStore } from "../../src/stores/memory/index.ts";
import { scriptedModel } from "../../src/testing/scripted-model.ts";
import { payer } from "./epilogues.ts";
import { Process } from "./process.ts";
import type { World } from "./world.ts";

function survivor(world: World) {
  const { clock } = new Process(world, "survivor", undefined, true);
  const { store, backUp } = restorableStore({ clock, secret: "simulated" });
  const open = (agent: Agent, methods: Partial<Store> = {}) =>
    createRuntime({ agents: [agent], store: { ...store, ...methods }, clock, onLog() {} });
  return { clock, store, backUp, open };
}

/** While a child is being made, the store loses its Intent or its whole parent. The model then asks for another task. */
export async function tellOfLostParent(world: World, lost: "Intent" | "parent") {
  const { store, backUp, open } = survivor(world);
  const tasks = ["lost", "kept"];
  const clerk = defineAgent({ name: "clerk", model: scriptedModel(["Done."]) });
  const desk = defineAgent({
    name: "desk",
    model: scriptedModel(({ turn }) =>
      turn === 0 ? { calls: [{ tool: "clerk", input: { task: tasks.shift() } }] } : "Done.",
    ),
    tools: { clerk: clerk.asTool() },
  });
  let putBack: ReturnType<typeof backUp> | undefined = backUp();
  const create: Store["create"] = (runs) => {
    if (runs[0].parent === null) return store.create(runs);
    putBack?.({ quiet: true });
    putBack = undefined;
    return store.create(runs);
  };
  await using runtime = await open(desk, { create });
  await runtime.start(desk, "Go.", { id: "r" });
  if (lost === "Intent") putBack = backUp();
  for (let deliveries = 2; deliveries > 0; deliveries--) {
    await runtime.work({ untilIdle: true });
    await world.sleep(10);
    await runtime.start(desk, "Go.", { id: "r" });
  }
  const { runs } = await runtime.list();
  world.record({ kind: "failed over", runs: runs.map(({ task, status }) => `${task} ${status}`).sort() });
}

/** A claim's answer is slow. Meanwhile the store loses a payment and the run, which is started again and reaches the same epoch. */
export async function tellOfLostClaim(world: World) {
  const { store, backUp, open } = survivor(world);
  let [paid, claims] = [0, 0];
  const agent = payer(["same", "same"], () => ++paid);
  const empty = backUp();
  await using other = await open(agent);
  await other.run(agent, "Pay.", { id: "first" });
  await other.start(agent, "Pay.", { id: "r" });
  const claim: Store["claim"] = async (...args) => {
    const answer = await store.claim(...args);
    if (claims++ > 0) return answer;
    empty({ quiet: true });
    await world.sleep(10);
    await other.start(agent, "Pay.", { id: "r" });
    await store.claim("r", { leaseMs: 60_000, explicit: false });
    return answer;
  };
  await using slow = await open(agent, { claim });
  await slow.resume("r");
  world.record({ kind: "survived", lost: "claim", paid });
}

/** A lost attempt did nothing, and word of that is slow. The next has the same number and key, pays, and loses its worker. */
export async function tellOfLostAttempt(world: World) {
  const { store, backUp, open } = survivor(world);
  let [sent, paid] = [0, 0];
  let latePost: (() => Promise<unknown>) | undefined;
  const agent = payer(["same", "same"], () => {
    if (sent++ > 0) return ++paid;
    putBack({ quiet: true });
    throw new RetryLater({ afterMs: 1 });
  });
  await using cutOff = await open(agent, {
    async post(...args) {
      latePost ??= () => store.post(...args);
      return "posted";
    },
    append: (appends) => store.append(appends.map((each) => (paid > 0 ? { ...each, epoch: -1 } : each))),
  });
  await using runtime = await open(agent);
  await runtime.start(agent, "Pay.", { id: "r" });
  const putBack = backUp();
  await cutOff.resume("r");
  await world.sleep(10);
  await runtime.confirmRestore({ runs: ["r"] });
  await cutOff.resume("r");
  await store.renew((await store.list({ limit: 1 })).rows, 0);
  await latePost?.();
  await runtime.resume("r");
  world.record({ kind: "survived", lost: "attempt", paid });
}

/** The store goes back, and the caller's connection with it, while the request travels on. */
function loseOnItsWay(world: World, putBack: (mark: { quiet: boolean }) => void, land: () => unknown): never {
  putBack({ quiet: false });
  world.after(900, undefined, land);
  throw new Error("The connection was reset.");
}

/** A lost payment has no ledger to ask. A person looks at the bank as soon as the request says that they may. */
export async function tellOfLostPayment(world: World, kind: "approval" | "uncertain") {
  const { clock, backUp, open } = survivor(world);
  let [sent, paid] = [0, 0];
  function execute() {
    if (kind === "uncertain" && sent++ === 0) throw new Error("The request was lost.");
    loseOnItsWay(world, putBack, () => paid++);
  }
  const agent = payer(["same", "same"], execute, { timeoutMs: 1_000 });
  await using runtime = await open(agent);
  await runtime.start(agent, "Pay.", { id: "r" });
  const [doubt] = kind === "uncertain" ? (await runtime.resume("r")).pending : [];
  const putBack = backUp();
  await world.sleep(2_000);
  if (doubt) await runtime.resolve("r", doubt.id, { happened: false });
  await runtime.resume("r");
  await world.sleep(5);
  const [request] = (await runtime.resume("r")).pending;
  const restored = request.concerns?.find((each) => each.kind === "restored");
  await world.sleep(Math.max(0, ((restored ?? request).settlesAt ?? 0) - clock.now()));
  world.record({ kind: "looked", at: request.kind, paid });
  await world.sleep(1_000);
}

/** An agent that charges, and tries once more if that is refused. `ledger` has the keys that were charged. */
function charger(ledger: Set<string>, execute: (key: string) => unknown, reachable = () => true) {
  const charge = defineTool({
    description: "Charges",
    inputSchema: z.object({}),
    effect: "idempotent",
    timeoutMs: 1_000,
    reconcile(_input, { idempotencyKey }) {
      if (!reachable()) throw new Error("The ledger is down.");
      return ledger.has(idempotencyKey) ? { happened: true, output: 1 } : { happened: false };
    },
    execute: (_input, { idempotencyKey }) => execute(idempotencyKey),
  });
  const calls = [{ tool: "charge" }];
  const model = scriptedModel([{ calls }, { calls }, "Done."]);
  return defineAgent({ name: "payer", model, tools: { charge }, limits: { settleMs: 1 } });
}

/** A lost request to an idempotent tool is still on its way. The tool refuses the next under that key, and the model tries again. */
export async function tellOfLostCharge(world: World) {
  const { backUp, open } = survivor(world);
  const ledger = new Set<string>();
  let sent = 0;
  const agent = charger(ledger, (key) => {
    if (++sent === 2) throw new ToolError("Declined.");
    if (sent > 2) return ledger.add(key).size;
    return loseOnItsWay(world, putBack, () => ledger.add(key));
  });
  await using runtime = await open(agent);
  await runtime.start(agent, "Pay.", { id: "r" });
  const putBack = backUp();
  for (const ms of [5, 1_100, 0]) {
    await runtime.resume("r");
    await world.sleep(ms);
  }
  world.record({ kind: "survived", lost: "charge", paid: ledger.size });
}

/** The store goes back to a refusal that the ledger has yet to confirm, while a retry that it has lost is on its way. */
export async function tellOfLostRetry(world: World) {
  const { backUp, open } = survivor(world);
  const ledger = new Set<string>();
  let sent = 0;
  function execute(key: string) {
    if (++sent === 1) throw new ToolError("Declined.");
    if (sent > 2) return ledger.add(key).size;
    return loseOnItsWay(world, putBack, () => ledger.add(key));
  }
  const agent = charger(ledger, execute, () => sent > 1);
  await using runtime = await open(agent);
  const [doubt] = (await runtime.run(agent, "Pay.", { id: "r" })).pending;
  const putBack = backUp();
  await world.sleep(2_000);
  await runtime.resolve("r", doubt.id, { happened: false });
  for (const ms of [5, 1_100, 1_100, 0]) {
    await runtime.resume("r");
    await world.sleep(ms);
  }
  world.record({ kind: "survived", lost: "retry", paid: ledger.size });
}

/** A person answers a request that the store has lost. The run has since asked about another payee, at the same place. */
export async function tellOfLostRequest(world: World) {
  const { backUp, open } = survivor(world);
  let paid = 0;
  const agent = payer(["shown", "other"], () => ++paid, { asks: true });
  await using runtime = await open(agent);
  await runtime.start(agent, "Pay.", { id: "r" });
  const putBack = backUp();
  const [lost] = (await runtime.resume("r")).pending;
  putBack({ quiet: true });
  await world.sleep(10);
  await runtime.resume("r");
  await runtime.approve("r", lost.id).catch(() => {});
  await runtime.resume("r");
  world.record({ kind: "lost request", paid });
}

/** The result of a lost read comes late. The run has since begun a read about someone else, at the same place. */
export async function tellOfLostRead(world: World) {
  const { backUp, open } = survivor(world);
  const names = ["lost", "kept"];
  const jobs: { name: string; key: string }[] = [];
  const screen = defineTool({
    description: "Screens",
    effect: "read",
    inputSchema: z.object({ name: z.string() }),
    execute({ name }, { idempotencyKey }) {
      jobs.push({ name, key: idempotencyKey });
      return defer({ timeoutMs: 60_000 });
    },
  });
  const model = scriptedModel(({ turn }) =>
    turn === 0 ? { calls: [{ tool: "screen", input: { name: names.shift() } }] } : "Done.",
  );
  const agent = defineAgent({ name: "screener", model, tools: { screen } });
  await using runtime = await open(agent);
  await runtime.start(agent, "Screen.", { id: "r" });
  const putBack = backUp();
  await runtime.resume("r");
  putBack({ quiet: true });
  await world.sleep(10);
  await runtime.resume("r");
  for (const { name, key } of jobs) await runtime.complete("r", key, { output: name }).catch(() => {});
  await runtime.resume("r");
  const outputs = (await runtime.journal("r")).flatMap((entry) => (entry.kind === "observed" ? [entry.output] : []));
  world.record({ kind: "lost read", outputs });
}
