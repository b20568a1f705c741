import { expect, test } from "vitest";
import { memoryStore, type Store } from "../../src/index.ts";
import { restorableStore } from "../../src/stores/memory/index.ts";
import { addressOf } from "../../src/util/address.ts";
import { damage } from "../fleet/support.ts";
import { ledgerAt } from "../support/ledger.ts";
import { openRuntime, until } from "../support/runtimes.ts";
import { scratchPath } from "../support/scratch.ts";
import { TODAY } from "../upgrade/releases.ts";
import { audit, journalsSince } from "./audit.ts";
import { leaks, Margins, passedLimits } from "./limits.ts";
import { ATTENDED, answerAll } from "./operator.ts";
import { load, shopAt, UPSERTS_A_MINUTE } from "./shop.ts";

const UNGRANTED = "write without a grant";
const kindsOf = (violations: Iterable<string>) => [...violations].map((violation) => violation.split(":")[0]);

async function shopOn(store: Store | string) {
  const ledger = ledgerAt(scratchPath("ledger"));
  const shop = shopAt(await load(TODAY), { ledger: ledger.path, policy: "1" });
  return { ledger, shop, runtime: await openRuntime({ agents: [shop], store }) };
}

test("the soak's audit passes a true history, and finds each kind of violation", async () => {
  const store = scratchPath();
  const { ledger, shop, runtime } = await shopOn(store);
  await runtime.run(shop, "charge refund upsert coupon wire for A", { id: "done", labels: ATTENDED });
  await runtime.run(shop, "refund for B", { id: "asking" });
  await answerAll(runtime, ledger.path);
  await runtime.resume("done");

  const [charge, approval, refund, upsert, coupon] = ledger.all();
  const found = async (lines, started = ["done", "asking"]) =>
    kindsOf((await audit(runtime, started, lines)).violations);
  const truth = [charge, approval, refund, upsert, coupon];
  const replacing = (line, other) => truth.map((each) => (each === line ? { ...line, ...other } : each));

  expect(await found(truth)).toEqual([]);
  expect(await found([...truth, charge])).toEqual(["repeated write", UNGRANTED]);
  expect(await found([...truth, { ...charge, run: "asking" }])).toEqual(["repeated write", UNGRANTED]);
  expect(await found([...truth, { ...upsert, effect: "another key" }])).toEqual(["repeated write", UNGRANTED]);
  expect(await found(replacing(charge, { grant: "forged" }))).toEqual([UNGRANTED]);
  expect(await found(replacing(approval, { policy: "2" }))).toEqual([UNGRANTED]);
  expect(await found(replacing(coupon, { policy: "2" }))).toEqual([UNGRANTED]);
  expect(await found(truth.slice(1))).toEqual(["missing write"]);
  expect(await found(truth, ["done", "gone"])).toEqual(["lost run"]);

  await runtime.start(shop, "charge for C", { id: "forgotten" });
  await damage(store, "asking");
  expect(await found(truth)).toEqual(["damaged journal", "stuck run"]);
  await runtime.cancel("forgotten");
  expect(await found(truth)).toEqual(["damaged journal", "stuck run"]);
});

test("the soak's audit passes a child that never started only if another took its place and did its work", async () => {
  const store = memoryStore();
  const { ledger, shop, runtime } = await shopOn(store);
  await runtime.start(shop, "ship for A", { id: "parent" });
  // This worker loses the run between the Intent and the making of the child.
  const halted = Promise.withResolvers<void>();
  const create = async () => {
    const { row } = await store.load("parent");
    await store.renew([row], 0);
    await runtime.resume("parent");
    halted.resolve();
    return store.create([]);
  };
  void (await openRuntime({ agents: [shop], store: { ...store, create } })).resume("parent").catch(() => {});
  await halted.promise;
  await until(async () => (await runtime.resume("parent")).status === "completed");

  const found = async (lines, seen = runtime) => kindsOf((await audit(seen, ["parent"], lines)).violations).sort();
  const [other, unstarted] = (await store.list({ parent: "parent", limit: 9 })).rows;
  expect([other.status, unstarted.status]).toEqual(["completed", "cancelled"]);
  expect(await found(ledger.all())).toEqual([]);
  // As if the parent had taken the first child for the real one.
  const journal = async (id) => (await runtime.journal(id)).filter(({ child }) => child?.id !== other.id);
  expect(await found(ledger.all(), { ...runtime, journal })).toEqual(["missing child"]);
  await store.erase(other.id);
  expect(await found([])).toEqual(["missing child", "missing write", "missing write"]);
});

test("the soak's audit passes an effect whose Intent was lost only if the former primary has that Intent", async () => {
  const { store, backUp } = restorableStore();
  const { ledger, shop, runtime } = await shopOn(store);
  await runtime.start(shop, "email for A", { id: "mail" });
  const restore = backUp();
  await runtime.resume("mail");
  const former = await journalsSince(runtime, 0);
  await runtime.close();
  restore({ quiet: true });
  const promoted = await openRuntime({ agents: [shop], store });
  await promoted.resume("mail");

  const found = async (lines, journals?) => kindsOf((await audit(promoted, ["mail"], lines, journals)).violations);
  const [email] = ledger.all();
  expect(await found([email], former)).toEqual([]);
  expect(await found([email])).toEqual([UNGRANTED]);
  expect(await found([email, email], former)).toEqual(["repeated write", UNGRANTED]);
});

test("the soak's audit finds a passed quota or throttle, and a leaked amount", async () => {
  const effects = (tool: string, length: number) =>
    Array.from({ length }, () => ({ run: addressOf("acme", "a"), tool, grant: "g", from: 0, at: 1 }));
  const margins = new Margins();
  const passed = (lines, bills = []) => kindsOf(passedLimits(lines, bills, { refunds: 200, tokens: 10 }, margins));
  const leaked = async (lines) => kindsOf(await Array.fromAsync(leaks(memoryStore(), lines, [], margins)));
  const [within, over] = [0, 1].map((more) => [
    ...effects("charge", 3 + more),
    ...effects("upsert", UPSERTS_A_MINUTE + more),
  ]);

  expect(passed([...effects("refund", 2), ...within])).toEqual([]);
  expect(passed(effects("refund", 3), [{ tenant: "acme", tokens: 11 }])).toEqual(["quota passed", "quota passed"]);
  expect(passed(over)).toEqual(["throttle passed", "throttle passed"]);
  expect(await leaked(effects("refund", 1))).toEqual(["leaked amount"]);

  margins.of("acme").refunds.lost = 100;
  expect([passed(effects("refund", 3)), passed(effects("refund", 4))]).toEqual([[], ["quota passed"]]);
  expect([await leaked(effects("refund", 1)), await leaked(effects("refund", 2))]).toEqual([[], ["leaked amount"]]);
});
