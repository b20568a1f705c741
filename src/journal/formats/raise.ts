// The one place where what an earlier release stored is given today's shape. A new optional key or a new kind needs
// nothing here. A new required key does, and the compiler says so. Defaults are frozen: a run must read the same for ever.
//
// Never change a `handoff` or a `revision` here. Later entries hold their digests as they were stored.
import type { Entry } from "../entry.ts";
import { ADDED_LIMITS } from "../terms.ts";
import type { Commit1 } from "./format-1.ts";

/** Format 1 kept what a failed child run had written inside its error, after this sentence. */
const ACTED = "Before that, it acted.\n";

/** Takes an entry of any format that this release reads, once it has been checked against that format's shape. */
export function raise(entry: Commit1["entries"][number] | Entry, format: number): Entry {
  if (entry.kind === "started") {
    return Object.freeze({ ...entry, limits: Object.freeze({ ...ADDED_LIMITS, ...entry.limits }) });
  }
  if (format === 1 && entry.kind === "proposal") return Object.freeze({ ...entry, keysByPosition: true });
  if (format === 1 && entry.kind === "intent") return Object.freeze({ ...entry, idsByPosition: true });
  if (format === 1 && entry.kind === "observed" && entry.childUsage && entry.error?.includes(ACTED)) {
    return Object.freeze({ ...entry, wrote: entry.error.slice(entry.error.indexOf(ACTED) + ACTED.length) });
  }
  return entry;
}
