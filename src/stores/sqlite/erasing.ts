// A long run's texts are deleted over many transactions. In one, its zeroed pages would fill the log with as much again,
// while it held the lock and the event loop for longer than other runs' leases last.
import { sleep, systemClock } from "../../util/clock.ts";
import type { Connection } from "./connection.ts";

const STEP = { bytes: 4_000_000, rows: 2_000 };
/** Long enough for another process that is waiting for the lock to find it free. */
const PAUSE_MS = 3;

/** In a transaction: deletes one step's worth of an erased run's texts, and keeps a note of the run while any are left. */
export function eraseTexts(sql: Connection, run: number): void {
  const room = { ...STEP };
  const isFull = (): boolean => room.bytes <= 0 || room.rows <= 0;
  for (const table of ["commits", "snapshots", "pasts"]) {
    let last: number | undefined;
    const sizes = `SELECT seq, octet_length(text) FROM ${table} WHERE run = ? ORDER BY seq`;
    for (const [seq, bytes] of sql.each<[number, number]>(sizes, run)) {
      if (isFull()) break;
      last = seq;
      room.bytes -= bytes;
      room.rows--;
    }
    if (last !== undefined) sql.run(`DELETE FROM ${table} WHERE run = ? AND seq <= ?`, run, last);
  }
  sql.run(isFull() ? "INSERT OR IGNORE INTO erasing VALUES (?)" : "DELETE FROM erasing WHERE run = ?", run);
}

/** Deletes what is left of every erased run, whichever process began it. */
export async function finishErasing(sql: Connection): Promise<void> {
  for (;;) {
    const left = await sql.read(() => sql.get<[number]>("SELECT run FROM erasing LIMIT 1"));
    if (!left) return;
    await sleep(systemClock, PAUSE_MS);
    await sql.write(() => eraseTexts(sql, left[0]));
  }
}
