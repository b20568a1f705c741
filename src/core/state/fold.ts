import { digestOf, sha256 } from "../../journal/canonical.ts";
import type { Head } from "../../journal/commit.ts";
import { FORMAT, NO_HEAD } from "../../journal/commit.ts";
import type { Entry, EntryOf } from "../../journal/entry.ts";
import { addressOf } from "../../util/address.ts";
import { own } from "../../util/json.ts";
import { NO_USAGE, withChargeOf } from "./budget.ts";
import { isAwaiting, isInDoubt } from "./call.ts";
import { moveCall } from "./call-transitions.ts";
import { applyAnswer, dropHeld, outdateEdits } from "./fold-answers.ts";
import { addLateWrite, addRechecks, applyToCall, NO_HOLDS, proposeCalls } from "./fold-calls.ts";
import { learnOfOriginal, part } from "./fold-fork.ts";
import {
  answer,
  callModel,
  choose,
  closeTurn,
  forgetModel,
  NO_CALLS,
  NOT_STALLED,
  openTurn,
  suspend,
  transition,
} from "./fold-turns.ts";
import { SHOWN_MESSAGES } from "./limits.ts";
import { addKnown } from "./past.ts";
import { lateWriteId } from "./pending.ts";
import { opensPool } from "./pool.ts";
import { expect } from "./protocol-error.ts";
import { addRejection, heardIn } from "./rejections.ts";
import { takesSameInput } from "./revision.ts";
import type { ControlState } from "./run.ts";
import { askableCalls, openCalls, type RunState } from "./run.ts";
import { newSegment } from "./segment.ts";
import { emptyTranscript } from "./transcript.ts";

export function runKeyOf({
  agent,
  tenant,
  id,
  now,
}: Pick<EntryOf<"started">, "agent" | "tenant" | "id" | "now">): string {
  return sha256(JSON.stringify([agent, addressOf(tenant, id), now])).slice(0, 24);
}

export function begin(started: EntryOf<"started">): RunState {
  return {
    id: started.id,
    started,
    key: started.fork?.key ?? runKeyOf(started),
    head: NO_HEAD,
    format: FORMAT,
    bytes: 0,
    position: 1,
    task: started.task,
    revision: started.revision,
    base: null,
    declaredInstructions: started.instructions,
    decision: null,
    carriedOut: null,
    handoff: null,
    budget: started.budget,
    extensions: {},
    limits: started.limits,
    usage: NO_USAGE,
    initialized: false,
    state: null,
    facts: null,
    turns: 0,
    turn: null,
    originals: [],
    children: 0,
    suspension: null,
    queue: [],
    messages: { count: 0, latest: [] },
    received: 0,
    prompted: 0,
    held: NO_CALLS,
    holds: NO_HOLDS,
    delay: null,
    lateWrites: [],
    givenUp: NO_CALLS,
    rejections: [],
    stalled: NOT_STALLED,
    interrupt: null,
    newer: null,
    wasMarked: false,
    evidence: [],
    recheck: false,
    plan: 0,
    summary: null,
    instructions: "",
    text: "",
    corrections: 0,
    replyFault: null,
    starvedReplies: 0,
    refusedTypes: [],
    modelCall: null,
    failures: 0,
    retry: null,
    overflowBytes: null,
    bytesPerToken: null,
    segment: newSegment(0),
    blocked: null,
    stalledAt: null,
    cancel: null,
    closing: null,
    ending: null,
    transcript: emptyTranscript(),
  };
}

/** Ends a commit whose entries have all been applied. */
export function endCommit(run: ControlState, head: Head, format: number, text: string): void {
  run.head = head;
  run.format = format;
  run.bytes += text.length;
  run.segment.bytes += text.length;
}

/** Whether the entry moves the run on, as opposed to preparing to. */
export function isProgress({ kind }: Entry): boolean {
  return kind === "transition" || kind === "proposal" || kind === "observed" || kind === "summary";
}

const LEAVES_BLOCKED: ReadonlySet<Entry["kind"]> = new Set(["message", "ignored", "rested", "original", "rejection"]);

/** Adds one entry to the run. Throws `ProtocolError` if the protocol does not allow it here. */
export function apply(run: RunState, entry: Entry): void {
  expect(!run.ending, "nothing follows the end of a run");
  if (run.closing) expect(entry.kind === "discarded" || entry.kind === "transition", "only messages delay an ending");
  if (opensPool(entry) && run.turn) run.turn.usedBefore ??= run.usage;
  if (run.started.parent?.places) movePlace(run, entry);
  run.usage = withChargeOf(run, entry);
  run.position++;
  if (!LEAVES_BLOCKED.has(entry.kind)) run.blocked = null;
  if (isProgress(entry)) run.stalledAt = null;
  applyKind(run, entry);
  if (run.closing && run.queue.length === 0) [run.ending, run.closing] = [run.closing, null];
}

function movePlace(run: RunState, entry: Entry): void {
  if (["request", "intent", "chosen"].includes(entry.kind) || (entry.kind === "recheck" && !run.turn))
    run.placed = true;
  if (entry.kind === "rested") run.placed = false;
  if (entry.kind === "rested" && entry.queuedAt !== undefined) run.queuedAt = entry.queuedAt;
  else if (entry.kind !== "unblocked") delete run.queuedAt;
}

function applyKind(run: RunState, entry: Entry): void {
  switch (entry.kind) {
    case "started":
      expect(false, "a run starts once");
      return;
    case "transition":
      transition(run, entry);
      return;
    case "request":
      callModel(run, entry);
      return;
    case "proposal":
    case "summary":
    case "unanswered":
      answer(run, entry);
      return;
    case "chosen":
      choose(run, entry);
      return;
    case "recheck": {
      if (run.turn?.reply) {
        addRechecks(run, run.turn, entry);
        return;
      }
      expect(run.recheck, "evidence is rerun only after a decision that asks for it");
      const turn = openTurn(run, entry.now);
      run.recheck = false;
      turn.reply = { text: "", finish: "tool-calls", plan: run.plan, by: "runtime" };
      proposeCalls(run, turn, entry.calls);
      return;
    }
    case "decision":
      decision(run, entry);
      return;
    case "handoff":
      expect(run.initialized && !run.turn?.calls.some(isInDoubt), "a handoff needs a settled state");
      expect(entry.previous === run.handoff && entry.to.digest === run.revision.digest, "handoffs form one chain");
      run.handoff = digestOf(entry);
      run.state = entry.state;
      run.budget = entry.budget;
      return;
    case "forked":
      part(run, entry);
      return;
    case "original":
      learnOfOriginal(run, entry);
      return;
    case "rejection": {
      const { kind: _kind, pending, ...told } = entry;
      addRejection(run, heardIn(run, told, pending));
      return;
    }
    case "known":
      addKnown(run, entry);
      return;
    case "woke":
      expect(run.suspension, "only a suspended run wakes");
      run.suspension = null;
      return;
    case "interrupt":
      run.interrupt = { unread: run.queue.length };
      return;
    case "paused":
      expect(run.interrupt && !run.turn?.reply && !run.modelCall, "an interrupted run pauses between turns");
      closeTurn(run);
      suspend(run, run.interrupt);
      run.interrupt = null;
      run.retry = null;
      run.segment = newSegment(run.position);
      return;
    case "answered":
    case "edit":
      applyAnswer(run, entry);
      return;
    case "lateWrite":
      addLateWrite(run, entry);
      return;
    case "acknowledged":
      run.lateWrites = run.lateWrites.filter((late) => lateWriteId(run, late) !== entry.pending);
      return;
    case "facts":
      run.facts = entry.facts;
      return;
    case "base":
      run.base = entry.base;
      return;
    case "message":
      run.queue.push(entry);
      run.messages = { count: run.messages.count + 1, latest: [...run.messages.latest, entry].slice(-SHOWN_MESSAGES) };
      return;
    case "discarded":
      expect(run.queue.shift(), "only a queued message is discarded");
      return;
    case "extended":
      run.extensions = { ...run.extensions, ...entry.budget };
      run.budget = { ...run.budget, ...entry.budget };
      run.limits = { ...run.limits, ...entry.limits };
      return;
    case "blocked":
      run.blocked = entry;
      run.stalledAt ??= entry.now;
      // The next resume gets a full set of model attempts.
      run.failures = 0;
      // What the provider ran stands until someone resumes the run.
      if (entry.reason.code === run.replyFault?.code && entry.reason.code !== "PROVIDER_RAN_TOOL")
        [run.replyFault, run.corrections] = [null, 0];
      if (entry.reason.code === "CONTEXT_OVERFLOW") run.overflowBytes = null;
      // A resume buys one more turn, which is enough to find that a broken tool works again.
      if (entry.reason.code === "NO_PROGRESS" && !run.turn?.reply)
        run.stalled = { ...run.stalled, turns: run.stalled.turns - 1 };
      return;
    case "cancel":
      run.cancel = entry;
      return;
    case "cancelled":
      expect(run.cancel && !run.modelCall, "a run is cancelled only on request");
      expect(
        !openCalls(run).some((call) => isInDoubt(call) || isAwaiting(call)),
        "an unsettled write outlasts a cancel",
      );
      run.ending = { status: "cancelled" };
      return;
    case "unblocked":
      run.decision = run.carriedOut;
      run.replyFault = null;
      return;
    case "confirmed":
      run.wasMarked = true;
      return;
    case "reservation":
    case "rested":
    case "ignored":
      return;
    default:
      applyToCall(run, entry);
      return;
  }
}

function decision(run: RunState, entry: EntryOf<"decision">): void {
  run.decision = entry;
  if (entry.refused) return;
  run.carriedOut = entry;
  if (entry.task !== undefined) run.task = entry.task;
  const before = run.revision;
  run.revision = entry.revision ?? before;
  run.declaredInstructions = entry.instructions ?? run.declaredInstructions;
  if (entry.base !== undefined) run.base = entry.base;
  run.budget = entry.budget ?? run.budget;
  run.newer = entry.newer ?? null;
  outdateEdits(run, before);
  if (entry.decision === "RESUME_PENDING_INTENT") return;

  run.segment = newSegment(run.position);
  run.evidence = run.evidence.filter(({ tool }) => {
    const contract = own(run.revision.tools, tool);
    return contract?.evidence && takesSameInput(own(before.tools, tool), contract);
  });
  if (entry.required.includes("REAUTHORIZE")) for (const call of askableCalls(run)) moveCall(call, entry);
  const newBase = entry.required.includes("REVALIDATE_BASE");
  const newModel = entry.changes.some(({ field }) => field === "model");
  if (newBase || entry.required.includes("REPLAN_FROM_EVIDENCE")) run.plan++;
  if (newBase) dropHeld(run);
  if (newBase || newModel) for (const evidence of run.evidence) evidence.stale = true;
  if (newBase) run.recheck = "base";
  else if (newModel) run.recheck ||= "model";
  if (run.evidence.length === 0) run.recheck = false;
  if (newModel) forgetModel(run);
}
