import { once } from "node:events";
import { createServer } from "node:http2";
import { join } from "node:path";
import * as restate from "@restatedev/restate-sdk";
import { type App, agentLoop, BUDGET, pay, settings, until, world } from "../app.ts";
import type { RestateAddresses } from "../databases.ts";

/** Undefined if the server refuses, as it does while it starts. */
async function post<T>(url: string, body: unknown): Promise<T | undefined> {
  const headers = { "content-type": "application/json", accept: "application/json" };
  const response = await fetch(`http://${url}`, { method: "POST", headers, body: JSON.stringify(body) }).catch(
    () => {},
  );
  return response?.ok ? JSON.parse((await response.text()) || "{}") : undefined;
}

export async function open(): Promise<App> {
  const { admin, ingress, balancer, sockets }: RestateAddresses = JSON.parse(settings().location);
  const support = restate.workflow({
    name: "support",
    handlers: {
      run: (context: restate.WorkflowContext) =>
        agentLoop({
          run: (name, work) => context.run(name, work),
          pay(name, refund) {
            const key = context.rand.uuidv4();
            return context.run(name, () => pay(refund, key));
          },
          async approval(name) {
            const { id, promise } = context.awakeable();
            await context.run(name, () => world("ask", id));
            await promise;
          },
        }),
    },
    options: { retryPolicy: { maxAttempts: BUDGET, onMaxAttempts: "pause" } },
  });
  const endpoint = createServer(restate.createEndpointHandler({ services: [support], logger() {} }));
  await once(endpoint.listen(join(sockets, String(process.pid))), "listening");
  return {
    async start(id) {
      await until(() => post(`${admin}/deployments`, { uri: `http://${balancer}` }));
      return (await until(() => post<{ invocationId: string }>(`${ingress}/support/${id}/run/send`, {}))).invocationId;
    },
    approve: async (_id, request) => void (await post(`${ingress}/restate/awakeables/${request}/resolve`, true)),
    async ending(id) {
      const query = `SELECT status, completion_result FROM sys_invocation WHERE id = '${id}'`;
      type Row = { status: string; completion_result?: string };
      const row = (await post<{ rows: Row[] }>(`${admin}/query`, { query }))?.rows[0];
      if (row?.status === "completed") return row.completion_result === "success" ? "completed" : "failed";
      return row?.status === "paused" ? "paused" : undefined;
    },
  };
}
