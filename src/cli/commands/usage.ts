import type { UsageDimension } from "../../runtime/queries/usage.ts";
import { figure } from "../../util/words.ts";
import { EXIT, type ExitCode } from "../exit.ts";
import type { Invocation } from "../invocation.ts";
import { withRuntime } from "../open.ts";
import { dim, table } from "../terminal/text.ts";
import { dollars } from "../views/format.ts";

type Options = { readonly by?: readonly UsageDimension[]; readonly since?: number; readonly until?: number };

export async function usage(cli: Invocation, { by = ["day"], since, until }: Options): Promise<ExitCode> {
  const totals = await withRuntime(cli, "read", (runtime) => runtime.usage({ groupBy: by, from: since, to: until }));
  await cli.print(totals, () => {
    if (totals.length === 0) return [["No usage matches."]];
    const priced = totals.some(({ usd }) => usd !== undefined);
    const figures = ["RUNS", "MODEL CALLS", "TOOL CALLS", "TOKENS", ...(priced ? ["COST"] : [])];
    return table([
      [...by.map((each) => each.toUpperCase()), ...figures].map(dim),
      ...totals.map((total) => [
        ...by.map((each) => total[each] ?? dim("(none)")),
        ...[total.runs, total.modelCalls, total.toolCalls, total.tokens].map(figure),
        ...(priced ? [total.usd === undefined ? "?" : dollars(total.usd)] : []),
      ]),
    ]);
  });
  return EXIT.done;
}
