// A transaction of the caller's that a new run joins. These types are part of the `Store` port.
import { KeelsonError } from "../util/errors.ts";

/** The part of a `pg` client that Keelson uses. */
export interface Transaction {
  query(query: { text: string; values?: unknown[] }): Promise<{ rows: unknown[] }>;
}

export function transactionRefused(why: string): KeelsonError {
  return new KeelsonError("TRANSACTION_UNSUPPORTED", `${why} Nothing was started.`);
}
