import type { Status } from "../../core/state/status.ts";
import { replaceFiles } from "../../journal/file.ts";
import type { FieldChange } from "../../util/diff.ts";
import { clip } from "../../util/errors.ts";
import type { Json } from "../../util/json.ts";
import { bad, good, type Line, type Span, type Style } from "../terminal/text.ts";

export const BRIEF_CHARS = 160;

export function figure(n: number): string {
  return n.toLocaleString("en-US", { maximumFractionDigits: 20 });
}

export function counted(n: number, noun: string): string {
  return `${figure(n)} ${noun}${n === 1 ? "" : "s"}`;
}

export function dollars(usd: number): string {
  return `$${usd.toLocaleString("en-US", { minimumFractionDigits: 2, maximumFractionDigits: usd < 1 ? 4 : 2 })}`;
}

export function size(bytes: number): string {
  const power = Math.min(3, Math.floor(Math.log2(bytes || 1) / 10));
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB"][power]}`;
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
    ({ $file }) => `<${$file.filename ?? $file.mediaType}, ${size(Buffer.byteLength($file.data, "base64"))}>`,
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
