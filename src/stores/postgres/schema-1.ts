import { NO_WRITES } from "../../core/state/write-record.ts";
import { UNUSED } from "../counters.ts";
import { contains, pageOf } from "../listing.ts";
import { SCHEMA_1_STATE } from "../state.ts";
import type { ListQuery, Store, StoredRun } from "../store.ts";
import { mayWaitInSql } from "../waiting.ts";
import { listValues, pageBytes, waitingValues } from "./arguments.ts";
import type { Database } from "./database.ts";
import { selectHeads } from "./sql/heads.ts";
import { selectWaiting } from "./sql/waiting.ts";
import { type Calls, type Listed, storeCalls } from "./store.ts";

/** The run without its commits, and then one page of them, each found by a probe of the index. */
const loadPage = (schema: string): string => `
  WITH RECURSIVE page(run, seq, text, size) AS (
    SELECT key, $2::bigint, NULL::text, 0::bigint FROM "${schema}".runs WHERE id = $1
    UNION ALL
    SELECT page.run, next.seq, next.text, page.size + octet_length(next.text) FROM page, LATERAL (
      SELECT seq, text FROM "${schema}".commits c WHERE c.run = page.run AND c.seq > page.seq ORDER BY seq LIMIT 1) AS next
    WHERE page.text IS NULL OR page.size < $3::bigint)
  SELECT text FROM (
    SELECT NULL::bigint AS seq, "${schema}".load_run($1, ${Number.MAX_SAFE_INTEGER}) AS text
    UNION ALL SELECT seq, text FROM page WHERE text IS NOT NULL) AS found
  ORDER BY seq NULLS FIRST`;

const presumedWaiting = (schema: string): string =>
  `(SELECT id, status, updated_at AS waiting_since FROM "${schema}".runs WHERE ${mayWaitInSql("status")}) AS runs`;

const SCANNED = 1_000;

/** Schema 1 cannot look for a part of an id, so that is done here, page by page. */
async function scan(database: Database, query: ListQuery): ReturnType<Store["list"]> {
  const statement = `SELECT "${database.schema}".list_runs($1, $2, $3, $4, $5, $6, $7)::text AS text`;
  const matches: Listed["found"] = [];
  for (let { cursor } = query; ; ) {
    const { now, found } = await database.json<Listed>(statement, listValues({ ...query, cursor, limit: SCANNED }));
    matches.push(...found.slice(0, SCANNED).filter(({ row }) => contains(row, query.containing)));
    cursor = pageOf(found, SCANNED).cursor;
    if (cursor === undefined || matches.length > query.limit) return { now, ...pageOf(matches, query.limit) };
  }
}

/** A read-only open does not migrate. These calls stand in for what schema 1 lacks. */
export function schema1Calls(database: Database): Calls {
  const calls = storeCalls(database, true);
  const now = (): Promise<number> => database.json(`SELECT "${database.schema}".now_ms()::text AS text`);
  return {
    ...calls,
    state: async () => ({ now: await now(), state: SCHEMA_1_STATE }),
    writeRecords: async (identities) => ({ now: await now(), records: identities.map(() => NO_WRITES) }),
    counters: async (names) => ({ now: await now(), counters: names.map(() => UNUSED) }),
    heads: (ids) => database.json(selectHeads(`"${database.schema}".`), [ids]),
    waiting: (query) => database.json(selectWaiting(presumedWaiting(database.schema)), waitingValues(query)),
    listWrites: async () => ({ rows: [] }),
    async load(id, after = 0, page) {
      const [first, ...commits] = await database.query(loadPage(database.schema), [id, after, pageBytes(page?.bytes)]);
      const run: Omit<StoredRun, "commits"> | "missing" | "deleted" = JSON.parse(first as string);
      return typeof run === "string" ? run : { ...run, row: { ...run.row, mark: null }, commits };
    },
    listCounters: async () => [],
    writtenTools: async () => [],
    usage: async () => [],
    past: async () => [],
    readDeltas: async () => [],
    sharedText: async () => undefined,
    async list(query) {
      const page = await (query.containing === undefined ? calls.list(query) : scan(database, query));
      return { ...page, rows: page.rows.map((row) => ({ ...row, mark: null })) };
    },
  };
}
