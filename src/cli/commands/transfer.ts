import { statSync } from "node:fs";
import { type FileHandle, open, rm } from "node:fs/promises";
import type { Runtime } from "../../runtime/api.ts";
import { tooLargeToImport } from "../../runtime/commands/transfer.ts";
import { verifyExport, verifyExportStream } from "../../runtime/io/export-file.ts";
import { mostWholeBytes } from "../../runtime/io/whole-value.ts";
import { KeelsonError, messageOf } from "../../util/errors.ts";
import { counted } from "../../util/words.ts";
import { EXIT, type ExitCode, usageError } from "../exit.ts";
import { nameOf, readPieces, readText } from "../input.ts";
import type { Invocation } from "../invocation.ts";
import { withRuntime } from "../open.ts";
import { withoutPassword } from "../shell.ts";
import { stderr, stdout } from "../terminal/output.ts";
import { bad, bold, good } from "../terminal/text.ts";
import { runTable } from "./list.ts";

type Exporting = { readonly out?: string; readonly move?: boolean };

export function exportRuns(cli: Invocation, ids: string[], { out, move }: Exporting): Promise<ExitCode> {
  if (move) throw usageError("--move has been replaced by keelson move --to, which moves a whole store.");
  return withRuntime(cli, "read", async (runtime) => {
    if (out !== undefined) await exportToFile(runtime, ids, out);
    else await exportToStdout(runtime, ids);
    if (out !== undefined && !cli.json)
      stderr.line(`Wrote ${counted(ids.length, "run")}, with any children, to ${out}.`);
    return EXIT.done;
  });
}

/** Lines are short, and each write is a system call. */
const WRITE_CHARS = 256 * 1024;

async function* exported(runtime: Runtime, ids: readonly string[]): AsyncGenerator<string, void> {
  for (const id of ids) {
    let text = "";
    for await (const line of runtime.exportStream(id)) {
      text += line;
      if (text.length < WRITE_CHARS) continue;
      yield text;
      text = "";
    }
    yield text;
  }
}

async function exportToStdout(runtime: Runtime, ids: readonly string[]): Promise<void> {
  for await (const text of exported(runtime, ids)) {
    stdout.exact(text);
    if (!(await stdout.ready())) return;
  }
}

async function exportToFile(runtime: Runtime, ids: readonly string[], path: string): Promise<void> {
  let file: FileHandle | undefined;
  try {
    file = await open(path, "wx", 0o600);
    for await (const text of exported(runtime, ids)) await file.appendFile(text);
    await file.sync();
  } catch (thrown) {
    if (file) await rm(path);
    if (thrown instanceof KeelsonError) throw thrown;
    const why =
      (thrown as NodeJS.ErrnoException).code === "EEXIST"
        ? "exists already"
        : `cannot be written (${messageOf(thrown)})`;
    throw new KeelsonError("OUTPUT_FAILED", `${path} ${why}. Choose another path.`);
  } finally {
    await file?.close();
  }
}

export async function importRuns(cli: Invocation, path: string): Promise<ExitCode> {
  const text = await readText(path, mostWholeBytes(), tooLargeToImport);
  // No store is created for a file that cannot be imported.
  const [problem] = verifyExport(text).problems;
  if (problem)
    throw new KeelsonError(problem.reason.code, `${nameOf(path)} was not imported. ${problem.reason.message}`);
  const runs = await withRuntime(cli, "create", (runtime) => runtime.import(text));
  await cli.print(runs, () => [[`Imported ${counted(runs.length, "run")}.`], ...runTable(runs)]);
  return EXIT.done;
}

export async function move(cli: Invocation, { to }: { readonly to: string }): Promise<ExitCode> {
  cli.expectNoTenant("A move");
  const report = await withRuntime(cli, "write", (runtime) => runtime.moveTo(to));
  await cli.print(report, () => [
    [`The store has moved to ${withoutPassword(to)} (${counted(report.runs, "run")} copied now).`],
    ["Point every process at it. This store takes no more runs."],
  ]);
  return EXIT.done;
}

export async function verify(
  cli: Invocation,
  target: string | undefined,
  options: { readonly run?: boolean },
): Promise<ExitCode> {
  const isFile = target !== undefined && !options.run && namesFile(target);
  const report = isFile
    ? await verifyExportStream(readPieces(target))
    : await withRuntime(cli, "read", (runtime) => runtime.verify(target));
  await cli.print(report, () => {
    const { ok, total, problems } = report;
    const everything = cli.tenant === undefined ? "The store" : `Tenant ${cli.tenant}`;
    const subject = isFile ? nameOf(target) : target === undefined ? everything : `Run ${target}`;
    const extent = isFile ? ok : target === undefined;
    return [
      ...problems.map(({ id, tenant, reason }) => [
        bold(id === undefined ? "" : `${id}${tenant === undefined ? "" : ` (tenant ${tenant})`}  `),
        bad(`${reason.code}: `),
        reason.message,
      ]),
      [
        `${subject} `,
        ok ? good("is intact") : bad("does not verify"),
        extent ? ` (${ok ? "" : `${problems.length} of `}${counted(total, "run")}).` : ".",
      ],
    ];
  });
  return report.ok ? EXIT.done : EXIT.failed;
}

function namesFile(target: string): boolean {
  try {
    return target === "-" || target.endsWith(".jsonl") || !statSync(target).isDirectory();
  } catch {
    return false;
  }
}
