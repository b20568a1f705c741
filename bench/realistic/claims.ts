import { type NewRun, openStore, type Store } from "../../dist/index.js";
import { testPostgres } from "../../test/support/postgres.ts";
import { median, onEmptyDatabase } from "../harness.ts";
import { type Finding, type Row, within } from "./row.ts";

const [TENANTS, LIMIT, ROUNDS, BATCH] = [10_000, 64, 41, 1_000];
const CLAIM = { agents: [{ agent: "a", revision: "r" }], limit: LIMIT, leaseMs: 3_600_000 };
const DUE = { status: "ready", due: true } as const;

export const claims: Row = {
  title: `claims of ${LIMIT} runs from a long queue`,
  usual: 100_000,
  unit: "queued runs",
  async measure(size) {
    const server = await testPostgres();
    const findings: Finding[] = [];
    try {
      for (const [name, on] of [["SQLite", undefined] as const, ["PostgreSQL", server] as const]) {
        const found = await onEmptyDatabase(on, (one) => onEmptyDatabase(on, (many) => compare(one, many, size)));
        findings.push(...found.map((each) => ({ ...each, what: `${name}: ${each.what}` })));
      }
    } finally {
      await server.close();
    }
    return findings;
  },
};

function runOf(tenant: string, id: string, start: NewRun["start"] = DUE): NewRun {
  const head = { seq: 1, digest: "d" };
  return { id: `${tenant}\u001f${id}`, agent: "a", parent: null, labels: {}, head, commits: ["c"], start };
}

async function filled(location: string, size: number, tenants: number): Promise<Store> {
  const store = await openStore(location);
  for (let from = 0; from < size; from += BATCH) {
    const numbers = Array.from({ length: Math.min(BATCH, size - from) }, (_, n) => from + n);
    await store.create(numbers.map((n) => runOf(`tenant-${n % tenants}`, `run-${n}`)));
  }
  return store;
}

async function compare(first: string, second: string, size: number): Promise<Finding[]> {
  const [one, many] = await Promise.all([filled(first, size, 1), filled(second, size, TENANTS)]);
  try {
    const [oneMs, manyMs]: [number[], number[]] = [[], []];
    for (let round = 0; round < ROUNDS; round++) {
      oneMs.push(await claimMs(one));
      manyMs.push(await claimMs(many));
    }
    const small = runOf("small", "run");
    const answered = runOf("tenant-0", "answered", { status: "waiting", due: false });
    await one.create([small]);
    await many.create([answered]);
    await many.post(answered.id, { key: "answer", body: "b", ready: true, urgent: true });
    return [
      within("a claim with 10,000 tenants, against one", median(manyMs), median(oneMs), 2, "ms"),
      await roundsUntil(one, small.id, "a small tenant's run"),
      await roundsUntil(many, answered.id, "an answered run"),
    ];
  } finally {
    await Promise.all([one.close(), many.close()]);
  }
}

async function claimMs(store: Store): Promise<number> {
  const began = performance.now();
  await store.claimDue(CLAIM);
  return performance.now() - began;
}

async function roundsUntil(store: Store, id: string, what: string): Promise<Finding> {
  let round = 1;
  while (round < ROUNDS && !(await store.claimDue(CLAIM)).rows.some((row) => row.id === id)) round++;
  return { what, figure: `round ${round}`, target: "within 2 rounds", met: round <= 2 };
}
