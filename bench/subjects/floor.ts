// The floor: the same model and tool, and the same rows, hashed and committed in a bare loop.
// It decides nothing and checks nothing. Commits that are ready together share a flush.
import assert from "node:assert/strict";
import { hash } from "node:crypto";
import { DatabaseSync } from "node:sqlite";
import type { LanguageModelV4Prompt } from "@ai-sdk/provider";
import pg from "pg";
import { createRuntime, openStore } from "../../dist/index.js";
import { type Job, type Subject, write } from "../workload.ts";
import { plainAgent } from "./keelson.ts";
import { instantModel } from "./model.ts";

type Row = { readonly key: number; readonly seq: number; readonly text: string; readonly digest: string };
type Database = {
  commit(rows: readonly Row[]): unknown;
  /** The first run's commits. */
  read(): Promise<{ text: string }[]>;
  close(): unknown;
};

function sqlite(path: string): Database {
  const db = new DatabaseSync(path);
  db.exec("PRAGMA synchronous = FULL");
  const insert = db.prepare("INSERT INTO commits VALUES (?, ?, ?)");
  const begin = db.prepare("INSERT INTO runs (key, id) VALUES (?, ?)");
  const move = db.prepare("UPDATE runs SET head_seq = ?, head_digest = ? WHERE key = ?");
  return {
    commit(rows) {
      db.exec("BEGIN IMMEDIATE");
      for (const { key, seq, text, digest } of rows) {
        if (seq === 1) begin.run(key, String(key));
        insert.run(key, seq, text);
        move.run(seq, digest, key);
      }
      db.exec("COMMIT");
    },
    read: async () => db.prepare("SELECT text FROM commits WHERE run = 1 ORDER BY seq").all() as { text: string }[],
    close: () => db.close(),
  };
}

function postgres(connectionString: string): Database {
  const pool = new pg.Pool({ connectionString });
  const text = `
    WITH given AS (SELECT * FROM unnest($1::bigint[], $2::bigint[], $3::text[], $4::text[]) AS given(key, seq, text, digest)),
    added AS (INSERT INTO keelson.commits SELECT key, seq, text FROM given)
    INSERT INTO keelson.runs (key, id, head_seq, head_digest) SELECT key, key, seq, digest FROM given
    ON CONFLICT (key) DO UPDATE SET head_seq = excluded.head_seq, head_digest = excluded.head_digest`;
  const columns = ["key", "seq", "text", "digest"] as const;
  return {
    commit: (rows) =>
      pool.query({ name: "commit", text, values: columns.map((column) => rows.map((row) => row[column])) }),
    read: async () => (await pool.query("SELECT text FROM keelson.commits WHERE run = 1 ORDER BY seq")).rows,
    close: () => pool.end(),
  };
}

/** The commits of a real run of two turns. */
async function realCommits(job: Job): Promise<object[]> {
  const agent = plainAgent({ ...job, onModel() {}, onWrite() {} });
  await using runtime = await createRuntime({ agents: [agent], store: ":memory:" });
  const { id } = await runtime.run(agent, "2");
  return (await runtime.export(id))
    .split("\n")
    .slice(0, -2)
    .map((line) => JSON.parse(line));
}

export async function open(job: Job): Promise<Subject> {
  const commits = await realCommits(job);
  // A result goes in the commit of the next request.
  const [intent, request, answer, end] = commits.slice(-4);
  // Only to make the tables.
  await (await openStore(job.location)).close();
  const database = job.location.startsWith("postgres") ? postgres(job.location) : sqlite(job.location);
  const model = instantModel(job);
  let group: { rows: Row[]; flushed: Promise<unknown> } | undefined;
  let runs = 0;

  function flush(row: Row): Promise<unknown> {
    if (!group) {
      const rows: Row[] = [];
      const flushed = new Promise(setImmediate).then(() => {
        group = undefined;
        return database.commit(rows);
      });
      group = { rows, flushed };
    }
    group.rows.push(row);
    return group.flushed;
  }

  async function run(_id: string, turns: number): Promise<void> {
    const key = ++runs;
    let [seq, digest] = [0, ""];
    const commit = (body: object | undefined): Promise<unknown> => {
      const text = JSON.stringify({ ...body, at: Date.now(), prev: digest, seq: ++seq });
      digest = hash("sha256", text);
      return flush({ key, seq, text, digest });
    };
    await commit(commits[0]);
    const prompt: LanguageModelV4Prompt = [{ role: "user", content: [{ type: "text", text: String(turns) }] }];
    for (;;) {
      await commit(request);
      const reader = (await model.doStream({ prompt })).stream.getReader();
      let input: string | undefined;
      for (let part = await reader.read(); !part.done; part = await reader.read()) {
        if (part.value.type === "tool-call") input = part.value.input;
      }
      if (input === undefined) break;
      await commit(intent);
      write(job, JSON.parse(input));
      prompt.push({ role: "assistant", content: [] }, { role: "tool", content: [] });
    }
    await commit(answer);
    await commit(end);
  }

  /** The least that verifying takes: each commit is parsed, encoded again and hashed. */
  async function resume(_id: string, began: () => void): Promise<void> {
    // Connecting is not timed.
    await database.commit([]);
    began();
    const history = [];
    let digest = "";
    for (const { text } of await database.read()) {
      const commit = JSON.parse(text);
      assert.ok(commit.prev === digest && JSON.stringify(commit) === text);
      digest = hash("sha256", text);
      history.push(commit);
    }
    // The first commit starts the run, and the last asks the model.
    job.onModel((history.length - 2) / 2);
  }
  return { run, resume, close: async () => database.close() };
}
