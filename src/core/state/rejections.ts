// What a run remembers of each "no" that a person has said: a rejection, or an edit, which says no to the input that it replaces.

import { canonical, shortDigest } from "../../journal/canonical.ts";
import type { EntryOf } from "../../journal/entry.ts";
import { type Call, requestNamed } from "./call.ts";
import { isForOperators } from "./concerns.ts";
import { MOST_KEPT } from "./limits.ts";
import { askableCalls, type ControlState, type Rejection } from "./run.ts";
import { brief } from "./shown.ts";

/** Read this, and not `run.rejections`: an edit counts from when it is given, though it may be judged much later, or never. */
export function rejectionsOf(run: ControlState): readonly Rejection[] {
  const waiting = askableCalls(run)
    .map(waitingRejection)
    .filter((each) => each !== undefined);
  return waiting.length === 0 ? run.rejections : [...run.rejections, ...waiting];
}

export function waitingRejection(call: Call): Rejection | undefined {
  const { edits } = call;
  return edits?.waiting ? rejectionOf(call, rejectionIn(edits.waiting, ""), edits.messages) : undefined;
}

export function rejectionIn(edit: EntryOf<"edit">, more: string): EntryOf<"answered"> {
  const { kind: _kind, input, slot: _slot, shown: _shown, ...signed } = edit;
  return {
    kind: "answered",
    ...signed,
    approved: false,
    reason: `They changed the input to ${brief(input, 400)}.${more}`,
  };
}

export function rejectionOf(call: Call, answer: EntryOf<"answered">, messages: number): Rejection {
  const request = requestNamed(call, answer.pending);
  return {
    tool: call.tool,
    inputDigest: shortDigest(canonical(call.input)),
    answer,
    messages,
    forOperators: isForOperators(request),
    ...(request.needs && { needs: request.needs }),
  };
}

export function addRejection(run: ControlState, rejection: Rejection): void {
  const all = [...run.rejections, rejection];
  const kinds = all.map((each) => canonical([kindOf(each), each.byEdit ?? false]));
  // An old one only makes a person look at later calls to its tool, and the latest of its kind does that as well.
  run.rejections = all.filter((_, at) => at >= all.length - MOST_KEPT || at === kinds.lastIndexOf(kinds[at] as string));
}

/** Rejections of one kind send the same calls to the same people. */
export function kindOf({ tool, forOperators, needs }: Rejection): string {
  return canonical([tool, forOperators, needs ?? null]);
}

/** A rejection as it is told to a run that does not have its call. */
export type Told = EntryOf<"original">["rejections"][number];

export function toldOf({ tool, answer: { by, reason }, forOperators, needs }: Rejection): Told {
  return { tool, by, forOperators, ...(reason !== undefined && { reason }), ...(needs && { needs }) };
}

export function heardIn(run: ControlState, { by, reason, inputDigest = "", ...rest }: Told, pending = ""): Rejection {
  const answer = { kind: "answered", pending, approved: false, by, ...(reason !== undefined && { reason }) } as const;
  return { ...rest, inputDigest, answer, messages: run.messages.count };
}
