import { isObject, type Json, type JsonObject, MAX_DEPTH, own, toJson } from "../util/json.ts";
import { sha256 } from "./canonical.ts";

// A patch is a flat list of edits, parents first, so it nests at most four levels deeper than the values it holds:
//
//   []                              no edits: nothing changed
//   ["value", value]                replaces the value
//   ["object", removed, changed]    lists of keys; one edit follows for each changed key
//   ["string", ...parts]            [start, end] keeps that range; a string is new text
//   ["array", ...parts]             [start, end] keeps that range; { add } holds new items; an index is an item whose edit follows
//
// Parts only move forward through the old value, so a result is never larger than the old value and the patch together.

/** What turns `from` into `to`. Both must be values that `toJson` or `parseCanonical` could give. */
export function patchOf(from: Json, to: Json): Json {
  const writer = new Writer();
  if (!writer.same(from, to)) writer.edit(from, to);
  return writer.edits;
}

/**
 * The patched value, or undefined if the patch is malformed or does not fit. Unchanged parts are shared, so `from` must
 * be frozen and in key order, as `toJson`, `parseCanonical` and this function leave it. The result is then so too.
 */
export function applyPatch(from: Json, patch: Json): Json | undefined {
  if (!isList(patch)) return undefined;
  if (patch.length === 0) return from;
  const edits = patch.values();
  const to = applyNext(from, edits, 0);
  return edits.next().done ? to : undefined;
}

const isList = (value: unknown): value is readonly Json[] => Array.isArray(value);

/** `length` items that the old sequence has at `from` and the new one at `to`. */
type Match = { readonly from: number; readonly to: number; readonly length: number };

class Writer {
  readonly edits: Json[] = [];
  private readonly idByValue = new Map<Json, number>();
  private readonly idByContent = new Map<string, number>();

  same(a: Json, b: Json): boolean {
    return a === b || (typeof a === "object" && typeof b === "object" && this.idOf(a) === this.idOf(b));
  }

  edit(from: Json | undefined, to: Json): void {
    if (isObject(from) && isObject(to)) this.object(from, to);
    else if (isList(from) && isList(to)) this.array(from, to);
    else if (typeof from === "string" && typeof to === "string") this.edits.push(stringEdit(from, to));
    else this.edits.push(["value", to]);
  }

  private object(from: JsonObject, to: JsonObject): void {
    const removed = Object.keys(from).filter((key) => !Object.hasOwn(to, key));
    const changed = Object.entries(to).filter(
      ([key, member]) => !Object.hasOwn(from, key) || !this.same(from[key] as Json, member),
    );
    this.edits.push(["object", removed, changed.map(([key]) => key)]);
    for (const [key, member] of changed) this.edit(own(from, key), member);
  }

  private array(from: readonly Json[], to: readonly Json[]): void {
    const [oldIds, newIds] = [from.map((item) => this.idOf(item)), to.map((item) => this.idOf(item))];
    const parts: Json[] = ["array"];
    this.edits.push(parts);
    let [at, done] = [0, 0];
    for (const match of [...matchesOf(oldIds, newIds), { from: from.length, to: to.length, length: 0 }]) {
      // Between two matches, items are taken to be edited in place.
      let kept = at;
      for (; at < match.from && done < match.to; at++, done++) {
        if (oldIds[at] === newIds[done]) continue;
        if (kept < at) parts.push([kept, at]);
        parts.push(at);
        this.edit(from[at], to[done] as Json);
        kept = at + 1;
      }
      if (kept < at) parts.push([kept, at]);
      if (done < match.to) parts.push({ add: to.slice(done, match.to) });
      [at, done] = [match.from + match.length, match.to + match.length];
      if (match.length > 0) parts.push([match.from, at]);
    }
  }

  /** Equal values get one number. Each is read once, however many levels above it are compared. */
  private idOf(value: Json): number {
    if (typeof value === "string" && value.length > LONGEST_HASHED) return this.idOfContent(`"${value}`);
    let id = this.idByValue.get(value);
    if (id !== undefined) return id;
    if (isList(value)) id = this.idOfContent(`[${value.map((item) => this.idOf(item))}`);
    else if (isObject(value)) {
      const members = Object.entries(value).map(([key, member]) => `${this.idOf(key)}:${this.idOf(member)}`);
      id = this.idOfContent(`{${members}`);
    } else id = this.idByValue.size;
    this.idByValue.set(value, id);
    return id;
  }

  private idOfContent(content: string): number {
    const key = content.length > LONGEST_HASHED ? sha256(content) : content;
    const id = this.idByContent.get(key) ?? -1 - this.idByContent.size;
    this.idByContent.set(key, id);
    return id;
  }
}

// V8 hashes a longer string by its length alone, which would make a Map of them quadratic.
const LONGEST_HASHED = 16_383;

// A range of fewer characters costs more than its text.
const SHORTEST_RANGE = 16;

function stringEdit(from: string, to: string): Json {
  const parts: Json[] = ["string"];
  let done = 0;
  for (const match of matchesOf(from, to)) {
    const start = match.from + (splitsPair(from, match.from) ? 1 : 0);
    const end = match.from + match.length - (splitsPair(from, match.from + match.length) ? 1 : 0);
    if (end - start < SHORTEST_RANGE) continue;
    const shift = match.to - match.from;
    if (done < start + shift) parts.push(to.slice(done, start + shift));
    parts.push([start, end]);
    done = end + shift;
  }
  if (done === 0) return ["value", to];
  if (done < to.length) parts.push(to.slice(done));
  return parts;
}

const splitsPair = (text: string, at: number) => (text.codePointAt(at - 1) ?? 0) > 0xffff;

type Sequence = string | readonly number[];

/** The common start, the best shifted stretch of what lies between, and the common end. */
function matchesOf(from: Sequence, to: Sequence): Match[] {
  const shorter = Math.min(from.length, to.length);
  let [head, tail] = [0, 0];
  while (head < shorter && from[head] === to[head]) head++;
  while (head + tail < shorter && from[from.length - 1 - tail] === to[to.length - 1 - tail]) tail++;
  const [oldRest, newRest] = [from.slice(head, from.length - tail), to.slice(head, to.length - tail)];
  const [dropped, added] = [longestStart(newRest, oldRest), longestStart(oldRest, newRest)];
  const shifted =
    dropped.length >= added.length
      ? { from: head + dropped.at, to: head, length: dropped.length }
      : { from: head, to: head + added.at, length: added.length };
  // A chance match must not displace items that stayed where they were. Text has no edits in place.
  let inPlace = 0;
  if (typeof from !== "string") for (let at = 0; at < oldRest.length; at++) if (oldRest[at] === newRest[at]) inPlace++;
  return [
    { from: 0, to: 0, length: head },
    ...(shifted.length > inPlace ? [shifted] : []),
    { from: from.length - tail, to: to.length - tail, length: tail },
  ];
}

/** The longest start of `pattern` that occurs in `text`, by Knuth, Morris and Pratt. */
function longestStart(pattern: Sequence, text: Sequence): { at: number; length: number } {
  const borders = new Int32Array(Math.min(pattern.length, text.length));
  const extend = (matched: number, item: unknown) => {
    let length = matched;
    while (length > 0 && pattern[length] !== item) length = borders[length - 1] as number;
    return pattern[length] === item ? length + 1 : 0;
  };
  for (let at = 1; at < borders.length; at++) borders[at] = extend(borders[at - 1] as number, pattern[at]);
  const best = { at: 0, length: 0 };
  for (let at = 0, length = 0; at < text.length && length < pattern.length; at++) {
    length = extend(length, text[at]);
    if (length <= best.length) continue;
    best.at = at + 1 - length;
    best.length = length;
  }
  return best;
}

type Edits = Iterator<Json, undefined>;

/** `depth` counts the containers around the value. `from` is undefined for a new member. */
function applyNext(from: Json | undefined, edits: Edits, depth: number): Json | undefined {
  const edit = edits.next().value;
  if (!isList(edit)) return undefined;
  const [kind, ...parts] = edit;
  if (kind === "value") return parts.length === 1 ? copyOf(parts[0], depth) : undefined;
  if (kind === "string") return typeof from === "string" ? applyToString(from, parts) : undefined;
  if (depth >= MAX_DEPTH) return undefined;
  if (kind === "array") return isList(from) ? applyToArray(from, parts, edits, depth) : undefined;
  return kind === "object" && isObject(from) ? applyToObject(from, parts, edits, depth) : undefined;
}

function copyOf(value: unknown, depth: number): Json | undefined {
  const copy = toJson(value, { bytes: Infinity, depth: MAX_DEPTH - depth, nodes: Infinity });
  return copy.ok ? copy.value : undefined;
}

const isText = (value: Json): value is string => typeof value === "string" && value.isWellFormed();

function isRange(part: Json, least: number, most: number): part is readonly [number, number] {
  if (!isList(part) || part.length !== 2 || !part.every(Number.isInteger)) return false;
  const [start, end] = part as readonly [number, number];
  return least <= start && start < end && end <= most;
}

function applyToString(from: string, parts: readonly Json[]): string | undefined {
  const pieces: string[] = [];
  let at = 0;
  for (const part of parts) {
    if (isText(part)) pieces.push(part);
    else if (isRange(part, at, from.length) && !part.some((edge) => splitsPair(from, edge))) {
      pieces.push(from.slice(...part));
      at = part[1];
    } else return undefined;
  }
  return pieces.join("");
}

function applyToArray(from: readonly Json[], parts: readonly Json[], edits: Edits, depth: number): Json | undefined {
  const items: Json[] = [];
  let at = 0;
  for (const part of parts) {
    const range = typeof part === "number" ? [part, part + 1] : part;
    if (isRange(range, at, from.length)) {
      for (at = range[0]; at < range[1]; at++) {
        const item = typeof part === "number" ? applyNext(from[at], edits, depth + 1) : from[at];
        if (item === undefined) return undefined;
        items.push(item);
      }
    } else {
      const added = isObject(part) && Object.keys(part).length === 1 ? copyOf(own(part, "add"), depth) : undefined;
      if (!isList(added)) return undefined;
      for (const item of added) items.push(item);
    }
  }
  return Object.freeze(items);
}

function applyToObject(from: JsonObject, parts: readonly Json[], edits: Edits, depth: number): Json | undefined {
  const [removed, changed] = parts;
  if (parts.length !== 2 || !isList(removed) || !isList(changed)) return undefined;
  if (new Set([...removed, ...changed]).size < removed.length + changed.length) return undefined;
  const members = new Map(Object.entries(from));
  if (!removed.every((key) => isText(key) && members.delete(key))) return undefined;
  for (const key of changed) {
    if (!isText(key)) return undefined;
    const member = applyNext(members.get(key), edits, depth + 1);
    if (member === undefined) return undefined;
    members.set(key, member);
  }
  return Object.freeze(Object.fromEntries([...members].sort(([a], [b]) => (a < b ? -1 : 1))));
}
