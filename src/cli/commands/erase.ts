import { hasEnded } from "../../core/state/status.ts";
import type { Runtime } from "../../runtime/api.ts";
import type { PruneReport } from "../../runtime/commands/retention.ts";
import { KeelsonError } from "../../util/errors.ts";
import { counted, figure } from "../../util/words.ts";
import { EXIT, type ExitCode, Refusal } from "../exit.ts";
import type { Invocation } from "../invocation.ts";
import { withRuntime } from "../open.ts";
import { stdout } from "../terminal/output.ts";
import { canAsk, confirmed } from "../terminal/questions.ts";
import type { Line } from "../terminal/text.ts";
import { headline } from "../views/run-status.ts";

type Pruning = {
  readonly olderThan: number;
  readonly agent?: string;
  readonly dryRun?: boolean;
  readonly yes?: boolean;
};

export function prune(cli: Invocation, { olderThan: olderThanMs, agent, dryRun, yes }: Pruning): Promise<ExitCode> {
  return withRuntime(cli, dryRun ? "read" : "write", async (runtime) => {
    let askingMs = 0;
    if (!dryRun && asksFirst(cli, yes)) {
      const began = Date.now();
      const preview = await runtime.prune({ olderThanMs, agent, dryRun: true });
      if (preview.total > 0) await confirm(summary(preview));
      askingMs = Math.max(0, Date.now() - began);
    }
    // Erase only what the person confirmed, and not runs that became old enough while the question was open.
    const report = await runtime.prune({ olderThanMs: olderThanMs + askingMs, agent, dryRun });
    await cli.print(report, () => [summary(report)]);
    return EXIT.done;
  });
}

function summary({ dryRun, total, counts }: PruneReport): Line {
  if (total === 0) return ["No run ended that long ago."];
  const kinds = Object.entries(counts).flatMap(([status, n]) => (n > 0 ? `${figure(n)} ${status}` : []));
  return [`${dryRun ? "This would erase" : "Erased"} ${counted(total, "run")}: ${kinds.join(", ")}.`];
}

export function deleteRun(
  cli: Invocation,
  id: string,
  { force, yes }: { readonly force?: boolean; readonly yes?: boolean },
): Promise<ExitCode> {
  return withRuntime(cli, "write", async (runtime) => {
    // Deleting again finishes a delete that was cut short.
    const run = await runtime.get(id).catch((thrown) => {
      if (thrown?.code !== "RUN_DELETED") throw thrown;
    });
    if (run && !force && !hasEnded(run.status) && run.reason?.code !== "RUN_MOVED") {
      throw new Refusal(
        "RUN_NOT_ENDED",
        `Run ${id} is ${run.status}, and deleting it would erase the record of work that is under way.`,
        cli.next([
          { why: "End it first", verb: "cancel", operands: [id] },
          { why: "Or erase it as it is", verb: "delete", operands: [id], options: ["--force"] },
        ]),
      );
    }
    if (run && asksFirst(cli, yes)) await confirm(headline(run));
    await runtime.delete(id);
    const forks = await forksIn(runtime, run?.family ?? id);
    const remain = "Forks in its family remain, and may hold a copy of its content. To erase them";
    await cli.print({ id, deleted: true, ...(forks.length > 0 && { forks }) }, () => [
      [`Erased run ${id} and its children. Its id stays taken.`],
      ...cli.next(forks.map((fork, at) => ({ why: at === 0 ? remain : "", verb: "delete", operands: [fork] }))),
    ]);
    return EXIT.done;
  });
}

async function forksIn(runtime: Runtime, family: string, cursor?: string): Promise<string[]> {
  const page = await runtime.summaries({ family, cursor, limit: 1_000 });
  const rest = page.cursor === undefined ? [] : await forksIn(runtime, family, page.cursor);
  return [...page.runs.map(({ id }) => id), ...rest];
}

function asksFirst(cli: Invocation, yes: boolean | undefined): boolean {
  return !yes && !cli.json && canAsk();
}

async function confirm(what: Line): Promise<void> {
  stdout.line(...what);
  if (!(await confirmed("Erase for good?"))) throw new KeelsonError("DECLINED", "Nothing was erased.");
}
