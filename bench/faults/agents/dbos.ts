import { DBOS } from "@dbos-inc/dbos-sdk";
import { type App, agentLoop, BUDGET, pay, settings, world } from "../app.ts";

const ENDINGS: Record<string, string> = {
  SUCCESS: "completed",
  ERROR: "failed",
  MAX_RECOVERY_ATTEMPTS_EXCEEDED: "gives up",
};

export async function open(): Promise<App> {
  const support = DBOS.registerWorkflow(
    () =>
      agentLoop({
        run: (name, work) => DBOS.runStep(work, { name }),
        pay: (name, refund) => DBOS.runStep(() => pay(refund, `${DBOS.workflowID}-${DBOS.stepID}`), { name }),
        async approval(name) {
          await DBOS.runStep(() => world("ask", name), { name });
          if (!(await DBOS.recv(name, { timeoutSeconds: 3600 }))) throw new Error("Nobody approved.");
        },
      }),
    { name: "support", maxRecoveryAttempts: BUDGET - 1 },
  );
  const { location, name } = settings();
  DBOS.setConfig({
    name: "faults",
    systemDatabaseUrl: location,
    executorID: name,
    enableOTLP: false,
    logLevel: "error",
  });
  await DBOS.launch();
  return {
    start: async (workflowID) => (await DBOS.startWorkflow(support, { workflowID })()).workflowID,
    approve: (id, request) => DBOS.send(id, true, request),
    ending: async (id) => ENDINGS[(await DBOS.getWorkflowStatus(id))?.status ?? ""],
  };
}
