import { setTimeout } from "node:timers/promises";
import { SHORT_DELAY_MS } from "../../core/state/limits.ts";
import { hasEnded } from "../../core/state/status.ts";
import { agentOf, registryOf } from "../../runtime/agents.ts";
import type { DriveOptions, Runtime } from "../../runtime/api.ts";
import type { Run } from "../../runtime/queries/run-view.ts";
import { Validator } from "../../util/validator.ts";
import { type AgentFile, driving, loadAgentFile, type StartFlags, toStart } from "../agent-file.ts";
import { EXIT, type ExitCode } from "../exit.ts";
import type { Invocation } from "../invocation.ts";
import { withRuntime } from "../open.ts";
import { Prompter } from "../prompter.ts";
import { untilStopped } from "../shutdown.ts";
import { stderr, stdout } from "../terminal/output.ts";
import { canAsk } from "../terminal/questions.ts";
import { dim, type Line, warn } from "../terminal/text.ts";
import { LiveView } from "../views/live.ts";
import { showStep, stepsFor } from "../views/next-steps.ts";
import { headline, isDelayed, result, spent, statusLines } from "../views/run-status.ts";

type Driving = { readonly lease?: number; readonly input: boolean };
type RunOptions = Driving & StartFlags & { readonly id?: string; readonly detach?: boolean };

export async function run(
  cli: Invocation,
  path: string,
  given: string | undefined,
  options: RunOptions,
): Promise<ExitCode> {
  const { file, agent, task } = await toStart(path, given, options);
  const { id, budget, label: labels, priority } = options;

  const work = async (runtime: Runtime): Promise<ExitCode> => {
    if (options.detach) {
      const started = await runtime.start(agent, task, { id, budget, labels, priority });
      await cli.print(started, async () => [headline(started), ...cli.next(await stepsFor(runtime, started, path))]);
      return EXIT.done;
    }
    // An error is ignored here, because starting the run reports a bad id.
    const stored = id === undefined ? undefined : await runtime.get(id).catch(() => undefined);
    return drive(cli, runtime, file, options, stored, (how) =>
      runtime.run(agent, task, { id, budget, labels, priority, ...how }),
    );
  };
  return withRuntime(cli, "create", work, driving(file, options.lease));
}

export async function resume(
  cli: Invocation,
  path: string,
  id: string,
  options: Driving & { readonly expect?: string; readonly wake?: boolean },
): Promise<ExitCode> {
  const file = await loadAgentFile(path);
  const work = async (runtime: Runtime): Promise<ExitCode> =>
    drive(cli, runtime, file, options, await runtime.get(id), (how) =>
      runtime.resume(id, { expect: options.expect, wake: options.wake, ...how }),
    );
  return withRuntime(cli, "write", work, driving(file, options.lease));
}

type ForkFlags = Driving & {
  readonly turn: number;
  readonly id?: string;
  readonly by: string;
  readonly detach?: boolean;
};

/** With an agent file, today's code is checked before anything is stored. */
export async function fork(
  cli: Invocation,
  of: string,
  path: string | undefined,
  options: ForkFlags,
): Promise<ExitCode> {
  const file = path === undefined ? undefined : await loadAgentFile(path);
  const { turn, id, by } = options;
  const work = async (runtime: Runtime): Promise<ExitCode> => {
    const original = await runtime.get(of);
    if (file) agentOf(registryOf(file.agents, new Validator("AGENT_FILE_INVALID", file.path)), original.agent);
    const made = await runtime.fork(of, { turn, id, by });
    const told: Line[] = [[`Run ${made.id} is a fork of ${of}, from turn ${turn}.`]];
    const rival = hasEnded(original.status)
      ? []
      : [{ why: "The original goes on too. To end it", verb: "cancel", operands: [of] }];
    if (file && !options.detach) {
      if (!cli.json) stdout.lines([...told, ...cli.next(rival)]);
      return drive(cli, runtime, file, options, made, (how) => runtime.resume(made.id, how));
    }
    await cli.print(made, async () => [...told, ...cli.next([...(await stepsFor(runtime, made, path)), ...rival])]);
    return EXIT.done;
  };
  return withRuntime(cli, "write", work, file && driving(file, options.lease));
}

/** Drives a run until it ends, or needs something that the person at the terminal does not give. */
async function drive(
  cli: Invocation,
  runtime: Runtime,
  file: AgentFile,
  { input }: Driving,
  stored: Run | undefined,
  begin: (how: DriveOptions) => Promise<Run>,
): Promise<ExitCode> {
  const view = cli.json ? undefined : new LiveView(runtime);
  if (stored) await view?.recall(stored);
  if (view && stored?.status === "running")
    stdout.line(dim("A process holds this run. If that has died, its lease lapses shortly."));
  const onStop = (): void => {
    stdout.endLine();
    if (view)
      stderr.line(
        warn("Stopping once the call in flight has finished."),
        " Another Ctrl-C quits now, which can leave a write uncertain.",
      );
  };

  return untilStopped(onStop, async (signal) => {
    const how = { signal, onEvent: view?.onEvent };
    const prompter = view && input && canAsk() ? new Prompter(runtime, file.agents, signal) : undefined;
    const patiently = (left: Run): Promise<Run> => sitOutDelay(left, () => runtime.resume(left.id, how), signal);
    let run = await patiently(await begin(how));
    await view?.printed;
    while (view && prompter) {
      const outcome = await prompter.ask(run);
      if (!outcome) break;
      view.echoed = outcome === "answered";
      run = await patiently(await runtime.resume(run.id, how));
      await view.printed;
    }

    await cli.print(run, async () => {
      const steps = hasEnded(run.status) ? [showStep(run.id)] : await stepsFor(runtime, run, file.path);
      const onScreen = !run.reason && run.pending.length === 1 && run.pending[0]?.id === prompter?.deferred;
      const replyShown = view?.lastReply === run.text;
      return [
        ...result(run, replyShown),
        [],
        ...(onScreen ? [headline(run)] : statusLines(run)),
        spent(run),
        ...cli.next(steps),
      ];
    });
    if (!hasEnded(run.status)) return EXIT.needsSomeone;
    return run.status === "completed" ? EXIT.done : EXIT.failed;
  });
}

const FIRST_PAUSE_MS = 100;
const LONGEST_PAUSE_MS = 4_000;

/**
 * A run whose write is delayed gives up its lease, and a worker would come back to it. With no worker, this does, for as
 * long as any other short wait lasts. The pauses grow, because each look costs the run a commit.
 */
async function sitOutDelay(delayed: Run, resume: () => Promise<Run>, signal: AbortSignal): Promise<Run> {
  const deadline = Date.now() + SHORT_DELAY_MS;
  let run = delayed;
  for (let pause = FIRST_PAUSE_MS; isDelayed(run); pause = Math.min(2 * pause, LONGEST_PAUSE_MS)) {
    const ms = Math.max(pause, (run.wakeAt ?? Infinity) - Date.now());
    if (Date.now() + ms + FIRST_PAUSE_MS > deadline) break;
    await setTimeout(ms, undefined, { signal }).catch(() => {});
    if (signal.aborted) break;
    run = await resume();
  }
  return run;
}
