import { byteSize } from "../../util/words.ts";
import type { Budget, Limits } from "../api-types.ts";

export type Figure = keyof Budget | keyof Limits;

export const BUDGET_NAMES: Readonly<Record<keyof Budget, string>> = {
  usd: "Model cost",
  turns: "Turns",
  tokens: "Tokens",
  modelCalls: "Model calls",
  toolCalls: "Tool calls",
  argumentBytes: "Data to tools",
  resultBytes: "Data from tools",
  totalBytes: "Data in all",
  fuel: "Fuel",
};

const whole = new Intl.NumberFormat("en");
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const relative = new Intl.RelativeTimeFormat("en", { numeric: "always" });
const UNITS = [
  ["day", 86_400_000],
  ["hour", 3_600_000],
  ["minute", 60_000],
  ["second", 1_000],
] as const;

export function count(n: number): string {
  return whole.format(n);
}

export function dollars(usd: number): string {
  const digits = usd > 0 && usd < 0.1 ? 4 : 2;
  return `$${usd.toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: digits })}`;
}

export function amount(key: Figure, n: number): string {
  if (key === "usd") return dollars(n);
  if (key.endsWith("Ms")) return duration(n);
  if (key.endsWith("Bytes")) return byteSize(n);
  return n < 100_000 ? count(n) : compact.format(n);
}

export function duration(ms: number): string {
  if (ms < 1_000) return `${Math.max(0, Math.round(ms))} ms`;
  if (ms < 60_000) return `${Number((ms / 1_000).toFixed(1))} s`;
  if (ms < 3_600_000) return `${Math.round(ms / 60_000)} min`;
  return ms < 172_800_000 ? `${Number((ms / 3_600_000).toFixed(1))} h` : `${Math.round(ms / 86_400_000)} days`;
}

export function fromNow(at: number, now: number): string {
  const ms = at - now;
  if (ms <= 1_000 && ms > -10_000) return "just now";
  const [unit, size] = UNITS.find(([, each]) => Math.abs(ms) >= each) ?? UNITS[3];
  return relative.format(Math.trunc(ms / size), unit);
}

export function moment(at: number): string {
  return new Date(at).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "long" });
}

/** The time of day, with the date unless it is today. */
export function clock(at: number): string {
  const date = new Date(at);
  const day = date.toDateString() === new Date().toDateString() ? {} : ({ month: "short", day: "numeric" } as const);
  return date.toLocaleString(undefined, {
    ...day,
    hour: "2-digit",
    minute: "2-digit",
    second: "2-digit",
    hourCycle: "h23",
  });
}

/** `refundOrder` and `refund_order` read as "Refund order". Any other name stays as it is. */
export function inWords(name: string): string {
  if (!/^[a-z][a-z\d]*([A-Z][a-z\d]+|_[a-z\d]+)*$/.test(name)) return name;
  const words = name
    .replace(/_|(?=[A-Z])/g, " ")
    .toLowerCase()
    .replace(/\b(id|url|usd|sku|iban)\b/g, (word) => word.toUpperCase());
  return words.charAt(0).toUpperCase() + words.slice(1);
}
