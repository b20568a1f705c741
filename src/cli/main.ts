import { CommanderError } from "commander";
import { KeelsonError, messageOf } from "../util/errors.ts";
import { EXIT, type ExitCode, Refusal, usageError } from "./exit.ts";
import { runProgram } from "./program.ts";
import { withoutPassword } from "./shell.ts";
import { agentFault } from "./shutdown.ts";
import { reserveStdout, stderr, stdout } from "./terminal/output.ts";
import { bad, dim, indented } from "./terminal/text.ts";

/** Runs one command and ends the process, whatever the agent file has left open. */
export async function main(argv: readonly string[]): Promise<never> {
  const json = argv.slice(0, argv.includes("--") ? argv.indexOf("--") : undefined).includes("--json");
  if (json) reserveStdout();
  let code = await Promise.race([agentFault(), runProgram(argv)]).catch((thrown) => report(thrown, json, argv));
  await stdout.flush();
  if (stdout.fault) {
    const message = `The output could not be written: ${messageOf(stdout.fault)}. Send it somewhere else.`;
    code = report(new KeelsonError("OUTPUT_FAILED", message), json, argv);
  }
  await stderr.flush();
  process.exit(code);
}

function report(thrown: unknown, json: boolean, argv: readonly string[]): ExitCode {
  if (thrown instanceof CommanderError) {
    if (thrown.exitCode === 0) return EXIT.done;
    if (thrown.code === "commander.help") return EXIT.usage;
  }
  const error = codedFrom(thrown);
  // A store URL typed in the wrong place is quoted in the error, so its password is removed.
  const message = argv.reduce((text, word) => text.replaceAll(word, () => withoutPassword(word)), error.message);
  if (json) stderr.json({ error: { code: error.code, message } }, 0);
  else stderr.lines([[bad(`${error.code}: `), message], ...(error instanceof Refusal ? error.more : [])]);
  if (process.env.KEELSON_DEBUG) {
    const stack = ((error.cause ?? error) as Error).stack ?? "";
    stderr.lines(indented(stack.split("\n").map((line) => [dim(line)])));
  }
  return error.code === "USAGE" || error.code === "INVALID_ARGUMENT" ? EXIT.usage : EXIT.failed;
}

function codedFrom(thrown: unknown): KeelsonError {
  if (thrown instanceof KeelsonError) return thrown;
  if (thrown instanceof CommanderError) {
    const said = thrown.message.replace(/^error: (.)/, (_, first) => first.toUpperCase());
    return usageError(
      `${said.replace(/\.?\n\((.*)\)$/, ". $1").replace(/(?<![.?])$/, ".")} Add --help to see the usage.`,
    );
  }
  return new KeelsonError("UNEXPECTED", `${messageOf(thrown)} (set KEELSON_DEBUG=1 to see where).`, { cause: thrown });
}
