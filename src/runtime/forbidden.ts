import { KeelsonError } from "../util/errors.ts";

/** For what a tenant's view of the runtime may not do. */
export function forbidden(what: string): KeelsonError {
  return new KeelsonError(
    "TENANT_FORBIDDEN",
    `${what} reaches beyond one tenant, so nothing was done. Use the runtime itself, and not what forTenant gave.`,
  );
}
