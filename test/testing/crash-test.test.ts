import { setTimeout as pause } from "node:timers/promises";
import { ask, defineAgent, defineTool } from "keelson";
import { type CrashReport, CrashTestError, crashTest, scriptedModel } from "keelson/testing";
import { describe, expect, test } from "vitest";
import { z } from "zod";

type Ledger = { key: string; order: string }[];
type Parts = (ledger: Ledger) => { tool?: object; agent?: object };

const refundOf = (order: string) => ({ calls: [{ tool: "refund", input: { order } }] });
const findIn = (ledger: Ledger, key: string) => ledger.some((entry) => entry.key === key);
const honest: Parts = (ledger) => ({
  tool: { reconcile: (_, { idempotencyKey }) => ({ happened: findIn(ledger, idempotencyKey) }) },
});

function desk(ledger: Ledger, parts: Parts) {
  const { tool, agent } = parts(ledger);
  const refund = defineTool({
    description: "Refund",
    inputSchema: z.object({ order: z.string() }),
    execute: ({ order }, { idempotencyKey: key }) => void ledger.push({ key, order }),
    ...tool,
  });
  const model = scriptedModel([refundOf("A"), refundOf("B"), "Done."]);
  return defineAgent({ name: "desk", model, tools: { refund }, ...agent });
}

function run(parts: Parts, options = {}) {
  return crashTest({
    fakes: (): Ledger => [],
    agent: (ledger) => desk(ledger, parts),
    task: "Refund A and B.",
    effects: (ledger) => ledger.map(({ order }) => order),
    ...options,
  });
}

/** Those of one kind of trial. The crashes come with what shows undisturbed. */
async function problemsOf(testing: Promise<CrashReport>, under = "crash") {
  const thrown = await testing.catch((error) => error);
  expect(thrown).toBeInstanceOf(CrashTestError);
  expect(thrown.code).toBe("CRASH_TEST_FAILED");
  return (thrown as CrashTestError).report.problems.filter(({ trial = "crash" }) => trial === under);
}

const twice = (effect: string) => ({
  kind: "repeated",
  effect,
  at: expect.stringMatching(/^before .*result of refund/),
});

describe("passes", () => {
  test("a plain write, and says where it would stop as uncertain", async () => {
    const { uncertain, problems, askedAfterRestore } = await run(() => ({}));
    expect([problems, askedAfterRestore]).toEqual([[], ["refund"]]);
    expect(uncertain.map(({ at, input }) => [at.replace(/commit \d+ /, ""), input])).toEqual([
      ["after storing (proposal, the intent to call refund)", { order: "A" }],
      ["before storing (the result of refund, transition, request)", { order: "A" }],
      ["after storing (proposal, the intent to call refund)", { order: "B" }],
      ["before storing (the result of refund, transition, request)", { order: "B" }],
    ]);
  });

  test("an honest reconcile, which never needs a person", async () => {
    const { uncertain, askedAfterRestore, boundaries } = await run(honest);
    expect([uncertain, askedAfterRestore]).toEqual([[], []]);
    expect(boundaries.length).toBeGreaterThan(15);
  });

  test("a tool that honours its key, though it takes real time", async () => {
    const idempotent: Parts = (ledger) => {
      const execute = async ({ order }, { idempotencyKey: key }) => {
        await pause(3);
        if (!findIn(ledger, key)) ledger.push({ key, order });
      };
      return { tool: { effect: "idempotent", execute } };
    };
    expect((await run(idempotent)).uncertain).toEqual([]);
  });

  test("approvals and rejections, which are crashed around too", async () => {
    const policy = { version: "1", authorize: () => ask("Sure?", { expiresInMs: 1_000 }) };
    const seen = new Set<string>();
    const effects = (ledger: Ledger) => ledger.map(({ order }) => seen.add(order) && order);
    const approve = ({ input }) => input.order === "B";
    const { boundaries } = await run((ledger) => ({ ...honest(ledger), agent: { policy } }), { approve, effects });
    expect([...seen]).toEqual(["B"]);
    expect(boundaries).toContain("after storing an inbox item (answered)");
  });

  test("a conversation, whose messages each count once", async () => {
    const model = scriptedModel(["Which order?", refundOf("A"), "Anything else?", refundOf("B"), "Done."]);
    const parts: Parts = (ledger) => ({ ...honest(ledger), agent: { model, conversational: true } });
    const { boundaries } = await run(parts, { messages: ["A", "B"] });
    expect(boundaries.filter((at) => /^after .*result of refund/.test(at))).toHaveLength(2);
  });

  test.each([
    ["is rejected by default", {}, ["A"]],
    ["may be approved by the test", { approve: () => true }, ["A", "A"]],
  ])("a script that insists on a repeat, which %s", async (_, options, paid) => {
    const model = scriptedModel([refundOf("A"), refundOf("A"), refundOf("A"), "Done."]);
    const outcomes: string[][] = [];
    const effects = (ledger: Ledger) => outcomes[outcomes.push(ledger.map(({ order }) => order)) - 1];
    await run((ledger) => ({ ...honest(ledger), agent: { model } }), { ...options, effects });
    expect(outcomes[0]).toEqual(paid);
  });

  test("a tool whose calls may repeat, and says that nothing guards it", async () => {
    const { repeatable, summary } = await run((ledger) => ({ tool: { ...honest(ledger).tool, once: false } }));
    expect([repeatable, summary]).toEqual([["refund"], expect.stringContaining("refund has once: false")]);
  });

  test("a run that sleeps for days", async () => {
    const reduce = ({ outcomes, now }) =>
      outcomes.length > 0 ? { kind: "suspend", state: null, until: now + 86_400_000 } : { kind: "complete", result: 1 };
    const { boundaries } = await run((ledger) => ({ ...honest(ledger), agent: { reduce } }));
    expect(boundaries.filter((at) => /^after .*woke/.test(at))).toHaveLength(2);
  });
});

describe("catches", () => {
  test("a tool that wrongly claims to be idempotent", async () => {
    expect(await problemsOf(run(() => ({ tool: { effect: "idempotent" } })))).toMatchObject([twice("A"), twice("B")]);
  });

  test("and counts what it found in words", async () => {
    const { message } = await run(() => ({ tool: { effect: "idempotent" } })).catch((error) => error);
    expect(message).toMatch(/and 2 problems showed\.\n.*"A" happened 2 times, not 1\./);
    const unkilled = await run(() => ({ agent: { model: scriptedModel([]) } })).catch((error) => error);
    expect(unkilled.message).toContain("The run was not killed, and 1 problem showed.");
  });

  test("a tool that remembers its keys only in the process that died", async () => {
    const forgetful: Parts = (ledger) => {
      const keys = new Set();
      const execute = ({ order }, { idempotencyKey: key }) =>
        !keys.has(key) && keys.add(key) && ledger.push({ key, order });
      return { tool: { effect: "idempotent", execute } };
    };
    expect(await problemsOf(run(forgetful))).toMatchObject([twice("A"), twice("B")]);
  });

  test("a reconcile that denies what happened", async () => {
    const problems = await problemsOf(run(() => ({ tool: { reconcile: () => ({ happened: false }) } })));
    expect(problems).toMatchObject([twice("A"), twice("B")]);
  });

  test("a reconcile that reports what never happened", async () => {
    const problems = await problemsOf(run(() => ({ tool: { reconcile: () => ({ happened: true }) } })));
    const at = expect.stringMatching(/^after .*intent to call refund/);
    expect(problems).toMatchObject([
      { kind: "lost", effect: "A", at },
      { kind: "lost", effect: "B", at },
    ]);
  });

  test.each([
    ["the real time", () => Date.now()],
    ["chance", () => Math.random()],
  ])("a reducer that reads %s", async (_, read) => {
    const reduce = ({ outcomes }) =>
      outcomes.length > 0 ? { kind: "continue", state: read() } : { kind: "complete", result: 1 };
    const problems = await problemsOf(run((ledger) => ({ ...honest(ledger), agent: { reduce } })));
    expect(new Set(problems.map(({ kind }) => kind))).toEqual(new Set(["impure"]));
    expect(problems[0]?.message).toMatch(/^reduce of desk gave/);
    expect(problems.at(-1)?.message).toContain("REPLAY_DIVERGED");
  });

  test("a reducer that is impure only as it ends the run, where no replay would look", async () => {
    const reduce = ({ outcomes }) =>
      outcomes.length > 0 ? { kind: "continue", state: null } : { kind: "complete", result: Date.now() };
    const problems = await problemsOf(run((ledger) => ({ ...honest(ledger), agent: { reduce } })));
    expect(problems).toMatchObject([{ kind: "impure" }]);
  });

  test("a schema that makes each call differ, so that a model can repeat it", async () => {
    const inputSchema = z.object({ order: z.string(), nonce: z.number().default(Math.random) });
    const problems = await problemsOf(
      run(() => ({ tool: { inputSchema } })),
      "repeat",
    );
    const advice = { kind: "repeated", at: "refund", message: expect.stringContaining("Give the tool a key") };
    expect(problems).toMatchObject(["A", "B"].map((effect) => ({ ...advice, effect })));
  });

  test("a reconcile that knows only the latest write, which a restore shows and no crash does", async () => {
    const latest: Parts = (ledger) => ({
      tool: { reconcile: (_, { idempotencyKey }) => ({ happened: findIn(ledger.slice(-1), idempotencyKey) }) },
    });
    expect(await problemsOf(run(latest))).toEqual([]);
    expect(await problemsOf(run(latest), "restore")).toMatchObject([
      { kind: "repeated", effect: "A" },
      { kind: "repeated", effect: "B" },
    ]);
  });

  test.each([
    ["key of refund", { tool: { key: ({ order }) => `${order} ${Date.now()}` } }],
    ["prompt of desk", { agent: { prompt: ({ task }) => `${task} ${Math.random()}` } }],
  ])("an impure %s", async (name, parts) => {
    const [first] = await problemsOf(run(() => parts));
    expect(first).toMatchObject({ kind: "impure", message: expect.stringMatching(new RegExp(`^${name} gave`)) });
  });

  test("a false claim in a sub-agent's tool", async () => {
    const agent = (ledger: Ledger) =>
      defineAgent({
        name: "lead",
        model: scriptedModel([{ calls: [{ tool: "desk", input: { task: "Refund." } }] }, "Done."]),
        tools: { desk: desk(ledger, () => ({ tool: { effect: "idempotent" } })).asTool() },
      });
    expect(await problemsOf(run(honest, { agent }))).toMatchObject([twice("A"), twice("B")]);
  });

  test("a budget with no room for a crash", async () => {
    const problems = await problemsOf(run((ledger) => ({ ...honest(ledger), agent: { budget: { modelCalls: 3 } } })));
    expect(problems[0]).toMatchObject({ kind: "stopped", message: expect.stringContaining("BUDGET_EXHAUSTED") });
  });

  test("a run that does not finish even with no crash", async () => {
    const problems = await problemsOf(run(() => ({ agent: { model: scriptedModel([]) } })));
    expect(problems).toMatchObject([{ kind: "stopped", message: expect.stringContaining("SCRIPT_ENDED") }]);
  });
});

test.each([
  [
    "fakes that are shared between trials",
    {
      fakes: (
        (ledger: Ledger) => () =>
          ledger
      )([]),
    },
    "new fakes each time",
  ],
  ["effects that hold random ids", { effects: () => [Math.random()] }, "random ids"],
  ["effects that are no list", { effects: () => 2 }, "a list"],
  ["effects that are not JSON", { effects: () => [new Map()] }, "Map"],
  ["effects that never show anything", { effects: () => [] }, "gave nothing"],
  [
    "a script whose only write is never run",
    {
      agent: (ledger: Ledger) =>
        desk(ledger, () => ({
          agent: { model: scriptedModel([{ calls: [{ tool: "refund", input: {} }] }, "Done."]) },
        })),
    },
    "a bad call to refund",
  ],
  ["an agent in place of a function that builds one", { agent: desk([], honest) }, "agent"],
  ["a function that builds no agent", { agent: () => undefined }, "defineAgent"],
  ["a misspelt option", { mesages: [] }, "mesages"],
])("refuses %s", async (_, options, words) => {
  await expect(run(honest, options)).rejects.toMatchObject({
    code: "INVALID_ARGUMENT",
    message: expect.stringContaining(words),
  });
});
