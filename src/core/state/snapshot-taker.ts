// When a run's holder takes a snapshot, and what goes to the store with it.

import { sha256 } from "../../journal/canonical.ts";
import type { Commit } from "../../journal/commit.ts";
import type { Entry } from "../../journal/entry.ts";
import type { SharedText } from "../../journal/packing.ts";
import { roughSize } from "../../util/json.ts";
import { apply } from "./fold.ts";
import type { RunState } from "./run.ts";
import type { PastDigest } from "./snapshot.ts";
import { copyOf, encodeSnapshot, NO_PAST, SNAPSHOT_FORMAT, withPiece } from "./snapshot.ts";
import { hasEnded, type Status } from "./status.ts";
import { emptyTranscript, exchangeCount, promptStart } from "./transcript.ts";

/** A snapshot that goes with the next commit. */
export type Taken = {
  readonly forCommit: NonNullable<Commit["snapshot"]>;
  readonly forStore: {
    readonly text: string;
    readonly keepFrom: number;
    readonly past?: string;
    readonly newPast?: boolean;
  };
  readonly shared: readonly SharedText[];
  readonly past: PastDigest;
};

type Place = { readonly seq: number; readonly exchanges: number; readonly position: number };

/** A run that goes on or has ended is seldom read, so it takes snapshots this many times less often than one that waits. */
const SELDOM = 4;
/** `limits.snapshotBytes` is for a snapshot of this size. A larger one is taken less often, in proportion. */
const USUAL_BYTES = 8 * 1024;
/** No snapshot is taken of an open turn that holds more than this. */
const MOST_TURN_BYTES = 16 * 1024 * 1024;

/** What a reader has learnt of a run's snapshots, and the holder's choice of when to take the next. */
export class SnapshotTaker {
  /** What the store has of the past. Undefined if that is not known to be whole, so the next snapshot stores it afresh. */
  past: PastDigest | undefined;
  /** The size of the latest snapshot. */
  size = 0;
  /** Where a wake folds from, if no later place is known. */
  wakeFrom = 0;
  /** The size of the journal when the latest snapshot was taken. */
  private takenAt = 0;
  /** The snapshots from which a wake may yet fold, oldest first. */
  private places: Place[] = [];

  /** Notes that the commit at the run's head has a snapshot. */
  passed(run: RunState, past: PastDigest | undefined): void {
    this.places.splice(0, this.wakePlace(run));
    this.places.push(placeOf(run, run.head.seq));
    this.takenAt = run.bytes;
    this.past = past;
  }

  /** `run` has the commit's draft applied, and not its `tail`. */
  take(run: RunState, tail: readonly Entry[], releasedAs: Status | undefined): Taken | undefined {
    // In the middle of a turn, a snapshot would hold results that the next one can leave out.
    if (!releasedAs && run.turn?.reply) return undefined;
    const waits = releasedAs !== undefined && !hasEnded(releasedAs);
    if (
      !this.isDue(run, waits) ||
      run.transcript.pastFrom > (this.past?.count ?? 0) ||
      roughSize(run.turn) > MOST_TURN_BYTES
    )
      return undefined;

    const after = copyOf(run, {
      ...emptyTranscript(exchangeCount(run), run.transcript.pastFrom),
      past: [...run.transcript.past],
    });
    for (const entry of tail) apply(after, entry);
    const seq = run.head.seq + 1;
    const wakeFrom =
      after.ending || isBefore(placeOf(after, seq), after)
        ? seq
        : (this.places[this.wakePlace(after)]?.seq ?? this.wakeFrom);

    const before = this.past ?? NO_PAST;
    const calls = after.transcript.past.slice(before.count - after.transcript.pastFrom);
    const piece = calls.length > 0 ? JSON.stringify(calls) : undefined;
    const past = piece === undefined ? before : withPiece(before, piece, calls.length);
    const shared: SharedText[] = [];
    const text = encodeSnapshot({ run: after, wakeFrom, past }, shared);
    this.size = text.length;
    if (!this.isDue(run, waits)) return undefined;
    return {
      forCommit: { digest: sha256(text), format: SNAPSHOT_FORMAT },
      forStore: { text, keepFrom: wakeFrom, past: piece, newPast: !this.past },
      // Format 1 kept contracts in the journal, so the first snapshot may be the first to share them.
      shared: this.past ? [] : shared,
      past,
    };
  }

  private isDue({ bytes, limits }: RunState, waits: boolean): boolean {
    const factor = Math.max(waits ? 1 : SELDOM, this.size / USUAL_BYTES);
    return bytes - this.takenAt >= limits.snapshotBytes * factor;
  }

  /** The index of the latest snapshot from which a wake can fold, or -1. */
  private wakePlace(run: RunState): number {
    const next = this.places.findIndex((place) => !isBefore(place, run));
    return (next < 0 ? this.places.length : next) - 1;
  }
}

function placeOf(run: RunState, seq: number): Place {
  return { seq, exchanges: exchangeCount(run), position: run.position };
}

/** Whether folding from there gives all of the prompt, and all of the stages to replay. */
function isBefore({ exchanges, position }: Place, run: RunState): boolean {
  return exchanges <= promptStart(run) && position <= run.segment.from;
}
