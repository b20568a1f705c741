import assert from "node:assert/strict";
import type { ListQuery, PastWrite, WritesQuery } from "../../stores/store.ts";
import { addressOf } from "../../util/address.ts";
import { type Cases, newRun } from "./kit.ts";

// One name begins with another, and one would match every other in a pattern.
const TENANTS = ["a", "ab", "%", null];

export const tenantCases: Cases = {
  async "list keeps to a tenant, beside other filters and across pages"(_, store) {
    const runs = [1, 2, 3].flatMap((n) =>
      TENANTS.map((tenant) => newRun(addressOf(tenant, `r${n}`), { labels: { odd: String(n % 2), tenant: "a" } })),
    );
    await store.create(runs);
    const ids = async (query: Partial<ListQuery>): Promise<string[]> => {
      const { rows, cursor } = await store.list({ ...query, limit: 1 });
      return [...rows.map(({ id }) => id), ...(cursor === undefined ? [] : await ids({ ...query, cursor }))];
    };
    for (const tenant of ["a", "%"]) {
      const of = (...numbers: number[]): string[] => numbers.map((n) => addressOf(tenant, `r${n}`));
      assert.deepEqual(await ids({ tenant }), of(3, 2, 1));
      assert.deepEqual(await ids({ tenant, labels: { odd: "1" } }), of(3, 1));
      await store.erase(addressOf(tenant, "r2"));
      assert.deepEqual(await ids({ tenant }), of(3, 1));
    }
    assert.deepEqual(await ids({ tenant: "nobody" }), []);
    assert.equal((await ids({})).length, runs.length - 2);
  },

  async "listWrites keeps to a tenant, and tenants that list one key have records of their own"(kit, store) {
    const pastWrites = ["pay", "mail", "pay"].flatMap((tool, n) =>
      TENANTS.map(
        (tenant): PastWrite => ({
          kind: "written",
          runId: addressOf(tenant, "r"),
          at: n + 1,
          family: "r",
          identity: `k${n} of ${tenant}`,
          listed: { tool, keyIdentity: `k${n}`, approvedBy: null },
        }),
      ),
    );
    await kit.change({}, { pastWrites });
    const times = async (query: Partial<WritesQuery>): Promise<number[]> => {
      const { rows, cursor } = await store.listWrites({ ...query, limit: 1 });
      return [...rows.map(({ at }) => at), ...(cursor === undefined ? [] : await times({ ...query, cursor }))];
    };
    for (const tenant of ["a", "%"]) {
      assert.deepEqual(await times({ tenant }), [3, 2, 1]);
      assert.deepEqual(await times({ tenant, tool: "pay" }), [3, 1]);
      assert.deepEqual(await times({ tenant, tool: "pay", keyIdentity: "k0" }), [1]);
    }
    assert.deepEqual(await times({ tenant: "nobody" }), []);
    assert.deepEqual(await times({ keyIdentity: "k1" }), [2, 2, 2, 2]);
    assert.deepEqual([(await kit.record("k0 of a")).count, (await kit.record("k0")).count], [1, 0]);
  },
};
