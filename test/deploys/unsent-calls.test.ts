// Calls that a deploy finds unsent, and does not migrate.
import { allow, ask, defineAgent, defineTool, memoryStore } from "keelson";
import { scriptedModel } from "keelson/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { calls } from "../runtime/kit.ts";
import { pastLook, siteOn } from "./support.ts";

const Amount = z.object({ amount: z.number() });
const CENTS = { version: 2, migrations: { 2: { from: Amount, migrate: ({ amount }) => ({ amount: 100 * amount }) } } };
const policyAt = (version: string) => ({ version, authorize: () => ask("Sure?") });
const pay5 = ["pay", { amount: 5 }] as const;

function deskOf(paid: unknown[], pay = {}, settings = {}) {
  return defineAgent({
    name: "desk",
    model: scriptedModel([calls(pay5), calls(["look", {}]), calls(pay5), "Done."]),
    tools: {
      pay: defineTool({ description: "Pay", inputSchema: Amount, execute: (input) => paid.push(input), ...pay }),
      look: defineTool({ description: "Look", inputSchema: z.object({}), effect: "read", execute: () => "seen" }),
    },
    policy: policyAt("1"),
    ...settings,
  });
}

/** Gives the request about the payment, which a message has held. */
async function hold(runtime, agent) {
  const [held] = (await runtime.run(agent, "Pay.", { id: "r" })).pending;
  await runtime.send("r", "Look at the order first.");
  expect((await runtime.resume("r")).pending).toMatchObject([{ tool: "look" }, { id: held.id, held: true }]);
  return held;
}

test("a held request cannot be edited once its tool takes other units, and the call is asked about anew", async () => {
  const [site, paid] = [siteOn(memoryStore()), []];
  const dollars = deskOf(paid);
  const held = await hold(await site.deploy(dollars), dollars);

  const runtime = await site.deploy(deskOf(paid, CENTS));
  const { pending } = await runtime.resume("r");
  expect(pending).toMatchObject([{ tool: "look" }]);
  const edit = runtime.approve("r", held.id, { input: { amount: 3 } });
  await expect(edit).rejects.toMatchObject({ code: "PENDING_NOT_FOUND" });
  await runtime.approve("r", pending[0].id);
  expect((await runtime.resume("r")).pending).toMatchObject([{ askedAgain: { because: "The tool changed." } }]);
  expect(paid).toEqual([]);
});

/** Pays 5 dollars, as `amount`, under a policy that asks only about `look`. */
function laxDesk(paid: unknown[], amount: number, pay = {}, settings = {}) {
  const authorize = ({ call }) => (call.tool === "look" ? ask("Sure?") : allow());
  const model = scriptedModel(
    ({ turn }) => [calls(pay5), calls(["look", {}]), calls(["pay", { amount }])][turn] ?? "Done.",
  );
  return deskOf(paid, pay, { model, policy: { version: "lax", authorize }, ...settings });
}

test("an edit of a held call still stops the original amount once the tool takes other units", async () => {
  const [site, paid] = [siteOn(memoryStore()), []];
  const dollars = deskOf(paid);
  const before = await site.deploy(dollars);
  await before.approve("r", (await hold(before, dollars)).id, { input: { amount: 3 } });

  const { pending } = await pastLook(await site.deploy(laxDesk(paid, 500, CENTS)));
  expect(pending).toMatchObject([{ tool: "pay", input: { amount: 500 } }]);
  expect(paid).toEqual([]);
});

test("an edit of a held call still stops the original amount once the tool gains a field", async () => {
  const [site, paid] = [siteOn(memoryStore()), []];
  const strict = deskOf(paid);
  const before = await site.deploy(strict);
  await before.approve("r", (await hold(before, strict)).id, { input: { amount: 3 } });

  const inputSchema = Amount.extend({ memo: z.string().optional() });
  expect((await pastLook(await site.deploy(laxDesk(paid, 5, { inputSchema })))).status).toBe("completed");
  expect(paid).toEqual([]);
});

test("an edit of a held call makes a person look at another amount", async () => {
  const paid = [];
  const authorize = ({ call }) => (call.tool === "look" || call.input.amount >= 5 ? ask("Sure?") : allow());
  const agent = laxDesk(paid, 4.99, {}, { policy: { version: "1", authorize } });
  const runtime = await siteOn(memoryStore()).deploy(agent);
  await runtime.approve("r", (await hold(runtime, agent)).id, { input: { amount: 3 } });

  expect((await pastLook(runtime)).pending).toMatchObject([{ concerns: [{ kind: "rejected" }] }]);
  expect(paid).toEqual([]);
});

test("an edit of a held call that never came back stops the original amount in a fork", async () => {
  const [site, paid] = [siteOn(memoryStore()), []];
  const model = scriptedModel([calls(pay5), calls(["look", {}]), "Done."]);
  const strict = deskOf(paid, {}, { model });
  const before = await site.deploy(strict);
  await before.approve("r", (await hold(before, strict)).id, { input: { amount: 3 } });
  expect((await pastLook(before)).status).toBe("completed");

  const after = await site.deploy(laxDesk(paid, 5, {}, { model }));
  await after.resume((await after.fork("r", { turn: 1 })).id);
  expect(paid).toEqual([]);
});

test("an edit of a held call still stops the original amount once the base has moved", async () => {
  const [site, paid] = [siteOn(memoryStore()), []];
  const strict = deskOf(paid, {}, { base: () => "a" });
  const before = await site.deploy(strict);
  await before.approve("r", (await hold(before, strict)).id, { input: { amount: 3 } });

  await pastLook(await site.deploy(laxDesk(paid, 5, {}, { base: () => "b" })));
  expect(paid).toEqual([]);
});

test("an edit of a held call still stops the original amount after the run has suspended", async () => {
  const [site, paid] = [siteOn(memoryStore()), []];
  const model = scriptedModel([calls(pay5), calls(["look", {}]), "Shall I pay?", calls(pay5), "Done."]);
  const reduce = ({ text }) => ({ kind: text ? "suspend" : "continue", state: null });
  const strict = deskOf(paid, {}, { model, reduce });
  const before = await site.deploy(strict);
  await before.approve("r", (await hold(before, strict)).id, { input: { amount: 3 } });
  expect((await pastLook(before)).status).toBe("suspended");

  const after = await site.deploy(laxDesk(paid, 5, {}, { model, reduce }));
  await after.send("r", "Go on.");
  expect((await after.resume("r")).pending).toMatchObject([{ tool: "pay" }]);
  expect(paid).toEqual([]);
});

test("check says that a deploy would void the approval of a held call", async () => {
  const site = siteOn(memoryStore());
  const dollars = deskOf([]);
  const before = await site.deploy(dollars);
  await before.approve("r", (await hold(before, dollars)).id);
  expect((await before.check()).runs).toMatchObject([{ outcome: "continue" }]);
  expect((await (await site.deploy(deskOf([], CENTS))).check()).runs).toMatchObject([{ outcome: "ask" }]);
});

test("older code with other units does not close a held request of a newer policy", async () => {
  const site = siteOn(memoryStore());
  const [older, newer] = [deskOf([]), deskOf([], CENTS, { policy: policyAt("2") })];
  await (await site.deploy(older)).start(older, "Pay.", { id: "earlier" });
  const held = await hold(await site.deploy(newer), newer);

  const runtime = await site.deploy(older);
  const { reason, pending } = await runtime.resume("r");
  expect([reason?.code, pending.at(-1)?.id]).toEqual(["DOWNGRADE_REFUSED", held.id]);
  await runtime.reject("r", held.id);
  expect(await runtime.resume("r")).toMatchObject({ status: "waiting", pending: [{ tool: "look" }] });
});

test("older code takes an interrupt, though that drops a call which a newer policy asked about", async () => {
  const [site, paid] = [siteOn(memoryStore()), []];
  const [older, newer] = [deskOf(paid), deskOf(paid, CENTS, { policy: policyAt("2") })];
  await (await site.deploy(older)).start(older, "Pay.", { id: "earlier" });
  await (await site.deploy(newer)).run(newer, "Pay.", { id: "r" });

  const runtime = await site.deploy(older);
  expect((await runtime.resume("r")).reason?.code).toBe("DOWNGRADE_REFUSED");
  await runtime.interrupt("r");
  expect(await runtime.resume("r")).toMatchObject({ status: "suspended", pending: [] });
  expect(paid).toEqual([]);
});

test("reduce sees the calls that a deploy finds rejected, or drops, in their tool's new units", async () => {
  const site = siteOn(memoryStore());
  const seen = [];
  function reduce({ outcomes }) {
    seen.push(...outcomes.map(({ code, input }) => [code, input.amount]));
    return { kind: "complete", result: "Done." };
  }
  const model = scriptedModel([calls(pay5, ["pay", { amount: 7 }])]);
  const dollars = deskOf([], {}, { model, reduce });
  const before = await site.deploy(dollars);
  await before.reject("r", (await before.run(dollars, "Pay.", { id: "r" })).pending[0].id);

  const after = await site.deploy(deskOf([], CENTS, { model, reduce, effort: "high" }));
  expect((await after.resume("r")).status).toBe("completed");
  expect(seen).toEqual([
    ["REJECTED", 500],
    ["DROPPED", 700],
  ]);
});

test("a dropped call that never ran does not block the run when its migration refuses it", async () => {
  const site = siteOn(memoryStore());
  const reduce = () => ({ kind: "complete", result: "Done." });
  const dollars = deskOf([], {}, { reduce });
  await (await site.deploy(dollars)).run(dollars, "Pay.", { id: "r" });

  const capped = { ...CENTS, inputSchema: z.object({ amount: z.number().max(100) }) };
  const after = await site.deploy(deskOf([], capped, { reduce, effort: "high" }));
  expect((await after.resume("r")).status).toBe("completed");
});
