// How each entry changes a call's two states. docs/architecture.md draws this table.

import type { Entry, EntryOf } from "../../journal/entry.ts";
import type { OutcomeCode } from "../../util/codes.ts";
import { isMet } from "./approvers.ts";
import { type Approval, type Attempt, type Call, requestsOf, WORKER_STOPPED } from "./call.ts";
import { expect } from "./protocol-error.ts";

/** The entries that concern one call. A `decision` concerns every open call, if it finds a new policy. */
export type CallEntry = Extract<Entry, { call: number }> | EntryOf<"answered" | "decision">;

type Move<From, E, To> = (from: From, entry: E, call: Call) => To;
type Moves<State extends { kind: string }, E> = { readonly [K in State["kind"]]?: Move<In<State, K>, E, State> };
type In<State, K> = Extract<State, { kind: K }>;

/** A state that a column does not list breaks `rule`. An entry with no column leaves that state alone. */
type Row<E> = { readonly rule: string; readonly attempt?: Moves<Attempt, E>; readonly approval?: Moves<Approval, E> };

const TRANSITIONS: { readonly [K in CallEntry["kind"]]: Row<EntryOf<K>> } = {
  asked: {
    rule: "approval is asked for before an attempt",
    attempt: { idle: same, unknown: unstuck },
    approval: { none: toAsked, asked: toAsked, approved: toAsked, void: toAsked },
  },
  answered: {
    rule: "an answer follows its request",
    approval: { asked: toAnswered, approved: toRejected, void: toRejected, rejected: toRejected },
  },
  edited: {
    rule: "only a call that was asked about and never sent is edited",
    attempt: { idle: same },
    approval: { asked: toEdited, approved: toEdited, void: toVoid },
  },
  editRefused: { rule: "an edit follows its request", approval: { asked: approvedIfMet, approved: same, void: same } },
  withdrawn: {
    rule: "only an open request is withdrawn",
    attempt: { idle: same, unknown: same },
    approval: { asked: toVoid },
  },
  decision: {
    rule: "a new policy voids every request",
    approval: { none: same, asked: keptOrVoid, approved: toVoid, void: toVoid, rejected: same },
  },
  migrated: {
    rule: "only a settled call migrates",
    attempt: { idle: same },
    approval: { none: same, asked: toVoid, approved: toVoid, void: toVoid, rejected: same },
  },
  restated: { rule: "only a finished or rejected call is restated", attempt: { idle: same, done: same } },
  refused: { rule: "an unknown outcome is never reported as a failure", attempt: { idle: toRefused } },
  held: { rule: "a call that may have been sent is never held", attempt: { idle: toHeld } },
  delayed: { rule: "a call waits only before an attempt", attempt: { idle: same, unknown: same } },
  duplicate: { rule: "a duplicate repeats a finished call", attempt: { idle: toDuplicate } },
  intent: {
    rule: "a call that is rejected or under way is not dispatched again",
    attempt: { idle: toSent, unknown: toSent },
    approval: { none: same, asked: toVoid, approved: usedOrVoid, void: toVoid },
  },
  deferred: {
    rule: "only an attempt that may be under way is deferred",
    attempt: { sent: toDeferred, unknown: toDeferred },
  },
  observed: {
    rule: "a call has one outcome",
    attempt: { idle: toResult, sent: toResult, awaiting: toResult, unknown: toResult, badResult: toResult },
  },
  unknown: {
    rule: "an attempt ends once",
    attempt: { sent: afterSilence, awaiting: afterWaiting, unknown: afterFailure },
  },
  unsent: { rule: "an attempt ends once", attempt: { sent: afterUnsent, awaiting: afterUnstarted } },
  uncertain: { rule: "only an unknown outcome is uncertain", attempt: { unknown: toStuck } },
  absent: { rule: "only an unknown outcome is settled", attempt: { sent: afterAbsent, unknown: afterAbsent } },
};

/** Moves the call as the table says. Throws `ProtocolError` if the table has no such move. */
export function moveCall(call: Call, entry: CallEntry): void {
  const { rule, attempt, approval } = TRANSITIONS[entry.kind] as Row<CallEntry>;
  const nextAttempt = (attempt ? attempt[call.attempt.kind] : same) as Move<Attempt, CallEntry, Attempt> | undefined;
  const nextApproval = (approval ? approval[call.approval.kind] : same) as
    | Move<Approval, CallEntry, Approval>
    | undefined;
  expect(nextAttempt && nextApproval, rule);
  const moved = nextApproval(call.approval, entry, call);
  call.attempt = nextAttempt(call.attempt, entry, call);
  call.approval = moved;
}

function same<State>(state: State): State {
  return state;
}

// Approvals.

type Requested = Exclude<Approval, { kind: "none" }>;

function toAsked(_from: Approval, request: EntryOf<"asked">, call: Call): Approval {
  return { kind: "asked", request, replaced: requestsOf(call), given: [] };
}

type Open = In<Approval, "asked">;

function toAnswered(from: Open, answer: EntryOf<"answered">, call: Call): Approval {
  if (!answer.approved || answer.pending !== from.request.pending) return toRejected(from, answer);
  const open = { ...from, given: [...from.given, answer] };
  return call.edits?.waiting ? open : approvedIfMet(open);
}

function approvedIfMet(from: Open): Approval {
  const answer = from.given.at(-1);
  return answer && isMet(from.request, from.given) ? { ...from, kind: "approved", answer } : from;
}

/** Other people approved the input as it was, so only the editor's word goes on. */
function toEdited(from: Requested, entry: EntryOf<"edited">, { edits }: Call): Approval {
  return { ...toVoid(from, entry), ...(edits?.waiting && { edit: edits.waiting }) };
}

/** A rejection counts even if its request was replaced while it was on its way. An approval does not. */
function toRejected({ request, replaced, given }: Requested, answer: EntryOf<"answered">): Approval {
  expect(!answer.approved, "a void request cannot be approved");
  return { kind: "rejected", request, replaced, given, answer };
}

const VOID_BECAUSE = {
  decision: "The policy changed.",
  migrated: "The tool changed.",
  edited: "The input was edited.",
  intent: "The policy had allowed it without an approval.",
} as const;

function toVoid(from: Requested, entry: EntryOf<"withdrawn" | keyof typeof VOID_BECAUSE>): In<Approval, "void"> {
  const { request, replaced, given } = from;
  const reason = entry.kind === "withdrawn" ? entry.reason : VOID_BECAUSE[entry.kind];
  return { kind: "void", request, replaced, given, reason, answer: "answer" in from ? from.answer : null };
}

/** Older code cannot close a request that a newer policy made. */
function keptOrVoid(from: Requested, decision: EntryOf<"decision">): Approval {
  return decision.newer ? from : toVoid(from, decision);
}

/** An approval that an Intent rests on also covers that call's retries. */
function usedOrVoid(from: In<Approval, "approved">, intent: EntryOf<"intent">): Approval {
  return intent.approval === undefined ? toVoid(from, intent) : from;
}

// Attempts.

type Sent = In<Attempt, "sent">;
type Unknown = In<Attempt, "unknown">;

function toSent(from: Attempt, intent: EntryOf<"intent">, { effect }: Call): Attempt {
  const afterUnknown = from.kind === "unknown";
  expect(!(afterUnknown && effect === "write"), "an unsettled write is not dispatched again");
  const since = from.kind === "unknown" ? from.since : intent.now;
  return intent.child ? { kind: "awaiting", intent } : { kind: "sent", intent, since, afterUnknown };
}

function toResult(from: Attempt, entry: EntryOf<"observed">, call: Call): Attempt {
  const { intent } = from;
  const { output, error, failure, shown, wrote, writes, inert } = entry;
  expect(intent, "an observation follows its Intent");
  expect([output, error, failure].filter((part) => part !== undefined).length === 1, "an observation has one result");
  expect(from.kind !== "badResult" || entry.source === "operator", "only an operator replaces a bad result");
  if (failure) return { kind: "badResult", intent, failure };
  if (error === undefined) {
    const outcome = Object.freeze({ tool: call.tool, input: call.input, ok: true, output: output ?? null });
    if (inert) return { kind: "done", intent, outcome, inert };
    return shown === undefined ? { kind: "done", intent, outcome } : { kind: "done", intent, outcome, shown };
  }
  const confirmed = from.kind === "unknown" && from.refusal !== undefined && entry.source === "ledger";
  const soleAttempt = from.kind === "awaiting" || (from.kind === "sent" && !from.afterUnknown);
  // Whoever completes a call speaks of its key, and so of all its attempts.
  expect(soleAttempt || confirmed || entry.source === "completion", "a refusal does not settle an unknown outcome");
  const done = {
    ...failed(call, writes ? "PARTLY_DONE" : "TOOL_REFUSED", error),
    ...(wrote !== undefined && { wrote }),
  };
  if (inert) return { ...done, inert };
  return writes ? { ...done, outcome: Object.freeze({ ...done.outcome, writes }) } : done;
}

function toRefused(_from: Attempt, { code, error }: EntryOf<"refused">, call: Call): Attempt {
  return failed(call, code, error);
}

function toHeld(_from: Attempt, { error }: EntryOf<"held">, call: Call): Attempt {
  return failed(call, "HELD", error);
}

function failed({ tool, input, attempt }: Call, code: OutcomeCode, error: string): In<Attempt, "done"> {
  return { kind: "done", intent: attempt.intent, outcome: Object.freeze({ tool, input, ok: false, error, code }) };
}

function toDuplicate({ intent }: Attempt, { result }: EntryOf<"duplicate">, { tool, input }: Call): Attempt {
  expect(result, TRANSITIONS.duplicate.rule);
  const { output, ...shown } = result;
  return { kind: "done", intent, ...shown, outcome: Object.freeze({ tool, input, ok: true, output, duplicate: true }) };
}

function toIdle({ intent }: Attempt, { cause }: { readonly cause: string | null }): Attempt {
  return { kind: "idle", intent, cause };
}

function toUnknown({ intent, since }: Sent, { cause, refusal }: Pick<Unknown, "cause" | "refusal">): Attempt {
  const unknown = { kind: "unknown", intent, since, cause, deadline: intent.deadline, stuck: null } as const;
  return refusal === undefined ? unknown : { ...unknown, refusal };
}

/** A read that gave no result changed nothing, so it is simply tried again. */
function afterSilence(from: Sent, entry: EntryOf<"unknown">, { effect }: Call): Attempt {
  return effect === "read" ? toIdle(from, entry) : toUnknown(from, entry);
}

/** That this attempt never left says nothing about the one before it. */
function afterUnsent(from: Sent, entry: EntryOf<"unsent">): Attempt {
  return from.afterUnknown ? toUnknown(from, entry) : toIdle(from, entry);
}

function afterUnstarted(from: In<Attempt, "awaiting">, entry: EntryOf<"unsent">): Attempt {
  expect(!from.deferral, "a deferred call was sent");
  return toIdle(from, entry);
}

function toDeferred(from: Sent | Unknown, { until }: EntryOf<"deferred">): Attempt {
  const { intent, since } = from;
  // An attempt whose tool has returned sends nothing more. Any other may, until its own deadline.
  const earlier = from.kind === "unknown" ? from.deadline : from.afterUnknown ? intent.deadline : 0;
  return { kind: "awaiting", intent, deferral: { until, since, deadline: Math.max(until, earlier) } };
}

/** Word of a failure that cannot be believed as it stands has come for an attempt that was already in doubt. */
function afterFailure(from: Unknown, { cause, refusal }: EntryOf<"unknown">): Attempt {
  return { ...from, cause, ...(refusal !== undefined && { refusal }) };
}

function afterWaiting(from: In<Attempt, "awaiting">, entry: EntryOf<"unknown">, { effect }: Call): Attempt {
  const { intent, deferral } = from;
  if (!deferral) return afterLostChild(from, entry);
  if (effect === "read") return toIdle(from, entry);
  const { since, deadline } = deferral;
  return afterFailure({ kind: "unknown", intent, since, cause: entry.cause, deadline, stuck: null }, entry);
}

/** The child may have been sending until it was lost, so its time limit runs again from then. */
function afterLostChild({ intent }: In<Attempt, "awaiting">, { cause, now = 0 }: EntryOf<"unknown">): Attempt {
  const deadline = intent.deadline + Math.max(0, now - intent.now);
  return { kind: "unknown", intent, since: intent.now, cause, deadline, stuck: null };
}

function afterAbsent(from: Sent | Unknown): Attempt {
  return toIdle(from, { cause: from.kind === "unknown" ? from.cause : WORKER_STOPPED });
}

function toStuck(from: Unknown, { reason, transient }: EntryOf<"uncertain">): Attempt {
  return { ...unstuck(from), stuck: reason, ...(transient && { transient }) };
}

function unstuck({ transient: _, ...from }: Unknown): Unknown {
  return { ...from, stuck: null };
}
