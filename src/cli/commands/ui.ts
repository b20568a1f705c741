import { once } from "node:events";
import { serveConsole } from "../../console/serve.ts";
import { EXIT, type ExitCode } from "../exit.ts";
import type { Invocation } from "../invocation.ts";
import { withRuntime } from "../open.ts";
import { untilStopped } from "../shutdown.ts";
import { bold, dim } from "../terminal/text.ts";

type Options = { readonly port?: number; readonly host: string; readonly readOnly?: boolean; readonly by: string };

export function ui(cli: Invocation, { port, host, readOnly, by }: Options): Promise<ExitCode> {
  return withRuntime(cli, readOnly ? "read" : "write", async (runtime) => {
    const { url, close } = await serveConsole({ runtime, port, host, readOnly, by });
    const reading = `read every run${cli.tenant === undefined ? "" : ` of ${cli.tenant}`}`;
    const power = readOnly ? reading : `${reading}, and answer as ${by}`;
    const serve = async (signal: AbortSignal): Promise<void> => {
      const stopped = once(signal, "abort");
      await cli.print({ url }, () => [
        ["The console is at ", bold(url)],
        [dim(`Whoever has this address can ${power}. Ctrl-C stops it.`)],
      ]);
      await stopped;
    };
    await untilStopped(() => {}, serve).finally(close);
    return EXIT.done;
  });
}
