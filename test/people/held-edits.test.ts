// An edit of a held call says no to its input, even if the model never proposes that call again.
import { allow, ask, defineAgent, defineTool, memoryStore } from "keelson";
import { scriptedModel } from "keelson/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { pastLook } from "../deploys/support.ts";
import { calls } from "../runtime/kit.ts";
import { openRuntime } from "../support/runtimes.ts";

const pay = (amount: number) => calls(["pay", { amount }]);
const look = calls(["look", {}]);
const delegate = calls(["clerk", { task: "Pay." }]);

/** Asks about `look`, and about payments of 5 or more. */
function agentOf(name: string, paid: unknown[], script, { tools = {}, ...settings } = {}) {
  const inputSchema = z.object({ amount: z.number() });
  const authorize = ({ call }) => (call.tool === "look" || call.input.amount >= 5 ? ask("Sure?") : allow());
  return defineAgent({
    name,
    model: scriptedModel([...script, "Done."]),
    tools: {
      pay: defineTool({ description: "Pay", inputSchema, execute: (input) => paid.push(input) }),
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
