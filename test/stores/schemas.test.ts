import { hash } from "node:crypto";
import { DatabaseSync } from "node:sqlite";
import pg from "pg";
import { expect, onTestFinished, test } from "vitest";
import { openStore } from "../../src/stores/open.ts";
import { STEP_1 } from "../../src/stores/postgres/steps/1.ts";
import { MIGRATIONS } from "../../src/stores/sqlite/schema.ts";
import { Kit } from "../../src/testing/store-conformance/kit.ts";
import { fingerprint } from "../../src/util/fingerprint.ts";
import { schemaOf } from "../support/postgres.ts";
import { onEachDatabase } from "../support/runtimes.ts";
import { FULL_SIZE } from "../support/size.ts";
import { sql } from "../support/sql.ts";
import { everyWrite, opened } from "./support.ts";

test("the released step of the SQLite schema is as it was released", () => {
  expect(hash("sha256", MIGRATIONS[0].sql).slice(0, 16)).toBe("7cd017134147adc7");
});

onEachDatabase((freshStore, database) => {
  const today = MIGRATIONS.length;

  /** A store as the next release leaves it, having added a table. */
  async function migratedFurther(oldest: number) {
    const location = freshStore();
    await (await openStore(location)).close();
    await sql(location, "CREATE TABLE novelties (id text)");
    await sql(location, `INSERT INTO schemas VALUES (${today + 1}, ${oldest})`);
    await sql(
      location,
      `${database === "SQLite" ? "PRAGMA user_version" : "UPDATE keelson_version SET version"} = ${today + 1}`,
    );
    return location;
  }

  async function makeSchema1(location: string, rows: string) {
    if (database === "SQLite") {
      using db = new DatabaseSync(location);
      db.exec(MIGRATIONS[0].sql + rows);
    } else {
      const version = "CREATE TABLE keelson_version AS SELECT 1 AS version";
      await sql(location, `CREATE SCHEMA "${schemaOf(location)}"; ${version}; ${STEP_1} ${rows}`);
    }
  }

  test("the rows of schema 1 are scheduled: a lapsed lease, then starts and timers as they fell due", async () => {
    const location = freshStore();
    await makeSchema1(
      location,
      `INSERT INTO runs (key, id, wake_at, lease_until) VALUES
         (1, 'timer', 30, NULL), (2, 'new', 10, NULL), (3, 'lapsed', NULL, 40), (4, 'asleep', 9000000000000, NULL), (5, 'last', 50, NULL);
       UPDATE runs SET agent = 'a', labels = '{}', status = 'ready', epoch = 1, recoveries = 0, created_at = 10;`,
    );
    const store = await openStore(location);
    onTestFinished(() => store.close());
    const kit = new Kit(store);
    const claim = async () => (await kit.claimDue({ limit: 3 })).ids;
    expect([await claim(), await claim()]).toEqual([["lapsed", "new", "timer"], ["last"]]);
  });

  test.runIf(FULL_SIZE && database !== "SQLite")(
    "a migration that a backup holds up says so, and can be repeated",
    async () => {
      const location = freshStore();
      await makeSchema1(location, "");
      const backup = new pg.Client(location);
      onTestFinished(() => backup.end());
      await backup.connect();
      await backup.query(`BEGIN; LOCK TABLE "${schemaOf(location)}".runs IN ACCESS SHARE MODE`);
      await expect(openStore(location)).rejects.toMatchObject({
        code: "STORE_UNAVAILABLE",
        message: expect.stringContaining("its migration waited 10 s"),
      });
      await backup.query("COMMIT");
      await (await openStore(location)).close();
    },
  );

  test("schema 1, opened read-only, is read in pages and has no snapshots", async () => {
    const location = freshStore();
    const rows = `
      INSERT INTO runs (key, id, agent, parent, labels, status, head_seq, inbox_posted, inbox_read, updated_at)
      VALUES (1, 'r', 'a', 'p', '{}', 'waiting', 4, 1, 1, 0);
      INSERT INTO commits VALUES (1, 1, 'aa'), (1, 2, 'éé'), (1, 3, 'cc'), (1, 4, 'dd');
      INSERT INTO inbox VALUES (1, 1, '${fingerprint("k")}', NULL);`;
    await makeSchema1(location, rows);
    const { store, kit } = await opened(openStore(location, { readOnly: true }));
    const first = await kit.load("r", 0, { bytes: 6, snapshot: 9 });
    expect([first.commits, first.snapshot, first.row.mark]).toEqual([["aa", "éé"], undefined, null]);
    expect((await kit.load("r", 2, { bytes: 0 })).commits).toEqual(["cc"]);
    expect((await kit.load("r", 1)).commits).toEqual(["éé", "cc", "dd"]);
    expect(await store.load("other", 0, { bytes: 1 })).toBe("missing");
    expect([await store.past("r", 0, 9), await store.sharedText("x")]).toEqual([[], undefined]);
    expect([await store.wasPosted("r", "k"), await store.wasPosted("r", "other")]).toEqual([true, false]);
    expect(await store.heads(["other", "r"])).toMatchObject([{ id: "r", seq: 4, lease: "none", unread: 0 }]);
    expect(await kit.list({ parent: "p", status: ["waiting"] })).toEqual(["r"]);
    expect([await kit.list({ containing: "R" }), await kit.list({ containing: "x" })]).toEqual([["r"], []]);
    expect(await store.writtenTools()).toEqual([]);
    for (const each of [store, (await opened(openStore(location))).store])
      expect(await each.waiting({ status: ["waiting"], limit: 5 })).toEqual([{ id: "r", since: 0 }]);
  });

  test("a schema that the next release has only added to is used as it is", async () => {
    const location = await migratedFurther(today);
    await everyWrite((await opened(openStore(location))).store, (call) => call);
    expect(await sql(location, "SELECT max(version) AS version FROM schemas")).toEqual([{ version: today + 1 }]);
  });

  test.each([false, true])(
    "a schema that no longer allows this release is refused (readOnly: %s)",
    async (readOnly) => {
      await expect(openStore(await migratedFurther(today + 1), { readOnly })).rejects.toMatchObject({
        code: "STORE_TOO_NEW",
      });
    },
  );
});
