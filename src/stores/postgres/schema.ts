import { storeFault } from "../faults.ts";
import type { OpenOptions } from "../open.ts";
import { expectUsable, type Schema, type Step, sqlOf } from "../steps.ts";
import type { Database } from "./database.ts";
import { STEP_1 } from "./steps/1.ts";
import { STEP_2 } from "./steps/2.ts";

/** The step at index n takes a schema from version n to n + 1. */
export const MIGRATIONS: readonly Step[] = [
  { sql: STEP_1, oldest: 1 },
  { sql: STEP_2, oldest: 2 },
];

/** "Keel" in ASCII: the first half of the advisory lock that migrations take. */
const LOCK_CLASS = 0x4b65656c;

/** Migrates the schema, and gives its version. Writes nothing to one that is current, newer or not Keelson's. */
export async function prepareSchema(database: Database, { create, readOnly }: Required<OpenOptions>): Promise<number> {
  let found = await schemaOf(database);
  if (found.version === 0 && !create) throw storeFault("STORE_NOT_FOUND", database.where);
  // `load_run` and `list_runs` are called the same way in every version, so an older schema can be read as it is.
  if (found.version < MIGRATIONS.length && !readOnly) {
    await database.query(migration(database.schema));
    found = await schemaOf(database);
  }
  expectUsable(found, MIGRATIONS, database.where);
  return found.version;
}

async function schemaOf(database: Database): Promise<Schema> {
  const { schema, where } = database;
  const { encoding, tables, madeAs } = await database.json<{
    encoding: string;
    tables: string[];
    madeAs: string | null;
  }>(
    `SELECT json_build_object('encoding', current_setting('server_encoding'),
       'madeAs', (SELECT max(substring(setting FROM '^search_path="?([^",]+)'))
         FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_namespace n ON n.oid = pronamespace, unnest(proconfig) setting
         WHERE nspname = $1 AND proname = 'load_run'),
       'tables', ARRAY(SELECT tablename FROM pg_catalog.pg_tables WHERE schemaname = $1))::text AS text`,
    [schema],
  );
  if (encoding !== "UTF8" && encoding !== "SQL_ASCII") {
    const why = `its encoding, ${encoding}, cannot hold all text`;
    throw storeFault("STORE_UNSUPPORTED", where, { why, next: "Use a database whose encoding is UTF8." });
  }
  if (tables.length === 0) return { version: 0 };
  if (!tables.includes("keelson_version")) {
    throw storeFault("STORE_INVALID", where, { why: "the schema holds other tables" });
  }
  // Its functions find their tables by the name that it was made under, which may be another store's by now.
  if (madeAs !== null && madeAs !== schema) {
    const next = `Rename it back to ${madeAs}. To change a store's schema, use "keelson move".`;
    throw storeFault("STORE_UNSUPPORTED", where, { why: `the schema was renamed from ${madeAs}`, next });
  }
  const oldest = tables.includes("schemas")
    ? `SELECT oldest FROM "${schema}".schemas WHERE version = v.version`
    : "NULL";
  return database.json(
    `SELECT json_build_object('version', version, 'oldest', (${oldest}))::text AS text FROM "${schema}".keelson_version v`,
  );
}

// One message is one transaction, which a pooler cannot split and a frozen client cannot hold open. Workers that
// start together queue on the lock, and all but the first find nothing left to do.
function migration(schema: string): string {
  const steps = MIGRATIONS.map(
    (step, from) => `
      IF (SELECT version FROM keelson_version) = ${from} THEN
        EXECUTE $step$${sqlOf(step, from)}$step$;
        UPDATE keelson_version SET version = ${from + 1};
      END IF;`,
  );
  return `
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    SET LOCAL synchronous_commit = on;
    SET LOCAL search_path = "${schema}", pg_temp;
    SELECT pg_advisory_xact_lock(${LOCK_CLASS}, hashtext('${schema}'));
    -- While a step waits for a table, such as one that a backup is reading, the workers wait behind it.
    SET LOCAL lock_timeout = '10s';
    DO $migration$ BEGIN
      -- IF NOT EXISTS would need the right to create schemas even where an administrator has made this one.
      IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = '${schema}') THEN CREATE SCHEMA "${schema}"; END IF;
      IF NOT EXISTS (SELECT FROM pg_tables WHERE schemaname = '${schema}' AND tablename = 'keelson_version') THEN
        CREATE TABLE "${schema}".keelson_version AS SELECT 0 AS version;
      END IF;
      -- A table that is published for logical replication cannot be updated without a replica identity.
      IF (SELECT relreplident FROM pg_class WHERE oid = 'keelson_version'::regclass) = 'd' THEN
        ALTER TABLE keelson_version REPLICA IDENTITY FULL;
      END IF;
      ${steps.join("")}
    EXCEPTION WHEN lock_not_available THEN
      RAISE lock_not_available USING MESSAGE = 'its migration waited 10 s for a table that a backup or an open transaction is using';
    END $migration$`;
}
