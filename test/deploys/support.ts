import { type Agent, KeelsonError, openStore, type Runtime, type Store } from "keelson";
import { expect, onTestFinished } from "vitest";
import { FORMAT } from "../../src/journal/commit.ts";
import { ledgerAt } from "../support/ledger.ts";
import { openRuntime } from "../support/runtimes.ts";
import { scratchPath } from "../support/scratch.ts";
import { desk } from "./fixtures/desk.ts";
import { type Death, dying, intercept } from "./fixtures/intercept.ts";

const HOUR = 3_600_000;

/** A store, the outside world, and one runtime at a time. Leases last an hour, and are ended by hand. */
export async function siteAt(location: string) {
  const store = await openStore(location);
  onTestFinished(() => store.close());
  return siteOn(store, location);
}

export function siteOn(store: Store, location?: string) {
  let current: Runtime | undefined;
  let aheadMs = 0;
  const timed = intercept(store, async (_method, _args, call) => {
    const answer = await call();
    return answer?.now === undefined ? answer : { ...answer, now: answer.now + aheadMs };
  });

  const site = {
    store,
    location,
    ledger: ledgerAt(scratchPath("ledger")),
    base: "A",
    effects: (tool: string) => site.ledger.all().filter((record) => record.tool === tool),

    /** Stops the runtime before, and starts one with these agents. */
    async deploy(agents: Agent | Agent[], through: (store: Store) => Store = (same) => same) {
      await current?.close();
      current = await openRuntime({ agents: [agents].flat(), store: through(timed), leaseMs: HOUR });
      return current;
    },

    /** Resumes the run in a runtime that stores nothing more from that commit on. Gives whether it came to that. */
    async crash(agent: Agent, id: string, death: Death) {
      let dead = false;
      const die = () => {
        dead = true;
        throw new KeelsonError("TEST_DEAD", "The process is dead.");
      };
      const runtime = await site.deploy(agent, (inner) =>
        intercept(dying(inner, death, die), (method, _args, call) => (dead && method !== "announce" ? die() : call())),
      );
      await runtime.resume(id).catch((thrown) => {
        if (!dead) throw thrown;
      });
      await runtime.close();
      await site.endLease(id);
      return dead;
    },

    async endLease(id: string) {
      await store.renew([(await store.load(id)).row], 0);
    },

    /** Moves the store's clock past every tool's deadline and settling time, for the runtimes deployed from now on. */
    letTimePass() {
      aheadMs += 120_000;
    },

    /** A desk's run, whose refund awaits approval. */
    async paused(id = "r", changes = {}) {
      const agent = desk(site, changes);
      const runtime = await site.deploy(agent);
      const run = await runtime.run(agent, "Refund order 7", { id });
      expect(run.pending).toMatchObject([{ kind: "approval", tool: "refund" }]);
      return { runtime, run, pending: run.pending[0] };
    },

    /** A desk's run, whose refund has been approved and has not gone out. */
    async approved(id = "r", changes = {}) {
      const paused = await site.paused(id, changes);
      await paused.runtime.approve(id, paused.pending.id, { by: "ops" });
      return paused;
    },
  };
  return site;
}

export async function approveAndResume(runtime: Runtime, id = "r") {
  await runtime.approve(id, (await runtime.get(id)).pending[0].id, { by: "ops" });
  return runtime.resume(id);
}

export async function entriesOf(runtime: Runtime, kind: string, id = "r") {
  return (await runtime.journal(id)).filter((entry) => entry.kind === kind);
}

/** The store as a release that cannot read the run's format finds it. */
export function inFormat(format: number, id = "r") {
  return (store: Store) =>
    intercept(store, async (method, args, call) => {
      const stored = await call();
      if (method !== "load" || args[0] !== id) return stored;
      const commits = stored.commits.map((text) => text.replace(`"format":${FORMAT}`, `"format":${format}`));
      return { ...stored, commits };
    });
}

/** Runs a worker until its runtime closes. */
export function work(runtime: Runtime) {
  const working = runtime.work();
  onTestFinished(async () => {
    await runtime.close();
    await working;
  });
}

/** Resumes run "r", and approves each `look` of it or its children, until it stops for anything else. */
export async function pastLook(runtime: Runtime) {
  for (;;) {
    const run = await runtime.resume("r");
    const look = run.pending.find(({ tool }) => tool === "look");
    if (!look) return run;
    await runtime.approve(look.runId, look.id);
  }
}
