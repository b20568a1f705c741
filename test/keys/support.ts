import { existsSync, readFileSync } from "node:fs";
import { defineAgent, defineTool } from "keelson";
import { scriptedModel } from "keelson/testing";
import { z } from "zod";
import { openRuntime } from "../support/runtimes.ts";
import { sql } from "../support/sql.ts";

export const [OLD, NEW] = [1, 2].map((byte) => Buffer.alloc(32, byte).toString("base64")) as [string, string];

/** Is in every task, input, result, message and tool contract. */
export const PRIVATE = "4111-private";

/** A desk whose runs each ask to pay once. Every stop takes a snapshot. */
export async function desk(store: string, keys: string[], paid: unknown[] = [], payee = (): unknown => PRIVATE) {
  const pay = defineTool({
    description: `Pays. ${PRIVATE} `.repeat(200),
    inputSchema: z.object({ to: z.string() }),
    effect: "write",
    execute: (_, { runId }) => `${PRIVATE} receipt ${paid.push(runId)}`,
  });
  const agent = defineAgent({
    name: "desk",
    model: scriptedModel(
      ({ turn }) => [`${PRIVATE} done`, "Noted."][turn - 1] ?? { calls: [{ tool: "pay", input: { to: payee() } }] },
    ),
    tools: { pay },
    policy: { version: "1", authorize: () => ({ kind: "ask", reason: PRIVATE }) },
    limits: { snapshotBytes: 1 },
  });
  const runtime = await openRuntime({ agents: [agent], store, keys });
  const ask = (id: string) => runtime.run(agent, `${PRIVATE} task`, { id });
  const approve = async (id: string) => runtime.approve(id, (await runtime.get(id)).pending[0].id);
  return { runtime, agent, paid, ask, approve };
}

/** Every row of every table. */
export async function dump(store: string) {
  const tables = store.startsWith("postgres")
    ? "SELECT tablename AS name FROM pg_tables WHERE schemaname = current_schema()"
    : "SELECT name FROM sqlite_schema WHERE type = 'table'";
  const rows: unknown[] = [];
  for (const { name } of await sql(store, `${tables} ORDER BY 1`)) rows.push(await sql(store, `SELECT * FROM ${name}`));
  return JSON.stringify(rows);
}

/** A SQLite store's file and its log, free pages and all. */
export function bytesOf(store: string) {
  const files = [store, `${store}-wal`].filter((path) => existsSync(path));
  return files.map((path) => readFileSync(path, "latin1")).join("");
}

export const keyOf = (id: string) => `(SELECT key FROM runs WHERE id = '${id}')`;
export const quoted = (text: unknown) => `'${String(text).replaceAll("'", "''")}'`;

export async function plant(store: string, id: string, keyHash: unknown, body: unknown) {
  await sql(store, `UPDATE inbox SET fingerprint = 'was ' || n WHERE run = ${keyOf(id)}`);
  await sql(
    store,
    `INSERT INTO inbox SELECT key, inbox_posted + 1, ${quoted(keyHash)}, ${quoted(body)} FROM runs WHERE id = '${id}'`,
  );
  await sql(store, `UPDATE runs SET inbox_posted = inbox_posted + 1 WHERE id = '${id}'`);
}

/** Back to the first commit, and to the rows that were copied to the table `was`. */
export async function rollBack(store: string) {
  for (const table of ["inbox", "snapshots", "pasts", "writes"]) await sql(store, `DELETE FROM ${table}`);
  await sql(store, "DELETE FROM commits WHERE seq > 1");
  const columns = ["head_seq", "head_digest", "inbox_posted"];
  await sql(store, `UPDATE runs SET ${columns.map((each) => `${each} = (SELECT ${each} FROM was)`)}`);
}
