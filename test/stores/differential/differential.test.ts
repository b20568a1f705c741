import pg from "pg";
import { beforeAll, describe, expect, test } from "vitest";
import { memoryStore, openStore, type Store } from "../../../src/index.ts";
import { hasPostgres, schemaOf, type TestPostgres, testPostgres } from "../../support/postgres.ts";
import { scratchPath } from "../../support/scratch.ts";
import { compare, type Opener } from "./compare.ts";

const seed = Number(process.env.DIFF_SEED ?? 1);
/** Multiplies the number of sequences. */
const scale = Number(process.env.DIFF_SCALE ?? 1);
const [SEQUENCES, CALLS] = [2, 1_000];

const OUTCOMES = {
  append: ["stored", "unread", "conflict", "fenced", "KEY_MISSING"],
  claim: ["claimed", "held", "missing", "deleted"],
  post: ["posted", "duplicate", "ended", "missing", "deleted"],
  changeState: ["changed", "stale", "refused"],
  changeSchedules: ["stale"],
  create: [true, false],
  renew: [true, false],
  erase: [true, false],
  load: ["snapshot", "deleted"],
  list: ["more"],
  listWrites: ["more"],
  ...Object.fromEntries(
    "claimDue announce past waiting usage listCounters dueSchedules sendDeltas readDeltas"
      .split(" ")
      .map((method) => [method, ["some"]]),
  ),
};

async function agrees(others: Record<string, Opener>, first = seed, count = SEQUENCES * scale) {
  let reached = new Set<string>();
  for (let at = 0; at < count; at++) reached = reached.union(await compare(first + at, CALLS, others));
  return reached;
}

test("the sequences call every method of the port, and meet its refusals", async () => {
  // Every call goes through `under`. Hints may be lost or needless, so `watch` has no one right answer.
  const methods = Object.keys(memoryStore()).filter((method) => !["under", "watch", "close"].includes(method));
  const outcomes = Object.entries(OUTCOMES).flatMap(([method, all]) => all.map((each) => `${method}: ${each}`));
  expect([...new Set([...methods, ...outcomes]).difference(await agrees({}, 1, SEQUENCES))]).toEqual([]);
});

test("SQLite answers as the memory store does", { timeout: 120_000 * scale }, async () => {
  await agrees({ SQLite: async (clock) => ({ store: await openStore(scratchPath(), { clock }) }) });
});

describe.skipIf(!hasPostgres())("PostgreSQL", () => {
  let postgres: TestPostgres;
  beforeAll(async () => {
    postgres = await testPostgres();
    return postgres.close;
  });

  /** The store reads the server's clock in one function. In this schema, that function reads a table instead. */
  const open: Opener = async (clock) => {
    const url = postgres.freshUrl();
    const [store, schema] = [await openStore(url), schemaOf(url)];
    const client = new pg.Client(url);
    await client.connect();
    await client.query(`
      CREATE UNLOGGED TABLE ${schema}.test_clock AS SELECT ${clock.now()}::bigint AS ms;
      CREATE OR REPLACE FUNCTION ${schema}.now_ms() RETURNS bigint LANGUAGE sql AS 'SELECT ms FROM ${schema}.test_clock'`);
    const { rows: stillReading } = await client.query(
      `SELECT proname FROM pg_proc WHERE pronamespace = $1::regnamespace AND prosrc ~* '_timestamp|\\mnow\\(|localtime'`,
      [schema],
    );
    expect(stillReading).toEqual([]);
    return {
      store: { ...store, close: () => client.end().then(store.close) },
      setTime: (now) => client.query(`UPDATE ${schema}.test_clock SET ms = $1`, [now]),
    };
  };

  test("answers as the memory store does", { timeout: 120_000 * scale }, async () => {
    await agrees({ PostgreSQL: open });
  });
});

const FLAWS: Record<string, (store: Store) => Partial<Store>> = {
  "renews for a millisecond too long": (store) => ({ renew: (leases, leaseMs) => store.renew(leases, leaseMs + 1) }),
  "forgets that an item is urgent": (store) => ({ post: (id, item) => store.post(id, { ...item, urgent: false }) }),
  "never keeps records": (store) => ({ erase: (id, options) => store.erase(id, { ...options, keepRecords: false }) }),
};

test.each(Object.entries(FLAWS))("the comparison fails a store that %s", async (_, flaw) => {
  const flawed = (store: Store): Store => ({ ...store, ...flaw(store), under: (id) => flawed(store.under(id)) });
  const open: Opener = async (clock) => ({ store: flawed(memoryStore({ clock })) });
  await expect(agrees({ flawed: open }, 1, SEQUENCES)).rejects.toThrow("flawed differs from memory");
});
