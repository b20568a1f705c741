import { defineAgent, KeelsonError, memoryStore } from "keelson";
import { scriptedModel } from "keelson/testing";
import { describe, expect, test } from "vitest";
import { calls, skippingClock, tool, wrapped } from "../runtime/kit.ts";
import { openRuntime, until } from "../support/runtimes.ts";

/** "top" waits for a child whose payment is in doubt. `victim` names the one of them that then cannot be loaded. */
async function spoiled(how: "damaged" | "set aside", victim: "top" | "child") {
  let payments = 0;
  const pay = tool("write", () => Promise.reject(new Error(`timeout ${++payments}`)), { key: () => "order-1" });
  const clerk = defineAgent({ name: "clerk", model: scriptedModel([calls("pay"), "paid"]), tools: { pay } });
  const model = scriptedModel([calls(["clerk", { task: "pay" }]), "done"]);
  const boss = defineAgent({ name: "boss", model, tools: { clerk: clerk.asTool() } });
  const clock = skippingClock();
  const store = memoryStore({ clock });
  const harm = { id: "", on: true };
  const harmed = wrapped(store, {
    async load(...args) {
      const stored = await store.load(...args);
      if (!harm.on || args[0] !== harm.id || !stored.commits?.length) return stored;
      // Whoever read a run that is set aside would report this damage instead.
      return { ...stored, commits: stored.commits.map((text) => text.slice(1)) };
    },
  });
  const runtime = await openRuntime({ agents: [boss, clerk], store: harmed, clock });
  const [child] = (await runtime.run(boss, "go", { id: "top" })).children;
  const id = victim === "top" ? "top" : child;
  harm.id = id;
  for (let deaths = how === "damaged" ? 1 : 7; deaths > 0; deaths--)
    await store.claim(id, { leaseMs: 0, explicit: false });
  void runtime.work();
  await until(async () => (await store.load(id)).row.quarantine);
  return { runtime, clock, clerk, store, child, id, harm, payments: () => payments };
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

  test("is cancelled for good, and its parent asks a person and does not repeat its write", async () => {
    const { runtime, clock, id, harm, payments } = await spoiled(how, "child");
    const reason = { code, message: expect.stringContaining("write in doubt") };
    const shown = { id, status: "cancelled", readable: false, reason };
    expect(await runtime.cancel(id)).toMatchObject(shown);
    expect((await runtime.list({ status: "cancelled" })).runs).toMatchObject([shown]);
    await until(async () => (await runtime.get("top")).status === "uncertain");

    harm.on = false;
    expect([await runtime.resume(id), await runtime.cancel(id)]).toMatchObject([shown, shown]);
    expect((await runtime.prune({ olderThanMs: 0 })).total).toBe(0);
    expect(await runtime.export(id)).toContain("intent");
    clock.skip(100_000);
    await runtime.resolve("top", (await runtime.get("top")).pending[0].id, { happened: false });
    const again = await until(async () => (await runtime.get("top")).pending.find(({ concerns }) => concerns?.length));
    expect([again.concerns[0].kind, payments()]).toEqual(["unsettled", 1]);
  });

  test("is cancelled with its parent, which shows the doubt before it ends", async () => {
    const { runtime, id } = await spoiled(how, "child");
    await runtime.cancel("top");
    expect((await runtime.get(id)).status).toBe("cancelled");
    const pending = await until(async () => (await runtime.get("top")).pending[0]);
    await runtime.resolve("top", pending.id, { happened: true, output: "paid" });
    await until(async () => (await runtime.get("top")).status === "cancelled");
  });

  test.each(["cancel", "delete"] as const)("wakes its parent though the process dies within %s", async (command) => {
    const { runtime, store, id } = await spoiled(how, "child");
    const dying = wrapped(store, {
      post: (to, item) => (to === "top" ? Promise.reject(new KeelsonError("INTERNAL", "dead")) : store.post(to, item)),
    });
    const operator = await openRuntime({ agents: [], store: dying, leaseMs: 200, onLog() {} });
    await operator[command](id).catch(() => {});
    await until(async () => (await runtime.get("top")).status === "uncertain");
  });

  test("passes a cancel on to its children", async () => {
    const { runtime, child } = await spoiled(how, "top");
    await runtime.cancel("top");
    const { pending } = await runtime.get(child);
    await runtime.resolve(child, pending[0].id, { happened: true, output: 1 });
    await until(async () => (await runtime.get(child)).status === "cancelled");
  });

  test("passes on a cancel whose sender died before it reached the children", async () => {
    const { runtime, store, child } = await spoiled(how, "top");
    const dying = wrapped(store, { list: () => Promise.reject(new KeelsonError("INTERNAL", "dead")) });
    const operator = await openRuntime({ agents: [], store: dying, onLog() {} });
    await expect(operator.cancel("top")).rejects.toThrow("dead");
    await store.claim("top", { leaseMs: 0, explicit: false });
    await until(async () => (await runtime.get("top")).status === "cancelled");
    expect(await store.wasPosted(child, "cancel")).toBe(true);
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
