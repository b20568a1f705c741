import type { CompiledTool } from "../../agent/compile-tool.ts";
import type { CallContext } from "../../agent/definition.ts";
import { asksToDefer, isRetryLater } from "../../agent/later.ts";
import { thaw } from "../../agent/schema.ts";
import { isToolError } from "../../agent/tool.ts";
import type { AttemptResult } from "../../core/machine/action.ts";
import type { Call } from "../../core/state/call.ts";
import type { ToolResult } from "../../journal/entry.ts";
import type { Clock } from "../../util/clock.ts";
import { invariant, messageOf } from "../../util/errors.ts";
import { withTimeout } from "../../util/timeout.ts";
import type { Leases } from "../fleet/leases.ts";
import type { LateResult, Outbox } from "../io/outbox.ts";
import type { StoreClient } from "../io/store-client.ts";
import type { Caller } from "./caller.ts";
import { interrupting } from "./caller.ts";
import { plannedToolCall } from "./planned.ts";
import { readResult, refusalOf } from "./results.ts";

export type ToolCallDeps = {
  readonly store: StoreClient;
  readonly clock: Clock;
  readonly leases: Leases;
  readonly outbox: Outbox;
};

export async function callTools(deps: ToolCallDeps, caller: Caller, calls: readonly Call[]): Promise<AttemptResult[]> {
  const { lease, trace } = caller;
  // A pause may have outlasted the lease. If nobody else has claimed the run, it can still be renewed.
  if (deps.store.time.latest() >= lease.leaseUntil) await deps.leases.renew([lease]).catch(() => {});
  const attempts = calls.map((call) =>
    trace ? trace.tool(call, () => callTool(deps, caller, call)) : callTool(deps, caller, call),
  );
  return attempts.length === 1 ? [await (attempts[0] as Promise<AttemptResult>)] : Promise.all(attempts);
}

async function callTool(deps: ToolCallDeps, caller: Caller, call: Call): Promise<AttemptResult> {
  const { lease, agent, run, hooks } = caller;
  const { attempts: attempt } = call;
  const tool = agent.tools.get(call.tool) as CompiledTool;
  invariant(call.attempt.kind === "sent" && tool.execute, "a call is dispatched under its Intent");
  const { intent } = call.attempt;
  const told = (thrown: unknown): string => messageOf(thrown, hooks.secrets);

  // From these checks to the dispatch, nothing else may run.
  const now = deps.store.time.latest();
  if (lease.cancelled) return { kind: "unsent", cause: "The run was cancelled first." };
  if (lease.interrupted) return { kind: "unsent", cause: "The run was interrupted first." };
  if (lease.lost || now >= lease.leaseUntil) return { kind: "unsent", cause: "Its worker's lease ran out first." };
  if (now >= intent.deadline) return { kind: "unsent", cause: "Its deadline passed first." };
  const { deadline } = lease;
  if (lease.cut || (deadline && call.effect !== "read" && !deadline.fits(plannedToolCall(caller, call))))
    return { kind: "unsent", cause: "Its worker had no time left for it." };
  const bounded = withTimeout(
    deps.clock,
    Math.min(tool.timeoutMs, intent.deadline - now),
    async (signal): Promise<AttemptResult> => {
      const context: CallContext = {
        idempotencyKey: intent.idempotencyKey,
        grant: intent.grant,
        runId: run.id,
        tenant: lease.row.tenant,
        context: hooks.context,
        attempt,
        signal,
        messages: () => hooks.conversation.history(),
        sent: call.rawInput,
        isLate: () => deps.store.time.latest() >= intent.deadline,
      };
      const input = tool.revive ? await tool.revive({ ...call, input: intent.input }) : thaw(intent.input);
      // An async schema may have outlasted the attempt.
      signal.throwIfAborted();
      try {
        const returned = await tool.execute?.(input, context);
        if (asksToDefer(returned)) return { kind: "deferred", timeoutMs: returned.timeoutMs };
        const result = await readResult(run, call, tool, returned, hooks.secrets);
        if (result instanceof Error) throw result;
        return { kind: "returned", result };
      } catch (thrown) {
        if (isToolError(thrown)) return { kind: "returned", result: refusalOf(told(thrown)) };
        if (isRetryLater(thrown)) return { kind: "retryLater", cause: told(thrown), afterMs: thrown.afterMs };
        throw thrown;
      }
    },
  );

  const listener = interrupting(bounded, call.effect === "read");
  const began = deps.clock.monotonic();
  lease.beginWait(listener, began);
  const done = call.effect === "read" ? undefined : deps.outbox.begin(intent.idempotencyKey);
  const ended = await bounded.ended;
  lease.endWait(listener);
  deadline?.took(plannedToolCall(caller, call), deps.clock.monotonic() - began);
  if (ended.how !== "abandoned") done?.();
  if (ended.how === "returned") return ended.value;
  if (ended.how === "threw") return { kind: "unknown", cause: `It threw: ${told(ended.thrown)}`, ended: true };
  if (done) {
    // The call moves on, and may be sent again.
    const asSent = { ...call };
    const late = (end: AttemptResult): Promise<void> | undefined =>
      end.kind === "deferred" || (end.kind === "returned" && end.result.error === undefined)
        ? deps.outbox.send(lease.address, lateResult(asSent, end, deps.store.time.latest()))
        : undefined;
    bounded.rest.then(late).then(done, done);
  }
  if (ended.why === "deadline") return { kind: "unknown", cause: "It gave no result by its worker's deadline." };
  const cause = ended.why === "timeout" ? `It gave no result within ${tool.timeoutMs} ms.` : "It was given up.";
  return { kind: "unknown", cause };
}

export function lateResult({ turn, index, attempts, attempt }: Call, end: AttemptResult, now: number): LateResult {
  return {
    kind: "late",
    turn,
    call: index,
    attempt: attempts,
    idempotencyKey: attempt.intent?.idempotencyKey,
    sentAt: attempt.intent?.now,
    ...lateFields(end, now),
  };
}

function lateFields(end: AttemptResult, now: number): ToolResult & Partial<LateResult> {
  if (end.kind === "returned") return end.result;
  if (end.kind === "deferred") return { bytes: 0, deferredUntil: now + end.timeoutMs };
  return { bytes: 0, unsent: end.cause, ...(end.kind === "retryLater" && { retryAt: now + end.afterMs }) };
}
