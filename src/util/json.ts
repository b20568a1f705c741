import { clip, messageOf } from "./errors.ts";

export type Json = null | boolean | number | string | readonly Json[] | JsonObject;
export type JsonObject = { readonly [key: string]: Json };

export type Bounds = { readonly bytes: number; readonly depth: number; readonly nodes: number };

/** `bytes` is the exact canonical size, or what was measured before a refusal. Past any bound it is `bytes + 1`. */
export type Measured =
  | { readonly ok: true; readonly value: Json; readonly bytes: number }
  | { readonly ok: false; readonly oversized: boolean; readonly problem: string; readonly bytes: number };

/** No `limits.depth` may pass this, so that plain recursion over a stored value is safe. */
export const MAX_DEPTH = 512;

/**
 * Copies a value into the frozen JSON that a replay would read, and measures it. The work stops at the first bound
 * that is passed, so a huge value costs no more than one at the limit.
 */
export function toJson(value: unknown, bounds: Bounds): Measured {
  const copier = new Copier(bounds);
  try {
    return { ok: true, value: copier.copy(value), bytes: copier.bytes };
  } catch (thrown) {
    if (thrown instanceof Oversized) {
      return { ok: false, oversized: true, problem: thrown.problem, bytes: bounds.bytes + 1 };
    }
    const what = thrown instanceof Malformed ? thrown.what : `unreadable (${messageOf(thrown)})`;
    return { ok: false, oversized: false, problem: `${pathOf(copier.path)} is ${what}`, bytes: copier.bytes };
  }
}

export function pathOf(keys: readonly PropertyKey[]): string {
  const steps = keys.map((key) => (typeof key === "number" ? `[${key}]` : `.${clip(String(key), 80)}`));
  return clip(`$${steps.join("")}`, 400);
}

class Oversized {
  readonly problem: string;
  constructor(problem: string) {
    this.problem = problem;
  }
}

class Malformed {
  readonly what: string;
  constructor(what: string) {
    this.what = what;
  }
}

// biome-ignore lint/suspicious/noControlCharactersInRegex: these are the characters that JSON escapes.
const ESCAPED = /["\\\u0000-\u001f]/;

class Copier {
  readonly path: (string | number)[] = [];
  bytes = 0;
  private nodes = 0;
  private readonly ancestors: object[] = [];
  private readonly bounds: Bounds;

  constructor(bounds: Bounds) {
    this.bounds = bounds;
  }

  copy(value: unknown, converted = false): Json {
    if (!converted) this.expectNodes(++this.nodes);
    switch (typeof value) {
      case "string":
        return this.text(value);
      case "bigint":
        return this.text(value.toString());
      case "number":
        if (!Number.isFinite(value)) throw new Malformed(`${value}, which JSON cannot hold`);
        this.count(String(value).length);
        return value === 0 ? 0 : value;
      case "boolean":
        this.count(value ? 4 : 5);
        return value;
      case "undefined":
      case "object":
        if (value !== null && value !== undefined) return this.container(value, converted);
        this.count(4);
        return null;
      default:
        throw new Malformed(`a ${typeof value}, which JSON cannot hold`);
    }
  }

  private container(value: object, converted: boolean): Json {
    if (ArrayBuffer.isView(value)) throw new Malformed("bytes, which JSON cannot hold; wrap them with file()");
    if (value instanceof Date && Number.isNaN(value.getTime())) throw new Malformed("an invalid Date");
    if (!converted && "toJSON" in value && typeof value.toJSON === "function") return this.copy(value.toJSON(), true);
    if (this.ancestors.includes(value)) throw new Malformed("a cycle, which JSON cannot hold");
    if (this.ancestors.push(value) > this.bounds.depth) {
      throw new Oversized(`it nests deeper than the limit of ${this.bounds.depth} levels`);
    }
    const copy = Array.isArray(value) ? this.array(value) : this.object(value);
    this.ancestors.pop();
    return Object.freeze(copy);
  }

  private array(value: readonly unknown[]): Json[] {
    this.expectNodes(this.nodes + value.length);
    this.count(Math.max(2, value.length + 1));
    const copy: Json[] = [];
    for (let index = 0; index < value.length; index++) {
      this.path.push(index);
      copy.push(this.copy(value[index]));
      this.path.pop();
    }
    return copy;
  }

  private object(value: object): JsonObject {
    const tag = Object.prototype.toString.call(value);
    if (tag !== "[object Object]") throw new Malformed(`a ${tag.slice(8, -1)}, which JSON cannot hold`);
    const keys = Object.keys(value);
    this.expectNodes(keys.length);
    const copy: Record<string, Json> = {};
    let members = 0;
    for (const key of keys.sort()) {
      if (!key.isWellFormed()) return this.object(this.withWellFormedKeys(value));
    }
    for (const key of keys) {
      this.path.push(key);
      const member = (value as Record<string, unknown>)[key];
      if (member !== undefined) {
        members++;
        this.text(key);
        // Assigning to __proto__ would set the prototype.
        if (key === "__proto__") Object.defineProperty(copy, key, { value: this.copy(member), enumerable: true });
        else copy[key] = this.copy(member);
      }
      this.path.pop();
    }
    this.count(Math.max(2, 2 * members + 1));
    return copy;
  }

  private withWellFormedKeys(value: object): object {
    const members = Object.entries(value).map(([key, member]) => [key.toWellFormed(), member] as const);
    const mended = Object.fromEntries(members);
    if (Object.keys(mended).length < members.length) throw new Malformed("an object with clashing broken keys");
    return mended;
  }

  private text(value: string): string {
    if (value.length > this.bounds.bytes) this.count(value.length);
    const text = value.toWellFormed();
    this.count(ESCAPED.test(text) ? Buffer.byteLength(JSON.stringify(text)) : Buffer.byteLength(text) + 2);
    return text;
  }

  private count(bytes: number): void {
    this.bytes += bytes;
    if (this.bytes > this.bounds.bytes) {
      throw new Oversized(`it is at least ${this.bytes} bytes, over the limit of ${this.bounds.bytes}`);
    }
  }

  private expectNodes(nodes: number): void {
    if (nodes > this.bounds.nodes) throw new Oversized(`it holds more than the limit of ${this.bounds.nodes} values`);
  }
}

export function isObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** A member that the object has itself, so that names such as `constructor` are ordinary data. */
export function own<T>(record: Readonly<Record<string, T>>, key: string): T | undefined {
  return Object.hasOwn(record, key) ? record[key] : undefined;
}

/** A copy in which `in` and `for...in` find only what the value itself holds. */
export function withoutPrototypes(value: unknown): unknown {
  return JSON.parse(JSON.stringify(value ?? null), (_, node) =>
    isObject(node) ? Object.setPrototypeOf(node, null) : node,
  );
}

/** About how many bytes a value of plain data takes, without encoding it. */
export function roughSize(value: unknown): number {
  if (typeof value === "string") return value.length + 8;
  let size = 8;
  if (typeof value !== "object" || value === null) return size;
  for (const member of Array.isArray(value) ? value : Object.values(value)) size += roughSize(member);
  return size;
}

/** Parses text that Keelson wrote and has checked, into a value that is frozen throughout. */
export function parseFrozen(text: string): unknown {
  return freeze(JSON.parse(text));
}

function freeze(value: unknown): unknown {
  if (typeof value !== "object" || value === null) return value;
  for (const member of Array.isArray(value) ? value : Object.values(value)) freeze(member);
  return Object.freeze(value);
}
