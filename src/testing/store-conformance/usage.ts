import assert from "node:assert/strict";
import type { Spending, Store, UsageGroup, UsageQuery, UsageRow } from "../../stores/store.ts";
import { addressOf } from "../../util/address.ts";
import { allOf, type Cases, claimOf, commit, newRun, release } from "./kit.ts";

/** 31 December 2026. */
const DAY = 20_818;
const times = (n: number) => ({
  runs: n,
  modelCalls: 2 * n,
  toolCalls: 3 * n,
  tokens: 4 * n,
  nanoUsd: 5e12 * n,
  priced: n,
});
const spent = (fields: Partial<Spending> = {}): Spending[] => [
  { day: DAY, agent: "a", model: "m", ...times(1), ...fields },
];

async function read(store: Store, query: Partial<UsageQuery> = {}): Promise<UsageGroup[]> {
  const groups = await store.usage({ groupBy: [], firstDay: 0, lastDay: 2_000_000, ...query });
  return groups.toSorted((a, b) => a.runs - b.runs);
}

export const usageCases: Cases = {
  async "usage is added once, with the run or the commit that is stored, and outlives the run"(kit, store) {
    assert.deepEqual(await read(store), []);
    const usage = spent();
    await store.create([newRun("r", { usage }), newRun("r", { usage }), newRun("other")]);
    const first = commit(await kit.row("r"), { usage });
    await kit.apply(first);
    await kit.apply(first);
    const batch = [commit(await kit.row("r"), { usage }), commit(await kit.row("other"), { usage, epoch: 9 })];
    await store.append(batch);
    await store.append(batch);
    assert.deepEqual(await read(store), [times(3)]);

    const row = await kit.row("r");
    assert.equal((await kit.append(commit(row, { usage, writes: [claimOf("i", { count: 1 })] }))).kind, "conflict");
    await kit.apply(release(await kit.row("other"), {}, { usage }));
    const last = commit(row, { usage, release: release(row).release });
    await kit.apply(last);
    await kit.apply(last);
    await store.erase("r");
    assert.deepEqual(await read(store), [times(4)]);
  },

  async "usage is grouped and filtered, across months and racing batches"(kit, store) {
    const ids = [
      "r",
      ...["1", "2"].map((id) => addressOf("t'💥", id)),
      ...["1", "2", "3"].map((id) => addressOf("u", id)),
    ];
    const rows = await Promise.all(ids.map((id) => kit.add(id)));
    const usage = [...spent(), ...spent({ day: DAY + 1, agent: "b", model: "n", ...times(10) })];
    await Promise.all([0, 2, 4].map((at) => store.append(rows.slice(at, at + 2).map((row) => commit(row, { usage })))));
    assert.deepEqual(
      await read(store, { groupBy: ["tenant"] }),
      ["", "t'💥", "u"].map((tenant, at) => ({ tenant, ...times(11 * (at + 1)) })),
    );
    assert.deepEqual(await read(store, { groupBy: ["model", "day", "agent"], tenant: "u" }), [
      { day: DAY, agent: "a", model: "m", ...times(3) },
      { day: DAY + 1, agent: "b", model: "n", ...times(30) },
    ]);
    assert.deepEqual(await read(store, { lastDay: DAY }), [times(6)]);
    assert.deepEqual(await read(store, { firstDay: DAY + 1, lastDay: DAY + 1 }), [times(60)]);
    assert.deepEqual(await read(store, { firstDay: DAY + 2 }), []);
  },

  async "usage moves out a page at a time, and adds to another store's"(kit, store) {
    const usage = Array.from(
      { length: 250 },
      (_, n) => ({ tenant: `t${n % 7}`, ...spent({ day: DAY + n })[0] }) as UsageRow,
    );
    await kit.change({}, { contents: { usage } });
    const moved = await allOf(store, "usage");
    assert.deepEqual(
      moved.toSorted((a, b) => a.day - b.day),
      usage,
    );
    await kit.change({}, { contents: { usage: moved } });
    assert.deepEqual(await read(store), [times(500)]);
  },
};
