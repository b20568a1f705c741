import { randomUUID } from "node:crypto";
import type { ClientBase, Pool, PoolClient } from "pg";
import { systemClock } from "../../util/clock.ts";
import { KeelsonError } from "../../util/errors.ts";
import { canConnect, socketOf } from "./side-connection.ts";
import { Watchdog } from "./watchdog.ts";

type Query = { text: string; values?: unknown[]; query_timeout?: number };

/** The part of a `pg.Pool` that Keelson uses. */
export interface PostgresPool {
  query(query: Query): Promise<{ rows: unknown[] }>;
  on(event: "error", listener: (error: Error) => void): unknown;
  off(event: "error", listener: (error: Error) => void): unknown;
}

export function isPool(value: Partial<PostgresPool> | null | undefined): boolean {
  return [value?.query, value?.on, value?.off].every((method) => typeof method === "function");
}

const CONNECT_TIMEOUT_MS = 10_000;
export const ANSWER_TIMEOUT_MS = 30_000;

export async function createPool(url: string): Promise<Pool> {
  const { default: pg } = await import("pg").catch((cause: unknown) => {
    const message = 'A PostgreSQL store needs the "pg" package, which could not be loaded. Run "npm install pg".';
    throw new KeelsonError("STORE_DRIVER_MISSING", message, { cause });
  });
  return new pg.Pool({
    connectionString: url,
    fallback_application_name: "keelson",
    connectionTimeoutMillis: CONNECT_TIMEOUT_MS,
    keepAlive: true,
    allowExitOnIdle: true,
  });
}

/** The pool as a store uses it: no statement waits for ever, or for long on a connection that has gone silent. */
export function guarded(pool: PostgresPool, { prepares }: { readonly prepares: boolean }): PostgresPool {
  const send = canConnect(pool) ? watched(pool, prepares) : (query: Query) => pool.query(query);
  return {
    // `query_timeout` covers only a query that has a connection, and a user's pool may wait for one for ever.
    async query(query) {
      const { promise: deadline, reject } = Promise.withResolvers<never>();
      const cancel = systemClock.after(ANSWER_TIMEOUT_MS, () => {
        reject(new Error(`no answer in ${ANSWER_TIMEOUT_MS / 1000} s`));
      });
      return Promise.race([deadline, send(query)]).finally(cancel);
    },
    on: (event, listener) => pool.on(event, listener),
    off: (event, listener) => pool.off(event, listener),
  };
}

type Session = {
  /** Starts each of its statements, so that they can be found at the server even through a pooler. */
  readonly tag: string;
  /** The watchdog's count of silences when it was first used. */
  readonly silences: number;
  /** A prepared statement saves a tenth of a lone commit's time. Poolers break them, so each connection is asked first. */
  prepares?: boolean;
};

function watched(pool: Pool, prepares: boolean): PostgresPool["query"] {
  const watchdog = new Watchdog(pool);
  const sessions = new WeakMap<PoolClient, Session>();
  const names = new Map<string, string>();
  const nameOf = (text: string): string | undefined => {
    if (!names.has(text)) names.set(text, `keelson_${names.size}`);
    return names.get(text);
  };
  // A connection that fails also fails its query. Unheard, its error would end the process.
  const ignore = (): void => {};

  async function checkOut(): Promise<[PoolClient, Session]> {
    for (;;) {
      const client = (await pool.connect()).on("error", ignore);
      const { silences } = watchdog;
      const session = sessions.get(client) ?? { tag: `/* keelson ${randomUUID()} */`, silences };
      sessions.set(client, session);
      if (session.silences === silences) return [client, session];
      // What silenced one connection has probably silenced those of its time, and trying each would outlast a lease.
      discard(client);
    }
  }

  return async (query) => {
    const [client, session] = await checkOut();
    const { tag } = session;
    try {
      session.prepares ??= prepares && (await watchdog.watch(client, tag, [], isDirect(client)));
      const name = session.prepares && query.values ? nameOf(query.text) : undefined;
      const sent = client.query({ ...query, text: tag + query.text, name });
      const answer = await watchdog.watch(client, tag, query.values ?? [], sent);
      client.off("error", ignore).release();
      return answer;
    } catch (error) {
      discard(client);
      throw error;
    }
  };
}

/** The pool would wait for a goodbye before it served the next in line. */
function discard(client: PoolClient): void {
  client.release(true);
  socketOf(client)?.destroy();
}

/** Whether the connection reaches the server itself. A pooler makes up the process id that it gives to clients. */
export async function isDirect(client: ClientBase, timeoutMs = ANSWER_TIMEOUT_MS): Promise<boolean> {
  const query = { text: "SELECT pg_backend_pid()::text AS text", query_timeout: timeoutMs };
  const { rows } = await client.query<{ text: string }>(query);
  return rows[0]?.text === String((client as { processID?: number }).processID);
}
