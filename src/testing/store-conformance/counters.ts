import assert from "node:assert/strict";
import type { Counter, CounterChange, Store } from "../../stores/store.ts";
import { allOf, type Cases, CONFLICT, claimOf, commit, HOUR, release } from "./kit.ts";

const add = (amount: number, max?: number, counter = "c"): CounterChange => ({ kind: "add", counter, amount, max });
const permit = (name: string, until: number, max?: number, counter = "c"): CounterChange => ({
  kind: "permit",
  counter,
  permit: name,
  until,
  max,
});
const read = async (store: Store, name = "c"): Promise<Counter> =>
  (await store.counters([name])).counters[0] as Counter;

export const counterCases: Cases = {
  async "a counter is exact, stays within its max, and never falls below 0"(kit, store) {
    let row = await kit.apply(commit(await kit.add("r"), { counters: [add(0.1, 0.3), add(0.2, 0.3)] }));
    await kit.inVain(commit(row, { counters: [add(1, 9, "other"), add(1e-9, 0.3)], writes: [claimOf("i")] }), CONFLICT);
    await kit.inVain(commit(row, { counters: [add(1)], writes: [claimOf("i", { count: 1 })] }), CONFLICT);
    assert.equal((await kit.record("i")).holder, null);
    assert.deepEqual((await store.counters(["other", "c"])).counters, [
      { used: 0, nextLapse: null },
      { used: 0.3, nextLapse: null },
    ]);
    row = await kit.apply(commit(row, { counters: [add(5), add(0, 1), add(-1, 1)] }));
    assert.equal((await read(store)).used, 4.3);
    row = await kit.apply(commit(row, { counters: [add(-9), add(12345678.1), add(1e12, 2e12), add(-1e12)] }));
    assert.equal((await read(store)).used, 12345678.1);
    await kit.apply(commit(row, { counters: [add(-12345678.1)] }));
    assert.deepEqual(await allOf(store, "counters"), []);
  },

  async "listed counters have the latest max that was stored, and leave out a run's own"(kit, store) {
    const own: CounterChange = { kind: "add", counter: "b2-now", amount: 1, erasedWith: "r" };
    const others = ["a-now", "b1-old", "b3-now", "c-now"].map((name) => add(1, undefined, name));
    let row = await kit.apply(commit(await kit.add("r"), { counters: [add(2, 9, "b1-now"), own, ...others] }));
    row = await kit.apply(commit(row, { counters: [add(1, 4.5, "b1-now"), add(-0.5, undefined, "b1-now")] }));
    await kit.inVain(commit(row, { counters: [add(1, 1, "b1-now")] }), CONFLICT);
    const query = { from: "b", to: "c", endings: ["-now", "-next"], limit: 9 };
    const first = { name: "b1-now", used: 2.5, max: 4.5 };
    assert.deepEqual(await store.listCounters(query), [first, { name: "b3-now", used: 1, max: null }]);
    assert.deepEqual(await store.listCounters({ ...query, limit: 1 }), [first]);
  },

  async "counters change once, and only with a commit that is stored"(kit, store) {
    const append = commit(await kit.add("r"), { counters: [add(1, 1)] });
    const row = await kit.apply(append);
    await kit.inVain(append, { kind: "stored", unread: [] });
    await kit.inVain(commit(row, { epoch: 9, counters: [add(1)] }), { kind: "fenced" });
    await kit.post("r", "k");
    assert.equal((await kit.append(commit(row, { guarded: true, counters: [add(1, 1)] }))).kind, "unread");
    await kit.apply(release(row, {}, { counters: [add(1)] }));
    assert.equal((await read(store)).used, 1);
  },

  async "racing batches neither pass a max nor deadlock"(kit, store) {
    const rows = await Promise.all(Array.from({ length: 24 }, (_, n) => kit.add(`r${n}`)));
    const changes = [add(1, 7), permit("", 0, 0), add(1, 99, "b"), add(1, 99, "a")];
    const appends = rows.map((row, n) => commit(row, { counters: n % 2 ? changes : changes.toReversed() }));
    const answers = await Promise.all(rows.slice(0, 8).map((_, n) => store.append(appends.slice(3 * n, 3 * n + 3))));
    assert.equal(answers.flatMap(({ results }) => results).filter(({ kind }) => kind === "stored").length, 7);
    for (const name of ["a", "b", "c"]) assert.equal((await read(store, name)).used, 7);
  },

  async "a permit counts until it lapses or is given back"(kit, store) {
    const later = (await kit.tick()) + HOUR;
    let row = await kit.add("r");
    row = await kit.apply(commit(row, { counters: [permit("a", later, 2), permit("b", later + 1, 2)] }));
    await kit.inVain(commit(row, { counters: [permit("c", later, 2)] }), CONFLICT);
    row = await kit.apply(commit(row, { counters: [permit("a", later + 2, 2), permit("not held", later)] }));
    assert.deepEqual(await read(store), { used: 2, nextLapse: later + 1 });
    row = await kit.apply(commit(row, { counters: [permit("b", 0), permit("b", later), permit("c", later + 3, 2)] }));
    assert.deepEqual(await read(store), { used: 2, nextLapse: later + 2 });

    const soon = (await kit.tick()) + 30;
    row = await kit.apply(commit(row, { counters: [permit("a", soon), permit("x", soon, 1, "forgotten")] }));
    await kit.tick(soon);
    assert.deepEqual(await read(store), { used: 1, nextLapse: later + 3 });
    await kit.apply(commit(row, { counters: [permit("a", later), permit("d", later, 2), permit("c", 0)] }));
    assert.deepEqual(await allOf(store, "permits"), [{ counter: "c", permit: "d", until: later }]);
    assert.equal((await allOf(store, "counters")).length, 1);
  },

  async "a counter is erased with its run, and adds to another store's"(kit, store) {
    const until = (await kit.tick()) + HOUR;
    const own = { ...add(2, 9, "own"), erasedWith: "r" };
    const counters = [own, permit("p", until, 9, "own"), add(1.5), permit("p", until, 9)];
    await kit.apply(commit(await kit.add("r"), { counters }));
    await store.erase("r");
    assert.deepEqual(await read(store, "own"), { used: 0, nextLapse: null });
    assert.deepEqual(await allOf(store, "counters"), [{ name: "c", billionths: "1500000000", erasedWith: null }]);
    const { last } = await store.contents({ part: "permits", after: null });
    assert.equal((await store.contents({ part: "permits", after: last })).last, null);

    const permits = ["p", "q"].map((name) => ({ counter: "c", permit: name, until }));
    await kit.change(
      {},
      { contents: { counters: [{ name: "c", billionths: "250000000", erasedWith: null }], permits } },
    );
    assert.deepEqual(await read(store), { used: 3.75, nextLapse: until });
  },
};
