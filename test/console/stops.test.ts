import { allow, ask, defineAgent, defineTool } from "keelson";
import { manualClock, scriptedModel } from "keelson/testing";
import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { serveConsole } from "../../src/console/serve.ts";
import { restorableStore } from "../../src/stores/memory/index.ts";
import { lateWriteIn } from "../support/late-write.ts";
import { openRuntime, until } from "../support/runtimes.ts";
import { scratchPath } from "../support/scratch.ts";
import { inChromium } from "./browser.ts";
import { clientOf, HOSTILE, HOSTILE_SHOWN } from "./desk.ts";

const HOUR = 3_600_000;
const LONG = "x".repeat(5_000);
const lookup = { calls: [{ tool: "lookup", input: { note: LONG } }] };
const refund = (text: string) => ({ text, calls: [{ tool: "refund", input: { order: "A1" } }] });

async function serve(runtime) {
  const served = await serveConsole({ runtime, by: "ops" });
  onTestFinished(() => served.close());
  return { url: served.url, api: clientOf(served.url) };
}

async function shop(script, settings = {}) {
  const clock = manualClock();
  const keys: string[] = [];
  const agent = defineAgent({
    name: "shop",
    model: scriptedModel(script),
    tools: {
      lookup: defineTool({
        description: "Look up",
        effect: "read",
        evidence: true,
        inputSchema: z.object({ note: z.string() }),
        execute: () => "unpaid",
      }),
      refund: defineTool({
        description: "Refund",
        inputSchema: z.object({ order: z.string() }),
        key: ({ order }) => order,
        execute: (_, { idempotencyKey }) => void keys.push(idempotencyKey),
      }),
    },
    policy: { version: "1", authorize: ({ call }) => (call.tool === "refund" ? ask("Over the limit") : allow()) },
    ...settings,
  });
  const { store, backUp } = restorableStore({ clock });
  const runtime = await openRuntime({ agents: [agent], store, clock });
  const start = async (id: string) => (await runtime.run(agent, "Refund A1", { id })).pending[0]?.id;
  return { clock, keys, runtime, start, store, backUp, ...(await serve(runtime)) };
}

test("a request that a held call kept is found under its new call, also once it is replaced", async () => {
  const policy = { version: "1", authorize: () => ask("Over the limit", { expiresInMs: HOUR }) };
  const { runtime, start, api, clock } = await shop([refund("First"), refund("Again")], { policy });
  const id = await start("r");
  await runtime.send("r", "Hurry", { by: "ann" });
  await runtime.resume("r");
  expect((await api(`runs/r/requests/${id}`)).body.open).toMatchObject({
    said: { value: "Again" },
    messages: [{ message: "Hurry", by: "ann", unread: false }],
  });
  await clock.advance(2 * HOUR);
  const [next] = (await runtime.resume("r")).pending;
  await until(async () => (await api(`runs/r/requests/${id}`)).body.replacedBy === next.id);
});

test("an answer has the time at which it was given, and evidence that is rerun shows as such", async () => {
  const { runtime, start, api, clock, keys } = await shop([lookup, refund("Paying"), "Done."]);
  const id = await start("r");
  const madeAt = clock.now();
  await runtime.approve("r", id, { by: "ann" });
  await clock.advance(2 * HOUR);
  await runtime.resume("r");

  expect((await api(`runs/r/requests/${id}`)).body.answer.at).toBe(madeAt);
  const turn = (await api("runs/r/timeline")).body.items.find(({ number }) => number === 2);
  expect(turn.notes).toContainEqual(expect.objectContaining({ title: "refund approved by ann", at: madeAt }));
  expect(turn.calls).toMatchObject([
    { tool: "refund", key: keys[0] },
    { tool: "lookup", recheck: true },
  ]);
  const { source, path } = turn.calls[1].input;
  expect(path.reduce((at, key) => at[key], (await api(`runs/r/${source}`)).body)).toEqual({ note: LONG });
  expect((await api("runs/r/messages")).body.items[2].calls).toMatchObject([{ tool: "refund" }]);
});

inChromium((open) => {
  test("a request shows its concerns and the latest messages, and leads to the other run", async () => {
    const { runtime, start, url, clock } = await shop([lookup, refund("Paying"), "Done."]);
    await runtime.approve("first", await start("first"));
    await clock.advance(2 * HOUR);
    await runtime.resume("first");
    await start("second");
    await runtime.send("second", `Stop ${HOSTILE}`, { by: "ann" });
    const { page, shows, follow } = await open(url);
    await shows("Why it needs approval");
    await shows("Another run already made this write");
    await shows("The agent has not read this");
    expect(await page.getByRole("region", { name: "Latest messages" }).textContent()).toContain(HOSTILE_SHOWN);
    await follow(/^first$/);
    await shows("Evidence checked again");
  });

  test("a banner says that the store was restored, until that is confirmed in another process", async () => {
    const { runtime, start, store, backUp } = await shop([refund("Paying")]);
    const { page, shows } = await open((await serve(await openRuntime({ store }))).url);
    await shows("Nothing needs you");
    backUp()({ quiet: true });
    await start("r");
    await shows("The store was restored, and may have lost recent history");
    await shows("Why it needs approval");
    await shows("This may have happened before the store was restored");
    await runtime.confirmRestore({ by: "ops" });
    await page.getByText("may have lost recent history").waitFor({ state: "detached" });
  });

  test("a late write can only be acknowledged", async () => {
    const store = scratchPath();
    const { attempts } = await lateWriteIn(store);
    const runtime = await openRuntime({ store });
    const { page, shows, button } = await open((await serve(runtime)).url);
    await shows("It went through after the run had given it up");
    // On a busy machine, the tool's short timeout can cost an attempt.
    await shows(`${attempts} attempt`);
    expect(await page.getByRole("radio").count()).toBe(0);
    await button("I have seen to it").click();
    await shows("Acknowledged");
    expect((await runtime.get("late")).pending).toEqual([]);
  });

  test("a run that makes no progress can be sent a message from the inbox", async () => {
    const { start, url } = await shop(() => lookup, { limits: { turnsWithoutProgress: 2 } });
    await start("r");
    const { shows, button } = await open(url);
    await shows("tell it what to do instead");
    await button("Send a message…").click();
    await shows("The agent reads it before its next write");
  });
});
