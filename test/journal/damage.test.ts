import { ask, createRuntime, defineAgent, memoryStore, verifyExport } from "keelson";
import { scriptedModel } from "keelson/testing";
import { beforeAll, describe, expect, test } from "vitest";
import { canonical, digestOf, sha256 } from "../../src/journal/canonical.ts";
import { FORMAT } from "../../src/journal/commit.ts";
import { ADDED_LIMITS } from "../../src/journal/terms.ts";
import { loadRun } from "../../src/runtime/io/load-run.ts";
import { StoreConnection } from "../../src/runtime/io/store-connection.ts";
import { systemClock } from "../../src/util/clock.ts";
import { calls, tool } from "../runtime/kit.ts";

/** A run that has made one write, and has an approval for the next in its inbox. */
const small = { stored: undefined, exported: "" };

beforeAll(async () => {
  const agent = defineAgent({
    name: "desk",
    model: scriptedModel([calls(["pay", { cents: 5 }]), calls(["pay", { cents: 500 }])]),
    tools: { pay: tool("write", () => "paid €") },
    policy: { version: "1", authorize: ({ call }) => (call.input.cents > 5 ? ask("sure?") : { kind: "allow" }) },
  });
  const store = memoryStore();
  await using runtime = await createRuntime({ agents: [agent], store });
  await runtime.approve("r", (await runtime.run(agent, "task", { id: "r" })).pending[0].id);
  small.stored = await store.load("r");
  small.exported = await runtime.export("r");
});

async function errorIn(changes) {
  const stored = { ...small.stored, ...changes };
  const store = { ...memoryStore(), load: async (_, after) => ({ ...stored, commits: stored.commits.slice(after) }) };
  return (await loadRun(new StoreConnection(store, systemClock, () => {}, 1_000).of(null), "r")).error;
}

/** A change that raises a record's format number cannot be told from a later release's work. Either way, nothing runs. */
function codeFor(variant) {
  const raised = [...variant.matchAll(/"format":(\d+)[,}]/g)].some(([, format]) => format > FORMAT);
  return raised ? "FORMAT_UNKNOWN" : "JOURNAL_DAMAGED";
}

/** The variants that are not refused with the right code. */
async function missedAmong(variants, changesFor) {
  const missed = [];
  for (const variant of variants)
    if ((await errorIn(changesFor(variant)))?.code !== codeFor(variant)) missed.push(variant);
  return missed;
}

/** The text with each byte changed in turn. The bit that changes moves along, so that all eight are tried. */
function* changedBytes(text: string) {
  const bytes = Buffer.from(text);
  for (const [at, byte] of bytes.entries()) yield Buffer.from(bytes.with(at, byte ^ (1 << (at % 8)))).toString();
}

function* truncations(text: string) {
  for (let length = 0; length < text.length; length++) yield text.slice(0, length);
}

test("the journal that is damaged below is whole to begin with", async () => {
  expect([await errorIn({}), verifyExport(small.exported).ok]).toEqual([undefined, true]);
  expect([small.stored.commits.length, small.stored.inbox.length]).toEqual([6, 1]);
});

describe.each([
  ["changed byte", changedBytes],
  ["truncation", truncations],
])("every %s is detected", (_, variantsOf) => {
  test("in a stored commit", async () => {
    const { commits } = small.stored;
    for (const [at, text] of commits.entries()) {
      expect(await missedAmong(variantsOf(text), (each) => ({ commits: commits.with(at, each) }))).toEqual([]);
    }
  });

  test("in an inbox item", async () => {
    const [item] = small.stored.inbox;
    expect(await missedAmong(variantsOf(item.body), (body) => ({ inbox: [{ ...item, body }] }))).toEqual([]);
  });

  test("in an export", () => {
    expect(
      [...variantsOf(small.exported.trimEnd())].filter(
        (each) => verifyExport(each).problems[0]?.reason.code !== codeFor(each),
      ),
    ).toEqual([]);
  });
});

test("every lost, repeated or swapped commit is detected, and a lost tail or inbox item", async () => {
  const { commits } = small.stored;
  const variants = commits.flatMap((text, at) => [
    commits.slice(0, at),
    commits.toSpliced(at, 1),
    commits.toSpliced(at, 0, text),
    commits.with(at, commits.at(at - 1)).with(at - 1, text),
  ]);
  for (const variant of variants) expect((await errorIn({ commits: variant }))?.code).toBe("JOURNAL_DAMAGED");
  expect((await errorIn({ inbox: [] }))?.message).toContain("Inbox item 1 is damaged: it is missing");
});

test("a chain that is filed under another run is refused", async () => {
  expect((await errorIn({ row: { ...small.stored.row, id: "other" } }))?.message).toContain("belongs to another run");
});

test("a row that says that a live run has ended is damage, so that nothing prunes the run", async () => {
  expect((await errorIn({ row: { ...small.stored.row, status: "completed" } }))?.message).toContain(
    "it says completed",
  );
});

describe.each([
  ["a new object", (record) => ({ ...record, added: { format: 1 } })],
  ["a new key", (record) => ({ ...record, added: 1 })],
])("%s is too new only where the digests confirm it", (_, change) => {
  test("in a commit", async () => {
    const { commits, row } = small.stored;
    const changed = (at) => commits.with(at, canonical(change(JSON.parse(commits[at]))));
    for (const at of commits.keys()) expect((await errorIn({ commits: changed(at) })).code).toBe("JOURNAL_DAMAGED");
    const last = changed(commits.length - 1);
    const head = { ...row.head, digest: sha256(last.at(-1)) };
    expect((await errorIn({ commits: last, row: { ...row, head } })).code).toBe("FORMAT_UNKNOWN");
  });

  test("in an inbox item", async () => {
    const [item] = small.stored.inbox;
    const { digest, ...sealed } = change(JSON.parse(item.body));
    const codeWith = async (digest) =>
      (await errorIn({ inbox: [{ ...item, body: canonical({ ...sealed, digest }) }] })).code;
    expect([await codeWith(digest), await codeWith(digestOf(["r", sealed]))]).toEqual([
      "JOURNAL_DAMAGED",
      "FORMAT_UNKNOWN",
    ]);
  });

  test("in an export's last line", () => {
    const lines = small.exported.trimEnd().split("\n");
    const { seal, ...sealed } = change(JSON.parse(lines.at(-1)));
    const codeWith = (seal) =>
      verifyExport(lines.with(-1, canonical({ ...sealed, seal })).join("\n")).problems[0].reason.code;
    expect([codeWith(seal), codeWith(digestOf(sealed).slice(0, 16))]).toEqual(["JOURNAL_DAMAGED", "FORMAT_UNKNOWN"]);
  });
});

describe("a chain whose digests are all right is still refused", () => {
  /** The error in the chain once it has been edited, and its digests made again. */
  function errorAfter(edit) {
    const commits = small.stored.commits.map((text) => JSON.parse(text));
    const commitWith = (kind) => commits.find(({ entries }) => entries.some((entry) => entry.kind === kind));
    const entry = (kind) => commitWith(kind).entries.find((each) => each.kind === kind);
    edit({ commits, commitWith, entry });
    let digest = null;
    const texts = commits.map((commit) => {
      const text = canonical({ ...commit, prev: digest });
      digest = sha256(text);
      return text;
    });
    return errorIn({ commits: texts, row: { ...small.stored.row, head: { seq: texts.length, digest } } });
  }
  const set = Object.assign;

  test("unless nothing was edited", async () => {
    expect(await errorAfter(() => {})).toBeUndefined();
  });

  const ADDITIONS = [
    ["an unknown key in a commit", ({ commits }) => set(commits[2], { note: 1 }), "note is an unknown key"],
    ["an unknown key in an entry", ({ entry }) => set(entry("intent"), { note: 1 }), "note is an unknown key"],
    ["an unknown kind", ({ entry }) => set(entry("intent"), { kind: "constructor" }), "kind is unknown"],
    ["an unknown limit", ({ entry }) => set(entry("started").limits, { pauseMs: 1 }), "pauseMs is an unknown key"],
    ["an unknown choice", ({ entry }) => set(entry("intent"), { effect: "undo" }), "effect is not one of"],
  ];

  test.each(ADDITIONS)("as damaged for %s in format 1, which is frozen", async (_, edit, problem) => {
    const error = await errorAfter((chain) => {
      for (const commit of chain.commits) commit.format = 1;
      // What format 2 added to this run would be refused before the edit is.
      for (const limit of Object.keys(ADDED_LIMITS)) delete chain.entry("started").limits[limit];
      for (const key of ["identity", "count"]) delete chain.entry("intent")[key];
      edit(chain);
    });
    expect(error).toMatchObject({ code: "JOURNAL_DAMAGED", message: expect.stringContaining(problem) });
  });

  test.each(ADDITIONS)("as too new for %s in today's format", async (_, edit, problem) => {
    expect(await errorAfter(edit)).toMatchObject({ code: "FORMAT_UNKNOWN", message: expect.stringContaining(problem) });
  });

  test.each([
    ["a kind that is not text", ({ entry }) => set(entry("intent"), { kind: 1 }), "kind is unknown"],
    ["format 0", ({ commits }) => set(commits[1], { format: 0 }), "names no format"],
    ["a missing key", ({ entry }) => delete entry("intent").grant, "grant is missing"],
    ["a fraction for a count", ({ entry }) => set(entry("observed"), { bytes: 1.5 }), "bytes is not a count"],
    ["a negative count", ({ entry }) => set(entry("observed"), { bytes: -1 }), "bytes is not a count"],
    ["an unsafe integer", ({ commits }) => set(commits[1], { at: 2 ** 53 }), "at is not a count"],
    ["a gap in the sequence", ({ commits }) => set(commits[1], { seq: 3 }), "commit 3 stands in its place"],
    ["an empty commit", ({ commits }) => set(commits[1], { entries: [] }), "holds no entry"],
    ["a refund of bytes", ({ commits }) => set(commits.at(-1).usage, { resultBytes: 0 }), "resultBytes charge is 0"],
    ["a refund of fuel", ({ commits }) => set(commits.at(-1).usage, { fuel: 1 }), "fuel charge is 1"],
    [
      "a call that was not charged",
      ({ commitWith }) => delete commitWith("intent").usage.toolCalls,
      "toolCalls charge",
    ],
    ["no identity", ({ commits }) => set(commits[0], { entries: [{ kind: "woke" }] }), "begins with its identity"],
    ["a second identity", ({ commits, entry }) => commits[1].entries.push(entry("started")), "starts once"],
    ["an Intent for other input", ({ entry }) => set(entry("intent"), { input: { cents: 9 } }), "the proposed call"],
    ["an Intent for another tool", ({ entry }) => set(entry("intent"), { tool: "wire" }), "the proposed call"],
    ["an Intent for another effect", ({ entry }) => set(entry("intent"), { effect: "read" }), "the proposed call"],
    [
      "a write sent twice",
      ({ commitWith, entry }) => commitWith("intent").entries.push(entry("intent")),
      "not dispatched again",
    ],
    [
      "an observation with no Intent",
      ({ commitWith, entry }) => commitWith("intent").entries.splice(-1, 1, entry("observed")),
      "follows its Intent",
    ],
    [
      "a Transition after a failed observation",
      ({ entry }) => set(entry("observed"), { output: undefined, failure: { code: "X", message: "" } }),
      "reduce follows",
    ],
    [
      "an entry after the end",
      ({ entry }) => set(entry("transition"), { next: "complete" }),
      "nothing follows the end",
    ],
  ])("for %s", async (_, edit, problem) => {
    expect(await errorAfter(edit)).toMatchObject({
      code: "JOURNAL_DAMAGED",
      message: expect.stringContaining(problem),
    });
  });

  test("for a format that this release does not know", async () => {
    expect((await errorAfter(({ commits }) => set(commits[3], { format: FORMAT + 1, novelty: 1 })))?.code).toBe(
      "FORMAT_UNKNOWN",
    );
  });
});
