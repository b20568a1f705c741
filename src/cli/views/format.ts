import type { Status } from "../../core/state/status.ts";
import { replaceFiles } from "../../journal/file.ts";
import type { FieldChange } from "../../util/diff.ts";
import { clip } from "../../util/errors.ts";
import type { Json } from "../../util/json.ts";
import { byteSize, figure } from "../../util/words.ts";
import { bad, dim, good, type Line, type Span, type Style } from "../terminal/text.ts";

export const BRIEF_CHARS = 160;
/** How many of a kind are listed without `--all`. */
export const FEW = 5;

export function dollars(usd: number): string {
  return `$${usd.toLocaleString("en-US", { minimumFractionDigits: 2, maximumFractionDigits: usd < 1 ? 4 : 2 })}`;
}

const LOCAL_TIME = new Intl.DateTimeFormat("sv-SE", {
  ...({ year: "numeric", month: "2-digit", day: "2-digit" } as const),
  ...({ hour: "2-digit", minute: "2-digit", second: "2-digit", timeZoneName: "short" } as const),
});
const LAST_DATE = 8.64e15;

/** As `2026-03-01 14:05:09 CET`. */
export function moment(at: number): string {
  return LOCAL_TIME.format(Math.min(at, LAST_DATE));
}

export function span(ms: number): string {
  const units = [
    ["d", 86_400_000],
    ["h", 3_600_000],
    ["m", 60_000],
  ] as const;
  const [unit, length] = units.find(([, each]) => ms >= 2 * each) ?? ["s", 1_000];
  return `${Math.round(ms / length)}${unit}`;
}

export function fromNow(at: number): string {
  const ms = at - Date.now();
  return ms > 0 ? `in ${span(ms)}` : `${span(-ms)} ago`;
}

export function when(at: number): string {
  return `${moment(at)} (${fromNow(at)})`;
}

const STATUS_STYLE: Readonly<Record<Status, Style>> = {
  ready: "cyan",
  running: "cyan",
  waiting: "yellow",
  suspended: "cyan",
  uncertain: "red",
  blocked: "red",
  completed: "green",
  failed: "red",
  cancelled: "dim",
};

export function statusOf(status: Status): Span {
  return { text: status, style: STATUS_STYLE[status] };
}

/** A value on one line, with each file in it named instead of spelt out. */
export function brief(value: Json, chars: number = BRIEF_CHARS): string {
  const named = replaceFiles(
    value,
    ({ $file }) => `<${$file.filename ?? $file.mediaType}, ${byteSize(Buffer.byteLength($file.data, "base64"))}>`,
  );
  return clip(JSON.stringify(named), chars);
}

/** A whole value, uncut. A string of several lines, such as a patch, is printed as `"a\n" + "b"`. */
export function whole(value: Json): Line[] {
  return JSON.stringify(value, null, 2)
    .split("\n")
    .flatMap((line) => {
      const joint = `"\n${" ".repeat(line.length - line.trimStart().length)}  + "`;
      return line
        .replace(/\\./g, (pair, at) => (pair === "\\n" && line[at + 2] !== '"' ? pair + joint : pair))
        .split("\n");
    })
    .map((line) => [line]);
}

export function fieldChanges(changes: readonly FieldChange[], chars: number = BRIEF_CHARS): Line[] {
  return changes.map(({ path, from, to }): Line => {
    const name = path && `${path}: `;
    if (from === undefined && to === undefined) return [`~ ${path}`];
    if (from === undefined) return [good(`+ ${name}${brief(to ?? null, chars)}`)];
    if (to === undefined) return [bad(`- ${name}${brief(from, chars)}`)];
    return [`~ ${name}${brief(from, chars)} → ${brief(to, chars)}`];
  });
}

type Owned = { readonly tenant: string | null };

/** A table's column of tenants, which is left out if no row has one. */
export function tenantColumn(rows: readonly Owned[]): { heading: string[]; of: (row: Owned) => string[] } {
  const shown = rows.some(({ tenant }) => tenant !== null);
  return { heading: shown ? ["TENANT"] : [], of: ({ tenant }) => (shown ? [tenant ?? ""] : []) };
}

/** Ends a list from which this many were left out. */
export function andMore(count: number): Line[] {
  return count > 0 ? [[dim(`and ${figure(count)} more (--all lists them)`)]] : [];
}
