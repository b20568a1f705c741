import { ask, defineAgent } from "keelson";
import { scriptedModel } from "keelson/testing";
import { expect, test } from "vitest";
import { calls, setUp, tool } from "./kit.ts";

/** A store with a run that waits for approval ("r"), an uncertain one, a completed one and a deleted one. */
async function desk() {
  const script = ({ prompt }) => {
    const task = prompt.at(-1).content[0].text;
    return task === "done" ? "Done." : calls(task === "task" ? "gated" : "broken");
  };
  const { runtime, agent, run } = await setUp(script, {
    tools: { gated: tool("write", () => 1), broken: tool("write", () => JSON.parse("")) },
    policy: { version: "1", authorize: ({ call }) => (call.tool === "gated" ? ask("sure?") : { kind: "allow" }) },
  });
  const [approval, doubt] = [await run(), await runtime.run(agent, "doubt", { id: "doubt" })].map(
    ({ pending }) => pending[0].id,
  );
  for (const id of ["done", "deleted"]) await runtime.run(agent, "done", { id });
  await runtime.delete("deleted");
  return { runtime, agent, approval, doubt };
}

const stranger = (name) => defineAgent({ name, model: scriptedModel([]) });

const WRONG_CALLS = {
  RUN_NOT_FOUND: [
    ({ runtime }) => runtime.get("nobody"),
    ({ runtime }) => runtime.resume("nobody"),
    ({ runtime }) => runtime.send("nobody", "hi"),
    ({ runtime }) => runtime.cancel("nobody"),
    ({ runtime }) => runtime.journal("no\0body"),
    ({ runtime }) => runtime.get(undefined),
  ],
  RUN_DELETED: [
    ({ runtime, agent }) => runtime.run(agent, "done", { id: "deleted" }),
    ({ runtime }) => runtime.resume("deleted"),
  ],
  RUN_CONFLICT: [({ runtime, agent }) => runtime.start(agent, "another task", { id: "r" })],
  RUN_ENDED: [
    ({ runtime }) => runtime.send("done", "hi"),
    ({ runtime }) => runtime.cancel("done"),
    ({ runtime }) => runtime.extend("done", { budget: { turns: 9 } }),
  ],
  PENDING_NOT_FOUND: [
    ({ runtime }) => runtime.approve("r", "nothing"),
    ({ runtime }) => runtime.approve("r", undefined),
    ({ runtime, approval }) => runtime.approve("doubt", approval),
  ],
  WRONG_ANSWER: [
    ({ runtime, doubt }) => runtime.approve("doubt", doubt),
    ({ runtime, approval }) => runtime.resolve("r", approval, { happened: true }),
  ],
  STALE_CHECKPOINT: [({ runtime }) => runtime.resume("r", { expect: "0".repeat(64) })],
  AGENT_MISSING: [({ runtime }) => runtime.run(stranger("other"), "task")],
  AGENT_MISMATCH: [
    ({ runtime }) => runtime.run(stranger("desk"), "task"),
    ({ runtime }) => runtime.get("r", { agent: stranger("other") }),
  ],
  INVALID_TASK: [({ runtime, agent }) => runtime.run(agent, { not: "text" })],
  INVALID_MESSAGE: [({ runtime }) => runtime.send("r", new Map()), ({ runtime }) => runtime.send("r", undefined)],
  INVALID_ARGUMENT: [
    ({ runtime }) => runtime.export("r", { mvoe: true }),
    ({ runtime, agent }) => runtime.get("r", { agnet: agent }),
    ({ runtime }) => runtime.work({ concurency: 1 }),
    ({ runtime }) => runtime.work({ signal: new AbortController() }),
    ({ runtime }) => runtime.resume("r", { signal: new AbortController() }),
    async ({ runtime }) => runtime.events("r", { signal: new AbortController() }),
    ({ runtime, agent }) => runtime.run(agent, "task", { signal: 5_000 }),
    ({ runtime, agent }) => runtime.run(agent, "task", { onEvent: console }),
    ({ runtime, agent }) => runtime.start(agent, "task", { id: "" }),
    ({ runtime, agent }) => runtime.start(agent, "task", { budget: { turns: -1 } }),
    ({ runtime, agent }) => runtime.start(agent, "task", { budgets: {} }),
    ({ runtime }) => runtime.extend("r", {}),
    ({ runtime }) => runtime.extend("r", { budget: { turns: 0 } }),
    ({ runtime }) => runtime.extend("r", { budget: { tokens: Infinity } }),
    ({ runtime }) => runtime.send("r", "hi", { messageId: "m1" }),
    ({ runtime }) => runtime.cancel("r", "no longer needed"),
    ({ runtime, approval }) => runtime.reject("r", approval, { because: "too much" }),
    ({ runtime, doubt }) => runtime.resolve("doubt", doubt, { happened: "false" }),
    ({ runtime, doubt }) => runtime.resolve("doubt", doubt, { happened: true, result: 1 }),
    ({ runtime, doubt }) => runtime.resolve("doubt", doubt),
  ],
};

test.each(Object.entries(WRONG_CALLS))("a wrong call throws %s, and changes nothing", async (code, wrongCalls) => {
  const context = await desk();
  const before = await context.runtime.list();
  for (const wrongCall of wrongCalls) {
    await expect(wrongCall(context), String(wrongCall)).rejects.toMatchObject({ name: "KeelsonError", code });
  }
  expect(await context.runtime.list()).toEqual(before);
});

test("resume goes on from the checkpoint that it expects, and from no other", async () => {
  const { runtime, approval } = await desk();
  const { digest } = (await runtime.approve("r", approval)).checkpoint;
  expect((await runtime.resume("r", { expect: digest })).checkpoint.digest).not.toBe(digest);
  await expect(runtime.resume("r", { expect: digest })).rejects.toMatchObject({ code: "STALE_CHECKPOINT" });
});

test("starting the same id with the same task, even at the same time, is the same run", async () => {
  const { run, runtime, model } = await setUp(["Done."]);
  await Promise.all([run(), run(), run()]);
  expect((await run()).result).toBe("Done.");
  expect([model.callCount, (await runtime.list()).runs.length]).toEqual([1, 1]);
});
