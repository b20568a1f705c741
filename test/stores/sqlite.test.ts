import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { describe, expect, onTestFinished, test } from "vitest";
import { openStore } from "../../src/stores/open.ts";
import { openDatabase } from "../../src/stores/sqlite/database.ts";
import { MIGRATIONS } from "../../src/stores/sqlite/schema.ts";
import { commit, eventually } from "../../src/testing/store-conformance/kit.ts";
import { scratchPath } from "../support/scratch.ts";
import { addRunHolding, everyWrite, inProcess, opened } from "./support.ts";

/** Another program's connection to the file. */
function connect(path: string) {
  const db = new DatabaseSync(path);
  onTestFinished(() => void (db.isOpen && db.close()));
  return db;
}

function execute(path: string, sql: string) {
  const db = connect(path);
  db.exec(sql);
  db.close();
}

/** The bytes of each file beside `path`, apart from shared memory, which any reader writes to. */
function filesBeside(path: string) {
  const names = readdirSync(dirname(path)).filter((name) => !name.endsWith("-shm"));
  return Object.fromEntries(names.map((name) => [name, readFileSync(join(dirname(path), name), "latin1")]));
}

async function expectRefusedUntouched(path: string, code: string) {
  const before = filesBeside(path);
  await expect(openStore(path)).rejects.toMatchObject({ code, message: expect.stringContaining(path) });
  expect(filesBeside(path)).toEqual(before);
}

async function storeWithOneRun() {
  const path = scratchPath();
  const { store, kit } = await opened(openStore(path));
  await kit.add("x");
  await store.close();
  return path;
}

describe("opening", () => {
  test("a new file and a reopened one are both in WAL mode with full flushes", () => {
    const path = scratchPath();
    for (const create of [true, false]) {
      const db = openDatabase(path, { create, readOnly: false });
      const settings = db.prepare("SELECT * FROM pragma_journal_mode, pragma_synchronous").get();
      db.close();
      expect({ ...settings }).toEqual({ journal_mode: "wal", synchronous: 2 });
    }
  });

  test("only the owner can read the file, its log and a directory that was made for it", async () => {
    const path = scratchPath("made/runs.db");
    const script = `process.umask(0); await new Kit(await openStore(location)).add("x"); process.kill(process.pid, 9);`;
    await inProcess(script, path).ended;
    const modes = [dirname(path), path, `${path}-wal`, `${path}-shm`].map((each) => statSync(each).mode & 0o777);
    expect(modes).toEqual([0o700, 0o600, 0o600, 0o600]);
  });

  test("an empty file that others can read is made private", async () => {
    const path = scratchPath();
    writeFileSync(path, "", { mode: 0o644 });
    await opened(openStore(path));
    expect(statSync(path).mode & 0o777).toBe(0o600);
  });

  test.each([
    ["one byte", (path) => writeFileSync(path, "\n")],
    ["text", (path) => writeFileSync(path, "not a database\n".repeat(1_000))],
    ["another program's database", (path) => execute(path, "CREATE TABLE runs (id)")],
    [
      "another program's database in WAL mode",
      (path) => execute(path, "PRAGMA journal_mode = WAL; CREATE TABLE t (a)"),
    ],
  ])("a file of %s is refused untouched", async (_, make) => {
    const path = scratchPath();
    make(path);
    await expectRefusedUntouched(path, "STORE_INVALID");
  });

  test("the log that another program left when it died is not folded into its database", async () => {
    const path = scratchPath();
    const script = `
      const { DatabaseSync } = await import("node:sqlite");
      new DatabaseSync(location).exec("PRAGMA journal_mode = WAL; CREATE TABLE t (a)");
      process.kill(process.pid, 9);`;
    await inProcess(script, path).ended;
    expect(statSync(`${path}-wal`).size).toBeGreaterThan(0);
    await expectRefusedUntouched(path, "STORE_INVALID");
  });

  test("a directory, or a path through a file, is refused", async () => {
    const path = await storeWithOneRun();
    for (const wrong of [dirname(path), join(path, "runs.db")]) {
      await expect(openStore(wrong)).rejects.toMatchObject({ code: "STORE_INVALID" });
    }
  });

  test("a newer schema is refused untouched", async () => {
    const path = await storeWithOneRun();
    execute(path, `PRAGMA user_version = ${MIGRATIONS.length + 1}`);
    await expectRefusedUntouched(path, "STORE_TOO_NEW");
  });

  test("a file that was cut short is reported as damaged, untouched", async () => {
    const path = await storeWithOneRun();
    writeFileSync(path, readFileSync(path).subarray(0, 20_000));
    await expectRefusedUntouched(path, "STORE_DAMAGED");
  });

  test.each([{ create: false }, { readOnly: true }])("with %o, nothing is created", async (options) => {
    const path = scratchPath("made/runs.db");
    await expect(openStore(path, options)).rejects.toMatchObject({ code: "STORE_NOT_FOUND" });
    expect(existsSync(dirname(path))).toBe(false);

    const { kit } = await opened(openStore(await storeWithOneRun(), options));
    expect(await kit.list()).toEqual(["x"]);
  });

  test("a read-only store refuses every write, and sees other processes' writes", async () => {
    const path = await storeWithOneRun();
    const { store, kit } = await opened(openStore(path, { readOnly: true }));
    await everyWrite(store, (call) => expect(call).rejects.toMatchObject({ code: "STORE_READ_ONLY" }));
    await inProcess(`await new Kit(await openStore(location)).add("y");`, path).ended;
    expect(await kit.list()).toEqual(["y", "x"]);
  });

  test("a closed store says so", async () => {
    const { store } = await opened(openStore(scratchPath()));
    await store.close();
    await everyWrite(store, (call) => expect(call).rejects.toMatchObject({ code: "STORE_CLOSED" }));
  });

  test("Node 22's warning about node:sqlite is not shown, and later warnings are", async () => {
    const script = `
      const load = process.getBuiltinModule;
      process.getBuiltinModule = (id) => {
        process.emitWarning("SQLite is an experimental feature", "ExperimentalWarning");
        return load(id);
      };
      await openStore(location);
      process.emitWarning("the user's own");`;
    const { stderr } = await inProcess(script, scratchPath()).ended;
    expect(stderr).toContain("the user's own");
    expect(stderr).not.toContain("SQLite");
  });
});

test("a full disk is STORE_FULL, loses nothing, and stores no part of the batch that met it", async () => {
  const path = scratchPath();
  const script = `
    const store = await openStore(location);
    const kit = new Kit(store);
    let rows = [await kit.add("x"), await kit.add("y")];
    try {
      for (;;) {
        await store.append(rows.map((row) => commit(row, { commit: { text: "a".repeat(20_000), digest: "d" } })));
        rows = [await kit.row("x"), await kit.row("y")];
      }
    } catch ({ code }) {
      console.log(JSON.stringify({ code, acknowledged: rows[0].head.seq, readable: (await kit.row("x")).head.seq }));
    }`;
  const through = ["sh", "-c", 'ulimit -f 4096 && exec "$@"', "sh"];
  const { code, acknowledged, readable } = JSON.parse((await inProcess(script, path, { through }).ended).stdout);
  expect({ code, readable }).toEqual({ code: "STORE_FULL", readable: acknowledged });
  expect(acknowledged).toBeGreaterThan(2);

  const { kit } = await opened(openStore(path));
  for (const id of ["x", "y"]) {
    const { row, commits } = await kit.load(id);
    expect(commits).toHaveLength(acknowledged);
    await kit.apply(commit(row));
  }
  expect(connect(path).prepare("PRAGMA integrity_check").get().integrity_check).toBe("ok");
});

describe("several processes on one file", () => {
  test("they can all create it at once, and each run is claimed by one of them", async () => {
    const path = scratchPath();
    const script = `
      const store = await openStore(location);
      const kit = new Kit(store);
      for (let n = 0; n < 40; n++) await kit.add(name + n, { start: { status: "ready", due: true } });
      for (let ids; (ids = (await kit.claimDue({ limit: 3 })).ids).length > 0; ) {
        for (const id of ids) await kit.apply(commit(await kit.row(id)));
        console.log(ids.join("\\n"));
      }`;
    const ends = await Promise.all(["a", "b", "c", "d"].map((name) => inProcess(script, path, { name }).ended));
    expect(ends).toMatchObject(Array(4).fill({ code: 0, stderr: "" }));
    const claimed = ends.flatMap(({ stdout }) => stdout.split("\n").filter(Boolean));
    const { kit } = await opened(openStore(path));
    expect(claimed).toHaveLength(160);
    expect(claimed.sort()).toEqual((await kit.list({ limit: 200 })).sort());
  });

  test("a writer that is killed leaves every acknowledged commit, and no lock", async () => {
    const path = scratchPath();
    const script = `
      const kit = new Kit(await openStore(location));
      for (let row = await kit.add("x"); ; row = await kit.apply(commit(row))) console.log(row.head.seq);`;
    const { child, output, ended } = inProcess(script, path);
    await eventually("it has made 50 commits", () => output.stdout.includes("\n50\n"));
    child.kill("SIGKILL");
    const acknowledged = (await ended).stdout.trim().split("\n").length;

    const { kit } = await opened(openStore(path));
    const { row, commits } = await kit.load("x");
    expect(row.head.seq).toBeGreaterThanOrEqual(acknowledged);
    expect(commits).toEqual(Array.from({ length: row.head.seq }, (_, n) => `c${n + 1}`));
    await kit.apply(commit(row));
  });

  test("a watcher hears of another process's post, and does not keep its own process alive", async () => {
    const path = await storeWithOneRun();
    const { store } = await opened(openStore(path));
    const heard = new Promise((resolve) => store.watch(resolve));
    const script = `const store = await openStore(location); store.watch(() => {}); await new Kit(store).post("x", "k");`;
    expect(await inProcess(script, path).ended).toMatchObject({ code: 0 });
    await heard;
  });

  test("a write waits for another's lock without blocking the event loop or reads", async () => {
    const path = await storeWithOneRun();
    const { kit } = await opened(openStore(path));
    const other = connect(path);
    other.exec("BEGIN IMMEDIATE");
    const posting = kit.post("x", "k");
    await kit.tick();
    expect((await kit.load("x")).inbox).toEqual([]);
    other.exec("COMMIT");
    expect(await posting).toBe("posted");
  });
});

describe("erase", () => {
  test("overwrites the run's content in the file, and empties the log", async () => {
    const path = scratchPath();
    const { store } = await opened(openStore(path));
    await addRunHolding(store, "x", "erased-secret");
    await addRunHolding(store, "y", "kept-secret");
    await store.erase("x");
    const bytes = Object.values(filesBeside(path)).join();
    expect([bytes.includes("kept-secret"), bytes.includes("erased-secret")]).toEqual([true, false]);
  });

  test("is not held up by a reader that never finishes", async () => {
    const path = await storeWithOneRun();
    const { store } = await opened(openStore(path));
    connect(path).exec("BEGIN; SELECT * FROM runs");
    expect(await store.erase("x")).toBe(true);
    expect(await store.load("x")).toBe("deleted");
  });
});
