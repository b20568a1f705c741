import type { Runtime } from "../../runtime/api.ts";
import type { Schedule } from "../../runtime/schedules/record.ts";
import { KeelsonError } from "../../util/errors.ts";
import { type StartFlags, toStart } from "../agent-file.ts";
import { EXIT, type ExitCode } from "../exit.ts";
import type { Invocation } from "../invocation.ts";
import { withRuntime } from "../open.ts";
import { bad, dim, type Line, table } from "../terminal/text.ts";
import { tenantColumn, when } from "../views/format.ts";

type Flags = StartFlags & { readonly id: string; readonly cron: string; readonly timeZone?: string };

export async function schedule(
  cli: Invocation,
  path: string,
  given: string | undefined,
  flags: Flags,
): Promise<ExitCode> {
  const { file, agent, task } = await toStart(path, given, flags);
  const { id, cron, timeZone, budget, label: labels, priority } = flags;
  const work = (runtime: Runtime): Promise<Schedule> =>
    runtime.schedule(agent, task, { id, cron, timeZone, budget, labels, priority });
  const made = await withRuntime(cli, "create", work, { agents: file.agents });
  await cli.print(made, () => [
    [`Scheduled ${made.id}. Its next tick is at ${when(made.nextAt)}.`],
    ...cli.next([{ why: "A worker starts its runs", verb: "worker", operands: [path] }]),
  ]);
  return EXIT.done;
}

export async function unschedule(cli: Invocation, id: string): Promise<ExitCode> {
  if (!(await withRuntime(cli, "write", (runtime) => runtime.unschedule(id)))) {
    throw new KeelsonError(
      "SCHEDULE_NOT_FOUND",
      `There is no schedule ${JSON.stringify(id)} in this store. Check the id, the tenant and the store, or run keelson schedules.`,
    );
  }
  await cli.print({ unscheduled: id }, () => [[`Unscheduled ${id}. The runs that it has started go on.`]]);
  return EXIT.done;
}

export async function schedules(cli: Invocation): Promise<ExitCode> {
  const all = await withRuntime(cli, "read", (runtime) => runtime.schedules());
  await cli.print(all, () => {
    if (all.length === 0) return [["There are no schedules."]];
    const tenants = tenantColumn(all);
    return [
      ...table([
        [...tenants.heading, "SCHEDULE", "AGENT", "CRON", "ZONE", "NEXT TICK", "LAST RUN"].map(dim),
        ...all.map((each) => [
          ...tenants.of(each),
          each.id,
          each.agent,
          each.cron ?? "",
          each.timeZone ?? "",
          each.readable ? when(each.nextAt) : bad("unreadable"),
          each.last?.reason ? bad("did not start") : (each.last?.runId ?? ""),
        ]),
      ]),
      ...all.flatMap(problemOf),
    ];
  });
  return EXIT.done;
}

function problemOf({ id, tenant, last, reason = last?.reason }: Schedule): Line[] {
  if (!reason) return [];
  return [
    [],
    [bad(`${last?.runId ?? id}${tenant === null ? "" : ` of ${tenant}`} (${reason.code}): `), reason.message],
  ];
}
