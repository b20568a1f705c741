import type { DeltaTables } from "../embedded/deltas.ts";
import type { Connection } from "./connection.ts";

// Each delta names the one before it, in place of an index by run. One batch for many runs then dirties only a few pages.
export const DELTAS_SCHEMA = `
CREATE TABLE watches (id TEXT PRIMARY KEY, until INTEGER NOT NULL, digest TEXT, stop INTEGER NOT NULL, last INTEGER) STRICT;
CREATE TABLE deltas (
  key INTEGER PRIMARY KEY, previous INTEGER, start INTEGER NOT NULL, stop INTEGER NOT NULL, text TEXT NOT NULL
) STRICT;
`;

/** The keys of the deltas of the run ?1 that end after ?2. */
const CHAIN = `WITH RECURSIVE chain(key) AS (
  SELECT last FROM watches WHERE id = ?1 AND stop > ?2
  UNION ALL SELECT previous FROM chain JOIN deltas USING (key) WHERE start > ?2) SELECT key FROM chain`;
const AFTER = `SELECT start, stop, text FROM deltas WHERE key IN (${CHAIN}) ORDER BY start`;
const DROP = `DELETE FROM deltas WHERE key IN (${CHAIN})`;
const ADD = "INSERT INTO deltas SELECT NULL, last, ?, ?, ? FROM watches WHERE id = ?";
const SET_WATCH = "INSERT INTO watches VALUES (?, ?, NULL, 0, NULL) ON CONFLICT DO UPDATE SET until = excluded.until";

export function deltaTables(sql: Connection): DeltaTables {
  return {
    writeUnflushed: (work) => sql.writeUnflushed(work),
    watchOf(id) {
      const found = sql.get<[number, string | null, number]>(
        "SELECT until, digest, stop FROM watches WHERE id = ?",
        id,
      );
      return found && { until: found[0], digest: found[1], end: found[2] };
    },
    setWatch: (id, until) => void sql.run(SET_WATCH, id, until),
    lapsedWatches: (now) => sql.all<[string]>("SELECT id FROM watches WHERE until <= ?", now).flat(),
    dropWatch(id) {
      sql.run(DROP, id, 0);
      sql.run("DELETE FROM watches WHERE id = ?", id);
    },
    addDelta({ id, digest, offset, end, text }) {
      const key = sql.run(ADD, offset, end, text, id).lastInsertRowid;
      sql.run("UPDATE watches SET digest = ?, stop = ?, last = ? WHERE id = ?", digest, end, key, id);
    },
    deltasAfter: ({ id, digest, offset: after }) =>
      sql
        .all<[number, number, string]>(AFTER, id, after)
        .map(([offset, end, text]) => ({ id, digest, offset, end, text })),
  };
}
