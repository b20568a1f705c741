import { defineAgent, ToolError } from "keelson";
import { scriptedModel } from "keelson/testing";
import { describe, expect, test, vi } from "vitest";
import { restorableStore } from "../../src/stores/memory/index.ts";
import { codesOf, DAY_MS, gate, wrapped } from "../runtime/kit.ts";
import { openRuntime, until } from "../support/runtimes.ts";
import { byOrder, openShop, refund } from "./shop.ts";

const ledgerOf = (shop) =>
  vi.fn(() => (shop.paid.length > 0 ? { happened: true, output: "found" } : { happened: false }));

test("an uncertain run says when reconcile is asked again, for as long as the tool has one", async () => {
  const shop = await openShop();
  const fail = () => {
    throw new Error("down");
  };
  const deploy = (more) => shop.deploy([refund(), "Done."], { ...byOrder, act: fail, ...more });
  const { runtime, run } = await deploy({ reconcile: fail });
  const first = await run("r");
  expect(first).toMatchObject({
    status: "uncertain",
    reason: { message: expect.stringContaining("asks reconcile again") },
  });
  expect(first.pending[0].reason).toContain("It threw: down. reconcile");
  expect(first.wakeAt).toBeGreaterThan(first.updatedAt);

  shop.clock.skip(DAY_MS);
  await runtime.resume("r");
  expect((await runtime.get("r")).wakeAt).toBeGreaterThan(first.updatedAt + DAY_MS);
  await runtime.close();

  const left = await (await deploy()).runtime.resume("r");
  expect([left.status, left.wakeAt]).toEqual(["uncertain", undefined]);
  expect(left.reason.message).not.toContain("asks reconcile again");
});

describe("a slow bank", () => {
  async function timedOut(options = {}) {
    const [shop, bank] = [await openShop(), gate()];
    const act = async (pay) => {
      if (shop.sent.length === 1) await bank.pass();
      return pay();
    };
    const deploy = () =>
      shop.deploy([refund(), "Done."], { ...byOrder, act, reconcile: ledgerOf(shop) }, { reduce: suspend });
    const desk = await deploy();
    let ended = false;
    const running = desk.runtime.run(desk.agent, "task", { id: "r", ...options }).finally(() => (ended = true));
    await bank.entered;
    await until(() => shop.clock.skip(60_000) ?? ended);
    await running;
    shop.clock.skip(DAY_MS);
    return { shop, bank, deploy, ...desk };
  }
  const suspend = ({ outcomes }) => ({ kind: "suspend", state: outcomes });

  test("is not sent the refund again while this process awaits it, whatever the ledger says", async () => {
    const { shop, bank, runtime } = await timedOut();
    expect([(await runtime.resume("r")).status, shop.sent.length]).toEqual(["uncertain", 1]);
    bank.open();
    await until(async () => (await runtime.resume("r")).status === "suspended");
    expect(shop.paid).toHaveLength(1);
  });

  test("that pays after another process has sent it again is put to a person", async () => {
    const { shop, bank, runtime, deploy } = await timedOut();
    await (await deploy()).runtime.resume("r");
    bank.open();
    const [late] = await until(async () => {
      const { pending } = await runtime.resume("r");
      return pending.length > 0 && pending;
    });
    expect(late).toMatchObject({ kind: "uncertain", late: true, reason: expect.stringContaining("twice") });
    expect(shop.sent).toEqual([shop.sent[0], shop.sent[0]]);

    await expect(runtime.resolve("r", late.id, { happened: false })).rejects.toHaveProperty("code");
    await runtime.resolve("r", late.id, { happened: true });
    expect((await runtime.resume("r")).pending).toEqual([]);
  });

  test("that pays after another run has sent the same write is put to a person", async () => {
    const { shop, bank, deploy } = await timedOut({ budget: { toolCalls: 1 } });
    const { runtime, run } = await deploy();
    expect((await runtime.resume("r")).status).toBe("blocked");
    await run("other");
    bank.open();
    const { pending } = await until(async () => {
      const now = await runtime.resume("r");
      return now.status !== "blocked" && now;
    });
    expect(pending).toMatchObject([{ late: true, reason: expect.stringContaining("twice") }]);
    expect([shop.paid.length, (await runtime.writes({ tool: "refund" })).writes.length]).toEqual([2, 2]);

    await runtime.resolve("r", pending[0].id, { happened: true });
    expect(await runtime.resume("r")).toMatchObject({ status: "suspended", pending: [] });
  });
});

describe("a ToolError from a tool that has a ledger", () => {
  const refusing = (paysFirst) => (pay) => {
    if (paysFirst()) pay();
    throw new ToolError("502 Bad Gateway");
  };

  test.each([
    [true, "ok"],
    [false, "TOOL_REFUSED"],
  ])("is checked at once: paid %s gives %s", async (pays, code) => {
    const shop = await openShop();
    const { run } = await shop.deploy([refund(), "Done."], { act: refusing(() => pays), reconcile: ledgerOf(shop) });
    expect([codesOf(await run()), shop.sent.length]).toEqual([[code], 1]);
  });

  test("goes to a person when the ledger's yes may be about an earlier payment", async () => {
    const shop = await openShop();
    const act = (pay) => (shop.paid.length > 0 ? refusing(() => false)(pay) : pay());
    const { run, approveAll } = await shop.deploy([refund(), "Done."], { ...byOrder, act, reconcile: ledgerOf(shop) });
    await run("first");
    await run();
    expect((await approveAll()).status).toBe("uncertain");
  });
});

test.each([
  [0, "completed", 2],
  [3_600_001, "uncertain", 1],
])("an idempotent call that is lost %i ms after its first attempt ends %s", async (ms, status, attempts) => {
  const shop = await openShop();
  const act = (pay) => {
    if (shop.sent.length > 1) return pay();
    shop.clock.skip(ms);
    throw new Error("socket hang up");
  };
  const { run } = await shop.deploy([refund(), "Done."], { effect: "idempotent", act });
  expect([(await run()).status, shop.sent.length]).toEqual([status, attempts]);
});

test.each(["write", "idempotent"])(
  "a run that starts after a restore does not take another's lost %s for its own",
  async (effect) => {
    const shop = await openShop();
    const { store, backUp } = restorableStore();
    const tools = { refund: shop.refunds({ ...byOrder, effect, reconcile: ledgerOf(shop) }) };
    const [small, large] = [40, 90].map((usd) =>
      defineAgent({ name: `usd-${usd}`, model: scriptedModel([refund("A", usd), "Done."]), tools }),
    );
    const runtime = await openRuntime({ agents: [small, large], store });
    const rollBack = backUp();
    await runtime.run(small, "task");
    rollBack({ quiet: true });
    const { status, pending } = await runtime.run(large, "task");
    expect([status, shop.sent.length]).toEqual(["uncertain", 1]);
    expect(pending[0].reason).toContain("perhaps by another run");
  },
);

test("after a restore, a person's no waits out today's timeout, which a lost attempt may have had", async () => {
  const shop = await openShop();
  const act = () => Promise.reject(new Error("socket hang up"));
  const before = await shop.deploy([refund(), "Done."], { act, timeoutMs: 1_000 });
  const [{ id }] = (await before.run()).pending;
  const { runtime } = await shop.deploy([refund(), "Done."], { act, timeoutMs: 600_000 });
  shop.clock.skip(DAY_MS);
  await shop.store.reportRestore(0);
  shop.clock.skip(300_000);
  await expect(runtime.resolve("r", id, { happened: false })).rejects.toMatchObject({ code: "SETTLE_TOO_EARLY" });
  shop.clock.skip(400_000);
  expect((await runtime.resolve("r", id, { happened: false })).pending).toEqual([]);
});

test.each([
  [1_000, 600_000],
  [600_000, 1_000],
])("after a restore, a request names the later time when a timeout goes from %d to %d ms", async (...timeouts) => {
  const shop = await openShop();
  const { state } = await shop.store.reportRestore(0);
  const [before, after] = timeouts.map((timeoutMs) => () => shop.deploy([refund(), "Done."], { timeoutMs }));
  await (await before()).run();
  const run = await (await after()).runtime.resume("r");
  expect(run.pending[0].concerns).toEqual([
    { kind: "restored", at: state.noticedAt, settlesAt: state.noticedAt + 630_000 },
  ]);
});

test("a ledger's no is not believed if the attempt ended while the ledger was answering", async () => {
  const [shop, bank, ledger] = [await openShop(), gate(), gate()];
  const act = async (pay) => {
    if (shop.sent.length === 1) await bank.pass();
    pay();
    throw new Error("socket hang up");
  };
  const reconcile = vi.fn(ledgerOf(shop));
  const { run, runtime } = await shop.deploy([refund(), "Done."], { act, reconcile });
  let ended = false;
  void run().finally(() => (ended = true));
  await bank.entered;
  await until(() => shop.clock.skip(60_000) ?? ended);

  reconcile.mockImplementationOnce(ledger.pass);
  const resumed = runtime.resume("r");
  await ledger.entered;
  bank.open();
  await until(() => shop.paid.length === 1);
  ledger.open({ happened: false });
  await resumed;
  expect([codesOf(await runtime.resume("r")), shop.paid.length]).toEqual([["ok"], 1]);
});

test("an operator's no is refused while the attempt's late result is on its way to the store", async () => {
  const [shop, bank, network] = [await openShop(), gate(), gate()];
  const tools = { refund: shop.refunds({ act: (pay) => bank.pass().then(pay) }) };
  const agent = defineAgent({ name: "desk", model: scriptedModel([refund(), "Done."]), tools });
  const post = async (id, item) => {
    if (JSON.stringify(item).includes("receipt")) await network.pass();
    return shop.store.post(id, item);
  };
  const runtime = await openRuntime({ agents: [agent], store: wrapped(shop.store, { post }) });
  const running = runtime.run(agent, "task", { id: "r" });
  await bank.entered;
  // Only the store's clock moves, so the lease is lost before the attempt times out.
  shop.clock.skip(DAY_MS);
  const [{ id }] = (await (await openRuntime({ agents: [agent], store: shop.store })).resume("r")).pending;
  bank.open();
  await network.entered;
  const answer = await runtime.resolve("r", id, { happened: false }).catch((error) => error);
  network.open();
  await running;
  expect(answer?.code).toBe("SETTLE_TOO_EARLY");
});
