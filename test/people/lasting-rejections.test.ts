// A rejection or an edit says no for the whole family, whatever becomes of its call.
import { APICallError } from "@ai-sdk/provider";
import { allow, ask, defineAgent, defineTool, KeelsonError, memoryStore } from "keelson";
import { scriptedModel } from "keelson/testing";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { intercept } from "../deploys/fixtures/intercept.ts";
import { pastLook } from "../deploys/support.ts";
import { calls } from "../runtime/kit.ts";
import { openRuntime } from "../support/runtimes.ts";

const pay = (amount: number) => calls(["pay", { amount }]);
const look = calls(["look", {}]);
const delegate = calls(["clerk", { task: "Pay." }]);

/** Asks about `look`, and about payments of 5 or more. */
function agentOf(name: string, paid: unknown[], script, { effect = "write", tools = {}, ...settings } = {}) {
  const inputSchema = z.object({ amount: z.number() });
  const authorize = ({ call }) => (call.tool === "look" || call.input.amount >= 5 ? ask("Sure?") : allow());
  return defineAgent({
    name,
    model: scriptedModel([...script, "Done."]),
    tools: {
      pay: defineTool({ description: "Pay", inputSchema, effect, execute: (input) => paid.push(input) }),
      look: defineTool({ description: "Look", inputSchema: z.object({}), effect: "read", execute: () => "seen" }),
      ...tools,
    },
    policy: { version: "1", authorize },
    ...settings,
  });
}

/** Runs to the first request, holds it with a message, and lowers its amount. */
async function editHeld(agent) {
  const runtime = await openRuntime({ agents: [agent], store: memoryStore() });
  const [{ runId, id }] = (await runtime.run(agent, "Pay.", { id: "r" })).pending;
  await runtime.send(runId, "Look first.");
  expect((await runtime.resume(runId)).pending).toMatchObject([{ tool: "look" }, { id, held: true }]);
  await runtime.approve(runId, id, { input: { amount: 3 } });
  await runtime.resume(runId);
  return runtime;
}

test("a parent asks before it pays, once the child whose call was edited has ended", async () => {
  const paid = [];
  const clerk = agentOf("clerk", paid, [pay(5), look]).asTool();
  const runtime = await editHeld(agentOf("lead", paid, [delegate, pay(4.99)], { tools: { clerk } }));
  expect((await pastLook(runtime)).pending).toMatchObject([{ concerns: [{ kind: "rejected" }] }]);
  expect(paid).toEqual([]);
});

test("after a later message, a person is asked about the original amount when a child proposes it", async () => {
  const clerk = agentOf("clerk", [], [pay(5)]).asTool();
  const runtime = await editHeld(agentOf("lead", [], [pay(5), look, delegate], { tools: { clerk } }));
  await runtime.send("r", "5 was right after all.");
  expect((await pastLook(runtime)).pending).toMatchObject([{ tool: "pay", input: { amount: 5 } }]);
});

test("and when the run itself proposes it on a new base", async () => {
  let base = "a";
  const runtime = await editHeld(agentOf("lead", [], [pay(5), look, pay(5)], { base: () => base }));
  await runtime.send("r", "5 was right after all.");
  await runtime.resume("r");
  base = "b";
  expect((await pastLook(runtime)).pending).toMatchObject([{ tool: "pay", input: { amount: 5 } }]);
});

test("a parent also asks if its child was cancelled before an edit was judged", async () => {
  const paid = [];
  const lead = agentOf("lead", paid, [delegate, pay(4.99)], {
    tools: { clerk: agentOf("clerk", paid, [pay(5)]).asTool() },
  });
  const runtime = await openRuntime({ agents: [lead], store: memoryStore() });
  const [{ runId, id }] = (await runtime.run(lead, "Pay.", { id: "r" })).pending;
  await runtime.approve(runId, id, { input: { amount: 3 } });
  await runtime.cancel(runId);
  await runtime.resume(runId);
  expect((await runtime.resume("r")).pending).toMatchObject([{ concerns: [{ kind: "rejected" }] }]);
  expect(paid).toEqual([]);
});

describe.each(["an edit", "a rejection"])("%s", (how) => {
  const sayNo = (runtime, { runId, id }) =>
    how === "an edit" ? runtime.approve(runId, id, { input: { amount: 3 } }) : runtime.reject(runId, id, { by: "ann" });
  const ASKED = [{ input: { amount: 4.99 }, concerns: [{ kind: "rejected" }] }];

  /** Runs to a request about 5. `retry` is the same agent with a model that proposes 4.99 instead. */
  async function asked(store = memoryStore()) {
    const paid = [];
    const lead = agentOf("lead", paid, [pay(5)]);
    const runtime = await openRuntime({ agents: [lead], store });
    const [request] = (await runtime.run(lead, "Pay.", { id: "r" })).pending;
    const retry = (script = [pay(4.99)]) => openRuntime({ agents: [agentOf("lead", paid, script)], store });
    return { runtime, request, retry };
  }

  test("binds a child that an earlier call of the turn has started", async () => {
    const paid = [];
    const clerk = agentOf("clerk", paid, [look, pay(4.99)]).asTool();
    const both = calls(["clerk", { task: "Pay." }], ["pay", { amount: 5 }]);
    const lead = agentOf("lead", paid, [both], { tools: { clerk } });
    const runtime = await openRuntime({ agents: [lead], store: memoryStore() });
    const { pending } = await runtime.run(lead, "Pay.", { id: "r" });
    await sayNo(
      runtime,
      pending.find(({ tool }) => tool === "pay"),
    );
    expect((await pastLook(runtime)).pending).toMatchObject(ASKED);
    expect(paid).toEqual([]);
  });

  test("binds a child that is at work, and has already read its parent", async () => {
    const paid = [];
    const inputSchema = z.object({});
    const chore = defineTool({
      description: "A chore",
      inputSchema,
      execute: async () => void (await sayNo(runtime, request)),
    });
    const clerk = agentOf("clerk", paid, [calls(["chore", {}]), pay(4.99)], { tools: { chore } }).asTool();
    const lead = agentOf("lead", paid, [pay(5), delegate], { tools: { clerk } });
    const runtime = await openRuntime({ agents: [lead], store: memoryStore() });
    const [request] = (await runtime.run(lead, "Pay.", { id: "r" })).pending;
    await runtime.send("r", "Ask the clerk.");
    expect((await runtime.resume("r")).pending).toMatchObject(ASKED);
    expect(paid).toEqual([]);
  });

  test("in a child that only reads binds the one that works beside it", async () => {
    const reader = (name, script) => agentOf(name, [], script, { effect: "read" }).asTool();
    const tools = { a: reader("a", [pay(5), look]), b: reader("b", [look, pay(4.99)]) };
    const lead = agentOf("lead", [], [calls(["a", { task: "A" }], ["b", { task: "B" }])], { tools });
    const runtime = await openRuntime({ agents: [lead], store: memoryStore() });
    const [request, { runId, id }] = (await runtime.run(lead, "Go.", { id: "r" })).pending;
    await sayNo(runtime, request);
    await runtime.approve(runId, id);
    expect((await runtime.resume(runId)).pending).toMatchObject(ASKED);
  });

  test("is not posted to independent children", async () => {
    const posts = [];
    const store = intercept(memoryStore(), (method, [id], call) => {
      if (method === "post") posts.push(id);
      return call();
    });
    const clerk = agentOf("clerk", [], [look]).asTool({ concurrency: 2 });
    const lead = agentOf("lead", [], [calls(["clerk", { task: "A" }], ["pay", { amount: 5 }])], { tools: { clerk } });
    const runtime = await openRuntime({ agents: [lead], store });
    await runtime.run(lead, "Go.", { id: "r" });
    await runtime.fork("r", { turn: 1, id: "f" });
    const request = (await runtime.resume("f")).pending.find(({ tool }) => tool === "pay");
    posts.length = 0;
    await sayNo(runtime, request);
    expect(posts).toEqual(["r", "f"]);
  });

  test.each(["original", "original's child"])("in a fork does not restart a blocked %s", async (blocked) => {
    const store = memoryStore();
    const noCredit = new APICallError({ message: "No credit.", url: "", requestBodyValues: {}, statusCode: 400 });
    let [credit, asks] = [false, 0];
    const model = scriptedModel(({ turn }) => {
      asks++;
      if (!credit) throw noCredit;
      return turn === 0 ? pay(5) : "Done.";
    });
    const clerk = agentOf("clerk", [], [], { model });
    const top = blocked === "original" ? clerk : agentOf("lead", [], [delegate], { tools: { clerk: clerk.asTool() } });
    const runtime = await openRuntime({ agents: [top], store });
    await runtime.start(top, "Pay.", { id: "r" });
    await runtime.work({ untilIdle: true });
    credit = true;
    await runtime.fork("r", { turn: 1, id: "f" });
    await sayNo(runtime, (await runtime.resume("f")).pending[0]);
    await runtime.resume("f");
    asks = 0;
    await runtime.work({ untilIdle: true });
    expect(asks).toBe(0);
  });

  test("is stored once in each of many forks", async () => {
    const { runtime, request } = await asked();
    await sayNo(runtime, request);
    expect((await runtime.resume("r")).status).toBe("completed");
    for (const id of ["a", "b", "c", "d"]) await runtime.fork("r", { turn: 1, id });
    expect((await runtime.journal("d")).flatMap(({ rejections = [] }) => rejections)).toHaveLength(1);
  });

  test("counts though it is taken just as its request is withdrawn", async () => {
    let answer: Promise<unknown> | undefined;
    const store = intercept(memoryStore(), async (method, [first], call) => {
      if (method === "append" && first[0].release?.status === "suspended") answer ??= sayNo(runtime, request);
      if (method === "append") await answer;
      return call();
    });
    const chat = agentOf("lead", [], [pay(5), "Noted.", pay(4.99)], { conversational: true });
    const runtime = await openRuntime({ agents: [chat], store });
    const [request] = (await runtime.run(chat, "Pay.", { id: "r" })).pending;
    await runtime.send("r", "Wait.");
    await runtime.resume("r");
    await expect(answer).resolves.toMatchObject({ id: "r" });
    await runtime.send("r", "Thanks.");
    expect((await runtime.resume("r")).pending).toMatchObject(ASKED);
  });

  test("binds a fork that is made before a worker has read it", async () => {
    const { runtime, request, retry } = await asked();
    await sayNo(runtime, request);
    const next = await retry();
    await next.fork("r", { turn: 1, id: "f" });
    expect((await next.resume("f")).pending).toMatchObject(ASKED);
  });

  test.each(["before", "after", "after the original has ended"])(
    "in a fork binds another that is made %s",
    async (when) => {
      const { runtime, retry } = await asked();
      if (when === "after the original has ended") await runtime.cancel("r");
      const next = await retry();
      await runtime.fork("r", { turn: 1, id: "f" });
      if (when === "before") await next.fork("r", { turn: 1, id: "g" });
      await sayNo(runtime, (await runtime.resume("f")).pending[0]);
      await next.fork("r", { turn: 1, id: "g" });
      expect((await next.resume("g")).pending).toMatchObject(ASKED);
    },
  );

  test("in a fork binds its original, and is not stored until that has been told", async () => {
    let failing = false;
    const store = intercept(memoryStore(), (method, [id], call) =>
      failing && method === "post" && id === "r" ? Promise.reject(new KeelsonError("STORE_FAILED", "No.")) : call(),
    );
    const { runtime, request, retry } = await asked(store);
    await runtime.fork("r", { turn: 1, id: "f" });
    const [inFork] = (await runtime.resume("f")).pending;
    failing = true;
    await expect(sayNo(runtime, inFork)).rejects.toMatchObject({ code: "STORE_FAILED" });
    failing = false;
    expect((await runtime.resume("f")).pending).toEqual([inFork]);
    await sayNo(runtime, inFork);
    await runtime.send("r", "Pay less.");
    const { pending } = await (await retry([pay(5), pay(4.99)])).resume("r");
    expect(pending).toMatchObject([...ASKED, { id: request.id, held: true }]);
  });

  test("lets the first amount be asked about again if a message followed before a worker read either", async () => {
    const lead = agentOf("lead", [], [pay(5), pay(5), pay(5)]);
    const runtime = await openRuntime({ agents: [lead], store: memoryStore() });
    await sayNo(runtime, (await runtime.run(lead, "Pay.", { id: "r" })).pending[0]);
    await runtime.send("r", "5 was right after all.");
    expect((await runtime.resume("r")).pending).toMatchObject([{ input: { amount: 5 } }]);
  });
});

test("a fork refuses an input that was rejected again after a message", async () => {
  const chat = agentOf("lead", [], [pay(5), "No then.", pay(5), "No again."], { conversational: true });
  const runtime = await openRuntime({ agents: [chat], store: memoryStore() });
  await runtime.reject("r", (await runtime.run(chat, "Pay.", { id: "r" })).pending[0].id);
  await runtime.resume("r");
  await runtime.send("r", "Try again.");
  await runtime.reject("r", (await runtime.resume("r")).pending[0].id);
  await runtime.cancel("r");
  await runtime.fork("r", { turn: 3, id: "f" });
  expect(await runtime.resume("f")).toMatchObject({ status: "suspended", pending: [] });
});
