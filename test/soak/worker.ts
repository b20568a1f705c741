import { createRuntime } from "../../src/index.ts";
import { LEASE_MS, shopAt } from "./shop.ts";

const { store, ledger, policy, terms } = JSON.parse(process.env.SOAK_WORKER);
const stop = new AbortController();
process.on("SIGTERM", () => stop.abort());
process.on("disconnect", () => process.exit(1));
process.channel.unref();

const runtime = await createRuntime({
  agents: [shopAt(ledger, policy, terms)],
  store,
  leaseMs: LEASE_MS,
  onLog({ event, recoveries, code }) {
    if (event === "worker.started" || event === "run.dropped" || recoveries) process.send({ event, code });
  },
});
await runtime.work({ concurrency: 12, signal: stop.signal });
await runtime.close();
