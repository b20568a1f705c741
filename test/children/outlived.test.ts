import { allow, ask, defineAgent, memoryStore } from "keelson";
import { scriptedModel } from "keelson/testing";
import { expect, test } from "vitest";
import { calls, tool, wrapped } from "../runtime/kit.ts";
import { openRuntime } from "../support/runtimes.ts";

test("a parent sees what its child did after an operator had settled the child's call", async () => {
  const sent: string[] = [];
  const [pay, note] = ["pay", "note"].map((name) => tool("write", () => sent.push(name)));
  const policy = { version: "1", authorize: ({ call }) => (call.tool === "clerk" ? allow() : ask("Sure?")) };
  const clerk = defineAgent({
    name: "clerk",
    model: scriptedModel([calls("pay"), "not paid"]),
    tools: { pay },
    policy,
  });
  const model = scriptedModel([calls(["clerk", { task: "pay" }]), calls("note"), calls("pay"), "done"]);
  const boss = defineAgent({ name: "boss", model, tools: { clerk: clerk.asTool(), pay, note }, policy });
  const store = memoryStore();
  let harmedId = "";
  const harmed = wrapped(store, {
    async load(...args) {
      const stored = await store.load(...args);
      return args[0] === harmedId ? { ...stored, row: { ...stored.row, status: "completed" } } : stored;
    },
  });
  const runtime = await openRuntime({ agents: [boss, clerk], store: harmed, onLog() {} });
  const asked = async (id: string) => (await runtime.resume(id)).pending[0].id;
  const [child] = (await runtime.run(boss, "go", { id: "top" })).children;

  // The child's row says that it has ended, so the parent takes it for lost.
  harmedId = child;
  await store.claim("top", { leaseMs: 0, explicit: false });
  await runtime.resolve("top", await asked("top"), { happened: true, output: "paid" });
  harmedId = "";
  const noting = await asked("top");

  await runtime.reject(child, await asked(child), { reason: "never" });
  await runtime.resume(child);
  await runtime.approve("top", noting);
  // The rejection stands, so nobody is asked for the payment again.
  expect(await runtime.resume("top")).toMatchObject({ status: "completed", pending: [] });
  expect(sent).toEqual(["note"]);
});
