import { KeelsonError, messageOf } from "../../util/errors.ts";
import { keyMissing } from "../../util/sealed.ts";
import { type FaultCode, storeFault } from "../faults.ts";
import { WRONG_KEYRING } from "./sql/keys.ts";

/** By SQLSTATE, or by its first two characters. */
const CODES = new Map<string, FaultCode>([
  ["08", "STORE_UNAVAILABLE"], // connection exception
  ["25006", "STORE_READ_ONLY"], // read_only_sql_transaction
  ["3F000", "STORE_NOT_FOUND"], // invalid_schema_name
  ["40", "STORE_UNAVAILABLE"], // transaction rollback
  ["42501", "STORE_DENIED"], // insufficient_privilege
  ["53", "STORE_UNAVAILABLE"], // insufficient resources
  ["53100", "STORE_FULL"], // disk_full
  ["55P03", "STORE_UNAVAILABLE"], // lock_not_available
  ["57", "STORE_UNAVAILABLE"], // operator intervention
  ["58", "STORE_UNAVAILABLE"], // system error
  ["XX001", "STORE_DAMAGED"], // data_corrupted
  ["XX002", "STORE_DAMAGED"], // index_corrupted
]);

/** PgBouncer, and `pg` when it has no password to send, say this only in words. */
const LOGIN_REFUSED = /authentication failed|no such user|password must be/;

/** Node's codes for a certificate that it does not accept. */
const UNTRUSTED = /CERT|^UNABLE_TO_VERIFY_LEAF_SIGNATURE$|^INVALID_(CA|PURPOSE)$/;

type Thrown = { readonly code?: string; readonly severity?: string; readonly syscall?: string };

/** Only a server whose default isolation is above READ COMMITTED raises this. The statement changed nothing. */
export function isSerializationFailure(error: unknown): boolean {
  return (error as Thrown).code === "40001";
}

/** The driver's error is not kept as the cause, because it can hold the URL, the client or a statement's values. */
export function postgresFault(error: unknown, where: string): KeelsonError {
  if (error instanceof KeelsonError) return error;
  const { code = "", severity } = error as Thrown;
  if (code === WRONG_KEYRING) return keyMissing();
  const why = error instanceof AggregateError ? code : messageOf(error);
  if (code.startsWith("28") || LOGIN_REFUSED.test(why)) {
    return storeFault("STORE_DENIED", where, { why, next: "Check the user and the password." });
  }
  if (code === "3D000") return storeFault("STORE_NOT_FOUND", where, { why, next: "Check its name, or create it." });
  const next = severity === undefined ? tlsRemedy(error as Thrown, why) : undefined;
  if (next) return storeFault("STORE_UNSUPPORTED", where, { why: `TLS: ${why}`, next });
  // Only the server's own errors have a severity. The others are the network's.
  if (severity === undefined) return storeFault("STORE_UNAVAILABLE", where, { why });
  return storeFault(CODES.get(code) ?? CODES.get(code.slice(0, 2)) ?? "STORE_FAILED", where, { why });
}

/** What to do about a TLS set-up that trying again cannot mend. */
function tlsRemedy({ code = "", syscall }: Thrown, why: string): string | undefined {
  if (syscall === "open" && code !== "EMFILE") return "Check the paths in sslrootcert, sslcert and sslkey.";
  if (why.includes("does not support SSL")) return "Turn on ssl at the server, or take sslmode out of the URL.";
  if (code === "ERR_TLS_CERT_ALTNAME_INVALID") return "Connect by a host name that the server's certificate lists.";
  if (/^CERT_(HAS_EXPIRED|NOT_YET_VALID)$/.test(code)) return "Renew the certificate, or correct this machine's clock.";
  if (code.startsWith("ERR_SSL_") && code.includes("CERT")) return "Check the client's sslcert and sslkey.";
  if (!UNTRUSTED.test(code)) return undefined;
  return (
    "Unlike psql, pg checks the server's certificate under sslmode=require too. " +
    "Name the authority that signed it: add sslrootcert=/path/to/ca.pem to the URL."
  );
}
