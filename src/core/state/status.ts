export const STATUSES = [
  "ready",
  "running",
  "waiting",
  "suspended",
  "uncertain",
  "blocked",
  "completed",
  "failed",
  "cancelled",
] as const;

export type Status = (typeof STATUSES)[number];
export type EndedStatus = "completed" | "failed" | "cancelled";

export const LIVE: readonly Status[] = ["ready", "running", "waiting", "suspended", "uncertain", "blocked"];

export function hasEnded(status: Status): status is EndedStatus {
  return status === "completed" || status === "failed" || status === "cancelled";
}
