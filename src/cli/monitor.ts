import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import type { Health, Runtime } from "../runtime/api.ts";
import type { LogRecord } from "../runtime/log.ts";
import { KeelsonError, messageOf } from "../util/errors.ts";
import { isObject, type Json } from "../util/json.ts";

const COUNTERS = {
  runs_claimed: "Runs that this worker took up.",
  runs_recovered: "Runs that it took up after their last holder died.",
  runs_released: "Runs that it released, by the status that they were left in.",
  runs_dropped: "Runs that it lost hold of, by error code.",
  usage: "What its runs spent, by budget.",
  faults: "Warnings and errors in its log, by event.",
} as const;

type Counter = keyof typeof COUNTERS;

/** A worker's log records, counted for Prometheus. No label holds a run's id, so the series stay few. */
export class Metrics {
  private readonly counters = new Map<Counter, Map<string, number>>();

  count({ level, event, agent, recoveries, status, code, spent }: LogRecord): void {
    if (level !== "info") this.add("faults", { event });
    if (event === "run.claimed") {
      this.add("runs_claimed", { agent });
      this.add("runs_recovered", { agent }, Number(Number(recoveries) > 0));
    }
    if (event === "run.dropped") this.add("runs_dropped", { agent, code });
    if (event !== "run.released") return;
    this.add("runs_released", { agent, status });
    if (isObject(spent))
      for (const [budget, amount] of Object.entries(spent)) this.add("usage", { agent, budget }, Number(amount));
  }

  exposition({ ok, held, superseded }: Health): string {
    const gauge = (name: string, help: string, value: number): string => family(name, "gauge", help, [["", value]]);
    return [
      gauge("healthy", "1 if its last call to the store succeeded.", Number(ok)),
      gauge("runs_held", "Runs that it holds now.", held),
      gauge("agents_superseded", "Its agents of which a newer revision is alive.", superseded.length),
      ...Object.entries(COUNTERS).map(([name, help]) =>
        family(`${name}_total`, "counter", help, [...(this.counters.get(name as Counter) ?? [])]),
      ),
    ].join("");
  }

  private add(name: Counter, labels: Readonly<Record<string, Json | undefined>>, amount = 1): void {
    const pairs = Object.entries(labels).map(([key, value]) => `${key}="${String(value).replace(/[\\"]/g, "\\$&")}"`);
    const series = `{${pairs.join(",")}}`;
    const counter = this.counters.get(name) ?? new Map<string, number>();
    this.counters.set(name, counter.set(series, (counter.get(series) ?? 0) + amount));
  }
}

function family(name: string, type: string, help: string, samples: readonly (readonly [string, number])[]): string {
  const lines = samples.map(([series, value]) => `keelson_${name}${series} ${value}\n`);
  return `# HELP keelson_${name} ${help}\n# TYPE keelson_${name} ${type}\n${lines.join("")}`;
}

/** Serves a worker's `/health` and `/metrics` until the process ends, and gives the address. */
export async function serveMonitor(runtime: Runtime, metrics: Metrics, port: number, host: string): Promise<string> {
  const server = createServer(({ url = "" }, response) => {
    const reply = (status: number, type: string, body: string): void => {
      response
        .writeHead(status, { "content-type": `${type}; charset=utf-8`, "x-content-type-options": "nosniff" })
        .end(body);
    };
    const health = runtime.health();
    const [path] = url.split("?");
    if (path === "/health") reply(health.ok ? 200 : 503, "application/json", JSON.stringify(health));
    else if (path === "/metrics") reply(200, "text/plain; version=0.0.4", metrics.exposition(health));
    else reply(404, "text/plain", "There is only /health and /metrics.\n");
  });
  await once(server.listen(port, host), "listening").catch((thrown) => {
    throw new KeelsonError(
      "LISTEN_FAILED",
      `Port ${port} on ${host} cannot be used (${messageOf(thrown)}). Choose another --port or --host.`,
    );
  });
  const { address, family, port: bound } = server.address() as AddressInfo;
  return `http://${family === "IPv6" ? `[${address}]` : address}:${bound}`;
}
