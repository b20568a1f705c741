import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { memoryStore } from "../../src/stores/memory/index.ts";
import { openStore } from "../../src/stores/open.ts";
import type { Store } from "../../src/stores/store.ts";
import { storeConformance } from "../../src/testing/store-conformance/index.ts";
import { hasPgBouncer, hasPostgres, startPgBouncer, type TestPostgres, testPostgres } from "../support/postgres.ts";
import { scratchPath } from "../support/scratch.ts";
import { FULL_SIZE } from "../support/size.ts";

function conforms(location: () => string, every = 1) {
  const cases = storeConformance(() => openStore(location()));
  for (const { name, run } of cases.filter((_, at) => at % every === 0)) test(name, run);
}

describe("memory", () => conforms(() => ":memory:"));
describe("SQLite", () => conforms(scratchPath));

describe.skipIf(!hasPostgres())("PostgreSQL", () => {
  let postgres: TestPostgres;
  beforeAll(async () => {
    postgres = await testPostgres();
    return postgres.close;
  });
  describe("directly", () => conforms(() => postgres.freshUrl()));

  describe.skipIf(!hasPgBouncer())("through PgBouncer in transaction mode", () => {
    let bouncer: TestPostgres;
    beforeAll(async () => {
      // A server connection that holds the plans of a hundred schemas is slow to notice each new one, and looks silent meanwhile.
      bouncer = await startPgBouncer(postgres, { server_lifetime: "2" });
    });
    afterAll(() => bouncer.close());
    conforms(() => bouncer.freshUrl(), FULL_SIZE ? 1 : 5);
  });
});

const FLAWS: Record<string, (store: Store) => Partial<Store>> = {
  "ignores the guard": (store) => ({ append: (all) => store.append(all.map((each) => ({ ...each, guarded: false }))) }),
  "ignores the epoch": (store) => ({ append: (all) => store.append(all.map((each) => ({ ...each, epoch: 1 }))) }),
  "ignores labels": (store) => ({ list: (query) => store.list({ ...query, labels: {} }) }),
  "ignores ifEpoch": (store) => ({ erase: (id) => store.erase(id) }),
  "cuts keys at NUL": (store) => ({ post: (id, item) => store.post(id, { ...item, key: item.key.split("\0")[0] }) }),
};

test.each(Object.entries(FLAWS))("the suite fails a store that %s", async (_, flaw) => {
  const cases = storeConformance(() => {
    const store = memoryStore();
    return { ...store, ...flaw(store) };
  });
  await expect(Promise.all(cases.map(({ run }) => run()))).rejects.toMatchObject({ code: "ERR_ASSERTION" });
});
