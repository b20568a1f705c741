import { sha256 } from "../../journal/canonical.ts";
import type { Concern, Quorum } from "../../journal/terms.ts";
import { LAST_DATE, sentence } from "../../util/errors.ts";
import type { Json } from "../../util/json.ts";
import { approvalsOf } from "./approvers.ts";
import type { Call, CallAddress } from "./call.ts";
import { isUncertain, openRequest, requestsOf, WORKER_STOPPED } from "./call.ts";
import { isForOperators, reasonOf } from "./concerns.ts";
import type { LateWrite } from "./run.ts";
import { askableCalls, type ControlState, callId, idempotencyKeyOf } from "./run.ts";
import type { Mark } from "./write-record.ts";

/** Something that a run needs from a person. */
export type Pending = {
  readonly id: string;
  readonly kind: "approval" | "uncertain" | "failed";
  /** The run that it belongs to, which is a child when it shows on a parent. */
  readonly runId: string;
  readonly tool: string;
  readonly input: Json;
  readonly reason: string;
  readonly idempotencyKey: string;
  readonly expiresAt?: number;
  /** On an approval that is asked again: why, and the reason that was given before. */
  readonly askedAgain?: { readonly because: string; readonly previousReason: string };
  /** How often the call was dispatched. */
  readonly attempts: number;
  /** On an uncertain call: from when `happened: false` counts. */
  readonly settlesAt?: number;
  /** On an uncertain call: it did happen, after the run had given it up. Resolving it as happened acknowledges that. */
  readonly late?: true;
  /** On an approval: what the runtime asks about, beyond the policy. `reason` has each in words. */
  readonly concerns?: readonly Concern[];
  /** With `concerns`: the policy's or the tool's own reason, if it asks too. */
  readonly question?: string;
  /** On an approval that not just any one person can give: each of these must be met. */
  readonly needs?: readonly Quorum[];
  /** With `needs`: who has approved so far. */
  readonly approvers?: readonly string[];
  /** On an approval: the latest edit of the call that was refused. */
  readonly refusedEdit?: { readonly by: string | null; readonly reason: string };
  /** On an approval that concerns other runs or the store: do not show it to whoever chats with this run. */
  readonly forOperators?: true;
  /** On an approval: the model is reading a message first. The answer counts if it proposes the call again. */
  readonly held?: true;
  /** On an approval: the run's latest messages, oldest first. */
  readonly messages?: readonly PendingMessage[];
};

export type PendingMessage = {
  readonly message: Json;
  readonly by?: string;
  readonly at?: number;
  readonly unread: boolean;
};

/** Each new request, attempt or bad result gets a new id, so an old answer cannot land on it. */
export function pendingId(run: ControlState, call: CallAddress, kind: Pending["kind"], n: number | string): string {
  return sha256(`${callId(run, call)} ${kind} ${n}`).slice(0, 12);
}

export function uncertainId(run: ControlState, call: Call): string {
  const { attempts, refusedAnswers } = call;
  return attemptId(run, call, "uncertain", refusedAnswers > 0 ? `${attempts}.${refusedAnswers}` : attempts);
}

export function failedId(run: ControlState, call: Call): string {
  return attemptId(run, call, "failed", call.badResults);
}

/** After a restore, another attempt may have the place and number of a lost one, about which people may still answer. */
function attemptId(run: ControlState, call: Call, kind: Pending["kind"], n: number | string): string {
  const { intent } = call.attempt;
  if (!intent || intent.idsByPosition) return pendingId(run, call, kind, n);
  return pendingId(run, call, kind, `${n} ${intent.grant} ${intent.idempotencyKey} at ${intent.now}`);
}

export function lateWriteId(run: ControlState, late: LateWrite): string {
  return pendingId(run, late, "uncertain", `${late.attempt} ${late.idempotencyKey} late`);
}

/** From when an attempt can no longer land, so that "it did not happen" can be believed. */
export function settlesAt(run: ControlState, { attempt }: Call): number {
  const deadline = attempt.kind === "unknown" ? attempt.deadline : (attempt.intent?.deadline ?? 0);
  return Math.min(deadline + run.limits.settleMs, LAST_DATE);
}

/** The same for the attempts that a restore may have wiped out. */
export function lostAttemptsEnd(run: ControlState, timeoutMs: number, mark: Mark | null): number {
  return !mark || mark.quiet ? 0 : Math.min(mark.at + timeoutMs + run.limits.settleMs, LAST_DATE);
}

export function pendingOf(run: ControlState, mark: Mark | null): Pending[] {
  if (run.ending) return [];
  const open = askableCalls(run).flatMap((call) => pendingOn(run, call, mark) ?? []);
  return [...run.lateWrites.map((late) => pendingLateWrite(run, late)), ...open];
}

export function pendingLateWrite(run: ControlState, late: LateWrite): Pending {
  const { tool, input, idempotencyKey, attempt, attempts, sentAgain } = late;
  const since = sentAgain
    ? "It was sent again meanwhile, so it may have happened twice."
    : "The model was told that it had not.";
  const reason = `Attempt ${attempt} went through after it had been given up. ${since}`;
  return {
    id: lateWriteId(run, late),
    kind: "uncertain",
    late: true,
    runId: run.id,
    tool,
    input,
    idempotencyKey,
    attempts,
    reason,
  };
}

export function pendingOn(run: ControlState, call: Call, mark: Mark | null = null): Pending | undefined {
  const { tool, input, attempts, attempt } = call;
  const about = { runId: run.id, tool, input, idempotencyKey: idempotencyKeyOf(run, call), attempts };
  if (isUncertain(call)) {
    const { cause, stuck } = attempt.kind === "unknown" ? attempt : { cause: WORKER_STOPPED, stuck: null };
    const reason = stuck ? `${sentence(cause)} ${stuck}` : cause;
    const id = uncertainId(run, call);
    // This is read without the tool's code, so the attempt's own timeout stands for that of a lost one.
    const { deadline = 0, now = 0 } = attempt.intent ?? {};
    const from = Math.max(settlesAt(run, call), lostAttemptsEnd(run, deadline - now, mark));
    return { id, kind: "uncertain", ...about, reason, settlesAt: from };
  }
  if (run.cancel) return undefined;
  if (attempt.kind === "badResult") {
    return { id: failedId(run, call), kind: "failed", ...about, reason: attempt.failure.message };
  }
  const request = openRequest(call);
  if (!request || run.interrupt) return undefined;
  const previous = requestsOf(call).at(-2);
  // Whoever chats with the run sees this request, and must learn nothing of other runs from the one before.
  const hidden = previous && isForOperators(previous) && !isForOperators(request);
  const previousReason = hidden ? "A question for operators." : previous && reasonOf(previous);
  return {
    id: request.pending,
    kind: "approval",
    ...about,
    reason: reasonOf(request),
    ...(request.concerns && { concerns: request.concerns }),
    ...(request.concerns && !request.byRuntime && { question: request.reason }),
    ...(request.needs && { needs: request.needs, approvers: approvalsOf(call).flatMap(({ by }) => by ?? []) }),
    ...(call.edits?.refused && { refusedEdit: call.edits.refused }),
    ...(isForOperators(request) && { forOperators: true }),
    ...(run.held.includes(call) && { held: true }),
    ...(run.messages.count > 0 && { messages: latestMessages(run) }),
    ...(request.expiresAt !== undefined && { expiresAt: request.expiresAt }),
    ...(previousReason !== undefined && request.again && { askedAgain: { because: request.again, previousReason } }),
  };
}

function latestMessages({ messages: { latest }, queue }: ControlState): PendingMessage[] {
  return latest.map(({ message, by, madeAt }, at) => ({
    message,
    ...(by !== undefined && { by }),
    ...(madeAt !== undefined && { at: madeAt }),
    unread: latest.length - at <= queue.length,
  }));
}
