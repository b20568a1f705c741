// What the journal and the stores must know of encryption, which src/keys does between them.
import { KeelsonError } from "./errors.ts";

/** How every encrypted text begins. No record does. */
export const SEALED = "sealed1.";

/** Stands in for a text that the store's keys did not seal for its place. */
export const FORGED = "forged";

export function keyMissing(): KeelsonError {
  return new KeelsonError(
    "KEY_MISSING",
    "The store is encrypted under a key that this process does not have, so nothing was changed. " +
      "Give it the store's keys, in KEELSON_KEYS or as createRuntime({ keys }).",
  );
}
