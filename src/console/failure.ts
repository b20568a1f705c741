import { KeelsonError, type Reason } from "../util/errors.ts";

const STATUSES: Readonly<Record<string, number>> = {
  INVALID_ARGUMENT: 400,
  INVALID_CURSOR: 400,
  INVALID_MESSAGE: 400,
  INVALID_OUTPUT: 400,
  EDIT_REFUSED: 400,
  UNAUTHENTICATED: 401,
  CROSS_ORIGIN: 403,
  HOST_REFUSED: 403,
  READ_ONLY: 403,
  TENANT_FORBIDDEN: 403,
  NOT_ALLOWED: 403,
  NOT_FOUND: 404,
  RUN_NOT_FOUND: 404,
  RUN_DELETED: 410,
  BODY_TOO_LARGE: 413,
  NOT_JSON: 415,
  CONSOLE_NOT_BUILT: 500,
  INTERNAL: 500,
  INVALID_VIEWER: 500,
  RUNTIME_CLOSED: 503,
};

const UNEXPECTED: Reason = { code: "INTERNAL", message: "The server met an error. Its log has the cause." };

/**
 * An unlisted code is a 409: the run is not as the caller thought. Other errors are hidden, as they may hold secrets.
 */
export function failureOf(thrown: unknown): { status: number; error: Reason } {
  if (!(thrown instanceof KeelsonError)) return { status: 500, error: UNEXPECTED };
  const { code, message } = thrown;
  return { status: STATUSES[code] ?? (code.startsWith("STORE_") ? 503 : 409), error: { code, message } };
}
