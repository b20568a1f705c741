// What must cost the same however much a store holds. Work is counted, never timed.
import { expect, onTestFinished, test, vi } from "vitest";
import { openStore } from "../../src/stores/open.ts";
import { Connection } from "../../src/stores/sqlite/connection.ts";
import { commit, newRun } from "../../src/testing/store-conformance/kit.ts";
import { onEachDatabase } from "../support/runtimes.ts";
import { scratchPath } from "../support/scratch.ts";
import { connectTo, sql } from "../support/sql.ts";
import { opened } from "./support.ts";

/** How many index entries PostgreSQL reads for a call of one of the store's functions. */
async function entriesRead(location: string, call: string) {
  const client = await connectTo(location);
  onTestFinished(() => client.end());
  await client.query(`BEGIN; SELECT ${call}`);
  const { rows } = await client.query(`SELECT sum(pg_stat_get_xact_tuples_returned(oid))::integer AS read
    FROM pg_class WHERE relnamespace = current_schema()::regnamespace`);
  return rows[0].read;
}

function spyOn(method: "get" | "write") {
  const spy = vi.spyOn(Connection.prototype, method);
  onTestFinished(() => spy.mockRestore());
  return spy;
}

onEachDatabase((freshStore, database) => {
  test("a live child is found without passing ended children or other live runs", async () => {
    const location = freshStore();
    const { store, kit } = await opened(openStore(location));
    await kit.add("live", { parent: "p" });
    const ended = { parent: "p", start: { status: "completed", due: false } } as const;
    await store.create(Array.from({ length: 2_000 }, (_, n) => newRun(`r${n}`, n % 2 ? ended : { parent: "q" })));
    const seeks = spyOn("get");
    expect(await kit.list({ parent: "p", status: ["running", "ready"], limit: 1 })).toEqual(["live"]);
    const call = "list_runs('{running,ready}', NULL, 'p', '{}', 9e15::bigint, 9e15::bigint, 2)";
    expect(database === "SQLite" ? seeks.mock.calls.length : await entriesRead(location, call)).toBeLessThan(20);
  });

  test.runIf(database === "PostgreSQL")("a page reads little more than its own commits", async () => {
    const location = freshStore();
    const { kit } = await opened(openStore(location));
    await kit.add("r", { commits: Array(2_000).fill("c"), head: { seq: 2_000, digest: "d" } });
    expect(await entriesRead(location, "load_page('r', 100, 5, NULL)")).toBeLessThan(100);
  });
});

test("SQLite erases a long run in steps, and whoever opens it next finishes an erasure that was cut short", async () => {
  const path = scratchPath();
  const { store, kit } = await opened(openStore(path));
  const long = await kit.add("long", { commits: Array(5_000).fill("c"), head: { seq: 5_000, digest: "d" } });
  await kit.apply(commit(long, { snapshot: { text: "s", keepFrom: 0, past: "p" } }));
  await kit.add("kept");
  const left =
    "SELECT count(*) AS n FROM (SELECT run FROM commits UNION ALL SELECT run FROM snapshots UNION ALL SELECT run FROM pasts)";

  const { write } = Connection.prototype;
  spyOn("write").mockImplementationOnce(write).mockRejectedValueOnce(new Error("died"));
  await expect(store.erase("long")).rejects.toThrow("died");
  expect([await store.load("long"), await sql(path, left)]).toEqual(["deleted", [{ n: 3_004 }]]);

  await opened(openStore(path));
  expect([await sql(path, left), await sql(path, "SELECT * FROM erasing")]).toEqual([[{ n: 1 }], []]);
});
