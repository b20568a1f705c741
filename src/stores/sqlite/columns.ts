import type { Status } from "../../core/state/status.ts";
import type { RunRecord } from "../embedded/rules.ts";

/** What is written once, then what any append may change, then what only other operations and releases change. */
const FIXED = ["id", "agent", "parent", "labels", "created_at"] as const;
export const HOT = ["head_seq", "head_digest", "updated_at", "recoveries", "inbox_posted", "inbox_read"] as const;
export const LEASE = ["epoch", "lease_until", "wake_at", "quarantine", "sealed", "delivered", "released"] as const;
export const PHASE = ["status", "on_code"] as const;
/** Schema 1 lacks these. */
export const FLAGS = ["mark", "undelivered", "priority", "urgent", "lined_at", "waiting_since"] as const;
export const COLUMNS: readonly string[] = [...FIXED, ...HOT, ...LEASE, ...PHASE, ...FLAGS];

type Fixed = [string, string, string | null, string, number];
type Hot = [number, string, number, number, number, number];
type Lease = [number, number | null, number | null, string | null, number, string, string | null];
type Phase = [Status | null, RunRecord["onCode"]];
type Flags = [string | null, RunRecord["undelivered"], number | null, number | null, number | null, number | null];
/** The key, then `COLUMNS`. */
export type RunColumns = [number, ...Fixed, ...Hot, ...Lease, ...Phase, ...Flags];

type Unkeyed = Omit<RunRecord, "key">;

export function fixed({ row }: Unkeyed): Fixed {
  return [row.id, row.agent, row.parent, JSON.stringify(row.labels), row.createdAt];
}

export function hot({ row, inboxPosted, inboxRead }: Unkeyed): Hot {
  return [row.head.seq, row.head.digest, row.updatedAt, row.recoveries, inboxPosted, inboxRead];
}

export function lease({ row, released }: Unkeyed): Lease {
  const quarantine = row.quarantine && JSON.stringify(row.quarantine);
  return [row.epoch, row.leaseUntil, row.wakeAt, quarantine, Number(row.sealed), row.delivered, released];
}

export function phase({ row, onCode }: Unkeyed): Phase {
  return [row.status, onCode];
}

export function flags({ row, undelivered, priority, urgent, linedAt, waitingSince }: Unkeyed): Flags {
  return [row.mark && JSON.stringify(row.mark), undelivered, priority, Number(urgent), linedAt, waitingSince];
}

export function stateOf(columns: RunColumns): RunRecord | "deleted" {
  // biome-ignore format: one line for each group of columns
  const [
    key,
    id, agent, parent, labels, createdAt,
    seq, digest, updatedAt, recoveries, inboxPosted, inboxRead,
    epoch, leaseUntil, wakeAt, quarantine, sealed, delivered, released,
    status, onCode,
    mark, undelivered, priority, urgent, linedAt, waitingSince,
  ] = columns;
  if (status === null) return "deleted";
  const row = {
    id,
    agent,
    parent,
    labels: JSON.parse(labels),
    status,
    head: { seq, digest },
    epoch,
    leaseUntil,
    wakeAt,
    recoveries,
    quarantine: quarantine === null ? null : JSON.parse(quarantine),
    sealed: sealed === 1,
    mark: mark === null ? null : JSON.parse(mark),
    delivered,
    createdAt,
    updatedAt,
  };
  const place = { priority: priority ?? 0, urgent: urgent === 1, linedAt };
  return { key, row, inboxPosted, inboxRead, onCode, released, undelivered, waitingSince, ...place };
}
