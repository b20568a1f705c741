// The bound on what is returned or taken as one value. A journal of any size can be read in pieces.

import { getHeapStatistics } from "node:v8";
import { KeelsonError } from "../../util/errors.ts";
import { JournalReader, LATEST_SNAPSHOT } from "./journal-reader.ts";
import type { StoreClient } from "./store-client.ts";

const MIB = 1024 * 1024;
/** Under the longest string that V8 holds. */
const MOST_MIB = 500;
/** Below this, reading on is cheaper than asking how large the run is. */
const SMALL_BYTES = 4 * MIB;

/** An eighth of the heap, since text may take two bytes a character, and is held parsed or joined as well. */
export function mostWholeBytes(): number {
  return Math.min(MOST_MIB, Math.floor(getHeapStatistics().heap_size_limit / 8 / MIB)) * MIB;
}

export function tooLargeToHold(subject: string, instead: string): KeelsonError {
  return new KeelsonError(
    "TOO_LARGE_TO_HOLD",
    `${subject} is over ${mostWholeBytes() / MIB} MiB, the most that this process holds at once (an eighth of its heap, up to ${MOST_MIB} MiB). ${instead}`,
  );
}

/** Gathers what is read of a run, or refuses. The run's snapshot tells of most large runs before they are read. */
export async function gather<T>(
  store: StoreClient,
  id: string,
  pieces: AsyncIterable<T>,
  sizeOf: (piece: T) => number,
  instead: string,
): Promise<T[]> {
  const most = mostWholeBytes();
  const all: T[] = [];
  let bytes = 0;
  let stated: number | undefined;
  for await (const piece of pieces) {
    bytes += sizeOf(piece);
    if (bytes > SMALL_BYTES) stated ??= await bytesAtSnapshot(store, id);
    if (Math.max(bytes, stated ?? 0) > most) throw tooLargeToHold(`Run ${id}`, instead);
    all.push(piece);
  }
  return all;
}

async function bytesAtSnapshot(store: StoreClient, id: string): Promise<number> {
  const { chain } = await JournalReader.open(store, id, LATEST_SNAPSHOT);
  return chain.began ? chain.run.bytes : 0;
}
