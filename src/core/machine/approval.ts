// Whether a call's request or approval still covers what must be asked, and the new request if it does not.

import { isDeepStrictEqual } from "node:util";
import { canonical, shortDigest } from "../../journal/canonical.ts";
import type { EntryOf } from "../../journal/entry.ts";
import type { Concern, Quorum } from "../../journal/terms.ts";
import { approvalsOf, whyNotAllowed } from "../state/approvers.ts";
import type { Call } from "../state/call.ts";
import { answerOf, isInDoubt, openRequest, requestsOf } from "../state/call.ts";
import { isForOperators, isOthersWrite } from "../state/concerns.ts";
import { pendingId } from "../state/pending.ts";
import type { ControlState } from "../state/run.ts";
import type { Permit } from "./policy-pass.ts";
import type { ProgramTool } from "./program.ts";
import type { Session } from "./session.ts";

/** All that a person must say yes to: the policy's or the tool's question, and the runtime's own concerns. */
export type Terms = {
  readonly question: Permit["question"];
  readonly concerns: readonly Concern[];
  readonly needs: readonly Quorum[];
  readonly idempotencyKey: string | undefined;
};

/** Gives nothing while the call's own request or approval stands. */
export function requestFor(session: Session, call: Call, terms: Terms, now: number): EntryOf<"asked"> | undefined {
  const { run, program } = session;
  const { question, concerns, needs, idempotencyKey } = terms;
  const { contract } = program.tools.get(call.tool) as ProgramTool;
  const binding = shortDigest(
    canonical([call.tool, call.input, contract.digest, run.revision.policy, question?.reason ?? null]),
  );
  const again = whyAskAgain(run, call, terms, binding, now);
  if (call.approval.kind !== "none" && !again) return undefined;
  return {
    kind: "asked",
    call: call.index,
    pending: nextPendingId(session, call, now),
    reason: question?.reason ?? "",
    binding,
    now,
    ...(question?.expiresInMs !== undefined && { expiresAt: now + question.expiresInMs }),
    ...(question?.byTool && { byTool: true }),
    ...(!question && { byRuntime: true }),
    ...(concerns.length > 0 && { concerns }),
    ...(needs.length > 0 && { needs }),
    ...(again && { again }),
    ...(idempotencyKey !== undefined && { idempotencyKey }),
  };
}

/** The editor's approval of the first request about their input, unless that asks something which they were not shown. */
export function editorsApproval({ approval }: Call, next: EntryOf<"asked">): EntryOf<"answered"> | undefined {
  if (approval.kind !== "void" || !approval.edit) return undefined;
  const { request: seen, edit } = approval;
  const sameWrite = seen.idempotencyKey === next.idempotencyKey;
  const wasShown = (concern: Concern): boolean =>
    concern.kind === "edited" ||
    (covers(seen, concern) && (sameWrite || ["rejected", "message", "forked"].includes(concern.kind)));
  const counts = next.now < (seen.expiresAt ?? Infinity) && whyNotAllowed(next, edit, true) === undefined;
  if (!counts || !(next.concerns ?? []).every(wasShown)) return undefined;
  const { kind: _kind, input: _input, slot: _slot, shown: _shown, ...signed } = edit;
  return { kind: "answered", ...signed, pending: next.pending, approved: true, slot: "editor" };
}

/**
 * Another family's write stays made even if today's `key` or `once` no longer finds it, as after a rollback. Neither is
 * part of a revision, so no code can show that it is the newer, and the question stands until a person answers it.
 */
export function unansweredRepeat(call: Call, found: readonly Concern[], identity: string | undefined): Concern[] {
  // What was found about the input before an edit says nothing of the input after it.
  if (answerOf(call) || (call.approval.kind === "void" && call.approval.edit)) return [];
  const { concerns = [] } = requestsOf(call).at(-1) ?? {};
  // Under the same identity, a doubt that is no longer found has been settled. A key by position names no identity.
  const renamed = requestsOf(call).some(({ idempotencyKey }) => idempotencyKey?.split("-")[0] !== identity);
  const stands = (each: Concern): boolean => isOthersWrite(each) && (each.kind === "repeat" || renamed);
  return concerns.filter((each) => stands(each) && !found.some(({ kind }) => kind === each.kind));
}

/** Older code cannot say what the newer policy would ask now, so it renews an expired request as it stood. */
export function renewal(session: Session, call: Call, now: number): EntryOf<"asked"> | undefined {
  const request = openRequest(call);
  if (request?.expiresAt === undefined || now < request.expiresAt) return undefined;
  const expiresAt = now + request.expiresAt - request.now;
  return { ...request, call: call.index, pending: nextPendingId(session, call, now), now, expiresAt, again: EXPIRED };
}

const EXPIRED = "The request expired.";

/** A history that a restore has lost may have made another request in this place, and people may still answer that one. */
function nextPendingId({ run, options }: Session, call: Call, now: number): string {
  const number = requestsOf(call).length;
  return pendingId(run, call, "approval", options.marked || run.wasMarked ? `${number} at ${now}` : number);
}

function whyAskAgain(run: ControlState, call: Call, terms: Terms, binding: string, now: number): string | undefined {
  const { approval } = call;
  if (approval.kind === "none") return undefined;
  if (approval.kind === "void") return approval.reason;
  const last = approval.request;
  if (last.binding !== binding || !isDeepStrictEqual(last.needs ?? [], terms.needs)) return "The terms changed.";
  const added = terms.concerns.find((concern) => !covers(last, concern));
  if (added) return NEW_CONCERN[added.kind];
  const { expiresAt = Infinity } = last;
  if (now >= expiresAt) return EXPIRED;
  const [oldest] = approvalsOf(call);
  if (oldest && !isInDoubt(call) && now >= (oldest.madeAt ?? last.now) + run.limits.approvalMs)
    return "The approval lapsed unused.";
  // A policy that counts down to a fixed deadline gives less time on each run. That is not a change.
  const { expiresInMs = Infinity } = terms.question ?? {};
  const shortened = expiresInMs < expiresAt - last.now && now + expiresInMs !== expiresAt;
  return shortened ? "The time allowed was shortened." : undefined;
}

const NEW_CONCERN: Readonly<Record<Concern["kind"], string>> = {
  repeat: "The same write has been made since.",
  unsettled: "Another run may have made the same write since.",
  restored: "The store has been restored since, or a lost attempt can land until a later time.",
  untenanted: "A run with no tenant may have made the same write since.",
  forked: "The run that this is a fork of has written with this tool since.",
  rejected: "Another call has been rejected since.",
  edited: "The input was edited.",
  message: "A message has come since.",
};

/** A rejection of another call only demands that the same kind of person looks at this one. */
function covers(request: EntryOf<"asked">, concern: Concern): boolean {
  if (concern.kind === "rejected") return !concern.forOperators || isForOperators(request);
  if (concern.kind === "restored") {
    // A deploy that shortens the tool's timeout does not shorten that of an attempt which is already lost.
    const shown = request.concerns?.find((each) => each.kind === "restored");
    return shown?.at === concern.at && (shown.settlesAt ?? 0) >= (concern.settlesAt ?? 0);
  }
  return (request.concerns ?? []).some((each) => isDeepStrictEqual(each, concern));
}
