import { idOf, tenantOf } from "../util/address.ts";
import { clip, KeelsonError } from "../util/errors.ts";
import { fingerprint } from "../util/fingerprint.ts";
import type { Labels, RunRow } from "./store.ts";
import type { WriteRow } from "./writes.ts";

// What all stores do alike when they list: cursors, the index of labels, and `ListQuery.containing`.
// Each store numbers its runs in the order that it added them. A cursor names the last run of a page.

/** Cuts one page from up to `limit + 1` runs, newest first. The extra run only shows that there is another page. */
export function pageOf<Row>(
  found: readonly { readonly key: number; readonly row: Row }[],
  limit: number,
): { readonly rows: Row[]; readonly cursor?: string } {
  const rows = found.slice(0, limit).map((run) => run.row);
  const last = found[limit - 1];
  return last && found.length > limit ? { rows, cursor: `before-${last.key}` } : { rows };
}

/** The highest key that the page at this cursor may hold. */
export function highestKey(cursor: string | undefined): number {
  if (cursor === undefined) return Number.MAX_SAFE_INTEGER;
  const key = /^before-([1-9]\d{0,14})$/.exec(cursor)?.[1];
  if (key !== undefined) return Number(key) - 1;
  throw notACursor(cursor);
}

/** Listed writes are in the order of their times, and then of their keys. */
export type WritePlace = { readonly at: number; readonly key: number };

/** As `pageOf`, for listed writes. */
export function writesPageOf(
  found: readonly { readonly key: number; readonly row: WriteRow }[],
  limit: number,
): { readonly rows: WriteRow[]; readonly cursor?: string } {
  const { rows, cursor } = pageOf(found, limit);
  return cursor === undefined ? { rows } : { rows, cursor: `${cursor}-at-${rows.at(-1)?.at}` };
}

/** The page at this cursor holds only writes before this place. */
export function writesBefore(cursor: string | undefined): WritePlace {
  if (cursor === undefined) return { at: Number.MAX_SAFE_INTEGER, key: 0 };
  const [, key, at] = /^before-([1-9]\d{0,14})-at-(\d{1,15})$/.exec(cursor) ?? [];
  if (key !== undefined) return { at: Number(at), key: Number(key) };
  throw notACursor(cursor);
}

export function notACursor(cursor: string): KeelsonError {
  return new KeelsonError(
    "INVALID_CURSOR",
    `${JSON.stringify(clip(String(cursor), 80))} is not a cursor. Pass the one from the previous page, or none to start again.`,
  );
}

/** A tenant is indexed like a label. Its text is a list of one, so no label can pass for it. */
export function labelFingerprints(labels: Labels, tenant: string | null = null): string[] {
  const indexed: string[][] = Object.entries(labels);
  if (tenant !== null) indexed.push([tenant]);
  return indexed.map((label) => fingerprint(JSON.stringify(label)));
}

export function fingerprintsOfRun({ id, labels }: { readonly id: string; readonly labels: Labels }): string[] {
  return labelFingerprints(labels, tenantOf(id));
}

/** SQLite, and PostgreSQL under the C collation, fold only these letters. */
export function foldCase(text: string): string {
  return text.replace(/[A-Z]/g, (letter) => letter.toLowerCase());
}

const inJson = (text: string): string => JSON.stringify(text).slice(1, -1);

/** LIKE patterns for the id and for the labels, with a backslash as their escape. */
export function patternsFor(text: string): string[] {
  return [text, inJson(text)].map((part) => `%${foldCase(part).replace(/[\\%_]/g, "\\$&")}%`);
}

export function contains({ id, labels }: RunRow, text: string | undefined): boolean {
  if (text === undefined) return true;
  const part = foldCase(text);
  return foldCase(idOf(id)).includes(part) || foldCase(JSON.stringify(labels)).includes(inJson(part));
}
