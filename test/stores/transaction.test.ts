import { randomBytes } from "node:crypto";
import { defineAgent, openStore } from "keelson";
import { scriptedModel } from "keelson/testing";
import pg from "pg";
import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { hasPostgres, schemaOf, type TestPostgres, testPostgres } from "../support/postgres.ts";
import { openRuntime, until } from "../support/runtimes.ts";

const agent = defineAgent({ name: "clerk", model: scriptedModel(["done"]), instructions: "Be brief. ".repeat(500) });
const refused = (promise, code) => expect(promise).rejects.toMatchObject({ code });

test("other stores refuse a transaction, and so does run", async () => {
  const transaction = { query: async () => ({ rows: [] }) };
  for (const store of [undefined, ":memory:"]) {
    const runtime = await openRuntime({ agents: [agent], store });
    await refused(runtime.start(agent, "go", { transaction }), "TRANSACTION_UNSUPPORTED");
    await refused(runtime.run(agent, "go", { transaction }), "TRANSACTION_UNSUPPORTED");
    for (const bad of [null, "BEGIN", {}, new pg.Pool()])
      await refused(runtime.start(agent, "go", { transaction: bad }), "INVALID_ARGUMENT");
    expect((await runtime.list()).runs).toEqual([]);
  }
});

describe.skipIf(!hasPostgres())("a start in the caller's transaction", () => {
  let server: TestPostgres;
  beforeAll(async () => {
    server = await testPostgres();
    return server.close;
  });

  async function site(begin = "BEGIN", keys?: string[]) {
    const store = server.freshUrl();
    const runtime = await openRuntime({ agents: [agent], store, keys });
    const transaction = new pg.Client(server.url);
    await transaction.connect();
    onTestFinished(() => transaction.end());
    await transaction.query(begin);
    const start = (task = "go") => runtime.start(agent, task, { id: "r", transaction });
    return { runtime, transaction, start, store, schema: schemaOf(store) };
  }

  test("exists only once that commits, and hints only then", async () => {
    const { runtime, transaction, start, schema } = await site();
    const hints = async () => (await transaction.query(`SELECT last_value, is_called FROM "${schema}".hints`)).rows;
    await runtime.start(agent, "go");
    const before = await hints();
    expect(await start()).toMatchObject({ id: "r", status: "ready" });
    await refused(runtime.get("r"), "RUN_NOT_FOUND");
    expect(await hints()).toEqual(before);
    await transaction.query("COMMIT");
    expect(await hints()).not.toEqual(before);
    void runtime.work();
    await until(async () => (await runtime.get("r")).status === "completed");
    expect([(await start()).status, runtime.health().restored]).toEqual(["completed", undefined]);
  });

  test("a rollback leaves nothing, and is not taken for a restore", async () => {
    const { runtime, transaction, start } = await site();
    await start();
    await transaction.query("ROLLBACK");
    await refused(runtime.get("r"), "RUN_NOT_FOUND");
    expect((await runtime.run(agent, "another", { id: "r" })).status).toBe("completed");
    expect(runtime.health().restored).toBeUndefined();
  });

  test("the same id is the same run or a conflict, within each tenant", async () => {
    const { runtime, transaction, start } = await site();
    const first = await start();
    expect(await start()).toEqual(first);
    await refused(start("another"), "RUN_CONFLICT");
    await runtime.forTenant("acme").start(agent, "another", { id: "r", transaction });
    await transaction.query("COMMIT");
    expect((await runtime.list()).runs).toHaveLength(2);
  });

  test("with keys, the run is sealed, and a process without them starts nothing", async () => {
    const { runtime, transaction, start, schema, store } = await site("BEGIN", [randomBytes(32).toString("base64")]);
    expect(await start("a secret")).toEqual(await start("a secret"));
    await refused(start("another"), "RUN_CONFLICT");
    const plain = await openStore(store);
    onTestFinished(() => plain.close());
    const keyless = await openRuntime({ agents: [agent], store: plain });
    await refused(keyless.start(agent, "go", { transaction }), "KEY_MISSING");
    await transaction.query("COMMIT");
    expect(JSON.stringify((await transaction.query(`TABLE "${schema}".commits`)).rows)).not.toContain("a secret");
    expect((await runtime.resume("r")).status).toBe("completed");
  });

  test.each(["READ COMMITTED", "SERIALIZABLE"])("at %s it holds up no other run, and sets nothing", async (level) => {
    const { runtime, transaction, start, schema } = await site(
      `BEGIN ISOLATION LEVEL ${level}; SET LOCAL synchronous_commit = off; SET LOCAL lock_timeout = '7s'`,
    );
    const settings = async () =>
      (await transaction.query("SELECT name, setting FROM pg_settings WHERE name !~ '^plpgsql'")).rows;
    const before = await settings();
    await start();
    expect(await settings()).toEqual(before);
    await server.query(`SELECT FROM "${schema}".store FOR UPDATE NOWAIT`);
    // All three share a batch.
    const rival = refused(runtime.start(agent, "another", { id: "r" }), "RUN_CONFLICT");
    const others = await Promise.all(["a", "z"].map((id) => runtime.run(agent, "go", { id })));
    expect(others.map(({ status }) => status)).toEqual(["completed", "completed"]);
    await transaction.query("COMMIT");
    await rival;
  });

  test("a client of another store's database is refused", async () => {
    const { runtime, schema } = await site();
    await server.query(`CREATE DATABASE "${schema}"`);
    const url = Object.assign(new URL(server.url), { pathname: schema }).href;
    const other = await openRuntime({ store: `${url.split("?")[0]}?schema=${schema}` });
    const transaction = new pg.Client(url);
    await transaction.connect();
    await refused(runtime.start(agent, "go", { transaction }), "TRANSACTION_UNSUPPORTED");
    await Promise.all([transaction.end(), other.close()]);
    await server.query(`DROP DATABASE "${schema}" WITH (FORCE)`);
  });
});
