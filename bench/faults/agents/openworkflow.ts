import type { DatabaseSync } from "node:sqlite";
import { OpenWorkflow } from "openworkflow";
import { BackendSqlite } from "openworkflow/sqlite";
import { type App, agentLoop, BUDGET, pay, settings, until, world } from "../app.ts";

export async function open(): Promise<App> {
  const backend = BackendSqlite.connect(settings().location);
  // It advises PostgreSQL for several workers. On SQLite, they have to wait for each other's locks.
  (backend as unknown as { db: DatabaseSync }).db.exec("PRAGMA busy_timeout = 10000");
  const client = new OpenWorkflow({ backend });
  const retryPolicy = { maximumAttempts: BUDGET };
  const support = client.defineWorkflow({ name: "support", retryPolicy }, ({ step, run }) =>
    agentLoop({
      run: (name, work) => step.run({ name, retryPolicy }, work),
      pay: (name, refund) => step.run({ name, retryPolicy }, () => pay(refund, `${run.id}-${name}`)),
      async approval(name) {
        const signal = `${run.id}-${name}`;
        await step.run({ name }, () => world("ask", signal));
        if (!(await step.waitForSignal({ signal }))) throw new Error("Nobody approved.");
      },
    }),
  );
  await client.newWorker().start();
  return {
    start: async (idempotencyKey) => (await support.run(undefined, { idempotencyKey })).workflowRun.id,
    async approve(_id, signal) {
      // A signal is dropped if the run does not wait for it yet.
      await until(async () => (await client.sendSignal({ signal, data: true })).workflowRunIds.length > 0);
    },
    async ending(workflowRunId) {
      const run = await backend.getWorkflowRun({ workflowRunId });
      return run?.finishedAt ? run.status : undefined;
    },
  };
}
