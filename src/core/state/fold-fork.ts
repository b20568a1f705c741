// The part of the fold that concerns forks. A fork's journal begins with a copy of its original's, up to the turn where they part.
import type { EntryOf } from "../../journal/entry.ts";
import { dropHeld } from "./fold-answers.ts";
import { NO_HOLDS } from "./fold-calls.ts";
import { NO_CALLS, NOT_STALLED } from "./fold-turns.ts";
import { expect } from "./protocol-error.ts";
import { heardIn } from "./rejections.ts";
import type { ControlState } from "./run.ts";
import { newSegment } from "./segment.ts";

/** The fork keeps the conversation and the state, and nothing that was under way: no approval, no wait and no fault. */
export function part(run: ControlState, { key, dropsUnread }: EntryOf<"forked">): void {
  expect(run.position - 1 <= (run.started.fork?.copied ?? 0), "only a fork parts from another run");
  expect(!run.turn && !run.modelCall && !run.cancel, "a fork begins between turns");
  run.key = key;
  dropHeld(run);
  run.givenUp = NO_CALLS;
  run.holds = NO_HOLDS;
  run.lateWrites = [];
  run.stalled = NOT_STALLED;
  run.interrupt = run.newer = run.retry = run.replyFault = run.stalledAt = null;
  run.decision = run.carriedOut;
  run.failures = 0;
  // The point of a fork is often that today's stages decide otherwise.
  run.segment = newSegment(run.position);
  if (!dropsUnread) return;
  // The unread messages are the newest.
  const unread = run.queue.splice(0).length;
  const { latest } = run.messages;
  run.messages = { ...run.messages, latest: latest.slice(0, Math.max(0, latest.length - unread)) };
  run.suspension &&= { until: run.suspension.until };
}

export function learnOfOriginal(
  run: ControlState,
  { kind: _kind, rejections, ...original }: EntryOf<"original">,
): void {
  const others = run.originals.filter(({ id }) => id !== original.id);
  run.originals = original.live || original.tools?.length !== 0 ? [...others, original] : others;
  run.rejections = [...run.rejections, ...rejections.map((each) => heardIn(run, each))];
}
