import { chmodSync, existsSync, mkdirSync, statSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import type { DatabaseSync } from "node:sqlite";
import { storeFault } from "../faults.ts";
import type { OpenOptions } from "../open.ts";
import { MIGRATIONS, migrate, PAGE_BYTES, versionOf } from "./schema.ts";

/** Earlier versions can corrupt a WAL that two connections reset at once. */
const OLDEST_SQLITE = "3.51.3";
const SMALLEST_DATABASE_BYTES = 512;
/** Until a new file is in WAL mode, its readers and its writer exclude each other, and must wait for their turns. */
const SETUP_BUSY_MS = 100;

/** Opens a Keelson database, setting it up or migrating it if need be. Writes nothing to a file that is anything else. */
export function openDatabase(path: string, { create, readOnly }: Required<OpenOptions>): DatabaseSync {
  ensureFile(path, create);
  // Closing a writable connection would fold a leftover log into the file, whoever it belongs to.
  if (!readOnly && existsSync(`${path}-wal`)) connect(path, true, (db) => versionOf(db, path)).close();

  return connect(path, readOnly, (db) => {
    const version = versionOf(db, path);
    if (version === 0 && !create) throw storeFault("STORE_NOT_FOUND", path, { why: "the file is empty" });
    // fullfsync matters on macOS, where a plain fsync stops at the drive's cache.
    db.exec("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON");
    if (version === 0) prepareEmpty(db, path);
    if (version < MIGRATIONS.length && !readOnly) migrate(db, path);
    if (!readOnly && db.prepare("PRAGMA journal_mode = WAL").get()?.journal_mode !== "wal") {
      throw storeFault("STORE_UNSUPPORTED", path, { why: "it cannot use WAL mode", next: "Move it to a local disk." });
    }
    db.exec("PRAGMA busy_timeout = 0; PRAGMA cache_size = -16384; PRAGMA journal_size_limit = 33554432");
  });
}

function ensureFile(path: string, create: boolean): void {
  const stats = statSync(path, { throwIfNoEntry: false });
  if (stats) {
    if (!stats.isFile()) {
      throw storeFault("STORE_INVALID", path, { why: stats.isDirectory() ? "it is a directory" : "it is not a file" });
    }
    // SQLite would take a file of one byte for an empty one, and overwrite it.
    if (stats.size > 0 && stats.size < SMALLEST_DATABASE_BYTES) {
      throw storeFault("STORE_INVALID", path, { why: "file is not a database" });
    }
    return;
  }
  if (!create) throw storeFault("STORE_NOT_FOUND", path);
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  // SQLite gives the -wal and -shm files this file's mode. Appending nothing is safe if another process got here first.
  writeFileSync(path, "", { flag: "a", mode: 0o600 });
}

function connect(path: string, readOnly: boolean, prepare: (db: DatabaseSync) => unknown): DatabaseSync {
  const db = new (loadSqlite().DatabaseSync)(path, { readOnly, timeout: SETUP_BUSY_MS });
  try {
    const version = String(db.prepare("SELECT sqlite_version() AS version").get()?.version);
    if (isOlder(version, OLDEST_SQLITE)) {
      throw storeFault("STORE_UNSUPPORTED", path, {
        why: `this Node has SQLite ${version}, which can corrupt a file that several processes share`,
        next: `Use Node 22.22.3+ or 24.15+, which have SQLite ${OLDEST_SQLITE} or later.`,
      });
    }
    prepare(db);
    return db;
  } catch (error) {
    db.close();
    throw error;
  }
}

function isOlder(version: string, than: string): boolean {
  const rank = (text: string): number => text.split(".").reduce((sum, part) => sum * 1000 + Number(part), 0);
  return rank(version) < rank(than);
}

function prepareEmpty(db: DatabaseSync, path: string): void {
  // The empty file may have been made by someone else, with a looser mode.
  chmodSync(path, 0o600);
  db.exec(`PRAGMA page_size = ${PAGE_BYTES}`);
  // Lets a deletion give space back to a full disk. It cannot be turned on later without copying the file.
  db.exec("PRAGMA auto_vacuum = INCREMENTAL");
}

/** Node 22 warns that the module is experimental as it loads, which a user can do nothing about. */
function loadSqlite(): typeof import("node:sqlite") {
  const { emitWarning } = process;
  process.emitWarning = () => {};
  try {
    return process.getBuiltinModule("node:sqlite");
  } finally {
    process.emitWarning = emitWarning;
  }
}
