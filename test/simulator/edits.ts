// An epilogue about one edit, and all that can come between it and the model's next try. It has its own source of chance.

import { z } from "zod";
import { type Agent, createRuntime, defineAgent, defineTool, KeelsonError, memoryStore } from "../../src/index.ts";
import { scriptedModel } from "../../src/testing/scripted-model.ts";
import { Process } from "./process.ts";
import { Random } from "./random.ts";
import type { World } from "./world.ts";

const [PROPOSED, EDITED, TRIED] = [500, 300, 499];
const STEPS = ["resume", "message", "interrupt", "cancel", "base", "tool", "policy", "fork"] as const;
const MOST_ROUNDS = 8;

type Code = { base: number; tool: number; policy: number };

const pay = (amount: number) => ({ calls: [{ tool: "pay", input: { amount } }] });

/** The policy would let `TRIED` go, so only the memory of the edit can stop it. */
function agentsOf(code: Code, suspends: boolean, paid: number[]): { lead: Agent; clerk: Agent } {
  const inputSchema = z.object({ amount: z.number() });
  const execute = ({ amount }: { amount: number }) => paid.push(amount);
  const tools = {
    pay: defineTool({ description: "Pays", inputSchema, version: code.tool, execute }),
    look: defineTool({ description: "Looks", inputSchema: z.object({}), effect: "read", execute: () => "seen" }),
  };
  const shared = {
    base: () => String(code.base),
    policy: {
      version: String(code.policy),
      authorize: ({ call }) =>
        call.tool === "look" || call.input.amount >= PROPOSED ? { kind: "ask", reason: "Sure?" } : { kind: "allow" },
    },
  };
  const script = [pay(PROPOSED), { calls: [{ tool: "look" }] }, ...(suspends ? ["Shall I pay?"] : []), pay(TRIED)];
  const clerk = defineAgent({
    name: "clerk",
    model: scriptedModel(({ turn }) => script[turn] ?? "Done."),
    tools,
    ...shared,
    ...(suspends && { reduce: ({ text }) => ({ kind: text ? "suspend" : "continue", state: null }) }),
  });
  const delegate = { calls: [{ tool: "clerk", input: { task: "Pay." } }] };
  const model = scriptedModel(({ turn }) => [delegate, pay(TRIED)][turn] ?? "Done.");
  return { clerk, lead: defineAgent({ name: "lead", model, tools: { ...tools, clerk: clerk.asTool() }, ...shared }) };
}

/** A step that does not fit the run's state is refused, and the story goes on. */
function unlessRefused(thrown: unknown): undefined {
  if (!(thrown instanceof KeelsonError)) throw thrown;
}

/** A person lowers a payment. Then the run, its parent or a fork tries a little less than the first amount. */
export async function tellOfEdit(world: World, seed: number) {
  const random = new Random(seed);
  const { clock } = new Process(world, "corrector", undefined, true);
  const store = memoryStore({ clock, secret: "simulated" });
  const [delegated, held] = [random.chance(0.5), random.chance(0.6)];
  const suspends = !delegated && random.chance(0.5);
  const code: Code = { base: 1, tool: 1, policy: 1 };
  const paid: number[] = [];
  let top: Agent;
  function deploy() {
    const { lead, clerk } = agentsOf({ ...code }, suspends, paid);
    top = delegated ? lead : clerk;
    return createRuntime({ agents: [top], store, clock, onLog() {} });
  }

  let runtime = await deploy();
  const [{ runId, id }] = (await runtime.run(top, "Pay.", { id: "r" })).pending;
  if (held) {
    await runtime.send(runId, "Look first.");
    await runtime.resume(runId);
  }
  await runtime.approve(runId, id, { input: { amount: EDITED } });

  const runs = ["r"];
  const steps = Array.from({ length: random.between(1, 3) }, () => random.pick(STEPS));
  async function take(step: (typeof STEPS)[number]) {
    if (step === "resume") return runtime.resume(runId);
    if (step === "message") return runtime.send(runId, "Mind the amount.");
    if (step === "interrupt") return runtime.interrupt(runId);
    if (step === "cancel") return runtime.cancel(runId);
    if (step === "fork") {
      await runtime.resume(runId);
      return runs.push((await runtime.fork("r", { id: `fork${runs.length}`, turn: random.between(1, 2) })).id);
    }
    code[step]++;
    await runtime.close();
    runtime = await deploy();
    await world.sleep(1);
  }
  for (const step of steps) await take(step).catch(unlessRefused);

  for (const run of [runId, ...runs]) {
    for (let round = 0; round < MOST_ROUNDS; round++) {
      const { status, pending } = await runtime.resume(run);
      const look = pending.find(({ tool }) => tool === "look");
      if (look) await runtime.approve(look.runId, look.id);
      else if (status === "suspended") await runtime.send(run, "Go on.");
      else break;
    }
  }
  await runtime.close();
  const how = [delegated && "in a child", held && "held", suspends && "suspends", ...steps].filter(Boolean).join(", ");
  world.record({ kind: "edit", how, edited: EDITED, paid });
}
