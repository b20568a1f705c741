import type { PastCall, Result, ResultPlace } from "../../core/state/past.ts";
import { digestOfResult, resultIn } from "../../core/state/past.ts";
import type { RunState } from "../../core/state/run.ts";
import type { PastDigest } from "../../core/state/snapshot.ts";
import { NO_PAST, withPiece } from "../../core/state/snapshot.ts";
import { pieceOfPast } from "../../core/state/snapshot-shape.ts";
import type { SnapshotTaker } from "../../core/state/snapshot-taker.ts";
import { damaged, JournalError, parseRecord } from "../../journal/commit.ts";
import { isObject, parseFrozen } from "../../util/json.ts";
import { JournalReader, PAGE_BYTES } from "./journal-reader.ts";
import type { StoreClient } from "./store-client.ts";

/** The start of a run's past, checked. `seq` is the commit whose snapshot added its last piece. */
export type KnownPast = PastDigest & {
  readonly seq: number;
  readonly calls: readonly PastCall[];
  readonly bytes: number;
};

const NOTHING: KnownPast = { ...NO_PAST, seq: 0, calls: [], bytes: 0 };

/** Gives a run that was folded from a snapshot the start of its past: from the store's pieces, or else from the journal. */
export async function completePast(
  store: StoreClient,
  { id, transcript }: RunState,
  snapshots: SnapshotTaker,
  stored: PastDigest | undefined = snapshots.past,
): Promise<void> {
  if (transcript.pastFrom === 0) return;
  let start = stored && (await loadPast(store, id, stored));
  if (!start) {
    start = (await (await JournalReader.open(store, id)).fold()).transcript.past;
    snapshots.past = undefined;
  }
  if (start.length < transcript.pastFrom) throw damaged("The run's past", "the journal no longer holds all of it");
  transcript.past = start.slice(0, transcript.pastFrom).concat(transcript.past);
  transcript.pastFrom = 0;
}

/**
 * The calls that a snapshot's digest covers, or undefined if the store does not have them whole. The pieces that this
 * process has read before are not read again while they stay in its cache.
 */
async function loadPast(store: StoreClient, id: string, wanted: PastDigest): Promise<readonly PastCall[] | undefined> {
  if (wanted.count === 0) return NOTHING.calls;
  const [{ pasts }, address] = [store.connection, store.addressOf(id)];
  const known = pasts.get(address);
  const past = (known && (await readOn(store, id, known, wanted))) ?? (await readOn(store, id, NOTHING, wanted));
  const checked = past && known?.calls[0] === past.calls[0] ? (known?.count ?? 0) : 0;
  if (!past || pieceOfPast(past.calls.slice(checked))) return undefined;
  pasts.set(address, past, past.bytes);
  return past.calls;
}

/** As `loadPast`, from what the store has now, and whatever their shape. */
export async function readPast(
  store: StoreClient,
  id: string,
  wanted: PastDigest,
): Promise<readonly PastCall[] | undefined> {
  return (await readOn(store, id, NOTHING, wanted))?.calls;
}

async function readOn(
  store: StoreClient,
  id: string,
  from: KnownPast,
  wanted: PastDigest,
): Promise<KnownPast | undefined> {
  const added: PastCall[][] = [];
  let { seq, bytes } = from;
  let read: PastDigest = from;
  while (read.count < wanted.count) {
    const pieces = await store.past(id, seq, PAGE_BYTES);
    if (pieces.length === 0) return undefined;
    for (const piece of pieces) {
      if (read.count >= wanted.count) break;
      const calls = parsePiece(piece.text);
      if (!calls) return undefined;
      added.push(calls);
      read = withPiece(read, piece.text, calls.length);
      [seq, bytes] = [piece.seq, bytes + piece.text.length];
    }
  }
  return read.digest === wanted.digest ? { ...wanted, seq, bytes, calls: from.calls.concat(added.flat()) } : undefined;
}

function parsePiece(text: string): PastCall[] | undefined {
  try {
    const calls = parseFrozen(text);
    return Array.isArray(calls) ? calls : undefined;
  } catch {
    return undefined;
  }
}

/** A large result of the past, or undefined if its commit is gone or no longer holds it. */
export async function recall(
  store: StoreClient,
  id: string,
  { seq, digest }: ResultPlace,
): Promise<Result | undefined> {
  const stored = await store.load(id, seq - 1, { bytes: 1 });
  if (typeof stored === "string") return undefined;
  try {
    const { entries } = parseRecord(seq, stored.commits[0] ?? "");
    const results = (Array.isArray(entries) ? entries : []).filter(isObject).map(resultIn);
    return results.find((result) => digestOfResult(result) === digest);
  } catch (thrown) {
    if (thrown instanceof JournalError) return undefined;
    throw thrown;
  }
}
