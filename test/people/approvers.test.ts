import { allow, ask, defineAgent, deny } from "keelson";
import { answerFromChat } from "keelson/chat";
import { scriptedModel } from "keelson/testing";
import { expect, test } from "vitest";
import { calls, codesOf } from "../runtime/kit.ts";
import { openRuntime } from "../support/runtimes.ts";
import { byOrder, concernsOf, onEachStore, openShop, refund } from "../writes/shop.ts";

function rule({ order, usd }) {
  if (usd === 13) return deny("unlucky");
  if (usd === 14) throw new Error("a bug");
  if (order === "L") return ask("a lawsuit", { role: "legal" });
  if (usd > 1_000) return ask("over $1,000", { role: "finance", count: 2 });
  return usd > 20 ? ask("over $20", { role: "finance" }) : allow();
}
const policy = { version: "1", authorize: ({ call }) => rule(call.input) };
const [ann, bob] = ["ann", "bob"].map((by) => ({ by, roles: ["finance"] }));
const cy = { by: "cy", roles: ["support"] };
const lowered = (usd, order = "A") => ({ ...ann, input: { order, usd } });
const amounts = ({ paid }) => paid.map(({ usd }) => usd);
const failsWith = (promise, code) => expect(promise).rejects.toMatchObject({ code });

async function asking(open, script = [refund("A", 9_000), "Done."], settings = {}) {
  const shop = await open();
  const desk = await shop.deploy(script, settings, { policy });
  const [{ id }] = (await desk.run()).pending;
  // An approver's tool, without the agent's code.
  const remote = await openRuntime({ store: shop.store });
  return { shop, ...desk, id, remote };
}

onEachStore((open) => {
  test("a quorum takes different named people with the role", async () => {
    const { shop, runtime, id } = await asking(open);
    for (const unfit of [cy, { by: "ann" }, { roles: ["finance"] }])
      await failsWith(runtime.approve("r", id, unfit), "NOT_ALLOWED");
    await failsWith(runtime.reject("r", id, cy), "NOT_ALLOWED");
    await runtime.approve("r", id, ann);
    await failsWith(runtime.approve("r", id, { ...ann, by: "Ann " }), "ALREADY_ANSWERED");
    expect((await runtime.resume("r")).pending).toMatchObject([
      { id, needs: [{ role: "finance", count: 2 }], approvers: ["ann"] },
    ]);
    await runtime.approve("r", id, bob);
    await runtime.resume("r");
    expect(amounts(shop)).toEqual([9_000]);
    expect((await runtime.writes()).writes).toMatchObject([{ approvers: ["ann", "bob"], approvedBy: "ann, bob" }]);
  });

  test("racing approvers each count once", async () => {
    const { shop, runtime, remote, id } = await asking(open);
    const raced = await Promise.allSettled([
      runtime.approve("r", id, ann),
      remote.approve("r", id, ann),
      remote.approve("r", id, bob),
    ]);
    await runtime.resume("r");
    expect([raced.filter(({ status }) => status === "fulfilled").length, amounts(shop)]).toEqual([2, [9_000]]);
  });

  test("a stored edit that is refused leaves the request open, and its author may answer again", async () => {
    const { shop, runtime, remote, id } = await asking(open, [refund("A", 90), "Done."]);
    for (const [usd, why] of [
      [13, /unlucky/],
      ["ten", /does not fit/],
      [14, /a bug/],
    ]) {
      expect((await remote.approve("r", id, lowered(usd))).status).toBe("ready");
      const refusedEdit = { by: "ann", reason: expect.stringMatching(why) };
      expect(await runtime.resume("r")).toMatchObject({ status: "waiting", pending: [{ id, refusedEdit }] });
    }
    await remote.approve("r", id, lowered(50));
    await failsWith(remote.approve("r", id, bob), "ALREADY_ANSWERED");
    await runtime.resume("r");
    expect(amounts(shop)).toEqual([50]);
  });
});

test("one rejection is final after a first approval, and later calls need the same people", async () => {
  const { shop, runtime, id } = await asking(openShop, [refund("A", 9_000), refund("A", 5)]);
  await runtime.approve("r", id, ann);
  await runtime.reject("r", id, bob);
  expect((await runtime.resume("r")).pending).toMatchObject([
    { input: { usd: 5 }, needs: [{ role: "finance", count: 2 }] },
  ]);
  expect(shop.paid).toEqual([]);
});

test("a new role or count asks again, even under the same policy version", async () => {
  const { shop, runtime, id } = await asking(openShop, [refund("A", 90)]);
  await runtime.approve("r", id, ann);
  const authorize = () => ask("over $20", { role: "finance", count: 2 });
  const next = await shop.deploy([], {}, { policy: { version: "1", authorize } });
  expect((await next.runtime.resume("r")).pending).toMatchObject([
    { approvers: [], askedAgain: { because: "The terms changed." } },
  ]);
});

test.each([{ role: undefined }, { role: "" }, { count: 0 }, { count: 1.5 }])(
  "ask with %o blocks the run",
  async (options) => {
    const desk = await (await openShop()).deploy(
      [refund()],
      {},
      { policy: { version: "1", authorize: () => ask("", options) } },
    );
    expect((await desk.run()).reason.code).toBe("STAGE_INVALID");
  },
);

test("an edit runs, the model and reduce learn of it, and the original counts as rejected", async () => {
  const prompts = [];
  const script = ({ prompt }) => (prompts.push(prompt) < 3 ? refund("A", 9_000) : "Done.");
  const { shop, runtime, id } = await asking(openShop, script);
  await failsWith(runtime.approve("r", id, { ...lowered(10), ...cy }), "NOT_ALLOWED");
  for (const usd of [13, "ten"]) await failsWith(runtime.approve("r", id, lowered(usd)), "EDIT_REFUSED");
  await runtime.approve("r", id, lowered(10));
  const run = await runtime.resume("r");
  expect([amounts(shop), codesOf(run)[1]]).toEqual([[10], "REJECTED"]);
  expect(JSON.stringify(run.state)).toContain('"usd":10');
  expect(JSON.stringify(prompts[1])).toMatch(/"usd":9000.*An approver changed.*usd\\":10/);
  expect((await runtime.writes()).writes).toMatchObject([{ approvers: ["ann"] }]);
});

test.each([
  ["a quorum", lowered(2_000), { needs: [{ count: 2 }], approvers: ["ann"] }],
  ["another role", lowered(10, "L"), { needs: [{ role: "legal" }], approvers: [] }],
])("an edit has its editor's approval alone, so %s must still be met", async (_, edit, asked) => {
  const { shop, runtime, id } = await asking(openShop);
  await runtime.approve("r", id, bob);
  await runtime.approve("r", id, edit);
  expect([(await runtime.resume("r")).pending, shop.paid]).toMatchObject([[{ input: edit.input, ...asked }], []]);
});

test("an edit into a write that another run has made is asked about", async () => {
  const { shop, runtime, id } = await asking(openShop, undefined, byOrder);
  await (await shop.deploy([refund("B", 5), "Done."], byOrder, { policy })).run("other");
  await runtime.approve("r", id, lowered(5, "B"));
  expect([concernsOf(await runtime.resume("r")), amounts(shop)]).toEqual([[["repeat", "edited"]], [5]]);
});

test("a rejection overtakes an edit of a request for several", async () => {
  const { shop, runtime, id } = await asking(openShop);
  await runtime.approve("r", id, lowered(10));
  await runtime.reject("r", id, bob);
  expect([codesOf(await runtime.resume("r")), shop.paid]).toEqual([["REJECTED"], []]);
});

test.each(["before", "after"])("an edit made %s a hold counts when the call is proposed again", async (when) => {
  const { shop, runtime, id } = await asking(openShop, [
    refund("A", 9_000),
    calls(["nothing", {}]),
    refund("A", 9_000),
    "Done.",
  ]);
  if (when === "before") await runtime.approve("r", id, lowered(10));
  await runtime.send("r", "Any news?");
  if (when === "after") {
    await runtime.extend("r", { budget: { turns: 2 } });
    expect((await runtime.resume("r")).pending).toMatchObject([{ id, held: true }]);
    await runtime.approve("r", id, lowered(10));
    await runtime.extend("r", { budget: { turns: 9 } });
  }
  await runtime.resume("r");
  expect(amounts(shop)).toEqual([10]);
});

test("an edit outlasts a new policy, and its approval does not", async () => {
  const { shop, runtime, id } = await asking(openShop);
  await runtime.approve("r", id, lowered(10));
  const next = await shop.deploy([], {}, { policy: { version: "2", authorize: allow } });
  expect([(await next.runtime.resume("r")).pending, shop.paid]).toMatchObject([[{ input: { usd: 10 } }], []]);
});

test("an edit that races with the last approval still comes before the call", async () => {
  const { shop, runtime, remote, id } = await asking(openShop);
  await runtime.approve("r", id, ann);
  await Promise.all([remote.approve("r", id, bob), runtime.approve("r", id, lowered(10))]);
  await runtime.resume("r");
  expect(amounts(shop)).toEqual([10]);
});

test("a stored edit is not read under another version of its tool, and counts as a rejection", async () => {
  const { shop, runtime, id } = await asking(openShop);
  await runtime.approve("r", id, lowered(10));
  const next = await shop.deploy(
    [refund(), refund("A", 5)],
    { version: 2 },
    { policy: { version: "2", authorize: allow } },
  );
  expect([(await next.runtime.resume("r")).pending, shop.paid]).toMatchObject([[{ needs: [{ count: 2 }] }], []]);
});

test("a call that may have been sent cannot be edited", async () => {
  const lost = { effect: "idempotent", act: () => Promise.reject(new Error("no answer")) };
  const shop = await openShop();
  const authorize = () => (shop.sent.length > 0 ? ask("a retry") : allow());
  const load = () => shop.sent.length;
  const { runtime, run } = await shop.deploy([refund()], lost, { policy: { version: "1", load, authorize } });
  await failsWith(runtime.approve("r", (await run()).pending[0].id, lowered(10)), "EDIT_REFUSED");
});

test("a child's request is edited through its parent", async () => {
  const shop = await openShop();
  const clerk = defineAgent({
    name: "clerk",
    model: scriptedModel([refund("A", 90), "Done."]),
    tools: { refund: shop.refunds() },
    policy,
  });
  const { runtime, run } = await shop.deploy(
    [calls(["clerk", { task: "A" }]), "Done."],
    {},
    { tools: { clerk: clerk.asTool() } },
  );
  const [{ id }] = (await run()).pending;
  await failsWith(runtime.approve("r", id, lowered(13)), "EDIT_REFUSED");
  await runtime.approve("r", id, lowered(30));
  expect([(await runtime.resume("r")).status, amounts(shop)]).toEqual(["completed", [30]]);
});

test("a chat's answer counts only with the role, and once", async () => {
  const { runtime, id } = await asking(openShop);
  const answers = [{ pendingId: id, approved: true }];
  for (const viewer of [cy, ann, ann]) await answerFromChat(runtime, "r", { answers }, viewer);
  expect((await runtime.resume("r")).pending).toMatchObject([{ id, approvers: ["ann"] }]);
});
