// In format 1, a `duplicate` only names the call whose result it repeats. Today's entry holds the result, so that the
// fold needs no closed turn. This fills it in, from the commit that has it.
import type { Commit, Head } from "../../journal/commit.ts";
import type { Entry } from "../../journal/entry.ts";
import { roughSize } from "../../util/json.ts";
import { SizedCache } from "../../util/sized-cache.ts";
import { resultIn } from "./past.ts";
import type { ControlState } from "./run.ts";

type Place = { readonly head: Head; readonly at: number };

const MOST_RECENT_BYTES = 8 * 1024 * 1024;

export class Format1Duplicates {
  /** Where each result is, by its call's address and by its key. */
  private readonly places = new Map<string, Place & { readonly tool: string }>();
  /** The tools that have a result under a key. */
  private readonly tools = new Set<string>();
  private readonly recent = new SizedCache<readonly Entry[]>(MOST_RECENT_BYTES);
  private readonly find: (head: Head) => Commit;
  /** The entries of the commit that is being read, and of those that it refers to. */
  private needed = new Map<number, readonly Entry[]>();

  /** `find` gives an earlier commit, or throws. */
  constructor(find: (head: Head) => Commit) {
    this.find = find;
  }

  /** Gathers all that a commit refers to, before any of it is applied. */
  prepare(head: Head, { entries }: Commit, bytes: number): void {
    // What an earlier try gathered is kept, since the caches may be too small to hold all of it at once.
    if (!this.needed.has(head.seq)) this.needed = new Map();
    this.needed.set(head.seq, entries);
    for (const entry of entries) {
      if (entry.kind !== "duplicate") continue;
      // The entry does not name its tool, so each that has a result under the key is made ready.
      for (const name of entry.of ? [callName(entry.of)] : [...this.tools].map((tool) => keyName(tool, entry.key))) {
        const earlier = this.places.get(name)?.head;
        if (!earlier || this.needed.has(earlier.seq)) continue;
        const found = this.recent.get(earlier.digest) ?? this.find(earlier).entries;
        this.recent.set(earlier.digest, found, roughSize(found));
        this.needed.set(earlier.seq, found);
      }
    }
    if (entries.some(({ kind }) => kind === "observed")) this.recent.set(head.digest, entries, bytes);
  }

  /** Takes each entry of the commit just before it is applied, and gives it in today's shape. */
  complete({ turn }: ControlState, entry: Entry, place: Place): Entry {
    const call = entry.kind === "observed" || entry.kind === "duplicate" ? turn?.calls[entry.call] : undefined;
    if (!call) return entry;
    const { tool } = call;
    if (entry.kind === "observed" && entry.output !== undefined) {
      const key = call.attempt.intent?.key;
      this.places.set(callName({ turn: call.turn, call: call.index }), { ...place, tool });
      if (key !== undefined) this.places.set(keyName(tool, key), { ...place, tool });
      if (key !== undefined) this.tools.add(tool);
    }
    if (entry.kind !== "duplicate") return entry;
    const first = this.places.get(entry.of ? callName(entry.of) : keyName(tool, entry.key));
    const observed = first?.tool === tool ? this.needed.get(first.head.seq)?.[first.at] : undefined;
    return observed?.kind === "observed" ? Object.freeze({ ...entry, result: resultIn(observed) }) : entry;
  }
}

function callName({ turn, call }: { readonly turn: number; readonly call: number }): string {
  return JSON.stringify([turn, call]);
}

function keyName(tool: string, key: string): string {
  return JSON.stringify([tool, key]);
}
