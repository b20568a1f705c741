import * as fc from "fast-check";
import { NO_USAGE } from "../../src/core/state/budget.ts";
import { apply, begin } from "../../src/core/state/fold.ts";
import { NO_PAST, withPiece } from "../../src/core/state/snapshot.ts";
import { canonical, sha256 } from "../../src/journal/canonical.ts";
import { changedUsage, FORMAT, NO_HEAD } from "../../src/journal/commit.ts";
import { unpackRevision, unpackState } from "../../src/journal/packing.ts";
import { items, type Sample, samples, sharedText, showing } from "./corpus.ts";

const pick = fc.noBias(fc.nat(1_000_000));
const one = <T>(options: readonly T[], n: number) => options[n % options.length] as T;

/** A real journal, as it stood at or soon after a commit with one of these features. Each is as likely as another. */
export const prefixWith = (...features: string[]) =>
  fc.tuple(pick, pick, fc.noBias(fc.constantFrom(0, 0, 1, 3))).map(([feature, which, more]) => {
    const { sample, length } = one(showing.get(one(features, feature)), which);
    const commits = sample.commits.slice(0, length + more);
    const name = `sample ${samples.indexOf(sample)} (${sample.id}) to commit ${commits.length}`;
    return { sample, commits, [fc.toStringMethod]: () => name };
  });

export const prefix = prefixWith(...showing.keys());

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
      for (const packed of entries) {
        const entry = unpackState(unpackRevision(packed, sharedText), run?.state);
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

/**
 * Edits the latest snapshot, the one that a wake begins at, or the latest piece of the past. Then it mends every digest that covers it: the past's in the snapshots, each
 * snapshot's in its commit, and the chain.
 */
export function forgeSnapshots(sample: Sample, length: number, part: "text" | "past", edits: readonly Edit[]) {
  const snapshots = structuredClone(sample.snapshots.slice(0, length));
  const latest = snapshots.findLast((each) => each?.[part]);
  const older = part === "text" && edits[0].where % 4 === 0 && snapshots[latest.keepFrom - 1];
  const target = older || latest;
  const value = JSON.parse(target[part]);
  for (const each of edits) editFields(value, each);
  target[part] = JSON.stringify(value);

  let past = NO_PAST;
  const commits = snapshots.map((snapshot, at) => {
    const commit = JSON.parse(sample.commits[at]);
    if (!snapshot) return commit;
    if (snapshot.newPast) past = NO_PAST;
    if (snapshot.past) past = withPiece(past, snapshot.past, JSON.parse(snapshot.past).length);
    if (part === "past") snapshot.text = JSON.stringify({ ...JSON.parse(snapshot.text), past });
    return { ...commit, snapshot: { ...commit.snapshot, digest: sha256(snapshot.text) } };
  });
  return {
    commits: forge(
      commits.map((commit) => canonical(commit)),
      [],
    ).commits,
    snapshots,
  };
}
