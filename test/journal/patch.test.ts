import * as fc from "fast-check";
import { expect, test } from "vitest";
import { canonical, parseCanonical } from "../../src/journal/canonical.ts";
import { applyPatch, patchOf } from "../../src/journal/patch.ts";
import { isObject, type Json, type JsonObject, MAX_DEPTH } from "../../src/util/json.ts";

const SEEDED = { seed: 15, numRuns: 1000 };
const stored = (value: unknown) => parseCanonical(canonical(value)) as Json;
const isFrozen = (value: Json): boolean =>
  typeof value !== "object" || value === null || (Object.isFrozen(value) && Object.values(value).every(isFrozen));

/** Checks the trip through stored text, and gives the patch's size. */
function roundTrip(from: unknown, to: unknown): number {
  const patch = stored(patchOf(stored(from), stored(to)));
  const result = applyPatch(stored(from), patch) as Json;
  expect(JSON.stringify(result)).toBe(JSON.stringify(stored(to)));
  expect(isFrozen(result)).toBe(true);
  return canonical(patch).length;
}

// Few choices, so that two values have much in common. The three emoji share halves of their surrogate pairs.
const key = fc.constantFrom("__proto__", "constructor", "toJSON", "", "9", "10", "a", "add");
const text = fc.string({ unit: fc.constantFrom("a", "b".repeat(16), "\u{1f600}", "\u{1f601}", "\u{1fa00}") });
const { json } = fc.letrec((tie) => ({
  json: fc.oneof(
    { maxDepth: 3 },
    fc.oneof(fc.constantFrom(null, true, 0, 1, "1"), text),
    fc.array(tie("json"), { maxLength: 5 }),
    fc.array(fc.tuple(key, tie("json")), { maxLength: 5 }).map(Object.fromEntries),
  ),
}));

test.each([
  ["values", json],
  ["strings", text],
  ["arrays", fc.array(fc.constantFrom<Json>(0, 1, [0], { a: 1 }))],
] as const)("a patch between any two %s gives what parsing would", async (_, values: fc.Arbitrary<unknown>) => {
  await fc.assert(
    fc.property(values, values, (from, to) => void roundTrip(from, to)),
    SEEDED,
  );
});

test("a damaged patch, or one for another value, gives undefined or a sound value", async () => {
  const swap = (value: Json, pick: () => boolean, other: Json): Json =>
    pick() ? other : Array.isArray(value) ? value.map((item) => swap(item, pick, other)) : value;
  await fc.assert(
    fc.property(json, json, json, fc.nat(12), (from, to, other, nth) => {
      let seen = 0;
      const patch = patchOf(stored(from), stored(to));
      const damaged = swap(patch, () => seen++ === nth, other as Json);
      for (const result of [applyPatch(stored(from), damaged), applyPatch(stored(other), patch)]) {
        if (result === undefined) continue;
        expect(JSON.stringify(result)).toBe(JSON.stringify(stored(result)));
        expect(isFrozen(result)).toBe(true);
      }
    }),
    SEEDED,
  );
});

const nested = (depth: number, leaf: Json): Json =>
  Array.from({ length: depth }).reduce<Json>((inner, _, level) => (level % 2 ? [inner] : { a: inner }), leaf);

test.each<[string, Json, Json]>([
  ["a range used twice", [1], JSON.parse('[["array",[0,1],[0,1]]]')],
  ["a range past the end", [1], [["array", [0, 1e15]]]],
  ["half a surrogate pair", "\u{1f600}", [["string", [0, 1]]]],
  ["a missing edit", [1], [["array", 0]]],
  ["a spare edit", 1, [["value", 2], []]],
  ["removing an inherited key", {}, [["object", ["constructor"], []]]],
  ["a value that nests too deeply", 1, [["value", nested(50_000, 1)]]],
])("%s is refused", (_, from, patch) => expect(applyPatch(from, patch)).toBeUndefined());

const notes = Array.from({ length: 200 }, (_, id) => ({ id, text: `note ${id} `.repeat(20) }));
const log = notes.map((note) => note.text).join("\u{1f600}");
const beats = notes.map(({ id }) => (id % 7) % 3);

test.each<[string, Json, Json]>([
  ["a changed field", { notes, n: 1 }, { notes, n: 2 }],
  ["a removed field", { notes, log }, { notes }],
  ["an array that grows at its end", notes, [...notes, 1]],
  ["an array that grows at its start", notes, [1, ...notes]],
  ["an array that grows at both ends", notes, [1, ...notes, 2]],
  ["a string that grows at its end", log, `${log}.`],
  ["a string that grows at both ends", log, `n${log} `],
  ["edited items", notes, notes.map((note) => (note.id % 150 === 3 ? { ...note, id: -1 } : note))],
  ["a removed item", notes, notes.toSpliced(90, 1)],
  ["a sliding window", notes, [...notes.slice(2), 1, 2]],
  ["a sliding window under a heading", [log, ...notes], [log, ...notes.slice(1), 1]],
  ["a sliding window, newest first", notes, [1, ...notes.slice(0, -1)]],
  ["a sliding window of repeats", beats, [...beats.slice(1), 9]],
  ["a sliding window of text", log, `${log.slice(50)}more`],
])("the patch for %s is small", (_, from, to) => {
  expect(roundTrip({ deep: [from], log }, { deep: [to], log })).toBeLessThan(200);
});

test("unchanged parts are shared", () => {
  const from = stored({ kept: notes, grown: notes }) as JsonObject;
  const to = applyPatch(from, patchOf(from, stored({ kept: notes, grown: [...notes, 1] })));
  expect(isObject(to) && to.kept).toBe(from.kept);
  expect(((to as JsonObject).grown as Json[])[7]).toBe((from.grown as Json[])[7]);
});

test("the deepest state has a patch that can be stored", () => {
  roundTrip(nested(MAX_DEPTH, 1), nested(MAX_DEPTH, 2));
  roundTrip([], nested(MAX_DEPTH, 2));
});
