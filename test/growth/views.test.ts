import { syncBuiltinESMExports } from "node:module";
import v8 from "node:v8";
import { defineAgent, memoryStore, verifyExport, verifyExportStream } from "keelson";
import { uiMessageStream, uiMessages } from "keelson/chat";
import { createConsole } from "keelson/console";
import { scriptedModel } from "keelson/testing";
import { expect, test, vi } from "vitest";
import { Timeline } from "../../src/runtime/queries/timeline.ts";
import { tool } from "../runtime/kit.ts";
import { openRuntime } from "../support/runtimes.ts";
import { metered, obedientChat, say } from "./kit.ts";

async function chat(config) {
  const { store, meter } = metered(memoryStore());
  const { agent } = obedientChat(config);
  const runtime = await openRuntime({ agents: [agent], store });
  await runtime.run(agent, "Hello.", { id: "r" });
  const handler = createConsole({ runtime, authenticate: () => ({ by: "ann" }) });
  const api = async (path) => (await handler(new Request(`http://localhost/api/runs/r/${path}`))).json();
  const stream = async (request) => (await uiMessageStream(runtime, "r", { request })).text();
  return { runtime, meter, api, stream };
}

const posting = (id) => ({ chatId: "c", answers: [], message: { id, content: "" } });

test("a reply, a reconnect and a request's card read as much of an old chat as of a young one", async () => {
  const { runtime, meter, api, stream } = await chat({ contextWindow: 20_000 });
  const bytesFor = async (from, count) => {
    let bytes = 0;
    for (let order = from; order < from + count; order++) {
      const calls = [
        ["look", { size: 4_000 }],
        ["pay", { order, large: true }],
      ];
      await runtime.send("r", JSON.stringify(calls), { id: `m${order}` });
      const [{ id }] = (await runtime.resume("r")).pending;
      meter.bytes = 0;
      const reply = await stream(posting(`m${order}`));
      expect(reply).toContain(`"messageId":"reply-${order + 1}"`);
      expect(reply).toContain("tool-approval-request");
      expect(await stream()).toBe(reply);
      expect((await api(`requests/${id}`)).open).toMatchObject({ input: { order }, said: { value: "" } });
      bytes += meter.bytes;
      await runtime.approve("r", id);
      await runtime.resume("r");
    }
    return bytes;
  };
  await bytesFor(0, 10);
  const young = await bytesFor(10, 10);
  await bytesFor(20, 20);
  expect(await bytesFor(40, 10)).toBeLessThan(1.3 * young);
});

test("views say the same with a snapshot at every stop as with none", async () => {
  const seen = async (snapshotBytes) => {
    const { runtime, api, stream } = await chat({ limits: { snapshotBytes } });
    const views = [];
    const look = async (id, reply) => {
      const continuing = { chatId: "c", answers: [], continues: { reply, steps: 1 } };
      const streams = [await stream(), await stream(posting("m1")), await stream(continuing)];
      const { open, answer } = await api(`requests/${id}`);
      views.push(streams.join("").replace(/"(toolCallId|approvalId)":"[^"]*"/g, ""), open?.said, answer?.by);
    };
    for (let order = 1; order <= 3; order++) {
      await runtime.send("r", JSON.stringify([["pay", { order, large: true, size: 9_000 }]]), { id: `m${order}` });
      const [{ id }] = (await runtime.resume("r")).pending;
      await look(id, order);
      await runtime.approve("r", id, { by: "bob" });
      await runtime.resume("r");
      await look(id, order);
    }
    for (const entry of await runtime.journal("r")) expect(await api(`entries/${entry.position}`)).toEqual(entry);
    return views;
  };
  expect(await seen(1)).toEqual(await seen(2 ** 30));
});

test("a timeline holds no result of an earlier turn", async () => {
  const { runtime } = await chat();
  await say(runtime, ["look", { size: 9_000 }]);
  const timeline = new Timeline();
  for (const entry of await runtime.journal("r")) {
    timeline.add(entry);
    if (entry.kind === "proposal") expect(JSON.stringify(timeline.run)).not.toContain("x".repeat(9_000));
  }
});

test("a run too large to hold is refused as one value, and given in pieces", async ({ onTestFinished }) => {
  const { runtime, api } = await chat();
  for (let n = 0; n < 3; n++) await say(runtime, ["look", { size: 500_000 + n }]);
  const text = await runtime.export("r");
  const small = { ...v8.getHeapStatistics(), heap_size_limit: 8 * 1024 * 1024 };
  const heap = vi.spyOn(v8, "getHeapStatistics").mockReturnValue(small);
  syncBuiltinESMExports();
  onTestFinished(() => {
    heap.mockRestore();
    syncBuiltinESMExports();
  });

  for (const whole of [() => runtime.export("r"), () => runtime.journal("r"), () => runtime.messages("r")])
    await expect(whole()).rejects.toMatchObject({
      code: "TOO_LARGE_TO_HOLD",
      message: expect.stringContaining("over 1 MiB"),
    });
  await expect(runtime.import(text)).rejects.toMatchObject({ code: "TOO_LARGE_TO_HOLD" });
  expect((await Array.fromAsync(runtime.exportStream("r"))).join("")).toBe(text);
  expect(await verifyExportStream(runtime.exportStream("r"))).toEqual({ ok: true, total: 1, problems: [] });
  expect(await uiMessages(runtime, "r")).toHaveLength(8);
  expect((await api("messages")).total).toBe(11);
  expect(await api("messages/10")).toMatchObject({ text: "Done." });
});

test("an export with shared contracts and patched states verifies, cut anywhere, and imports", async () => {
  const agent = defineAgent({
    name: "notes",
    model: scriptedModel([1, 2, 3].map((n) => ({ calls: [{ tool: "look", input: { n } }] })).concat("Done.")),
    tools: { look: tool("read", ({ n }) => n, { description: "é€".repeat(1_500) }) },
    initialize: () => ({ notes: ["n".repeat(3_000)] }),
    reduce: ({ state, outcomes }) => ({
      ...(outcomes.length > 0 ? { kind: "continue" } : { kind: "complete", result: "done" }),
      state: { notes: [...state.notes, "more"] },
    }),
  });
  const from = await openRuntime({ agents: [agent], store: memoryStore() });
  const run = await from.run(agent, "Go.", { id: "r" });
  expect(run.reason).toBeUndefined();
  const text = await from.export("r");
  expect(text).toMatch(/^\{"format":2,"shared":.*"patch":/s);

  const bytes = Buffer.from(text);
  async function* pieces(end) {
    for (let at = 0; at < end; at += 7) yield bytes.subarray(at, Math.min(end, at + 7));
  }
  expect(await verifyExportStream(pieces(bytes.length))).toEqual({ ok: true, total: 1, problems: [] });
  expect((await verifyExportStream(pieces(bytes.length - 9))).ok).toBe(false);
  for (const spoilt of [text.replace("é", "e"), text.slice(text.indexOf("\n"))])
    expect(verifyExport(spoilt).problems).toMatchObject([{ reason: { code: "JOURNAL_DAMAGED" } }]);

  const to = await openRuntime({ store: memoryStore() });
  expect(await to.import(text)).toMatchObject([{ state: run.state }]);
  expect([await to.export("r"), (await to.verify()).ok]).toEqual([text, true]);
});
