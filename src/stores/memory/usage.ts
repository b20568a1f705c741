import { FIGURES } from "../../core/state/spending.ts";
import type { UsageTables } from "../embedded/tables.ts";
import { addTo, groupFrom, rollUp, type UsageRow } from "../usage.ts";

export function memoryUsage(data: { readonly usage: Map<string, UsageRow> }): UsageTables {
  return {
    addUsage: (row) => addTo(data.usage, row),
    usage({ groupBy, tenant, firstDay, lastDay }) {
      const rows = [...data.usage.values()].filter(
        (row) => row.day >= firstDay && row.day <= lastDay && row.tenant === (tenant ?? row.tenant),
      );
      const columns = [...groupBy, ...FIGURES];
      return rollUp(rows, groupBy).map((sum) =>
        groupFrom(
          columns.map((column) => sum[column]),
          groupBy,
        ),
      );
    },
    usageAfter(after, limit) {
      // Rows are never removed, so each keeps its place.
      const rows = [...data.usage.values()].slice(Number(after), Number(after) + limit).map((row) => ({ ...row }));
      return { rows, last: rows.length > 0 ? String(Number(after) + rows.length) : null };
    },
  };
}
