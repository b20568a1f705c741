import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { verifyExport } from "../../src/index.ts";
import { sealItem } from "../../src/journal/inbox.ts";
import { spawnScript } from "../support/processes.ts";
import { agentFor, items, settings, sharedBy } from "./corpus.ts";
import { coded, exercise, exportOf, headOf, onBench, plant, plantWithSnapshots } from "./exercise.ts";
import { edit, editFields, forge, junk, prefix, scribble } from "./mutations.ts";

const timeout = 120_000 * settings.scale;
const garble = fc.oneof(
  scribble,
  junk.map((text) => () => text),
);
const edits = fc.array(edit, { minLength: 1, maxLength: 3 });
const item = fc.nat(items.length - 1).map((at) => structuredClone(items[at]));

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
  await fc.assert(property, { seed: settings.seed, numRuns });
  return valid / numRuns;
}

describe("the journal reader", { timeout }, () => {
  test("quarantines a run in which any bytes have changed", async () => {
    await fuzz(150, [prefix, fc.nat(), garble], ({ sample, commits }, which, change) =>
      onBench(agentFor(sample, commits.length), async (bench) => {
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
      onBench(agentFor(sample, commits.length), async (bench) => {
        await plant(bench.store, commits[0], forge(commits, changes).commits);
        return exercise(bench, sample.id);
      }),
    );
    expect(valid).toBeGreaterThan(0.15);
    expect(valid).toBeLessThan(0.85);
  });
});

describe("what is kept beside a journal", { timeout }, () => {
  test("changed bytes in snapshots or the past change nothing that is read", async () => {
    const taken = await fuzz(
      60,
      [prefix, garble, fc.constantFrom("text", "past")],
      async ({ sample, commits }, change, part) => {
        const read = (snapshots: typeof sample.snapshots) =>
          onBench(agentFor(sample, commits.length), async (bench) => {
            await plantWithSnapshots(bench.store, sample.id, commits, snapshots);
            const views = [await bench.runtime.get(sample.id), await bench.runtime.checkpoint(sample.id)];
            expect(await exercise(bench, sample.id)).toBe(true);
            return views;
          });
        const changed = sample.snapshots.map((each) => (each?.[part] ? { ...each, [part]: change(each[part]) } : each));
        expect(await read(changed)).toEqual(await read([]));
        return changed.slice(0, commits.length).some(Boolean);
      },
    );
    expect(taken).toBeGreaterThan(0.3);
  });

  test("verify finds changed bytes in a shared text", async () => {
    await fuzz(30, [prefix, garble], ({ sample, commits }, change) =>
      onBench(agentFor(sample, commits.length), async (bench) => {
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
    onBench(agentFor(sample, commits.length), async (bench) => {
      await plant(bench.store, commits[0], commits);
      await bench.store.post(sample.id, { key: "fuzz", body, ready: true });
      return exercise(bench, sample.id);
    });

  test("quarantines a run whose item has any bytes changed", async () => {
    await fuzz(100, [prefix, item, garble], async (run, posted, change) => {
      const body = sealItem(run.sample.id, "fuzz", posted);
      const valid = await withItem(run, change(body));
      expect(valid).toBe(change(body) === body);
      return valid;
    });
  });

  test("refuses a forged item, or takes it in", async () => {
    const valid = await fuzz(120, [prefix, item, fc.array(edit, { maxLength: 2 })], (run, posted, changes) => {
      const forged = structuredClone(posted);
      for (const change of changes) editFields(forged, change);
      return withItem(run, sealItem(run.sample.id, "fuzz", forged));
    });
    expect(valid).toBeGreaterThan(0.15);
    expect(valid).toBeLessThan(0.85);
  });
});

describe("import", { timeout }, () => {
  const importing = ({ sample, commits }, text: string, afterwards: (exported: string) => void = () => {}) =>
    onBench(agentFor(sample, commits.length), async (bench) => {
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
    await fuzz(300, [prefix, garble], (run, change) =>
      importing(run, change(exportOf(run.commits)), (exported) =>
        expect(exported.split("\n").filter((line) => line.startsWith('{"at":'))).toEqual(run.commits),
      ),
    );
  });

  test("stores nothing from a forged export, or a run that can be shown, resumed and answered", async () => {
    const valid = await fuzz(150, [prefix, edits], (run, changes) =>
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
