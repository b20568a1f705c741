import assert from "node:assert/strict";
import type { NewRun, ScheduleChange, ScheduleRow, Store } from "../../stores/store.ts";
import { addressOf } from "../../util/address.ts";
import { type Cases, DUE, eventually, has, newRun } from "./kit.ts";

const FAR = 2 ** 50;

function rowOf(id: string, fields: Partial<ScheduleRow> = {}): ScheduleRow {
  return { id, agent: "a", dueAt: 1, version: "v1", text: `"${id.length}" \\ 💥`, ...fields };
}

const adding = ({ id, ...to }: ScheduleRow): ScheduleChange => ({ id, version: null, to });

/** Moves a schedule on from its first version. */
function ticking(id: string, run?: NewRun): ScheduleChange {
  return { id, version: "v1", to: { agent: "a", dueAt: FAR, version: "v2", text: "moved on" }, run };
}

const due = (id: string): NewRun => newRun(id, DUE);

async function add(store: Store, ...rows: ScheduleRow[]): Promise<void> {
  has(await store.changeSchedules(rows.map(adding)), { stale: false, changed: rows.map(() => true) });
}

async function all(store: Store): Promise<readonly ScheduleRow[]> {
  return (await store.schedules({ from: "", limit: 100 })).rows;
}

export const scheduleCases: Cases = {
  async "schedules are read by ranges of their ids"(_, store) {
    const rows = [addressOf("t", "a"), addressOf("t", "b"), "t-2", "u"].map((id) => rowOf(id));
    await add(store, ...rows.toReversed());
    assert.deepEqual(await all(store), rows);
    has(await store.schedules({ from: addressOf("t", ""), to: "t ", limit: 9 }), { rows: rows.slice(0, 2) });
    has(await store.schedules({ from: "t-2", to: "u", limit: 9 }), { rows: rows.slice(2, 3) });
    has(await store.schedules({ from: "t-2", limit: 1 }), { rows: rows.slice(2, 3) });
  },

  async "due schedules come longest due first, for the agents that are named"(_, store) {
    has(await store.dueSchedules(["a"], 9), { rows: [], nextDueAt: null });
    const [first, second] = [rowOf("y", { agent: "b", dueAt: 2 }), rowOf("x", { dueAt: 3 })];
    await add(store, first, second, rowOf("other", { agent: "c" }), rowOf("later", { agent: "d", dueAt: FAR }));
    has(await store.dueSchedules(["a", "b", "d"], 9), { rows: [first, second], nextDueAt: 2 });
    has(await store.dueSchedules(["a", "b"], 1), { rows: [first] });
    has(await store.dueSchedules(["d"], 9), { rows: [], nextDueAt: FAR });
  },

  async "a schedule moves on together with its run, once among rivals"(kit, store) {
    await add(store, rowOf("s"));
    const answers = await Promise.all(["r1", "r2", "r3"].map((id) => store.changeSchedules([ticking("s", due(id))])));
    assert.deepEqual(answers.map(({ changed }) => changed[0]).sort(), [false, false, true]);
    assert.equal((await kit.claimDue()).ids.length, 1);
    assert.deepEqual(await all(store), [{ id: "s", ...ticking("s").to }]);
    has(await store.dueSchedules(["a"], 9), { rows: [], nextDueAt: FAR });
  },

  async "rivals add a schedule once"(_, store) {
    const answers = await Promise.all([1, 2, 3].map(() => store.changeSchedules([adding(rowOf("s"))])));
    assert.deepEqual(answers.map(({ changed }) => changed[0]).sort(), [false, false, true]);
  },

  async "a schedule that was removed starts no run, and nothing else in that batch is done"(kit, store) {
    await add(store, rowOf("gone"), rowOf("kept"));
    has(await store.changeSchedules([{ id: "gone", version: "v0", to: null }]), { stale: true, changed: [false] });
    has(await store.changeSchedules([{ id: "gone", version: "v1", to: null }]), { stale: false, changed: [true] });
    const late = [ticking("kept", due("r1")), ticking("gone", due("r2"))];
    has(await store.changeSchedules(late), { stale: true, changed: [false, false] });
    assert.deepEqual([await all(store), await kit.list()], [[rowOf("kept")], []]);
  },

  async "a change whose run's id is taken is left out, and one without text keeps the text"(kit, store) {
    await add(store, rowOf("p"), rowOf("q"), rowOf("s"));
    await kit.add("taken");
    const putOff = { id: "p", version: "v1", to: { agent: "a", dueAt: 7, version: "v2" } };
    const changes = [putOff, ticking("s", due("taken")), ticking("q", due("free"))];
    has(await store.changeSchedules(changes), { stale: false, changed: [true, false, true] });
    assert.deepEqual(await all(store), [rowOf("p", putOff.to), rowOf("q", ticking("q").to ?? {}), rowOf("s")]);
  },

  async "setting a schedule hints"(_, store) {
    let hinted = false;
    const unwatch = store.watch((id) => {
      hinted ||= id === undefined;
    });
    let count = 0;
    await eventually("a hint comes", async () => hinted || add(store, rowOf(`s${count++}`)).then(() => false));
    unwatch();
  },

  async "a schedule's text is a kept text, written only under the store's keyring"(kit, store) {
    await add(store, rowOf("s"));
    const page = await store.texts("schedule", null);
    const kept = { kind: "schedule", id: "s", n: 0, name: "", text: rowOf("s").text } as const;
    assert.deepEqual(page.texts, [kept]);
    has(await store.texts("schedule", page.last), { texts: [], last: null });
    await store.rewrite([{ ...kept, to: "new" }]);
    await store.rewrite([{ ...kept, to: "lost" }]);
    await kit.change({ keyring: { id: "k1", text: "sealed" } });
    await assert.rejects(store.changeSchedules([ticking("s")]), { code: "KEY_MISSING" });
    assert.deepEqual(await all(store), [rowOf("s", { text: "new" })]);
  },

  async "schedules are part of the contents, and none changes once the store has moved"(kit, store) {
    await add(store, rowOf("own"));
    const contents = { schedules: [rowOf("brought"), rowOf("own", { text: "other" })] };
    has((await kit.change({ scheduled: true }, { contents })).state, { scheduled: true });
    await kit.change({ movedTo: { id: "other", done: false } });
    has(await store.changeSchedules([{ id: "own", version: "v1", to: null }]), { stale: true, changed: [false] });
    const page = await store.contents({ part: "schedules", after: null });
    assert.deepEqual(page.contents, { schedules: [rowOf("brought"), rowOf("own")] });
    has(await store.contents({ part: "schedules", after: page.last }), { last: null });
  },
};
