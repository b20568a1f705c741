import { FIGURES } from "../../core/state/spending.ts";
import type { UsageTables } from "../embedded/tables.ts";
import { DIMENSIONS, groupFrom, monthOf, rollUp, type UsageGroup, type UsageRow } from "../usage.ts";
import type { Connection } from "./connection.ts";

const COLUMNS = ["runs", "model_calls", "tool_calls", "tokens", "nano_usd", "priced"];
const KEY = `month, ${DIMENSIONS.join(", ")}`;
const ADD = `INSERT INTO usage VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
  ON CONFLICT DO UPDATE SET ${COLUMNS.map((column) => `${column} = ${column} + excluded.${column}`).join(", ")}`;
const AFTER = `SELECT ${[...DIMENSIONS, ...COLUMNS].join(", ")} FROM usage WHERE (${KEY}) > (?, ?, ?, ?, ?) ORDER BY ${KEY} LIMIT ?`;

const keyValues = ({ tenant, day, agent, model }: UsageRow) => [monthOf(day), tenant, day, agent, model];

export function usageTables(sql: Connection): UsageTables {
  const monthFrom = (month: number): number =>
    sql.get<[number | null]>("SELECT min(month) FROM usage WHERE month >= ?", month)?.[0] ?? Infinity;

  return {
    addUsage: (row) => void sql.run(ADD, ...keyValues(row), ...FIGURES.map((figure) => row[figure])),

    usage({ groupBy, tenant, firstDay, lastDay }) {
      // A month at a time and in the order of the key, so that grouping by tenant needs no sort.
      const by = DIMENSIONS.filter((dimension) => groupBy.includes(dimension));
      const query = `SELECT ${[...by, ...COLUMNS.map((column) => `total(${column})`)].join(", ")} FROM usage
        WHERE month = ? AND day BETWEEN ? AND ? ${tenant === undefined ? "" : "AND tenant = ?"} GROUP BY ${["month", ...by].join(", ")}`;
      const months: UsageGroup[][] = [];
      for (let month = monthFrom(monthOf(firstDay)); month <= monthOf(lastDay); month = monthFrom(month + 1)) {
        const found = sql.all<unknown[]>(query, month, firstDay, lastDay, ...(tenant === undefined ? [] : [tenant]));
        months.push(found.map((values) => groupFrom(values, by)));
      }
      const groups = ([] as UsageGroup[]).concat(...months);
      return months.length < 2 || by.includes("day") ? groups : rollUp(groups, by);
    },

    usageAfter(after, limit) {
      const found = sql.all<unknown[]>(AFTER, ...JSON.parse(after ?? '[-1, "", 0, "", ""]'), limit);
      const rows = found.map((values) => groupFrom(values, DIMENSIONS) as UsageRow);
      const last = rows.at(-1);
      return { rows, last: last ? JSON.stringify(keyValues(last)) : null };
    },
  };
}
