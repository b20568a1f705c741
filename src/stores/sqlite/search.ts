import type { SQLInputValue } from "node:sqlite";
import { STATUSES } from "../../core/state/status.ts";
import { labelFingerprints, patternsFor } from "../listing.ts";
import type { ListQuery } from "../store.ts";
import type { Connection } from "./connection.ts";

/** The highest key, at most `highest`, that passes one filter. 0 if there is none. */
type Seek = (highest: number) => number;

// A scan, since an index of every part of every id would slow the creation of runs. The cheap test comes first.
const CONTAINING = `NOT INDEXED WHERE (id LIKE ?1 ESCAPE '\\' AND substr(id, instr(id, char(31)) + 1) LIKE ?1 ESCAPE '\\'
  OR labels LIKE ?2 ESCAPE '\\') AND status IS NOT NULL`;

/**
 * The keys of the runs that pass every filter, highest first. Each filter has an index in key order, and they take
 * turns to skip ahead. So the rarest one bounds the cost, and no planner has to guess which that is.
 */
export function searchKeys(
  sql: Connection,
  version: number,
  filter: Partial<ListQuery>,
  highest: number,
  limit: number,
): number[] {
  const seeks = seeksFor(sql, version, filter);
  const keys: number[] = [];
  for (let candidate = highest, agreed = 0, turn = 0; candidate > 0 && keys.length < limit; turn++) {
    const key = (seeks[turn % seeks.length] as Seek)(candidate);
    agreed = key === candidate ? agreed + 1 : 1;
    candidate = key;
    if (key > 0 && agreed === seeks.length) {
      keys.push(candidate--);
      agreed = 0;
    }
  }
  return keys;
}

function seeksFor(
  sql: Connection,
  version: number,
  { tenant, status, agent, parent, labels = {}, updatedBefore, containing }: Partial<ListQuery>,
): Seek[] {
  const seek =
    (query: string, ...values: SQLInputValue[]): Seek =>
    (highest) =>
      sql.get<[number]>(query, ...values, highest)?.[0] ?? 0;
  const runs = (source: string, ...values: SQLInputValue[]): Seek =>
    seek(`SELECT key FROM runs ${source} AND key <= ? ORDER BY key DESC LIMIT 1`, ...values);

  const seeks = labelFingerprints(labels, tenant).map((label) =>
    seek("SELECT run FROM labels WHERE fingerprint = ? AND run <= ? ORDER BY run DESC LIMIT 1", label),
  );
  const byParentStatus = parent !== undefined && status !== undefined && version > 1;
  if (byParentStatus) {
    const source = "INDEXED BY runs_by_parent_status WHERE parent = ? AND status = ?";
    seeks.push(anyOf(status.map((each) => runs(source, parent, each))));
  } else if (parent !== undefined) seeks.push(runs("INDEXED BY runs_by_parent WHERE parent = ?", parent));
  if (agent !== undefined) {
    const source = "INDEXED BY runs_by_agent WHERE agent = ? AND status = ?";
    seeks.push(anyOf((status ?? STATUSES).map((each) => runs(source, agent, each))));
  } else if (status && !byParentStatus) {
    seeks.push(anyOf(status.map((each) => runs("INDEXED BY runs_by_status WHERE status = ?", each))));
  }
  // Every append moves `updated_at`, so it has no index.
  if (updatedBefore !== undefined) seeks.push(runs("WHERE updated_at < ?", updatedBefore));
  if (containing !== undefined) seeks.push(runs(CONTAINING, ...patternsFor(containing)));
  return seeks.length > 0 ? seeks : [runs("NOT INDEXED WHERE status IS NOT NULL")];
}

/** A search only moves down, so each answer holds until the search has passed it. */
function anyOf(seeks: readonly Seek[]): Seek {
  const heads = seeks.map((seek) => ({ seek, key: Number.POSITIVE_INFINITY }));
  return (highest) => {
    for (const head of heads) if (head.key > highest) head.key = head.seek(highest);
    return Math.max(0, ...heads.map((head) => head.key));
  };
}
