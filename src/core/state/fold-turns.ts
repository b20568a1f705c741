// How the entries of a turn change a run: its model calls, and the Transition that closes it.

import { canonical, shortDigest } from "../../journal/canonical.ts";
import type { EntryOf } from "../../journal/entry.ts";
import { roughSize } from "../../util/json.ts";
import type { Call, Outcome } from "./call.ts";
import { countsForPolicy, isOpen, outcomeOf, wasSentAgain } from "./call.ts";
import { dropHeld } from "./fold-answers.ts";
import { NO_HOLDS, proposeCalls } from "./fold-calls.ts";
import { CORRECTIONS, MOST_KEPT, SEGMENT_BYTES, SEGMENT_ENTRIES } from "./limits.ts";
import { addToPast } from "./past.ts";
import { expect } from "./protocol-error.ts";
import { undeclaredCalls } from "./reply.ts";
import type { ControlState, RunState, Turn } from "./run.ts";
import { newSegment, turnResultOf } from "./segment.ts";
import { addExchange, exchangeCount, exchangesOfTurn, promptStart, type Received } from "./transcript.ts";

export const NO_CALLS: readonly Call[] = [];
export const NOT_STALLED: ControlState["stalled"] = { turns: 0, outcomes: null };
const NO_MESSAGES: readonly Received[] = [];

export function openTurn(run: RunState, now: number): Turn {
  expect(run.initialized && !run.suspension && !run.cancel, "only an active run begins a turn");
  expect(!run.modelCall && !run.turn?.reply, "one turn is open at a time");
  run.turn ??= {
    number: ++run.turns,
    now,
    checkedAt: now,
    keysByPosition: false,
    reply: null,
    calls: [],
    received: NO_MESSAGES,
  };
  run.turn.now = run.turn.checkedAt = now;
  return run.turn;
}

export function closeTurn(run: RunState): void {
  if (run.turn) addToPast(run, run.turn);
  for (const call of run.turn?.calls ?? NO_CALLS) {
    if (mayReportLate(call)) run.givenUp = [...run.givenUp, withoutResult(call)].slice(-MOST_KEPT);
  }
  for (const exchange of exchangesOfTurn(run.turn)) addExchange(run, exchange);
  run.turn = null;
  run.delay = null;
  if (run.held.length === 0) run.newer = null;
}

/** The run has sent the write again, or has told the model that it failed without the tool's own word for that. */
function mayReportLate(call: Call): boolean {
  if (call.effect === "read" || call.attempts === 0) return false;
  const outcome = outcomeOf(call);
  if (outcome?.ok && call.effect === "idempotent") return false;
  // A receiver that has reported a failure may yet report a success.
  if (call.deferred && !outcome?.ok) return true;
  return (
    wasSentAgain(call) || (outcome?.ok === false && outcome.code !== "TOOL_REFUSED" && outcome.code !== "PARTLY_DONE")
  );
}

function withoutResult(call: Call): Call {
  const outcome = outcomeOf(call);
  if (!outcome?.ok) return { ...call };
  return { ...call, attempt: { kind: "done", intent: call.attempt.intent, outcome: { ...outcome, output: null } } };
}

export function callModel(run: RunState, entry: EntryOf<"request">): void {
  if (entry.summarize === undefined) {
    openTurn(run, entry.now);
    run.segment.steps.push({ stage: "observe", state: run.state, now: entry.now });
  } else {
    const inRange = entry.summarize > promptStart(run) && entry.summarize <= exchangeCount(run);
    expect(inRange && !run.modelCall && !run.turn?.reply, "a summary covers finished turns");
  }
  run.instructions = entry.instructions ?? run.instructions;
  if (entry.setup) run.setup = entry.setup;
  run.modelCall = entry;
  run.retry = null;
}

export function choose(run: RunState, { now, calls }: EntryOf<"chosen">): void {
  const turn = openTurn(run, now);
  run.segment.steps.push({ stage: "observe", state: run.state, now });
  run.retry = null;
  turn.reply = { text: "", finish: "tool-calls", plan: run.plan, by: "code" };
  proposeCalls(run, turn, calls);
}

export function answer(run: RunState, entry: EntryOf<"proposal" | "summary" | "unanswered">): void {
  const { modelCall, turn } = run;
  expect(modelCall, "an answer follows its model call");
  run.modelCall = null;
  if (entry.kind === "unanswered") {
    if (entry.promptBytes !== undefined) run.overflowBytes = Math.min(run.overflowBytes ?? Infinity, entry.promptBytes);
    if (entry.refusedType !== undefined) run.refusedTypes = [...run.refusedTypes, entry.refusedType];
    if (entry.retryAt !== undefined) {
      run.failures++;
      run.retry = { at: entry.retryAt, reason: entry.reason };
    }
    return;
  }
  run.failures = 0;
  if (entry.kind === "summary") {
    expect(modelCall.summarize !== undefined, "a summary answers a call for one");
    run.summary = { text: entry.text, upTo: modelCall.summarize };
    run.transcript.summarizedWrites = entry.writes;
    // So that a wake need not read further back for its stages than for its prompt.
    run.segment = newSegment(run.position);
    return;
  }
  expect(turn && modelCall.summarize === undefined, "a proposal answers a turn's model call");
  const {
    kind: _kind,
    model: _model,
    tokens: _tokens,
    usd: _usd,
    calls,
    keysByPosition,
    bytesPerToken,
    ...said
  } = entry;
  run.bytesPerToken = bytesPerToken || run.bytesPerToken;
  turn.reply = { ...said, plan: run.plan, by: "model" };
  run.prompted = run.received;
  turn.keysByPosition = keysByPosition === true;
  if (said.starved) run.starvedReplies++;
  run.replyFault = undeclaredCalls(said);
  run.text = entry.text;
  proposeCalls(run, turn, calls);
}

/** Another model starts without the failures and the limits that the last one met. */
export function forgetModel(run: ControlState): void {
  run.retry = null;
  run.failures = 0;
  run.overflowBytes = null;
  run.bytesPerToken = null;
  run.starvedReplies = 0;
  run.refusedTypes = [];
}

export function transition(run: RunState, recorded: EntryOf<"transition">): void {
  const { turn, state, segment } = run;
  const { now, next } = recorded;
  expect(!run.cancel && !run.modelCall, "no transition follows a cancel or an open model call");
  expect(run.initialized === (recorded.stage !== "initialize"), "initialize comes first, and once");
  if (recorded.stage === "initialize") {
    run.initialized = true;
    segment.steps.push({ stage: "initialize", state, now, recorded });
  } else if (recorded.stage === "reduce") {
    expect(turn?.reply && !turn.calls.some(isOpen), "reduce follows the turn's last outcome");
    // Format 1 restated a finished call for the policy alone.
    const given = turnResultOf(run, turn, run.format === 1);
    // A correction is the runtime's own doing, so there is nothing in it to replay.
    if (recorded.note === undefined)
      segment.steps.push({ stage: "reduce", state, now, recorded, turn: turn.number, given });
    run.stalled = stalledAfter(run.stalled, given.outcomes, recorded);
    run.corrections = recorded.note === undefined ? 0 : run.corrections + 1;
    if (run.corrections > CORRECTIONS) run.replyFault ??= recorded.reason ?? null;
    closeTurn(run);
  } else {
    const { message, by } = run.queue.shift() ?? {};
    expect(message !== undefined, "receive takes a queued message");
    if (next !== "continue" && turn) {
      expect(!turn.calls.some(countsForPolicy), "every observation is reduced");
      closeTurn(run);
    }
    run.stalled = NOT_STALLED;
    run.received++;
    segment.steps.push({ stage: "receive", state, now, recorded, message });
    const received = { message, ...(by !== undefined && { by }) };
    if (run.turn?.reply) run.turn.received = [...run.turn.received, received];
    else addExchange(run, { kind: "message", ...received });
  }

  if (recorded.state !== undefined) {
    run.state = recorded.state;
    // A replay works on the whole state, however small its stored change.
    segment.bytes += roughSize(recorded.state);
  }
  if (recorded.note !== undefined) addExchange(run, { kind: "note", text: recorded.note });
  if (next === "suspend") suspend(run, { until: recorded.until });
  else run.suspension = null;
  if (next === "complete") run.closing = { status: "completed", result: recorded.result ?? null };
  if (next === "fail") run.closing = { status: "failed", reason: recorded.reason };
  const full = run.position - segment.from > SEGMENT_ENTRIES || segment.bytes > SEGMENT_BYTES;
  if (next !== "continue" || full) run.segment = newSegment(run.position);
}

function stalledAfter(
  before: ControlState["stalled"],
  given: readonly Outcome[],
  { state }: EntryOf<"transition">,
): ControlState["stalled"] {
  const outcomes = shortDigest(canonical(given));
  const onlyFailed = given.length > 0 && given.every(({ ok }) => !ok);
  const stalls = onlyFailed || (state === undefined && outcomes === before.outcomes);
  return { turns: stalls ? before.turns + 1 : 0, outcomes };
}

export function suspend(run: ControlState, suspension: ControlState["suspension"]): void {
  run.suspension = suspension;
  dropHeld(run);
  run.holds = NO_HOLDS;
  run.stalled = NOT_STALLED;
}
