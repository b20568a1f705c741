import assert from "node:assert/strict";
import { type Cases, commit, DUE, HOUR, has, item, newRun, release } from "./kit.ts";

const LAPSED = { start: { leaseMs: 0 } } as const;

export const leaseCases: Cases = {
  async "claim takes a run that is not due, and then holds it"(kit, store) {
    const before = await kit.park("x", { wakeAt: (await kit.tick()) + HOUR });
    const claim = await store.claim("x", { leaseMs: HOUR, explicit: false });
    assert.ok(claim.kind === "claimed");
    assert.deepEqual(claim.row, { ...before, status: "running", epoch: 2, leaseUntil: claim.now + HOUR, wakeAt: null });
    const second = await store.claim("x", { leaseMs: 2 * HOUR, explicit: true });
    assert.ok(second.kind === "held");
    assert.deepEqual([second.row, await kit.row("x")], [claim.row, claim.row]);
  },

  async "a claim keeps the status of an ended run"(kit) {
    for (const status of ["completed", "failed", "cancelled"] as const) {
      await kit.park(status, { status });
      has(await kit.claim(status), { status });
    }
  },

  async "recoveries count claims of lapsed leases, until progress or an explicit claim"(kit, store) {
    await kit.add("x", LAPSED);
    has(await kit.claim("x", 0), { recoveries: 1 });
    await kit.claimDue({ leaseMs: 0 });
    let row = await kit.apply(commit(await kit.row("x")));
    has(row, { recoveries: 2, epoch: 3 });
    await store.append([release(row)]);
    row = await kit.claim("x", 0);
    has(row, { recoveries: 2 });
    has(await kit.apply(commit(row, { progress: true })), { recoveries: 0 });
    has(await kit.claim("x", 0), { recoveries: 1 });
    has(await kit.claim("x", 0, true), { recoveries: 0 });
  },

  async "of claims that race for one run, one wins"(kit, store) {
    await kit.add("x", LAPSED);
    const claims = Array.from({ length: 8 }, () => store.claim("x", { leaseMs: HOUR, explicit: false }));
    assert.equal((await Promise.all(claims)).filter((claim) => claim.kind === "claimed").length, 1);
    has(await kit.row("x"), { epoch: 2 });
  },

  async "claimDue takes a lapsed lease first, then the longest due of each agent, and says when to look again"(kit) {
    const later = (await kit.tick()) + 2 * HOUR;
    await kit.add("lapsed", LAPSED);
    await kit.park("third", { wakeAt: 3_000 });
    await kit.park("first", { wakeAt: 1_000 });
    await kit.park("second", { wakeAt: 2_000 }, { agent: "b" });
    await kit.park("foreign", { wakeAt: 1 }, { agent: "c" });
    await kit.park("later", { wakeAt: later });
    await kit.park("never");
    const request = { agents: ["a", "b"].map((agent) => ({ agent, revision: "r1" })), leaseMs: 3 * HOUR };
    assert.deepEqual(await kit.claimDue({ ...request, limit: 0 }), { ids: [], nextDueAt: 1_000 });
    assert.deepEqual(await kit.claimDue({ ...request, limit: 2 }), { ids: ["lapsed", "first"], nextDueAt: 2_000 });
    assert.deepEqual(await kit.claimDue(request), { ids: ["second", "third"], nextDueAt: later });
    has(await kit.row("first"), { status: "running", epoch: 2, wakeAt: null, recoveries: 0 });
  },

  async "claimDue counts a live lease as falling due when it lapses, but not one that it just gave"(kit) {
    await kit.add("x", DUE);
    assert.deepEqual(await kit.claimDue(), { ids: ["x"], nextDueAt: null });
    assert.deepEqual(await kit.claimDue(), { ids: [], nextDueAt: (await kit.row("x")).leaseUntil });
  },

  async "workers that race for due runs share them out"(kit, store) {
    const ids = Array.from({ length: 60 }, (_, index) => `run-${index}`);
    await store.create(ids.map((id) => newRun(id, DUE)));
    const worker = async (): Promise<string[]> => {
      const claimed = (await kit.claimDue({ limit: 4 })).ids;
      return claimed.length > 0 ? [...claimed, ...(await worker())] : [];
    };
    assert.deepEqual((await Promise.all([worker(), worker(), worker(), worker()])).flat().sort(), ids.sort());
  },

  async "renew moves the leases that are still held, and brings their unread items"(kit, store) {
    const lapsed = await kit.add("z", LAPSED);
    const taken = await kit.add("taken", LAPSED);
    const theirs = await kit.claim("taken");
    const released = await kit.park("released");
    const live = await kit.add("live");
    await kit.post("live", "read");
    await kit.post("live", "unread");
    await kit.apply(commit(live, { inboxRead: 1 }));

    const { now, leases } = await store.renew([lapsed, taken, released, { id: "none", epoch: 1 }, live], 2 * HOUR);
    const lost = { held: false };
    const unread = [item(2, "unread")];
    assert.deepEqual(leases, [{ held: true, unread: [] }, lost, lost, lost, { held: true, unread }]);
    assert.deepEqual(await kit.row("z"), { ...lapsed, leaseUntil: now + 2 * HOUR });
    assert.deepEqual([await kit.row("taken"), await kit.row("released")], [theirs, released]);
    has(await kit.claimDue(), { ids: [] });
  },

  async "a run that was released undelivered is due only for a caller that notifies, until any claim"(kit) {
    for (const id of ["one", "two", "claimed"]) await kit.park(id, { undelivered: "pending" });
    await kit.park("due", { undelivered: "pending", wakeAt: 1 });
    await kit.apply(release(await kit.claim("claimed")));
    const first = await kit.claimDue({ notifies: ["pending"], limit: 2 });
    assert.deepEqual(first.ids, ["due", "one"]);
    assert.ok((first.nextDueAt as number) < (await kit.tick()));
    assert.deepEqual((await kit.claimDue()).ids, []);
    assert.deepEqual((await kit.claimDue({ notifies: ["pending"] })).ids, ["two"]);
    assert.deepEqual((await kit.claimDue({ notifies: ["pending"] })).ids, []);
  },

  async "an undelivered notice is due only for a caller that takes its kind, in a crowd too"(kit) {
    for (const kind of ["pending", "ended", "blocked"] as const)
      await kit.park(kind, { undelivered: kind, ...(kind === "ended" && { status: "completed", wakeAt: 2 ** 50 }) });
    assert.deepEqual(await kit.claimDue({ notifies: ["pending"] }), { ids: ["pending"], nextDueAt: 2 ** 50 });
    for (const id of ["a", "b", "c"]) await kit.park(id, { wakeAt: 1 });
    assert.deepEqual((await kit.claimDue({ notifies: ["pending", "ended"], limit: 1 })).ids, ["ended"]);
    assert.deepEqual((await kit.claimDue({ notifies: ["pending", "ended"] })).ids, ["a", "b", "c"]);
    assert.deepEqual((await kit.claimDue({ notifies: ["ended", "blocked"] })).ids, ["blocked"]);
  },

  async "the state keeps its subscriptions, and a change replaces them all"(kit, store) {
    await kit.change({ subscriptions: { "ended a": { since: 1, until: 2 } } });
    const subscriptions = { 'blocked "b"': { since: 3, until: 2 ** 50 } };
    await kit.change({ subscriptions });
    assert.deepEqual((await store.state()).state.subscriptions, subscriptions);
  },

  async "markDelivered moves the wake time only of an undisturbed run"(kit, store) {
    const rows = [];
    for (const id of ["calm", "posted", "leased", "moved", "woken"]) {
      rows.push(await kit.park(id, { wakeAt: 1_000, onCode: id === "woken" }));
    }
    await kit.post("posted", "k");
    await kit.claim("leased");
    await kit.apply(release(await kit.claim("moved"), { wakeAt: 1_000 }));
    await kit.announce("one", "r1", { working: true });
    rows.push(await kit.add("held"));

    for (const row of rows) await store.markDelivered(row, `told ${row.id}`, 5_000);
    const wakeTimes = { calm: 5_000, posted: 1_000, leased: null, moved: 1_000, woken: 1_000, held: null };
    for (const [id, wakeAt] of Object.entries(wakeTimes)) has(await kit.row(id), { delivered: `told ${id}`, wakeAt });
    await store.markDelivered({ id: "calm", epoch: 1 }, "done", null);
    assert.deepEqual((await kit.claimDue()).ids.sort(), ["moved", "posted", "woken"]);
  },

  async "markDelivered does nothing to a run whose head is not the one that it names"(kit, store) {
    const row = await kit.park("r", { wakeAt: 1_000 });
    await store.markDelivered({ ...row, digest: "0".repeat(64) }, "lost", null);
    has(await kit.row("r"), { delivered: "", wakeAt: 1_000 });
    await store.markDelivered({ ...row, digest: row.head.digest }, "told", null);
    has(await kit.row("r"), { delivered: "told", wakeAt: null });
  },
};
