// Tells a silent connection from a slow statement. They look the same from here, so it asks the server, on a new
// connection, which statements it is working on.
import type { Socket } from "node:net";
import type { ClientBase, Pool } from "pg";
import { socketOf, withSideConnection } from "./side-connection.ts";

/** Time is counted in ticks, so that a stall of this process does not pass for silence. */
const TICK_MS = 500;
const QUIET_TICKS = 2;
/** An upload's progress cannot be seen, so it is given as long as a slow link needs. */
const UPLOAD_BYTES_PER_TICK = 128 * 1024;
const ASK_TIMEOUT_MS = 10_000;

/** Null if the server cannot say: it keeps no record, or it may be one of several standbys behind one address. */
const AT_WORK = `SELECT CASE WHEN current_setting('track_activities')::boolean AND NOT pg_is_in_recovery() THEN (
    SELECT coalesce(string_agg(left(query, 64), ' '), '') FROM pg_catalog.pg_stat_activity
    WHERE state = 'active' AND wait_event_type IS DISTINCT FROM 'Client'
  ) END AS text`;

type Statement = {
  readonly socket: Socket;
  readonly tag: string;
  readonly uploadTicks: number;
  readonly fail: (error: Error) => void;
  bytesRead: number;
  quietTicks: number;
  /** The tick at which it fails unless a byte has come. An answer may have been on its way when the server was asked. */
  lastTick: number;
};

export class Watchdog {
  /** How many connections it has found silent. */
  silences = 0;
  readonly #pool: Pool;
  readonly #statements = new Set<Statement>();
  #timer: NodeJS.Timeout | undefined;
  #asking = false;

  constructor(pool: Pool) {
    this.#pool = pool;
  }

  /** Gives the answer to a statement that starts with `tag`, or rejects once it is plain that none will come. */
  watch<T>(client: ClientBase, tag: string, values: readonly unknown[], answer: Promise<T>): Promise<T> {
    const socket = socketOf(client);
    if (!socket) return answer;
    const { promise, resolve, reject: fail } = Promise.withResolvers<T>();
    const uploadTicks = Math.floor(sizeOf(values) / UPLOAD_BYTES_PER_TICK);
    const statement = {
      socket,
      tag,
      uploadTicks,
      fail,
      bytesRead: socket.bytesRead,
      quietTicks: 0,
      lastTick: Infinity,
    };
    this.#statements.add(statement);
    this.#timer ??= setInterval(() => this.#tick(), TICK_MS).unref();
    answer.then(resolve, fail);
    return promise.finally(() => this.#statements.delete(statement));
  }

  #tick(): void {
    if (this.#statements.size === 0) {
      clearInterval(this.#timer);
      this.#timer = undefined;
    }
    const suspects: Statement[] = [];
    for (const statement of this.#statements) {
      const { bytesRead } = statement.socket;
      if (bytesRead !== statement.bytesRead) Object.assign(statement, { bytesRead, quietTicks: 0, lastTick: Infinity });
      else if (++statement.quietTicks >= statement.lastTick) {
        this.silences++;
        statement.fail(new Error("its connection went silent"));
      } else if (statement.lastTick === Infinity && statement.quietTicks >= QUIET_TICKS + statement.uploadTicks) {
        suspects.push(statement);
      }
    }
    if (suspects.length > 0 && !this.#asking) void this.#ask(suspects);
  }

  async #ask(suspects: readonly Statement[]): Promise<void> {
    this.#asking = true;
    const atWork = await this.#atWork();
    this.#asking = false;
    if (atWork === null) return;
    for (const statement of suspects) {
      if (statement.quietTicks < QUIET_TICKS || atWork.includes(statement.tag)) continue;
      // The next tick may be only a moment away.
      statement.lastTick = statement.quietTicks + 2;
    }
  }

  /** The starts of the statements that the server is working on: none if it cannot be reached, and null if unknown. */
  async #atWork(): Promise<string | null> {
    let reached = false;
    try {
      return await withSideConnection(this.#pool, async (client) => {
        reached = true;
        const query = { text: AT_WORK, query_timeout: ASK_TIMEOUT_MS };
        return (await client.query<{ text: string | null }>(query)).rows[0]?.text ?? null;
      });
    } catch (error) {
      // A pooler with a long queue, or a server that refuses one more connection, is busy and not gone.
      return reached || (error as { severity?: string }).severity ? null : "";
    }
  }
}

function sizeOf(value: unknown): number {
  if (Array.isArray(value)) return value.reduce((sum: number, each) => sum + sizeOf(each), 0);
  return typeof value === "string" || value instanceof Uint8Array ? value.length : 0;
}
