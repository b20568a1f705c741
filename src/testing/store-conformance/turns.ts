import assert from "node:assert/strict";
import type { NewRun, Store } from "../../stores/store.ts";
import { MOST_JOINING } from "../../stores/turns.ts";
import { addressOf, tenantOf } from "../../util/address.ts";
import { type Cases, DUE, HOUR, type Kit, newRun, release } from "./kit.ts";

const URGENT = { key: "k", body: "b", ready: true, urgent: true };
const BOTH = ["a", "b"].map((agent) => ({ agent, revision: "r1" }));

async function queue(store: Store, tenant: string | null, count: number, fields: Partial<NewRun> = {}) {
  const ids = Array.from({ length: count }, (_, n) => addressOf(tenant, `${fields.agent ?? "a"}${n}`));
  await store.create(ids.map((id) => newRun(id, { ...DUE, ...fields })));
  return ids;
}

async function oneByOne(kit: Kit, count: number): Promise<string[]> {
  const ids: string[] = [];
  for (let n = 0; n < count; n++) ids.push(...(await kit.claimDue({ limit: 1, agents: BOTH })).ids);
  return ids;
}

export const turnCases: Cases = {
  async "lapsed leases go first, then urgent runs, then higher priorities"(kit, store) {
    await kit.add("low", { ...DUE, priority: -1 });
    await queue(store, null, 2);
    await kit.add("high", { ...DUE, priority: 2, agent: "b" });
    await kit.park("answered", {}, { priority: -5 });
    await store.post("answered", URGENT);
    await kit.add("lapsed", { start: { leaseMs: 0 } });
    assert.deepEqual(await oneByOne(kit, 6), ["lapsed", "answered", "high", "a0", "a1", "low"]);
  },

  async "a run is urgent until it is released with its inbox read"(kit, store) {
    await queue(store, null, 2);
    const [read, unread] = [await kit.add("read"), await kit.add("unread")];
    await kit.tick();
    for (const { id } of [read, unread]) await store.post(id, URGENT);
    await kit.apply(release(read, { wakeAt: await kit.tick() }, { inboxRead: 1 }));
    await kit.apply(release(unread));
    assert.deepEqual(await oneByOne(kit, 4), ["unread", "a0", "a1", "read"]);
  },

  async "tenants share evenly, and so do the agents of each"(kit, store) {
    await queue(store, "big", 30);
    await queue(store, "big", 30, { agent: "b" });
    for (const tenant of [null, "big'%é"]) await queue(store, tenant, 30);
    const ids = [...(await oneByOne(kit, 12)), ...(await kit.claimDue({ limit: 36, agents: BOTH })).ids];
    const count = (start: string): number => ids.filter((id) => id.startsWith(start)).length;
    const starts = ["a", addressOf("big'%é", ""), addressOf("big", "a"), addressOf("big", "b")];
    assert.deepEqual(starts.map(count), [16, 16, 8, 8]);
  },

  async "neither urgent runs nor high priorities starve the rest"(kit, store) {
    for (const id of await queue(store, "chatty", 30)) await store.post(id, URGENT);
    await queue(store, "high", 30, { priority: 9 });
    await queue(store, "low", 1, { priority: -9 });
    const tenants = (await oneByOne(kit, 24)).map(tenantOf);
    assert.deepEqual(
      tenants.filter((tenant) => tenant !== "chatty"),
      ["high", "low"],
    );
  },

  async "a timer that has run out takes its tenant's turn, and one that has not takes none"(kit, store) {
    await queue(store, "big", 10);
    const [woken, asleep] = [addressOf("small", "woken"), addressOf("other", "asleep")];
    await kit.park(asleep, { wakeAt: (await kit.tick()) + HOUR });
    const row = await kit.park(woken);
    await store.markDelivered(row, "", await kit.tick());
    assert.deepEqual(await oneByOne(kit, 3), [addressOf("big", "a0"), woken, addressOf("big", "a1")]);
  },

  async "a tenant's timers do not wait behind a flood of another's"(kit, store) {
    await kit.park("model", { wakeAt: (await kit.tick()) + HOUR });
    const [model] = (await store.contents({ part: "runs", after: null })).contents.runs ?? [];
    assert(typeof model === "object" && "row" in model);
    const timers = (tenant: string, length: number, wakeAt: number) =>
      Array.from({ length }, (_, n) => ({
        ...model,
        row: { ...model.row, id: addressOf(tenant, `t${n}`), createdAt: 1, wakeAt },
      }));
    const runs = [...timers("big", MOST_JOINING + 10, 2), ...timers("small", 3, 3)];
    await kit.change({}, { contents: { runs: [...runs, ...timers("later", 1, model.row.wakeAt ?? 0)] } });
    const { ids } = await kit.claimDue({ limit: 6 });
    assert.deepEqual(ids.map(tenantOf), ["big", "small", "big", "small", "big", "small"]);
  },

  async "priority and urgency move with a run"(kit, store) {
    await kit.add("high", { ...DUE, priority: 1 });
    await kit.add("answered", DUE);
    await store.post("answered", URGENT);
    const { runs = [] } = (await store.contents({ part: "runs", after: null })).contents;
    const copies = runs.flatMap((run) =>
      typeof run !== "string" && "row" in run ? { ...run, row: { ...run.row, id: `moved ${run.row.id}` } } : [],
    );
    for (const id of ["high", "answered"]) await store.erase(id);
    await kit.park("old", { wakeAt: 1 });
    await kit.change({}, { contents: { runs: copies } });
    assert.deepEqual(await oneByOne(kit, 3), ["moved answered", "moved high", "old"]);
  },
};
