import type { Clock } from "../util/clock.ts";
import { KeelsonError } from "../util/errors.ts";
import { memoryStore } from "./memory/index.ts";
import { checkStoreOptions } from "./options.ts";
import type { PostgresOptions, PostgresPool } from "./postgres/index.ts";
import { sqliteStore } from "./sqlite/index.ts";
import type { Store } from "./store.ts";

export type OpenOptions = {
  /** Set the store up if it does not exist (the default). Otherwise a missing store is `STORE_NOT_FOUND`. */
  readonly create?: boolean;
  /** Refuse every write with `STORE_READ_ONLY`, and create or migrate nothing. */
  readonly readOnly?: boolean;
};

export type ClockOption = {
  /** The store's time. PostgreSQL always uses its own. */
  readonly clock?: Clock;
};

export type OpenStoreOptions = OpenOptions & ClockOption & Pick<PostgresOptions, "failover">;

/** Opens a SQLite path, a `postgres://` or `postgresql://` URL, or `:memory:`. */
export async function openStore(location: string, options: OpenStoreOptions = {}): Promise<Store> {
  if (typeof location !== "string") throw refusal("is not text");
  checkStoreOptions("openStore", options);
  if (location === ":memory:") return memoryStore(options);
  if (/^postgres(ql)?:/i.test(location)) return postgresStore(location, options);
  if (location.trim() === "") throw refusal("is empty");
  // A mistyped URL must not become a file that is named after its password. One letter is a Windows drive.
  const scheme = /^[\s"']*([a-z][a-z\d+.-]{1,30}):/i.exec(location)?.[1];
  if (scheme !== undefined) throw refusal(`is not a URL that Keelson can open (it starts with "${scheme}:")`);
  if (/:\/\/|\bpassword\s*=|:[^\\/]*@/i.test(location)) throw refusal("looks like a mistyped connection string");
  return sqliteStore(location, options);
}

/** A store that workers on many machines may share. Takes a URL, or a `pg.Pool` that stays the caller's to end. */
export async function postgresStore(source: string | PostgresPool, options?: PostgresOptions): Promise<Store> {
  return (await import("./postgres/index.ts")).postgresStore(source, options);
}

function refusal(why: string): KeelsonError {
  return new KeelsonError(
    "INVALID_STORE_LOCATION",
    `The store's location ${why}. Give the path of a SQLite file, a postgres:// URL, or ":memory:".`,
  );
}
