import type { Runtime } from "../../runtime/api.ts";
import type { Run } from "../../runtime/queries/run-view.ts";
import { KeelsonError } from "../../util/errors.ts";
import { type ExitCode, Refusal, usageError } from "../exit.ts";
import { parseJson, readText } from "../input.ts";
import type { Invocation } from "../invocation.ts";
import { withRuntime } from "../open.ts";
import { stdout } from "../terminal/output.ts";
import { canAsk, confirmed } from "../terminal/questions.ts";
import { bold, indented } from "../terminal/text.ts";
import { whole } from "../views/format.ts";
import { answerSteps, HAPPENED, showStep } from "../views/next-steps.ts";
import { request } from "../views/run-status.ts";
import { printRecorded } from "./steer.ts";

type By = { readonly by: string };
type Approver = By & { readonly role?: readonly string[] };
type Given = By & { readonly output?: string; readonly file?: string };
type Finding = Given & { readonly happened?: boolean; readonly notHappened?: boolean };

export function approve(
  cli: Invocation,
  id: string,
  pendingId: string | undefined,
  { by, role: roles, input: text }: Approver & { readonly input?: string },
): Promise<ExitCode> {
  const notJson = (problem: string): KeelsonError =>
    new KeelsonError(
      "EDIT_REFUSED",
      `--input must be the call's whole input, as JSON: ${problem}. Nothing was recorded.`,
    );
  const input = text === undefined ? undefined : parseJson(text, notJson);
  const verdict =
    text === undefined
      ? `approved by ${by}`
      : `approved by ${by} with ${JSON.stringify(input)} in place of the model's input`;
  return answer(cli, id, pendingId, verdict, (runtime, chosen) => runtime.approve(id, chosen, { by, roles, input }));
}

export function reject(
  cli: Invocation,
  id: string,
  pendingId: string | undefined,
  { by, reason, role: roles }: Approver & { readonly reason?: string },
): Promise<ExitCode> {
  return answer(cli, id, pendingId, `rejected by ${by}`, (runtime, chosen) =>
    runtime.reject(id, chosen, { by, reason, roles }),
  );
}

export async function resolve(
  cli: Invocation,
  id: string,
  pendingId: string | undefined,
  finding: Finding,
): Promise<ExitCode> {
  const { by, happened = false, notHappened } = finding;
  if (!happened && !notHappened)
    throw usageError("Say what you found: --happened (with its --output), or --not-happened.");
  const output = await outputIn(finding);
  return answer(
    cli,
    id,
    pendingId,
    `${happened ? "happened" : "did not happen"}, according to ${by}`,
    (runtime, chosen) => runtime.resolve(id, chosen, happened ? { by, happened, output } : { by, happened }),
  );
}

export async function complete(
  cli: Invocation,
  id: string,
  key: string,
  given: Given & { readonly error?: string },
): Promise<ExitCode> {
  const { by, error } = given;
  const output = await outputIn(given);
  if (output === undefined && error === undefined) throw usageError("Give the call's --output, or its --error.");
  return withRuntime(cli, "write", async (runtime) => {
    const run = await runtime.complete(id, key, error === undefined ? { output, by } : { error, by });
    const what = error === undefined ? "result" : "failure";
    return printRecorded(cli, runtime, run, [[`Recorded: the ${what} of the call under the key `, bold(key), "."]]);
  });
}

async function outputIn({ output, file }: Given): Promise<unknown> {
  const text = file === undefined ? output : await readText(file);
  const notJson = (problem: string): KeelsonError =>
    new KeelsonError(
      "INVALID_OUTPUT",
      `The output must be JSON: ${problem}. Nothing was recorded. Text needs quotes of its own, as in '"paid"'.`,
    );
  return text === undefined ? undefined : parseJson(text, notJson);
}

function answer(
  cli: Invocation,
  id: string,
  pendingId: string | undefined,
  verdict: string,
  record: (runtime: Runtime, pendingId: string) => Promise<Run>,
): Promise<ExitCode> {
  return withRuntime(cli, "write", async (runtime) => {
    const before = await runtime.get(id);
    const chosen = pendingId ?? (await unnamed(cli, before, verdict));
    const run = await record(runtime, chosen).catch((thrown) => {
      if (!(thrown instanceof KeelsonError)) throw thrown;
      const again = { why: "Give the result", verb: "resolve", operands: [id, chosen], options: HAPPENED };
      const step = thrown.code === "INVALID_OUTPUT" ? again : showStep(id, "See where it stands");
      throw new Refusal(thrown.code, thrown.message, cli.next([step]));
    });
    const pending = before.pending.find((each) => each.id === chosen);
    return printRecorded(cli, runtime, run, [
      ["Recorded: ", bold(pending?.tool ?? chosen), ` ${verdict}.`],
      ...indented(pending ? whole(pending.input) : []),
    ]);
  });
}

/** The request that is open now may not be the one that the person last saw, so only a terminal, which shows it, may pick it. */
async function unnamed(cli: Invocation, { id, status, pending }: Run, verdict: string): Promise<string> {
  const [only, other] = pending;
  if (!only)
    throw new Refusal(
      "PENDING_NOT_FOUND",
      `Run ${id} is ${status}, and has no open request.`,
      cli.next([showStep(id)]),
    );
  if (other || cli.json || !canAsk()) {
    const why = other
      ? `Run ${id} has ${pending.length} open requests. Name the one that you mean.`
      : `Name the request of run ${id} that you mean: without a terminal, or with --json, it cannot be shown to you first.`;
    // With --json only the message is printed.
    const open = cli.json ? ` Open: ${pending.map((each) => `${each.id} (${each.tool})`).join(", ")}.` : "";
    throw usageError(`${why} Nothing was recorded.${open}`, [
      ...pending.flatMap((each) => [[], ...request(each, id)]),
      ...cli.next(pending.flatMap((each) => answerSteps(id, each, other !== undefined))),
    ]);
  }
  stdout.lines([...request(only, id), [], ["To record: ", bold(only.tool), ` ${verdict}.`]]);
  if (await confirmed("Record it?")) return only.id;
  throw new KeelsonError("DECLINED", "Nothing was recorded.");
}
