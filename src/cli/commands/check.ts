import { CHECK_OUTCOMES, type CheckedRun, type CheckOutcome, type CheckReport } from "../../runtime/commands/check.ts";
import type { ErrorCode } from "../../util/codes.ts";
import { counted, figure } from "../../util/words.ts";
import { loadAgentFile } from "../agent-file.ts";
import { EXIT, type ExitCode } from "../exit.ts";
import type { Invocation } from "../invocation.ts";
import { withRuntime } from "../open.ts";
import { stderr } from "../terminal/output.ts";
import { bad, bold, dim, good, indented, type Line, type Style } from "../terminal/text.ts";
import { explain } from "../views/decision.ts";
import { andMore, BRIEF_CHARS, brief, FEW } from "../views/format.ts";
import { skipUnknownStep } from "../views/next-steps.ts";

const GROUPS: Readonly<Record<CheckOutcome, readonly [string, Style]>> = {
  block: ["would block", "red"],
  stay: ["would stay stopped, for a cause outside the code", "dim"],
  release: ["would make a call without the approval that it awaits", "yellow"],
  migrate: ["would be migrated", "yellow"],
  replan: ["would be replanned", "yellow"],
  ask: ["would ask for approval again", "yellow"],
  continue: ["would go on", "green"],
};

/** Why a deploy meets these, where the reason's own message does not say. */
const BACKGROUND: Readonly<Partial<Record<ErrorCode, string>>> = {
  REPLAY_DIVERGED: "The agent's version is unchanged, so its latest stages are replayed, whatever else has changed.",
};

export async function check(
  cli: Invocation,
  path: string,
  { skipUnknown, all }: { readonly skipUnknown?: boolean; readonly all?: boolean },
): Promise<ExitCode> {
  const { agents } = await loadAgentFile(path);
  const affected: CheckedRun[] = [];
  let seen = 0;
  let goOnAffected = 0;
  const onRun = (run: CheckedRun): void => {
    if (all && isAffected(run)) affected.push(run);
    if (run.outcome === "continue" && isAffected(run)) goOnAffected++;
    if (++seen % (stderr.isTerminal ? 20 : 1_000) === 0) cli.progress(`Checked ${counted(seen, "run")}…`);
  };
  const checked = await withRuntime(cli, "read", (runtime) => runtime.check({ onRun, skipUnknown }), { agents });
  stderr.endLine();
  const report = all ? { ...checked, runs: [...affected, ...checked.runs.filter((run) => !isAffected(run))] } : checked;
  const steps = report.runs.some(({ reason }) => reason?.code === "AGENT_MISSING")
    ? [skipUnknownStep("check", path)]
    : [];
  await cli.print(report, () => [...view(report, goOnAffected, all ? Infinity : FEW), ...cli.next(steps)]);
  return report.ok ? EXIT.done : EXIT.failed;
}

/** A run that goes on is worth listing only if it does so under another budget, or under older code. */
function isAffected({ outcome, decision, older }: CheckedRun): boolean {
  return outcome !== "continue" || older === true || decision?.changes.some(({ field }) => field === "budget") === true;
}

function view({ ok, total, counts, runs }: CheckReport, goOnAffected: number, most: number): Line[] {
  if (total === 0) return [["There are no live runs to check."]];
  const groups = CHECK_OUTCOMES.flatMap((outcome): Line[] => {
    if (counts[outcome] === 0) return [];
    const [words, style] = GROUPS[outcome];
    const affected = runs.filter((run) => run.outcome === outcome && isAffected(run));
    const listed = group(affected, outcome === "continue" ? goOnAffected : counts[outcome], most);
    return [[{ text: `${counted(counts[outcome], "run")} ${words}`, style }], ...indented(listed), []];
  });
  const verdict = ok
    ? good("None would block.")
    : bad(`${figure(counts.block)} would block: put that right before you deploy.`);
  return [...groups, [`Checked ${counted(total, "live run")}, and changed nothing. `, verdict]];
}

/** Runs that meet the same change share its explanation. */
function group(runs: readonly CheckedRun[], count: number, most: number): Line[] {
  const alike = Map.groupBy(runs, ({ agent, decision, reason, outcomes, older }) =>
    JSON.stringify([agent, decision, reason, outcomes, older]),
  );
  const kinds = [...alike.values()].slice(0, most).map((members) => members.slice(0, most));
  const chars = most === Infinity ? Infinity : 4 * BRIEF_CHARS;
  const lines = kinds.flatMap((members): Line[] => {
    const { decision, reason, outcomes, older = false } = members[0] as CheckedRun;
    const background = reason && BACKGROUND[reason.code];
    return [
      ...(decision ? explain(decision, older) : []),
      ...(background ? [[background]] : []),
      ...(reason ? [[bad(`${reason.code}: `), reason.message]] : []),
      ...outcomes.slice(1).map((also) => [`These also ${GROUPS[also][0]}.`]),
      ...indented(members.flatMap((run) => member(run, chars))),
    ];
  });
  return [...lines, ...andMore(count - kinds.flat().length)];
}

function member(run: CheckedRun, chars: number): Line[] {
  const { id, tenant, agent, status, state, inputs = [], dropped = [], released = [], discarded = [] } = run;
  return [
    [bold(id), dim(` (${tenant === null ? "" : `tenant ${tenant}, `}${agent}, ${status})`)],
    ...(state === undefined ? [] : [[dim("  new state "), brief(state, chars)]]),
    ...inputs.map((input) => [dim("  new input "), brief(input, chars)]),
    ...dropped.map((why) => [dim("  the model is told: "), why]),
    ...released.map(({ tool, input }) => [dim("  releases  "), `${tool} `, brief(input, chars)]),
    ...discarded.map((why) => [dim("  discards  "), why]),
  ];
}
