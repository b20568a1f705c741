import { getHeapStatistics, setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";

const MiB = 1024 * 1024;
/** Smaller runs mostly die young, which is cheap. */
const LARGE_BYTES = MiB;
const COLLECT_AFTER_BYTES = 32 * MiB;
/** A larger heap is left to V8, which collects it in steps. Done at once, it would pause the process for too long. */
const MOST_HEAP_BYTES = 256 * MiB;

/** V8 lets the heap grow to four times what is live, which would undo a worker's bound. So large runs are collected sooner. */
export class Garbage {
  private bytes = 0;

  /** A run of this size has been let go. */
  add(bytes: number): void {
    if (bytes >= LARGE_BYTES) this.bytes += bytes;
    if (this.bytes < COLLECT_AFTER_BYTES) return;
    this.bytes = 0;
    if (getHeapStatistics().used_heap_size > MOST_HEAP_BYTES) return;
    collect ??= collector();
    collect();
  }
}

let collect: (() => void) | undefined;

/** The flag gives `gc` only to contexts that are made while it is set, so the application sees no change. */
function collector(): () => void {
  const { gc } = globalThis as { gc?: () => void };
  if (gc) return gc;
  try {
    setFlagsFromString("--expose-gc");
    const exposed = runInNewContext("gc");
    setFlagsFromString("--no-expose-gc");
    return exposed;
  } catch {
    return () => {};
  }
}
