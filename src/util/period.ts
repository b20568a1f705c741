export const PERIODS = ["minute", "hour", "day", "week", "month", "year"] as const;
export type Every = (typeof PERIODS)[number];

const LENGTHS = { minute: 60_000, hour: 3_600_000, day: 86_400_000, week: 7 * 86_400_000 } as const;
/** 5 January 1970. */
const FIRST_MONDAY = 4 * LENGTHS.day;

/** The period of the UTC calendar that holds this time. A week begins on Monday. */
export function periodAt(every: Every, now: number): { readonly from: number; readonly until: number } {
  if (every === "month" || every === "year") {
    const date = new Date(now);
    const [year, month] = [date.getUTCFullYear(), every === "month" ? date.getUTCMonth() : 0];
    return { from: Date.UTC(year, month), until: Date.UTC(year, month + (every === "month" ? 1 : 12)) };
  }
  const length = LENGTHS[every];
  const from = Math.floor((now - FIRST_MONDAY) / length) * length + FIRST_MONDAY;
  return { from, until: from + length };
}
