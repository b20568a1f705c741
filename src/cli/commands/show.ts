import { JournalError } from "../../journal/commit.ts";
import { USAGE_KEYS, type UsageKey } from "../../journal/terms.ts";
import type { Runtime } from "../../runtime/api.ts";
import { internalsOf } from "../../runtime/internals.ts";
import type { JournalEntry } from "../../runtime/queries/events.ts";
import type { Latest } from "../../runtime/queries/latest.ts";
import type { Run } from "../../runtime/queries/run-view.ts";
import { happenedAt, Timeline, type TurnView } from "../../runtime/queries/timeline.ts";
import { clip } from "../../util/errors.ts";
import { byteSize, figure } from "../../util/words.ts";
import { EXIT, type ExitCode } from "../exit.ts";
import type { Invocation } from "../invocation.ts";
import { withRuntime } from "../open.ts";
import { stdout } from "../terminal/output.ts";
import { bad, bold, dim, indented, type Line, table } from "../terminal/text.ts";
import { dollars, moment } from "../views/format.ts";
import { stepsFor } from "../views/next-steps.ts";
import { promptLines } from "../views/prompt.ts";
import { result, statusLines } from "../views/run-status.ts";
import { costInWords, TEXT_CHARS, TimelineFormatter } from "../views/timeline-formatter.ts";
import { runTable } from "./list.ts";

type Options = {
  readonly full?: boolean;
  readonly checkpoint?: boolean;
  readonly journal?: boolean;
  readonly prompt?: number;
};

export function show(cli: Invocation, id: string, options: Options): Promise<ExitCode> {
  return withRuntime(cli, "read", async (runtime) => {
    if (options.prompt !== undefined) {
      const prompt = await internalsOf(runtime).prompt(id, options.prompt);
      await cli.print(prompt, () => promptLines(prompt));
      return EXIT.done;
    }
    if (options.checkpoint || options.journal) {
      const indent = cli.json ? undefined : 2;
      if (options.checkpoint) stdout.json(await runtime.checkpoint(id), indent);
      else await stdout.jsonList((await internalsOf(runtime).entries(id)).entries, indent);
      return EXIT.done;
    }
    const latest = await internalsOf(runtime).latest(id);
    const { run } = latest;
    await cli.print(run, async () => {
      stdout.lines(heading(run));
      await printHistory(runtime, latest, new TimelineFormatter(options.full ? "full" : "timeline")).catch((thrown) => {
        if (!(thrown instanceof JournalError)) throw thrown;
        stdout.lines([[], [bad(`Its history cannot be shown from here on (${thrown.code}): `), thrown.message]]);
      });
      return [
        [],
        ...result(run, options.full || run.text.length <= TEXT_CHARS),
        ...statusLines(run),
        ...cli.next(await stepsFor(runtime, run)),
      ];
    });
    return EXIT.done;
  });
}

function heading({ id, agent, parent, fork, labels, checkpoint }: Run): Line[] {
  const facts = [
    ...(parent === undefined ? [] : [[dim("Parent"), parent]]),
    ...(fork ? [[dim("Fork of"), `${fork.of}, from turn ${fork.turn}`]] : []),
    ...Object.entries(labels).map((pair) => [dim("Label"), pair.join("=")]),
    [dim("Checkpoint"), `${checkpoint.seq} (${checkpoint.digest})`],
  ];
  return [[bold(`Run ${id}`), dim(` (${agent})`)], ...table(facts)];
}

/** Nothing for a quarantined run: what its journal says cannot be trusted. */
async function printHistory(runtime: Runtime, latest: Latest, formatter: TimelineFormatter): Promise<void> {
  const { run } = latest;
  if (latest.position === 0) return;
  const timeline = new Timeline();
  const turns: Line[] = [];
  const childIds = new Set<string>();
  const tell = (entry: JournalEntry): Line[] => {
    const before = timeline.lastTurn;
    const event = timeline.add(entry);
    if (before && event.opensTurn) turns.push(turnRow(before.number, timeline.viewOf(before)));
    if (entry.kind === "intent" && entry.child) childIds.add(entry.child.id);
    return formatter.format(event);
  };
  const withTime = timeStamper();
  for await (const entry of (await internalsOf(runtime).entries(run.id)).entries) {
    // A worker may have committed more since the run was read.
    if (entry.position > latest.position) break;
    stdout.lines(withTime(entry, tell(entry)));
    if (!(await stdout.ready())) return;
  }
  // An answer waits in the inbox until the run is next driven, and whoever gave it expects to see it.
  printSection("Recorded, and not yet read by the run", latest.unread.flatMap(tell));
  const { lastTurn } = timeline;
  if (lastTurn) turns.push(turnRow(lastTurn.number, timeline.viewOf(lastTurn, latest)));
  printSection("Turns", lastTurn ? table([["TURN", "COST", "CALLS"].map(dim), ...turns]) : []);
  const children = (await Promise.all([...childIds].map((child) => runtime.get(child).catch(() => [])))).flat();
  printSection("Child runs", children.length > 0 ? runTable(children) : []);
  const forks = await runtime.list({ family: run.family ?? run.id });
  const others = forks.runs.filter(({ id }) => id !== run.id);
  printSection(
    forks.cursor ? "Latest forks in its family" : "Forks in its family",
    others.length > 0 ? runTable(others) : [],
  );
  printSection("Spend", spend(run));
}

function printSection(title: string, lines: readonly Line[]): void {
  if (lines.length > 0) stdout.lines([[], [bold(title)], ...indented(lines)]);
}

/** Gives the date and the time only where they have changed. */
function timeStamper(): (entry: JournalEntry, lines: readonly Line[]) => Line[] {
  let day = "";
  let time = "";
  return (entry, lines) => {
    if (lines.length === 0) return [];
    const [date, clock = "", zone] = moment(happenedAt(entry)).split(" ");
    const dated: Line[] = day === `${date} ${zone}` ? [] : [[], [dim(`${date} ${zone}`)]];
    const stamp = dated.length > 0 || clock !== time ? clock : "";
    [day, time] = [`${date} ${zone}`, clock];
    return [...dated, ...lines.map((line, at) => [dim((at === 0 ? stamp : "").padEnd(10)), ...line])];
  };
}

function turnRow(number: number, { calls, reserved, ...cost }: TurnView): Line {
  const statuses = calls.map(
    ({ tool, label, recheck }) => `${clip(tool, 64)}${recheck ? " (checked again)" : ""}: ${label.text}`,
  );
  return [String(number), `${reserved ? "up to " : ""}${costInWords(cost)}`, statuses.join(", ")];
}

const BAR_CELLS = 20;

/** The budgets that people set, and any other that is running low. */
function spend(run: Run): Line[] {
  const [usage, budget] = [
    { usd: 0, ...run.usage },
    { usd: Infinity, ...run.budget },
  ];
  const share = (key: UsageKey): number => (budget[key] === 0 ? 1 : Math.min(1, usage[key] / budget[key]));
  const matters = (key: UsageKey): boolean =>
    ["turns", "toolCalls", "tokens"].includes(key) || (key === "usd" && usage.usd > 0) || share(key) >= 0.1;
  return table(
    USAGE_KEYS.filter(matters).map((key) => {
      const amount = key === "usd" ? dollars : key.endsWith("Bytes") ? byteSize : figure;
      const filled = Math.round(BAR_CELLS * share(key));
      return [key, dim("█".repeat(filled).padEnd(BAR_CELLS, "·")), `${amount(usage[key])} of ${amount(budget[key])}`];
    }),
  );
}
