// The file beside a database that holds its high-water mark.
import { closeSync, constants, fsyncSync, openSync, readSync, statSync, writeSync } from "node:fs";
import { dirname } from "node:path";
import { crc32 } from "node:zlib";

/** `id` is the database's, in 16 bytes. With `quiet`, no claim was unsettled at that count. */
export type Level = { readonly id: Uint8Array; readonly count: number; readonly quiet: boolean };

// A level is written after its commit, when the database's lock is gone. So each count has its own slot in a ring, and the
// highest one counts: a slow process does not write over a later level. The checksum shows a slot that is half written.
const SLOTS = 128;
const SLOT = { count: 16, quiet: 24, checksum: 28, bytes: 32 } as const;

export class MarkFile {
  readonly #database: string;
  readonly #path: string;
  readonly #bytes = Buffer.alloc(SLOTS * SLOT.bytes);

  constructor(database: string) {
    this.#database = database;
    this.#path = `${database}-mark`;
  }

  /** This database's highest level. "foreign" if the file holds only something else. */
  read(id: Uint8Array): Level | "missing" | "foreign" {
    const file = unlessMissing(() => openSync(this.#path, "r"));
    if (file === undefined) return "missing";
    const bytes = this.#bytes;
    const size = closing(file, () => readSync(file, bytes, 0, bytes.length, 0));
    let highest: Level | undefined;
    // From the end, the counts fall but for one step up, so only two checksums are worked out.
    for (let start = size - (size % SLOT.bytes) - SLOT.bytes; start >= 0; start -= SLOT.bytes) {
      const count = bytes.readDoubleLE(start + SLOT.count) || 0;
      if (highest && count <= highest.count) continue;
      const level = { id, count, quiet: bytes[start + SLOT.quiet] === 1 };
      if (slotOf(level).equals(bytes.subarray(start, start + SLOT.bytes))) highest = level;
    }
    return highest ?? "foreign";
  }

  /** Not flushed: it outlasts a kill, but not a power cut. A file that has gone is noticed by the next write. */
  raise(level: Level): void {
    const file = unlessMissing(() => openSync(this.#path, "r+"));
    if (file === undefined) return;
    closing(file, () => writeSync(file, slotOf(level), 0, SLOT.bytes, (level.count % SLOTS) * SLOT.bytes));
  }

  /** Flushed, with its directory, or a power cut would leave a database that seems to have been copied. */
  create(level: Level): void {
    const file = openSync(this.#path, constants.O_WRONLY | constants.O_CREAT, statSync(this.#database).mode & 0o777);
    closing(file, () => {
      writeSync(file, Buffer.alloc(SLOTS * SLOT.bytes, slotOf(level)));
      fsyncSync(file);
    });
    // Windows cannot flush a directory.
    if (process.platform === "win32") return;
    const directory = openSync(dirname(this.#path), "r");
    closing(directory, () => fsyncSync(directory));
  }
}

function slotOf({ id, count, quiet }: Level): Buffer {
  const slot = Buffer.alloc(SLOT.bytes);
  slot.set(id);
  slot.writeDoubleLE(count, SLOT.count);
  slot[SLOT.quiet] = Number(quiet);
  slot.writeUInt32LE(crc32(slot.subarray(0, SLOT.checksum)), SLOT.checksum);
  return slot;
}

function unlessMissing<T>(use: () => T): T | undefined {
  try {
    return use();
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ENOENT") return undefined;
    throw error;
  }
}

function closing<T>(file: number, use: () => T): T {
  try {
    return use();
  } finally {
    closeSync(file);
  }
}
