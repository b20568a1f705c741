// The part of the fold that concerns what people say to a request: approvals, rejections and edits.

import { canonical, shortDigest } from "../../journal/canonical.ts";
import type { EntryOf } from "../../journal/entry.ts";
import type { Revision } from "../../journal/terms.ts";
import { own } from "../../util/json.ts";
import { approvalsOf, isAmong, whyNotAllowed } from "./approvers.ts";
import type { Call, Edits } from "./call.ts";
import { isEditable, requestNamed, requestsOf, unmetRequest } from "./call.ts";
import { moveCall } from "./call-transitions.ts";
import { expect } from "./protocol-error.ts";
import { addRejection, rejectionIn, rejectionOf, waitingRejection } from "./rejections.ts";
import { takesSameInput } from "./revision.ts";
import type { ControlState } from "./run.ts";
import { askableCalls } from "./run.ts";

type Answer = EntryOf<"answered" | "edit">;

const NO_EDITS: Edits = { waiting: null, messages: 0, outdated: false, refusals: 0, refused: null, made: null };

/** The call that a request for approval was about, even if the request has since been replaced. */
export function askedAbout(calls: readonly Call[], pending: string): Call | undefined {
  return calls.find((call) => requestsOf(call).some((request) => request.pending === pending));
}

/** What a request put to its approver. Its id says only where it stands, and a rollback can put another call there. */
export function shownDigest({ binding, concerns = [] }: EntryOf<"asked">): string {
  return shortDigest(canonical([binding, concerns]));
}

/** Why an answer does not count. The inbox passes such an answer over, and the fold refuses it. */
export function whyIgnored(run: ControlState, answer: Answer): string | undefined {
  const { pending } = answer;
  const call = askedAbout(askableCalls(run), pending);
  const closed = `Request ${pending} was no longer open.`;
  if (!call) return closed;
  const request = requestNamed(call, pending);
  const approves = answer.kind === "edit" || answer.approved;
  const unfit = whyNotAllowed(request, answer, approves);
  if (unfit) return `Request ${pending} ${unfit}.`;
  // A rejection is final, so it holds even if the request was replaced while it was on its way.
  if (!approves) return undefined;
  if (answer.shown !== undefined && answer.shown !== shownDigest(request))
    return `The approval was given to another request with the id ${pending}, which the store has lost.`;
  if (answer.kind === "edit") {
    if (!isEditable(call)) return `The call of request ${pending} can no longer be edited.`;
    // If its request was met or voided meanwhile, the call is about to go as it is, and the editor has said no to that.
    const { approval, edits } = call;
    const stands = approval.kind === "void" || (approval.kind !== "rejected" && requestsOf(call).at(-1) === request);
    return stands && !edits?.waiting ? undefined : closed;
  }
  // An approval that raced with an edit is kept, in case the edit is refused.
  if (unmetRequest(call) !== request) return closed;
  return isAmong(approvalsOf(call), answer) ? `${answer.by} had already approved request ${pending}.` : undefined;
}

export function applyAnswer(run: ControlState, answer: Answer): void {
  expect(whyIgnored(run, answer) === undefined, "an answer follows its request, from someone who may give it");
  const call = askedAbout(askableCalls(run), answer.pending) as Call;
  if (answer.kind === "edit") {
    const outdated = call.approval.kind === "void";
    call.edits = { ...(call.edits ?? NO_EDITS), waiting: answer, messages: run.messages.count, outdated };
    return;
  }
  moveCall(call, answer);
  if (answer.approved) return;
  call.edits &&= { ...call.edits, waiting: null };
  addRejection(run, rejectionOf(call, answer, run.messages.count));
}

/** Ends the wait of the call's edit. It is given the call before the entry has moved it. */
export function settleEdit(run: ControlState, call: Call, entry: EntryOf<"edited" | "editRefused">): void {
  const { edits } = call;
  expect(edits?.waiting, "only a waiting edit is made or refused");
  const { by } = edits.waiting;
  if (entry.kind === "editRefused") {
    call.edits = { ...edits, waiting: null, refusals: edits.refusals + 1, refused: { by, reason: entry.reason } };
    moveCall(call, entry);
    return;
  }
  expect(!edits.outdated, "an edit is made for the tool that its editor saw");
  const { input, sent: rawInput = input } = entry;
  addRejection(run, { ...rejectionOf(call, rejectionIn(edits.waiting, ""), edits.messages), byEdit: true });
  moveCall(call, entry);
  const proposed = edits.made ?? call;
  const made = { by, input: proposed.input, rawInput: proposed.rawInput };
  Object.assign(call, { input, rawInput, edits: { ...edits, waiting: null, refused: null, made } });
}

/** The call ends before its edit was judged. The model must not then get the old input through by proposing it again. */
export function dropEdit(run: ControlState, call: Call): void {
  const rejection = waitingRejection(call);
  if (!rejection) return;
  addRejection(run, rejection);
  call.edits &&= { ...call.edits, waiting: null };
}

/** An edit that was written for one version of a tool may mean something else to the next. */
export function outdateEdits(run: ControlState, before: Revision): void {
  for (const call of askableCalls(run)) {
    if (takesSameInput(own(before.tools, call.tool), own(run.revision.tools, call.tool))) continue;
    call.edits &&= { ...call.edits, outdated: true };
    // No entry migrates or drops a held call, so its request would go on showing the old input to an editor.
    if (run.held.includes(call)) moveCall(call, { kind: "migrated", call: call.index, input: call.input, steps: [] });
  }
}

/** Withdraws the requests of the held calls. A person's no to one of them outlasts it. */
export function dropHeld(run: ControlState): void {
  for (const call of run.held) dropEdit(run, call);
  run.held = [];
}
