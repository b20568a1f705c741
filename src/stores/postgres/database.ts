import { systemClock } from "../../util/clock.ts";
import { storeFault } from "../faults.ts";
import type { Transaction } from "../transaction.ts";
import { isSerializationFailure, postgresFault } from "./faults.ts";
import { ANSWER_TIMEOUT_MS, type PostgresPool } from "./pool.ts";

/** One schema, reached through a pool. Every statement stands alone, and ends in an answer or a coded error. */
export class Database {
  readonly schema: string;
  /** Names the store in errors. */
  readonly where: string;
  readonly #pool: PostgresPool;
  readonly #running = new Set<Promise<unknown>>();
  #closed = false;

  // The pool has already dropped the idle connection that failed. Unheard, its error would end the process.
  readonly #onIdleError = (): void => {};

  constructor(pool: PostgresPool, schema: string, server: string) {
    this.#pool = pool;
    this.schema = schema;
    this.where = `${server} (schema ${schema})`;
    pool.on("error", this.#onIdleError);
  }

  /** Statements answer in one column, `text`, so that the type parsers of a user's pool cannot change a value. */
  async query(text: string, values?: unknown[]): Promise<string[]> {
    if (this.#closed) throw storeFault("STORE_CLOSED", this.where);
    const answer = this.#send(text, values);
    this.#running.add(answer);
    try {
      return await answer;
    } finally {
      this.#running.delete(answer);
    }
  }

  /** A statement that fails has ended the caller's transaction, so it is not sent again. */
  async queryIn(transaction: Transaction, text: string, values: unknown[]): Promise<string[]> {
    if (this.#closed) throw storeFault("STORE_CLOSED", this.where);
    try {
      return ((await transaction.query({ text, values })).rows as { text: string }[]).map((row) => row.text);
    } catch (error) {
      throw postgresFault(error, `${this.where}, through the given transaction,`);
    }
  }

  async json<T>(text: string, values?: unknown[]): Promise<T> {
    const [answer = "null"] = await this.query(text, values);
    return JSON.parse(answer);
  }

  /** Resolves once the statements under way have ended. */
  async close(): Promise<void> {
    this.#closed = true;
    await Promise.allSettled(this.#running);
    this.#pool.off("error", this.#onIdleError);
  }

  async #send(text: string, values: unknown[] | undefined): Promise<string[]> {
    for (const end = systemClock.monotonic() + ANSWER_TIMEOUT_MS; ; ) {
      try {
        // A script of several statements answers with a list of results, and so with no rows.
        const { rows = [] } = await this.#pool.query({ text, values, query_timeout: ANSWER_TIMEOUT_MS });
        return (rows as { text: string }[]).map((row) => row.text);
      } catch (error) {
        if (!isSerializationFailure(error) || systemClock.monotonic() > end) throw postgresFault(error, this.where);
      }
    }
  }
}
