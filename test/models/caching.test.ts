import { allow, ask, defineTool } from "keelson";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { type Api, mockProvider } from "../support/provider.ts";
import { cacheUse } from "./cache-rule.ts";
import { desk, lookup } from "./support.ts";

/** About 2,000 tokens, and 500 in each result. */
const instructions = "Refund only what was paid, and say why. ".repeat(200);
const read = defineTool({
  description: "Read a page",
  inputSchema: z.object({ page: z.int() }),
  effect: "read",
  execute: ({ page }) => `Page ${page}. ${"An order of one blue kettle. ".repeat(70)}`,
});

/** Thirty turns of a model that thinks. After each of `resumes`, a new runtime takes the run up. */
async function shareRead(api: Api, resumes: number[]) {
  const turns = Array.from({ length: 29 }, (_, at) => ({
    text: "Reading on.",
    calls: [{ tool: "read", input: { page: at + 1 } }],
  }));
  const provider = await mockProvider([...turns, "Done."], { thinks: true });
  const config = {
    model: provider.model(api),
    instructions,
    tools: { read },
    budget: { modelCalls: 40, tokens: 1e7 },
    policy: { version: "1", authorize: ({ call }) => (resumes.includes(call.input.page) ? ask("Sure?") : allow()) },
  };
  let { runtime, run, store } = await desk(config);
  let view = await run();
  for (const _ of resumes) {
    await runtime.approve("r", view.pending[0].id);
    await runtime.close();
    ({ runtime } = await desk(config, store));
    view = await runtime.resume("r");
  }
  expect([view.status, provider.refusals, provider.requests.length]).toEqual(["completed", [], 30]);
  const uses = cacheUse(provider.requests);
  const sum = (key: "read" | "input") => uses.reduce((total, use) => total + use[key], 0);
  return sum("read") / sum("input");
}

describe.each(["anthropic", "bedrock", "vertex-claude", "openrouter", "gateway"] as const)("Claude at %s", (api) => {
  test("a second run with another task reads the instructions and tools from the cache", async () => {
    const provider = await mockProvider(["Done.", "Done."]);
    const { run } = await desk({ model: provider.model(api), instructions });
    await run("Help with order A.");
    await run("Help with order B.", { id: "other" });
    const [first, second] = cacheUse(provider.requests);

    expect(first.read).toBe(0);
    expect(second.input - second.read).toBeLessThan(25);
  });

  test("a run of 30 turns with two resumes reads at least 85% of its input from the cache", async () => {
    expect(await shareRead(api, [10, 20])).toBeGreaterThanOrEqual(0.85);
  });

  test("a turn of many calls does not lose the turns before it", async () => {
    const calls = Array.from({ length: 15 }, (_, at) => lookup(`${at}`));
    const provider = await mockProvider([{ calls: [lookup()] }, { calls }, "Done."], { thinks: true });
    await (await desk({ model: provider.model(api), instructions })).run();
    const [, second, third] = cacheUse(provider.requests);

    expect(third.read).toBe(second.input);
  });
});

test.each([
  { resumes: [], percent: 94 },
  { resumes: [10, 20], percent: 91 },
  { resumes: [14, 28], percent: 87 },
  { resumes: [3, 6, 9, 12, 15, 18, 21, 24, 27], percent: 90 },
])("resumes after the turns $resumes leave $percent% read from the cache", async ({ resumes, percent }) => {
  expect(Math.round(100 * (await shareRead("anthropic", resumes)))).toBe(percent);
});

test("an agent without instructions has its breakpoint after its tools", async () => {
  const provider = await mockProvider(["Done."]);
  await (await desk({ model: provider.model("anthropic"), instructions: "" })).run();

  expect(provider.requests[0].tools.map((tool) => "cache_control" in tool)).toEqual([false, true]);
});

test("Bedrock takes the cache's lifetime from the same option", async () => {
  const provider = await mockProvider(["Done."]);
  const providerOptions = { anthropic: { cacheControl: { type: "ephemeral", ttl: "1h" } } };
  await (await desk({ model: provider.model("bedrock"), providerOptions })).run();

  expect(provider.requests[0].body.system[1]).toEqual({ cachePoint: { type: "default", ttl: "1h" } });
});

test.each([
  ["bedrock", "anthropic.claude-3-haiku-20240307-v1:0"],
  ["bedrock", "us.meta.llama4-maverick-17b-instruct-v1:0"],
  ["openrouter", "openai/gpt-5"],
  ["compatible", "claude-opus-5"],
] as const)("%s gets no breakpoint for %s", async (api, modelId) => {
  const provider = await mockProvider(["Done."]);
  await (await desk({ model: provider.model(api, { modelId }) })).run();

  expect(JSON.stringify(provider.requests[0].body)).not.toMatch(/cache/i);
});
