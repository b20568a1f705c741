// What each runtime's agent must offer, and the application code that they share.
import { setTimeout as sleep } from "node:timers/promises";
import type { Prompt, Refund, Reply, Routes } from "./world.ts";

/** "guarded" has the bank that ignores keys, and the code that each runtime leaves to its user. */
export type Setup = "ignores" | "honours" | "guarded";
export type Settings = {
  readonly agent: string;
  readonly setup: Setup;
  readonly world: string;
  readonly location: string;
  /** Stable across restarts, and different for two processes that live at once. */
  readonly name: string;
};

export type App = {
  /** Starts a run for a ticket, and gives its id without waiting for it. */
  start(ticket: string): Promise<string>;
  /** Only where a restarted process does not take up its runs by itself. */
  resume?(id: string): Promise<void>;
  approve(id: string, request: string): Promise<void>;
  /** Only where the runtime puts messages before the model. The others' model step reads the help desk. */
  send?(id: string, message: string): Promise<void>;
  /** How the run has ended, or stopped for a person. Undefined while it can go on by itself. */
  ending(id: string): Promise<string | undefined>;
};

/** The model calls that a run may make. */
export const BUDGET = 3;

export const settings = (): Settings => JSON.parse(process.argv[2] as string);

export async function world<Name extends keyof Routes>(
  name: Name,
  ...[body]: Parameters<Routes[Name]>
): Promise<Awaited<ReturnType<Routes[Name]>>> {
  const response = await fetch(`${settings().world}/${name}`, { method: "POST", body: JSON.stringify(body ?? null) });
  return (await response.json()) as Awaited<ReturnType<Routes[Name]>>;
}

export async function until<T>(look: () => Promise<T | undefined | false>): Promise<T> {
  for (; ; await sleep(300)) {
    const found = await look();
    if (found) return found;
  }
}

/** A peer's model step. The guard is a count of calls that is kept outside the run. */
export async function callModel(prompt: Prompt): Promise<Reply> {
  if (settings().setup === "guarded" && (await world("desk")).modelCalls >= BUDGET) return { call: null };
  return world("model", prompt);
}

/** A peer's payment step, which says whether the order is refunded. The guard looks before it pays. */
export async function pay(refund: Refund, key: string): Promise<boolean> {
  if (settings().setup === "guarded") {
    if ((await world("ledger")).some(({ orderId }) => orderId === refund.orderId)) return true;
    const { ruling, messages } = await world("desk");
    if (ruling === "deny" || messages.length > 0) return false;
  }
  await world("pay", { ...refund, key });
  return true;
}

export type Steps = {
  run<T>(name: string, work: () => Promise<T>): PromiseLike<T>;
  pay(name: string, refund: Refund): PromiseLike<boolean>;
  approval(name: string): Promise<unknown>;
};

/** The agent, for the workflow engines: a loop in which all that touches the world is a step. */
export async function agentLoop(steps: Steps): Promise<void> {
  const results: boolean[] = [];
  for (let turn = 0; ; turn++) {
    const { call } = await steps.run(`model-${turn}`, () => callModel({ results }));
    if (!call) return;
    const { ruling } = await steps.run(`policy-${turn}`, () => world("desk"));
    if (ruling === "ask") await steps.approval(`approval-${turn}`);
    results.push(ruling !== "deny" && (await steps.pay(`refund-${turn}`, call)));
  }
}
