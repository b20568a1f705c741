import { allow, memoryStore } from "keelson";
import { expect, test } from "vitest";
import { z } from "zod";
import { onEachDatabase, openRuntime, until } from "../support/runtimes.ts";
import { counter } from "./fixtures/counter.ts";
import { desk } from "./fixtures/desk.ts";
import { intercept } from "./fixtures/intercept.ts";
import { inFormat, siteAt, siteOn } from "./support.ts";

const fails = () => {
  throw new Error("a bug");
};
const diverging = { reduce: ({ state }) => ({ kind: "continue", state: { turns: state.turns + 2 } }) };
const RESULT_LOST = { when: "before", commit: '"done":"refund"' };

/** What a real resume did, in check's words, going by the entries that it appended before it first acted. */
function outcomesOf(run, entries) {
  const acted = entries.findIndex(({ kind }) => kind === "intent" || kind === "proposal");
  const before = acted < 0 ? entries : entries.slice(0, acted);
  const has = (kind) => before.some((entry) => entry.kind === kind);
  const did = {
    block: run.status === "blocked",
    migrate: has("handoff") || has("migrated"),
    replan: has("refused"),
    ask: has("asked"),
  };
  const outcomes = Object.keys(did).filter((outcome) => did[outcome]);
  return outcomes.length > 0 ? outcomes : ["continue"];
}

onEachDatabase((freshStore) => {
  test.each([
    ["nothing", {}, ["continue"]],
    ["new instructions", { instructions: "New." }, ["continue"]],
    ["a policy that asks", { policy: "v2" }, ["ask"]],
    ["a policy that denies", { policy: "v2", verdict: "deny" }, ["replan"]],
    ["a new model", { model: "m2" }, ["replan"]],
    ["a new base", { agent: { base: () => "B" } }, ["replan"]],
    ["a changed tool", { refund: "cents" }, ["replan"]],
    ["a migrated tool", { refund: "migrated" }, ["migrate", "ask"]],
    ["a migrated state", { program: 2 }, ["migrate"]],
    ["a migrated state and a new effort", { program: 2, effort: "high" }, ["migrate", "replan"]],
    ["a missing migration", { program: 2, agent: { migrations: {} } }, ["block"]],
    ["a reducer that diverges", { agent: diverging }, ["block"]],
    ["a policy that throws", { agent: { policy: { version: "v2", authorize: fails } } }, ["block"]],
    ["facts that cannot be loaded", { agent: { policy: { version: "v2", load: fails, authorize: allow } } }, ["block"]],
    ["a base that cannot be read", { agent: { base: fails } }, ["block"]],
    [
      "a reducer that fails on the migrated state",
      { program: 2, model: "m2", agent: { reduce: fails } },
      ["block", "migrate", "replan"],
    ],
  ])("with %s, check changes nothing and foretells what a resume does", async (_name, changes, outcomes) => {
    const site = await siteAt(freshStore());
    await site.paused("waiting");
    await site.approved("approved");
    const agent = desk(site, changes);
    const methods = new Set();
    const runtime = await site.deploy(agent, (store) =>
      intercept(store, (method, _args, call) => {
        methods.add(method);
        return call();
      }),
    );
    const ledger = site.ledger.all();

    const report = await runtime.check();
    expect(["list", "load", "revisions", "state", "writeRecords"]).toEqual(expect.arrayContaining([...methods]));
    expect([agent.model.callCount, site.ledger.all()]).toEqual([0, ledger]);
    expect(report).toMatchObject({ ok: outcomes[0] !== "block", total: 2, counts: { [outcomes[0]]: 2 } });

    for (const checked of report.runs) {
      const { length } = await runtime.journal(checked.id);
      const run = await runtime.resume(checked.id);
      const entries = (await runtime.journal(checked.id)).slice(length);
      const of = (kind) => entries.filter((entry) => entry.kind === kind);
      expect([checked.outcomes, outcomesOf(run, entries)]).toEqual([outcomes, outcomes]);
      expect(checked.reason).toEqual(run.reason);
      expect(checked.decision?.changes).toEqual(run.decision?.changes);
      expect(checked.state).toEqual(of("handoff")[0]?.state);
      expect(checked.inputs ?? []).toEqual(of("migrated").map(({ input }) => input));
      expect(checked.dropped ?? []).toEqual(of("refused").map(({ error }) => error));
    }
  });

  test("a policy that now allows the call releases only the one that nobody has approved", async () => {
    const site = await siteAt(freshStore());
    await site.paused("waiting");
    await site.approved("approved");
    const runtime = await site.deploy(desk(site, { policy: "v2", verdict: "allow" }));
    const { ok, runs } = await runtime.check();
    const outcomes = Object.fromEntries(runs.map(({ id, outcome }) => [id, outcome]));
    expect([ok, outcomes]).toEqual([true, { waiting: "release", approved: "continue" }]);
  });

  test("a check does not become the current revision", async () => {
    const site = await siteAt(freshStore());
    const { runtime: old } = await site.approved();
    const candidate = await openRuntime({ agents: [desk(site, { policy: "v2" })], store: site.store });
    expect((await candidate.check()).counts.ask).toBe(1);
    expect((await old.resume("r")).status).toBe("completed");
    expect(old.health().superseded).toEqual([]);
  });

  test("a suspended run shows its new state, and ended runs are left out", async () => {
    const site = await siteAt(freshStore());
    const agent = counter(site.ledger, 1);
    const old = await site.deploy(agent);
    for (const id of ["r", "ended"]) await old.run(agent, "Count", { id });
    await old.cancel("ended");
    await old.resume("ended");
    expect((await (await site.deploy(counter(site.ledger, 3))).check()).runs).toMatchObject([
      { id: "r", status: "suspended", outcome: "migrate", state: { tally: { calls: 3 }, tier: "migrated" } },
    ]);
  });

  test("a run that is blocked on code fails each check until the code is right", async () => {
    const site = await siteAt(freshStore());
    await site.paused();
    const broken = await site.deploy(desk(site, { program: 2, agent: { migrations: {} } }));
    await broken.resume("r");
    expect(await broken.check()).toMatchObject({
      ok: false,
      runs: [{ status: "blocked", reason: { code: "MIGRATION_MISSING" }, decision: { decision: "MIGRATE_STATE" } }],
    });
    expect(await (await site.deploy(desk(site))).check()).toMatchObject({ ok: true, runs: [{ outcome: "continue" }] });
  });

  test("a run that is out of budget stays, and does not fail the check", async () => {
    const site = await siteAt(freshStore());
    const agent = desk(site);
    const runtime = await site.deploy(agent);
    await runtime.run(agent, "Refund", { id: "r", budget: { turns: 1 } });
    expect(await runtime.check()).toMatchObject({
      ok: true,
      runs: [{ outcomes: ["stay"], reason: { code: "BUDGET_EXHAUSTED" } }],
    });
    await runtime.extend("r", { budget: { turns: 9 } });
    expect((await runtime.check()).runs).toMatchObject([{ outcomes: ["continue"] }]);
  });

  test("an uncertain run stays, its ledger is not asked, and what awaits it once settled is shown", async () => {
    const site = await siteAt(freshStore());
    await site.approved();
    await site.crash(desk(site), "r", RESULT_LOST);
    const tools = { refund: { reconcile: () => site.ledger.add({ tool: "(reconcile)" }) } };
    expect(await (await site.deploy(desk(site, { program: 2, tools }))).check()).toMatchObject({
      ok: true,
      runs: [{ outcomes: ["stay", "migrate"], reason: { code: "EFFECT_UNCERTAIN" } }],
    });
    expect(
      await (await site.deploy(desk(site, { program: 2, tools, agent: { migrations: {} } }))).check(),
    ).toMatchObject({
      ok: false,
      runs: [{ outcomes: ["block", "stay"], reason: { code: "MIGRATION_MISSING" } }],
    });
    expect(site.effects("(reconcile)")).toEqual([]);
  });

  test("a run in the middle of a write is compared as if it had finished, and is not disturbed", async () => {
    const site = await siteAt(freshStore());
    const gate = Promise.withResolvers();
    const { runtime: old } = await site.approved("r", { tools: { refund: { execute: () => gate.promise } } });
    const resumed = old.resume("r");
    await until(async () => (await site.store.load("r")).commits.at(-1).includes('"approval":"'));

    const candidate = await openRuntime({ agents: [desk(site, { program: 2 })], store: site.store });
    const { runs } = await candidate.check().finally(() => gate.resolve({}));
    expect(runs).toMatchObject([{ status: "running", outcomes: ["migrate"] }]);
    expect((await resumed).status).toBe("completed");
  });

  test("a format or an agent that this code lacks fails the check", async () => {
    const site = await siteAt(freshStore());
    await site.paused();
    expect(await (await site.deploy(desk(site), inFormat(7))).check()).toMatchObject({
      ok: false,
      runs: [{ reason: { code: "FORMAT_UNKNOWN" }, decision: { decision: "REJECT_SCHEMA" } }],
    });
    const other = await site.deploy(counter(site.ledger, 1));
    expect(await other.check()).toMatchObject({ ok: false, runs: [{ reason: { code: "AGENT_MISSING" } }] });
    expect(await other.check({ skipUnknown: true })).toMatchObject({ ok: true, total: 0 });
  });
});

test("a report counts every run and keeps the first hundred of an outcome, and a stopped check gives none", async () => {
  const site = siteOn(memoryStore());
  const agent = desk(site);
  const runtime = await site.deploy(agent);
  await Promise.all(Array.from({ length: 230 }, () => runtime.start(agent, "Refund")));
  const seen = new Set();
  const report = await runtime.check({ onRun: ({ id }) => seen.add(id) });
  expect([report.total, report.counts.continue, seen.size, report.runs.length]).toEqual([230, 230, 230, 100]);

  const controller = new AbortController();
  await expect(runtime.check({ signal: controller.signal, onRun: () => controller.abort() })).rejects.toMatchObject({
    code: "CHECK_ABORTED",
  });
  for (const options of [{ skipUnkown: true }, { skipUnknown: "false" }, { signal: controller }])
    await expect(runtime.check(options)).rejects.toMatchObject({ code: "INVALID_ARGUMENT" });
});

test("a parent that waits on a child is checked beside it", async () => {
  const site = siteOn(memoryStore());
  const family = (changes) =>
    counter(site.ledger, 1, {
      tools: { tick: desk(site, { agent: { taskSchema: z.object({}) }, ...changes }).asTool() },
    });
  const parent = family({});
  const { children } = await (await site.deploy(parent)).run(parent, "Delegate", { id: "r" });
  expect((await (await site.deploy(family({ policy: "v2" }))).check()).runs).toMatchObject([
    { id: children[0], outcomes: ["ask"] },
    { id: "r", outcomes: ["continue"] },
  ]);
});
