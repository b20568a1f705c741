import type { DatabaseSync, SQLInputValue, StatementSync } from "node:sqlite";
import { systemClock } from "../../util/clock.ts";
import { storeFault } from "../faults.ts";
import { Watchers } from "../watchers.ts";
import { whenFree } from "./busy.ts";

const POLL_MS = 10;

/** One open database: its prepared statements, its transactions, and the hints that pass between processes. */
export class Connection {
  readonly watchers: Watchers = new Watchers(() => this.#poll());
  readonly #db: DatabaseSync;
  readonly #path: string;
  readonly #readOnly: boolean;
  readonly #statements = new Map<string, StatementSync>();
  #hints: (string | undefined)[] = [];
  /** The count of hints that this connection's watchers have heard. */
  #heard: number | undefined;

  constructor(db: DatabaseSync, path: string, readOnly: boolean) {
    this.#db = db;
    this.#path = path;
    this.#readOnly = readOnly;
  }

  run(sql: string, ...values: SQLInputValue[]): { changes: number | bigint; lastInsertRowid: number | bigint } {
    return this.#prepared(sql).run(...values);
  }

  /** Rows are arrays, which cost far less to make than objects. */
  get<Row extends unknown[]>(sql: string, ...values: SQLInputValue[]): Row | undefined {
    return this.#prepared(sql).get(...values) as unknown as Row | undefined;
  }

  all<Row extends unknown[]>(sql: string, ...values: SQLInputValue[]): Row[] {
    return this.#prepared(sql).all(...values) as unknown as Row[];
  }

  /** Rows are read only as they are asked for. Finish with them inside the transaction. */
  each<Row extends unknown[]>(sql: string, ...values: SQLInputValue[]): Iterable<Row> {
    return this.#prepared(sql).iterate(...values) as unknown as Iterable<Row>;
  }

  read<T>(work: () => T): Promise<T> {
    return whenFree(this.#path, () => this.#transaction("BEGIN", work));
  }

  write<T>(work: () => T): Promise<T> {
    return whenFree(this.#path, () => {
      if (this.#readOnly) throw storeFault("STORE_READ_ONLY", this.#path);
      const hints: (string | undefined)[] = [];
      this.#hints = hints;
      let count: number | undefined;
      const result = this.#transaction("BEGIN IMMEDIATE", () => {
        const result = work();
        if (hints.length > 0) count = this.get<[number]>("UPDATE hints SET count = count + 1 RETURNING count")?.[0];
        return result;
      });
      if (count !== undefined && this.watchers.active) {
        if (this.#heard === count - 1) this.#heard = count;
        systemClock.soon(() => {
          for (const id of hints) this.watchers.notify(id);
        });
      }
      return result;
    });
  }

  hint(id?: string): void {
    this.#hints.push(id);
  }

  /**
   * Folds the log into the file and empties it, since it holds earlier versions of pages. It does nothing while another
   * connection is using the log: a backup tool may do so for ever.
   */
  truncateLog(): Promise<void> {
    return whenFree(this.#path, () => void this.get("PRAGMA wal_checkpoint(TRUNCATE)"));
  }

  close(): void {
    this.watchers.clear();
    this.#statements.clear();
    if (this.#db.isOpen) this.#db.close();
  }

  #prepared(sql: string): StatementSync {
    let statement = this.#statements.get(sql);
    if (!statement) {
      if (!this.#db.isOpen) throw storeFault("STORE_CLOSED", this.#path);
      statement = this.#db.prepare(sql);
      statement.setReturnArrays(true);
      this.#statements.set(sql, statement);
    }
    return statement;
  }

  #transaction<T>(begin: string, work: () => T): T {
    this.run(begin);
    try {
      const result = work();
      this.run("COMMIT");
      return result;
    } finally {
      // Some faults, such as a full disk, roll back by themselves.
      if (this.#db.isTransaction) this.run("ROLLBACK");
    }
  }

  // `data_version` would do, but it moves with every append of every other worker. This count moves only with news.
  #poll(): () => void {
    const count = (): number | undefined => {
      try {
        return this.get<[number]>("SELECT count FROM hints")?.[0];
      } catch {
        // A hint may be lost. A fault that lasts is reported by the next read or write.
        return this.#heard;
      }
    };
    this.#heard = count();
    const timer = setInterval(() => {
      const before = this.#heard;
      this.#heard = count();
      if (this.#heard !== before) this.watchers.notify();
    }, POLL_MS).unref();
    return () => clearInterval(timer);
  }
}
