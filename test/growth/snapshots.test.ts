import { defineAgent, memoryStore } from "keelson";
import { scriptedModel } from "keelson/testing";
import { expect, test } from "vitest";
import { calls, entriesOf, setUp, storeAt, tool, wrapped } from "../runtime/kit.ts";
import { onEachDatabase, openRuntime } from "../support/runtimes.ts";
import { sql } from "../support/sql.ts";
import { isSummary, metered, obedientChat, say } from "./kit.ts";

async function chatIn(store, config) {
  const chat = obedientChat(config);
  const open = () => openRuntime({ agents: [chat.agent], store });
  const runtime = await open();
  await runtime.run(chat.agent, "Hello.", { id: "r" });
  return { ...chat, runtime, open };
}

const storedBytes = async (store, id = "r") => (await store.load(id)).commits.join("").length;

test("a message, a get and an approval read as much of an old chat as of a young one", async () => {
  const { store, meter } = metered(memoryStore());
  const { runtime } = await chatIn(store, { contextWindow: 20_000 });
  const bytesFor = async (from, count) => {
    meter.bytes = 0;
    for (let order = from; order < from + count; order++) {
      const { pending } = await say(runtime, ["look", { size: 4_000 }], ["pay", { order, large: true }]);
      await runtime.approve("r", pending[0].id);
      await runtime.resume("r");
      await runtime.get("r");
    }
    return meter.bytes;
  };
  await bytesFor(0, 20);
  const young = await bytesFor(20, 30);
  await bytesFor(50, 70);
  expect(await bytesFor(120, 30)).toBeLessThan(1.3 * young);
});

test("a write from before the snapshot is still known, with its large result, under a key that has changed", async () => {
  const store = memoryStore();
  const limits = { snapshotBytes: 1, historyBytes: 4_000 };
  const old = await chatIn(store, { limits });
  await say(old.runtime, ["pay", { order: "A", size: 1_000 }], ["mail", { size: 1_000 }]);
  for (let n = 0; n < 6; n++) await say(old.runtime, ["look", { size: 3_000 + n }]);
  await old.runtime.close();

  const sent = [];
  const record = (input) => sent.push(input);
  const next = obedientChat({
    limits,
    tools: {
      pay: tool("write", record, { key: ({ order }) => `order:${order}`, once: "run" }),
      mail: tool("write", record),
    },
  });
  const runtime = await openRuntime({ agents: [next.agent], store });
  await say(runtime, ["pay", { order: "A", size: 1_000 }], ["mail", { size: 1_000 }]);
  expect(sent).toEqual([]);
  expect(await entriesOf(runtime, "duplicate")).toMatchObject([
    { result: { output: { receipt: 1, note: "n".repeat(1_000) } } },
  ]);
  expect(await entriesOf(runtime, "refused")).toMatchObject([
    { code: "REPEATED", error: expect.stringContaining('"receipt":2') },
  ]);
  expect(next.prompts[0]).toContain("These calls have been carried out");
});

test("a message id and an answer count once, however long ago they came", async () => {
  const { runtime } = await chatIn(memoryStore(), { limits: { snapshotBytes: 1 } });
  await runtime.send("r", JSON.stringify([["pay", { order: 1, large: true }]]), { id: "first" });
  const [{ id }] = (await runtime.resume("r")).pending;
  await runtime.approve("r", id);
  for (let n = 0; n < 3; n++) await say(runtime, ["look", { size: n }]);
  expect((await runtime.send("r", "again", { id: "first" })).status).toBe("suspended");
  await expect(runtime.approve("r", id)).rejects.toMatchObject({ code: "ALREADY_ANSWERED" });
});

test("a retry that is safe and succeeded takes no place among the writes that may report late", async () => {
  const store = memoryStore();
  let tries = 0;
  const put = tool("idempotent", () => (tries++ === 0 ? Promise.reject(new Error("Reset.")) : "ok"));
  const { runtime } = await chatIn(store, { tools: { put }, limits: { snapshotBytes: 1 } });
  expect((await say(runtime, ["put", {}])).status).toBe("suspended");
  expect(tries).toBe(2);
  const { snapshot } = await store.load("r", 0, { bytes: 1, snapshot: 1_000 });
  expect(JSON.parse(snapshot.text).control.givenUp).toEqual([]);
});

test("a restore between two pages of a reading is not taken for damage", async () => {
  const [lost, restored] = [memoryStore(), memoryStore()];
  await say((await chatIn(lost)).runtime, ["look", { size: 1 }]);
  await say((await chatIn(restored)).runtime, ["look", { size: 2 }]);
  let pages = 0;
  const load = (id, after, page) => (page && pages++ < 3 ? lost : restored).load(id, after, page && { bytes: 1 });
  const reader = await openRuntime({ store: wrapped(restored, { load }) });
  expect((await reader.get("r")).status).toBe("suspended");
  pages = 0;
  expect((await reader.verify()).problems).toEqual([]);
});

onEachDatabase((freshStore) => {
  test.each([
    ["is missing", "DELETE FROM snapshots"],
    ["has its usage lowered", `UPDATE snapshots SET text = replace(text, '"toolCalls":', '"toolCalls":0,"x":')`],
    ["is cut short", "UPDATE snapshots SET text = substr(text, 1, 100)"],
    ["has lost its past", "DELETE FROM pasts"],
    ["has another past", `UPDATE pasts SET text = replace(text, '"order":1', '"order":9')`],
  ])("a snapshot that %s costs only time, and the next one is whole", async (_, damage) => {
    const location = freshStore();
    const { store, meter } = metered(await storeAt(location));
    const { runtime, open, made } = await chatIn(store, { limits: { snapshotBytes: 1, historyBytes: 4_000 } });
    for (let order = 1; order <= 4; order++) await say(runtime, ["pay", { order }], ["look", { size: 3_000 }]);
    const before = await runtime.get("r");
    await sql(location, damage);

    const other = await open();
    expect(await other.get("r")).toEqual(before);
    for (let n = 0; n < 6; n++) await say(other, ["pay", { order: 1 }], ["look", { size: 3_000 + n }]);
    expect(made).toHaveLength(4);
    expect(await entriesOf(other, "duplicate")).toHaveLength(6);
    expect(await other.verify()).toEqual({ ok: true, total: 1, problems: [] });
    const whole = await storedBytes(store);
    meter.bytes = 0;
    await (await open()).resume("r");
    expect(meter.bytes).toBeLessThan(whole);
  });

  test("damage before the snapshot is found by verify and export, and damage after it stops the run", async () => {
    const location = freshStore();
    const { runtime } = await chatIn(await storeAt(location), { limits: { snapshotBytes: 1 } });
    await say(runtime, ["look", { size: 10 }]);
    await sql(location, "UPDATE commits SET text = replace(text, 'xxxxxxxxxx', 'yyyyyyyyyy')");
    expect((await runtime.verify()).problems).toMatchObject([{ reason: { code: "JOURNAL_DAMAGED" } }]);
    await expect(runtime.export("r")).rejects.toMatchObject({ code: "JOURNAL_DAMAGED" });
    await sql(location, "UPDATE commits SET text = replace(text, 'suspend', 'continue')");
    expect(await runtime.get("r")).toMatchObject({ status: "blocked", reason: { code: "JOURNAL_DAMAGED" } });
  });

  test("a run whose wake met damage before the snapshot is shown as damaged until it is repaired", async () => {
    const location = freshStore();
    const { runtime } = await chatIn(await storeAt(location), { limits: { snapshotBytes: 1 } });
    await say(runtime, ["look", { size: 10 }]);
    await sql(location, "UPDATE commits SET text = replace(text, 'xxxxxxxxxx', 'yyyyyyyyyy')");
    await runtime.resume("r", { wake: true });
    expect((await runtime.get("r")).reason?.code).toBe("JOURNAL_DAMAGED");
    await sql(location, "UPDATE commits SET text = replace(text, 'yyyyyyyyyy', 'xxxxxxxxxx')");
    expect((await runtime.get("r")).reason?.code).toBe("RUN_RESTORED");
  });

  test("many tools are stored once, a process without the agent reads them, and a new run mends them", async () => {
    const location = freshStore();
    const store = await storeAt(location);
    const tools = Object.fromEntries(Array.from({ length: 100 }, (_, n) => [`tool${n}`, tool("read", () => n)]));
    const { run, runtime } = await setUp([calls("tool7"), "Done."], { tools }, { store });
    await Promise.all(["a", "b"].map((id) => run({ id })));
    expect(await storedBytes(store, "b")).toBeLessThan(6_000);
    const reader = await openRuntime({ store });
    expect(await reader.get("b")).toEqual(await runtime.get("b"));
    expect(Object.keys((await reader.journal("b"))[0].revision.tools)).toHaveLength(100);

    await sql(location, "UPDATE shared_texts SET text = replace(text, 'A tool', 'A fool')");
    expect((await reader.verify("b")).problems).toMatchObject([{ reason: { code: "JOURNAL_DAMAGED" } }]);
    await run({ id: "c" });
    expect(await reader.verify()).toEqual({ ok: true, total: 3, problems: [] });
  });
});

test("a state that grows is stored as its change, and is given whole", async () => {
  const store = memoryStore();
  const { run, runtime } = await setUp(
    () => calls("look"),
    {
      tools: { look: tool("read", () => null) },
      initialize: () => ({ notes: [] }),
      reduce: ({ state: { notes } }) =>
        notes.length < 100
          ? { kind: "continue", state: { notes: [...notes, `${notes.length}`.padEnd(1_000)] } }
          : { kind: "complete", result: null },
    },
    { store },
  );
  expect((await run()).state.notes).toHaveLength(100);
  expect(await storedBytes(store)).toBeLessThan(300_000);
  expect((await entriesOf(runtime, "transition"))[50].state.notes).toHaveLength(50);
});

test("a journal past its limit blocks the run until the limit is raised", async () => {
  const { runtime } = await chatIn(memoryStore(), { limits: { journalBytes: 20_000 } });
  expect(await say(runtime, ["look", { size: 30_000 }])).toMatchObject({
    status: "blocked",
    reason: { code: "JOURNAL_FULL", raise: { limit: "journalBytes" } },
  });
  await runtime.extend("r", { limits: { journalBytes: 100_000 } });
  expect((await runtime.resume("r")).text).toBe("Done.");
});

test("results that the model is shown little of are summarised all the same, once they pass historyBytes", async () => {
  let looks = 0;
  const agent = defineAgent({
    name: "reader",
    model: scriptedModel((request) => (isSummary(request) ? "So far." : looks < 30 ? calls("look") : "Done.")),
    tools: { look: tool("read", () => `${looks++}`.padEnd(10_000)) },
    limits: { excerptBytes: 100, historyBytes: 100_000 },
  });
  const runtime = await openRuntime({ agents: [agent] });
  expect((await runtime.run(agent, "task", { id: "r" })).status).toBe("completed");
  expect(await entriesOf(runtime, "summary")).toHaveLength(3);
});

test("a summary that historyBytes calls for reserves no fewer tokens than it uses", async () => {
  let looks = 0;
  const agent = defineAgent({
    name: "reader",
    model: scriptedModel((request) => ({
      ...(isSummary(request) ? { text: "So far." } : looks < 12 ? { calls: [{ tool: "look" }] } : { text: "Done." }),
      usage: { input: Math.ceil(JSON.stringify(request.prompt).length / 4), output: 5 },
    })),
    tools: { look: tool("read", () => `${looks++}`.padEnd(50_000)) },
    limits: { historyBytes: 500_000 },
    budget: { tokens: 1e8 },
  });
  const runtime = await openRuntime({ agents: [agent] });
  await runtime.run(agent, "task", { id: "r" });
  const request = (await entriesOf(runtime, "request")).find(({ summarize }) => summarize);
  const [summary] = await entriesOf(runtime, "summary");
  expect(request.tokens).toBeGreaterThanOrEqual(summary.tokens);
});
