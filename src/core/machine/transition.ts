import { isDeepStrictEqual } from "node:util";
import type { Entry, EntryOf } from "../../journal/entry.ts";
import type { Json } from "../../util/json.ts";
import { isDeferred, isInDoubt } from "../state/call.ts";
import { placeGivenUp } from "../state/pool.ts";
import { correctionOf } from "../state/reply.ts";
import { openCalls, type Turn } from "../state/run.ts";
import type { TurnResult } from "../state/segment.ts";
import { turnResultOf } from "../state/segment.ts";
import { refuseMismatch } from "../upgrade/schema-mismatch.ts";
import { act, type Steps } from "./action.ts";
import type { Program, ReduceInput, Selection, StageInput } from "./program.ts";
import type { Session } from "./session.ts";

// The stages that give the agent's next state, and say whether to continue, suspend, complete or fail.

export function* initialize(session: Session): Steps {
  const { value, now } = yield* session.stage("initialize", (input) => session.program.initialize(input), "observe");
  yield* select(session, "initialize", value, now);
}

export function* reduce(session: Session, turn: Turn): Steps {
  const { run, program } = session;
  // Only a whole answer reaches `reduce`, so no agent can end on less.
  const correction = turn.reply?.by === "model" && turn.calls.length === 0 ? correctionOf(turn.reply) : undefined;
  if (correction) {
    session.record({
      kind: "transition",
      next: "continue",
      now: session.now,
      stage: "reduce",
      ...(!run.interrupt && correction),
    });
    if (run.interrupt) session.record({ kind: "paused" });
    return;
  }
  // A result's size is known only once it is in, so this is where an overdraft stops the run.
  session.afford({ resultBytes: 0, totalBytes: 0 });
  if (session.draft.length > 0 && !session.resultsCanWait) {
    session.prepay("reduce", "observe");
    yield* session.flush();
    if (session.inbox.length > 0 || session.stopping) return;
  }
  const given = turnResultOf(run, turn);
  const job = (input: StageInput): Selection => program.reduce(reduceInput(input, given));
  const { value, now } = yield* session.stage("reduce", job, "observe");
  // An interrupted run keeps the state that its last turn gave, and neither goes on nor ends.
  yield* select(session, "reduce", run.interrupt ? { next: "continue", state: value.state } : value, now);
  if (run.interrupt) session.record({ kind: "paused" });
}

/** Drops the calls that have not gone out. What the turn did is reduced, and then the run sleeps until a message comes. */
export function* pause(session: Session): Steps {
  const { run } = session;
  session.mayWake = false;
  dropOpenCalls(session, "Not run: the run was interrupted before this call went out.");
  if (run.turn?.reply) yield* reduce(session, run.turn);
  else session.record({ kind: "paused" });
}

function dropOpenCalls(session: Session, error: string): void {
  for (const { index } of openCalls(session.run))
    session.record({ kind: "refused", call: index, code: "DROPPED", error });
}

export function reduceInput({ task, state, now, limits }: StageInput, given: TurnResult): ReduceInput {
  const { text, finishReason, outcomes, unread, files, sources } = given;
  return { task, state, now, limits, text, finishReason, outcomes, unread, files, sources };
}

/** Gives the oldest queued message to `receive`, between turns or before a write. */
export function* receive(session: Session): Steps {
  const { run } = session;
  const received = yield* offer(session, run.queue[0] as EntryOf<"message">, run.state);
  if ("kind" in received) return session.record(received);
  const { value, now } = received;
  if (run.turn && value.next !== "continue") {
    session.messageWaits = openCalls(run).some((call) => isInDoubt(call) || isDeferred(call));
    if (session.messageWaits) return;
    dropOpenCalls(session, "Not run: a new message ended the turn before this call went out.");
    // What the turn did must be reduced first. The message is then received on the state that this gives.
    if (run.turn.calls.some((call) => call.attempt.intent)) return;
  }
  yield* select(session, "receive", value, now);
}

type Selector = EntryOf<"transition">["stage"];

function* select(session: Session, stage: Selector, selection: Selection, now: number): Steps {
  const entry = transitionOf(stage, selection, session.run.state, now);
  if (!isEnding(selection)) {
    if (entry.next === "suspend") session.mayWake = false;
    return session.record(entry);
  }
  const tail: Entry[] = [entry];
  let ending = selection;
  let { state } = selection;
  // Each queued message is received or discarded before the end. `receive` may still change the state, or the ending.
  let listening = stage === "reduce" && session.program.has.receive;
  for (const queued of session.run.queue.slice(stage === "receive" ? 1 : 0)) {
    const received: Received = listening ? yield* offer(session, queued, state) : ENDED_FIRST;
    if ("kind" in received) {
      tail.push(received);
      continue;
    }
    tail.push(transitionOf("receive", received.value, state, received.now));
    state = received.value.state;
    if (isEnding(received.value)) [ending, listening] = [received.value, false];
  }
  // The end is guarded. If a cancel or a message has come in, the stage runs again knowing of it.
  const status = ending.next === "complete" ? "completed" : "failed";
  yield* act({
    do: "commit",
    tail,
    counters: placeGivenUp(session.run),
    release: { status, wakeAt: null, onCode: false },
  });
}

const ENDED_FIRST = { kind: "discarded", reason: "The run ended before the message was received." } as const;

type Received = { readonly value: Selection; readonly now: number } | EntryOf<"discarded">;

function* offer(session: Session, { message, unchecked }: EntryOf<"message">, state: Json): Steps<Received> {
  const job = (input: StageInput): ReturnType<Program["receive"]> =>
    session.program.receive({ ...input, state, message });
  const { value, now } = yield* session.stage("receive", job, "observe");
  if (!("invalid" in value)) return { value, now };
  if (!unchecked) throw refuseMismatch(session, "message", value.invalid, []);
  return { kind: "discarded", reason: `The message does not fit messageSchema: ${value.invalid}` };
}

function isEnding({ next }: Selection): boolean {
  return next === "complete" || next === "fail";
}

function transitionOf(stage: Selector, selection: Selection, before: Json, now: number): EntryOf<"transition"> {
  const { next, state, ...rest } = selection;
  const changed = state !== before && !isDeepStrictEqual(state, before);
  return { kind: "transition", next, now, stage, ...(changed && { state }), ...rest };
}
