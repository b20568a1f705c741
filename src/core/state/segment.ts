// A recovery reruns the run's latest stages, to check that today's code still gives what was recorded.

import type { EntryOf } from "../../journal/entry.ts";
import type { Json } from "../../util/json.ts";
import { type CallAddress, type Outcome, outcomeOf, type PolicyCall, type Verdict } from "./call.ts";
import type { Said } from "./reply.ts";
import type { ControlState, Turn } from "./run.ts";
import { proposedIn } from "./run.ts";

/** The stage runs since the last suspension, summary or decision, each with its input and what it gave. */
export type Segment = {
  steps: Step[];
  /** How many earlier steps the session has dropped from memory, because it will not replay them. */
  forgotten: number;
  /** The position at which it began. With `bytes`, this bounds it. */
  readonly from: number;
  bytes: number;
};

export type Step = { readonly state: Json; readonly now: number } & (
  | { readonly stage: "observe" }
  | (CallAddress & {
      readonly stage: "authorize";
      readonly call: PolicyCall;
      readonly earlier: readonly PolicyCall[];
      readonly facts: Json;
      readonly verdict: Verdict;
    })
  | TransitionStep
);

export type TransitionStep = { readonly recorded: EntryOf<"transition"> } & (
  | { readonly stage: "initialize" }
  | { readonly stage: "reduce"; readonly turn: number; readonly given: TurnResult }
  | { readonly stage: "receive"; readonly message: Json }
);

/** What `reduce` is told of a finished turn. */
export type TurnResult = {
  readonly text: string;
  readonly finishReason: string;
  readonly outcomes: readonly Outcome[];
  readonly unread: number;
  readonly files?: Said["files"];
  readonly sources?: Said["sources"];
};

/** With `asCalled`, inputs keep the shape that they were sent in, even if their tool has had a new version since. */
export function turnResultOf({ queue }: ControlState, turn: Turn, asCalled = false): TurnResult {
  const outcomes = proposedIn(turn).map((call) => {
    const outcome = outcomeOf(call) as Outcome;
    return call.restated && !asCalled ? Object.freeze({ ...outcome, input: call.restated.input }) : outcome;
  });
  const { text = "", finish = "", files, sources } = turn.reply ?? {};
  return {
    text,
    finishReason: finish,
    outcomes,
    unread: queue.length,
    ...(files && { files }),
    ...(sources && { sources }),
  };
}

export function newSegment(from: number): Segment {
  return { steps: [], forgotten: 0, from, bytes: 0 };
}
