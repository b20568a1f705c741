import { readFileSync } from "node:fs";
import { allow, ask, defineTool } from "keelson";
import { type Script, scriptedModel } from "keelson/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { internalsOf } from "../../src/runtime/internals.ts";
import { mockProvider, SECRET } from "../support/provider.ts";
import { openRuntime } from "../support/runtimes.ts";
import { desk, lookup, refund } from "./support.ts";

const policy = { version: "1", authorize: ({ call }) => (call.tool === "refund" ? ask("Sure?") : allow()) };
/** A contract keeps its `required` sorted. */
const plain = (value: unknown) =>
  JSON.parse(JSON.stringify(value), (key, each) => (key === "required" ? each.toSorted() : each));

/** Keeps what each turn's call was sent, and counts the calls for a summary. */
function recording(script: Extract<Script, (...args: never) => unknown>) {
  const seen = { sent: [], summaries: 0 };
  const model = (modelId: string) =>
    scriptedModel(
      (request) => {
        if (request.toolChoice?.type === "none") return `Summary ${++seen.summaries}.`;
        seen.sent.push(plain({ modelId, prompt: request.prompt, tools: request.tools ?? [] }));
        return script({ ...request, turn: seen.sent.length });
      },
      { modelId },
    );
  return { seen, model };
}

async function expectShownAsSent(store: string, sent) {
  const reader = await openRuntime({ store });
  for (const [at, request] of sent.entries()) {
    const { model, instructions, messages, tools, gaps } = await internalsOf(reader).prompt("r", at + 1);
    const prompt = [{ role: "system", content: instructions }, ...messages];
    expect(plain({ modelId: model, prompt, tools }), `turn ${at + 1}`).toEqual(request);
    expect(gaps).toEqual([]);
  }
}

test("each turn is shown as it was sent, across cuts, summaries, a resume and a deploy", async () => {
  const { seen, model } = recording(({ turn }) => {
    if (turn === 24) return "Done.";
    const calls = turn % 8 === 0 ? [refund(`${turn}`)] : [lookup(`${turn}`.padEnd(turn % 5 ? 300 : 3_000, "x"))];
    return { text: `Step ${turn}.`, calls, usage: { input: 400 + 90 * turn, output: 5 } };
  });
  const observe = ({ state }) => ({ activeTools: state % 8 === 2 ? ["lookup"] : undefined });
  const reduce = ({ state, outcomes }) =>
    outcomes.length > 0 ? { kind: "continue", state: state + 1 } : { kind: "complete", result: null };
  const config = { policy, observe, reduce, initialize: () => 0, model: model("old"), contextWindow: 5_000 };
  const first = await desk(config);
  await first.runtime.approve("r", (await first.run()).pending[0].id);
  await first.runtime.resume("r");
  await first.runtime.send("r", "Be quick.");
  await first.runtime.close();
  const { runtime } = await desk({ ...config, model: model("new"), instructions: "Be kind." }, first.store);
  let run = await runtime.resume("r");
  while (run.status === "waiting") run = await runtime.approve("r", run.pending[0].id).then(() => runtime.resume("r"));

  expect(run.status).toBe("completed");
  expect(seen.summaries).toBeGreaterThan(1);
  expect(JSON.stringify(seen.sent)).toMatch(/\[cut: .*finished_writes.*Be kind/);
  expect(seen.sent.filter(({ tools }) => tools.length === 1)).toHaveLength(3);
  await expectShownAsSent(first.store, seen.sent);
});

test("a server's advice is shown with the instructions", async () => {
  const { seen, model } = recording(() => "Done.");
  const pay = defineTool({ inputSchema: z.object({}), instructions: "Amounts are in cents.", execute: () => 1 });
  const { run, store } = await desk({ model: model("any"), tools: { pay } });
  await run();

  expect(seen.sent[0].prompt[0].content).toContain("> Amounts are in cents.");
  await expectShownAsSent(store, seen.sent);
});

test("a turn of format 1 says that it may not be exact", async () => {
  const runtime = await openRuntime({});
  await runtime.import(readFileSync(new URL("../fixtures/format-1/runs.jsonl", import.meta.url), "utf8"));

  const { messages, gaps } = await internalsOf(runtime).prompt("completed", 2);

  expect([messages.map(({ role }) => role), gaps]).toEqual([["user", "assistant", "tool"], ["format-1"]]);
});

test("a turn that a fallback answered is shown as the fallback got it", async () => {
  const down = await mockProvider(() => ({ status: 503, message: "Overloaded" }));
  const { seen, model } = recording(({ turn }) => (turn < 3 ? { calls: [lookup(`${turn}`)] } : "Done."));
  const { run, store } = await desk({ model: down.model("anthropic"), fallbacks: [{ model: model("spare") }] });

  expect((await run()).status).toBe("completed");
  await expectShownAsSent(store, seen.sent);
});

test.each(["anthropic", "responses", "chat", "kimi"] as const)(
  "%s gets the same from what is shown, but for reasoning",
  async (api) => {
    let turns = 0;
    const provider = await mockProvider(
      ({ compacting }) => {
        if (compacting) return "I looked some orders up.";
        if (++turns % 5 === 0) return { calls: [refund(`${turns}`)] };
        return turns < 14 ? { calls: [lookup(`${turns}`.padEnd(500, "x"))] } : "Done.";
      },
      { thinks: api !== "chat" },
    );
    const config = { model: provider.model(api), policy, contextWindow: 6_000 };
    const first = await desk(config);
    await first.runtime.approve("r", (await first.run()).pending[0].id);
    await first.runtime.approve("r", (await first.runtime.resume("r")).pending[0].id);
    await first.runtime.close();
    const { runtime } = await desk({ ...config, instructions: "Be kind." }, first.store);
    expect((await runtime.resume("r")).status).toBe("completed");

    const sent = provider.requests.filter(({ compacting }) => !compacting);
    expect(sent.length).toBeLessThan(provider.requests.length);
    const echo = await mockProvider(() => "Seen.");
    const said = ({ items }) =>
      items.filter(({ kind }) => kind !== "reasoning").map(({ kind, text, id }) => ({ kind, text, id }));
    for (const [at, request] of sent.entries()) {
      const shown = await internalsOf(runtime).prompt("r", at + 1);
      const prompt = [{ role: "system", content: shown.instructions }, ...shown.messages];
      const { stream } = await echo.model(api).doStream({ prompt, tools: shown.tools, maxOutputTokens: 100 });
      await Array.fromAsync(stream);

      expect(said(echo.requests[at]), `turn ${at + 1}`).toEqual(said(request));
      expect(plain(echo.requests[at].tools)).toEqual(plain(request.tools));
      expect(JSON.stringify(request.body)).toContain(shown.instructions);
      expect(JSON.stringify(shown)).not.toContain(SECRET);
      if (JSON.stringify(request.body).includes(SECRET)) expect(shown.gaps).toEqual(["reasoning"]);
    }
  },
);
