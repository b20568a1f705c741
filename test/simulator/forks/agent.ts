import { z } from "zod";
import { allow, ask, defineAgent, defineTool } from "../../../src/index.ts";
import { scriptedModel } from "../../../src/testing/scripted-model.ts";
import { once } from "../agents.ts";
import { SETTLE_MS, TIMEOUT_MS } from "../outside.ts";
import { never, type Process } from "../process.ts";
import type { World } from "../world.ts";

export const TURNS = 3;

/** `replies` are the texts of a run's turns, as `messages` gives them once its original has gone. */
export type ForkHappening =
  | { kind: "act"; run: string; tool: string; deed: string; grant: string }
  /** Recorded by a restore, for each act that the store forgets. */
  | { kind: "lost act"; run: string; deed: string }
  | { kind: "erasing"; run: string }
  | { kind: "left alone"; run: string; verified: boolean; replies: readonly string[] };

/** The agents reach the simulation that is running through this. `receipts` are by idempotency key. */
export const surroundings = {} as { world: World; receipts: Set<string> };

/** The model does not follow a script, so a fork sometimes does as its original did, and sometimes rewords it. */
const modelThat = (turns: number, tools: string[]) =>
  scriptedModel(({ turn }) => {
    const { world } = surroundings;
    const { random } = world;
    const by = world.current as Process;
    if (!by.survives("before calling the model")) return never();
    by.imperil("awaiting the model");
    const calls = Array.from({ length: turn < turns ? random.pick([1, 1, 2]) : 0 }, () => {
      const [tool, n] = [random.pick(tools), random.between(1, 2)];
      return { tool, input: tool === "clerk" || tool === "courier" ? { task: `${tool} ${n}` } : { n } };
    });
    const text = turns === TURNS ? `reply ${world.history.length}` : "done";
    return by.answer(random.between(20, 400), () => ({ text, calls }));
  });

/** Its receiver does not honour idempotency keys, but can be asked about one. */
const write = (tool: string, settings = {}) =>
  defineTool({
    description: tool,
    inputSchema: once(z.object({ n: z.number() })),
    timeoutMs: TIMEOUT_MS,
    execute({ n }, { runId: run, idempotencyKey, grant, context: task }) {
      const { world, receipts } = surroundings;
      const by = world.current as Process;
      // An independent child's writes without a key are its own affair.
      const deed = `${tool} ${n}${tool !== "refund" && task.startsWith("courier") ? ` of ${task}` : ""}`;
      if (!by.survives(`before sending ${deed}`, 2)) return never();
      const arrives = !world.strikes("tool request lost", deed);
      if (arrives) {
        receipts.add(idempotencyKey);
        world.record({ kind: "act", run, tool, deed, grant });
      }
      by.imperil(`awaiting ${deed}`, 3);
      const lost = !arrives || world.strikes("tool response lost", deed);
      return by.answer(world.random.between(2, 200), () => {
        if (lost) throw new Error("The connection was reset.");
        return "receipt ".repeat(n === 1 ? 1 : 100);
      });
    },
    ...settings,
  });

const reconcile = (_input, { idempotencyKey }) =>
  surroundings.receipts.has(idempotencyKey) ? { happened: true, output: "done" } : { happened: false };
const [email, pay] = [write("email", { reconcile }), write("pay")];
const refund = write("refund", { reconcile, key: ({ n }) => `order ${n}` });

/** Every deploy has a policy of its own, and all of them ask about a payment. */
function define(deploy: number, snapshotBytes: number) {
  const settings = {
    maxOutputTokens: 100,
    context: ({ task }) => task,
    limits: { settleMs: SETTLE_MS, hookMs: 2_000, modelMs: 3_000, snapshotBytes },
    policy: { version: `${deploy}`, authorize: ({ call }) => (call.tool === "pay" ? ask("It is money.") : allow()) },
  };
  const helper = (name: string) =>
    defineAgent({ ...settings, name, model: modelThat(1, ["email", "refund"]), tools: { email, refund } });
  const [clerk, courier] = [helper("clerk").asTool(), helper("courier").asTool({ concurrency: 2 })];
  const tools = { email, pay, refund, clerk, courier };
  return defineAgent({ ...settings, name: "office", model: modelThat(TURNS, Object.keys(tools)), tools });
}

const defined = new Map<string, ReturnType<typeof define>>();

export function officeOf(deploy: number, snapshotBytes: number) {
  const key = `${deploy} ${snapshotBytes}`;
  if (!defined.has(key)) defined.set(key, define(deploy, snapshotBytes));
  return defined.get(key);
}
