// The part of the fold that concerns calls: the rules that span a turn, and what a call's move changes in its run.

import { isDeepStrictEqual } from "node:util";
import { canonical, shortDigest } from "../../journal/canonical.ts";
import type { EntryOf, ProposedCall } from "../../journal/entry.ts";
import { own } from "../../util/json.ts";
import type { Approval, Attempt, Call, Intent, Verdict } from "./call.ts";
import { areIndependent, asPolicySees, hasBadResult, isInDoubt, isOpen, isRejected, outcomeOf } from "./call.ts";
import { type CallEntry, moveCall } from "./call-transitions.ts";
import { dropEdit, settleEdit } from "./fold-answers.ts";
import { MOST_CALLS_PER_TURN } from "./limits.ts";
import { expect } from "./protocol-error.ts";
import { keepsReservation } from "./reservations.ts";
import type { ControlState, RunState, Turn } from "./run.ts";
import { callAt, callId, earlierCalls } from "./run.ts";

const NOT_ASKED: Approval = { kind: "none" };
const NOT_SENT: Attempt = { kind: "idle", intent: null, cause: null };

export const NO_HOLDS: ControlState["holds"] = { count: 0, turn: 0 };

export function proposeCalls(run: ControlState, turn: Turn, proposed: readonly ProposedCall[]): void {
  // A reply with too many calls keeps one over the limit.
  expect(proposed.length <= MOST_CALLS_PER_TURN + 1, "a turn has a bounded number of calls");
  turn.calls = proposed.map((each, index) => {
    const call = newCall(run, turn, index, each, null);
    const { error } = each;
    if (error !== undefined) moveCall(call, { kind: "refused", call: index, code: "INVALID_CALL", error });
    else if (run.held.length > 0) takeOverRequest(run, turn, call);
    return call;
  });
}

export function addRechecks(run: ControlState, turn: Turn, { calls, now }: EntryOf<"recheck">): void {
  expect(calls.length <= MOST_CALLS_PER_TURN, "a turn has a bounded number of calls");
  const added = calls.map((each, at) => {
    const before = run.evidence[evidenceAt(run, each.tool, shortDigest(canonical(each.input)))];
    expect(before, "only evidence is rerun within a turn");
    return newCall(run, turn, turn.calls.length + at, each, before.resultDigest);
  });
  turn.calls = [...turn.calls, ...added];
  turn.checkedAt = now;
}

function newCall(run: ControlState, turn: Turn, index: number, proposed: ProposedCall, recheckOf: string | null): Call {
  const { id, tool, input, sent = input } = proposed;
  const contract = own(run.revision.tools, tool);
  return {
    turn: turn.number,
    index,
    providerId: id,
    tool,
    // A tool that does not exist may have been meant as a write, on which later writes rely.
    effect: contract?.effect ?? "write",
    ...(contract?.independent && { independent: true }),
    version: contract?.version,
    input,
    rawInput: sent,
    restated: null,
    recheckOf,
    approval: NOT_ASKED,
    edits: null,
    attempt: NOT_SENT,
    attempts: 0,
    tries: 0,
    badResults: 0,
    refusedAnswers: 0,
    resultSeq: 0,
  };
}

/** A held call that is proposed again keeps its request, and any answer to it. An edit is such an answer. */
function takeOverRequest(run: ControlState, turn: Turn, call: Call): void {
  const proposed = ({ edits }: Call): boolean => !edits?.outdated && isDeepStrictEqual(edits?.made?.input, call.input);
  const held = run.held.find(
    (each) => each.tool === call.tool && (isDeepStrictEqual(each.input, call.input) || proposed(each)),
  );
  if (!held) return;
  if (held.edits) {
    const { made } = held.edits;
    call.edits = { ...held.edits, made: made && { by: made.by, input: call.input, rawInput: call.rawInput } };
    if (proposed(held)) Object.assign(call, { input: held.input, rawInput: held.rawInput });
  }
  call.approval = held.approval;
  turn.checkedAt = Math.min(turn.checkedAt, held.checkedAt ?? Infinity);
  run.held = run.held.filter((other) => other !== held);
}

export function addLateWrite(run: RunState, { turn, index, attempt }: EntryOf<"lateWrite">): void {
  const call = callAt(run, { turn, index });
  expect(call?.attempt.intent, "a late result follows its Intent");
  const { tool, input, attempts } = call;
  const { idempotencyKey } = call.attempt.intent;
  const sentAgain = attempts > attempt || call.attempt.kind === "idle";
  run.lateWrites = [...run.lateWrites, { turn, index, attempt, attempts, sentAgain, tool, input, idempotencyKey }];
}

export function applyToCall(run: RunState, entry: Exclude<CallEntry, { kind: "decision" | "answered" }>): void {
  const { turn } = run;
  expect(turn, "calls belong to an open turn");
  const call = turn.calls[entry.call];
  expect(call && (isOpen(call) || entry.kind === "restated"), "a call has one outcome");
  if (entry.kind === "restated")
    expect(!isOpen(call) || isRejected(call), "only a finished or rejected call is restated");
  if (entry.kind === "edited" || entry.kind === "editRefused") {
    settleEdit(run, call, entry);
    return;
  }
  if (entry.kind === "refused") dropEdit(run, call);
  if (entry.kind === "intent") checkIntent(run, turn, call, entry);
  if (entry.kind === "held" && call.approval.kind !== "none") {
    // A message tells the model nothing about the evidence, so it does not restart the hour.
    run.held = [...run.held, { ...call, ...(entry.cause === "message" && { checkedAt: turn.checkedAt }) }];
  }
  const retriesReserved = isInDoubt(call) || keepsReservation(call);
  const verdict = verdictIn(entry, call);
  if (verdict && "now" in entry && entry.now !== undefined) addVerdict(run, turn, call, entry.now, verdict);
  moveCall(call, entry);
  // A result may come before the deferral is recorded.
  if ("source" in entry && entry.source === "completion") call.deferred ??= { times: 0 };
  if (entry.kind === "delayed") run.delay = entry;
  else if (run.delay?.call === call.index) run.delay = null;

  switch (entry.kind) {
    case "held":
      if (entry.cause === "message" && run.holds.turn !== turn.number)
        run.holds = { count: run.holds.count + 1, turn: turn.number };
      return;
    case "intent":
      if (entry.quotas || (call.reserved && !retriesReserved)) call.reserved = entry.quotas;
      call.attempts++;
      call.tries++;
      if (call.retryAt !== undefined) call.retryAt = undefined;
      if (entry.child) run.children++;
      if (call.effect !== "read") run.holds = NO_HOLDS;
      if (call.recheckOf) turn.checkedAt = entry.now;
      return;
    case "deferred":
      call.deferred = { first: call.deferred?.first ?? call.attempts, times: (call.deferred?.times ?? 0) + 1 };
      return;
    case "unsent":
      if (entry.retryAt === undefined) return;
      call.tries--;
      call.retriesLater = (call.retriesLater ?? 0) + 1;
      call.retryAt = entry.retryAt;
      return;
    case "observed":
      if (entry.failure) call.badResults++;
      else finished(run, call, entry.error === undefined);
      return;
    case "uncertain":
      run.stalledAt ??= entry.now;
      if (entry.again) call.refusedAnswers++;
      return;
    case "absent":
      if (entry.source === "operator") call.tries = 0;
      return;
    case "migrated":
    case "restated": {
      const { input, sent: rawInput = input } = entry;
      const { version, effect = "write", independent = false } = own(run.revision.tools, call.tool) ?? {};
      if (entry.kind === "migrated" && (independent || call.independent)) call.independent = independent;
      if (entry.kind === "migrated") Object.assign(call, { version, effect, input, rawInput });
      else call.restated = { version, input, rawInput };
      return;
    }
  }
}

/** The idempotency key that a call must be sent under, unless its identity is yet to give it one. */
export function fixedKeyOf(run: ControlState, turn: Turn, call: Call): string | undefined {
  return call.attempt.intent?.idempotencyKey ?? (turn.keysByPosition ? callId(run, call) : undefined);
}

function checkIntent(run: ControlState, turn: Turn, call: Call, entry: Intent): void {
  expect(!run.cancel && !run.interrupt, "nothing is dispatched after a cancel or an interrupt");
  const proposed =
    entry.tool === call.tool && entry.effect === call.effect && isDeepStrictEqual(entry.input, call.input);
  expect(proposed, "an Intent is for the proposed call");
  expect(
    entry.idempotencyKey === (fixedKeyOf(run, turn, call) ?? entry.idempotencyKey),
    "a call keeps its idempotency key",
  );
  expect(!turn.calls.some(hasBadResult), "no effect follows a bad result");
  const ordered = (other: Call): boolean => !isOpen(other) || (other.effect === "read" && call.effect === "read");
  const inOrder = (other: Call): boolean => ordered(other) || areIndependent(other, call);
  expect(call.recheckOf || turn.calls.slice(0, call.index).every(inOrder), "writes go one at a time, in order");
  expect(!call.edits?.waiting, "no call goes while an edit of it waits");
  expect(!call.edits?.made || entry.approval !== undefined, "an edited call rests on an approval");
  const approved = call.approval.kind === "approved" ? call.approval.answer.pending : undefined;
  expect(entry.approval === undefined || entry.approval === approved, "an Intent rests on a live approval");
}

function finished(run: RunState, call: Call, ok: boolean): void {
  const { tool, input, rawInput } = call;
  call.resultSeq = run.head.seq + 1;
  if (ok && call.effect !== "read") for (const evidence of run.evidence) evidence.stale = true;
  if (!own(run.revision.tools, tool)?.evidence) return;
  const inputDigest = shortDigest(canonical(input));
  const replaced = evidenceAt(run, tool, inputDigest);
  if (replaced >= 0) run.evidence.splice(replaced, 1);
  run.evidence.push({
    tool,
    input,
    rawInput,
    inputDigest,
    resultDigest: resultDigestOf(call),
    ok,
    base: run.base,
    stale: false,
  });
  // Counted for each tool, since a deploy may remove any of them, and the others' evidence is then rerun.
  const ofTool = run.evidence.filter((each) => each.tool === tool);
  if (ofTool.length > run.limits.callsPerTurn) run.evidence = run.evidence.filter((each) => each !== ofTool[0]);
}

function evidenceAt({ evidence }: ControlState, tool: string, inputDigest: string): number {
  return evidence.findIndex((each) => each.inputDigest === inputDigest && each.tool === tool);
}

/** Covers what the model is shown too, which may say more than the output. */
export function resultDigestOf(call: Call): string {
  const outcome = outcomeOf(call);
  const shown = call.attempt.kind === "done" && call.attempt.shown !== undefined ? [call.attempt.shown] : [];
  return shortDigest(canonical(outcome?.ok ? [outcome.output, ...shown] : (outcome?.error ?? null)));
}

const ALLOW: Verdict = { kind: "allow" };

/** What the policy must have said, for this entry to be written. */
function verdictIn(entry: CallEntry, { approval }: Call): Verdict | undefined {
  if (entry.kind === "refused") return { kind: "deny", reason: entry.error };
  if (entry.kind === "asked") return verdictBehind(entry);
  if (entry.kind !== "intent") return undefined;
  return entry.approval === undefined || approval.kind === "none" ? ALLOW : verdictBehind(approval.request);
}

function verdictBehind({ byTool, byRuntime, reason }: EntryOf<"asked">): Verdict {
  return byTool || byRuntime ? ALLOW : { kind: "ask", reason };
}

function addVerdict(run: ControlState, turn: Turn, call: Call, now: number, verdict: Verdict): void {
  const { steps } = run.segment;
  const { index } = call;
  // Only a call's latest verdict is replayed. Otherwise each expired request would make every later resume cost more.
  if (call.approval.kind !== "none" || call.attempts > 0) {
    const at = steps.findLastIndex(
      (step) => step.stage === "authorize" && step.turn === call.turn && step.index === index,
    );
    if (at >= 0) steps.splice(at, 1);
  }
  steps.push({
    stage: "authorize",
    turn: call.turn,
    index,
    state: run.state,
    now,
    call: { tool: call.tool, input: call.input },
    earlier: earlierCalls(turn, call).map(asPolicySees),
    facts: run.facts,
    verdict,
  });
}
