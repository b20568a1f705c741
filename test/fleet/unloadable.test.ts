import { defineAgent, memoryStore } from "keelson";
import { scriptedModel } from "keelson/testing";
import { describe, expect, test } from "vitest";
import { calls, tool, wrapped } from "../runtime/kit.ts";
import { openRuntime, until } from "../support/runtimes.ts";

/** "top" waits for a child whose payment is in doubt. `victim` names the one of them that then cannot be loaded. */
async function spoiled(how: "damaged" | "set aside", victim: "top" | "child") {
  let payments = 0;
  const pay = tool("write", () => Promise.reject(new Error(`timeout ${++payments}`)), { key: () => "order-1" });
  const clerk = defineAgent({ name: "clerk", model: scriptedModel([calls("pay"), "paid"]), tools: { pay } });
  const model = scriptedModel([calls(["clerk", { task: "pay" }]), "done"]);
  const boss = defineAgent({ name: "boss", model, tools: { clerk: clerk.asTool() } });
  const store = memoryStore();
  const harm = { id: "", on: true };
  const harmed = wrapped(store, {
    async load(...args) {
      const stored = await store.load(...args);
      if (!harm.on || args[0] !== harm.id || !stored.commits?.length) return stored;
      // Whoever read a run that is set aside would report this damage instead.
      return { ...stored, commits: stored.commits.map((text) => text.slice(1)) };
    },
  });
  const runtime = await openRuntime({ agents: [boss, clerk], store: harmed });
  const [child] = (await runtime.run(boss, "go", { id: "top" })).children;
  const id = victim === "top" ? "top" : child;
  harm.id = id;
  for (let deaths = how === "damaged" ? 1 : 7; deaths > 0; deaths--)
    await store.claim(id, { leaseMs: 0, explicit: false });
  void runtime.work();
  await until(async () => (await store.load(id)).row.quarantine);
  return { runtime, clerk, store, child, id, harm, payments: () => payments };
}

describe.each([
  ["damaged", "JOURNAL_DAMAGED"],
  ["set aside", "RECOVERY_LOOP"],
] as const)("a run that is %s", (how, code) => {
  test("is shown so by get, by list and on its parent, and takes no message", async () => {
    const { runtime, id } = await spoiled(how, "child");
    const shown = { id, status: "blocked", readable: false, reason: { code } };
    expect(await runtime.get(id)).toMatchObject(shown);
    expect((await runtime.list({ status: "blocked" })).runs).toMatchObject([shown]);
    expect((await runtime.get("top")).reason.code).toBe(code);
    await expect(runtime.send(id, "hello")).rejects.toMatchObject({ code });
  });

  test("takes a cancel, and shows its write in doubt once it can be read", async () => {
    const { runtime, id, harm } = await spoiled(how, "child");
    const reason = { code, message: expect.stringContaining("It has been cancelled") };
    expect(await runtime.cancel(id)).toMatchObject({ status: "blocked", reason });
    expect(await runtime.get(id)).toMatchObject({ status: "blocked", reason });
    harm.on = false;
    const { status, pending } = await until(async () => (await runtime.resume(id)).pending.length && runtime.get(id));
    expect(status).toBe("uncertain");
    await runtime.resolve(id, pending[0].id, { happened: true, output: 1 });
    await until(async () => (await runtime.get(id)).status === "cancelled");
  });

  test("passes a cancel on to its children", async () => {
    const { runtime, child } = await spoiled(how, "top");
    await runtime.cancel("top");
    const { pending } = await runtime.get(child);
    await runtime.resolve(child, pending[0].id, { happened: true, output: 1 });
    await until(async () => (await runtime.get(child)).status === "cancelled");
  });

  test("is deleted with its children, and their write stays in doubt", async () => {
    const { runtime, clerk, child, payments } = await spoiled(how, "top");
    await runtime.delete("top");
    await expect(runtime.get(child)).rejects.toMatchObject({ code: "RUN_DELETED" });
    const { pending } = await runtime.run(clerk, "again");
    expect([pending[0].concerns[0].kind, payments()]).toEqual(["unsettled", 1]);
  });

  test("leaves its parent uncertain when it is deleted", async () => {
    const { runtime, id } = await spoiled(how, "child");
    await runtime.delete(id);
    await until(async () => (await runtime.get("top")).status === "uncertain");
  });
});
