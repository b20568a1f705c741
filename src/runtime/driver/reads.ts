// The actions that change nothing. The driver and `check` both perform them.

import type { CompiledAgent } from "../../agent/compile.ts";
import type { ActionOf, Gives, Relatives } from "../../core/machine/action.ts";
import { unreadAncestor } from "../../core/machine/authorize.ts";
import type { SessionOptions } from "../../core/machine/session.ts";
import type { RunState } from "../../core/state/run.ts";
import type { SnapshotTaker } from "../../core/state/snapshot-taker.ts";
import type { Read } from "../../core/upgrade/dry-run.ts";
import { shortDigest } from "../../journal/canonical.ts";
import { damaged } from "../../journal/commit.ts";
import type { Clock } from "../../util/clock.ts";
import type { Reason } from "../../util/errors.ts";
import { invariant } from "../../util/errors.ts";
import type { Agents } from "../agents.ts";
import { completePast, recall } from "../io/load-past.ts";
import { findRow } from "../io/load-row.ts";
import type { Outbox } from "../io/outbox.ts";
import type { StoreClient } from "../io/store-client.ts";
import { familyWritesOf } from "./family-writes.ts";
import { Hooks } from "./hooks.ts";
import { sinceNow } from "./originals.ts";
import { activeDescendantsOf, ancestorsOf, latestOf } from "./relatives.ts";
import { givenResult } from "./results.ts";
import type { StageRunner } from "./stage-runner.ts";

export type ReadDeps = {
  readonly agents: Agents;
  readonly store: StoreClient;
  readonly clock: Clock;
  readonly stages: StageRunner;
  readonly outbox: Outbox;
};

type TakenUp = Pick<SessionOptions, "hasBase" | "quotas" | "quotaTerms" | "unconfigured"> & {
  readonly program: CompiledAgent | undefined;
};

/** Answers one session's reads. Without the agent's code, it can answer only those that reading an inbox needs. */
export class Reads {
  readonly hooks: Hooks | undefined;
  private readonly deps: ReadDeps;
  private readonly run: RunState;
  private readonly snapshots: SnapshotTaker;
  private readonly agent: CompiledAgent | undefined;
  /** The hooks of the nearest ancestor that has a `base`, for a run whose own agent has none. */
  private inherited: Hooks | undefined;

  constructor(
    deps: ReadDeps,
    { run, snapshots }: { readonly run: RunState; readonly snapshots: SnapshotTaker },
    agent: CompiledAgent | undefined,
  ) {
    this.snapshots = snapshots;
    this.deps = deps;
    this.run = run;
    this.agent = agent;
    this.hooks = agent && new Hooks(agent, run, deps.clock);
  }

  /** Works out the code that the run is driven by today: its agent as configured, and what it takes from its ancestors. */
  takeUp(): TakenUp | Promise<TakenUp> {
    const { agent, run } = this;
    const plain = agent && !agent.config.configure && agent.quotas.length === 0 && !run.started.parent;
    return !agent || plain || run.ending
      ? { program: agent, hasBase: agent?.has.base ?? false }
      : this.configure(this.hooks as Hooks);
  }

  private async configure(hooks: Hooks): Promise<TakenUp> {
    const { agents, store, clock } = this.deps;
    const { parent } = this.run.started;
    let unconfigured = await hooks.configure();
    const { agent } = hooks;
    const owners = [agent];
    const passesOn = (other: CompiledAgent | undefined): boolean =>
      other !== undefined && (other.quotas.length > 0 || (other.has.base && !agent.has.base));
    const ancestors =
      parent && (parent.quotas || [...agents.values()].some(passesOn)) ? await ancestorsOf(store, this.run) : [];
    for (const ancestor of ancestors) {
      const theirs = agents.get(ancestor.started.agent);
      if (!theirs || !passesOn(theirs)) continue;
      const owner = new Hooks(theirs, ancestor, clock);
      if (theirs.has.base && !agent.has.base) this.inherited ??= owner;
      if (theirs.quotas.length > 0) unconfigured ??= await owner.configure();
      owners.push(owner.agent);
    }
    // A child must not escape a quota because the run that declares it cannot be read, or its code is not here.
    if (parent?.quotas) unconfigured ??= unreadAncestor(this.run, ancestors) ?? missingAgent(agents, ancestors);
    const hasBase = agent.has.base || this.inherited !== undefined;
    const quotas = owners.flatMap((owner) => owner.quotas);
    const limited = quotas.length > 0 && { quotas, quotaTerms: quotaTermsOf(agent, owners) };
    return { program: agent, hasBase, unconfigured, ...limited };
  }

  perform(action: Read): unknown {
    const { deps, run, agent, hooks } = this;
    switch (action.do) {
      case "validate":
        return givenResult(run, action, agent?.tools.get(action.call?.tool ?? ""), hooks?.secrets);
      case "awaited":
        return deps.outbox.awaits(action.idempotencyKey);
      case "stage":
        return deps.stages.run(action, run.limits.stageMs, hooks?.secrets);
      case "writes":
        return deps.store.persist(() => this.writes(action.identities));
      case "relatives":
        return this.relatives(action.also);
      case "familyWrites":
        return familyWritesOf(deps.store, action.top);
      case "ancestors":
        return ancestorsOf(deps.store, run);
      case "counters":
        return deps.store.persist(() => deps.store.counters(action.names)).then(({ counters }) => counters);
      case "past":
        return this.past();
      case "recall":
        return this.recall(action);
      case "revisions":
        return deps.store.persist(() => deps.store.connection.revisions(run.started.agent));
    }
    invariant(hooks, "hooks need the agent's code");
    switch (action.do) {
      case "prepare": {
        const plan = hooks.turnTo(action.fallback).prepare(action.observation);
        return plan === "needs past" ? this.past().then(() => this.perform(action)) : plan;
      }
      case "reread":
        return hooks.reread();
      case "parse":
        return hooks.parse(action.tool, action.input);
      case "context":
        return hooks.loadContext();
      case "base":
        return (this.inherited ?? hooks).base();
      case "facts":
        return hooks.facts(action.calls);
    }
  }

  private async writes(identities: readonly string[]): Promise<Gives<"writes">> {
    const { store } = this.deps;
    const [records, row] = await Promise.all([store.writeRecords(identities), findRow(store, this.run.id)]);
    return { records, mark: row?.mark ?? null };
  }

  private past(): Promise<void> {
    const { store } = this.deps;
    return store.persist(() => completePast(store, this.run, this.snapshots));
  }

  private async recall({ runId, place }: ActionOf<"recall">): Promise<Gives<"recall">> {
    const { store } = this.deps;
    const result = await store.persist(() => recall(store, runId, place));
    if (!result && runId === this.run.id) throw damaged(place.seq, "it no longer holds the result that it did");
    return result;
  }

  private async relatives(also: readonly string[]): Promise<Relatives> {
    const { store } = this.deps;
    const ancestors = await ancestorsOf(store, this.run);
    const others = await activeDescendantsOf(store, [...ancestors, this.run], this.run.started.parent?.family);
    for (const id of also) {
      const writer = [...ancestors, ...others].some((known) => known.id === id) ? undefined : await latestOf(store, id);
      if (writer) others.push(writer);
    }
    const { originals } = ancestors.at(-1) ?? this.run;
    if (originals.length === 0) return { ancestors, others };
    const now = await Promise.all(originals.map((original) => sinceNow(store, original)));
    return {
      ancestors,
      others: [...others, ...now.flatMap(({ runs }) => runs)],
      originals: now.map(({ original }) => original),
    };
  }
}

/** None of this is part of a revision. A rebundled `count` only costs a blocked run one more try. */
function quotaTermsOf({ config }: CompiledAgent, owners: readonly CompiledAgent[]): string {
  const quotas = owners.flatMap((owner) =>
    owner.quotas.map(({ name, max }) => [name, max, String(owner.config.quotas?.[name]?.count)]),
  );
  return shortDigest(JSON.stringify([config.maxOutputTokens, config.prices, quotas]));
}

function missingAgent(agents: Agents, ancestors: readonly RunState[]): Reason | undefined {
  const name = ancestors.find(({ started }) => !agents.has(started.agent))?.started.agent;
  if (name === undefined) return undefined;
  return {
    code: "AGENT_MISSING",
    message: `This run works under the quotas of ${name}, and this runtime lacks that agent. Add it to the runtime's agents.`,
  };
}
