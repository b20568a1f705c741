import type { ModelCost, ModelReport, TurnReply } from "../../runtime/backtest/model-report.ts";
import { counted, figure } from "../../util/words.ts";
import { bad, bold, dim, indented, type Line, warn } from "../terminal/text.ts";
import { place, sectionsOf } from "./backtest.ts";
import { BRIEF_CHARS, brief, dollars } from "./format.ts";

export function modelBacktestView(report: ModelReport, all: boolean): Line[] {
  const { sampled, compared, changed, unjudged, cost, spent, withheld } = report;
  if (sampled === 0) return [[], ["There are no turns to put to the model."]];
  const section = sectionsOf(all);
  const chars = all ? Infinity : BRIEF_CHARS;
  const side = (label: string, { calls, text }: TurnReply): Line[] =>
    calls.length === 0
      ? [[dim(`${label} no call: `), brief(text, chars)]]
      : calls.map(({ tool, input, error }) => [
          dim(`${label} `),
          `${tool} ${brief(input, chars)}`,
          dim(error ? ` (${error})` : ""),
        ]);
  return [
    [],
    ...[...Map.groupBy(changed, ({ agent }) => agent)].flatMap(([agent, turns]) =>
      section(
        [warn(`${counted(turns.length, "turn")} of ${agent} would have other calls`)],
        turns.length,
        turns,
        (turn) => [place(turn), ...indented([...side("was", turn.was), ...side("now", turn.now)])],
      ),
    ),
    ...[...Map.groupBy(unjudged, ({ reason }) => reason.code)].flatMap(([code, turns]) =>
      section([bad(`${counted(turns.length, "turn")} could not be compared: ${code}`)], turns.length, turns, (turn) => [
        [...place(turn), turn.reason.message],
      ]),
    ),
    ...(withheld.length > 0 ? [[warn(`The provider's own tools were not offered: ${withheld.join(", ")}.`)]] : []),
    [
      bold(
        `Compared ${figure(compared)} of ${counted(sampled, "sampled turn")}, and the calls differ in ${figure(changed.length)}.`,
      ),
    ],
    [`They cost ${inWords(cost.was)} then, and ${inWords(cost.now)} now. This backtest spent ${inWords(spent)}.`],
  ];
}

function inWords({ tokens, usd }: ModelCost): string {
  return counted(tokens, "token") + (usd === undefined ? "" : ` (${dollars(usd)})`);
}
