import { KeelsonError, messageOf } from "../../util/errors.ts";
import { type FaultCode, storeFault } from "../faults.ts";

const SQLITE_BUSY = 5;

/** By SQLite's extended or primary result code, or by the file system's error code. */
const CODES = new Map<unknown, FaultCode>([
  [3, "STORE_DENIED"], // PERM
  [8, "STORE_READ_ONLY"], // READONLY
  [10, "STORE_UNAVAILABLE"], // IOERR
  [11, "STORE_DAMAGED"], // CORRUPT
  [13, "STORE_FULL"], // FULL
  [14, "STORE_DENIED"], // CANTOPEN
  [15, "STORE_UNAVAILABLE"], // PROTOCOL
  [26, "STORE_INVALID"], // NOTADB
  [778, "STORE_FULL"], // IOERR_WRITE, which is how a quota or a file size limit shows
  [4874, "STORE_FULL"], // IOERR_SHMSIZE
  ["ENOSPC", "STORE_FULL"],
  ["EDQUOT", "STORE_FULL"],
  ["EFBIG", "STORE_FULL"],
  ["EACCES", "STORE_DENIED"],
  ["EPERM", "STORE_DENIED"],
  ["EROFS", "STORE_READ_ONLY"],
  ["ENOTDIR", "STORE_INVALID"],
  ["EEXIST", "STORE_INVALID"], // A file is where its directory should be.
  ["ENAMETOOLONG", "STORE_INVALID"],
  ["ELOOP", "STORE_INVALID"],
]);

type Thrown = { readonly errcode?: number; readonly code?: string };

export function isBusy(error: unknown): boolean {
  return (((error as Thrown).errcode ?? 0) & 0xff) === SQLITE_BUSY;
}

export function isFull(error: unknown): boolean {
  return error instanceof KeelsonError && error.code === "STORE_FULL";
}

export function sqliteFault(error: unknown, path: string): KeelsonError {
  if (error instanceof KeelsonError) return error;
  const { errcode = 0, code } = error as Thrown;
  const fault = CODES.get(errcode) ?? CODES.get(errcode & 0xff) ?? CODES.get(code) ?? "STORE_FAILED";
  return storeFault(fault, path, { why: messageOf(error), cause: error });
}
