import type { LanguageModelV4CallOptions, LanguageModelV4StreamPart } from "@ai-sdk/provider";
import type { Meant } from "./history.ts";
import { never, type Process } from "./process.ts";
import { centsPerUnit, PRICES, type Release, WRITES } from "./releases.ts";
import type { World } from "./world.ts";

export const WINDOW_TOKENS = 900;
export const REASONING = "hidden-reasoning";
export const OUTPUT_TOKENS = 20;
export const TURNED_AWAY = "Turned away.";
export const SUMMARY = "So far, so good.";
/** Endings that are no answer. Each has words on which an agent here would end or suspend. */
const BAD_ENDINGS = [
  { text: "", finish: "stop" },
  { text: "done", finish: "length" },
  { text: "done", finish: "other" },
  { text: "give up", finish: "content-filter" },
  { text: "wait", finish: "other" },
];

type Write = Meant & { readonly order?: number };
type Reply = { readonly text: string; readonly calls: Meant[]; readonly inputs: string[]; readonly finish?: string };

/** A model provider that bills each call it accepts, enforces a window, and makes its replies up. It may repeat any write that it has proposed, for any run. */
export class Provider {
  /** The task whose model calls kill the process that makes them. */
  poisoned: string | undefined;
  window = WINDOW_TOKENS;
  private readonly world: World;
  private readonly repliesLeft = new Map<string, number>();
  private readonly favoured: readonly string[];
  private readonly proposed: Write[] = [];
  private readonly latest = new Map<string, Write[]>();
  /** How likely a call is to be an earlier write again. */
  private readonly repeats: number;
  private readonly orders: number;
  /** How many more replies of each task will end badly. */
  private readonly badLeft = new Map<string, number>();
  private ops = 0;

  constructor(world: World) {
    const { random } = world;
    this.world = world;
    this.repeats = world.theme.repeats ?? random.pick([0, 0.2, 0.5, 0.8]);
    this.orders = random.pick([1, 2, 3]);
    this.favoured = world.theme.tools ?? [
      ...[...WRITES, "pay", "ship", "lookup", "audit"].filter(() => random.chance(0.4)),
      ...["clerk", "scout"].filter(() => random.chance(0.15)),
    ];
  }

  /** Starts each task over, as a model does that is shown a shorter history. */
  forget() {
    this.repliesLeft.clear();
  }

  stream({ prompt: messages, tools = [], toolChoice }: LanguageModelV4CallOptions, model: string) {
    const { world } = this;
    const { random } = world;
    const by = world.current as Process;
    const prompt = JSON.stringify(messages);
    const task = /op\d{3}|run-\d/.exec(prompt)?.[0] as string;
    if (task === this.poisoned && !by.dead) {
      world.record({ kind: "fatal call", task });
      by.crash();
    }
    if (!by.survives("before calling the model")) return never();

    const input = Math.ceil(prompt.length / 4) + 30 * tools.length;
    const summary = toolChoice?.type === "none";
    const offered = tools.map(({ name }) => name);
    const bill = (tokens: number, calls: Meant[] = []) => {
      const [prices, read] = [PRICES[model], Math.min(tokens, input)];
      const usd = by.release?.priced ? (read * prices.input + (tokens - read) * prices.output) / 1e6 : 0;
      world.record({ kind: "model", task, by, tokens, usd, prompt, summary, offered, calls });
    };
    const refuse = (statusCode: number, message: string, responseHeaders = {}) =>
      by.answer(random.between(5, 50), () => {
        throw Object.assign(new Error(message), { statusCode, responseHeaders });
      });
    if (input > this.window) {
      bill(0);
      return refuse(400, "The prompt is too long.");
    }
    if (world.strikes("model rate limited", task)) {
      const waitMs = random.chance(0.05) ? 31_000 : 300;
      bill(0);
      world.record({ kind: "asked to wait", task, by, waitMs });
      return refuse(429, TURNED_AWAY, { "retry-after-ms": String(waitMs) });
    }
    if (world.strikes("model fails", task)) {
      const status = random.pick([500, 504, 401]);
      // A gateway that gave up waiting may have let the model do the work.
      bill(status === 504 ? input : 0);
      return refuse(status, status === 504 ? "Gave up waiting." : TURNED_AWAY);
    }

    const reply =
      this.badReply(task) ??
      (summary ? { text: SUMMARY, calls: [], inputs: [] } : this.reply(task, by, offered, prompt));
    bill(input + OUTPUT_TOKENS, reply.calls);
    by.imperil("awaiting the model");
    if (world.strikes("model hangs", task)) return never();
    const parts = partsOf(reply, input, random.chance(0.5));
    if (world.strikes("model stream cut", task)) parts.pop();
    return by.answer(random.between(20, 400), () => ({ stream: streamOf(parts) }));
  }

  /** They come in streaks, so that some outlast the corrections. */
  private badReply(task: string): Reply | undefined {
    const { world } = this;
    const left =
      this.badLeft.get(task) || (world.strikes("model ends badly", task) ? world.random.pick([1, 1, 2, 4]) : 0);
    if (left === 0) return undefined;
    this.badLeft.set(task, left - 1);
    return { ...world.random.pick(BAD_ENDINGS), calls: [], inputs: [] };
  }

  private reply(task: string, by: Process, offered: string[], prompt: string): Reply {
    const { random } = this.world;
    const isChild = task.startsWith("op");
    const left =
      this.repliesLeft.get(task) ??
      (isChild ? random.pick([0, 1, 1, 2]) : (this.world.theme.turns ?? random.pick([1, 1, 1, 2, 2, 2, 3, 5])));
    // It mostly does as it is told, and proposes a held or repeated write again.
    const invited = /propose it again|call it once more/.test(prompt.slice(prompt.lastIndexOf('"role":"assistant"')));
    const same = this.world.theme.loops && this.latest.get(task);
    const again = invited && random.chance(0.6) ? this.again(task, offered) : [];
    if (again.length === 0) this.repliesLeft.set(task, left - 1);
    if (again.length === 0 && left <= 0)
      return { text: random.chance(isChild ? 0.7 : 0.9) ? "done" : "give up", calls: [], inputs: [] };

    const calls =
      again.length > 0
        ? again
        : same ||
          Array.from({ length: this.world.theme.callsPerTurn ?? random.pick([1, 1, 1, 2, 3]) }, () =>
            this.call(offered),
          );
    this.latest.set(task, calls);
    const inputs = calls.map((call) => this.inputOf(call, by.release as Release));
    return { text: random.chance(0.85) ? "working" : random.pick(["wait", "ask the customer"]), calls, inputs };
  }

  private again(task: string, offered: string[]) {
    const writes = (this.latest.get(task) ?? []).filter(({ tool }) => WRITES.includes(tool) && offered.includes(tool));
    if (writes.length < 2 || this.world.random.chance(0.5)) return writes;
    this.world.count("model reorders writes");
    return writes.toReversed();
  }

  private call(offered: string[]): Write {
    const { world } = this;
    const { random } = world;
    const earlier = this.proposed.filter(({ tool }) => offered.includes(tool));
    if (earlier.length > 0 && random.chance(this.repeats)) {
      world.count("model repeats a write");
      return random.pick(earlier);
    }
    const favoured = this.favoured.filter((tool) => offered.includes(tool));
    const others = WRITES.filter((tool) => !offered.includes(tool));
    const strays = others.length > 0 && world.strikes("model calls a tool that it was not offered", others.join());
    const tool = random.pick(strays ? others : favoured.length > 0 ? favoured : offered.slice(0, 3));
    const op = `op${String(++this.ops).padStart(3, "0")}`;
    if (!WRITES.includes(tool)) return { tool, op, cents: 0 };
    // There are few orders, so one is often named again in other words.
    const order = tool === "ship" ? random.between(1, this.orders) : undefined;
    const write = { tool, op, cents: 100 * random.between(1, 8), order };
    this.proposed.push(write);
    return write;
  }

  private inputOf({ tool, op, cents, order }: Write, release: Release) {
    const { world } = this;
    if (world.strikes("model call malformed", op)) return world.random.pick(['{"op":', `{"op":"${op}","stray":1}`]);
    if (!WRITES.includes(tool)) return JSON.stringify({ op });
    const amount = tool === "pay" ? cents / centsPerUnit(release.pay) : cents;
    if (!world.strikes("model restates a write", op)) return JSON.stringify({ op, amount, order });
    return `{ ${order ? `"order": ${order}, ` : ""}"amount": ${amount}.0, "op": "${op}" }`;
  }
}

export function partsOf(
  { text, calls, inputs, finish: odd }: Reply,
  inputTokens: number,
  reasons: boolean,
): LanguageModelV4StreamPart[] {
  const finish = odd ?? (calls.length > 0 ? "tool-calls" : "stop");
  const providerMetadata = { simulated: { signature: REASONING } };
  return [
    ...(reasons ? [{ type: "reasoning-delta", id: "0", delta: REASONING, providerMetadata }] : []),
    { type: "text-delta", id: "1", delta: text },
    // Real providers reuse ids from one reply to the next.
    ...calls.map(({ tool }, at) => ({ type: "tool-call", toolCallId: `c${at}`, toolName: tool, input: inputs[at] })),
    {
      type: "finish",
      finishReason: { unified: finish, raw: finish },
      usage: { inputTokens: { total: inputTokens }, outputTokens: { total: OUTPUT_TOKENS } },
    },
  ];
}

export function streamOf(parts: LanguageModelV4StreamPart[]) {
  return new ReadableStream({
    start(controller) {
      for (const part of parts) controller.enqueue(part);
      controller.close();
    },
  });
}
