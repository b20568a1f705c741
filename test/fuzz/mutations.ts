import * as fc from "fast-check";
import { NO_USAGE } from "../../src/core/state/budget.ts";
import { apply, begin } from "../../src/core/state/fold.ts";
import { canonical, sha256 } from "../../src/journal/canonical.ts";
import { changedUsage, FORMAT, NO_HEAD } from "../../src/journal/commit.ts";
import { items, samples } from "./corpus.ts";

const LONGEST = 14;

/** A real journal, as it stood after one of its commits. */
export const prefix = fc.tuple(fc.nat(samples.length - 1), fc.nat(LONGEST - 1)).map(([at, cut]) => {
  const sample = samples[at];
  const commits = sample.commits.slice(0, 1 + (cut % sample.commits.length));
  return { sample, commits, [fc.toStringMethod]: () => `sample ${at} to commit ${commits.length}` };
});

const pick = fc.noBias(fc.nat(1_000_000));

/** Damage to bytes, as a disk or an editor does it. */
export const scribble = fc
  .tuple(
    pick,
    fc.nat(12),
    fc.oneof(
      fc.uint8Array({ maxLength: 6 }),
      fc.constantFrom(...'"{}[],:\\ 0-e.\n').map((char) => Buffer.from(char)),
    ),
  )
  .map(([at, removed, inserted]) => {
    const change = (text: string) => {
      const bytes = Buffer.from(text);
      const from = at % (bytes.length + 1);
      return Buffer.concat([bytes.subarray(0, from), inserted, bytes.subarray(from + removed)]).toString();
    };
    return Object.assign(change, { [fc.toStringMethod]: () => `${removed} bytes at ${at} become [${[...inserted]}]` });
  });

export const junk = fc.oneof(
  fc.uint8Array({ maxLength: 200 }).map((bytes) => Buffer.from(bytes).toString()),
  fc.string({ unit: "binary" }),
  fc.json(),
);

const NUMBERS = [0, 1, 2, 3, 200, 2 ** 31, 8.64e15 + 1, Number.MAX_SAFE_INTEGER];
const WORDS = ["", "__proto__", "constructor", "\u0000", "run-1", "desk", "pay", "clerk", "read", "write", "suspend"];
const ANYTHING = [null, true, -1, 0.5, 1e300, "text", [], {}, [[]], { $file: {} }];

type Place = { holder: Record<string, unknown>; key: string };

function placesIn(value: unknown): Place[] {
  if (typeof value !== "object" || value === null) return [];
  const holder = value as Record<string, unknown>;
  // A contract's schema has many fields, which Keelson only compares.
  const inside = (key: string) => (key === "properties" ? [] : placesIn(holder[key]));
  return Object.keys(holder).flatMap((key) => [{ holder, key }, ...inside(key)]);
}

const entries = samples.flatMap(({ commits }) => commits.flatMap((text) => JSON.parse(text).entries));
const byKind = [...Map.groupBy(entries, ({ kind }) => kind).values()];
const fields = Map.groupBy([...entries, ...items], ({ kind }) => kind);

export type Edit = { how: string; where: number; which: number; what: number };

export const edit = fc.record({
  how: fc.noBias(
    fc.constantFrom("alike", "alike", "alike", "graft", "anything", "unset", "insert", "insert", "remove", "swap"),
  ),
  where: pick,
  which: pick,
  what: pick,
});

const one = <T>(options: readonly T[], n: number) => options[n % options.length] as T;

/** Changes one field. Most changes keep its type, so that they get past the check of shapes. */
export function editFields(target: { kind?: string }, { how, which, what }: Edit) {
  if (how === "graft") {
    const [key, value] = one(Object.entries(one(fields.get(target.kind) ?? [target], which)), what) ?? ["kind", null];
    Object.assign(target, { [key]: structuredClone(value) });
    return;
  }
  const place = one(placesIn(target), which);
  if (!place) return;
  const { holder, key } = place;
  const old = holder[key];
  if (how === "unset") Array.isArray(holder) ? holder.splice(Number(key), 1) : delete holder[key];
  else if (how === "alike" && typeof old === "number") holder[key] = one(NUMBERS, what);
  else if (how === "alike" && typeof old === "string") holder[key] = one(WORDS, what);
  else if (how === "alike" && typeof old === "boolean") holder[key] = !old;
  else holder[key] = structuredClone(one(ANYTHING, what));
}

/** Edits a journal's entries, then mends its digests and totals as a forger would. */
export function forge(texts: readonly string[], edits: readonly Edit[]) {
  const commits = texts.map((text) => JSON.parse(text));
  for (const each of edits) {
    const { how, where, which, what } = each;
    // The last commit decides what a resume does first.
    const list = where % 3 === 0 ? commits.at(-1).entries : one(commits, where >> 2).entries;
    const at = (where >> 8) % Math.max(1, list.length);
    if (how === "insert") list.splice(what % 2 ? list.length : at, 0, structuredClone(one(one(byKind, which), what)));
    else if (how === "remove") list.splice(at, 1);
    else if (how === "swap") list.push(...list.splice(at, 1));
    else if (list[at]) editFields(list[at], each);
  }

  let [head, run] = [NO_HEAD, undefined];
  const forged = commits.map(({ at, entries, snapshot }) => {
    const before = run?.usage ?? NO_USAGE;
    let usage = {};
    try {
      for (const entry of entries) {
        if (run) apply(run, entry);
        else run = begin(entry);
      }
      usage = JSON.parse(canonical(changedUsage(before, run.usage)));
    } catch {
      // The reader must refuse this commit.
    }
    // The entries stay packed, so edits also reach patches and the digests of shared texts.
    const seq = head.seq + 1;
    const text = canonical({ at, entries, format: FORMAT, prev: head.digest || null, seq, snapshot, usage });
    head = { seq, digest: sha256(text) };
    return text;
  });
  return { commits: forged, head };
}
