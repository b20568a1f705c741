import assert from "node:assert/strict";
import { createRuntime, defineAgent, defineTool } from "../../dist/index.js";
import { onEmptyDatabase } from "../harness.ts";
import { TEXT } from "../workload.ts";
import { callTo, LONG_LIVED, modelOf, textOf, toolOf } from "./agents.ts";
import { type Cost, meanOf, meteredStore } from "./meter.ts";
import { apart, type Row, within } from "./row.ts";

const YOUNG = 50;
/** Messages are sampled from this many before the one that is named, and to this many after. */
const REACH = 45;

const rowOf = (title: string, keyed: boolean): Row => ({
  title,
  usual: 500,
  unit: "messages",
  async measure(messages) {
    const { old, young } = await onEmptyDatabase(undefined, (at) => apart(import.meta, talk, at, messages, keyed));
    return [
      within("CPU for a message", old.cpuMs, young.cpuMs, 1.5, "ms"),
      within("Read for a message", old.kb, young.kb, 1.5, "KB"),
    ];
  },
});

export const chat = rowOf("a chat with 20 KB results and compaction, against its message 50", false);
export const keyedChat = rowOf("the same chat with one keyed write a message", true);

type Sample = Cost & { readonly compacted: boolean };

export async function talk(location: string, messages: number, keyed: boolean) {
  let [summaries, paid] = [0, 0];
  const calls = () => [callTo("look"), ...(keyed ? [callTo("pay")] : [])];
  const agent = defineAgent({
    ...LONG_LIVED,
    name: "chat",
    conversational: true,
    model: modelOf(
      ({ prompt }) => ({ text: TEXT, calls: prompt.at(-1)?.role === "tool" ? [] : calls() }),
      () => summaries++,
    ),
    tools: {
      look: toolOf("read", () => textOf(20_000)),
      pay: defineTool({ ...toolOf("write", () => ({ receipt: ++paid })), key: ({ id }) => id }),
    },
  });
  await using meter = await meteredStore(location);
  await using runtime = await createRuntime({ agents: [agent], store: meter.store });

  let sent = 0;
  async function say(id: string): Promise<Sample> {
    const before = { summaries, paid };
    const cost = await meter.costOf(async () => {
      await runtime.send(id, `Please see to order ${++sent}.`, { id: `message-${sent}` });
      assert.equal((await runtime.resume(id)).status, "suspended");
    });
    assert.equal(paid - before.paid, Number(keyed));
    return { ...cost, compacted: summaries > before.summaries };
  }

  for (const [id, age] of Object.entries({ old: messages, young: YOUNG })) {
    await runtime.run(agent, "Hello.", { id });
    for (let n = 1; n < age - REACH; n++) await say(id);
  }
  // The two take turns, so that both meet the same compiled code, store and noise.
  const [old, young]: [Sample[], Sample[]] = [[], []];
  while (old.length < 2 * REACH) {
    old.push(await say("old"));
    young.push(await say("young"));
  }
  return { old: meanOf(wholeCycles(old)), young: meanOf(wholeCycles(young)) };
}

/** A message costs more as the prompt fills, so only the span from one compaction to another is a fair sample. */
function wholeCycles(samples: readonly Sample[]): Sample[] {
  const compacted = samples.map((sample) => sample.compacted);
  const cycles = samples.slice(compacted.indexOf(true), compacted.lastIndexOf(true));
  assert.ok(cycles.length > 0, "The sampled messages hold no whole cycle of compaction.");
  return cycles;
}
