import { compile } from "../agent/compile.ts";
import type { Agent } from "../agent/config.ts";
import type { Pending } from "../core/state/pending.ts";
import type { Runtime } from "../runtime/api.ts";
import { isOvertaken } from "../runtime/commands/answers.ts";
import type { Run } from "../runtime/queries/run-view.ts";
import { KeelsonError } from "../util/errors.ts";
import { valueFor } from "./input.ts";
import { osUser } from "./invocation.ts";
import { stdout } from "./terminal/output.ts";
import { discardTypeAhead, question } from "./terminal/questions.ts";
import { bad } from "./terminal/text.ts";
import { request, spent } from "./views/run-status.ts";

/** Asks the person at the terminal for what a run waits for. */
export class Prompter {
  /** The request that is on the screen, and was left for later. */
  deferred: string | undefined;
  private readonly runtime: Runtime;
  private readonly agents: readonly Agent[];
  private readonly signal: AbortSignal;

  constructor(runtime: Runtime, agents: readonly Agent[], signal: AbortSignal) {
    this.runtime = runtime;
    this.agents = agents;
    this.signal = signal;
  }

  /** Gives `answered` if the person answered, `overtaken` if the run moved on meanwhile, and undefined for "later". */
  async ask(run: Run): Promise<"answered" | "overtaken" | undefined> {
    if (this.signal.aborted) return undefined;
    // A held request may yet be withdrawn, and an answer to it would not move the run.
    // One that needs a role or several people is left to `approve`, which says who answers.
    const askable = run.status === "waiting" ? run.pending.filter(({ held, needs }) => !held && !needs) : [];
    const approval = askable.find(({ kind }) => kind === "approval");
    try {
      return (await (approval ? this.approval(run, approval) : this.message(run))) ? "answered" : undefined;
    } catch (thrown) {
      if (!(thrown instanceof KeelsonError && isOvertaken(thrown))) throw thrown;
      stdout.line(bad(`${thrown.code}: `), thrown.message);
      return "overtaken";
    }
  }

  private async approval(run: Run, pending: Pending): Promise<Run | undefined> {
    await discardTypeAhead();
    stdout.lines([[], ...request(pending, run.id), spent(run)]);
    for (;;) {
      const answer = (await question("Approve? [y]es, [n]o, [l]ater: ", this.signal)) ?? "later";
      if (/^y(es)?$/i.test(answer)) return this.runtime.approve(run.id, pending.id, { by: osUser() });
      if (/^l(ater)?$/i.test(answer)) break;
      if (!/^no?$/i.test(answer)) continue;
      const care = pending.forOperators ? ", so say nothing of other runs" : "";
      const reason = await question(`Why? The model will be told${care} (optional): `, this.signal);
      if (reason === undefined) break;
      return this.runtime.reject(run.id, pending.id, { by: osUser(), ...(reason && { reason }) });
    }
    this.deferred = pending.id;
    return undefined;
  }

  private async message(run: Run): Promise<Run | undefined> {
    const agent = this.agents.map(compile).find(({ name }) => name === run.agent);
    if (run.status !== "suspended" || !agent?.conversational) return undefined;
    const notJson = (problem: string): KeelsonError =>
      new KeelsonError("INVALID_MESSAGE", `The agent has a messageSchema, so its messages are JSON: ${problem}.`);
    for (;;) {
      const text = await question("> ", this.signal);
      if (text === undefined) return undefined;
      if (text === "") continue;
      try {
        return await this.runtime.send(run.id, await valueFor(agent.parseMessage, text, notJson), { by: osUser() });
      } catch (thrown) {
        if (!(thrown instanceof KeelsonError && thrown.code === "INVALID_MESSAGE")) throw thrown;
        stdout.line(bad(`${thrown.code}: `), thrown.message);
      }
    }
  }
}
