import { copyFileSync, readFileSync } from "node:fs";
import { DatabaseSync } from "node:sqlite";
import { allow, ask, defineAgent, memoryStore, openStore } from "keelson";
import { backtest, manualClock, scriptedModel } from "keelson/testing";
import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { refundDesk } from "../journal/format-1-agent.ts";
import { onEachDatabase, openRuntime } from "../support/runtimes.ts";
import { scratchPath } from "../support/scratch.ts";
import { desk, limits, Refund } from "./desk.ts";

async function past(tasks: string[], settings = {}, options: { clock?; store? } = {}) {
  const agent = desk(settings);
  const runtime = await openRuntime({ agents: [agent], store: memoryStore({ clock: options.clock }), ...options });
  for (const id of tasks) await runtime.run(agent, id, { id });
  async function answer(id: string, how: "approve" | "reject", more = {}) {
    await runtime[how](id, (await runtime.get(id)).pending[0].id, { by: "ann", ...more });
    return runtime.resume(id);
  }
  const under = (changes = {}, more = {}) => runtime.backtest({ agent: desk({ ...settings, ...changes }), ...more });
  return { runtime, answer, under };
}

const brief = ({ changed }) =>
  changed.map((each) => `${each.input.amount} ${each.was}>${each.now} ${each.answer} ${each.carriedOut}`).sort();
const causes = ({ groups }) => groups.unjudged.map(({ what, code, count }) => `${count} ${what} ${code}`).sort();

onEachDatabase((freshStore) => {
  test("it reports each changed verdict with what came of the call, and an export gives the same", async () => {
    const [store, paid] = [freshStore(), []];
    const { runtime, answer } = await past(["5 50", "200", "300", "400", "2000"], { paid }, { store });
    await answer("200", "approve");
    await answer("300", "reject");
    expect(await runtime.backtest()).toMatchObject({ ok: true, runs: 5, calls: 6, changed: [] });

    const authorize = ({ call }) => (call.input.amount === 50 ? ask("odd") : allow());
    const agents = [desk({ paid, policy: { version: "2", authorize } })];
    const readOnly = await openStore(store, { readOnly: true });
    onTestFinished(() => readOnly.close());
    const report = await (await openRuntime({ agents, store: readOnly })).backtest();
    expect(brief(report)).toEqual([
      "200 ask>allow approved true",
      "2000 deny>allow null false",
      "300 ask>allow rejected false",
      "400 ask>allow unanswered false",
      "50 allow>ask null true",
    ]);
    expect(report.groups.changed[0]).toMatchObject({ count: 3, asked: 3, approved: 1, rejected: 1, carriedOut: 1 });
    expect(paid).toHaveLength(3);

    const { runs } = await runtime.summaries();
    const text = (await Promise.all(runs.map(({ id }) => runtime.export(id)))).join("");
    expect(await backtest({ agents, export: text + text })).toEqual(report);
    await expect(backtest({ agents, export: text.replace("Done.", "Gone.") })).rejects.toMatchObject({
      code: "JOURNAL_DAMAGED",
    });
  });
});

test("an edited call counts once, and its first input counts as turned down", async () => {
  const { answer, under } = await past(["500"]);
  await answer("500", "approve", { input: { order: "500", amount: 50 } });
  expect(await under()).toMatchObject({ ok: true, calls: 1 });
  expect(brief(await under({ policy: limits(900) }))).toEqual(["500 ask>allow edited false"]);
  expect(brief(await under({ policy: limits(10) }))).toEqual(["50 allow>ask approved true"]);
});

test("other approvers are a change, and a tool's own question is not the policy's", async () => {
  const refund = { description: "Refund", inputSchema: Refund, execute: () => "ok", needsApproval: true };
  const { under } = await past(["5", "500"], { tools: { refund } });
  expect((await under()).ok).toBe(true);
  expect((await under({ policy: limits(100, 1_000, { role: "finance", count: 2 }) })).changed).toMatchObject([
    { runId: "500", was: "ask", now: "ask", needs: { was: [], now: [{ role: "finance", count: 2 }] } },
  ]);
});

test("a fork's copy of its original does not count twice", async () => {
  const { runtime, under } = await past(["1 2 3"]);
  await runtime.fork("1 2 3", { turn: 3, id: "again" });
  await runtime.resume("again");
  const { changed } = await under({ policy: limits(0) });
  expect(changed.filter(({ input }) => input.amount < 3).map(({ runId }) => runId)).toEqual(["1 2 3", "1 2 3"]);
  expect((await under()).ok).toBe(true);
});

test("since goes by when the policy ruled", async () => {
  const clock = manualClock();
  const { answer, under } = await past(["1", "2 200 3"], {}, { clock });
  await clock.advance(60_000);
  const since = new Date(clock.now());
  await answer("2 200 3", "approve");
  const report = await under({ policy: limits(0, 0) }, { since });
  expect([report.runs, ...brief(report)]).toEqual([1, "200 ask>deny approved true", "3 allow>deny null true"]);
});

test("old inputs and states go through their migrations, or are named", async () => {
  const State = z.object({ spent: z.number() });
  const reduce = ({ state, outcomes: [done] }) =>
    done ? { kind: "continue", state: { spent: state.spent + done.input.amount } } : { kind: "complete", result: "ok" };
  const { under } = await past(["20 30"], { stateSchema: State, initialize: () => ({ spent: 0 }), reduce });
  const inCents = {
    version: 2,
    migrations: { 2: { from: State, migrate: ({ spent }) => ({ spent: spent * 100 }) } },
    refund: {
      version: 2,
      migrations: { 2: { from: Refund, migrate: (old) => ({ ...old, amount: old.amount * 100 }) } },
    },
    policy: {
      version: "2",
      authorize: ({ call, state }) => (state.spent + call.input.amount > 4_000 ? ask("") : allow()),
    },
  };
  const report = await under(inCents);
  expect([brief(report), report.diverged, report.unjudged]).toEqual([["3000 allow>ask null true"], [], []]);
  expect(causes(await under({ refund: { version: 2 } }))).toEqual([
    "2 call MIGRATION_MISSING",
    "2 stage MIGRATION_MISSING",
  ]);
  expect(
    causes(await under({ version: 2, stateSchema: z.object({ cents: z.number() }), initialize: () => ({ cents: 0 }) })),
  ).toEqual(["2 call MIGRATION_MISSING", "3 stage MIGRATION_MISSING", "3 stage MIGRATION_MISSING"]);
});

test("a field that the tool's schema has gained has its default", async () => {
  const { under } = await past(["5"]);
  const inputSchema = Refund.extend({ currency: z.string().default("usd") });
  const policy = { version: "2", authorize: ({ call }) => (call.input.currency === "usd" ? allow() : ask("foreign")) };
  expect((await under({ refund: { inputSchema }, policy })).ok).toBe(true);
});

test("the policy gets what today's transform gives, unless that is never the same twice", async () => {
  const giving = (amountOf) => ({
    refund: { inputSchema: Refund.transform((input) => ({ ...input, amount: amountOf(input.amount) })) },
  });
  const { under } = await past(["5"], giving(Math.round));
  expect((await under()).ok).toBe(true);
  expect(brief(await under(giving((amount) => amount * 100)))).toEqual(["500 allow>ask null true"]);
  const reworded = { refund: { ...giving((amount) => amount * 100).refund, description: "Takes dollars now." } };
  expect(brief(await under(reworded))).toEqual(["500 allow>ask null true"]);
  let time = 6;
  const ticking = await past(
    ["5"],
    giving(() => time++),
  );
  time = 500;
  expect((await ticking.under()).ok).toBe(true);
});

test("a policy that throws, loops or lacks its tool, task or agent is never passed", async () => {
  const { runtime, under } = await past(["1 2 3"], { limits: { stageMs: 200 } });
  function authorize({ call: { input } }) {
    if (input.amount === 1) throw new Error("oops");
    while (input.amount === 2);
    return ask("three");
  }
  const report = await under({ policy: { version: "2", authorize } });
  expect([...causes(report), ...brief(report)]).toEqual([
    "1 call STAGE_FAILED",
    "1 call STAGE_TIMEOUT",
    "3 allow>ask null true",
  ]);
  for (const { reason } of report.unjudged) expect(reason.message).toMatch(/\. Fix it\.$/);
  expect(causes(await under({ tools: {} }))).toEqual(["3 call TOOL_MISSING"]);
  expect(causes(await under({ taskSchema: z.object({ id: z.string() }) }))).toContain("3 call TASK_INVALID");
  const other = { agents: [desk({ name: "other" })], export: await runtime.export("1 2 3") };
  expect(causes(await backtest(other))).toEqual(["1 run AGENT_MISSING"]);
  expect(await backtest({ ...other, skipUnknown: true })).toMatchObject({ ok: true, runs: 0 });
});

test("it uses the recorded facts, and names one that was not recorded", async () => {
  let loads = 0;
  const load = () => ({ customer: { limit: 10, loads: ++loads }, flagged: {} });
  const reading = (holds) => ({
    policy: { version: String(holds), load, authorize: (input) => (holds(input) ? ask("") : allow()) },
  });
  const { under } = await past(
    ["5"],
    reading(() => false),
  );
  expect(brief(await under(reading(({ facts }) => facts.customer.limit === 10)))).toEqual(["5 allow>ask null true"]);
  expect((await under(reading(({ facts, call }) => facts.flagged[call.input.order]))).ok).toBe(true);
  expect((await under(reading(({ facts }) => facts.customer.risky))).unjudged).toMatchObject([
    { reason: { code: "FACTS_UNRECORDED", message: expect.stringContaining("facts.customer.risky") } },
  ]);
  for (const holds of [({ facts }) => facts.refund?.blocked, ({ facts }) => Object.hasOwn(facts, "risky")])
    expect(causes(await under(reading(holds)))).toEqual(["1 call FACTS_UNRECORDED"]);
  const unloaded = { version: "2", authorize: ({ facts }) => (facts?.customer ? allow() : ask("unknown")) };
  expect(brief(await under({ policy: unloaded }))).toEqual(["5 allow>ask null true"]);
  expect(loads).toBe(1);
  const factless = await past(["5"]);
  for (const holds of [({ facts }) => facts?.risky, ({ facts, call }) => facts?.[call.input.order]])
    expect(causes(await factless.under(reading(holds)))).toEqual(["1 call FACTS_UNRECORDED"]);
});

test("another result, or another choice of calls, is a stage that ends differently", async () => {
  const choosing = (amount: number, result: string) => ({
    observe: () => (amount ? { calls: [{ tool: "refund", input: { order: "A", amount } }] } : {}),
    reduce: () => ({ kind: "complete", result }),
  });
  const { under } = await past(["x"], choosing(5, "paid"));
  expect((await under()).ok).toBe(true);
  expect((await under(choosing(6, "sent"))).diverged).toMatchObject([
    { stage: "observe", turn: 1, was: "calls", now: "calls", difference: expect.stringContaining("amount") },
    { stage: "reduce", turn: 1, was: "complete", now: "complete", difference: expect.stringContaining("sent") },
  ]);
  expect((await under(choosing(0, "paid"))).diverged).toMatchObject([{ was: "calls", now: "model" }]);
});

test("a damaged run is named, and the others are judged", async () => {
  const store = scratchPath();
  const { under } = await past(["1", "2"], {}, { store });
  using database = new DatabaseSync(store);
  const { name } = database
    .prepare("SELECT name FROM sqlite_master WHERE type = 'table' AND name LIKE '%commits'")
    .get();
  const column = database.prepare(`SELECT name FROM pragma_table_info('${name}')`).all().at(-1).name;
  database.exec(`UPDATE ${name} SET ${column} = replace(${column}, '"amount":2', '"amount":7')`);
  const report = await under({ policy: limits(0) });
  expect([...causes(report), ...brief(report)]).toEqual(["1 run JOURNAL_DAMAGED", "1 allow>ask null true"]);
});

test("a long run's findings are all counted and all heard, and the list is capped", async () => {
  const calls = (turn: number) =>
    Array.from({ length: 51 }, (_, at) => ({ tool: "refund", input: { order: `${turn}`, amount: at } }));
  const settings = {
    refund: { effect: "read" },
    budget: { turns: 200, toolCalls: 10_000, fuel: 100_000 },
    limits: { callsPerTurn: 64 },
    initialize: () => 0,
    observe: ({ state }) => ({ calls: calls(state) }),
    reduce: ({ state }) => (state < 99 ? { kind: "continue", state: state + 1 } : { kind: "complete", result: "" }),
  };
  const { under } = await past(["long"], settings);
  let heard = 0;
  const report = await under({ policy: limits(-1) }, { onRun: ({ changed }) => (heard += changed.length) });
  expect([report.calls, report.counts.changed, heard, report.changed.length]).toEqual([5_100, 5_100, 5_100, 5_000]);
});

test("it reads 0.1.0's store without migrating it, and its exports", async () => {
  const fixture = (name: string) => new URL(`../fixtures/format-1/${name}`, import.meta.url);
  const path = scratchPath();
  copyFileSync(fixture("runs.db"), path);
  const agent = refundDesk(() => expect.unreachable());
  const store = await openStore(path, { readOnly: true });
  onTestFinished(() => store.close());
  const runtime = await openRuntime({ agents: [agent], store });
  const strict = defineAgent({ ...agent, policy: { version: "2", authorize: () => ({ kind: "deny", reason: "no" }) } });
  const exported = { export: readFileSync(fixture("runs.jsonl"), "utf8"), agents: [agent] };
  for (const under of [runtime.backtest, (options) => backtest({ ...exported, ...options })]) {
    const { ok, calls } = await under({});
    expect([ok, calls > 0]).toEqual([true, true]);
    expect((await under({ agent: strict })).changed).toHaveLength(calls);
  }
  expect(readFileSync(path).equals(readFileSync(fixture("runs.db")))).toBe(true);
});

test("a sub-agent's calls go to its own policy", async () => {
  const model = scriptedModel([{ calls: [{ tool: "desk", input: { task: "50" } }] }, "Done."]);
  const lead = (child) => defineAgent({ name: "lead", model, tools: { desk: child.asTool() } });
  const agent = lead(desk());
  const runtime = await openRuntime({ agents: [agent] });
  await runtime.run(agent, "Go.", { id: "top" });
  const report = await backtest({ agents: [lead(desk({ policy: limits(10) }))], export: await runtime.export("top") });
  expect(report).toMatchObject({ runs: 2, calls: 2, changed: [{ agent: "desk", now: "ask" }], unjudged: [] });
});

test.each([
  [{ sinse: 1 }, "INVALID_ARGUMENT"],
  [{ since: "soon" }, "INVALID_ARGUMENT"],
  [{ agent: {} }, "INVALID_ARGUMENT"],
  [{ agent: "nobody" }, "AGENT_MISSING"],
  [{ signal: AbortSignal.abort() }, "CHECK_ABORTED"],
])("it refuses %o", async (options, code) => {
  await expect((await past([])).runtime.backtest(options)).rejects.toMatchObject({ code });
});
