// Bugs that the simulator found. Each is told as a story, since a seed's history changes whenever the code does.
import { allow, ask, defineAgent, defineTool, deny, memoryStore, RetryLater, type Store } from "keelson";
import { manualClock, scriptedModel } from "keelson/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { restorableStore } from "../../src/stores/memory/index.ts";
import { openRuntime } from "../support/runtimes.ts";

function payer(execute: () => unknown, settings = {}) {
  return defineAgent({
    name: "payer",
    model: scriptedModel([{ calls: [{ tool: "pay" }] }, "Paid."]),
    tools: { pay: defineTool({ description: "Pay", inputSchema: z.object({}), execute }) },
    ...settings,
  });
}

function leadOf(child: ReturnType<typeof payer>) {
  const model = scriptedModel([{ calls: [{ tool: "payer", input: { task: "Pay." } }] }, "Done."]);
  return defineAgent({ name: "lead", model, tools: { payer: child.asTool() } });
}

test("a machine that is suspended while its Intent is acknowledged does not dispatch after the deadline", async () => {
  const awake = manualClock();
  let sleptMs = 0;
  const clock = { ...awake, now: () => awake.now() + sleptMs };
  const store = memoryStore({ clock });
  const append: Store["append"] = async (appends) => {
    const answer = await store.append(appends);
    if (appends[0].commit?.text.includes('"kind":"intent"')) sleptMs = 3_600_000;
    return answer;
  };
  const sentAt: number[] = [];
  const agent = payer(() => sentAt.push(clock.now()));
  const runtime = await openRuntime({ agents: [agent], store: { ...store, append }, clock });

  const { id } = await awake.skipWaits(runtime.run(agent, "Pay."));

  const intents = (await runtime.journal(id)).filter((entry) => entry.kind === "intent");
  expect(sentAt).toHaveLength(1);
  expect(sentAt[0]).toBeGreaterThan(intents[0].deadline);
  expect(sentAt[0]).toBeLessThan(intents.at(-1).deadline);
});

test("an agent without prices goes on after its lost child is resolved", async () => {
  const lead = leadOf(payer(() => "paid", { policy: { version: "1", authorize: () => ask("Sure?") } }));
  const runtime = await openRuntime({ agents: [lead], store: ":memory:" });
  const { id, children } = await runtime.run(lead, "Pay.");
  await runtime.delete(children[0]);

  const { pending } = await runtime.resume(id);
  await runtime.resolve(id, pending[0].id, { happened: true, output: "Paid." });

  const { status, usage } = await runtime.resume(id);
  expect([status, usage.usd]).toEqual(["completed", undefined]);
});

test("a frozen parent that creates its child after another worker has moved on leaves no live orphan", async () => {
  const clock = manualClock();
  const store = memoryStore({ clock });
  const [frozen, thawed] = [Promise.withResolvers<void>(), Promise.withResolvers<void>()];
  const create: Store["create"] = async (runs) => {
    if (runs[0].parent !== null) frozen.resolve();
    if (runs[0].parent !== null) await thawed.promise;
    return store.create(runs);
  };
  let payments = 0;
  const lead = leadOf(payer(() => ++payments));
  // The first worker's clock never moves, so it renews no lease.
  const first = await openRuntime({ agents: [lead], store: { ...store, create }, clock: manualClock() });
  const second = await openRuntime({ agents: [lead], store, clock });
  const stale = first.run(lead, "Pay.", { id: "lead" });
  await frozen.promise;
  await clock.advance(60_000);

  const { status } = await clock.skipWaits(second.resume("lead"));
  thawed.resolve();
  await stale;

  expect({ status, payments }).toEqual({ status: "completed", payments: 1 });
  expect((await second.list({ status: "ready" })).runs.map(({ id }) => id)).toEqual([]);
});

/** A store in which the runs that are in `damaged` read back with their first commit torn. */
function damageable() {
  const [store, damaged] = [memoryStore(), new Set<string>()];
  const load: Store["load"] = async (id, after) => {
    const stored = await store.load(id, after);
    return typeof stored === "string" || !damaged.has(id) || after
      ? stored
      : { ...stored, commits: stored.commits.with(0, "{") };
  };
  return { store: { ...store, load }, damaged };
}

const GATED = { policy: { version: "1", authorize: () => ask("Sure?") } };

test("a quarantined run whose bytes are restored says that it waits for a resume", async () => {
  const [{ store, damaged }, agent] = [damageable(), payer(() => "paid")];
  const runtime = await openRuntime({ agents: [agent], store });
  damaged.add((await runtime.start(agent, "Pay.", { id: "r" })).id);
  await runtime.resume("r");
  damaged.clear();

  expect(await runtime.get("r")).toMatchObject({
    status: "blocked",
    reason: { code: "RUN_RESTORED" },
  });
  expect((await runtime.resume("r")).status).toBe("completed");
});

test("a child that was quarantined after its end tells its parent again once it is restored", async () => {
  const [{ store, damaged }, lead] = [damageable(), leadOf(payer(() => "paid", GATED))];
  const runtime = await openRuntime({ agents: [lead], store });
  const {
    id,
    pending,
    children: [child],
  } = await runtime.run(lead, "Go.");
  await runtime.approve(id, pending[0].id);
  await runtime.resume(child);
  damaged.add(child);
  await runtime.resume(child);
  expect((await runtime.resume(id)).status).toBe("waiting");
  damaged.clear();
  await runtime.resume(child);

  expect((await store.load(id)).row.status).toBe("ready");
});

test("a cancel reaches the children of a run that is damaged just as it is posted", async () => {
  const [{ store, damaged }, lead] = [damageable(), leadOf(payer(() => "paid", GATED))];
  const post: Store["post"] = (id, item) => {
    if (item.key === "cancel") damaged.add("top");
    return store.post(id, item);
  };
  const runtime = await openRuntime({ agents: [lead], store: { ...store, post } });
  const { children } = await runtime.run(lead, "Go.", { id: "top" });
  await runtime.cancel("top");

  expect((await runtime.get(children[0])).status).toBe("cancelled");
});

test("a frozen parent that is cancelled unread leaves no child behind when it thaws", async () => {
  const [{ store, damaged }, lead] = [damageable(), leadOf(payer(() => "paid"))];
  const other = await openRuntime({ store, onLog() {} });
  const create: Store["create"] = async (runs) => {
    if (runs[0].parent === null) return store.create(runs);
    await store.renew([{ id: "top", epoch: 1 }], 0);
    damaged.add("top");
    await other.cancel("top");
    return store.create(runs);
  };
  const frozen = await openRuntime({ agents: [lead], store: { ...store, create }, onLog() {} });
  await frozen.run(lead, "Go.", { id: "top" });

  expect((await other.list()).runs.map(({ id, status }) => [id, status])).toEqual([["top", "cancelled"]]);
});

test.each([
  { operator: "has not confirmed", lossless: false },
  { operator: "has cleared the mark", lossless: true },
])("a request that a restore has lost cannot be approved when the operator $operator", async ({ lossless }) => {
  const [{ store, backUp }, agent] = [restorableStore(), payer(() => "paid", GATED)];
  const before = await openRuntime({ agents: [agent], store });
  await before.start(agent, "Pay.", { id: "r" });
  const putBack = backUp();
  const [lost] = (await before.resume("r")).pending;
  await before.close();
  putBack({ quiet: true });

  const after = await openRuntime({ agents: [agent], store });
  if (lossless) await after.confirmRestore({ by: "operator", lossless });
  expect((await after.resume("r")).pending).toHaveLength(1);
  await expect(after.approve("r", lost.id)).rejects.toMatchObject({ code: "PENDING_NOT_FOUND" });
});

test("a retry's deadline is no earlier than that of the attempt in doubt, which a slow store had put off", async () => {
  const clock = manualClock();
  const store = memoryStore({ clock });
  let slow = true;
  const append: Store["append"] = async (appends) => {
    if (appends[0].commit?.text.includes('"kind":"intent"')) slow = false;
    if (slow) await new Promise<void>((resolve) => clock.after(4_000, resolve));
    return store.append(appends);
  };
  const execute = (_input: unknown, { attempt }: { attempt: number }) =>
    attempt > 1 ? "paid" : Promise.reject(new Error("The connection was reset."));
  const pay = defineTool({ description: "Pay", inputSchema: z.object({}), effect: "idempotent", execute });
  const agent = payer(() => {}, { tools: { pay } });
  const runtime = await openRuntime({ agents: [agent], store: { ...store, append }, clock });

  const { id } = await clock.skipWaits(runtime.run(agent, "Pay."));

  const [first, second] = (await runtime.journal(id)).filter((entry) => entry.kind === "intent");
  expect(second.deadline).toBeGreaterThanOrEqual(first.deadline);
});

test("a policy that sums a turn's calls asks once, though a call that was tried before is denied meanwhile", async () => {
  const clock = manualClock();
  let frozen = false;
  const paid: number[] = [];
  const execute = ({ cents }: { cents: number }) => {
    if (cents === 500) throw new RetryLater({ afterMs: 60_000 });
    return paid.push(cents);
  };
  const authorize = ({ call, earlier, facts }) => {
    if (call.input.cents === 500) return facts.frozen ? deny("Frozen.") : allow();
    return ask(`${earlier.length + 1} payments in one turn`);
  };
  const agent = payer(() => {}, {
    model: scriptedModel([{ calls: [500, 400].map((cents) => ({ tool: "pay", input: { cents } })) }, "Paid."]),
    tools: { pay: defineTool({ description: "Pay", inputSchema: z.object({ cents: z.number() }), execute }) },
    policy: { version: "1", load: () => ({ frozen }), authorize },
  });
  const runtime = await openRuntime({ agents: [agent], store: memoryStore({ clock }), clock });
  const { id, pending } = await runtime.run(agent, "Pay.");
  frozen = true;
  await clock.advance(61_000);

  expect((await runtime.resume(id)).pending.map((each) => each.id)).toEqual([pending[0].id]);
  await runtime.approve(id, pending[0].id);
  expect([(await runtime.resume(id)).status, paid]).toEqual(["completed", [400]]);
});

test("deaths are not in a row if a worker has left the run at rest between them", async () => {
  const clock = manualClock();
  const store = memoryStore({ clock });
  const agent = payer(() => Promise.reject(new Error("The connection was reset.")));
  const runtime = await openRuntime({ agents: [agent], store, clock, onLog() {} });
  const { id } = await runtime.run(agent, "Pay.");

  for (let deaths = 0; deaths < 8; deaths++) {
    await store.claim(id, { leaseMs: 1_000, explicit: false });
    await clock.advance(1_001);
    await runtime.work({ untilIdle: true });
  }

  expect(await runtime.get(id)).toMatchObject({ status: "uncertain", readable: true, pending: [{ tool: "pay" }] });
});

test("a policy is never shown a dropped call in the shape of its tool's old version", async () => {
  const clock = manualClock();
  const store = memoryStore({ clock });
  const shown: unknown[] = [];
  const authorize = ({ earlier }) => {
    shown.push(...earlier.map(({ input }) => input.amount));
    return allow();
  };
  const Amount = z.object({ amount: z.number() });
  async function deploy(pay: object, execute = () => "paid") {
    const agent = payer(() => {}, {
      model: scriptedModel([{ calls: [{ tool: "pay", input: { amount: 5 } }, { tool: "mail" }] }, "Paid."]),
      tools: {
        pay: defineTool({ description: "Pay", inputSchema: Amount, execute, ...pay }),
        mail: defineTool({ description: "Mail", inputSchema: z.object({}), execute: () => "sent" }),
      },
      policy: { version: "1", authorize },
    });
    return { agent, runtime: await openRuntime({ agents: [agent], store, clock }) };
  }
  const dollars = await deploy({}, () => Promise.reject(new Error("The connection was reset.")));
  const { id, pending } = await dollars.runtime.run(dollars.agent, "Pay.");
  await clock.advance(600_000);
  await dollars.runtime.resolve(id, pending[0].id, { happened: false });
  await dollars.runtime.close();
  shown.length = 0;

  const forgetful = await deploy({ version: 2 });
  expect((await forgetful.runtime.resume(id)).reason?.code).toBe("MIGRATION_MISSING");
  await forgetful.runtime.close();
  // A replay compares only the verdicts on tools that have not changed.
  expect(shown).toEqual([]);

  const migrate = ({ amount }) => ({ amount: 100 * amount });
  const cents = await deploy({ version: 2, migrations: { 2: { from: Amount, migrate } } });
  expect((await cents.runtime.resume(id)).status).toBe("completed");
  expect(new Set(shown)).toEqual(new Set([500]));
});

test.each([
  ["its end", "cancelled"],
  ["a wait for room under a quota", "blocked"],
])("deaths before %s do not count against a run afterwards", async (_, status) => {
  const clock = manualClock();
  const store = memoryStore({ clock });
  const agent = payer(() => "paid", { quotas: { calls: { per: "store", max: 1, count: () => 1 } } });
  const runtime = await openRuntime({ agents: [agent], store, clock, onLog() {} });
  await runtime.run(agent, "Use the quota up.");
  const { id } = await runtime.run(agent, "Pay.");

  for (let round = 0; round < 3; round++) {
    for (let deaths = 0; deaths < 4; deaths++) {
      await store.claim(id, { leaseMs: 1_000, explicit: false });
      await clock.advance(1_001);
    }
    if (round === 0 && status === "cancelled") await runtime.cancel(id);
    await runtime.work({ untilIdle: true });
  }

  const code = status === "blocked" ? "QUOTA_EXCEEDED" : "CANCELLED";
  expect(await runtime.get(id)).toMatchObject({ status, readable: true, reason: { code } });
});

test("a process does not believe that a write did not happen while its success is on the way to the store", async () => {
  const clock = manualClock();
  const store = memoryStore({ clock });
  const [stalled, released] = [Promise.withResolvers<void>(), Promise.withResolvers<void>()];
  const append: Store["append"] = async (appends) => {
    if (appends[0].commit?.text.includes('"kind":"observed"')) {
      stalled.resolve();
      await released.promise;
    }
    return store.append(appends);
  };
  let payments = 0;
  const agent = payer(() => ++payments);
  // Its clock never moves, so it renews no lease.
  const slow = await openRuntime({ agents: [agent], store: { ...store, append }, clock: manualClock() });
  const driving = slow.run(agent, "Pay.", { id: "r" });
  await stalled.promise;
  await clock.advance(3_600_000);

  const { pending } = await slow.get("r");
  const code = await slow.resolve("r", pending[0].id, { happened: false }).catch((error) => error.code);
  released.resolve();
  await driving;

  expect([code, payments]).toEqual(["SETTLE_TOO_EARLY", 1]);
});

test.each([
  ["uncertain", "another call", ["ann", "bob"], () => Promise.reject(new Error("The connection was reset."))],
  ["uncertain", "the same call", ["ann", "ann"], () => Promise.reject(new Error("The connection was reset."))],
  ["failed", "another call", ["ann", "bob"], () => new Map()],
])(
  "an answer about a lost attempt that was %s does not settle %s after a restore",
  async (kind, _, payees, execute) => {
    const clock = manualClock();
    const { store, backUp } = restorableStore({ clock });
    const unpaid = [...payees];
    const agent = payer(() => {}, {
      model: scriptedModel(() => ({ calls: [{ tool: "pay", input: { to: unpaid.shift() } }] })),
      tools: { pay: defineTool({ description: "Pay", inputSchema: z.object({ to: z.string() }), execute }) },
    });
    const before = await openRuntime({ agents: [agent], store, clock });
    await before.start(agent, "Pay.", { id: "r" });
    const putBack = backUp();
    const [lost] = (await before.resume("r")).pending;
    await before.close();
    await clock.advance(1_000);
    putBack({ quiet: true });

    const after = await openRuntime({ agents: [agent], store, clock, onLog() {} });
    await after.confirmRestore({ by: "operator", lossless: true });
    expect((await after.resume("r")).pending).toMatchObject([{ kind, input: { to: payees[1] } }]);
    const answer = after.resolve("r", lost.id, { happened: true, output: "Paid." });
    await expect(answer).rejects.toMatchObject({ code: "PENDING_NOT_FOUND" });
  },
);

test.each([
  ["did not happen", "write"],
  ["is still in doubt", "idempotent"],
])("a policy sees a rejected call in its tool's new shape, if its first attempt %s", async (_, effect) => {
  const clock = manualClock();
  const store = memoryStore({ clock });
  const shown: unknown[] = [];
  let sent = false;
  const authorize = ({ call, earlier, facts }) => {
    shown.push(...earlier.map(({ input }) => input.amount));
    return call.tool === "pay" && facts.sent ? ask("Again?") : allow();
  };
  const Amount = z.object({ amount: z.number() });
  async function execute() {
    sent = true;
    throw new Error("The connection was reset.");
  }
  async function deploy(pay: object) {
    const agent = payer(() => {}, {
      model: scriptedModel([{ calls: [{ tool: "pay", input: { amount: 5 } }, { tool: "look" }] }, "Paid."]),
      tools: {
        pay: defineTool({ description: "Pay", inputSchema: Amount, effect, execute, ...pay }),
        look: defineTool({ description: "Look", inputSchema: z.object({}), effect: "read", execute: () => "seen" }),
      },
      policy: { version: "1", load: () => ({ sent }), authorize },
    });
    return { agent, runtime: await openRuntime({ agents: [agent], store, clock }) };
  }
  async function settle(runtime, { status, pending }) {
    if (status !== "uncertain") return;
    await clock.advance(600_000);
    await runtime.resolve("r", pending[0].id, { happened: false });
  }
  const { agent, runtime: dollars } = await deploy({});
  await settle(dollars, await clock.skipWaits(dollars.run(agent, "Pay.", { id: "r" })));
  await dollars.reject("r", (await dollars.resume("r")).pending[0].id);
  await dollars.close();
  shown.length = 0;

  const migrate = ({ amount }) => ({ amount: 100 * amount });
  const { runtime: cents } = await deploy({ version: 2, migrations: { 2: { from: Amount, migrate } } });
  await settle(cents, await cents.resume("r"));
  expect((await cents.resume("r")).status).toBe("completed");
  expect(new Set(shown)).toEqual(new Set([500]));
});
