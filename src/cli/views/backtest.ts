import { needsInWords } from "../../core/state/approvers.ts";
import type { Quorum } from "../../journal/terms.ts";
import {
  type BacktestReport,
  type ChangedCall,
  type ChangeGroup,
  GROUP_OF,
  type Whose,
} from "../../runtime/backtest/report.ts";
import { counted, figure } from "../../util/words.ts";
import { bad, bold, dim, good, indented, type Line, warn } from "../terminal/text.ts";
import { andMore, BRIEF_CHARS, brief, FEW } from "./format.ts";

const VERDICTS = { allow: "allowed", ask: "asked about", deny: "denied" } as const;
const ANSWERS = { approved: "approved", rejected: "rejected", edited: "edited", unanswered: "not answered" } as const;

export function backtestView(report: BacktestReport, all: boolean): Line[] {
  if (report.runs === 0) return [["There are no runs to backtest."]];
  const { groups } = report;
  const chars = all ? Infinity : BRIEF_CHARS;

  const section = sectionsOf(all);
  const key = JSON.stringify;
  const changed = Map.groupBy(report.changed, (call) => key(GROUP_OF.changed(call)));
  const diverged = Map.groupBy(report.diverged, (stage) => key(GROUP_OF.diverged(stage)));
  const unjudged = Map.groupBy(report.unjudged, (each) => key(GROUP_OF.unjudged(each, each.reason.code)));
  return [
    ...groups.changed.flatMap((group) =>
      section(changeHeading(group), group.count, changed.get(key(GROUP_OF.changed(group))), (call) =>
        callLines(call, chars),
      ),
    ),
    ...groups.diverged.flatMap((group) => {
      const { agent, stage, was, now, count } = group;
      const how = was === now ? "" : `: ${now}, where it was ${was}`;
      const heading = [warn(`${stage} of ${agent} would end differently ${counted(count, "time")}${how}`)];
      return section(heading, count, diverged.get(key(GROUP_OF.diverged(group))), (each) => [
        [...place(each), each.difference],
      ]);
    }),
    ...groups.unjudged.flatMap((group) => {
      const { agent, what, tool, stage, code, count } = group;
      const subject =
        what === "call" ? `${counted(count, "call")} to ${tool}` : counted(count, stage ? `${stage} step` : "run");
      const heading = [bad(`${subject} of ${agent} could not be judged: ${code}`)];
      return section(heading, count, unjudged.get(key(GROUP_OF.unjudged(group, code))), (each) => [
        [...place(each), each.reason.message],
      ]);
    }),
    ...summary(report),
  ];
}

type Section = <Item>(
  heading: Line,
  count: number,
  members: readonly Item[] | undefined,
  show: (item: Item) => Line[],
) => Line[];

export function sectionsOf(all: boolean): Section {
  return (heading, count, members = [], show) => {
    const listed = all ? members : members.slice(0, FEW);
    return [heading, ...indented([...listed.flatMap(show), ...andMore(count - listed.length)]), []];
  };
}

function changeHeading({ agent, tool, was, now, count, approved, rejected, carriedOut }: ChangeGroup): Line {
  const change = was === now ? "would need other approvers" : `would be ${VERDICTS[now]}, not ${VERDICTS[was]}`;
  const then = Object.entries({ approved, rejected, "carried out": carriedOut })
    .filter(([, times]) => times > 0)
    .map(([what, times]) => `${figure(times)} ${what}`);
  return [
    (now === "allow" ? bad : warn)(`${counted(count, "call")} to ${tool} of ${agent} ${change}`),
    dim(then.length > 0 ? ` (at the time: ${then.join(", ")})` : ""),
  ];
}

export function place({ runId, tenant, turn }: Whose & { readonly turn?: number }): Line {
  const about = [tenant !== null && `tenant ${tenant}`, turn && `turn ${turn}`].filter(Boolean).join(", ");
  return [bold(runId), dim(about ? ` (${about})  ` : "  ")];
}

function callLines(call: ChangedCall, chars: number): Line[] {
  const { input, answer, reason, needs, was, now } = call;
  const people = (quorums: readonly Quorum[]): string => needsInWords(quorums.length > 0 ? quorums : [{ count: 1 }]);
  const before = needs && was === "ask" ? `, not ${people(needs.was)}` : "";
  return [
    [...place(call), brief(input, chars), dim(answer ? `  ${ANSWERS[answer]}` : "")],
    ...(reason === undefined ? [] : [[dim("  because "), brief(reason, chars)]]),
    ...(needs && now === "ask" ? [[dim("  needs "), `${people(needs.now)}${before}`]] : []),
  ];
}

function summary({ ok, runs, calls, counts, groups }: BacktestReport): Line[] {
  const sum = (of: (group: ChangeGroup) => number | false): number =>
    groups.changed.reduce((total, group) => total + (of(group) || 0), 0);
  const rejected = sum(({ was, now, rejected }) => was === "ask" && now === "allow" && rejected);
  const effects: [number, (n: number) => string][] = [
    [sum(({ was, now, count }) => now === "ask" && was !== "ask" && count), (n) => `asked ${counted(n, "more time")}`],
    [sum(({ was, now, count }) => was === "ask" && now !== "ask" && count), (n) => `asked ${counted(n, "time")} less`],
    [sum(({ was, now, count }) => was === now && count), (n) => `asked other people ${counted(n, "time")}`],
    [sum(({ now, count }) => now === "deny" && count), (n) => `denied ${counted(n, "more call")}`],
    [
      sum(({ was, now, count }) => was === "deny" && now === "allow" && count),
      (n) => `let through ${counted(n, "call")} that it denied`,
    ],
    [rejected, (n) => `let through ${counted(n, "call")} that people rejected`],
  ];
  const said = effects.filter(([n]) => n > 0).map(([n, words]) => words(n));
  const listed = new Intl.ListFormat("en").format(said);
  return [
    [
      `Backtested ${counted(calls, "call")} in ${counted(runs, "run")}, and wrote nothing.`,
      good(ok ? " Nothing would differ." : ""),
    ],
    ...(said.length > 0 ? [[bold(`This policy would have ${listed}.`)]] : []),
    ...(counts.diverged > 0 ? [[bold(`${counted(counts.diverged, "stage")} would have ended differently.`)]] : []),
    ...(counts.unjudged > 0 ? [[bad(`${figure(counts.unjudged)} could not be judged.`)]] : []),
  ];
}
