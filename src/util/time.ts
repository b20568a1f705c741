// Times as people write them, calendar periods, and pauses.

export const DAY_MS = 86_400_000;

const ISO = /^(\d{4}-\d\d-\d\d)(?:(T\d\d:\d\d(?::\d\d(?:\.\d+)?)?)(Z|[+-]\d\d:\d\d)?)?$/;

/** NaN unless it is ISO text for a time that exists. `Date.parse` takes 30 February, and local time for no offset. */
export function parseIso(text: string): number {
  const [, date = "", time = "T00:00", offset = "Z"] = ISO.exec(text) ?? [];
  return new Date(date).toJSON()?.startsWith(date) ? Date.parse(date + time + offset) : Number.NaN;
}

/** The delay that a `Retry-After` header asks for, as seconds or as a date. `date` is the response's own. NaN if none. */
export function retryAfterIn(header: string, date = ""): number {
  const seconds = header.trim() ? Number(header) : Number.NaN;
  return seconds >= 0 ? seconds * 1000 : Date.parse(header) - (Date.parse(date) || Date.now());
}

export const PERIODS = ["minute", "hour", "day", "week", "month", "year"] as const;
export type Every = (typeof PERIODS)[number];

const LENGTHS = { minute: 60_000, hour: 3_600_000, day: DAY_MS, week: 7 * DAY_MS } as const;
/** 5 January 1970. */
const FIRST_MONDAY = 4 * DAY_MS;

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

/** The pause before the next look at something: a quarter of the wait so far, within bounds, and longer by `spread` of that. */
export function backOff(waitedMs: number, leastMs: number, mostMs: number, spread = 0): number {
  return Math.ceil(Math.min(Math.max(waitedMs / 4, leastMs), mostMs) * (1 + spread));
}
