import type { ListOptions } from "../../runtime/queries/listing.ts";
import type { Run } from "../../runtime/queries/run-view.ts";
import { figure } from "../../util/words.ts";
import { EXIT, type ExitCode } from "../exit.ts";
import type { Invocation } from "../invocation.ts";
import { withRuntime } from "../open.ts";
import { dim, type Line, table } from "../terminal/text.ts";
import { dollars, fromNow, statusOf, tenantColumn } from "../views/format.ts";
import { waitingFor } from "../views/run-status.ts";

type Options = Omit<ListOptions, "labels"> & { readonly label?: Record<string, string> };

export async function list(cli: Invocation, { label: labels, ...query }: Options): Promise<ExitCode> {
  const page = await withRuntime(cli, "read", (runtime) => runtime.list({ ...query, labels }));
  await cli.print(page, () => {
    const filters = [
      ...Object.entries(query).flatMap(([name, value]) => (name === "cursor" ? [] : [`--${name}`, String(value)])),
      ...Object.entries(labels ?? {}).flatMap((pair) => ["--label", pair.join("=")]),
    ];
    if (page.runs.length === 0) return [[filters.length > 0 ? "No run matches." : "There are no runs."]];
    const more =
      page.cursor === undefined
        ? []
        : [{ why: "Older runs", verb: "list", options: [...filters, "--cursor", page.cursor] }];
    return [...runTable(page.runs), ...cli.next(more)];
  });
  return EXIT.done;
}

export function runTable(runs: readonly Run[]): Line[] {
  const priced = runs.some(({ usage }) => (usage.usd ?? 0) > 0);
  const cost = ({ usage }: Run): string =>
    !priced ? figure(usage.tokens) : usage.usd === undefined ? "?" : dollars(usage.usd);
  const forked = runs.some(({ fork }) => fork);
  const origin = ({ fork }: Run): string[] => (forked ? [fork ? `${fork.of}, turn ${fork.turn}` : ""] : []);
  const tenants = tenantColumn(runs);
  return table([
    [
      ...tenants.heading,
      "RUN",
      ...(forked ? ["FORK OF"] : []),
      "AGENT",
      "STATUS",
      "TURNS",
      priced ? "COST" : "TOKENS",
      "UPDATED",
      "DETAIL",
    ].map(dim),
    ...runs.map((run) => [
      ...tenants.of(run),
      run.id,
      ...origin(run),
      run.agent,
      statusOf(run.status),
      run.revision ? figure(run.usage.turns) : "?",
      run.revision ? cost(run) : "?",
      fromNow(Math.min(run.updatedAt, Date.now())),
      waitingFor(run),
    ]),
  ]);
}
