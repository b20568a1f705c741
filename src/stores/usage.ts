// Usage as a store keeps it: one sum for each tenant, day, agent and model. The types are part of the `Store` port.

import { FIGURES, type Spending, type Spent } from "../core/state/spending.ts";
import { tenantOf } from "../util/address.ts";
import { DAY_MS } from "../util/time.ts";

/** `tenant` is empty for the runs that have none. */
export type UsageRow = Spending & { readonly tenant: string };

/** In the order of a store's key, which begins with the month. So neither a month nor a tenant's month costs a scan. */
export const DIMENSIONS = ["tenant", "day", "agent", "model"] as const;
export type Dimension = (typeof DIMENSIONS)[number];

export type UsageQuery = {
  readonly groupBy: readonly Dimension[];
  readonly tenant?: string;
  /** Both are included, and lie between the years 0 and 9999. */
  readonly firstDay: number;
  readonly lastDay: number;
};

/** It has the dimensions that it was grouped by. */
export type UsageGroup = Spent & Partial<Pick<UsageRow, Dimension>>;

export function usageRowsOf(address: string, spent: readonly Spending[] = []): UsageRow[] {
  return spent.map((each) => ({ tenant: tenantOf(address) ?? "", ...each }));
}

export function monthOf(day: number): number {
  const date = new Date(day * DAY_MS);
  return 12 * date.getUTCFullYear() + date.getUTCMonth();
}

/** No name holds a NUL. */
export function keyOf(row: UsageGroup, groupBy: readonly Dimension[] = DIMENSIONS): string {
  let key = "";
  for (const dimension of groupBy) key += `${row[dimension]}\0`;
  return key;
}

/** Adds a row to the sum of its group. */
export function addTo<Row extends UsageGroup>(sums: Map<string, Row>, row: Row, groupBy?: readonly Dimension[]): void {
  const key = keyOf(row, groupBy);
  const sum: Record<keyof Spent, number> | undefined = sums.get(key);
  if (sum) for (const figure of FIGURES) sum[figure] += row[figure];
  else sums.set(key, { ...row });
}

export function rollUp<Row extends UsageGroup>(rows: Iterable<Row>, groupBy?: readonly Dimension[]): Row[] {
  const sums = new Map<string, Row>();
  for (const row of rows) addTo(sums, row, groupBy);
  return [...sums.values()];
}

/** From the values of the dimensions and then of the figures, as SQL gives them. */
export function groupFrom(values: readonly unknown[], groupBy: readonly Dimension[]): UsageGroup {
  const from = groupBy.length;
  // A literal, since there may be hundreds of thousands.
  const group: Record<string, unknown> = {
    runs: values[from],
    modelCalls: values[from + 1],
    toolCalls: values[from + 2],
    tokens: values[from + 3],
    nanoUsd: values[from + 4],
    priced: values[from + 5],
  };
  for (let at = 0; at < from; at++) group[groupBy[at] as Dimension] = values[at];
  return group as UsageGroup;
}
