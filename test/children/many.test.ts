import { ask, defineAgent, memoryStore } from "keelson";
import { scriptedModel } from "keelson/testing";
import { expect, test } from "vitest";
import { calls, gate, tool, wrapped } from "../runtime/kit.ts";
import { openRuntime, until } from "../support/runtimes.ts";

/** A parent of `count` children, each of which waits for a person. `read` has the id of each load that gave commits. */
async function crowd(count: number, methods = (_store) => ({}), options = {}) {
  const clerk = defineAgent({
    name: "clerk",
    model: scriptedModel([calls("look"), "seen"]),
    tools: { look: tool("read", () => 1) },
    policy: { version: "1", authorize: () => ask("why?") },
  });
  const tasks = Array.from({ length: count }, (_, at): [string, unknown] => ["clerk", { task: `${at}` }]);
  const boss = defineAgent({
    name: "boss",
    model: scriptedModel([calls(...tasks), "done"]),
    tools: { clerk: clerk.asTool() },
    budget: { tokens: 1e9, modelCalls: 1e4, turns: 1e4, toolCalls: 1e4, fuel: 1e6 },
  });
  const store = memoryStore();
  const [read, notices] = [[], []];
  const counting = wrapped(store, {
    async load(...args) {
      const stored = await store.load(...args);
      if (stored.commits?.length) read.push(args[0]);
      return stored;
    },
    ...methods(store),
  });
  const onPending = (notice) => notices.push(notice);
  const runtime = await openRuntime({ agents: [boss], store: counting, onPending, ...options });
  const { pending } = await runtime.run(boss, "go", { id: "top" });
  expect(pending).toHaveLength(count);
  const row = async (id) => (await store.load(id)).row;
  const finish = async ({ runId, id }) => {
    await runtime.approve(runId, id);
    await until(async () => (await row(runId)).status === "completed" && (await row(runId)).wakeAt === null);
  };
  const completes = () => until(async () => (await row("top")).status === "completed");
  return { runtime, store, pending, read, notices, row, finish, completes };
}

test("children that end one by one wake their parent once", async () => {
  const { runtime, pending, row, finish, completes } = await crowd(6);
  const { epoch } = await row("top");
  void runtime.work();
  for (const each of pending) await finish(each);
  await completes();
  expect((await row("top")).epoch).toBe(epoch + 1);
});

test("the last child tells its parent though its first look at its siblings fails", async () => {
  let looks = 0;
  const failing = (store) => ({
    list: (query) => (query.parent && ++looks === 2 ? Promise.reject(new Error("died")) : store.list(query)),
  });
  const { runtime, pending, finish, completes } = await crowd(2, failing, { leaseMs: 200 });
  void runtime.work();
  for (const each of pending) await finish(each);
  await completes();
});

test("two last children that end together do not leave it to each other", async () => {
  const slow = gate();
  let looks = 0;
  const racing = (store) => ({
    async list(query) {
      const page = await store.list(query);
      if (query.parent && ++looks === 1) await slow.pass();
      return page;
    },
  });
  const { runtime, pending, finish, completes } = await crowd(2, racing);
  void runtime.work();
  await runtime.approve(pending[0].runId, pending[0].id);
  await slow.entered;
  await finish(pending[1]);
  await completes();
  slow.open();
});

test("deleting the last live child wakes the parent, which takes the others' results", async () => {
  const { runtime, pending, finish } = await crowd(2);
  void runtime.work();
  await finish(pending[0]);
  await runtime.delete(pending[1].runId);
  await until(async () => (await runtime.get("top")).children.length === 0);
});

test("a quarantined sibling that the parent does not wait for holds up no notice", async () => {
  const { runtime, store, pending, finish, completes } = await crowd(1);
  const start = { leaseMs: 60_000 };
  const head = { seq: 1, digest: "x" };
  await store.create([{ id: "old", agent: "clerk", parent: "top", labels: {}, head, commits: ["torn"], start }]);
  const release = {
    status: "blocked",
    wakeAt: null,
    onCode: false,
    quarantine: { code: "JOURNAL_DAMAGED", message: "" },
  };
  await store.append([{ id: "old", epoch: 1, head, inboxRead: 0, guarded: false, progress: false, release }]);
  void runtime.work();
  await finish(pending[0]);
  await completes();
});

test("a notice from one of many children shows the top run and its own request, and reads no sibling", async () => {
  const { read, notices } = await crowd(40);
  expect(notices).toHaveLength(40);
  for (const { run, pending } of notices) {
    expect(run).toMatchObject({ id: "top", pending: [pending] });
    expect(run.children).toHaveLength(40);
  }
  expect(read.length).toBeLessThan(10 * 40);
});
