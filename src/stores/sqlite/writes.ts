import type { KeyedWrite, Tables } from "../embedded/tables.ts";
import type { KeptRecord } from "../writes.ts";
import type { Connection } from "./connection.ts";

type RecordColumns = [string, number, string | null, string | null, string | null];
type WriteColumns = [number, string, string, string | null, string | null, number];
type WriteTables = Pick<Tables, "record" | "setRecord" | "recordsAfter" | "addWrite" | "writes" | "writesAfter">;

const SET_RECORD = `INSERT INTO identities VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE
  SET count = excluded.count, last = excluded.last, holder = excluded.holder, erased_with = excluded.erased_with`;
// SQLite rewrites each index whose column is assigned, changed or not.
const CHANGE_RECORD =
  "UPDATE identities SET count = ?2, last = ?3, holder = ?4 WHERE identity = ?1 AND erased_with IS ?5";

/** The tables that record writes. */
export function writeTables(sql: Connection): WriteTables {
  return {
    record(identity) {
      const columns = sql.get<RecordColumns>("SELECT * FROM identities WHERE identity = ?", identity);
      return columns && recordFrom(columns);
    },
    setRecord({ identity, count, last, holder, erasedWith }) {
      const values = [identity, count, last && JSON.stringify(last), holder && JSON.stringify(holder), erasedWith];
      if (sql.run(CHANGE_RECORD, ...values).changes === 0) sql.run(SET_RECORD, ...values);
    },
    recordsAfter: (identity, limit) =>
      sql
        .all<RecordColumns>("SELECT * FROM identities WHERE identity > ? ORDER BY identity LIMIT ?", identity, limit)
        .map(recordFrom),
    addWrite({ runId, tool, keyIdentity, approvedBy, at }) {
      sql.run("INSERT INTO writes VALUES (NULL, ?, ?, ?, ?, ?)", runId, tool, keyIdentity, approvedBy, at);
    },
    writes({ tool, keyIdentity }, { at, key }, limit) {
      const source =
        keyIdentity !== undefined
          ? "INDEXED BY writes_by_key WHERE key_identity = ?1 AND tool = coalesce(?2, tool) AND"
          : tool !== undefined
            ? "INDEXED BY writes_by_tool WHERE tool = ?2 AND"
            : "INDEXED BY writes_by_time WHERE";
      const query = `SELECT * FROM writes ${source} (at, key) < (?3, ?4) ORDER BY at DESC, key DESC LIMIT ?5`;
      return sql.all<WriteColumns>(query, keyIdentity ?? null, tool ?? null, at, key, limit).map(writeFrom);
    },
    writesAfter: (key, limit) =>
      sql.all<WriteColumns>("SELECT * FROM writes WHERE key > ? ORDER BY key LIMIT ?", key, limit).map(writeFrom),
  };
}

function recordFrom([identity, count, last, holder, erasedWith]: RecordColumns): KeptRecord {
  return { identity, count, last: JSON.parse(last ?? "null"), holder: JSON.parse(holder ?? "null"), erasedWith };
}

function writeFrom([key, runId, tool, keyIdentity, approvedBy, at]: WriteColumns): KeyedWrite {
  return { key, row: { runId, tool, keyIdentity, approvedBy, at } };
}
