// One worker of either release. It gets ready, waits to be told to work, and then works until it is stopped or dies.
import { once } from "node:events";
import { flushCompileCache } from "node:module";
import { setTimeout as sleep } from "node:timers/promises";
import { addressOf } from "../../src/util/address.ts";
import { mortal } from "./fate.ts";
import { deathsAt, LEASE_MS, load, shopAt } from "./shop.ts";

const { release, store: location, ledger, terms } = JSON.parse(process.env.SOAK_WORKER);
const stop = new AbortController();
process.on("SIGTERM", () => stop.abort());
process.on("disconnect", () => process.exit(1));

const keelson = await load(release);
const { reach, watching, dropped, doom } = mortal((point, holding) => deathsAt(ledger).add({ point, holding }));

/** The database may be down. */
async function persist<T>(attempt: () => Promise<T>) {
  for (; ; await sleep(100)) {
    try {
      return await attempt();
    } catch (error) {
      if (error.code !== "STORE_UNAVAILABLE") throw error;
    }
  }
}

const store = watching(await persist(() => keelson.openStore(location)));
// A process that is killed writes no cache.
flushCompileCache();
process.send({ event: "ready" });
const [{ policy }] = await once(process, "message");
process.on("message", doom);
process.channel.unref();

const onLog = ({ event, recoveries, code, tenant = null, run }) => {
  if (event === "run.dropped") dropped(addressOf(tenant, run));
  if (event === "worker.started" || event === "run.dropped" || recoveries) process.send({ event, code });
};
const agents = [shopAt(keelson, { ledger, policy, terms, reach })];
const runtime = await persist(() => keelson.createRuntime({ agents, store, leaseMs: LEASE_MS, onLog }));
await runtime.work({ concurrency: 12, signal: stop.signal });
await runtime.close();
await store.close();
