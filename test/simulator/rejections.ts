// Epilogues about one rejection or edit, and all that can come between it and the model's next try. They have their own chance.

import { APICallError } from "@ai-sdk/provider";
import { z } from "zod";
import {
  type Agent,
  createRuntime,
  defineAgent,
  defineTool,
  KeelsonError,
  memoryStore,
  type Pending,
  type Runtime,
  type Store,
} from "../../src/index.ts";
import { scriptedModel } from "../../src/testing/scripted-model.ts";
import { Process } from "./process.ts";
import { Random } from "./random.ts";
import type { World } from "./world.ts";

const [PROPOSED, EDITED, TRIED] = [500, 300, 499];
const STEPS = ["resume", "message", "interrupt", "cancel", "base", "tool", "policy", "fork"] as const;
const MOST_ROUNDS = 8;

const FIRST = { base: 1, tool: 1, policy: 1 };

const use = (tool: string, input = {}) => ({ calls: [{ tool, input }] });
const pay = (amount: number) => use("pay", { amount });
const DELEGATE = use("clerk", { task: "Pay." });

/** The policy would let `TRIED` go, so only the memory of the "no" can stop it. */
function agentOf(
  name: string,
  script: readonly unknown[],
  paid: number[],
  { code = FIRST, effect = "write", tools = {}, ...settings } = {},
) {
  const inputSchema = z.object({ amount: z.number() });
  return defineAgent({
    name,
    model: scriptedModel(({ turn }) => script[turn] ?? "Done."),
    tools: {
      pay: defineTool({
        description: "Pays",
        inputSchema,
        effect,
        version: code.tool,
        execute: ({ amount }) => paid.push(amount),
      }),
      look: defineTool({ description: "Looks", inputSchema: z.object({}), effect: "read", execute: () => "seen" }),
      ...tools,
    },
    base: () => String(code.base),
    policy: {
      version: String(code.policy),
      authorize: ({ call }) =>
        call.tool === "look" || call.input.amount >= PROPOSED ? { kind: "ask", reason: "Sure?" } : { kind: "allow" },
    },
    ...settings,
  });
}

function sayNo(runtime: Runtime, { runId, id }: Pending, edits: boolean) {
  return edits ? runtime.approve(runId, id, { input: { amount: EDITED } }) : runtime.reject(runId, id);
}

/** Approves each `look`, and ends each suspension. */
async function goOn(runtime: Runtime, run: string) {
  for (let round = 0; round < MOST_ROUNDS; round++) {
    const { status, pending } = await runtime.resume(run);
    const look = pending.find(({ tool }) => tool === "look");
    if (look) await runtime.approve(look.runId, look.id);
    else if (status === "suspended") await runtime.send(run, "Go on.");
    else return;
  }
}

/** A step that does not fit the run's state is refused, and the story goes on. */
function unlessRefused(thrown: unknown): undefined {
  if (!(thrown instanceof KeelsonError)) throw thrown;
}

/** A person lowers or rejects a payment. Then the run, its parent or a fork tries a little less than the first amount. */
export async function tellOfNo(world: World, seed: number) {
  const random = new Random(seed);
  const { clock } = new Process(world, "corrector", undefined, true);
  const store = memoryStore({ clock, secret: "simulated" });
  const [delegated, held, edits] = [random.chance(0.5), random.chance(0.6), random.chance(0.8)];
  const suspends = !delegated && random.chance(0.5);
  let code = FIRST;
  const paid: number[] = [];
  let top: Agent;
  function deploy() {
    const script = [pay(PROPOSED), use("look"), ...(suspends ? ["Shall I pay?"] : []), pay(TRIED)];
    const reduce = ({ text }) => ({ kind: text ? "suspend" : "continue", state: null });
    top = agentOf("clerk", script, paid, { code, ...(suspends && { reduce }) });
    if (delegated) top = agentOf("lead", [DELEGATE, pay(TRIED)], paid, { code, tools: { clerk: top.asTool() } });
    return createRuntime({ agents: [top], store, clock, onLog() {} });
  }

  let runtime = await deploy();
  const [request] = (await runtime.run(top, "Pay.", { id: "r" })).pending;
  const { runId } = request;
  if (held) {
    await runtime.send(runId, "Look first.");
    await runtime.resume(runId);
  }
  await sayNo(runtime, request, edits);

  const runs = ["r"];
  const steps = Array.from({ length: random.between(1, 3) }, () => random.pick(STEPS));
  async function take(step: (typeof STEPS)[number]) {
    if (step === "resume") return runtime.resume(runId);
    if (step === "message") return runtime.send(runId, "Mind the amount.");
    if (step === "interrupt") return runtime.interrupt(runId);
    if (step === "cancel") return runtime.cancel(runId);
    if (step === "fork")
      return runs.push((await runtime.fork("r", { id: `fork${runs.length}`, turn: random.between(1, 2) })).id);
    code = { ...code, [step]: code[step] + 1 };
    await runtime.close();
    runtime = await deploy();
    await world.sleep(1);
  }
  for (const step of steps) await take(step).catch(unlessRefused);

  for (const run of [runId, ...runs]) await goOn(runtime, run);
  await runtime.close();
  const how = [delegated && "in a child", held && "held", suspends && "suspends", ...steps].filter(Boolean).join(", ");
  world.record({ kind: "said no", how, allowed: edits ? [EDITED] : [], paid });
}

type Scene = {
  readonly paid: number[];
  open(agent: Agent, through?: (store: Store) => Store): Promise<Runtime>;
  no(runtime: Runtime, request: Pending): Promise<unknown>;
};

/** A fork is told no. Then its original, or another fork, tries. */
async function inFork({ paid, open, no }: Scene, trier: "original" | "earlier fork" | "later fork") {
  const first = agentOf("lead", [pay(PROPOSED)], paid);
  await using runtime = await open(first);
  await runtime.run(first, "Pay.", { id: "r" });
  if (trier !== "original") await runtime.cancel("r");
  await runtime.fork("r", { id: "f", turn: 1 });
  const [request] = (await runtime.resume("f")).pending;
  await using next = await open(agentOf("lead", [pay(TRIED), pay(TRIED)], paid));
  if (trier === "earlier fork") await next.fork("r", { id: "g", turn: 1 });
  await no(runtime, request);
  await (trier === "original" ? next.send("r", "Pay less.") : next.fork("r", { id: "g", turn: 1 }));
  await goOn(next, trier === "original" ? "r" : "g");
}

const SCENES: Record<string, (scene: Scene) => Promise<void>> = {
  "in a fork, and its original tries": (scene) => inFork(scene, "original"),
  "in a fork, and an earlier one tries": (scene) => inFork(scene, "earlier fork"),
  "in a fork, and a later one tries": (scene) => inFork(scene, "later fork"),
  async "in a fork, whose original is blocked and would pay something else"({ paid, open, no }) {
    const noCredit = new APICallError({ message: "No credit.", url: "", requestBodyValues: {}, statusCode: 400 });
    const replies = [];
    const model = scriptedModel(({ turn }) => {
      if (replies.length === 0) throw noCredit;
      return replies[turn] ?? "Done.";
    });
    const tip = defineTool({
      description: "Tips",
      inputSchema: z.object({ amount: z.number() }),
      execute: () => paid.push(1),
    });
    const lead = agentOf("lead", [], paid, { model, tools: { tip } });
    await using runtime = await open(lead);
    await runtime.start(lead, "Pay.", { id: "r" });
    await runtime.work({ untilIdle: true });
    replies[0] = pay(PROPOSED);
    await runtime.fork("r", { id: "f", turn: 1 });
    await no(runtime, (await runtime.resume("f")).pending[0]);
    replies[0] = use("tip", { amount: 1 });
    await runtime.work({ untilIdle: true });
  },
  async "while a child is at work"({ paid, open, no }) {
    const execute = async () => void (await no(runtime, request));
    const chore = defineTool({ description: "Works", inputSchema: z.object({}), execute });
    const clerk = agentOf("clerk", [use("chore"), pay(TRIED)], paid, { tools: { chore } }).asTool();
    const lead = agentOf("lead", [pay(PROPOSED), DELEGATE], paid, { tools: { clerk } });
    await using runtime = await open(lead);
    const [request] = (await runtime.run(lead, "Pay.", { id: "r" })).pending;
    await runtime.send("r", "Ask the clerk.");
    await goOn(runtime, "r");
  },
  async "in one of two children that only read"({ paid, open, no }) {
    const reader = (name: string, script: unknown[]) => agentOf(name, script, paid, { effect: "read" }).asTool();
    const tools = { first: reader("first", [pay(PROPOSED)]), second: reader("second", [use("look"), pay(TRIED)]) };
    const calls = Object.keys(tools).map((tool) => ({ tool, input: { task: "Look." } }));
    const lead = agentOf("lead", [{ calls }], paid, { tools });
    await using runtime = await open(lead);
    const [request, look] = (await runtime.run(lead, "Look.", { id: "r" })).pending;
    await no(runtime, request);
    await runtime.approve(look.runId, look.id);
    await runtime.resume(look.runId);
  },
  async "as its request is withdrawn"({ paid, open, no }) {
    const chat = agentOf("lead", [pay(PROPOSED), "Noted.", pay(TRIED)], paid, { conversational: true });
    let answer: Promise<unknown> | undefined;
    await using runtime = await open(chat, (store) => ({
      ...store,
      async append(appends) {
        if (appends[0].release?.status === "suspended") answer ??= no(runtime, request);
        await answer;
        return store.append(appends);
      },
    }));
    const [request] = (await runtime.run(chat, "Pay.", { id: "r" })).pending;
    await runtime.send("r", "Wait.");
    await goOn(runtime, "r");
  },
};

/** The "no" is said where the run that tries next does not look by itself. */
export async function tellOfDistantNo(world: World, seed: number) {
  const random = new Random(seed);
  const { clock } = new Process(world, "objector", undefined, true);
  const store = memoryStore({ clock, secret: "simulated" });
  const [how, edits] = [random.pick(Object.keys(SCENES)), random.chance(0.5)];
  const paid: number[] = [];
  await SCENES[how]({
    paid,
    open: (agent, through = (same) => same) =>
      createRuntime({ agents: [agent], store: through(store), clock, onLog() {} }),
    no: (runtime, request) => sayNo(runtime, request, edits),
  });
  world.record({ kind: "said no", how, allowed: edits ? [EDITED] : [], paid });
}
