import { decide, openStore, verifyExport } from "keelson";
import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { opened } from "../stores/support.ts";
import { spawnScript } from "../support/processes.ts";
import { onEachDatabase, until } from "../support/runtimes.ts";
import { connectTo, sql } from "../support/sql.ts";
import { hasHistory, type Release, release01, spawnJob, TODAY } from "./releases.ts";
import { becomes, siteAt } from "./site.ts";

const byId = (runs, of) => Object.fromEntries(runs.filter(({ parent }) => !parent).map((run) => [run.id, of(run)]));

describe.skipIf(!hasHistory())("a store of release 0.1.0", () => {
  let old: Release;
  beforeAll(() => {
    old = release01();
  });

  onEachDatabase((freshStore, database) => {
    const versionOf = async (store) =>
      (
        await sql(
          store,
          database === "SQLite"
            ? "SELECT user_version AS version FROM pragma_user_version"
            : "SELECT version FROM keelson_version",
        )
      )[0].version;

    async function withCancelledRuns() {
      const site = siteAt(freshStore());
      await spawnJob(old, "cancel approved runs", site).ended;
      expect(await versionOf(site.store)).toBe(1);
      return site;
    }

    async function expectMigratedWhole(site) {
      const runtime = await site.deploy();
      expect(await sql(site.store, "SELECT version, oldest FROM schemas")).toEqual([{ version: 2, oldest: 2 }]);
      expect(await runtime.verify()).toEqual({ ok: true, total: 2, problems: [] });
      expect((await runtime.resume("large 1")).status).toBe("cancelled");
    }

    test("has runs in every status, which today's code finishes with nothing repeated and no approval lost", async () => {
      const site = siteAt(freshStore());
      const maker = spawnJob(old, "make runs", site);
      const { runs, checkpoints, exported } = await maker.says("made");
      await maker.kill();
      site.letGo();
      const before = byId(runs, (run) => run);
      expect(byId(runs, ({ status }) => status)).toEqual({
        ...{ small: "completed", bereaved: "completed", failing: "failed", "large cancelled": "cancelled" },
        ...{ sleepy: "suspended", counter: "suspended", large: "waiting", parent: "waiting", long: "waiting" },
        ...{ "small ready": "ready", "sleepy told": "ready", "large approved": "ready", "large rejected": "ready" },
        ...{ "large cancelling": "ready", "small blocked": "blocked", "large moved": "blocked" },
        ...{ slow: "running", retried: "running" },
      });

      // What an operator does before the deploy.
      const reader = await site.deploy({ store: (await opened(openStore(site.store, { readOnly: true }))).store });
      expect(await reader.verify()).toEqual({ ok: true, total: runs.length, problems: [] });
      await expect(reader.usage()).rejects.toMatchObject({ code: "STORE_READ_ONLY" });
      expect((await reader.check()).runs.filter(({ decision }) => decision?.changes.length > 0)).toEqual([]);
      for (const { id } of runs) expect(await reader.checkpoint(id), id).toEqual(checkpoints[id]);
      expect(await versionOf(site.store)).toBe(1);

      const runtime = await site.deploy();
      expect(await versionOf(site.store)).toBe(2);
      const entries = (await Promise.all(runs.map(({ id }) => runtime.journal(id)))).flat();
      const answers = entries.filter(({ kind }) => ["proposal", "summary", "unanswered"].includes(kind));
      const tokens = answers.reduce((sum, entry) => sum + entry.tokens, 0);
      const rival = await site.deploy();
      for (const totals of await Promise.all([runtime.usage(), rival.usage()]))
        expect(totals).toMatchObject([{ runs: runs.length, modelCalls: answers.length, tokens }]);
      const kinds = async (id, kind) => (await runtime.journal(id)).filter((entry) => entry.kind === kind);
      expect(await kinds("long", "summary")).not.toEqual([]);
      expect(await kinds("counter", "handoff")).toHaveLength(2);
      const [{ wrote, error }] = await kinds("bereaved", "observed");
      expect(wrote).toContain("failing of bereaved");
      expect(error.endsWith(`Before that, it acted.\n${wrote}`)).toBe(true);
      const oldCommits = (await runtime.export("large")).split("\n").slice(0, -2);

      void runtime.work();
      for (const id of ["large", "parent", "long"]) await runtime.approve(id, before[id].pending[0].id);
      await runtime.send("sleepy", "Second.");
      await runtime.extend("small blocked", { budget: { toolCalls: 5 } });
      // While the worker holds the run to recover it, the call seems to be in flight, and its request is hidden.
      const request = await until(async () => (await runtime.get("slow")).pending[0]);
      expect(request.kind).toBe("uncertain");
      await until(() =>
        runtime.resolve("slow", request.id, { happened: true, output: "paid" }).catch((error) => {
          if (error.code !== "PENDING_NOT_FOUND") throw error;
        }),
      );
      const ended = { failing: "failed", "large cancelled": "cancelled", "large cancelling": "cancelled" };
      const expected = { ...byId(runs, () => "completed"), ...ended, counter: "suspended", "large moved": "blocked" };
      for (const [id, status] of Object.entries(expected)) await becomes(runtime, id, status);
      expect((await runtime.get("sleepy told")).result).toBe("First.");
      expect(await runtime.verify()).toEqual({ ok: true, total: runs.length, problems: [] });

      expect(verifyExport(exported)).toEqual({ ok: true, total: 1, problems: [] });
      const elsewhere = await site.deploy({ store: freshStore() });
      await elsewhere.import(exported);
      await elsewhere.confirmRestore({ runs: ["large moved"] });
      expect((await elsewhere.resume("large moved")).status).toBe("completed");

      // Only the idempotent call is sent twice, and under one key.
      const once = ["small", "small ready", "small blocked", "failing", "failing of bereaved", "sleepy", "sleepy told"];
      once.push("large", "large approved", "large moved", "large of parent", "slow held", "slow after");
      once.push(...Array.from({ length: 12 }, (_, at) => `long ${at + 1}`));
      expect(site.paid()).toEqual([...once, "retried held", "retried held"].sort());
      const keysOf = (name) => site.ledger.all().flatMap(({ what, key }) => (what === name ? key : []));
      const keyIn = (id) => checkpoints[id].pendingIntent.idempotencyKey;
      expect(keysOf("retried held")).toEqual([keyIn("retried"), keyIn("retried")]);
      for (const id of ["large", "large approved", "large moved"]) expect(keysOf(id)).toEqual([keyIn(id)]);

      // One chain holds both formats, and its old bytes are as they were.
      const mixed = await runtime.export("large");
      expect(mixed.split("\n").slice(0, oldCommits.length)).toEqual(oldCommits);
      expect([
        ...new Set(
          mixed
            .trim()
            .split("\n")
            .map((line) => JSON.parse(line).format),
        ),
      ]).toEqual([1, 2]);
      expect(verifyExport(mixed).ok).toBe(true);
      expect(await kinds("large", "decision")).toEqual([]);
      const today = await runtime.checkpoint("large");
      expect([checkpoints.large.schema, today.schema]).toEqual([1, 2]);
      for (const each of [checkpoints.large, today]) expect(decide(each, today).decision).toBe("RESUME_PENDING_INTENT");

      // A handoff holds the digest of the one before it, as that was stored.
      await runtime.close();
      await reader.close();
      const next = await site.deploy({ agents: [site.counter(4)] });
      expect((await next.resume("counter")).state).toEqual({ migrations: 3 });
      expect((await next.verify("counter")).ok).toBe(true);
    });

    test("has keyed writes, which count as done whatever kills or races the process that records them", async () => {
      const site = siteAt(freshStore());
      const maker = spawnJob(old, "make keyed writes", site);
      const exported = await maker.says("made");
      await maker.kill();
      site.letGo();
      const paid = site.paid();
      const lastCommit = "(run, seq) = (SELECT key, head_seq FROM runs WHERE id = 'keyed damaged')";
      await sql(site.store, `UPDATE commits SET text = 'x' WHERE ${lastCommit}`);
      const killed = spawnScript(new URL("../fleet/killed-changing.ts", import.meta.url), ["1", site.store]);
      expect((await killed.ended).signal).toBe("SIGKILL");

      // This rival has read the last page, and stores it only after another has finished.
      const { store } = await opened(openStore(site.store));
      expect((await store.state()).state).toMatchObject({
        backfill: expect.stringContaining("before"),
        restored: null,
      });
      const runtime = await site.deploy();
      const changeState = (change) => runtime.delete("keyed first").then(() => store.changeState(change));
      const { writes } = await (await site.deploy({ store: { ...store, changeState } })).writes({ limit: 1_000 });
      expect([writes.length, writes.at(-1).runId]).toEqual([114, "keyed first"]);
      expect((await runtime.writes({ tool: "refund", key: "keyed large" })).writes).toMatchObject([
        { approvedBy: "ann" },
      ]);

      for (const what of ["first", "delegated", "damaged", "7", "held"]) {
        const { status, pending } = await runtime.run(site.desk, `keyed ${what} by another`);
        expect([status, pending.length], what).toEqual(["waiting", what === "held" ? 0 : 1]);
      }
      const elsewhere = await site.deploy({ store: freshStore() });
      for (const _ of [1, 2]) await elsewhere.import(exported);
      expect((await elsewhere.run(site.desk, "keyed delegated")).status).toBe("waiting");
      expect([(await elsewhere.writes()).writes.length, site.paid()]).toEqual([1, paid]);
    });

    test("stops a 0.1.0 worker that lives through the migration, and keeps the result of its write", async () => {
      const site = siteAt(freshStore());
      const worker = spawnJob(old, "work through a migration", site);
      await worker.says("working");
      const runtime = await site.deploy();
      const migratedAt = site.ledger.all().length;
      await runtime.start(site.desk, "small new", { id: "small new" });
      site.letGo();

      const refused = expect.stringContaining("a newer Keelson has upgraded this store");
      const open = expect.stringContaining("was made by a newer Keelson");
      expect(await worker.says("tried")).toEqual({ run: refused, resume: refused, delete: refused, open });
      await worker.says("run.dropped");
      await until(async () => (await sql(site.store, "SELECT n FROM inbox WHERE body LIKE '%\"late\"%'")).length > 0);

      void runtime.work();
      for (const id of ["slow", "small new", "large waiting"]) await becomes(runtime, id, "completed");
      expect(site.paid()).toEqual(["large", "large waiting", "slow after", "slow held", "small new"]);
      expect(
        site.ledger
          .all()
          .slice(migratedAt)
          .filter(({ pid }) => pid !== process.pid),
      ).toEqual([]);
      expect(await runtime.journal("slow")).toContainEqual(expect.objectContaining({ source: "late", output: "paid" }));
      expect([worker.child.exitCode, (await runtime.verify()).ok]).toEqual([null, true]);
    });

    test("is whole after a kill in the middle of its migration", async () => {
      const site = await withCancelledRuns();
      if (database === "SQLite") {
        expect((await spawnJob(TODAY, "die before SQLite commits", site).ended).signal).toBe("SIGKILL");
      } else {
        // The migration waits here for its last statement, having changed all the rest.
        const obstacle = await connectTo(site.store);
        onTestFinished(() => obstacle.end());
        await obstacle.query("BEGIN; SELECT FROM keelson_version FOR UPDATE");
        const [{ pid }] = (await obstacle.query("SELECT pg_backend_pid() AS pid")).rows;
        const migrating = spawnJob(TODAY, "open", site);
        site.letGo();
        const waiting = `SELECT pid FROM pg_stat_activity WHERE ${pid} = ANY (pg_blocking_pids(pid))`;
        await until(async () => (await sql(site.store, waiting)).length > 0);
        await migrating.kill();
        expect(await versionOf(site.store)).toBe(1);
        await obstacle.query("ROLLBACK");
      }
      if (database === "SQLite") expect(await versionOf(site.store)).toBe(1);
      await expectMigratedWhole(site);
    });

    test("is migrated once by processes that open it together", async () => {
      const site = await withCancelledRuns();
      const rivals = [1, 2].map(() => spawnJob(TODAY, "open", site));
      for (const rival of rivals) await rival.says("ready");
      site.letGo();
      await Promise.all([opened(openStore(site.store)), ...rivals.map((rival) => rival.says("opened"))]);
      await expectMigratedWhole(site);
    });

    test("does not pay when an unread item was copied over a cancel", async () => {
      const site = await withCancelledRuns();
      for (const n of [1, 2]) {
        const run = `run = (SELECT key FROM runs WHERE id = 'large ${n}')`;
        await sql(
          site.store,
          `UPDATE inbox SET body = (SELECT body FROM inbox WHERE n = ${n} AND ${run}) WHERE n = 3 AND ${run}`,
        );
      }
      const runtime = await site.deploy();
      const reason = { code: "JOURNAL_DAMAGED", message: expect.stringContaining("Inbox item 3") };
      expect((await runtime.verify()).problems).toMatchObject([{ reason }, { reason }]);
      for (const id of ["large 1", "large 2"])
        expect(await runtime.resume(id)).toMatchObject({ status: "blocked", reason });
      expect(site.paid()).toEqual([]);
    });
  });
});
