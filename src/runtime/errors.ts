// The refusals that many of the runtime's methods share.
import { clip, hasCode, KeelsonError, type Reason } from "../util/errors.ts";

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

/** Undefined if the run that is being read does not exist. */
export async function unlessGone<T>(reading: Promise<T>): Promise<T | undefined> {
  try {
    return await reading;
  } catch (thrown) {
    if (hasCode(thrown, "RUN_NOT_FOUND", "RUN_DELETED")) return undefined;
    throw thrown;
  }
}

export function ended(id: string): KeelsonError {
  return new KeelsonError(
    "RUN_ENDED",
    `Run ${id} has ended or been cancelled, so nothing was recorded. Start a new run.`,
  );
}

export const MOVED: Reason = {
  code: "RUN_MOVED",
  message:
    "The run has moved to another store, and cannot go on here. Use that store, and delete this copy once the run is there.",
};

export function moved(): KeelsonError {
  return new KeelsonError(MOVED.code, MOVED.message);
}

/** For what a tenant's view of the runtime may not do. */
export function forbidden(what: string): KeelsonError {
  return new KeelsonError(
    "TENANT_FORBIDDEN",
    `${what} reaches beyond one tenant, so nothing was done. Use the runtime itself, and not what forTenant gave.`,
  );
}

/** Its holder must stop. Trying again cannot help. */
export class LeaseLost extends Error {}
