// A snapshot is a run's control state after one commit, as text. That commit holds the text's digest, so the chain
// vouches for it, and a reader can fold on from there.

import { sha256 } from "../../journal/canonical.ts";
import { damaged } from "../../journal/commit.ts";
import type { SharedText } from "../../journal/packing.ts";
import { packRevision, unpackRevision } from "../../journal/packing.ts";
import type { Revision } from "../../journal/terms.ts";
import { parseFrozen } from "../../util/json.ts";
import type { ControlState, RunState } from "./run.ts";
import { storedSnapshot } from "./snapshot-shape.ts";
import type { Transcript } from "./transcript.ts";
import { emptyTranscript, exchangeCount } from "./transcript.ts";

/** Raise this when `ControlState`, `PastCall` or what the fold makes of an entry changes. Other formats are not read. */
export const SNAPSHOT_FORMAT = 1;

/** Covers the first `count` calls of a run's past, which the store keeps in pieces. */
export type PastDigest = { readonly count: number; readonly digest: string };

export const NO_PAST: PastDigest = { count: 0, digest: "" };

export function withPiece(before: PastDigest, text: string, calls: number): PastDigest {
  return { count: before.count + calls, digest: sha256(before.digest + text) };
}

export type Snapshot = {
  readonly run: RunState;
  /** A wake folds from the snapshot of this commit, which is before the prompt and the segment begin. 0 is the start. */
  readonly wakeFrom: number;
  readonly past: PastDigest;
};

type Stored = Omit<Snapshot, "run"> & { readonly control: ControlState; readonly exchanges: number };

/** Keys keep their order, unlike in a commit, because a stage that is given an outcome can see that order. */
export function encodeSnapshot({ run, wakeFrom, past }: Snapshot, shared: SharedText[]): string {
  const control = withRevisions(controlOf(run), (holder) => packRevision(holder, shared));
  const task = run.task === run.started.task ? undefined : run.task;
  return JSON.stringify({ wakeFrom, past, exchanges: exchangeCount(run), control: { ...control, task } });
}

/** The text must have been checked against its digest. `find` gives a shared text. */
export function decodeSnapshot(text: string, find: (digest: string) => unknown): Snapshot {
  const { wakeFrom, past, exchanges, control: packed } = parseSnapshot(text);
  const { task = packed.started.task } = packed;
  const control = withRevisions({ ...packed, task }, (holder) => unpackRevision(holder, find));
  return { run: copyOf(control, emptyTranscript(exchanges, past.count)), wakeFrom, past };
}

function parseSnapshot(text: string): Stored {
  let value: unknown;
  try {
    value = parseFrozen(text);
  } catch {
    throw damaged("A snapshot", "it is not JSON");
  }
  const problem = storedSnapshot(value);
  if (problem) throw damaged("A snapshot", `$${problem.text}`);
  return value as Stored;
}

/** The segment's steps hold whole states and results, so a wake gets them by folding. */
export function controlOf({ transcript: _transcript, ...control }: RunState): ControlState {
  return { ...control, segment: { ...control.segment, steps: [], forgotten: 0 } };
}

/** A run to which entries can be applied without changing the given one. It copies all that the fold changes in place. */
export function copyOf(control: ControlState, transcript: Transcript): RunState {
  const { turn, held, queue, evidence, segment } = control;
  const copy = <T>(each: T): T => ({ ...each });
  return {
    ...control,
    turn: turn && { ...turn, calls: turn.calls.map(copy) },
    held: held.map(copy),
    queue: [...queue],
    evidence: evidence.map(copy),
    segment: { ...segment, steps: [] },
    transcript,
  };
}

function withRevisions(
  control: ControlState,
  change: <T extends { readonly revision?: Revision }>(holder: T) => T,
): ControlState {
  const { started, decision, carriedOut } = control;
  return {
    ...change(control),
    started: change(started),
    decision: decision && change(decision),
    carriedOut: carriedOut && change(carriedOut),
  };
}
