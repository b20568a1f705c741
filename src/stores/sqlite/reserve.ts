// A file beside the database that only holds disk space. Even deleting needs some: its pages go to the log, and the log
// can be emptied only once the database's file has grown to take what is in it.
import { randomBytes } from "node:crypto";
import { appendFileSync, existsSync, realpathSync, statfsSync, statSync, truncateSync } from "node:fs";

/** What must stay in reserve, beyond the room for emptying the log, after a transaction that does this. */
export const SPARE_BYTES = { grows: 1024 * 1024, updates: 512 * 1024, frees: 0 } as const;

const STEP_BYTES = 64 * 1024;
const LOW_BYTES = 64 * 1024 * 1024;

export class Reserve {
  readonly #database: string;
  readonly #path: string;

  constructor(database: string) {
    // SQLite puts its own files beside the target of a link.
    this.#database = realpathSync(database);
    this.#path = `${this.#database}-reserve`;
  }

  /** Holds `spare` bytes, and those that the database's file lacks to reach `databaseBytes`. Throws if the disk cannot. */
  hold(spare: number, databaseBytes = 0): void {
    const { size, mode } = statSync(this.#database);
    for (let lacking = spare + Math.max(0, databaseBytes - size) - this.#size(); lacking > 0; lacking -= STEP_BYTES) {
      // Zeros would take no space on a file system that compresses.
      appendFileSync(this.#path, randomBytes(STEP_BYTES), { mode: mode & 0o777 });
    }
  }

  /** Gives back all but `bytes`. */
  keepOnly(bytes: number): void {
    if (this.#size() > bytes) truncateSync(this.#path, bytes);
  }

  /** Gives back enough for the shared memory file, which even a reader has to make. False if there is nothing to give. */
  lend(): boolean {
    const size = this.#size();
    this.keepOnly(Math.max(0, size - STEP_BYTES));
    return size > 0;
  }

  /** Takes back what a deletion used before another program does, and holds nothing for a log that has gone. */
  restock(): void {
    try {
      if (!existsSync(`${this.#database}-wal`)) this.keepOnly(SPARE_BYTES.grows);
      this.hold(SPARE_BYTES.grows);
    } catch {
      // The next write tries again, and reports it.
    }
  }

  isDiskLow(): boolean {
    try {
      const { bavail, bsize } = statfsSync(this.#database);
      return bavail * bsize < LOW_BYTES;
    } catch {
      return false;
    }
  }

  #size(): number {
    return statSync(this.#path, { throwIfNoEntry: false })?.size ?? 0;
  }
}
