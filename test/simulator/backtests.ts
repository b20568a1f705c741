// Backtests of a story's store, once the story is over. They draw nothing, so they change no story.

import { type Agent, createRuntime, defineAgent, type Store } from "../../src/index.ts";
import { agentOf, authorizerOf, surroundings } from "./agents.ts";
import type { Database } from "./database.ts";
import type { Fleet } from "./fleet.ts";
import { chosenCall } from "./outside.ts";
import { PLANTED, type Planted, type Release } from "./releases.ts";
import type { World } from "./world.ts";

type Told = { readonly fleet: Fleet; readonly database: Database; readonly putBack?: (() => void) | undefined };

const READS = ["state", "list", "load", "sharedText"];

export async function tellOfBacktests(world: World, seed: number, store: Store) {
  const releases = world.history.flatMap((fact) => (fact.kind === "commit" && fact.by.release) || []);
  const last = releases.at(-1);
  if (!last) return;
  // After a deploy, it takes the code that has every migration.
  const deployed = new Set(releases.map((each) => JSON.stringify(each))).size > 1;
  const release: Release = deployed ? { ...last, pay: "2", state: "2" } : last;

  const touched: string[] = [];
  const never = () => {};
  const outside = {
    stageRan: never,
    policyRan: never,
    choose: chosenCall,
    call: never,
    facts: never,
    reconcile: never,
    readBase: never,
  };
  surroundings.outside = watched(outside, ["stageRan", "policyRan", "choose"], touched) as never;
  surroundings.provider = watched({ stream: never }, [], touched) as never;

  const planted = [undefined, undefined, undefined, ...PLANTED][seed % 7];
  const agent = agentOf(release);
  await using runtime = await createRuntime({ agents: [agent], store: watched(store, READS, touched), onLog() {} });
  const report = await runtime.backtest(planted && { agent: withPolicy(agent, release, planted) });
  world.record({ kind: "backtest", release, planted, report, touched });
}

/** For a story whose deploys change no verdict and no stage. */
export async function tellOfPlainBacktest(world: World, { fleet, database, putBack }: Told) {
  putBack?.();
  const { release } = fleet;
  const touched: string[] = [];
  const store = watched(database.store, READS, touched);
  await using runtime = await createRuntime({ agents: [fleet.agentFor(release)], store, onLog() {} });
  world.record({ kind: "backtest", release, planted: undefined, report: await runtime.backtest(), touched });
}

function watched<T extends object>(target: T, allowed: string[], touched: string[]) {
  return new Proxy(target, {
    get(_, name: string) {
      const member = target[name];
      if (typeof member !== "function") return member;
      return (...args: unknown[]) => {
        if (!allowed.includes(name)) touched.push(name);
        return member.apply(target, args);
      };
    },
  });
}

function withPolicy(agent: Agent, release: Release, planted: Planted) {
  const authorize = authorizerOf(release, planted);
  return defineAgent({ ...agent, policy: { ...agent.policy, version: planted, authorize } });
}
