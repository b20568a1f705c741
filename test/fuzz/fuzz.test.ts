import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { verifyExport } from "../../src/index.ts";
import { entry } from "../../src/journal/entry.ts";
import { item as anyItem, sealItem } from "../../src/journal/inbox.ts";
import { spawnScript } from "../support/processes.ts";
import { items, type Sample, samples, settings, sharedBy, showing } from "./corpus.ts";
import {
  coded,
  exercise,
  exerciseForged,
  exportOf,
  headOf,
  onBench,
  type Prefix,
  plant,
  plantWithSnapshots,
} from "./exercise.ts";
import { edit, editFields, forge, forgeSnapshots, junk, prefix, prefixWith, scribble } from "./mutations.ts";

const timeout = 120_000 * Math.max(1, settings.scale);
const garble = fc.oneof(
  scribble,
  junk.map((text) => () => text),
);
const edits = fc.array(edit, { minLength: 1, maxLength: 3 });
const itemsByKind = Map.groupBy(items, ({ kind }) => kind);
const item = fc
  .tuple(fc.noBias(fc.constantFrom(...itemsByKind.keys())), fc.nat())
  .map(([kind, at]) => structuredClone(itemsByKind.get(kind)[at % itemsByKind.get(kind).length]));

/** Gives the share of the cases that were read as valid. */
async function fuzz<T extends [unknown, ...unknown[]]>(
  cases: number,
  arbitraries: { [K in keyof T]: fc.Arbitrary<T[K]> },
  attempt: (...input: T) => Promise<boolean>,
) {
  const numRuns = Math.ceil(cases * settings.scale);
  let valid = 0;
  const property = fc.asyncProperty(fc.tuple<T>(...arbitraries), async (input) => {
    valid += Number(await attempt(...input));
  });
  // A case that waits for nothing makes no calls to count, so only this names it.
  await fc.assert(property, { seed: settings.seed, numRuns, timeout: 60_000 });
  return valid / numRuns;
}

describe("the corpus", () => {
  test("has every kind of entry and of inbox item", () => {
    const fields = ["a patch", "a shared text", "a tenant", "a fork", "a quota", "an independent child", "a concern"];
    const wanted = [...entry.kinds, ...fields, "a snapshot", "a piece of the past"];
    expect(
      wanted.filter((feature) => !showing.has(feature)),
      "Add a story to stories.ts",
    ).toEqual([]);
    expect(
      anyItem.kinds.filter((kind) => !itemsByKind.has(kind)),
      "Add a story to stories.ts",
    ).toEqual([]);
  });

  test("comes through a forgery with no edits as it was, so a refusal is the edit's doing", () => {
    for (const { commits } of samples) expect(forge(commits, []).commits).toEqual(commits);
  });
});

describe("the journal reader", { timeout }, () => {
  test("quarantines a run in which any bytes have changed", async () => {
    await fuzz(100, [prefix, fc.nat(), garble], ({ sample, commits }, which, change) =>
      onBench({ sample, commits }, async (bench) => {
        const changed = commits.map((text, at) => (at === which % commits.length ? change(text) : text));
        await plant(bench.store, commits[0], changed, headOf(commits));
        const valid = await exercise(bench, sample.id);
        expect(valid).toBe(changed.every((text, at) => text === commits[at]));
        return valid;
      }),
    );
  });

  test("refuses a forged chain, or reads it as a run that can be shown, resumed and answered", async () => {
    const valid = await fuzz(300, [prefix, edits], ({ sample, commits }, changes) =>
      onBench({ sample, commits }, async (bench) => {
        await plant(bench.store, commits[0], forge(commits, changes).commits);
        return exercise(bench, sample.id);
      }),
    );
    expect(valid).toBeGreaterThan(0.15);
    expect(valid).toBeLessThan(0.85);
  });
});

describe("what is kept beside a journal", { timeout }, () => {
  /** What is read of the run, and what comes of all that can be done to it. Undefined if `verify` objects. */
  const readWith = (run: Prefix, commits: readonly string[], snapshots: Sample["snapshots"]) =>
    onBench(run, async (bench) => {
      const { id, address } = run.sample;
      await plantWithSnapshots(bench.store, address, commits, snapshots);
      if (!(await bench.runtime.verify(id)).ok) return exerciseForged(bench, id);
      const views = [await bench.runtime.get(id), await bench.runtime.checkpoint(id)];
      expect(await exercise(bench, id)).toBe(true);
      return [...views, await bench.runtime.messages(id)];
    });

  test("every snapshot in the corpus verifies", async () => {
    for (const sample of samples) {
      const { id, address, commits, snapshots } = sample;
      const lengths = commits.keys().filter((at) => snapshots[at] && (at % 4 === 0 || settings.scale > 1));
      for (const length of lengths.map((at) => at + 1)) {
        const run = { sample, commits: commits.slice(0, length) };
        await onBench(run, async ({ store, runtime }) => {
          await plantWithSnapshots(store, address, run.commits, snapshots);
          expect((await runtime.verify(id)).problems).toEqual([]);
        });
      }
    }
  });

  const PARTS = [
    ["a snapshot", "text"],
    ["a piece of the past", "past"],
  ] as const;

  test.each(PARTS)("changed bytes in %s change nothing that is read or done", async (feature, part) => {
    await fuzz(20, [prefixWith(feature), garble], async (run, change) => {
      const changed = run.sample.snapshots.map((each) =>
        each?.[part] ? { ...each, [part]: change(each[part]) } : each,
      );
      expect(await readWith(run, run.commits, changed)).toEqual(await readWith(run, run.commits, []));
      return true;
    });
  });

  test.each(PARTS)("verify objects to %s that is forged, unless that changes nothing", async (feature, part) => {
    const runs = (part === "past" ? prefixWith(feature) : prefix).filter(({ sample, commits }) =>
      sample.snapshots.slice(0, commits.length).some(Boolean),
    );
    const harmless = await fuzz(part === "past" ? 30 : 100, [runs, edits], async (run, changes) => {
      const { commits, snapshots } = forgeSnapshots(run.sample, run.commits.length, part, changes);
      const read = await readWith(run, commits, snapshots);
      if (read) expect(read).toEqual(await readWith(run, commits, []));
      return read !== undefined;
    });
    expect(harmless).toBeLessThan(0.5);
  });

  test("verify finds changed bytes in a shared text", async () => {
    await fuzz(20, [prefixWith("a shared text"), garble], ({ sample, commits }, change) =>
      onBench({ sample, commits }, async (bench) => {
        const shared = sharedBy(commits);
        const changed = shared.map(({ digest, text }) => ({ digest, text: change(text) }));
        await plant(bench.store, commits[0], commits, undefined, changed);
        const { ok } = await bench.runtime.verify(sample.id);
        expect(ok).toBe(changed.every(({ text }, at) => text === shared[at].text));
        return ok;
      }),
    );
  });
});

describe("the inbox", { timeout }, () => {
  const withItem = ({ sample, commits }, body: string) =>
    onBench({ sample, commits }, async (bench) => {
      await plant(bench.store, commits[0], commits);
      await bench.store.post(sample.address, { key: "fuzz", body, ready: true });
      return exercise(bench, sample.id);
    });

  test("quarantines a run whose item has any bytes changed", async () => {
    await fuzz(50, [prefix, item, garble], async (run, posted, change) => {
      const body = sealItem(run.sample.address, "fuzz", posted);
      const valid = await withItem(run, change(body));
      expect(valid).toBe(change(body) === body);
      return valid;
    });
  });

  test("refuses a forged item, or takes it in", async () => {
    const valid = await fuzz(120, [prefix, item, fc.array(edit, { maxLength: 2 })], (run, posted, changes) => {
      const forged = structuredClone(posted);
      for (const change of changes) editFields(forged, change);
      return withItem(run, sealItem(run.sample.address, "fuzz", forged));
    });
    expect(valid).toBeGreaterThan(0.15);
    expect(valid).toBeLessThan(0.85);
  });
});

describe("import", { timeout }, () => {
  const importing = ({ sample, commits }, text: string, afterwards: (exported: string) => void = () => {}) =>
    onBench({ sample, commits }, async (bench) => {
      const { value: runs, code } = await coded(bench.runtime.import(text));
      if (!verifyExport(text).ok) expect(code).toMatch(/^(JOURNAL_DAMAGED|FORMAT_UNKNOWN|INVALID_ARGUMENT)$/);
      if (!runs) expect((await bench.runtime.list()).runs).toEqual([]);
      for (const { id } of runs ?? []) {
        afterwards(await bench.runtime.export(id));
        expect(await exercise(bench, id)).toBe(true);
      }
      return runs !== undefined;
    });

  test("stores nothing from changed bytes, unless only the space between lines has changed", async () => {
    await fuzz(150, [prefix, garble], (run, change) =>
      importing(run, change(exportOf(run.commits)), (exported) =>
        expect(exported.split("\n").filter((line) => line.startsWith('{"at":'))).toEqual(run.commits),
      ),
    );
  });

  test("stores nothing from a forged export, or a run that can be shown, resumed and answered", async () => {
    const valid = await fuzz(100, [prefix, edits], (run, changes) =>
      importing(run, exportOf(forge(run.commits, changes).commits)),
    );
    expect(valid).toBeGreaterThan(0.15);
    expect(valid).toBeLessThan(0.85);
  });
});

test("input that is built to be costly is dealt with in a 256 MB heap", { timeout }, async () => {
  const env = { NODE_OPTIONS: "--max-old-space-size=256" };
  const { code, stdout, stderr } = await spawnScript(new URL("costly.ts", import.meta.url), [], { env }).ended;
  expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
  expect(JSON.parse(stdout)).toEqual({
    "a million open brackets": "JOURNAL_DAMAGED",
    "a million levels": "JOURNAL_DAMAGED",
    "a number of a million digits": "JOURNAL_DAMAGED",
    "200,000 keys out of order": "JOURNAL_DAMAGED",
    "four million blank lines": "JOURNAL_DAMAGED",
    "a count of 2^53 - 1": "ready",
    "50,000 messages in one commit": "ready",
    "20,000 calls in one turn, each denied": expect.stringMatching(/^(ready|JOURNAL_DAMAGED)$/),
    "20,000 requests for one approval": "waiting",
  });
});
