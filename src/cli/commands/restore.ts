import { counted } from "../../util/words.ts";
import { EXIT, type ExitCode } from "../exit.ts";
import type { Invocation } from "../invocation.ts";
import { withWholeStore } from "../open.ts";

type Options = { readonly by: string; readonly lossless?: boolean };

export async function confirmRestore(cli: Invocation, ids: string[], { by, lossless }: Options): Promise<ExitCode> {
  const { tenant } = cli;
  if (ids.length === 0) cli.expectNoTenant("Unless it names runs, confirm-restore");
  const runs = ids.length > 0 ? ids.map((id) => (tenant === undefined ? id : { tenant, id })) : undefined;
  // The log would only tell the operator to run this command.
  const report = await withWholeStore(cli, "write", (runtime) => runtime.confirmRestore({ by, runs, lossless }), {
    onLog() {},
  });
  await cli.print(report, () => [
    [
      report.confirmed
        ? "The restore is confirmed, and new runs are no longer marked."
        : "There is no restore to confirm.",
    ],
    runs || lossless
      ? [`Cleared the marks of ${counted(report.cleared.length, "run")}.`]
      : ["Marked runs still ask reconcile or a person before each write. To clear marks, name runs or add --lossless."],
  ]);
  return EXIT.done;
}
