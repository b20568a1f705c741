import type { WritesOptions } from "../../runtime/queries/writes.ts";
import { EXIT, type ExitCode } from "../exit.ts";
import type { Invocation } from "../invocation.ts";
import { withRuntime } from "../open.ts";
import { dim, table } from "../terminal/text.ts";
import { moment, tenantColumn } from "../views/format.ts";

export async function writes(cli: Invocation, query: WritesOptions): Promise<ExitCode> {
  const page = await withRuntime(cli, "read", (runtime) => runtime.writes(query));
  await cli.print(page, () => {
    if (page.writes.length === 0) return [["No keyed or approved write matches."]];
    const next = Object.entries({ ...query, cursor: page.cursor }).flatMap(([name, value]) => [
      `--${name}`,
      String(value),
    ]);
    const tenants = tenantColumn(page.writes);
    return [
      ...table([
        ["WHEN", "TOOL", ...tenants.heading, "RUN", "APPROVED BY"].map(dim),
        ...page.writes.map((write) => [
          moment(write.at),
          write.tool,
          ...tenants.of(write),
          write.runId,
          write.approvedBy ?? "",
        ]),
      ]),
      ...cli.next(page.cursor === undefined ? [] : [{ why: "Older writes", verb: "writes", options: next }]),
    ];
  });
  return EXIT.done;
}
