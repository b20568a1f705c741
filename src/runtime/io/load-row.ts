// A run as the store gives it, before anything is checked.

import type { LoadPage } from "../../stores/store.ts";
import { clip, KeelsonError } from "../../util/errors.ts";
import type { Row, Stored } from "./row.ts";
import type { StoreClient } from "./store-client.ts";

/** As `after`, loads a run without its commits. */
export const NO_COMMITS: number = 2 ** 31 - 1;

export function gone(id: string, how: "missing" | "deleted"): KeelsonError {
  const name = JSON.stringify(clip(String(id), 256));
  return how === "missing"
    ? new KeelsonError(
        "RUN_NOT_FOUND",
        `There is no run ${name} in this store. Check the id, the tenant and the store, or list the runs.`,
      )
    : new KeelsonError(
        "RUN_DELETED",
        `Run ${name} was deleted, and its id cannot be used again. Start a run with a new id.`,
      );
}

export async function load(
  store: Pick<StoreClient, "load">,
  id: string,
  after: number,
  page?: LoadPage,
): Promise<Stored> {
  const storable = typeof id === "string" && id.length <= 400 && !/[\p{Cc}\p{Cs}]/u.test(id);
  const stored = storable ? await store.load(id, after, page) : "missing";
  if (typeof stored === "string") throw gone(id, stored);
  return stored;
}

/** A row that only holds the id of a child run that was never started. A real run cannot end in its first commit. */
export function isPlaceholder({ parent, status, head, quarantine }: Row): boolean {
  return parent !== null && status === "cancelled" && head.seq === 1 && quarantine === null;
}

export function isLeased(row: Row, now: number): boolean {
  return row.leaseUntil !== null && row.leaseUntil > now;
}

/** Undefined if the run that is being read does not exist. */
export async function unlessGone<T>(reading: Promise<T>): Promise<T | undefined> {
  try {
    return await reading;
  } catch (thrown) {
    if (thrown instanceof KeelsonError && (thrown.code === "RUN_NOT_FOUND" || thrown.code === "RUN_DELETED"))
      return undefined;
    throw thrown;
  }
}
