// Forged journals that the fuzzer found.
import { expect, test } from "vitest";
import { canonical, sha256 } from "../../src/journal/canonical.ts";
import { samples } from "./corpus.ts";
import { exercise, exportOf, onBench, plant, plantWithSnapshots } from "./exercise.ts";
import { forge } from "./mutations.ts";

const MOST = Number.MAX_SAFE_INTEGER;

test.each([
  [
    "a token count that the next charge would take past 2^53",
    () => [
      { kind: "unanswered", reason: { code: "", message: "" }, tokens: MOST, usd: 0 },
      { kind: "request", now: 1, tokens: 1 },
    ],
  ],
  [
    "a deadline that no Date can hold",
    (entries) => entries.map((entry) => (entry.kind === "intent" ? { ...entry, deadline: MOST } : entry)),
  ],
])("a run with %s can be shown, resumed and answered", async (_, change) => {
  const paying = (text: string) => /"kind":"proposal".*"kind":"intent"[^}]*"tool":"pay"/.test(text);
  const sample = samples.find(({ commits }) => commits.some(paying));
  const at = sample.commits.findIndex(paying);
  const last = JSON.parse(sample.commits[at]);
  const { commits } = forge(
    [...sample.commits.slice(0, at), JSON.stringify({ ...last, entries: change(last.entries) })],
    [],
  );

  const valid = await onBench({ sample, commits }, async (bench) => {
    await plant(bench.store, sample.commits[0], commits);
    return exercise(bench, sample.id);
  });
  expect(valid).toBe(true);
});

test("an import that would make a run its own ancestor is refused", async () => {
  const [sample] = samples;
  const first = JSON.parse(sample.commits[0]);
  const childOf = (id: string, parent: string) => {
    const entries = [{ ...first.entries[0], id, parent: { id: parent, depth: 1 } }];
    return exportOf(forge([JSON.stringify({ ...first, entries })], []).commits);
  };
  await onBench({ sample, commits: sample.commits.slice(0, 1) }, async ({ runtime }) => {
    await expect(runtime.import(childOf("a", "a"))).rejects.toThrow("its own ancestor");
    await expect(runtime.import(childOf("a", "b") + childOf("b", "a"))).rejects.toThrow("its own ancestor");
    await runtime.import(childOf("a", "b"));
    await expect(runtime.import(childOf("b", "a"))).rejects.toThrow("its own ancestor");
  });
});

test.each([0, MOST])("a run whose stages have %d ms can be shown, resumed and answered", async (stageMs) => {
  const sample = samples.find(({ id }) => id === "edits");
  const first = JSON.parse(sample.commits[0]);
  first.entries[0].limits.stageMs = stageMs;
  const { commits } = forge([JSON.stringify(first)], []);
  const valid = await onBench({ sample, commits }, async (bench) => {
    await plant(bench.store, sample.commits[0], commits);
    return exercise(bench, sample.id);
  });
  expect(valid).toBe(true);
});

test("verify objects to a snapshot that sends a wake to a later commit", async () => {
  const sample = samples.find(({ snapshots }) => snapshots[1]);
  const text = JSON.stringify({ ...JSON.parse(sample.snapshots[1].text), wakeFrom: 3 });
  const second = JSON.parse(sample.commits[1]);
  const vouching = canonical({ ...second, snapshot: { ...second.snapshot, digest: sha256(text) } });
  const commits = [sample.commits[0], vouching];
  const { problems } = await onBench({ sample, commits }, async ({ store, runtime }) => {
    await plantWithSnapshots(store, sample.address, commits, [undefined, { ...sample.snapshots[1], text }]);
    return runtime.verify(sample.id);
  });
  expect(problems).toMatchObject([{ reason: { message: expect.stringContaining("later commit") } }]);
});
