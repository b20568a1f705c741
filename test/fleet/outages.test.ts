import { KeelsonError, memoryStore } from "keelson";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { setUp, wrapped } from "../runtime/kit.ts";
import { canStartPostgres, hasPgBouncer, startPgBouncer, startPostgres } from "../support/postgres.ts";
import { startProxy } from "../support/proxy.ts";
import { until } from "../support/runtimes.ts";
import { countOf, openOffice, reaches } from "./support.ts";

describe.skipIf(!canStartPostgres())("on a PostgreSQL that fails", () => {
  let server: Awaited<ReturnType<typeof startPostgres>>;
  beforeAll(async () => {
    server = await startPostgres();
  });
  afterAll(() => server.close());

  test("200 runs outlast a killed worker, and a database crash while another recovers them", async () => {
    const { runtime, spawnWorker, startMany, noted, openGate } = await openOffice(server.freshUrl());
    const ids = await startMany(200, "pay slowPay pay");
    const killed = spawnWorker({ concurrency: 20, leaseMs: 1_000 });
    await until(() => noted("began").length === 20);
    killed.child.kill("SIGKILL");
    const cutShort = noted("began").map(({ run }) => run);

    const survivor = spawnWorker({ concurrency: 20 });
    await until(() => noted("began").length === 40);
    openGate();
    await until(() => survivor.logged("run.released").length > 0);
    await server.restart("immediate");
    await until(async () => (await countOf(runtime, ["completed", "uncertain"]).catch(() => 0)) === 200);

    const { runs: uncertain } = await runtime.list({ status: "uncertain" });
    expect(uncertain.map(({ id }) => id).sort()).toEqual(cutShort.sort());
    expect(uncertain.map(({ pending }) => pending[0].tool)).toEqual(Array(20).fill("slowPay"));
    const paid = Map.groupBy(noted("paid"), ({ run }) => run);
    expect(ids.map((id) => paid.get(id).length)).toEqual(ids.map((id) => (cutShort.includes(id) ? 1 : 3)));
    expect(await runtime.verify()).toMatchObject({ ok: true, total: 200 });
    expect(survivor.logged("store.recovered")).not.toEqual([]);
  });

  test("after an outage longer than the lease, live workers keep their runs", async () => {
    const { runtime, spawnWorker, startMany, noted, openGate } = await openOffice(server.freshUrl());
    await startMany(4, "slowPay");
    await startMany(4, "think");
    const workers = [spawnWorker({ leaseMs: 2_000 })];
    await until(() => noted("began").length + noted("thinking").length === 8);
    workers.push(spawnWorker({ leaseMs: 2_000 }));
    await workers[1].started();

    await server.stop();
    const lapsedAt = Date.now() + 2_000;
    await until(() => Date.now() > lapsedAt && workers.every((worker) => worker.logged("store.failed").length > 0));
    await server.start();
    const [later] = await startMany(1, "pay");
    await reaches(runtime, later, "completed");
    openGate();
    await until(async () => (await countOf(runtime, "completed")) === 9);

    expect(workers.flatMap((worker) => worker.logged("run.claimed"))).toHaveLength(9);
    expect([noted("thinking").length, noted("paid").length]).toEqual([4, 9]);
  });

  test("a worker whose connections go silent reconnects and keeps its run, and is unhealthy while it cannot", async () => {
    const proxy = await startProxy(server.freshUrl());
    const events: string[] = [];
    const onLog = ({ event }) => void events.push(event);
    const { runtime, startMany, noted, openGate } = await openOffice(proxy.url, { onLog });
    const [id] = await startMany(1, "slowPay");
    void runtime.work();
    await until(() => noted("began").length > 0);
    proxy.silence();
    openGate();
    // If the silent connections are all busy, the commit takes a new one, and the failure shows only after the run's end.
    await until(() => events.includes("run.released") && events.includes("store.recovered"));
    expect(events).toContain("store.failed");
    expect(events.filter((event) => event === "run.claimed")).toHaveLength(1);
    expect([(await runtime.get(id)).status, noted("paid").length]).toEqual(["completed", 1]);

    const { runtime: cutOff } = await openOffice(proxy.url, { leaseMs: 300 });
    void cutOff.work();
    await until(() => cutOff.health().working);
    proxy.silence({ newToo: true });
    await until(() => !cutOff.health().ok);
    expect(cutOff.health().storeFault).toMatchObject({ message: expect.stringContaining("for a whole lease") });
    proxy.mend();
    await until(() => cutOff.health().ok);
  });

  test("a write that returns during an outage longer than the lease is not lost", async () => {
    const { runtime, spawnWorker, startMany, noted, openGate } = await openOffice(server.freshUrl());
    const [id] = await startMany(1, "slowPay");
    const worker = spawnWorker({ leaseMs: 1_000 });
    await until(() => noted("began").length > 0);
    await server.stop("immediate");
    openGate();
    await until(() => worker.logged("run.dropped").length > 0);
    await server.start();
    await reaches(runtime, id, "completed");
    expect(noted("paid")).toHaveLength(1);
  });

  test.skipIf(!hasPgBouncer())(
    "leases, wake-ups and writes work through PgBouncer, as it drops connections",
    async () => {
      const pooler = await startPgBouncer(server, { client_idle_timeout: "0.3", server_idle_timeout: "0.3" });
      onTestFinished(() => pooler.close());
      const { runtime, clerk, spawnWorker, noted, openGate } = await openOffice(pooler.freshUrl());
      const connections = async () =>
        (await server.query("SELECT pid FROM pg_stat_activity WHERE backend_type = 'client backend'")).map(
          ({ pid }) => pid,
        );
      // The test's own pool is as likely to meet a dropped connection as the workers' are.
      const patiently = (call) =>
        until(() => call().catch((error) => void expect(error.code).toBe("STORE_UNAVAILABLE")));
      const stands = (id, status) => patiently(() => reaches(runtime, id, status));

      const workers = [spawnWorker({ leaseMs: 3_000 }), spawnWorker({ leaseMs: 3_000 })];
      await patiently(() => runtime.start(clerk, "think askedPay", { id: "slow" }));
      await patiently(() => runtime.start(clerk, "slowPay", { id: "unwanted" }));
      await until(() => noted("thinking").length + noted("began").length === 2);
      const [before, leaseEnd] = [await connections(), Date.now() + 3_000];
      await server.query("SELECT pg_terminate_backend(pid) FROM unnest($1::int[]) AS pid", [before]);
      await until(() => Date.now() > leaseEnd);

      await patiently(() => runtime.cancel("unwanted"));
      await stands("unwanted", "cancelled");
      openGate();
      const { pending } = await stands("slow", "waiting");
      await patiently(() => runtime.approve("slow", pending[0].id));
      await stands("slow", "completed");
      expect([noted("thinking").length, noted("aborted").length, noted("paid").length]).toEqual([1, 1, 2]);
      expect(workers.flatMap((worker) => worker.logged("run.dropped"))).toEqual([]);
    },
  );
});

test("a store that serves reads and refuses writes stays unhealthy", async () => {
  const store = memoryStore();
  let locked = false;
  const post = (id, item) =>
    locked ? Promise.reject(new KeelsonError("STORE_UNAVAILABLE", "Locked.")) : store.post(id, item);
  const { runtime, run } = await setUp(["Hello."], { conversational: true }, { store: wrapped(store, { post }) });
  await run();
  locked = true;
  await expect(runtime.send("r", "Hi")).rejects.toMatchObject({ code: "STORE_UNAVAILABLE" });
  await runtime.get("r");
  await runtime.list();
  expect(runtime.health()).toMatchObject({ ok: false, storeFault: { code: "STORE_UNAVAILABLE" } });
  locked = false;
  await runtime.send("r", "Hi");
  expect(runtime.health().ok).toBe(true);
});
