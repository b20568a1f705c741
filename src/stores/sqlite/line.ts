import type { InLine, LineTables } from "../embedded/line.ts";
import { URGENT_TIER } from "../turns.ts";
import type { Connection } from "./connection.ts";

const TENANT = "substr(id, 1, max(instr(id, char(31)) - 1, 0))";
const TIER = `iif(urgent, ${URGENT_TIER}, -priority)`;
const IN_LINE = "wake_at <= coalesce(lined_at, created_at)";
const ASLEEP = "wake_at > coalesce(lined_at, created_at)";

/** Part of schema 2. */
export const LINE_SCHEMA: string = `
ALTER TABLE runs ADD COLUMN priority INTEGER DEFAULT 0;
ALTER TABLE runs ADD COLUMN urgent INTEGER;
ALTER TABLE runs ADD COLUMN lined_at INTEGER;
CREATE INDEX runs_leased ON runs (agent, lease_until) WHERE lease_until IS NOT NULL;
CREATE INDEX runs_asleep ON runs (agent, wake_at) WHERE ${ASLEEP};
CREATE INDEX asleep_by_tenant ON runs (agent, ${TENANT}, wake_at) WHERE ${ASLEEP};
CREATE INDEX line_by_tenant ON runs (agent, ${TENANT}, wake_at) WHERE ${IN_LINE};
CREATE INDEX line_by_tier ON runs (agent, ${TIER}, ${TENANT}, wake_at) WHERE ${IN_LINE};
`;

const LAPSED = `SELECT id FROM runs INDEXED BY runs_leased WHERE agent = ? AND lease_until <= ?
  ORDER BY lease_until, key LIMIT ?`;
const join = (index: string, also: string): string => `UPDATE runs SET lined_at = ?2 WHERE key IN (
  SELECT key FROM runs INDEXED BY ${index} WHERE agent = ?1 AND ${ASLEEP} AND wake_at <= ?2 ${also}
  ORDER BY wake_at, key LIMIT ?3)`;
const [JOIN_ANY, JOIN_TENANT] = [join("runs_asleep", ""), join("asleep_by_tenant", `AND ${TENANT} = ?4`)];
const FIRST_ASLEEP = `SELECT ${TENANT}, wake_at FROM runs INDEXED BY asleep_by_tenant
  WHERE agent = ? AND ${ASLEEP} AND ${TENANT} >= ? ORDER BY 1, 2 LIMIT 1`;
const FIRST_TIER = `SELECT ${TIER} FROM runs INDEXED BY line_by_tier WHERE agent = ? AND ${IN_LINE} ORDER BY 1 LIMIT 1`;
const first = (index: string, also: string): string => `SELECT id, ${TENANT}, ${TIER} FROM runs INDEXED BY ${index}
  WHERE agent = ? AND ${IN_LINE} AND ${TENANT} >= ? ${also} ORDER BY 2, wake_at, key LIMIT 1`;
const [OF_ANY_TIER, OF_TIER] = [first("line_by_tenant", ""), first("line_by_tier", `AND ${TIER} = ?`)];

export function lineTables(sql: Connection): LineTables {
  return {
    lapsed: (agent, now, limit) => sql.all<[string]>(LAPSED, agent, now, limit).flat(),
    joinLine(agent, tenant, now, limit) {
      const { changes } =
        tenant === undefined ? sql.run(JOIN_ANY, agent, now, limit) : sql.run(JOIN_TENANT, agent, now, limit, tenant);
      return Number(changes);
    },
    firstAsleep(agent, from) {
      const found = sql.get<[string, number]>(FIRST_ASLEEP, agent, from);
      return found && { tenant: found[0], at: found[1] };
    },
    firstTier: (agent) => sql.get<[number]>(FIRST_TIER, agent)?.[0],
    firstInLine(agent, tier, from): InLine | undefined {
      type Found = [string, string, number];
      const found =
        tier === undefined ? sql.get<Found>(OF_ANY_TIER, agent, from) : sql.get<Found>(OF_TIER, agent, from, tier);
      return found && { id: found[0], tenant: found[1], tier: found[2] };
    },
  };
}
