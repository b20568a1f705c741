import { EMPTY_FLEET } from "../embedded/fleet.ts";
import type { RunRecord } from "../embedded/rules.ts";
import type { Tables } from "../embedded/tables.ts";
import { fingerprintsOfRun } from "../listing.ts";
import { SCHEMA_1_STATE } from "../state.ts";
import {
  COLUMNS,
  FLAGS,
  fixed,
  flags,
  HOT,
  hot,
  LEASE,
  lease,
  PHASE,
  phase,
  type RunColumns,
  stateOf,
} from "./columns.ts";
import type { Connection } from "./connection.ts";
import { counterTables } from "./counters.ts";
import { deltaTables } from "./deltas.ts";
import { beginErasing, finishErasing, giveSpaceBack } from "./erasing.ts";
import { keptTextTables } from "./kept-texts.ts";
import { lineTables } from "./line.ts";
import { scheduleTables } from "./schedules.ts";
import { searchKeys } from "./search.ts";
import { textTables } from "./texts.ts";
import { usageTables } from "./usage.ts";
import { waitingIn } from "./waiting.ts";
import { writeTables } from "./writes.ts";

const SELECT = `SELECT key, ${COLUMNS.join(", ")} FROM runs`;
const SELECT_1 = SELECT.replace(FLAGS.join(", "), FLAGS.map(() => "NULL").join(", "));
const UNDELIVERED = `${SELECT} INDEXED BY runs_undelivered WHERE agent = ? AND undelivered = ? ORDER BY key LIMIT ?`;
const ON_CODE = `${SELECT} INDEXED BY runs_on_code WHERE agent = ? AND on_code = 'waiting'`;
/** `epoch_copy` is written with the epoch and never read. See steps/2.ts. */
const WRITTEN = [...COLUMNS, "epoch_copy"];
const INSERT = `INSERT INTO runs (${WRITTEN.join(", ")}) VALUES (${WRITTEN.map(() => "?").join(", ")})`;
const QUEUE = `SELECT id, key, coalesce(lease_until, wake_at) AS at FROM runs INDEXED BY runs_due
  WHERE agent = ? AND coalesce(lease_until, wake_at) IS NOT NULL ORDER BY at, key LIMIT ?`;

const UNFINISHED = `SELECT id FROM runs WHERE NOT sealed
  AND (status NOT IN ('completed', 'failed', 'cancelled') OR coalesce(lease_until, wake_at) NOTNULL OR undelivered NOTNULL)`;

const ADD_COMMIT = "INSERT INTO commits VALUES (?, ?, ?) ON CONFLICT DO NOTHING";
const ADD_PLAIN = `INSERT INTO commits SELECT key, head_seq + 1, ? FROM runs
  WHERE id = ? AND epoch = ? AND lease_until NOTNULL AND head_seq = ? AND head_digest = ? AND inbox_posted = inbox_read
  ON CONFLICT DO NOTHING`;
const MOVE_HEAD = `UPDATE runs SET head_seq = head_seq + 1, head_digest = ?, updated_at = ?,
  recoveries = iif(?, 0, recoveries) WHERE id = ?`;

const update = (columns: readonly string[], value = "?"): string =>
  `UPDATE runs SET ${columns.map((column) => `${column} = ${value}`).join(", ")} WHERE key = ?`;
const ERASE = update(WRITTEN.slice(1), "NULL");

// SQLite rewrites each index whose column is assigned, changed or not. So a group is written only if it has changed.
const GROUPS = [
  { statement: update(HOT), valuesOf: hot },
  { statement: update([...LEASE, "epoch_copy"]), valuesOf: (run: RunRecord) => [...lease(run), run.row.epoch] },
  { statement: update(PHASE), valuesOf: phase },
  { statement: update(FLAGS), valuesOf: flags },
];

const LACKING_IN_SCHEMA_1: Partial<Tables> = {
  state: () => SCHEMA_1_STATE,
  record: () => undefined,
  counter: () => undefined,
  listCounters: () => [],
  writtenTools: () => [],
  usage: () => [],
  writes: () => [],
  snapshot: () => undefined,
  past: () => [],
  sharedText: () => undefined,
  watchOf: () => undefined,
};

/** `version` is 1 only for a read-only open, which does not migrate. */
export function sqliteTables(sql: Connection, version: number): Tables {
  const select = version === 1 ? SELECT_1 : SELECT;
  const [byId, byKey] = [`${select} WHERE id = ?`, `${select} WHERE key = ?`];
  const states = (rows: RunColumns[]): RunRecord[] => rows.map(stateOf).filter((run) => run !== "deleted");

  return {
    read: (work) => sql.read(work),
    write: (work) => sql.write(work),

    state: () => JSON.parse(sql.get<[string]>("SELECT state FROM store")?.[0] as string),
    setState: (state) => void sql.run("UPDATE store SET state = ?", JSON.stringify(state)),
    // See high-water.ts.
    loss: () => undefined,
    ...writeTables(sql),
    ...textTables(sql),
    ...keptTextTables(sql),
    ...lineTables(sql),
    ...counterTables(sql),
    ...usageTables(sql),
    ...scheduleTables(sql),
    ...deltaTables(sql),
    ...(version === 1 && LACKING_IN_SCHEMA_1),

    find(id) {
      const columns = sql.get<RunColumns>(byId, id);
      return columns ? stateOf(columns) : "missing";
    },
    insert(run) {
      const values = [...fixed(run), ...hot(run), ...lease(run), ...phase(run), ...flags(run), run.row.epoch];
      const key = Number(sql.run(INSERT, ...values).lastInsertRowid);
      for (const label of fingerprintsOfRun(run.row)) sql.run("INSERT INTO labels VALUES (?, ?)", label, key);
      return { ...run, key };
    },
    update(before, after) {
      for (const { statement, valuesOf } of GROUPS) {
        const [old, values] = [valuesOf(before), valuesOf(after)];
        if (values.some((value, index) => value !== old[index])) sql.run(statement, ...values, after.key);
      }
    },
    erase({ key, row }) {
      for (const label of fingerprintsOfRun(row)) {
        sql.run("DELETE FROM labels WHERE fingerprint = ? AND run = ?", label, key);
      }
      beginErasing(sql, key, false);
      sql.run(ERASE, key);
    },
    eraseRecords: (id) =>
      beginErasing(sql, sql.get<[number]>("SELECT key FROM runs WHERE id = ?", id)?.[0] as number, true),
    insertErased: (id) => void sql.run("INSERT INTO runs (id) VALUES (?)", id),
    idsAfter: (after, limit) =>
      sql
        .all<[number, string]>("SELECT key, id FROM runs WHERE key > ? ORDER BY key LIMIT ?", after, limit)
        .map(([key, id]) => ({ key, id })),
    unfinished: () => sql.all<[string]>(UNFINISHED).flat(),
    list: (filter, highest, limit) =>
      states(searchKeys(sql, version, filter, highest, limit).flatMap((key) => sql.all<RunColumns>(byKey, key))),
    waiting: (query) => waitingIn(sql, version, query),
    queue: (agent, limit) =>
      sql.all<[string, number, number]>(QUEUE, agent, limit).map(([id, key, at]) => ({ id, key, at })),
    waitingOnCode: (agent) => states(sql.all<RunColumns>(ON_CODE, agent)),
    undelivered: (agent, kind, limit) => states(sql.all<RunColumns>(UNDELIVERED, agent, kind, limit)),

    addCommit: ({ key }, seq, text) => sql.run(ADD_COMMIT, key, seq, text).changes > 0,
    appendPlain({ id, epoch, head, commit, progress, release }, now) {
      if (!commit || release) return false;
      if (sql.run(ADD_PLAIN, commit.text, id, epoch, head.seq, head.digest).changes === 0) return false;
      sql.run(MOVE_HEAD, commit.digest, now, Number(progress), id);
      return true;
    },

    hasItem: ({ key }, keyHash) =>
      sql.get("SELECT 1 FROM inbox WHERE run = ? AND fingerprint = ?", key, keyHash) !== undefined,
    addItem({ key }, { n, keyHash, body }) {
      sql.run("INSERT INTO inbox VALUES (?, ?, ?, ?)", key, n, keyHash, body);
    },
    allItems: ({ key }) =>
      sql
        .all<[number, string, string | null]>("SELECT n, fingerprint, body FROM inbox WHERE run = ? ORDER BY n", key)
        .map(([n, keyHash, body]) => ({ n, keyHash, body })),
    items: ({ key }, after) =>
      sql
        .all<[number, string, string]>(
          "SELECT n, fingerprint, body FROM inbox WHERE run = ? AND n > ? AND body NOTNULL ORDER BY n",
          key,
          after,
        )
        .map(([n, keyHash, body]) => ({ n, keyHash, body })),
    consumeItems({ key, inboxRead }, through) {
      sql.run("UPDATE inbox SET body = NULL WHERE run = ? AND n > ? AND n <= ?", key, inboxRead, through);
    },

    fleet(agent) {
      const found = sql.get<[string]>("SELECT fleet FROM agents WHERE agent = ?", agent);
      return found ? JSON.parse(found[0]) : EMPTY_FLEET;
    },
    setFleet(agent, fleet) {
      const upsert = "INSERT INTO agents VALUES (?, ?) ON CONFLICT DO UPDATE SET fleet = excluded.fleet";
      sql.run(upsert, agent, JSON.stringify(fleet));
    },
    agents: () => sql.all<[string]>("SELECT agent FROM agents").flat(),
    agentsOf: (runtime) =>
      sql
        .all<[string]>("SELECT agent FROM agents, json_each(fleet, '$.members') WHERE value ->> 'runtime' = ?", runtime)
        .flat(),

    hint: (id) => sql.hint(id),
    watch: (listener) => sql.watchers.add(listener),
    async scrub() {
      await finishErasing(sql);
      await giveSpaceBack(sql);
      await sql.truncateLog();
    },
    close: async () => sql.close(),
  };
}
