import { defer, defineAgent, defineTool } from "keelson";
import { scriptedModel } from "keelson/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { SeenHeads } from "../../src/runtime/io/seen-heads.ts";
import { restorableStore } from "../../src/stores/memory/index.ts";
import { siteOn } from "../deploys/support.ts";
import { bank } from "./bank.ts";

/** A runtime that has paid A since a backup, on a store that cannot tell when it is put back. */
async function paidSinceBackup() {
  const site = bank();
  const { store, backUp } = restorableStore();
  const runtime = await site.open(store);
  const empty = backUp();
  for (const id of ["A", "B"]) await runtime.start(site.plain, id, { id });
  const rollBack = backUp();
  await runtime.resume("A");
  return { ...site, store, runtime, rollBack, empty };
}

test("a process that finds a run behind what it was acknowledged reports it, and every live run then asks", async () => {
  const { runtime, rollBack, paid, plain, restores } = await paidSinceBackup();
  expect(runtime.health().restored).toBeUndefined();
  rollBack();
  for (const run of [await runtime.resume("A"), await runtime.resume("B"), await runtime.run(plain, "C")]) {
    expect(run).toMatchObject({ status: "waiting", pending: [{ kind: "approval" }] });
  }
  expect([paid, restores(), runtime.health().restored?.cause]).toEqual([["A"], 1, expect.stringContaining("lost")]);
});

test("a task that is delivered again after its whole run was lost is not paid again", async () => {
  const { runtime, empty, paid, plain } = await paidSinceBackup();
  empty();
  await runtime.run(plain, "A", { id: "A" });
  expect([(await runtime.resume("A")).status, paid]).toEqual(["waiting", ["A"]]);
});

test("a loss that was noticed and confirmed is not reported again by a process that hears of it late", async () => {
  const { runtime, rollBack, open, store } = await paidSinceBackup();
  await new Promise((resolve) => setTimeout(resolve, 5));
  rollBack({ quiet: true });
  await (await open(store)).confirmRestore({ lossless: true });
  await runtime.get("A");
  expect((await store.state()).state.restored).toBeNull();
});

test("an append that is fenced makes its process look", async () => {
  const { store, backUp } = restorableStore();
  const rollBack = backUp();
  const agent = defineAgent({ name: "a", model: scriptedModel(() => rollBack() ?? "Done.") });
  let loads = 0;
  const runtime = await bank().open(
    { ...store, load: (...args) => (loads++ === 0 ? store.load(...args) : Promise.reject(new Error("down"))) },
    [agent],
  );
  await runtime.run(agent, "Go.").catch(() => {});
  expect((await store.state()).state.restored).not.toBeNull();
});

test("a read that was overtaken by an append is no alarm", async () => {
  const { store } = restorableStore();
  const { open, plain } = bank();
  let overtake: (() => Promise<unknown>) | undefined;
  const runtime = await open({
    ...store,
    async load(...args) {
      const [stored, first] = [await store.load(...args), overtake];
      overtake = undefined;
      await first?.();
      return stored;
    },
  });
  await runtime.start(plain, "A", { id: "A" });
  overtake = () => runtime.resume("A");
  expect((await runtime.get("A")).status).toBe("ready");
  expect([(await runtime.get("A")).status, runtime.health().restored]).toEqual(["completed", undefined]);
});

test("only the most recently acknowledged heads are remembered", () => {
  const heads = new SeenHeads();
  for (let n = 0; n < 30_000; n++) for (const id of [`run ${n}`, "busy"]) heads.acknowledged(id, 2, n);
  const lost = ["run 0", "run 25000", "busy"].map((id) => heads.lostSince(id, 1, heads.order));
  expect(lost).toEqual([undefined, 25_000, 29_999]);
});

test("confirming stops the marking of new runs, and clears only the marks that it is told to", async () => {
  const { runtime, rollBack, paid, plain } = await paidSinceBackup();
  rollBack({ quiet: true });
  await runtime.run(plain, "C", { id: "C" });
  for (const id of ["A", "B"]) await runtime.resume(id);
  await expect(runtime.confirmRestore({ runs: ["B", "typo"] })).rejects.toMatchObject({ code: "RUN_NOT_FOUND" });
  for (const wrong of [{ runs: "B" }, { lossless: "yes" }, { runs: [], lossless: true }, { run: ["B"] }]) {
    await expect(runtime.confirmRestore(wrong)).rejects.toMatchObject({ code: "INVALID_ARGUMENT" });
  }

  expect(await runtime.confirmRestore({ by: "ann" })).toEqual({ confirmed: true, cleared: [] });
  expect(runtime.health().restored).toBeUndefined();
  expect([(await runtime.run(plain, "D")).status, (await runtime.resume("B")).status]).toEqual([
    "completed",
    "waiting",
  ]);
  expect(await runtime.confirmRestore({ by: "ann", runs: ["B"] })).toEqual({ confirmed: false, cleared: ["B"] });
  for (const id of ["A", "B", "C"]) await runtime.resume(id);
  expect(paid).toEqual(["A", "D", "B"]);
  expect(await runtime.journal("B")).toContainEqual(expect.objectContaining({ kind: "confirmed", by: "ann" }));

  await runtime.cancel("A");
  expect((await runtime.confirmRestore({ lossless: true })).cleared).toEqual(["C"]);
  expect([(await runtime.resume("C")).status, paid]).toEqual(["completed", ["A", "D", "B", "C"]]);
});

test("a child that was asleep in the backup is still woken by its parent, and is confirmed with it", async () => {
  const { plain, paid, open } = bank();
  const { store, backUp } = restorableStore();
  const model = scriptedModel([{ calls: [{ tool: "plain", input: { task: "A" } }] }, "Done."]);
  const boss = defineAgent({ name: "boss", model, tools: { plain: plain.asTool() } });
  const post = (...args) => {
    if (args[1].key !== "start" || restored) return store.post(...args);
    restored = true;
    backUp()({ quiet: true });
    return store.state().then(() => "posted");
  };
  let restored = false;
  const runtime = await open({ ...store, post }, [boss]);
  await runtime.run(boss, "Go.", { id: "top" }).catch(() => {});
  void runtime.work();
  await expect.poll(async () => (await runtime.get("top")).pending, { timeout: 20_000 }).toHaveLength(1);
  expect([paid, (await runtime.confirmRestore({ runs: ["top"] })).cleared.length]).toEqual([[], 2]);
  await expect.poll(async () => (await runtime.get("top")).status, { timeout: 20_000 }).toBe("completed");
  expect(paid).toEqual(["A"]);
});

test("a lost read does not share its key with the same figures under its tool's next version", async () => {
  const { store, backUp } = restorableStore();
  const [site, keys] = [siteOn(store), []];
  function execute(_, { idempotencyKey }) {
    keys.push(idempotencyKey);
    return defer({ timeoutMs: 60_000 });
  }
  const model = scriptedModel([{ calls: [{ tool: "quote", input: { amount: 5 } }] }]);
  const quote = { description: "Quotes", effect: "read", inputSchema: z.object({ amount: z.number() }), execute };
  const deskAt = (version) => defineAgent({ name: "desk", model, tools: { quote: defineTool({ ...quote, version }) } });
  const dollars = deskAt(1);
  await (await site.deploy(dollars)).start(dollars, "Go.", { id: "r" });
  backUp()({ quiet: true });
  const marked = await site.deploy(dollars);
  const putBack = backUp();
  await marked.resume("r");
  putBack({ quiet: true });
  await (await site.deploy(deskAt(2))).resume("r");
  expect(new Set(keys).size).toBe(2);
});
