import assert from "node:assert/strict";
import { type Cases, commit, FENCED, HOUR, has, item, newRun, release } from "./kit.ts";

const STORED = { kind: "stored", unread: [] } as const;

export const appendCases: Cases = {
  async "an append moves the head and leaves the lease as it is"(kit, store) {
    const row = await kit.add("x");
    await kit.tick();
    const { now, results } = await store.append([commit(row)]);
    assert.deepEqual(results, [STORED]);
    has(await kit.load("x"), {
      commits: ["c1", "c2"],
      row: { ...row, head: { seq: 2, digest: "d2" }, updatedAt: now },
    });
  },

  async "a release sets what it is given, with or without a commit"(kit) {
    const row = await kit.add("x");
    const how = { status: "suspended", wakeAt: (await kit.tick()) + HOUR } as const;
    assert.deepEqual(await kit.apply(release(row, how)), { ...row, ...how, leaseUntil: null });
    const again = await kit.claim("x");
    const ended = await kit.apply(release(again, { status: "completed" }, commit(again)));
    has(ended, { status: "completed", leaseUntil: null, wakeAt: null, head: { seq: 2, digest: "d2" } });
  },

  async "an append is fenced by the epoch and by the head"(kit) {
    const row = await kit.apply(commit(await kit.add("x")));
    const heads = [
      { seq: 2, digest: "other" },
      { seq: 3, digest: "d2" },
      { seq: 1, digest: "d1" },
    ];
    for (const wrong of [{ epoch: 0 }, { epoch: 2 }, ...heads.map((head) => ({ head }))]) {
      await kit.inVain(commit(row, wrong), FENCED);
      await kit.inVain(release(row, {}, wrong), FENCED);
    }
    assert.deepEqual(await kit.append(commit(row, { id: "none" })), FENCED);
  },

  async "a lapsed lease appends until someone else claims it"(kit) {
    const first = commit(await kit.add("x", { start: { leaseMs: 0 } }));
    const row = await kit.apply(first);
    await kit.claim("x");
    for (const late of [first, commit(row), release(row)]) await kit.inVain(late, FENCED);
  },

  async "nothing new is appended without a lease"(kit) {
    const unclaimed = await kit.add("x", { start: { status: "waiting", due: false } });
    const released = await kit.park("y");
    for (const row of [unclaimed, released]) {
      await kit.inVain(commit(row), FENCED);
      await kit.inVain(release(row, { status: "completed" }), FENCED);
    }
  },

  async "sending an append again changes nothing, whatever was posted since"(kit) {
    const appends = [
      commit(await kit.add("commit"), { guarded: true }),
      release(await kit.add("release"), {}, { guarded: true }),
      release(await kit.add("both"), {}, commit(await kit.row("both"), { guarded: true })),
    ];
    for (const append of appends) {
      await kit.apply(append);
      await kit.inVain(append, STORED);
      await kit.post(append.id, "k", true);
      await kit.inVain(append, { kind: "stored", unread: [item(1, "k")] });
    }
  },

  async "a stored commit does not pass for a release that was never made"(kit) {
    const row = await kit.add("x");
    await kit.apply(commit(row));
    await kit.inVain(release(row, {}, commit(row)), FENCED);
  },

  async "one run's refusal does not affect the rest of its batch"(kit, store) {
    const [z, y, x, w] = [await kit.add("z"), await kit.add("y"), await kit.add("x"), await kit.add("w")];
    await kit.post("x", "k");
    const { results } = await store.append([
      commit(z, { commit: { text: "for z", digest: "z" } }),
      commit(y, { epoch: 9 }),
      release(x, {}, { guarded: true }),
      commit(w, { commit: { text: "for w", digest: "w" } }),
    ]);
    assert.deepEqual(results, [STORED, FENCED, { kind: "unread", unread: [item(1, "k")] }, STORED]);
    const added = await Promise.all(["z", "y", "x", "w"].map(async (id) => (await kit.load(id, 1)).commits));
    assert.deepEqual(added, [["for z"], [], [], ["for w"]]);
  },

  async "each run of a batch gets its own digest, and its own progress"(kit, store) {
    const ids = ["m", "z", "a", "k"];
    const rows = [];
    for (const id of ids) {
      await kit.add(id, { start: { leaseMs: 0 } });
      rows.push(await kit.claim(id));
    }
    const progressing = (id: string): boolean => id === "m" || id === "a";
    await store.append(
      rows.map((row) => commit(row, { commit: { text: "c2", digest: row.id }, progress: progressing(row.id) })),
    );
    for (const id of ids) has(await kit.row(id), { head: { seq: 2, digest: id }, recoveries: progressing(id) ? 0 : 1 });
  },

  async "batches that race, in any order, give each run one history"(kit, store) {
    const ids = Array.from({ length: 20 }, (_, index) => `run-${index}`);
    await store.create(ids.map((id) => newRun(id)));
    for (let round = 1; round <= 5; round++) {
      const { rows } = await store.list({ limit: ids.length });
      const winners = new Map<string, string[]>(ids.map((id) => [id, []]));
      const write = async (name: string, order: typeof rows): Promise<void> => {
        const { results } = await store.append(
          order.map((row) => commit(row, { commit: { text: name, digest: name } })),
        );
        for (const [index, { id }] of order.entries())
          if (results[index]?.kind === "stored") winners.get(id)?.push(name);
      };
      const reversed = rows.toReversed();
      await Promise.all([
        write("up", rows),
        write("down", reversed),
        store.renew(rows, HOUR),
        store.renew(reversed, HOUR),
      ]);
      for (const id of ids) {
        assert.equal(winners.get(id)?.length, 1);
        assert.deepEqual((await kit.load(id, round)).commits, winners.get(id));
      }
    }
  },
};
