// The runtime's objects, cut down to what one screen needs.

import { remedyFor } from "../runtime/queries/remedy.ts";
import type { Run } from "../runtime/queries/run-view.ts";
import { warningsOf } from "../runtime/queries/warnings.ts";
import { clip } from "../util/errors.ts";
import { isObject, type Json } from "../util/json.ts";
import type { Pending, PendingBrief, RunDetail, RunSummary, Slice } from "./api-types.ts";
import { cut, shown } from "./preview.ts";

const GIST_FIELDS = 4;

export function summaryOf(run: Run): RunSummary {
  const { id, tenant, agent, status, labels, parent, checkpoint, createdAt, updatedAt } = run;
  return { id, tenant, agent, status, labels, parent, checkpoint, createdAt, updatedAt };
}

export function detailOf(run: Run): RunDetail {
  const { readable, reason, usage, budget, limits, revision, wakeAt, reserved, fork, stuckChild } = run;
  const show = (key: "task" | "state" | "result"): RunDetail["task"] => shown(run[key] as Json, "whole", key);
  return {
    ...summaryOf(run),
    ...{ readable, reason, usage, budget, limits, revision, wakeAt, reserved, fork, stuckChild },
    sharedBudget: sharedBudgetOf(run),
    task: show("task"),
    state: show("state"),
    result: run.status === "completed" ? show("result") : undefined,
    pending: run.pending.map(briefOf),
    remedy: run.status === "blocked" && reason ? remedyFor(reason) : undefined,
  };
}

function sharedBudgetOf({ status, reason }: Run): RunDetail["sharedBudget"] {
  const { runId, ...raise } = reason?.raise ?? {};
  const remedy = status === "blocked" && reason && remedyFor({ ...reason, raise });
  return remedy && runId !== undefined ? { runId, remedy } : undefined;
}

export function briefOf(pending: Pending): PendingBrief {
  const { id, kind, runId, tool, idempotencyKey, expiresAt, late, reason, input } = pending;
  const start = (value: Json): string => cut(typeof value === "string" ? value : JSON.stringify(value), 60);
  // Amounts and ids tell one request from another, and flags seldom do.
  const fields = Object.entries(isObject(input) ? input : { input }).filter(
    ([, value]) => typeof value !== "boolean" && value !== null,
  );
  const numbers = fields.filter(([, value]) => typeof value === "number").slice(0, GIST_FIELDS - 1);
  const chosen = [...new Set([...numbers, ...fields])].slice(0, GIST_FIELDS);
  const gist = fields
    .filter((field) => chosen.includes(field))
    .map(([name, value]) => [start(name), start(value)] as const);
  return {
    id,
    kind,
    runId,
    tool,
    idempotencyKey,
    expiresAt,
    late,
    reason: clip(pending.concerns ? (pending.question ?? "") : reason, 300),
    gist,
    warnings: warningsOf(pending),
  };
}

/** Without `from`, the last `size` items. */
export function sliceOf<T>(all: readonly T[], size: number, given: number | undefined): Slice<T> {
  const last = Math.max(0, all.length - size);
  const from = given === undefined || given >= all.length ? last : given;
  return { items: all.slice(from, from + size), from, size, total: all.length };
}
