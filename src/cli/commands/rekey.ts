import { counted } from "../../util/words.ts";
import { EXIT, type ExitCode } from "../exit.ts";
import type { Invocation } from "../invocation.ts";
import { withAnyRuntime } from "../open.ts";

export async function rekey(cli: Invocation): Promise<ExitCode> {
  cli.expectNoTenant("rekey");
  const report = await withAnyRuntime(cli, "write", (runtime) => runtime.rekey());
  const { tookIn, sealed, refused } = report;
  await cli.print(report, () => [
    [`${tookIn ? "Took in a plain store, and sealed" : "Sealed"} ${counted(sealed, "record")}.`],
    ["The store now needs only the first key. Keep older keys for as long as you keep backups that are under them."],
    ...(refused > 0 ? [[`Left ${counted(refused, "record")} that the keys had not sealed. Run keelson verify.`]] : []),
  ]);
  return refused > 0 ? EXIT.failed : EXIT.done;
}
