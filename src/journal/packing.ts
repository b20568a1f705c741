// A commit's text leaves out what would be repeated: large tool contracts are stored once in each store, and a large
// state is stored as its change. Entries in memory always have both in full.

import { type Json, parseFrozen, roughSize } from "../util/json.ts";
import { SizedCache } from "../util/sized-cache.ts";
import { canonical, sha256 } from "./canonical.ts";
import type { Entry } from "./entry.ts";
import { applyPatch, patchOf } from "./patch.ts";
import type { Revision } from "./terms.ts";

/** Text that many runs refer to by its digest. */
export type SharedText = { readonly digest: string; readonly text: string };

/** Below these sizes, the saving is not worth a journal that is harder to read. */
const LEAST_SHARED_BYTES = 2_048;
const LEAST_PATCHED_BYTES = 1_024;

/** Parsed texts by their digests. A text is filed under the digest that it has, so it cannot stand in for another. */
export class Texts {
  private readonly parsed: SizedCache<unknown>;

  constructor(mostBytes: number = 16 * 1024 * 1024) {
    this.parsed = new SizedCache(mostBytes);
  }

  /** Says whether the text has that digest, and keeps it only if so. */
  add({ digest, text }: SharedText): boolean {
    const whole = sha256(text) === digest;
    if (whole) this.parsed.set(digest, parseFrozen(text), text.length);
    return whole;
  }

  get(digest: string): unknown {
    return this.parsed.get(digest);
  }
}

const sharedTexts = new WeakMap<Revision["tools"], SharedText | null>();

/** Null if the contracts are small enough to stay where they are. */
export function sharedTextOf({ tools }: Revision): SharedText | null {
  let shared = sharedTexts.get(tools);
  if (shared === undefined) {
    const text = canonical(tools);
    shared = text.length < LEAST_SHARED_BYTES ? null : { digest: sha256(text), text };
    sharedTexts.set(tools, shared);
  }
  return shared;
}

type HasRevision = { readonly revision?: Revision };

/** Puts a digest in place of the revision's contracts, and adds their text to `shared`. */
export function packRevision<T extends HasRevision>(holder: T, shared: SharedText[]): T {
  const text = holder.revision && sharedTextOf(holder.revision);
  if (!text) return holder;
  if (!shared.includes(text)) shared.push(text);
  return { ...holder, revision: { ...holder.revision, tools: text.digest } };
}

export function unpackRevision<T extends HasRevision>(holder: T, find: (digest: string) => unknown): T {
  const tools: unknown = holder.revision?.tools;
  if (typeof tools !== "string") return holder;
  return Object.freeze({ ...holder, revision: Object.freeze({ ...holder.revision, tools: find(tools) }) });
}

/** The entries as they are stored. `before` is the agent's state before them. */
export function pack(entries: readonly Entry[], before: Json, shared: SharedText[]): Entry[] {
  let state = before;
  return entries.map((entry) => {
    if (entry.kind === "started" || entry.kind === "decision") return packRevision(entry, shared);
    if ((entry.kind !== "transition" && entry.kind !== "handoff") || entry.state === undefined) return entry;
    const from = state;
    state = entry.state;
    const size = entry.kind === "transition" ? roughSize(state) : 0;
    const patch = size < LEAST_PATCHED_BYTES ? undefined : patchOf(from, state);
    if (patch === undefined || roughSize(patch) > size / 2) return entry;
    const { state: _whole, ...rest } = entry;
    const patched = { ...rest, patch };
    return patched as Entry;
  });
}

/** Undefined if the entry has a patch that does not fit the state before it. */
export function unpackState(entry: Entry, before: Json): Entry | undefined {
  if (!("patch" in entry)) return entry;
  const { patch, ...rest } = entry;
  const state = "state" in rest ? undefined : applyPatch(before, patch as Json);
  return state === undefined ? undefined : (Object.freeze({ ...rest, state }) as Entry);
}
