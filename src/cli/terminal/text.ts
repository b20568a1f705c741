// Nothing reaches the terminal except as a Line, and every piece of a Line is escaped on its way out.
import type { styleText } from "node:util";

export type Style = Parameters<typeof styleText>[0];
/** `prose` keeps tabs, unusual spaces and the joiners that emoji and some scripts need. */
export type Span = { readonly text: string; readonly style?: Style; readonly prose?: boolean };
export type Line = readonly (string | Span)[];

/** Control characters, invisible ones, and those that look like a plain space. */
const HIDDEN = /(?! )[\p{Cc}\p{Cf}\p{Cs}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]/gu;
const HARMLESS_IN_PROSE = /[\t\p{Zs}]|\u200c|\u200d|\ufe0e|\ufe0f/u;

/** Escapes the way JSON does, so that escaped JSON still parses to the same value. */
function escaped(char: string): string {
  if (char < " ") return JSON.stringify(char).slice(1, -1);
  return char.replace(/./gs, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

export function visible(text: string, prose = false): string {
  return text.replace(HIDDEN, (char) => (prose && HARMLESS_IN_PROSE.test(char) ? char : escaped(char)));
}

/** For JSON and JSON lines, where a line break is never inside a string. */
export function visibleJson(json: string): string {
  return json.replace(HIDDEN, (char) => (char === "\n" ? char : escaped(char)));
}

export const dim = (text: string): Span => ({ text, style: "dim" });
export const bold = (text: string): Span => ({ text, style: "bold" });
export const good = (text: string): Span => ({ text, style: "green" });
export const warn = (text: string): Span => ({ text, style: "yellow" });
export const bad = (text: string): Span => ({ text, style: "red" });

/** Marks each line that someone else wrote, so that none can pass for one of Keelson's. */
export const GUTTER: Span = dim("│ ");

export function quoted(text: string): Line[] {
  if (text.trim() === "") return [];
  const lines = text.replaceAll("\r", "").trimEnd().split("\n");
  return lines.map((line) => [GUTTER, { text: line, prose: true }]);
}

export function indented(lines: readonly Line[], by: string | Span = "  "): Line[] {
  return lines.map((line) => [by, ...line]);
}

/** Pads each column but the last to its widest cell. */
export function table(rows: readonly Line[]): Line[] {
  const width = (cell: Line[number] = ""): number => visible(typeof cell === "string" ? cell : cell.text).length;
  const widths = (rows[0] ?? []).map((_, column) => rows.reduce((most, row) => Math.max(most, width(row[column])), 0));
  return rows.map((row) => {
    const last = row.findLastIndex((cell) => width(cell) > 0);
    return row.flatMap((cell, at) => (at < last ? [cell, " ".repeat((widths[at] ?? 0) - width(cell) + 2)] : [cell]));
  });
}
