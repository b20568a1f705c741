import { expect, test } from "vitest";
import { memoryStore } from "../../src/index.ts";
import { addressOf } from "../../src/util/address.ts";
import { damage } from "../fleet/support.ts";
import { ledgerAt } from "../support/ledger.ts";
import { openRuntime } from "../support/runtimes.ts";
import { scratchPath } from "../support/scratch.ts";
import { audit } from "./audit.ts";
import { leaks, passedLimits } from "./limits.ts";
import { ATTENDED, answerAll } from "./operator.ts";
import { shopAt } from "./shop.ts";

test("the soak's audit passes a true history, and finds each kind of violation", async () => {
  const [store, ledger] = [scratchPath(), ledgerAt(scratchPath("ledger"))];
  const shop = shopAt(ledger.path, "1");
  const runtime = await openRuntime({ agents: [shop], store });
  await runtime.run(shop, "charge refund upsert coupon wire", { id: "done", labels: ATTENDED });
  await runtime.run(shop, "refund", { id: "asking" });
  await answerAll(runtime, ledger.path);
  await runtime.resume("done");

  const [charge, approval, refund, upsert, coupon] = ledger.all();
  const found = async (lines, started = ["done", "asking"]) =>
    (await audit(runtime, started, lines)).violations.map((violation) => violation.split(":")[0]);
  const truth = [charge, approval, refund, upsert, coupon];
  const replacing = (line, other) => truth.map((each) => (each === line ? { ...line, ...other } : each));
  const UNGRANTED = "write without a grant";

  expect(await found(truth)).toEqual([]);
  expect(await found([...truth, charge])).toEqual(["repeated write", UNGRANTED]);
  expect(await found([...truth, { ...upsert, effect: "another key" }])).toEqual(["repeated write", UNGRANTED]);
  expect(await found(replacing(charge, { grant: "forged" }))).toEqual([UNGRANTED]);
  expect(await found(replacing(approval, { policy: "2" }))).toEqual([UNGRANTED]);
  expect(await found(replacing(coupon, { policy: "2" }))).toEqual([UNGRANTED]);
  expect(await found(truth.slice(1))).toEqual(["missing write"]);
  expect(await found(truth, ["done", "gone"])).toEqual(["lost run"]);

  await runtime.start(shop, "charge", { id: "forgotten" });
  await damage(store, "asking");
  expect(await found(truth)).toEqual(["damaged journal", "stuck run"]);
  await runtime.cancel("forgotten");
  expect(await found(truth)).toEqual(["damaged journal", "stuck run"]);
});

test("the soak's audit finds a passed quota or throttle, and a leaked amount", async () => {
  const effects = (tool: string, length: number) =>
    Array.from({ length }, () => ({ run: addressOf("acme", "a"), tool, from: 0, at: 1 }));
  const passed = (lines, bills = []) =>
    [...passedLimits(lines, bills, { refunds: 200, tokens: 10 })].map((violation) => violation.split(":")[0]);

  expect(passed([...effects("refund", 2), ...effects("charge", 2), ...effects("upsert", 600)])).toEqual([]);
  expect(passed(effects("refund", 3), [{ tenant: "acme", tokens: 11 }])).toEqual(["quota passed", "quota passed"]);
  expect(passed([...effects("charge", 3), ...effects("upsert", 601)])).toEqual(["throttle passed", "throttle passed"]);
  expect(await Array.fromAsync(leaks(memoryStore(), effects("refund", 1), [], new Map()))).toHaveLength(1);
});
