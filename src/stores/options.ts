import { checkOptions } from "../util/validator.ts";

// One list for all kinds of store, since `openStore` passes its options to whichever the location names.
const OPTIONS = ["create", "readOnly", "clock", "schema", "failover", "secret"];

/** A misspelt `readOnly` must not migrate a store, nor a misspelt `schema` open another. */
export function checkStoreOptions(method: string, options: { readonly [key: string]: unknown }): void {
  const validator = checkOptions(method, options, OPTIONS);
  for (const key of ["create", "readOnly"]) if (options[key] !== undefined) validator.at(key).flag(options[key]);
}
