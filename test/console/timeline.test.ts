import { DatabaseSync } from "node:sqlite";
import { ask, defineAgent, defineTool } from "keelson";
import { createConsole } from "keelson/console";
import { scriptedModel } from "keelson/testing";
import { expect, test, vi } from "vitest";
import { z } from "zod";
import { CachedRead } from "../../src/console/cached-read.ts";
import { diffOf } from "../../src/console/diff.ts";
import { spawnScript } from "../support/processes.ts";
import { openRuntime, until } from "../support/runtimes.ts";
import { scratchPath } from "../support/scratch.ts";

async function consoleOn(store: string) {
  const runtime = await openRuntime({ store });
  const handle = createConsole({ runtime, authenticate: () => ({ by: "ops" }) });
  const get = async (path: string) => (await handle(new Request(`https://app.example/api/${path}`))).json();
  const titles = async () =>
    (await get("runs/r/timeline")).items.flatMap((item) => item.notes ?? item).map(({ title }) => title);
  return { runtime, get, titles };
}

function reader(turns: number, page: string) {
  const read = defineTool({ description: "Read", effect: "read", inputSchema: z.object({}), execute: () => page });
  const model = scriptedModel(({ turn }) => (turn < turns ? { calls: [{ tool: "read" }] } : page));
  return defineAgent({ name: "reader", model, tools: { read }, limits: { turnsWithoutProgress: 1_000 } });
}

async function finished(agent) {
  const store = scratchPath();
  await (await openRuntime({ agents: [agent], store })).run(agent, "Read", { id: "r" });
  return store;
}

test("a long run is sent a page at a time, the latest first, and any turn can be reached", async () => {
  const { get } = await consoleOn(await finished(reader(69, "text")));
  const latest = await get("runs/r/timeline");
  expect(latest).toMatchObject({ from: 47, total: 72 });
  expect(latest.items.slice(-2)).toMatchObject([{ number: 70 }, { title: "Completed" }]);
  expect((await get("runs/r/timeline?from=0")).items.slice(0, 2)).toMatchObject([{ title: "Started" }, { number: 1 }]);
  expect((await get("runs/r/timeline?turn=33")).items[0]).toMatchObject({ number: 33, calls: [{ status: "ok" }] });
  expect((await get("runs/r/timeline?show=events")).total).toBe(2);
  expect(await get("runs/r/messages")).toMatchObject({ from: 21, total: 71 });
});

test("a large value is sent in part, with the way to the rest", async () => {
  const page = "0123456789".repeat(50_000);
  const { get } = await consoleOn(await finished(reader(1, page)));
  const [run, timeline, messages] = await Promise.all(
    ["", "/timeline", "/messages"].map((path) => get(`runs/r${path}`)),
  );
  expect(JSON.stringify([run, timeline, messages]).length).toBeLessThan(10_000);
  for (const { source, path } of [run.result, timeline.items[1].calls[0].output, messages.items[2].text])
    expect(path.reduce((at, key) => at[key], await get(`runs/r/${source}`)) === page).toBe(true);
});

test("a deploy shows as a decision and a handoff, and the new request shows how its input changed", async () => {
  const store = scratchPath();
  const Dollars = z.object({ usd: z.number() });
  const common = {
    name: "payer",
    model: scriptedModel([{ calls: [{ tool: "pay", input: { usd: 5 } }] }]),
    policy: { version: "v1", authorize: () => ask("Check it") },
  };
  const pay = { description: "Pay", execute: () => "paid" };
  const State = z.object({ paid: z.int() });
  const first = defineAgent({
    ...common,
    tools: { pay: defineTool({ ...pay, inputSchema: Dollars }) },
    stateSchema: State,
    initialize: () => ({ paid: 0 }),
    reduce: ({ state }) => ({ kind: "continue", state }),
  });
  const second = defineAgent({
    ...first,
    version: 2,
    tools: {
      pay: defineTool({
        ...pay,
        version: 2,
        inputSchema: z.object({ cents: z.int() }),
        migrations: { 2: { from: Dollars, migrate: ({ usd }) => ({ cents: usd * 100 }) } },
      }),
    },
    stateSchema: State.extend({ tier: z.string() }),
    migrations: { 2: { from: State, migrate: (old) => ({ ...old, tier: "standard" }) } },
  });
  const old = await openRuntime({ agents: [first], store });
  await old.run(first, "Pay", { id: "r" });
  await old.close();
  const { get, titles } = await consoleOn(store);
  expect((await titles()).at(-1)).toBe("Approval asked for pay");

  const { pending } = await (await openRuntime({ agents: [second], store })).resume("r");
  const open = await until(async () => (await get(`runs/r/requests/${pending[0].id}`)).open);
  expect(open.changes.fields.slice(0, 2)).toEqual([
    { path: "input.usd", from: "5" },
    { path: "input.cents", to: "500" },
  ]);
  expect((await titles()).slice(3).sort()).toEqual([
    "Approval asked for pay again",
    "Change found: program, tools",
    "Handed over from version 1 to 2",
    "The input of pay was converted for its new version",
  ]);
  const notes = (await get("runs/r/timeline?show=state")).items.flatMap((item) => item.notes ?? item);
  expect(notes.filter(({ ofState }) => ofState).map(({ diff }) => diff.fields)).toEqual([
    [{ path: "paid", to: "0" }],
    [{ path: "tier", to: '"standard"' }],
  ]);
});

test("a write whose worker was killed reaches the inbox with no worker left, and the timeline shows the crash", async () => {
  const store = scratchPath();
  expect((await spawnScript(new URL("crashing.ts", import.meta.url), [store]).ended).signal).toBe("SIGKILL");
  const { runtime, get, titles } = await consoleOn(store);
  await until(async () => (await runtime.get("r")).status === "uncertain");
  vi.setSystemTime(Date.now() + 10_000);
  const { items } = await get("inbox").finally(vi.useRealTimers);
  expect(items).toMatchObject([{ pending: { kind: "uncertain", tool: "pay" } }]);
  expect((await get("runs/r/timeline")).items[1].calls).toMatchObject([{ status: "uncertain" }]);

  await runtime.resolve("r", items[0].pending.id, { happened: true, by: "ops" });
  await runtime.cancel("r");
  await until(async () => (await titles()).includes("Stopped for good"));
  expect((await titles()).slice(1, 3)).toEqual(["pay ended without a result", "pay confirmed as done by ops"]);
});

test("a run whose record was altered does not verify, and shows none of it", async () => {
  const store = await finished(reader(1, "honest"));
  expect(await (await consoleOn(store)).get("runs/r/verify")).toMatchObject({ ok: true });
  using database = new DatabaseSync(store);
  database.exec("UPDATE commits SET text = replace(text, 'honest', 'forged')");
  const { get } = await consoleOn(store);
  expect(await get("runs/r")).toMatchObject({
    readable: false,
    status: "blocked",
    reason: { code: "JOURNAL_DAMAGED" },
  });
  expect(await get("runs/r/verify")).toMatchObject({ ok: false });
  expect(await get("runs/r/timeline")).toMatchObject({ error: { code: "JOURNAL_DAMAGED" } });
});

test("a diff names what was added to a list, and where two long texts part", () => {
  expect(diffOf({ list: [1, 2, 3], gone: null }, { list: [1, 9, 2, 3] }).fields).toEqual([
    { path: "list[1]", to: "9" },
    { path: "gone", from: "null" },
  ]);
  const [{ from, to }] = diffOf(`${"a".repeat(9_000)}old`, `${"a".repeat(9_000)}new`).fields;
  expect([from, to]).toEqual([expect.stringMatching(/^…a+old"$/), expect.stringMatching(/^…a+new"$/)]);
  expect(diffOf([], Array(100).fill(0)).omitted).toBe(60);
});

test("a costly read is shared until its pause is over, and a failed one is not kept", async () => {
  vi.useFakeTimers({ toFake: ["performance"] });
  try {
    let reads = 0;
    const reading = new CachedRead(async () => {
      vi.advanceTimersByTime(100);
      if (++reads === 1) throw new Error("down");
      return reads;
    });
    const after = (ms: number, current: boolean) => {
      vi.advanceTimersByTime(ms);
      return reading.get(() => current);
    };
    await expect(after(0, true)).rejects.toThrow("down");
    expect([await after(0, true), await after(399, false), await after(1, false)]).toEqual([2, 2, 3]);
    expect([await after(4_999, true), await after(1, true)]).toEqual([3, 4]);
  } finally {
    vi.useRealTimers();
  }
});
