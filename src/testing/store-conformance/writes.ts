import assert from "node:assert/strict";
import { NO_WRITES } from "../../core/state/write-record.ts";
import type { Append, PastWrite, RunRow, WriteChange, WriteRecord } from "../../stores/store.ts";
import { type Cases, CONFLICT, claimOf, commit, DAMAGE, has, item, newRun, release, written } from "./kit.ts";

const settled = (kind: "release" | "refused", call = "0-0"): WriteChange => ({
  kind,
  identity: "i",
  call,
  erasedWith: null,
});
const heldBy = (runId: string, goneAt: number | null = null): Partial<WriteRecord> => ({
  holder: { runId, call: "0-0", goneAt },
});
const takingOver = (row: RunRow, runId: string, goneAt: number): Append =>
  commit(row, { writes: [claimOf("i", { takeOver: { runId, goneAt } })] });

export const writeCases: Cases = {
  async "a claim holds an identity until its call settles"(kit, store) {
    const [one, two] = [await kit.add("one"), await kit.add("two")];
    const claimed = await kit.apply(commit(one, { writes: [claimOf("i")] }));
    const { records } = await store.writeRecords(["unseen", "i"]);
    assert.deepEqual(records, [NO_WRITES, { ...NO_WRITES, ...heldBy("one") }]);
    await kit.inVain(commit(two, { writes: [claimOf("free"), claimOf("i")] }), CONFLICT);
    assert.deepEqual(await kit.record("free"), NO_WRITES);
    await kit.inVain(commit(claimed, { writes: [claimOf("i", { call: "0-1" })] }), CONFLICT);

    const again = await kit.apply(commit(claimed, { writes: [claimOf("i")] }));
    const { updatedAt: at } = await kit.apply(commit(again, { writes: [written("i")] }));
    assert.deepEqual(await kit.record("i"), {
      count: 1,
      last: { runId: "one", family: "f", at, count: 1 },
      holder: null,
    });
    await kit.inVain(commit(two, { writes: [claimOf("i")] }), CONFLICT);
    await kit.apply(commit(two, { writes: [claimOf("i", { count: 1 })] }));
  },

  async "changes apply in order, once, and only with a commit"(kit) {
    const append = commit(await kit.add("r"), {
      writes: [written("i"), settled("refused"), claimOf("i", { count: 2 }), settled("release", "another call")],
    });
    const row = await kit.apply(append);
    await kit.apply(append);
    const last = { runId: "r", family: "f", at: row.updatedAt, count: 1 };
    has(await kit.record("i"), { count: 2, last, ...heldBy("r") });
    await kit.inVain(commit(row, { writes: [written("i"), claimOf("i", { count: 2 })] }), CONFLICT);
    await kit.apply(
      release(await kit.apply(commit(row, { writes: [settled("release")] })), {}, { writes: [written("i")] }),
    );
    assert.deepEqual(await kit.record("i"), { count: 2, last, holder: null });
  },

  async "an append that is fenced or meets unread items changes no record"(kit) {
    const row = await kit.add("r");
    await kit.inVain(commit(row, { epoch: 7, writes: [written("i")] }), { kind: "fenced" });
    await kit.post("r", "k");
    const writes = [written("i"), claimOf("j", { count: 5 })];
    await kit.inVain(commit(row, { guarded: true, writes }), { kind: "unread", unread: [item(1, "k")] });
    await kit.inVain(commit(row, { writes }), { kind: "conflict", unread: [item(1, "k")] });
    assert.deepEqual(await kit.record("i"), NO_WRITES);
  },

  async "only a holder that is gone can be taken over"(kit, store) {
    const [one, two, three] = [await kit.add("one"), await kit.add("two"), await kit.add("three")];
    const holding = await kit.apply(commit(one, { writes: [claimOf("i")] }));
    await kit.inVain(takingOver(two, "one", 2), CONFLICT);
    await kit.apply(release(holding, { quarantine: DAMAGE }));
    has(await kit.record("i"), heldBy("one", 2));
    await kit.inVain(commit(two, { writes: [claimOf("i")] }), CONFLICT);
    await kit.inVain(takingOver(two, "one", 1), CONFLICT);
    await kit.apply(takingOver(two, "one", 2));
    await store.erase("two");
    has(await kit.record("i"), heldBy("two", 0));
    await kit.inVain(takingOver(three, "one", 2), CONFLICT);
    await kit.apply(takingOver(three, "two", 0));
  },

  async "a quarantined holder is not gone while it is leased, since it may have been repaired"(kit, store) {
    const [one, two] = [await kit.add("one"), await kit.add("two")];
    await kit.apply(release(await kit.apply(commit(one, { writes: [claimOf("i")] })), { quarantine: DAMAGE }));
    await store.claim("one", { leaseMs: 60_000, explicit: true });
    has(await kit.record("i"), heldBy("one"));
    await kit.inVain(takingOver(two, "one", 2), CONFLICT);
  },

  async "of the appends that claim one identity, in one batch or in many, one wins"(kit, store) {
    const rows: RunRow[] = [];
    for (let n = 0; n < 24; n++) rows.push(await kit.add(`r${n}`));
    // Half of the batches name the identities in the opposite order, which must not deadlock.
    const batches = [0, 1, 2, 3].map((n) =>
      rows
        .slice(6 * n, 6 * n + 6)
        .map((row, at) => commit(row, { writes: [claimOf(`i${n % 2 ? at : Math.min(5 - at, 4)}`)] })),
    );
    const results = (await Promise.all(batches.map((batch) => store.append(batch)))).flatMap(({ results }) => results);
    const winners = batches.flat().filter((_, at) => results[at]?.kind === "stored");
    assert.equal(winners.length, 6);
    assert.equal(results.filter(({ kind }) => kind === "conflict").length, 18);
    for (const { id, writes } of winners) has(await kit.record(writes?.[0]?.identity as string), heldBy(id));
  },

  async "in a batch, a new identity is claimed only by an append that is stored"(kit, store) {
    await kit.add("unread");
    await kit.post("unread", "k");
    const { results } = await store.append([
      commit(await kit.add("stored"), { writes: [claimOf("a")] }),
      commit(await kit.add("fenced"), { epoch: 7, writes: [claimOf("b")] }),
      commit(await kit.row("unread"), { guarded: true, writes: [claimOf("c")] }),
      commit(await kit.add("miscounted"), { writes: [claimOf("d", { count: 1 })] }),
      commit(await kit.add("half"), { writes: [claimOf("e"), claimOf("f", { count: 1 })] }),
    ]);
    assert.deepEqual(
      results.map(({ kind }) => kind),
      ["stored", "fenced", "unread", "conflict", "conflict"],
    );
    const { records } = await store.writeRecords([..."abcdef"]);
    assert.deepEqual(records, [{ ...NO_WRITES, ...heldBy("stored") }, ...Array(5).fill(NO_WRITES)]);
  },

  async "a holder that has ended is gone, since it will never settle"(kit) {
    const { release: ending } = release(await kit.add("r"), { status: "cancelled" });
    await kit.apply(commit(await kit.row("r"), { writes: [claimOf("i")], release: ending }));
    has(await kit.record("i"), heldBy("r", 2));
  },

  async "writes are listed newest first, by tool and key, and a keyed one outlives its run"(kit, store) {
    const listed = (tool: string, keyIdentity: string | null) => ({
      listed: { tool, keyIdentity, approvedBy: DAMAGE.message },
    });
    const changes = [listed("pay", "k1"), listed("mail", null), {}, listed("pay", "k2"), listed("pay", "k1")];
    for (const [n, fields] of changes.entries())
      await kit.apply(commit(await kit.add(`r${n}`), { writes: [written("i", fields)] }));
    const ids = async (query: object): Promise<string[]> =>
      (await store.listWrites({ limit: 9, ...query })).rows.map(({ runId }) => runId);
    const first = await store.listWrites({ limit: 1 });
    assert.deepEqual(first.rows, [{ runId: "r4", at: (await kit.row("r4")).updatedAt, ...listed("pay", "k1").listed }]);
    assert.deepEqual(await ids({ cursor: first.cursor }), ["r3", "r1", "r0"]);
    assert.deepEqual(await ids({ tool: "pay", cursor: first.cursor }), ["r3", "r0"]);
    assert.deepEqual(await ids({ tool: "pay", keyIdentity: "k1" }), ["r4", "r0"]);
    assert.equal((await store.listWrites({ limit: 4 })).cursor, undefined);
    await assert.rejects(ids({ cursor: "nonsense" }), { code: "INVALID_CURSOR" });
    for (const id of ["r0", "r1"]) await store.erase(id);
    assert.deepEqual(await ids({}), ["r4", "r3", "r0"]);
  },

  async "past writes are recorded by their own times, and with a run only if it is added"(kit, store) {
    const listed = { tool: "pay", keyIdentity: "i", approvedBy: null };
    const made = (runId: string, at: number): PastWrite => ({ kind: "written", runId, at, family: "f", listed });
    const unsettled = (runId: string): PastWrite => ({ kind: "unsettled", runId, at: 1, identity: "i", call: "0-0" });
    const run = newRun("r", { pastWrites: [made("r", 20), unsettled("r")] });
    await store.create([run, run]);
    await store.create([run]);
    await kit.change({}, { pastWrites: [made("older", 10), unsettled("other")] });
    assert.deepEqual(await kit.record("i"), {
      count: 2,
      last: { runId: "r", family: "f", at: 20, count: 1 },
      ...heldBy("r"),
    });
    assert.deepEqual(
      (await store.listWrites({ limit: 9 })).rows.map(({ at }) => at),
      [20, 10],
    );
    await kit.change({}, { pastWrites: [{ kind: "written", runId: "r", at: 30, family: "f", identity: "unlisted" }] });
    has(await kit.record("unlisted"), { count: 1, last: { runId: "r", family: "f", at: 30, count: 1 }, holder: null });
    assert.equal((await store.listWrites({ limit: 9 })).rows.length, 2);
  },

  async "erasing a run removes only the records that are erased with it"(kit, store) {
    await kit.add("top");
    await kit.apply(
      commit(await kit.add("child"), { writes: [written("keyed"), written("i", { erasedWith: "top" })] }),
    );
    await store.erase("child");
    has(await kit.record("i"), { count: 1 });
    await store.erase("top");
    assert.deepEqual(await kit.record("i"), NO_WRITES);
    has(await kit.record("keyed"), { count: 1 });
  },

  async "a fork is added only while its original is there"(kit, store) {
    await kit.add("top");
    const add = async (id: string): Promise<unknown> => (await store.create([newRun(id, { original: "top" })])).created;
    assert.deepEqual(await add("first"), [true]);
    await store.erase("top");
    assert.deepEqual([await add("second"), await store.load("second")], [[false], "missing"]);
  },

  async "a child is added only while its parent has the epoch and the head that it names"(kit, store) {
    const top = await kit.add("top");
    const add = async (id: string, parent: string, epoch = top.epoch): Promise<boolean | undefined> =>
      (await store.create([newRun(id, { parent, parentAt: { epoch, digest: top.head.digest } })])).created[0];
    assert.deepEqual([await add("a", "top"), await add("b", "nobody"), await add("c", "top", 0)], [true, false, false]);
    await kit.apply(commit(top));
    assert.deepEqual([await add("d", "top"), await store.load("d")], [false, "missing"]);
  },

  async "records that an erasure keeps go when the run is erased again"(kit, store) {
    await kit.apply(commit(await kit.add("top"), { writes: [written("i", { erasedWith: "top" })] }));
    assert.equal(await store.erase("top", { keepRecords: true }), true);
    await store.erase("top", { keepRecords: true });
    has(await kit.record("i"), { count: 1 });
    assert.equal(await store.erase("top"), false);
    assert.deepEqual(await kit.record("i"), NO_WRITES);
  },
};
