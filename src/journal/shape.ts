import { clip } from "../util/errors.ts";
import { isObject, type Json } from "../util/json.ts";

/**
 * What is wrong with a value, such as `.bytes is not a count`. `unknown` means that it is a key, a kind or a choice that
 * the shape does not list, which a later release may have added.
 */
export type Problem = { readonly text: string; readonly unknown: boolean };

const wrong = (text: string): Problem => ({ text, unknown: false });
const unknown = (text: string): Problem => ({ text, unknown: true });
const inside = (path: string, problem: Problem): Problem => ({ ...problem, text: path + problem.text });

/**
 * Checks a stored value, and returns what is wrong with it. Types are inferred from shapes, so the two agree.
 * `tag` is a key that a union has already read.
 */
export type Shape<T> = ((value: unknown, tag?: string) => Problem | undefined) & { readonly type?: T };
export type Of<S> = S extends Shape<infer T> ? T : never;

type Fields = Readonly<Record<string, Shape<unknown>>>;
type Flat<T> = { readonly [K in keyof T]: T[K] } & {};
type Closed<Required extends Fields, Optional extends Fields> = Flat<
  { [K in keyof Required]: Of<Required[K]> } & { [K in keyof Optional]?: Of<Optional[K]> }
>;

function holds<T>(name: string, test: (value: unknown) => boolean): Shape<T> {
  return (value) => (test(value) ? undefined : wrong(` is not ${name}`));
}

export const json: Shape<Json> = holds("there", (value) => value !== undefined);
export const text: Shape<string> = holds("text", (value) => typeof value === "string");
export const flag: Shape<boolean> = holds("true or false", (value) => typeof value === "boolean");
export const amount: Shape<number> = holds("an amount", (value) => typeof value === "number" && value >= 0);
export const count: Shape<number> = holds("a count", (value) => Number.isSafeInteger(value) && (value as number) >= 0);
export const integer: Shape<number> = holds("a whole number", Number.isSafeInteger);
export const digest: Shape<string> = holds("a digest", (value) => typeof value === "string" && value.length === 64);

export function oneOf<const T extends string>(options: readonly T[]): Shape<T> {
  const problem = ` is not one of ${options.join(", ")}`;
  return (value) => (options.includes(value as T) ? undefined : (typeof value === "string" ? unknown : wrong)(problem));
}

export function orNull<T>(shape: Shape<T>): Shape<T | null> {
  return (value) => (value === null ? undefined : shape(value));
}

export function maybe<T>(shape: Shape<T>): Shape<T | undefined> {
  return (value) => (value === undefined ? undefined : shape(value));
}

export function list<T>(shape: Shape<T>): Shape<readonly T[]> {
  return (value) => {
    if (!Array.isArray(value)) return wrong(" is not a list");
    for (let index = 0; index < value.length; index++) {
      const problem = shape(value[index]);
      if (problem) return inside(`[${index}]`, problem);
    }
    return undefined;
  };
}

export function record<T>(shape: Shape<T>): Shape<Readonly<Record<string, T>>> {
  return (value) => {
    if (!isObject(value)) return wrong(" is not an object");
    for (const [key, member] of Object.entries(value)) {
      const problem = shape(member);
      if (problem) return inside(`.${clip(key, 80)}`, problem);
    }
    return undefined;
  };
}

/** An object with all of the required keys, any of the optional ones, and no others. */
export function closed<Required extends Fields, Optional extends Fields = Record<never, never>>(
  required: Required,
  optional?: Optional,
): Shape<Closed<Required, Optional>> {
  const fields = new Map(
    Object.entries<Shape<unknown>>({ ...required, ...optional }).map(([key, shape]) => [
      key,
      { shape, needed: Object.hasOwn(required, key) },
    ]),
  );
  const needed = Object.keys(required);
  return (value, tag) => {
    if (!isObject(value)) return wrong(" is not an object");
    let found = 0;
    for (const key of Object.keys(value)) {
      if (key === tag) continue;
      const field = fields.get(key);
      const problem = field ? field.shape(value[key]) : unknown(" is an unknown key");
      if (problem) return inside(`.${clip(key, 80)}`, problem);
      if (field?.needed) found++;
    }
    if (found === needed.length) return undefined;
    return wrong(`.${needed.find((key) => !Object.hasOwn(value, key))} is missing`);
  };
}

/** An object whose keys have these shapes, whatever else it has. The compiler asks for one for each key of `T`. */
export function having<T>(fields: Record<keyof T, Shape<unknown>>): Shape<T> {
  const all = Object.entries<Shape<unknown>>(fields);
  return (value) => {
    if (!isObject(value)) return wrong(" is not an object");
    for (const [key, shape] of all) {
      const problem = shape(value[key]);
      if (problem) return inside(`.${key}`, problem);
    }
    return undefined;
  };
}

export type Kinds<T extends Fields> = { [K in keyof T]: Flat<{ kind: K } & Of<T[K]>> }[keyof T];

export type Union<T extends Fields> = Shape<Kinds<T>> & { readonly kinds: readonly string[] };

/** A union of objects, told apart by `kind`. */
export function kinds<T extends Fields>(variants: T): Union<T> {
  const shapes = new Map<unknown, Shape<unknown>>(Object.entries(variants));
  const union: Shape<Kinds<T>> = (value) => {
    if (!isObject(value)) return wrong(" is not an object");
    const shape = shapes.get(value.kind);
    if (shape) return shape(value, "kind");
    return (typeof value.kind === "string" ? unknown : wrong)(".kind is unknown");
  };
  return Object.assign(union, { kinds: Object.keys(variants) });
}

/** The same shape for each of some keys. */
export function each<K extends string, T>(keys: readonly K[], shape: Shape<T>): Record<K, Shape<T>> {
  return Object.fromEntries(keys.map((key) => [key, shape])) as Record<K, Shape<T>>;
}
