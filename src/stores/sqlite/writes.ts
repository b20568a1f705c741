import type { KeyedWrite, Tables } from "../embedded/tables.ts";
import { type KeptRecord, WRITTEN_TOOLS, type WritesQuery } from "../writes.ts";
import type { Connection } from "./connection.ts";

type RecordColumns = [string, number, string | null, string | null, string | null];
type WriteColumns = [number, string, string, string | null, string | null, number];
type WriteTables = Pick<
  Tables,
  "record" | "setRecord" | "recordsAfter" | "addWrite" | "writes" | "writesAfter" | "writtenTools"
>;

const SET_RECORD = `INSERT INTO identities VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE
  SET count = excluded.count, last = excluded.last, holder = excluded.holder, erased_with = excluded.erased_with`;
// SQLite rewrites each index whose column is assigned, changed or not.
const CHANGE_RECORD =
  "UPDATE identities SET count = ?2, last = ?3, holder = ?4 WHERE identity = ?1 AND erased_with IS ?5";

const OF_TENANT = "instr(run_id, char(31)) > 0 AND substr(run_id, 1, instr(run_id, char(31)) - 1) = ?3 AND";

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
    writes(filter, { at, key }, limit) {
      const query = `SELECT * FROM writes ${sourceFor(filter)} (at, key) < (?4, ?5) ORDER BY at DESC, key DESC LIMIT ?6`;
      const { keyIdentity = null, tool = null, tenant = null } = filter;
      return sql.all<WriteColumns>(query, keyIdentity, tool, tenant, at, key, limit).map(writeFrom);
    },
    writtenTools: () => sql.all<[string]>(WRITTEN_TOOLS).flat(),
    writesAfter: (key, limit) =>
      sql.all<WriteColumns>("SELECT * FROM writes WHERE key > ? ORDER BY key LIMIT ?", key, limit).map(writeFrom),
  };
}

function sourceFor({ tenant, tool, keyIdentity }: Partial<WritesQuery>): string {
  const ofTenant = tenant === undefined ? "" : OF_TENANT;
  if (keyIdentity !== undefined)
    return `INDEXED BY writes_by_key WHERE key_identity = ?1 AND tool = coalesce(?2, tool) AND ${ofTenant}`;
  if (tool !== undefined) return `INDEXED BY writes_by_${ofTenant && "tenant_"}tool WHERE tool = ?2 AND ${ofTenant}`;
  return `INDEXED BY writes_by_${ofTenant ? "tenant" : "time"} WHERE ${ofTenant}`;
}

function recordFrom([identity, count, last, holder, erasedWith]: RecordColumns): KeptRecord {
  return { identity, count, last: JSON.parse(last ?? "null"), holder: JSON.parse(holder ?? "null"), erasedWith };
}

function writeFrom([key, runId, tool, keyIdentity, approvedBy, at]: WriteColumns): KeyedWrite {
  return { key, row: { runId, tool, keyIdentity, approvedBy, at } };
}
