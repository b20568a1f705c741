import type { Pending, Run, Runtime } from "../../src/index.ts";
import { ledgerAt } from "../support/ledger.ts";
import { hasEffect, viewOf } from "./shop.ts";

/** Runs without this label are never answered, so that some are still waiting at the end. */
export const ATTENDED = { attended: "yes" };

/** The run moved on between the look and the answer, or the database is down. The next round sees to it. */
const OVERTAKEN = ["ALREADY_ANSWERED", "PENDING_NOT_FOUND", "RUN_ENDED", "STORE_UNAVAILABLE"];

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
  if (pending.kind === "approval") {
    if (pending.input.step === 2) return runtime.reject(run.id, pending.id);
    ledgerAt(ledgerPath).add({ approved: pending.idempotencyKey, policy: run.revision.policy });
    return runtime.approve(run.id, pending.id);
  }
  const settled = Date.now() > pending.settlesAt;
  const happened = hasEffect(ledgerPath, pending.idempotencyKey);
  if (happened || settled) return runtime.resolve(run.id, pending.id, { happened });
}
