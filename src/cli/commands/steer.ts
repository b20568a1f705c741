import type { Budget, Limits } from "../../journal/terms.ts";
import type { Runtime } from "../../runtime/api.ts";
import type { Run } from "../../runtime/queries/run-view.ts";
import { KeelsonError } from "../../util/errors.ts";
import { figure } from "../../util/words.ts";
import { EXIT, type ExitCode, usageError } from "../exit.ts";
import { givenText, parseJson } from "../input.ts";
import type { Invocation } from "../invocation.ts";
import { withRuntime } from "../open.ts";
import type { Line } from "../terminal/text.ts";
import { stepsFor } from "../views/next-steps.ts";
import { statusLines } from "../views/run-status.ts";

type Sending = { readonly by: string; readonly id?: string; readonly file?: string; readonly as?: "text" | "json" };
type Extending = { readonly by: string; readonly budget?: Partial<Budget>; readonly limit?: Partial<Limits> };

export async function send(
  cli: Invocation,
  id: string,
  given: string | undefined,
  options: Sending,
): Promise<ExitCode> {
  const text = await givenText("message", given, options.file);
  // This command does not load the agent, so it cannot use its schema to choose between JSON and text.
  const { as = /^\s*\{/.test(text) ? "json" : "text", by } = options;
  const notJson = (problem: string): KeelsonError =>
    new KeelsonError("INVALID_MESSAGE", `The message is not JSON: ${problem}. Correct it, or send it with --as text.`);
  const message = as === "json" ? parseJson(text, notJson) : text;
  return steer(cli, `a message${as === "json" ? " in JSON" : ""} from ${by}`, (runtime) =>
    runtime.send(id, message, { by, id: options.id }),
  );
}

export function extend(cli: Invocation, id: string, { by, budget, limit: limits }: Extending): Promise<ExitCode> {
  if (!budget && !limits)
    throw usageError("Say what to raise, such as --budget turns=100. The figure is the new total.");
  const totals = Object.entries({ ...budget, ...limits }).map(([key, total]) => `${key} set to ${figure(total)}`);
  return steer(cli, `${totals.join(", ")} by ${by}`, (runtime) => runtime.extend(id, { by, budget, limits }));
}

export function interrupt(cli: Invocation, id: string, { by }: { readonly by: string }): Promise<ExitCode> {
  const what = `an interrupt by ${by}. A write in flight finishes, and calls that have not gone out are dropped`;
  return steer(cli, what, (runtime) => runtime.interrupt(id, { by }));
}

export function cancel(
  cli: Invocation,
  id: string,
  { by, reason }: { readonly by: string; readonly reason?: string },
): Promise<ExitCode> {
  return steer(cli, "nothing more will be dispatched", (runtime) => runtime.cancel(id, { by, reason }));
}

function steer(cli: Invocation, what: string, record: (runtime: Runtime) => Promise<Run>): Promise<ExitCode> {
  return withRuntime(cli, "write", async (runtime) =>
    printRecorded(cli, runtime, await record(runtime), [[`Recorded: ${what}.`]]),
  );
}

/** Says what was recorded, where the run now stands, and what to type next. */
export async function printRecorded(
  cli: Invocation,
  runtime: Runtime,
  run: Run,
  what: readonly Line[],
): Promise<ExitCode> {
  await cli.print(run, async () => [...what, ...statusLines(run), ...cli.next(await stepsFor(runtime, run))]);
  return EXIT.done;
}
