import type { Pending, Run, Runtime } from "../../src/index.ts";
import { ledgerAt } from "../support/ledger.ts";
import { hasEffect, SETTLE_MS, TIMEOUT_MS, viewOf } from "./shop.ts";

/** Runs without this label are never answered, so that some are still waiting at the end. */
export const ATTENDED = { attended: "yes" };

/** The run moved on between the look and the answer, or the database is down. The next round sees to it. */
const OVERTAKEN = ["ALREADY_ANSWERED", "PENDING_NOT_FOUND", "RUN_ENDED", "RUN_NOT_FOUND", "STORE_UNAVAILABLE"];

/** Does what a careful person would for each open request. */
export async function answerAll(runtime: Runtime, ledgerPath: string) {
  const overtaken = (error) => {
    if (!OVERTAKEN.includes(error.code)) throw error;
  };
  const page = await runtime.list({ status: ["waiting", "uncertain"], labels: ATTENDED, limit: 500 }).catch(overtaken);
  for (const run of page?.runs ?? []) {
    const own = run.pending.filter(({ runId }) => runId === run.id);
    for (const pending of own) await answer(viewOf(runtime, run.tenant), ledgerPath, run, pending).catch(overtaken);
  }
}

async function answer(runtime: Runtime, ledgerPath: string, run: Run, pending: Pending) {
  const { id, kind, tool, input, idempotencyKey, concerns = [] } = pending;
  if (kind !== "approval") {
    const settled = Date.now() > pending.settlesAt;
    const happened = hasEffect(ledgerPath, idempotencyKey);
    return happened || settled ? runtime.resolve(run.id, id, { happened }) : undefined;
  }
  // The ledger is looked at only when the request says to. Otherwise this person would hide a repeat that nobody asked about.
  const restored = concerns.find((concern) => concern.kind === "restored");
  if (restored && Date.now() < restored.at + TIMEOUT_MS + SETTLE_MS) return;
  if (restored && hasEffect(ledgerPath, idempotencyKey)) return runtime.reject(run.id, id);
  if (tool === "refund" && input.step === 2) return runtime.reject(run.id, id);
  ledgerAt(ledgerPath).add({ approved: idempotencyKey, policy: run.revision.policy });
  return runtime.approve(run.id, id);
}
