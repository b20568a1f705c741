import { resolve } from "node:path";
import { systemClock } from "../../util/clock.ts";
import { KeelsonError } from "../../util/errors.ts";
import { embeddedStore } from "../embedded/store.ts";
import type { ClockOption, OpenOptions } from "../open.ts";
import { checkStoreOptions } from "../options.ts";
import type { Store } from "../store.ts";
import { whenFree } from "./busy.ts";
import { Connection } from "./connection.ts";
import { openDatabase } from "./database.ts";
import { finishErasing } from "./erasing.ts";
import { isFull } from "./faults.ts";
import { withHighWater } from "./high-water.ts";
import { Reserve } from "./reserve.ts";
import { versionOf } from "./schema.ts";
import { sqliteTables } from "./tables.ts";

export type SqliteOptions = OpenOptions & ClockOption;

/** A store in one file on a local disk, which any number of processes on that machine may share. */
export async function sqliteStore(path: string, options: SqliteOptions = {}): Promise<Store> {
  if (typeof path !== "string") {
    throw new KeelsonError(
      "INVALID_STORE_LOCATION",
      "The store's location is not text. Give sqliteStore the path of a file.",
    );
  }
  checkStoreOptions("sqliteStore", options);
  const { clock = systemClock, create = true, readOnly = false } = options;
  // An absolute path also keeps SQLite from reading the name as a URI or as a temporary database.
  const file = resolve(path);
  const open = () => whenFree(file, () => openDatabase(file, { create: create && !readOnly, readOnly }));
  const db = await open().catch((error: unknown) => {
    if (isFull(error) && couldLend(file)) return open();
    throw error;
  });
  const sql = new Connection(db, file, readOnly);
  try {
    const tables = sqliteTables(sql, await whenFree(file, () => versionOf(db, file)));
    if (readOnly) return embeddedStore({ ...tables, state: () => ({ ...tables.state(), readOnly: true }) }, clock);
    const store = embeddedStore(withHighWater(tables, sql, file), clock);
    // Notices a restore before any run is read.
    await store.state();
    // The store is of use even if this fails, and the next erasure tries again.
    await finishErasing(sql).catch(() => {});
    return store;
  } catch (error) {
    sql.close();
    throw error;
  }
}

function couldLend(file: string): boolean {
  try {
    return new Reserve(file).lend();
  } catch {
    // There is no database yet, or this user may only read it.
    return false;
  }
}
