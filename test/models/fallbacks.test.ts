import { APICallError } from "@ai-sdk/provider";
import { defineAgent, file } from "keelson";
import { scriptedModel } from "keelson/testing";
import { expect, test } from "vitest";
import { entriesOf, skippingClock, tool } from "../runtime/kit.ts";
import { mockProvider, SECRET } from "../support/provider.ts";
import { openRuntime } from "../support/runtimes.ts";
import { scratchPath } from "../support/scratch.ts";

const DOWN = { status: 529, message: "Overloaded" };
const [DEAR, CHEAP] = [1_000, 10].map((usd) => ({ input: usd, output: usd }));
const look = { calls: [{ tool: "look" }], usage: { input: 100, output: 10 } };
const done = { text: "Done.", usage: { input: 100, output: 10 } };

async function desk(scripts, config = {}, options = {}) {
  const providers = await Promise.all(scripts.map((script) => mockProvider(script, { thinks: true })));
  const [own, ...others] = providers;
  const agent = defineAgent({
    name: "desk",
    model: own.model("anthropic"),
    prices: DEAR,
    fallbacks: others.map((other) => ({ model: other.model("responses"), prices: CHEAP })),
    tools: { look: tool("read", () => "seen") },
    ...config,
  });
  const runtime = await openRuntime({ agents: [agent], ...options });
  const asked = () => providers.map(({ requests }) => requests.length);
  return { providers, runtime, asked, run: () => runtime.run(agent, "task", { id: "r" }) };
}

test("fallbacks are tried in order, and each call is reserved and priced for the model that takes it", async () => {
  const { run, runtime, asked } = await desk([[DOWN], [DOWN], [done]]);
  expect(await run()).toMatchObject({ result: "Done.", usage: { modelCalls: 3, tokens: 110, usd: 0.0011 } });
  expect(asked()).toEqual([1, 1, 1]);
  const requests = await entriesOf(runtime, "request");
  expect(requests.map(({ fallback }) => fallback)).toEqual([undefined, 1, 2]);
  expect(requests[0].usd).toBeGreaterThan(50 * requests[1].usd);
});

test("a fallback takes over in mid-run, without the other model's reasoning, and hands back after a minute", async () => {
  const clock = skippingClock();
  const standIn = ({ index }) => {
    if (index === 1) clock.skip(61_000);
    return look;
  };
  const { run, providers, asked } = await desk([[look, DOWN, done], standIn], {}, { clock, store: ":memory:" });
  const ended = await run();
  expect([ended.result, ended.decision, asked()]).toEqual(["Done.", undefined, [3, 2]]);
  expect(providers.flatMap(({ refusals }) => refusals)).toEqual([]);
  for (const { body } of [providers[1].requests[0], providers[0].requests[2]])
    expect(JSON.stringify(body)).not.toContain(SECRET);
});

test("a request that the model rejects goes to no fallback", async () => {
  const { run, asked } = await desk([[{ status: 400, message: "Bad tool name" }], [done]]);
  expect([(await run()).reason.code, asked()]).toEqual(["MODEL_REJECTED", [1, 0]]);
});

test("a fallback with a wrong key leaves an outage an outage", async () => {
  const { run, runtime, asked } = await desk([[DOWN, done], [{ status: 401, message: "Bad key" }]]);
  expect([(await run()).result, asked()]).toEqual(["Done.", [2, 1]]);
  expect((await entriesOf(runtime, "unanswered"))[1].reason.message).toMatch(/^Fallback 1: .*Bad key/);
});

test("a fallback is not called on a budget that cannot pay for it", async () => {
  const dear = await mockProvider([done]);
  const config = { prices: CHEAP, budget: { usd: 1 }, fallbacks: [{ model: dear.model("chat"), prices: DEAR }] };
  const { run } = await desk([[DOWN]], config);
  expect([(await run()).reason.code, dear.requests]).toEqual(["BUDGET_EXHAUSTED", []]);
});

test("adding a fallback is no change of revision", async () => {
  const store = scratchPath();
  const reduce = () => ({ kind: "suspend", state: null });
  const before = await (await desk([[done]], { reduce }, { store })).run();
  const { runtime } = await desk([[], []], { reduce }, { store });
  const after = await runtime.resume("r");
  expect([after.revision.digest, after.decision]).toEqual([before.revision.digest, undefined]);
});

test.each([
  ["a bare model id", { fallbacks: [{ model: "gpt-5" }] }, "fallbacks.0.model"],
  ["no prices under an agent with prices", { prices: DEAR, fallbacks: [{ model: scriptedModel([]) }] }, "prices"],
  ["a model in place of the list", { fallbacks: scriptedModel([]) }, "list"],
])("%s is refused when the agent is defined", (_, config, words) => {
  expect(() => defineAgent({ name: "desk", model: scriptedModel([]), ...config })).toThrow(words);
});

test("a fallback whose window is too small leaves an outage an outage", async () => {
  const tooLong = { status: 400, message: "Your input exceeds the context window of this model." };
  const { run, asked } = await desk([[DOWN, done], [tooLong]]);
  expect([(await run()).result, asked()]).toEqual(["Done.", [2, 1]]);
});

test("a type of file that a fallback refuses still goes to the agent's own model", async () => {
  const refusal = { status: 400, message: "Unsupported MIME type: image/png" };
  const tools = { look: tool("read", () => file(Buffer.from("receipt"), "image/png")) };
  const { run, providers } = await desk([[look, DOWN, done], () => refusal], { tools });
  expect((await run()).result).toBe("Done.");
  expect(JSON.stringify(providers[0].requests[2].body)).toContain(btoa("receipt"));
});

test("a fallback's failure does not cut short the wait that the agent's own model asked for", async () => {
  const busy = { status: 429, message: "Slow down", headers: { "retry-after": "20" } };
  const { run, asked } = await desk([() => busy, [DOWN, done]]);
  expect([(await run()).result, asked()]).toEqual(["Done.", [1, 2]]);
});

test.each([
  ["a fallback", 5, 3],
  ["the run's own model", 3, 5],
])("the prompts of %s are not sized by the other model's count of tokens", async (_, ownRate, otherRate) => {
  const clock = skippingClock();
  const sizes: number[] = [];
  const counting = (rate: number, down: () => boolean) =>
    scriptedModel(({ prompt }) => {
      if (down()) throw new APICallError({ message: "Overloaded", url: "", requestBodyValues: {}, statusCode: 529 });
      const text = JSON.stringify(prompt);
      const usage = { input: Math.ceil(text.length / rate), output: 1 };
      if (text.includes("Summarise the conversation")) return { text: "So far, so good.", usage };
      sizes.push(usage.input);
      if (sizes.length === 28) clock.skip(61_000);
      return { text: `${sizes.length} `.padEnd(2_000, "."), usage };
    });
  // The model that counts fewer tokens takes 28 turns, and then the other takes over.
  const model = counting(ownRate, () => sizes.length < 28 === ownRate < otherRate);
  const fallbacks = [{ model: counting(otherRate, () => false), contextWindow: 16_000 }];
  const reduce = () => ({ kind: sizes.length > 28 ? "complete" : "continue" });
  const settings = { contextWindow: 16_000, maxOutputTokens: 1_000, limits: { turnsWithoutProgress: 100 } };
  const agent = defineAgent({ name: "writer", model, fallbacks, reduce, ...settings });
  const runtime = await openRuntime({ agents: [agent], clock, store: ":memory:" });
  expect((await runtime.run(agent, "Write.", { id: "r" })).status).toBe("completed");
  const requests = await entriesOf(runtime, "request");
  expect(requests.at(-1).fallback).toBe(ownRate > otherRate ? 1 : undefined);
  expect(Math.max(...sizes)).toBeLessThan(15_000);
});
