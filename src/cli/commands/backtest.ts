import type { ModelOptions } from "../../runtime/backtest/model-backtest.ts";
import type { BacktestedRun, ChangedCall, DivergedStage, Unjudged } from "../../runtime/backtest/report.ts";
import { counted } from "../../util/words.ts";
import { loadAgentFile } from "../agent-file.ts";
import { EXIT, type ExitCode } from "../exit.ts";
import type { Invocation } from "../invocation.ts";
import { withRuntime } from "../open.ts";
import { stderr } from "../terminal/output.ts";
import { backtestView } from "../views/backtest.ts";
import { modelBacktestView } from "../views/model-backtest.ts";
import { skipUnknownStep } from "../views/next-steps.ts";

type Options = ModelOptions & {
  readonly since?: number;
  readonly agent?: string;
  readonly skipUnknown?: boolean;
  readonly all?: boolean;
};

export async function backtest(cli: Invocation, path: string, options: Options): Promise<ExitCode> {
  const { since, agent, skipUnknown, model, budget, sample, seed, all = false } = options;
  const { agents } = await loadAgentFile(path);
  const every = { changed: [] as ChangedCall[], diverged: [] as DivergedStage[], unjudged: [] as Unjudged[] };
  let seen = 0;
  const onRun = (run: BacktestedRun): void => {
    if (all) {
      for (const each of run.changed) every.changed.push(each);
      for (const each of run.diverged) every.diverged.push(each);
      for (const each of run.unjudged) every.unjudged.push(each);
    }
    if (++seen % (stderr.isTerminal ? 100 : 1_000) === 0) cli.progress(`Backtested ${counted(seen, "run")}…`);
  };
  const onTurn: ModelOptions["onTurn"] = ({ number, sampled }) => {
    if (stderr.isTerminal || number % 10 === 0) cli.progress(`Asking the model about turn ${number} of ${sampled}…`);
  };
  const given = { since, agent, skipUnknown, onRun, model, budget, sample, seed, ...(model && { onTurn }) };
  const found = await withRuntime(cli, "read", (runtime) => runtime.backtest(given), { agents });
  stderr.endLine();
  const report = all ? { ...found, ...every } : found;
  const steps = report.groups.unjudged.some(({ code }) => code === "AGENT_MISSING")
    ? [skipUnknownStep("backtest", path)]
    : [];
  await cli.print(report, () => [
    ...backtestView(report, all),
    ...(report.model ? modelBacktestView(report.model, all) : []),
    ...cli.next(steps),
  ]);
  return report.ok ? EXIT.done : EXIT.failed;
}
