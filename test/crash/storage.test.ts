import { spawnSync } from "node:child_process";
import { DatabaseSync } from "node:sqlite";
import { fileURLToPath } from "node:url";
import { expect, test, vi } from "vitest";
import { FORMAT } from "../../src/journal/commit.ts";
import { calls, keepingOutcomes, lapse, setUp, tool } from "../runtime/kit.ts";
import { spawnScript } from "../support/processes.ts";
import { onEachDatabase, until } from "../support/runtimes.ts";
import { scratchPath } from "../support/scratch.ts";
import { sql } from "../support/sql.ts";
import { runOf, taskOf, worldOn } from "./world.ts";

onEachDatabase((freshStore) => {
  test("killed after each statement of start, the run is absent or whole, and starting again makes one", async () => {
    const location = freshStore();
    const { runtime, agents, effects } = await worldOn(location);
    const task = taskOf([["charge"]]);
    let kills = 0;
    for (;;) {
      const attempt = String(kills + 1);
      const script = new URL("killed-in-start.ts", import.meta.url);
      const { signal, code, stderr } = await spawnScript(script, [location, attempt, task]).ended;
      if (code === 0) break;
      expect(signal, stderr).toBe("SIGKILL");
      kills++;
      const options = { id: `r${attempt}`, labels: { attempt } };
      const found = await runtime.get(options.id).catch((error) => ({ status: error.code }));
      expect(["RUN_NOT_FOUND", "ready"]).toContain(found.status);
      expect((await runtime.run(agents.desk, task, options)).status).toBe("completed");
      expect((await runtime.list({ labels: { attempt } })).runs).toHaveLength(1);
    }
    expect(kills).toBeGreaterThan(0);
    expect([effects().length, (await runtime.verify()).ok]).toEqual([kills, true]);
  });

  test.each([
    ["a truncated record", "UPDATE commits SET text = substr(text, 1, 50) WHERE seq = 3", "JOURNAL_DAMAGED"],
    ["an edited amount", "UPDATE commits SET text = replace(text, '5000', '9000') WHERE seq = 4", "JOURNAL_DAMAGED"],
    ["a lost tail", "DELETE FROM commits WHERE seq = 4", "JOURNAL_DAMAGED"],
    ["an edited answer", "UPDATE inbox SET body = replace(body, 'false', 'true') WHERE n = 1", "JOURNAL_DAMAGED"],
    [
      "an unknown format",
      `UPDATE commits SET text = replace(text, '"format":${FORMAT}', '"format":9') WHERE seq = 1`,
      "FORMAT_UNKNOWN",
    ],
  ])("%s quarantines that run before any call, and the others list and run", async (_, statement, code) => {
    const location = freshStore();
    const { runtime, agents, ledger, store } = await worldOn(location);
    for (const id of ["r", "sound"]) {
      const { pending } = await runtime.run(agents.desk, taskOf([["buy", { item: id, price: "$5000" }]]), { id });
      await runtime[statement.includes("inbox") && id === "r" ? "reject" : "approve"](id, pending[0].id);
    }
    await sql(location, `${statement} AND run = (SELECT key FROM runs WHERE id = 'r')`);

    void runtime.work();
    await until(async () => (await store.load("r")).row.quarantine?.code === code);
    await until(async () => (await runtime.get("sound")).status === "completed");
    expect(await runtime.resume("r")).toMatchObject({ status: "blocked", reason: { code }, pending: [] });
    expect((await runtime.list()).runs.map(({ status }) => status)).toEqual(["completed", "blocked"]);
    expect((await runtime.verify()).problems).toMatchObject([{ id: "r", reason: { code } }]);
    expect(ledger.all()).toMatchObject([{ item: "sound" }]);
  });

  test("an inbox item that is copied over the next, a cancel, fails verify and nothing is paid", async () => {
    const location = freshStore();
    const { runtime, agents, ledger, store } = await worldOn(location);
    const { pending } = await runtime.run(agents.desk, taskOf([["buy", { item: "r", price: "$5000" }]]), { id: "r" });
    await runtime.approve("r", pending[0].id);
    // The cancel stays unread, since a worker holds the run and then dies.
    await store.claim("r", { leaseMs: 60_000, explicit: false });
    await runtime.cancel("r");
    await lapse(store);
    await sql(location, "UPDATE inbox SET body = (SELECT body FROM inbox WHERE n = 1) WHERE n = 2");
    const reason = { code: "JOURNAL_DAMAGED", message: expect.stringContaining("Inbox item 2") };
    expect((await runtime.verify()).problems).toEqual([{ id: "r", reason }]);
    expect(await runtime.resume("r")).toMatchObject({ status: "blocked", reason });
    expect(ledger.all()).toEqual([]);
  });

  test.each(["__proto__", "constructor"])("%s is plain data as a run id, a label and a result key", async (name) => {
    const data = JSON.parse(`{"${name}":{"polluted":"\\u0000"}}`);
    const labels = Object.fromEntries([[name, "yes"]]);
    const tools = { constructor: tool("write", () => data) };
    const script = [calls("constructor"), calls("__proto__", "toString"), "Done."];
    const { run, runtime } = await setUp(script, { tools, ...keepingOutcomes }, { store: freshStore() });
    await run({ id: name, labels });
    const [{ id, result }] = (await runtime.list({ labels })).runs;
    expect([id, JSON.stringify(result[0].output)]).toEqual([name, JSON.stringify(data)]);
    expect(result.slice(1)).toMatchObject([{ code: "INVALID_CALL" }, { code: "INVALID_CALL" }]);
    expect([{}.polluted, Object.polluted, result[0].output.polluted]).toEqual([undefined, undefined, undefined]);
  });
});

test("__proto__ is refused as a tool's name", async () => {
  const tools = Object.fromEntries([["__proto__", tool("write", () => 1)]]);
  await expect(setUp([], { tools })).rejects.toMatchObject({ code: "INVALID_AGENT" });
});

test("a write that returns 50 MB is called once, and its failed observation names the tool, the size and the limit", async () => {
  const dump = vi.fn(() => "x".repeat(50_000_000));
  const { run, runtime } = await setUp([calls("dump")], { tools: { dump: tool("write", dump) } });
  expect((await run()).reason).toEqual({
    code: "RESULT_TOO_LARGE",
    message: expect.stringMatching(/dump.*50000000.*8388608/),
  });
  expect((await runtime.resume("r")).pending).toMatchObject([{ kind: "failed" }]);
  expect(dump).toHaveBeenCalledOnce();
});

test("a full disk stops the run with STORE_FULL, and once there is room it ends with no write repeated", async () => {
  const store = scratchPath();
  const world = await worldOn(store);
  const turns = Array.from({ length: 40 }, (_, n) => [["refund", { n }]]);
  const settings = JSON.stringify({ store, ledger: world.ledger.path, call: runOf(...turns) });
  const script = fileURLToPath(new URL("process.ts", import.meta.url));
  // A limit on the size of files fails writes as a full disk does. The reader keeps the log from being emptied to make room.
  const reader = new DatabaseSync(store);
  reader.exec("BEGIN; SELECT * FROM runs");
  const limited = ["-c", 'ulimit -f 4096 && exec "$@"', "sh", process.execPath, script, settings];
  expect(JSON.parse(spawnSync("sh", limited, { encoding: "utf8" }).stdout)).toEqual({ code: "STORE_FULL" });
  expect(world.ledger.all().length).toBeGreaterThan(0);
  reader.close();

  await lapse(world.store);
  expect((await world.runtime.resume("r")).status).toBe("completed");
  expect(world.ledger.all().map(({ n }) => n)).toEqual([...turns.keys()]);
});
