// One tool call, from the model's proposal to its outcome. call-transitions.ts says how its two states change.
import type { ChildWrite, EntryOf } from "../../journal/entry.ts";
import type { Effect } from "../../journal/terms.ts";
import type { OutcomeCode } from "../../util/codes.ts";
import type { Reason } from "../../util/errors.ts";
import type { Json } from "../../util/json.ts";

/** Names a call within its run. */
export type CallAddress = { readonly turn: number; readonly index: number };

export type Call = CallAddress & {
  readonly providerId: string | undefined;
  readonly tool: string;
  effect: Effect;
  /** It starts a child that neither waits for its siblings nor holds them up. */
  independent?: boolean;
  /** The version of the tool that `input` is shaped for. */
  version: number | undefined;
  input: Json;
  /** The input as the model wrote it, before the schema parsed it. */
  rawInput: Json;
  /** The input under another version of the tool, if one was deployed after the call had finished. */
  restated: Pick<Call, "version" | "input" | "rawInput"> | null;

  /** Set if the runtime added it to the turn, to rerun evidence: the digest of the result that it gave before. */
  readonly recheckOf: string | null;

  approval: Approval;
  edits: Edits | null;
  attempt: Attempt;
  /** How often it has been dispatched. */
  attempts: number;
  /** The attempts that count against the retry limit. An operator's "it did not happen" resets it. */
  tries: number;
  /** How often its tool has thrown RetryLater, and the time that the latest attempt asked for. */
  retriesLater?: number;
  retryAt?: number;
  /** Set once its receiver may report on it: the first attempt that was deferred, and how many deferrals it has had. */
  deferred?: { readonly first?: number; readonly times: number };
  /** How many unusable results it has had. */
  badResults: number;
  /** How many answers of "it did not happen" have been refused. */
  refusedAnswers: number;
  /** What it last reserved in quotas. */
  reserved?: Intent["quotas"];
  /** The commit that holds its result, or 0. */
  resultSeq: number;
};

type Asked = EntryOf<"asked">;
type Answered = EntryOf<"answered">;
export type Intent = EntryOf<"intent">;

/** The latest request for approval, and the ones that it replaced. `given` are the approvals of the latest. */
type Requests = { readonly request: Asked; readonly replaced: readonly Asked[]; readonly given: readonly Answered[] };

/** What people have been asked about the call, and what they said. */
export type Approval =
  | { readonly kind: "none" }
  | (Requests & { readonly kind: "asked" })
  | (Requests & { readonly kind: "approved"; readonly answer: Answered })
  /** The request no longer counts, whether or not it had been approved. `edit` stands as an approval of the next. */
  | (Requests & {
      readonly kind: "void";
      readonly reason: string;
      readonly answer: Answered | null;
      readonly edit?: EntryOf<"edit">;
    })
  | (Requests & { readonly kind: "rejected"; readonly answer: Answered });

/** What approvers have done to a call's input. */
export type Edits = {
  /** One that has yet to be parsed and put to the policy. Until then the call is neither asked about nor sent. */
  readonly waiting: EntryOf<"edit"> | null;
  /** How many messages the run had had when the latest edit came. */
  readonly messages: number;
  /** The tool or the request has changed under the latest edit. */
  readonly outdated: boolean;
  readonly refusals: number;
  readonly refused: { readonly by: string | null; readonly reason: string } | null;
  /** Who made the latest edit, and the input that the model had proposed. */
  readonly made: { readonly by: string | null; readonly input: Json; readonly rawInput: Json } | null;
};

/** What has been sent, and what is known of it. `intent` is always the latest attempt's. */
export type Attempt =
  /** Nothing has happened. If an attempt was made, `cause` says why it came to nothing. */
  | { readonly kind: "idle"; readonly intent: Intent | null; readonly cause: string | null }
  /** The Intent is stored, and no result is. With `afterUnknown`, earlier attempts from `since` on may have happened. */
  | { readonly kind: "sent"; readonly intent: Intent; readonly afterUnknown: boolean; readonly since: number }
  /** The work goes on elsewhere, in a child run, which keeps its own record of it, or under a `deferral`. */
  | { readonly kind: "awaiting"; readonly intent: Intent; readonly deferral?: Deferral }
  | {
      readonly kind: "unknown";
      readonly intent: Intent;
      readonly cause: string;
      /** When the first attempt that may have happened was made. */
      readonly since: number;
      /** The tool's refusal of its only attempt, which counts once `reconcile` confirms that nothing happened. */
      readonly refusal?: string;
      /** Until when the attempt may have been sending. */
      readonly deadline: number;
      /** Why a person must settle it, once that is known. */
      readonly stuck: string | null;
      /** A worker asks `reconcile` again by itself, so a person need not settle it. */
      readonly transient?: boolean;
    }
  /** It happened, but its result was malformed or too large. A person must supply another. */
  | { readonly kind: "badResult"; readonly intent: Intent; readonly failure: Reason }
  /** `shown` is what the model sees in place of the output. `wrote` and `inert` are about a child run. */
  | {
      readonly kind: "done";
      readonly intent: Intent | null;
      readonly outcome: Outcome;
      readonly shown?: Json;
      readonly wrote?: string;
      readonly inert?: boolean;
    };

/** Its result is due by `until`. `since` and `deadline` are as in an unknown attempt, which it becomes if none comes. */
export type Deferral = { readonly until: number; readonly since: number; readonly deadline: number };

export type Outcome = { readonly tool: string; readonly input: Json; readonly dynamic?: true } & (
  | { readonly ok: true; readonly output: Json; readonly duplicate?: true }
  | { readonly ok: false; readonly error: string; readonly code: OutcomeCode; readonly writes?: readonly ChildWrite[] }
);

/** A call as a policy sees it. */
export type PolicyCall = { readonly tool: string; readonly input: Json };

export type Verdict =
  | { readonly kind: "allow" }
  | { readonly kind: "deny"; readonly reason: string }
  | {
      readonly kind: "ask";
      readonly reason: string;
      readonly expiresInMs?: number;
      readonly role?: string;
      readonly count?: number;
    };

export const WORKER_STOPPED = "Its worker stopped before a result was stored.";

export const STILL_AWAITED =
  "A worker is still waiting for that attempt, so it may yet happen. Wait for it to end, or restart that worker.";

export function isOpen({ attempt }: Call): boolean {
  return attempt.kind !== "done";
}

export function outcomeOf({ attempt }: Call): Outcome | undefined {
  return attempt.kind === "done" ? attempt.outcome : undefined;
}

export function isRejected({ approval }: Call): boolean {
  return approval.kind === "rejected";
}

export function isAwaiting({ attempt }: Call): boolean {
  return attempt.kind === "awaiting";
}

export function deferralOf({ attempt }: Call): Deferral | undefined {
  return attempt.kind === "awaiting" ? attempt.deferral : undefined;
}

export function isDeferred(call: Call): boolean {
  return deferralOf(call) !== undefined;
}

/** An attempt that ended in RetryLater did nothing, by the tool's own word. */
export function wasSentAgain({ attempts, retriesLater = 0 }: Call): boolean {
  return attempts - retriesLater > 1;
}

/** Neither relies on the other, whatever their order. */
export function areIndependent(one: Call, other: Call): boolean {
  return one.independent === true && other.independent === true;
}

export function hasBadResult({ attempt }: Call): boolean {
  return attempt.kind === "badResult";
}

/** An attempt may have changed the world, and no result says so yet. */
export function isInDoubt({ attempt, effect }: Call): boolean {
  return attempt.kind === "unknown" || (attempt.kind === "sent" && effect !== "read");
}

/** It was dispatched, and its result is not in. */
export function isUnsettled({ attempt }: Call): boolean {
  return attempt.kind === "sent" || attempt.kind === "awaiting" || attempt.kind === "unknown";
}

/** It is in doubt, and will not be retried until someone finds out what happened. */
export function isUncertain(call: Call): boolean {
  const { attempt, effect } = call;
  return effect === "write" ? isInDoubt(call) : attempt.kind === "unknown" && attempt.stuck !== null;
}

/** It changed the world itself. A duplicate only repeats the result of another call. */
export function hasWritten({ attempt, effect }: Call): boolean {
  if (effect === "read") return false;
  return attempt.kind === "badResult" || (attempt.kind === "done" && attempt.outcome.ok && !attempt.outcome.duplicate);
}

/** The request that a person may answer now. */
export function openRequest(call: Call): Asked | undefined {
  return call.edits?.waiting ? undefined : unmetRequest(call);
}

/** The open request, or the one that opens again if a waiting edit is refused. */
export function unmetRequest({ approval, attempt }: Call): Asked | undefined {
  const unsent = attempt.kind === "idle" || attempt.kind === "unknown";
  return approval.kind === "asked" && unsent ? approval.request : undefined;
}

export function requestNamed(call: Call, pending: string): EntryOf<"asked"> {
  return requestsOf(call).find((request) => request.pending === pending) as EntryOf<"asked">;
}

export function hasWaitingEdit({ edits }: Call): boolean {
  return Boolean(edits?.waiting);
}

/** A call that was ever dispatched keeps its idempotency key, which must not come to stand for other input. */
export function isEditable({ attempt, recheckOf }: Call): boolean {
  return attempt.intent === null && recheckOf === null;
}

/** Every request for approval so far, oldest first. */
export function requestsOf({ approval }: Call): readonly Asked[] {
  return approval.kind === "none" ? [] : [...approval.replaced, approval.request];
}

/** The latest answer, even if it no longer counts. */
export function answerOf({ approval }: Call): Answered | null {
  return "answer" in approval ? approval.answer : null;
}

/** A policy must count the calls that have run, and those that still may. */
export function countsForPolicy(call: Call): boolean {
  return isOpen(call) || call.attempt.intent !== null;
}

export function asPolicySees({ tool, input, restated }: Call): PolicyCall {
  return { tool, input: restated ? restated.input : input };
}

export function awaitsReconcile({ attempt }: Call): boolean {
  return attempt.kind === "unknown" && attempt.transient === true;
}
