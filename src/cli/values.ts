// Parsers for the values of options.
import { InvalidArgumentError } from "commander";
import { parseIso } from "../util/time.ts";

const UNIT_MS: Readonly<Record<string, number>> = { ms: 1, s: 1_000, m: 60_000, h: 3_600_000, d: 86_400_000 };

export function integer(least: number, most: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
    throw new InvalidArgumentError(`Give a whole number from ${least} to ${most}.`);
  };
}

/** A bare number is refused: 30 could be days or milliseconds. */
export function duration(text: string): number {
  const [, amount, unit = ""] = /^(\d+(?:\.\d+)?)(ms|s|m|h|d)$/.exec(text) ?? [];
  if (amount === undefined) throw new InvalidArgumentError("Give a number and a unit, such as 500ms, 15s, 12h or 30d.");
  return Math.round(Number(amount) * (UNIT_MS[unit] as number));
}

/** ISO text, or a duration for that long ago. */
export function moment(text: string): number {
  const time = /^[\d.]+(ms|s|m|h|d)$/.test(text) ? Math.max(0, Date.now() - duration(text)) : parseIso(text);
  if (time >= 0) return time;
  throw new InvalidArgumentError("Give a date such as 2026-12-01, or how long ago, such as 30d.");
}

/** One or more of these, with commas between. */
export function among(choices: readonly string[]): (text: string, earlier?: readonly string[]) => string[] {
  return (text, earlier = []) => {
    const given = text.split(",").map((word) => word.trim());
    if (given.every((word) => choices.includes(word))) return [...new Set([...earlier, ...given])];
    throw new InvalidArgumentError(`Choose among ${choices.join(", ")}.`);
  };
}

export function repeated(text: string, earlier: readonly string[] = []): string[] {
  return [...earlier, text];
}

export function labels(text: string, earlier: Record<string, string> = {}): Record<string, string> {
  const at = text.indexOf("=");
  if (at < 1) throw new InvalidArgumentError("Write it as key=value.");
  return { ...earlier, [text.slice(0, at)]: text.slice(at + 1) };
}

export function figures(text: string, earlier: Record<string, number> = {}): Record<string, number> {
  const [, key, figure] = /^(\w+)=(\d+(?:_\d+)*(?:\.\d+)?)$/.exec(text) ?? [];
  if (!key || !figure) throw new InvalidArgumentError("Write it as name=number, such as turns=100 or usd=2.50.");
  return { ...earlier, [key]: Number(figure.replaceAll("_", "")) };
}

export function signedInteger(text: string): number {
  if (!/^-?\d+$/.test(text)) throw new InvalidArgumentError("Give a whole number, such as 1 or -1.");
  return Number(text);
}
