import assert from "node:assert/strict";
import type { NewSnapshot, RunRow } from "../../stores/store.ts";
import { type Cases, claimOf, commit, has, item, type Kit, newRun, release } from "./kit.ts";

const ALL = 1_000_000;
const AWKWARD = '{"a":"\\u0000 \\" \\\\ 💥"}\n';

/** Commits once for each entry, with that snapshot if it is one. Its text is `s` and its `seq`. */
async function grow(kit: Kit, from: RunRow, ...snapshots: (Partial<NewSnapshot> | undefined)[]): Promise<RunRow> {
  let row = from;
  for (const fields of snapshots) {
    const snapshot = fields && { text: `s${row.head.seq + 1}`, keepFrom: 0, ...fields };
    row = await kit.apply(commit(row, { snapshot }));
  }
  return row;
}

export const textCases: Cases = {
  async "a page ends with the commit that brings it to its size in bytes"(kit) {
    const commits = ["aa", "éé", "cc", "dd"];
    await kit.add("r", { commits, head: { seq: 4, digest: "d4" } });
    await kit.post("r", "k");
    const page = async (after: number, bytes: number) => (await kit.load("r", after, { bytes })).commits;
    assert.deepEqual(await page(0, 0), ["aa"]);
    assert.deepEqual(await page(0, 2), ["aa"]);
    assert.deepEqual(await page(0, 3), ["aa", "éé"]);
    assert.deepEqual(await page(0, 6), ["aa", "éé"]);
    assert.deepEqual(await page(2, 3), ["cc", "dd"]);
    assert.deepEqual(await page(0, Number.POSITIVE_INFINITY), commits);
    assert.deepEqual(await page(4, ALL), []);
    has(await kit.load("r", 0, { bytes: 1 }), { row: await kit.row("r"), inbox: [item(1, "k")], inboxPosted: 1 });
  },

  async "a page can begin at the latest snapshot at or below a seq"(kit, store) {
    await grow(kit, await kit.add("r"), { text: AWKWARD }, undefined, {}, undefined);
    const from = (snapshot: number, after = 0, bytes = ALL) => kit.load("r", after, { bytes, snapshot });
    has(await from(Number.MAX_SAFE_INTEGER), { snapshot: { seq: 4, text: "s4" }, commits: ["c4", "c5"] });
    has(await from(4, 5), { snapshot: { seq: 4, text: "s4" }, commits: ["c4", "c5"] });
    has(await from(3, 0, 4), { snapshot: { seq: 2, text: AWKWARD }, commits: ["c2", "c3"] });
    has(await from(1, 3), { snapshot: undefined, commits: ["c4", "c5"] });
    has(await kit.load("r", 4, { bytes: ALL }), { snapshot: undefined, commits: ["c5"] });
    assert.equal(await store.load("other", 0, { bytes: ALL, snapshot: 9 }), "missing");
  },

  async "a snapshot drops those below keepFrom, and their pieces of the past stay"(kit, store) {
    const row = await grow(kit, await kit.add("r"), { past: "p2" }, {}, { keepFrom: 3, past: AWKWARD });
    const by = async (snapshot: number) => (await kit.load("r", 0, { bytes: 1, snapshot })).snapshot?.seq;
    assert.deepEqual([await by(2), await by(3), await by(4)], [undefined, 3, 4]);
    const pieces = [
      { seq: 2, text: "p2" },
      { seq: 4, text: AWKWARD },
    ];
    assert.deepEqual(await store.past("r", 0, ALL), pieces);
    assert.deepEqual(await store.past("r", 0, 2), pieces.slice(0, 1));
    assert.deepEqual(await store.past("r", 2, 0), pieces.slice(1));
    assert.deepEqual(await store.past("r", 4, ALL), []);

    const anew = await grow(kit, row, { keepFrom: 9, past: "p5", newPast: true });
    assert.deepEqual([await by(4), await by(5)], [undefined, 5]);
    assert.deepEqual(await store.past("r", 0, ALL), [{ seq: 5, text: "p5" }]);
    await grow(kit, anew, { newPast: true });
    assert.deepEqual(await store.past("r", 0, ALL), []);
  },

  async "a snapshot is stored only with its commit, once, and for its own run"(kit, store) {
    const ids = ["plain", "released", "claiming", "fenced", "unread", "conflict", "bare", "without"];
    const rows = await Promise.all(ids.map((id) => kit.add(id)));
    await kit.post("unread", "k");
    const fields = [
      {},
      { release: release(rows[1] as RunRow).release },
      { writes: [claimOf("one")] },
      { epoch: 9 },
      { guarded: true },
      { writes: [claimOf("two", { count: 9 })] },
      { commit: undefined },
      { snapshot: undefined },
    ];
    const batch = rows.map((row, at) =>
      commit(row, { snapshot: { text: row.id, keepFrom: 0, past: row.id }, ...fields[at] }),
    );
    await store.append(batch);
    await store.append(batch);
    for (const [at, id] of ids.entries()) {
      const kept = at < 3 ? [{ seq: 2, text: id }] : [];
      assert.deepEqual((await kit.load(id, 0, { bytes: ALL, snapshot: 9 })).snapshot, kept[0]);
      assert.deepEqual(await store.past(id, 0, ALL), kept);
    }
  },

  async "an erased or missing run has no past and no keys"(kit, store) {
    await grow(kit, await kit.add("r", { keys: ["k"] }), { past: "p2" });
    await store.erase("r");
    assert.equal(await store.load("r", 0, { bytes: ALL, snapshot: 9 }), "deleted");
    for (const id of ["r", "other"]) {
      assert.deepEqual([await store.past(id, 0, ALL), await store.wasPosted(id, "k")], [[], false]);
    }
  },

  async "a shared text is stored by a new run or an append, replaces a different one, and outlives them"(kit, store) {
    const shared = [{ digest: "x", text: AWKWARD }];
    assert.equal(await store.sharedText("x"), undefined);
    await store.create([newRun("a", { shared }), newRun("b", { shared })]);
    await kit.apply(commit(await kit.row("a"), { shared: [{ digest: "y", text: "why" }] }));
    const again = [
      { digest: "y", text: "other" },
      { digest: "z", text: "" },
    ];
    await store.append([commit(await kit.row("a")), commit(await kit.row("b"), { shared: again })]);
    for (const id of ["a", "b"]) await store.erase(id);
    assert.deepEqual(await Promise.all(["x", "y", "z"].map((digest) => store.sharedText(digest))), [
      AWKWARD,
      "other",
      "",
    ]);
  },

  async "rivals that bring the same shared texts in any order all succeed"(kit) {
    const shared = ["x", "y", "z"].map((digest) => ({ digest, text: digest }));
    await Promise.all([0, 1, 2, 3].map((n) => kit.add(`r${n}`, { shared: n % 2 ? shared : shared.toReversed() })));
  },

  async "a key stays posted after its item is read"(kit, store) {
    const [row] = [await kit.add("r"), await kit.add("other")];
    assert.equal(await store.wasPosted("r", "k"), false);
    await store.post("r", { key: "k\u0000", body: "b", ready: false });
    assert.equal(await store.wasPosted("r", "k\u0000"), true);
    await kit.apply(commit(row, { inboxRead: 1 }));
    const asked = [store.wasPosted("r", "k\u0000"), store.wasPosted("r", "k"), store.wasPosted("other", "k\u0000")];
    assert.deepEqual(await Promise.all(asked), [true, false, false]);
  },

  async "a new run's keys count as posted and read"(kit, store) {
    await kit.add("r", { keys: ["a", "b\u0000", "a"] });
    has(await kit.load("r"), { inbox: [], inboxPosted: 2, inboxRead: 2 });
    assert.deepEqual([await store.wasPosted("r", "b\u0000"), await kit.post("r", "a")], [true, "duplicate"]);
    await kit.post("r", "c");
    has(await kit.load("r"), { inbox: [item(3, "c")] });
  },
};
