// Puts one recorded turn to today's `configure`, `observe` and model. Whatever keeps it from that is thrown, with a code.

import type { CompiledAgent } from "../../agent/compile.ts";
import type { Attempted } from "../../core/machine/action.ts";
import type { Observation } from "../../core/machine/program.ts";
import { forgetModel } from "../../core/state/fold-turns.ts";
import { correctionOf, undeclaredCalls } from "../../core/state/reply.ts";
import type { RunState } from "../../core/state/run.ts";
import { Judge, mismatch } from "../../core/upgrade/judge.ts";
import { canonical } from "../../journal/canonical.ts";
import { damaged } from "../../journal/commit.ts";
import type { EntryOf, ProposedCall } from "../../journal/entry.ts";
import { Conversation } from "../../model/conversation.ts";
import { type Charge, settingsOf } from "../../model/settings.ts";
import type { Clock } from "../../util/clock.ts";
import { invariant, KeelsonError, type Reason } from "../../util/errors.ts";
import { own } from "../../util/json.ts";
import { withTimeout } from "../../util/timeout.ts";
import { Hooks } from "../driver/hooks.ts";
import type { StageRunner } from "../driver/stage-runner.ts";
import { refold } from "../queries/refold.ts";
import type { SampledTurn } from "./sample.ts";

export type TurnDeps = { readonly clock: Clock; readonly stages: StageRunner };

/** `model` is null where today's `observe` chooses the calls. */
export type Side = { readonly model: string | null; readonly text: string; readonly calls: readonly ProposedCall[] };

/** What today's side cost, whether or not it can be compared. */
export type Asked = { readonly charge: Charge } & Attempted<Side>;

export type TurnTrial = {
  readonly at: number;
  readonly was: Side;
  readonly cost: { readonly tokens: number; readonly usd: number | undefined };
  readonly priced: boolean;
  /** The provider's own tools that a live run would have been offered. */
  readonly withheld: readonly string[];
  readonly worstCase: Charge;
  ask(signal: AbortSignal | undefined): Promise<Asked>;
};

const FREE: Charge = { tokens: 0, usd: 0 };

export async function turnTrial(deps: TurnDeps, deployed: CompiledAgent, sampled: SampledTurn): Promise<TurnTrial> {
  const { run, request, proposal } = await readUpTo(sampled);
  if (proposal.providerCalls) {
    const message = "The provider ran a tool of its own in this turn, and a backtest lets it run none.";
    throw new KeelsonError("PROVIDER_RAN_TOOL", message);
  }
  const hooks = new Hooks(deployed, run, deps.clock);
  const { task } = orThrow(await hooks.reread());
  if (task.issue !== undefined) throw mismatch("TASK_INVALID", "The task", task.issue);
  const unconfigured = await hooks.configure();
  if (unconfigured) throw errorOf(unconfigured);
  const { agent, secrets } = hooks;

  const judge = new Judge(agent, false);
  const jobs = [
    () => proposal.calls.map((call) => reshaped(judge, agent, run, call)),
    () =>
      agent.observe({ task: task.value, state: judge.stateOf(run, run.state), now: request.now, limits: run.limits }),
  ];
  const { values, failure } = await deps.stages.run(
    { do: "stage", stage: "observe", jobs },
    run.limits.stageMs,
    secrets,
  );
  if (failure) throw errorOf(failure);
  const [calls, observation] = values as [ProposedCall[], Observation];
  const known = {
    at: request.now,
    was: { model: proposal.model, text: proposal.text, calls },
    cost: { tokens: proposal.tokens, usd: proposal.usd ?? (run.started.priced ? 0 : undefined) },
    priced: agent.has.prices,
  };
  if (observation.calls) {
    const value = { model: null, text: "", calls: observation.calls };
    return { ...known, withheld: [], worstCase: FREE, ask: async () => ({ ok: true, value, charge: FREE }) };
  }

  const sameModel = request.fallback === undefined && isSameModel(run, agent);
  // As after a deploy, another model gets neither the last one's plan nor the limits that it met.
  if (!sameModel) {
    run.plan++;
    forgetModel(run);
  }
  const conversation = new Conversation(run, settingsOf({ ...agent, providerTools: [] }), secrets);
  const { rebuilt, reopened, unstored } = request.layout ?? {};
  conversation.takesUnsigned = sameModel && !proposal.keysByPosition && !rebuilt && !reopened && !unstored;
  const prepared = conversation.prepare(observation);
  const plan = prepared === "needs past" ? undefined : orThrow(prepared);
  if (!plan || plan.summarize !== undefined) {
    const message = "Today's model would first need a summary of this history, so it cannot be given the same turn.";
    throw new KeelsonError("CONTEXT_OVERFLOW", message);
  }
  const worstCase = { tokens: plan.tokens, usd: plan.usd };
  return {
    ...known,
    withheld: agent.providerTools
      .map(({ name }) => name)
      .filter((name) => observation.activeTools?.includes(name) ?? true),
    worstCase,
    ask: (signal) => ask(deps.clock, conversation, run.limits.modelMs, worstCase, signal),
  };
}

type Read = { readonly run: RunState; readonly request: EntryOf<"request">; readonly proposal: EntryOf<"proposal"> };

/** The run as it stood while the model was answering. */
async function readUpTo({ source, turn }: SampledTurn): Promise<Read> {
  for await (const { run, entry } of refold(source.read())) {
    if (entry.kind === "proposal" && run.modelCall && run.turn?.number === turn)
      return { run, request: run.modelCall, proposal: entry };
  }
  throw damaged(`Turn ${turn}`, "the journal no longer holds it");
}

/** A call that never ran has no shape to migrate, and one to a tool that has gone differs in any case. */
function reshaped(judge: Judge, agent: CompiledAgent, run: RunState, call: ProposedCall): ProposedCall {
  const { tool, input, sent = input, error } = call;
  const today = agent.tools.get(tool)?.contract.version;
  if (error !== undefined || today === undefined) return call;
  const version = own(run.revision.tools, tool)?.version;
  const fresh = judge.inputOf(run, { tool, version, input, rawInput: sent, restated: null });
  return { tool, input: fresh, ...(version === today && { sent }) };
}

function isSameModel({ revision: was }: RunState, { revision: now }: CompiledAgent): boolean {
  const [before, after] = [was, now].map((each) =>
    canonical([each.provider, each.model, each.effort, each.effortOptions]),
  );
  return before === after;
}

async function ask(
  clock: Clock,
  conversation: Conversation,
  ms: number,
  worstCase: Charge,
  stop?: AbortSignal,
): Promise<Asked> {
  const call = withTimeout(clock, ms, (signal) => conversation.call(signal, () => {}));
  const abandon = (): void => call.abandon("cancel");
  if (stop?.aborted) abandon();
  stop?.addEventListener("abort", abandon);
  const ended = await call.ended;
  stop?.removeEventListener("abort", abandon);
  if (ended.how !== "returned") {
    const message = `The model gave no answer within limits.modelMs (${ms} ms).`;
    return { ok: false, reason: { code: "MODEL_UNAVAILABLE", message }, charge: worstCase };
  }
  const { reply } = ended.value;
  if (reply.kind === "failed")
    return { ok: false, reason: reply.reason, charge: reply.free ? FREE : (reply.spent ?? worstCase) };
  invariant(reply.kind === "proposal", "a backtest asks for no summary");
  const { model, text, calls, tokens, usd = 0 } = reply;
  const whole = reply.finish === "stop" || reply.finish === "tool-calls";
  const reason = undeclaredCalls(reply) ?? (calls.length > 0 && whole ? undefined : correctionOf(reply)?.reason);
  const charge = { tokens, usd };
  return reason ? { ok: false, reason, charge } : { ok: true, value: { model, text, calls }, charge };
}

function orThrow<T>(attempt: Attempted<T>): T {
  if (!attempt.ok) throw errorOf(attempt.reason);
  return attempt.value;
}

function errorOf({ code, message }: Reason): KeelsonError {
  return new KeelsonError(code, message);
}
