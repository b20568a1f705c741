import { isDeepStrictEqual } from "node:util";
import type { Change } from "../journal/terms.ts";
import { clip } from "../util/errors.ts";
import { isObject, type Json, own } from "../util/json.ts";
import type { Diff, FieldDiff } from "./api-types.ts";
import { cut } from "./preview.ts";

const MOST_FIELDS = 40;
const SIDE_CHARS = 400;
const LEAD_CHARS = 60;

/** Where two values differ, for a person to read. An item added to a list is one change, not a new list. */
export function diffOf(before: Json | undefined, after: Json | undefined): Diff {
  const fields: FieldDiff[] = [];
  let omitted = 0;

  function compare(path: string, from: Json | undefined, to: Json | undefined): void {
    if (from === to) return;
    if (isObject(from) && isObject(to)) {
      for (const key of new Set([...Object.keys(from), ...Object.keys(to)]))
        compare(path ? `${path}.${key}` : key, own(from, key), own(to, key));
    } else if (Array.isArray(from) && Array.isArray(to)) {
      compareLists(path, from, to);
    } else if (fields.length < MOST_FIELDS) {
      fields.push(fieldDiff(path, from, to));
    } else {
      omitted++;
    }
  }

  function compareLists(path: string, from: readonly Json[], to: readonly Json[]): void {
    const shorter = Math.min(from.length, to.length);
    let [head, tail] = [0, 0];
    while (head < shorter && isDeepStrictEqual(from[head], to[head])) head++;
    while (head + tail < shorter && isDeepStrictEqual(from.at(-1 - tail), to.at(-1 - tail))) tail++;
    const [was, is] = [from.slice(head, from.length - tail), to.slice(head, to.length - tail)];
    for (let at = 0; at < Math.max(was.length, is.length); at++) compare(`${path}[${head + at}]`, was[at], is[at]);
  }

  compare("", before, after);
  return { fields, omitted };
}

export function diffOfChanges(changes: readonly Change[]): Diff {
  const fields = changes.flatMap(({ field, tool, from, to, diff }) => {
    const name = tool === undefined ? field : `${field}.${tool}`;
    return (
      diff?.map((each) => fieldDiff(`${name}.${each.path}`, each.from, each.to)) ??
      diffOf({ [name]: from }, { [name]: to }).fields
    );
  });
  return { fields: fields.slice(0, MOST_FIELDS), omitted: Math.max(0, fields.length - MOST_FIELDS) };
}

/** Long values are shown from just before their first difference. Otherwise both could be cut to the same text. */
export function fieldDiff(path: string, from: Json | undefined, to: Json | undefined): FieldDiff {
  const [was = "", is = ""] = [JSON.stringify(from), JSON.stringify(to)];
  let shared = 0;
  while (shared < was.length && was[shared] === is[shared]) shared++;
  const start = shared > SIDE_CHARS - LEAD_CHARS ? shared - LEAD_CHARS : 0;
  const side = (text: string): string => cut(`${start > 0 ? "…" : ""}${text.slice(start)}`, SIDE_CHARS);
  return {
    path: clip(path, SIDE_CHARS),
    ...(from !== undefined && { from: side(was) }),
    ...(to !== undefined && { to: side(is) }),
  };
}
