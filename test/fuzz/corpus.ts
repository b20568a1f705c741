import { type Agent, memoryStore, type Store } from "../../src/index.ts";
import { sharedTextOf } from "../../src/journal/packing.ts";
import type { Revision } from "../../src/journal/terms.ts";
import type { NewSnapshot } from "../../src/stores/store.ts";
import { manualClock } from "../../src/testing/manual-clock.ts";
import { scriptedModel } from "../../src/testing/scripted-model.ts";
import { idOf, tenantOf } from "../../src/util/address.ts";
import { agentOf, surroundings } from "../simulator/agents.ts";
import { range, simulate } from "../simulator/simulate.ts";
import { START } from "../simulator/world.ts";
import { FULL_SIZE } from "../support/size.ts";
import { tellStories } from "./stories.ts";

export const settings = {
  seed: Number(process.env.FUZZ_SEED ?? 1),
  /** Multiplies the number of cases. */
  scale: Number(process.env.FUZZ_SCALE ?? (FULL_SIZE ? 1 : 0.3)),
};

export type Sample = {
  readonly address: string;
  readonly id: string;
  readonly tenant: string | null;
  readonly commits: string[];
  /** The code that wrote each commit, if it had any. */
  readonly agents: (Agent | undefined)[];
  readonly snapshots: (NewSnapshot | undefined)[];
};

/** Real journals and inbox items to start from. */
export const samples: Sample[] = [];
export const items: { kind: string }[] = [];
/** The texts that those journals refer to, by digest. */
const shared = new Map<string, string>();

/** Gives a function that takes the commits of one store's runs. */
function collector() {
  const runs = new Map<string, Sample>();
  return (address: string, text: string, agent: Agent | undefined, snapshot?: NewSnapshot) => {
    if (!runs.has(address)) {
      runs.set(address, {
        address,
        id: idOf(address),
        tenant: tenantOf(address),
        commits: [],
        agents: [],
        snapshots: [],
      });
      samples.push(runs.get(address));
    }
    const { commits, agents, snapshots } = runs.get(address);
    // After a restore, a run goes on from an earlier commit.
    for (const kept of [commits, snapshots, agents]) kept.splice(JSON.parse(text).seq - 1);
    commits.push(text);
    snapshots.push(snapshot);
    agents.push(agent);
  };
}

for (const seed of range(0, 31)) {
  const { history } = await simulate(seed);
  // Other agents than the usual ones cannot be driven outside a simulation. stories.ts makes their entries.
  const first = history.find((fact) => fact.kind === "commit");
  if (first?.commit.entries[0].agent !== "desk" || tenantOf(first.run) !== null) continue;
  const collect = collector();
  for (const fact of history) {
    if (fact.kind === "post") items.push(JSON.parse(fact.item));
    if (fact.kind !== "commit") continue;
    for (const { revision } of fact.commit.entries as { revision?: Revision }[]) {
      const text = revision && sharedTextOf(revision);
      if (text) shared.set(text.digest, text.text);
    }
    collect(fact.run, fact.text, fact.by.release && agentOf(fact.by.release), fact.snapshot);
  }
}

const clock = manualClock({ start: START });
const [store, collect] = [memoryStore({ clock, secret: "fuzz" }), collector()];
const keepShared = (batch) =>
  batch.flatMap((each) => each.shared ?? []).map(({ digest, text }) => shared.set(digest, text));
const recording = (agent: Agent): Store => ({
  ...store,
  async create(runs) {
    keepShared(runs);
    const answer = await store.create(runs);
    for (const { id, commits } of runs.filter((_, at) => answer.created[at]))
      for (const text of commits) collect(id, text, agent);
    return answer;
  },
  async append(appends) {
    keepShared(appends);
    const answer = await store.append(appends);
    for (const [at, { id, commit, snapshot }] of appends.entries())
      if (commit && answer.results[at].kind === "stored") collect(id, commit.text, agent, snapshot);
    return answer;
  },
  post(id, posted) {
    items.push(JSON.parse(posted.body).item);
    return store.post(id, posted);
  },
});
await tellStories(recording, clock);

// From here on, the simulator's agents meet a world in which everything works at once.
Object.assign(surroundings, {
  provider: { stream: scriptedModel(() => "done").doStream },
  outside: {
    call: () => ({ cents: 0 }),
    reconcile: () => ({ happened: false }),
    facts: () => ({ limit: 400 }),
    readBase: () => "rev 1",
    stageRan: () => {},
  },
});

/** What a stored entry shows of the format: its kind, and the fields that bring other rules into play. */
function featuresOf(entry): string[] {
  const fields = {
    "a patch": entry.patch,
    "a shared text": typeof entry.revision?.tools === "string",
    "a tenant": entry.tenant,
    "a fork": entry.fork,
    "a quota": entry.quotas,
    "a child": entry.child,
    "an independent child": entry.parent?.places,
    "a concern": entry.concerns,
  };
  return [entry.kind, ...Object.keys(fields).filter((name) => fields[name])];
}

/** For each feature, the shortest beginnings of journals that have it in their last commit. */
export const showing: ReadonlyMap<string, { sample: Sample; length: number }[]> = new Map(
  Map.groupBy(
    samples.flatMap((sample) =>
      sample.commits.flatMap((text, at) => {
        const { text: snapshot, past } = sample.snapshots[at] ?? {};
        const kept = [...(snapshot ? ["a snapshot"] : []), ...(past ? ["a piece of the past"] : [])];
        const features = new Set<string>([...JSON.parse(text).entries.flatMap(featuresOf), ...kept]);
        return [...features].map((feature) => ({ feature, sample, length: at + 1 }));
      }),
    ),
    ({ feature }) => feature,
  )
    .entries()
    .map(([feature, all]) => [feature, all.sort((a, b) => a.length - b.length).slice(0, 30)]),
);

export function sharedBy(commits: readonly string[]) {
  const all = [...shared].map(([digest, text]) => ({ digest, text }));
  return all.filter(({ digest }) => commits.some((text) => text.includes(digest)));
}

export const sharedText = (digest: string) => JSON.parse(shared.get(digest));

/** The code that wrote the sample's first `length` commits. */
export function agentFor({ agents }: Sample, length: number) {
  return agents.slice(0, length).findLast(Boolean) as Agent;
}
