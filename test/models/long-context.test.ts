import { allow, ask, defineAgent, defineTool } from "keelson";
import { scriptedModel } from "keelson/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { ledgerAt } from "../support/ledger.ts";
import { spawnScript } from "../support/processes.ts";
import { APIS, mockProvider, type ProviderRequest } from "../support/provider.ts";
import { openRuntime } from "../support/runtimes.ts";
import { scratchPath } from "../support/scratch.ts";
import { FULL_SIZE } from "../support/size.ts";
import { desk, lookup } from "./support.ts";

/** The invoices that a prompt shows as paid, in its calls or in its list of finished writes. */
function paidIn({ items }: ProviderRequest) {
  const listed = items[items.findIndex(({ tool }) => tool === "finished_writes") + 1].text;
  const earlier =
    /^pay\(invoice.*?\): (.*)/m.exec(listed)?.[1].split("; ") ?? listed.match(/(?<="invoice":)\d+/g) ?? [];
  const recent = items.filter(({ tool }) => tool === "pay").map(({ text }) => /"invoice\\?":(\d+)/.exec(text)?.[1]);
  return new Set([...earlier, ...recent].map((row) => Number.parseInt(row ?? "", 10)));
}

/** A model with no memory but its prompt, and whose summaries are useless: it pays the first invoice not shown as paid. */
function payUpTo(last: number, request: ProviderRequest) {
  if (request.compacting) return "I saw tool-said things.";
  const paid = paidIn(request);
  let invoice = 1;
  while (paid.has(invoice)) invoice++;
  return invoice > last ? "All paid." : { calls: [{ tool: "pay", input: { invoice } }] };
}

const upTo = (last: number) => Array.from({ length: last }, (_, at) => ({ invoice: at + 1 }));

function payer(paid: unknown[], receiptBytes: number) {
  const pay = defineTool({
    description: "Pay an invoice",
    inputSchema: z.object({ invoice: z.int(), memo: z.string().optional() }),
    execute: ({ invoice }) => `${paid.push({ invoice })} tool-said `.padEnd(receiptBytes, "."),
  });
  return { pay };
}

const TURNS = FULL_SIZE ? 2_000 : 300;

test.each([
  ["is given", 32_000],
  ["is learnt from a refusal", undefined],
])(
  `${TURNS} turns fit a 32,000-token window that %s, through a SIGKILL during a compaction`,
  { timeout: 300_000 },
  async (_, contextWindow) => {
    let compactions = 0;
    const provider = await mockProvider(
      async (request) => {
        if (request.compacting && ++compactions === 3) {
          first.child.kill("SIGKILL");
          await request.closed;
        }
        return payUpTo(TURNS - 1, request);
      },
      { window: 32_000 },
    );
    const [store, ledger] = [scratchPath(), ledgerAt(scratchPath("ledger"))];
    const settings = {
      api: "compatible",
      url: provider.url,
      store,
      ledger: ledger.path,
      contextWindow,
      budget: { turns: TURNS },
    };
    const start = () => spawnScript(new URL("payer-script.ts", import.meta.url), [JSON.stringify(settings)]);
    const first = start();
    expect(await first.ended).toMatchObject({ signal: "SIGKILL" });
    const run = JSON.parse((await start().ended).stdout);

    expect(run).toMatchObject({
      status: "completed",
      usage: { turns: TURNS, modelCalls: TURNS + compactions + provider.refusals.length },
    });
    expect(ledger.all()).toEqual(upTo(TURNS - 1));
    expect(provider.refusals).toHaveLength(contextWindow ? 0 : 1);
    expect(compactions).toBeLessThan(TURNS / 20);
    const journal = await (await openRuntime({ store })).journal("r");
    const answers = journal.filter(({ kind }) => ["proposal", "summary", "unanswered"].includes(kind));
    expect(answers.filter(({ kind }) => kind === "summary")).toHaveLength(compactions - 1);
    expect(run.usage.tokens).toBe(answers.reduce((sum, { tokens }) => sum + tokens, 0));
    const killed = journal.filter(({ summarize }) => summarize !== undefined)[2];
    expect(answers.findLast(({ kind }) => kind === "unanswered")).toMatchObject({ tokens: killed.tokens });
  },
);

test.each(APIS)(
  "%s compacts with calls paired, no stale reasoning, and no tool output in the user's voice",
  async (api) => {
    const provider = await mockProvider((request) => payUpTo(20, request), { window: 8_000, thinks: api !== "chat" });
    const paid: unknown[] = [];
    const { run, entries } = await desk({
      model: provider.model(api),
      tools: payer(paid, 2_500),
      contextWindow: 8_000,
      prices: { input: 1, output: 2 },
    });

    expect(await run()).toMatchObject({ status: "completed", usage: { turns: 21 } });
    expect({ paid, refusals: provider.refusals }).toEqual({ paid: upTo(20), refusals: [] });
    const asked = provider.requests.filter(({ compacting }) => compacting);
    expect(asked.length).toBeGreaterThan(1);
    expect(await entries("summary")).toMatchObject(
      asked.map(({ tokens }) => ({ tokens: tokens + 20, usd: expect.closeTo((tokens + 40) / 1e6, 9) })),
    );
    const spoken = provider.requests.flatMap(({ items }) =>
      items.filter(({ kind }) => kind === "user" || kind === "system"),
    );
    expect(JSON.stringify(spoken)).not.toContain("tool-said");
  },
);

test.each([
  ["is given", 6_000],
  ["is unknown", undefined],
])("a switch to a window a hundred times smaller, which %s, recovers", async (_, contextWindow) => {
  const paid: unknown[] = [];
  const policy = { version: "1", authorize: ({ call }) => (call.input.memo === "stop" ? ask("Sure?") : allow()) };
  const shared = { tools: payer(paid, 60_000), policy, maxOutputTokens: 500 };
  const memo = (invoice: number) => (invoice > 30 ? "stop" : "long ".repeat(invoice === 30 ? 20_000 : 1));
  const large = await mockProvider(({ index }) => ({
    calls: [{ tool: "pay", input: { invoice: index + 1, memo: memo(index + 1) } }],
  }));
  const before = await desk({ model: large.model("anthropic"), ...shared });
  await before.run();
  await before.runtime.close();
  expect(large.requests.at(-1)?.tokens).toBeGreaterThan(600_000);
  const small = await mockProvider(({ compacting }) => (compacting ? "Paying." : "Done."), { window: 6_000 });
  const after = await desk({ model: small.model("compatible"), contextWindow, ...shared }, before.store);

  expect(await after.runtime.resume("r")).toMatchObject({ status: "completed" });
  const seen = paidIn(small.requests.at(-1) as ProviderRequest);
  expect(upTo(30).filter(({ invoice }) => !seen.has(invoice))).toEqual([]);
  expect(paid).toEqual(upTo(30));
});

test.each([
  "prompt is too long: 213462 tokens > 200000 maximum",
  "This model's maximum context length is 8192 tokens.",
  "The input token count (1196265) exceeds the maximum number of tokens allowed (1048575)",
  "Please reduce the length of the messages or completion.",
  "Input tokens exceed the configured limit of 272000 tokens.",
  "the request exceeds the available context size, try increasing it",
])("%j leads to a compaction", async (message) => {
  const provider = await mockProvider(({ index, compacting }) => {
    if (index < 20) return { calls: [lookup()] };
    return index === 20 ? { status: 400, message } : `${compacting}`;
  });
  const { run, entries } = await desk({ model: provider.model("compatible") }, ":memory:");

  expect(await run()).toMatchObject({ status: "completed", result: "false" });
  expect(await entries("summary")).not.toEqual([]);
});

test("instructions that fill most of the window do not cause a compaction at every turn", async () => {
  const provider = await mockProvider((request) => payUpTo(60, request), { window: 16_000 });
  const { run, entries } = await desk({
    model: provider.model("compatible"),
    instructions: "rule ".repeat(6_000),
    tools: payer([], 200),
    maxOutputTokens: 500,
  });

  expect(await run()).toMatchObject({ status: "completed", usage: { turns: 61 } });
  expect((await entries("summary")).length).toBeLessThan(5);
});

test("a task that no summary can shrink blocks the run, and a larger model finishes it", async () => {
  const small = await mockProvider(["Done."], { window: 10_000 });
  const before = await desk({ model: small.model("anthropic") });
  expect(await before.run("word ".repeat(10_000))).toMatchObject({
    status: "blocked",
    reason: { code: "CONTEXT_OVERFLOW" },
    usage: { modelCalls: 1 },
  });
  await before.runtime.close();

  const large = await mockProvider(["Done."]);
  expect(await (await desk({ model: large.model("responses") }, before.store)).runtime.resume("r")).toMatchObject({
    status: "completed",
  });
});

test("writes too many to list are counted, and the latest are listed", async () => {
  const calls = (turn: number) =>
    Array.from({ length: 25 }, (_, at) => ({ tool: "pay", input: { invoice: 1e9 + turn * 25 + at } }));
  let turn = 0;
  const provider = await mockProvider(
    ({ compacting }) => (compacting || turn === 24 ? "Paid." : { calls: calls(turn++) }),
    { window: 6_000 },
  );
  const { run } = await desk(
    { model: provider.model("compatible"), tools: payer([], 0), contextWindow: 6_000 },
    ":memory:",
  );
  expect(await run()).toMatchObject({ status: "completed" });

  const last = provider.requests.at(-1) as ProviderRequest;
  const counted = Number(/pay: (\d+) earlier calls/.exec(last.results[0].text)?.[1]);
  expect(counted + paidIn(last).size).toBe(600);
  expect(Math.min(...paidIn(last))).toBe(1e9 + counted);
});

test("the model sees both ends of a very large result, and the reducer all of it", async () => {
  const log = `START ${"😀".repeat(100_000)} VERDICT`;
  const provider = await mockProvider([{ calls: [{ tool: "read" }] }, "Done."]);
  const { run } = await desk({
    model: provider.model("anthropic"),
    tools: { read: defineTool({ description: "Read", inputSchema: z.object({}), execute: () => log }) },
    limits: { excerptBytes: 2_001 },
    initialize: () => false,
    reduce: ({ state, outcomes: [read] }) =>
      read ? { kind: "continue", state: read.output === log } : { kind: "complete", result: state },
  });

  expect(await run()).toMatchObject({ result: true });
  const [{ text }] = provider.requests[1].results;
  expect(text).toMatch(/^START .*\n\[cut: 398014 of 400014 bytes are left out here\]\n.* VERDICT$/);
  expect(text.isWellFormed() && Buffer.byteLength(text)).toBeLessThan(2_100);
});

test("a run that wakes goes by the provider's count of its prompts, and so summarises no earlier than one that never slept", async () => {
  async function turnsBeforeSummary(sleeps: boolean) {
    let [turns, first] = [0, 0];
    const model = scriptedModel(({ prompt }) => {
      const text = JSON.stringify(prompt);
      if (text.includes("Summarise the conversation")) first ||= turns;
      return { text: `${turns++} `.padEnd(2_000, "."), usage: { input: Math.ceil(text.length / 4.5), output: 1 } };
    });
    const reduce = () => ({ kind: first ? "complete" : sleeps ? "suspend" : "continue" });
    const settings = { contextWindow: 16_000, maxOutputTokens: 1_000, limits: { turnsWithoutProgress: 100 } };
    const agent = defineAgent({ name: "writer", model, reduce, ...settings });
    const runtime = await openRuntime({ agents: [agent] });
    let run = await runtime.run(agent, "Write.");
    while (run.status === "suspended") run = await runtime.resume(run.id, { wake: true });
    return first;
  }
  const awake = await turnsBeforeSummary(false);
  expect(awake).toBeGreaterThan(22);
  expect(await turnsBeforeSummary(true)).toBe(awake);
});
