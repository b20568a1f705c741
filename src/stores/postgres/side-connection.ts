// Connections made as a pool would make them, but outside it. Keeping one of the pool's own would starve a small pool,
// and stop its owner from ending it.
import type { Socket } from "node:net";
import type { Client, ClientBase, ClientConfig, Pool } from "pg";
import { systemClock } from "../../util/clock.ts";

const LOGIN_MS = 5_000;

type PoolParts = { readonly Client: new (options: ClientConfig) => Client; readonly options: ClientConfig };

/** Whether it is a whole `pg.Pool`, and not a wrapper that only passes queries on. */
export function canConnect(pool: object): pool is Pool {
  return "connect" in pool && "Client" in pool && "options" in pool;
}

/** `pg-native` shows none. */
export function socketOf(client: ClientBase): Socket | undefined {
  return (client as { connection?: { stream?: Socket } }).connection?.stream;
}

/** Lends a new connection, which keeps no process alive once it is made. */
export async function withSideConnection<T>(pool: object, use: (client: Client) => Promise<T>): Promise<T> {
  const { Client, options } = pool as PoolParts;
  const client = new Client(options).on("error", () => {});
  const giveUp = (): void => void socketOf(client)?.destroy(new Error(`no login in ${LOGIN_MS / 1000} s`));
  try {
    await client.connect().finally(systemClock.after(LOGIN_MS, giveUp, { background: true }));
    socketOf(client)?.unref();
    return await use(client);
  } finally {
    // A silent connection never answers the goodbye.
    client.end().catch(() => {});
  }
}
