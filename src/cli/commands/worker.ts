import type { Runtime } from "../../runtime/api.ts";
import { faultOf, type Log } from "../../runtime/log.ts";
import { driving, loadAgentFile } from "../agent-file.ts";
import { EXIT, type ExitCode } from "../exit.ts";
import type { Invocation } from "../invocation.ts";
import { Metrics, serveMonitor } from "../monitor.ts";
import { withRuntime } from "../open.ts";
import { untilStopped } from "../shutdown.ts";
import { stdout } from "../terminal/output.ts";

type Options = {
  readonly concurrency?: number;
  /** In MiB. */
  readonly memory?: number;
  readonly untilIdle?: boolean;
  readonly timeLimit?: number;
  readonly lease?: number;
  readonly port?: number;
  readonly host: string;
};

export async function worker(
  cli: Invocation,
  path: string,
  { concurrency, memory, untilIdle, timeLimit, lease, port, host }: Options,
): Promise<ExitCode> {
  const file = await loadAgentFile(path);
  const metrics = new Metrics();
  const log: Log = (record) => {
    metrics.count(record);
    stdout.json({ time: new Date().toISOString(), ...record }, 0);
  };
  // An unhandled rejection in one run's tool must not crash each worker that picks up the run.
  process.on("unhandledRejection", (thrown) =>
    log({ level: "error", event: "rejection.unhandled", ...faultOf(thrown) }),
  );

  const work = async (runtime: Runtime): Promise<ExitCode> => {
    if (port !== undefined)
      log({ level: "info", event: "monitor.listening", url: await serveMonitor(runtime, metrics, port, host) });
    // The limit counts from the start of the process.
    const deadline = timeLimit === undefined ? undefined : performance.timeOrigin + timeLimit;
    const options = { concurrency, memoryBytes: memory && memory * 2 ** 20, untilIdle, deadline };
    const left = await untilStopped<unknown>(
      (cause) => log({ level: "info", event: "worker.stopping", cause, held: runtime.health().held }),
      (signal) => runtime.work({ ...options, signal }),
    );
    if (left) log({ level: "info", event: "worker.finished", ...left });
    return EXIT.done;
  };
  cli.expectNoTenant("A worker");
  return withRuntime(cli, "create", work, { ...driving(file, lease), onLog: log });
}
