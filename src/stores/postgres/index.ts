import { KeelsonError } from "../../util/errors.ts";
import type { OpenOptions } from "../open.ts";
import { checkStoreOptions } from "../options.ts";
import type { Store } from "../store.ts";
import { Watchers } from "../watchers.ts";
import { Database } from "./database.ts";
import { listen } from "./listener.ts";
import { checkedSchema, isSynchronous, parseUrl } from "./location.ts";
import { createPool, guarded, isPool, type PostgresPool } from "./pool.ts";
import { prepareSchema } from "./schema.ts";
import { schema1Calls } from "./schema-1.ts";
import { storeCalls } from "./store.ts";

export type { PostgresPool };

export type PostgresOptions = OpenOptions & {
  /** The schema that holds Keelson's tables and nothing else. Defaults to the URL's `?schema=`, then to `keelson`. */
  readonly schema?: string;
  /**
   * "synchronous" says that only a standby which has every commit is ever promoted, so a new timeline alone is no restore.
   * Defaults to the URL's `?failover=`, then to "asynchronous".
   */
  readonly failover?: "synchronous" | "asynchronous";
};

/** A store that workers on many machines may share. Takes a URL, or a `pg.Pool` that stays the caller's to end. */
export async function postgresStore(source: string | PostgresPool, options: PostgresOptions = {}): Promise<Store> {
  checkStoreOptions("postgresStore", options);
  if (typeof source !== "string") {
    if (!isPool(source)) {
      throw new KeelsonError(
        "INVALID_STORE_LOCATION",
        "The store's location is neither text nor a pool. Give postgresStore a postgres:// URL, or the pg.Pool itself.",
      );
    }
    const synchronous = isSynchronous(options.failover);
    const database = new Database(
      guarded(source, { prepares: false }),
      checkedSchema(options.schema),
      "the given PostgreSQL pool",
    );
    return open(source, database, { ...options, synchronous }, async () => {});
  }
  const url = parseUrl(source);
  const schema = checkedSchema(options.schema ?? url.schema);
  const synchronous = isSynchronous(options.failover ?? url.failover);
  const pool = await createPool(source);
  // Its connections can still fail while they close, after the store has stopped listening.
  pool.on("error", () => {});
  const database = new Database(guarded(pool, { prepares: true }), schema, url.server);
  return open(pool, database, { ...options, synchronous }, () => pool.end());
}

async function open(
  pool: PostgresPool,
  database: Database,
  { create = true, readOnly = false, synchronous }: OpenOptions & { readonly synchronous: boolean },
  endPool: () => Promise<void>,
): Promise<Store> {
  const watchers: Watchers = new Watchers(() => listen(pool, database.schema, (id) => watchers.notify(id)));
  let closed: Promise<void> | undefined;
  const close = (): Promise<void> => {
    watchers.clear();
    closed ??= database.close().then(endPool);
    return closed;
  };
  try {
    const version = await prepareSchema(database, { create: create && !readOnly, readOnly });
    const under = (keyring?: string): Store => ({
      ...(version === 1 ? schema1Calls(database) : storeCalls(database, readOnly, synchronous, keyring)),
      remote: true,
      joinsTransactions: true,
      under,
      watch: (listener) => watchers.add(listener),
      close,
    });
    const store = under();
    // Notices a restore before any run is read.
    if (!readOnly) await store.state();
    return store;
  } catch (error) {
    await close();
    throw error;
  }
}
