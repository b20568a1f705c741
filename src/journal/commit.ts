import type { ErrorCode } from "../util/codes.ts";
import { KeelsonError, messageOf } from "../util/errors.ts";
import { isObject, type Json } from "../util/json.ts";
import { FORGED, keyMissing, SEALED } from "../util/sealed.ts";
import { canonical, parseCanonical, sha256 } from "./canonical.ts";
import { entry } from "./entry.ts";
import { commit1 } from "./formats/format-1.ts";
import { raise } from "./formats/raise.ts";
import type { SharedText } from "./packing.ts";
import { pack } from "./packing.ts";
import { closed, count, digest, list, type Of, orNull, type Shape } from "./shape.ts";
import { someUsage, USAGE_KEYS, type Usage, type UsageKey } from "./terms.ts";

/** The format that this release writes. */
export const FORMAT = 2;
/** The formats that it reads. */
export const FORMATS: readonly number[] = [1, 2];

const commit = closed(
  {
    format: count,
    seq: count,
    prev: orNull(digest),
    at: count,
    entries: list(entry),
    /** The new totals of the counters that this commit changed. */
    usage: someUsage,
  },
  /** The digest of the snapshot that was taken after these entries. Snapshots have formats of their own. */
  { snapshot: closed({ format: count, digest }) },
);
export type Commit = Of<typeof commit>;

/** The end of a chain. Before the first commit, `seq` is 0 and the digest is empty. */
export type Head = { readonly seq: number; readonly digest: string };
export const NO_HEAD: Head = { seq: 0, digest: "" };

/** `shared` must be stored with it. */
export type Encoded = { readonly text: string; readonly head: Head; readonly shared: readonly SharedText[] };

/** `state` is the agent's state before the commit. */
export function encodeCommit(
  parent: Head,
  { at, entries: whole, snapshot, usage }: Pick<Commit, "at" | "entries" | "snapshot" | "usage">,
  state: Json = null,
): Encoded {
  const seq = parent.seq + 1;
  const shared: SharedText[] = [];
  const entries = pack(whole, state, shared);
  const text = canonical({ at, entries, format: FORMAT, prev: parent.digest || null, seq, snapshot, usage });
  return { text, head: { seq, digest: sha256(text) }, shared };
}

/**
 * A commit in today's shape but still packed, or else why this release cannot read it. That reason holds only if the rest of the chain
 * confirms `head`. If it does not, the text was changed, and the commit is damaged.
 */
export type Decoded = { readonly head: Head } & (
  | { readonly commit: Commit; readonly tooNew?: undefined }
  | { readonly commit?: undefined; readonly tooNew: JournalError }
);

/** Reads the commit that follows `parent`. Throws a `JournalError` if it is damaged. */
export function decodeCommit(parent: Head, text: string): Decoded {
  const seq = parent.seq + 1;
  const value = parseRecord(seq, text);
  const tooNew = checkShape(seq, value, value.format === 1 ? commit1 : commit);
  if (value.seq !== seq) throw damaged(seq, `commit ${count(value.seq) ? "?" : value.seq} stands in its place`);
  if (value.prev !== (parent.digest || null)) throw damaged(seq, "it does not follow from the commit before it");
  const head = { seq, digest: sha256(text) };
  if (tooNew) return { tooNew, head };
  const stored = value as Commit;
  if (stored.entries.length === 0) throw damaged(seq, "it holds no entry");
  return { commit: { ...stored, entries: stored.entries.map((each) => raise(each, stored.format)) }, head };
}

/** A commit, an inbox item or an export's last line. */
export type StoredRecord = { readonly format: number; readonly [key: string]: Json | undefined };

/** Checks what every format has in common: a record is a canonical JSON object that names its format. */
export function parseRecord(where: number | string, text: string): StoredRecord {
  if (text.startsWith(SEALED)) throw keyMissing();
  if (text === FORGED) throw damaged(where, "it was not written with the store's keys, or not for this place");
  let value: unknown;
  try {
    value = parseCanonical(text);
  } catch (thrown) {
    // A syntax error quotes the text, which may be private.
    throw damaged(where, thrown instanceof SyntaxError ? "it is not JSON" : messageOf(thrown));
  }
  if (!isObject(value) || count(value.format) || value.format === 0) throw damaged(where, "it names no format");
  const { format } = value as StoredRecord;
  // A later format may also link or seal its records in another way, so nothing more can be checked.
  if (format > FORMAT) {
    throw unknownFormat(
      format,
      `The run is stored in format ${format}, and this release reads up to format ${FORMAT}.`,
    );
  }
  return value as StoredRecord;
}

/**
 * Throws if the record is damaged. Returns `FORMAT_UNKNOWN` if a later release may have added to it, for the caller to
 * throw once it knows that the bytes are unchanged.
 */
export function checkShape(
  where: number | string,
  value: StoredRecord,
  shape: Shape<unknown>,
): JournalError | undefined {
  const { format } = value;
  const problem = shape(value);
  if (!problem) return undefined;
  // Earlier formats are frozen, so no release can have added anything to them.
  if (!problem.unknown || format < FORMAT) throw damaged(where, `$${problem.text}`);
  return unknownFormat(format, `${nameOf(where)} was written by a newer release: $${problem.text}.`);
}

const IN_KEY_ORDER = USAGE_KEYS.toSorted();

export function changedUsage(before: Usage, after: Usage): Partial<Usage> {
  const changed: { [K in UsageKey]?: number } = {};
  for (const key of IN_KEY_ORDER) if (after[key] !== before[key]) changed[key] = after[key];
  return changed;
}

/** A stored run that must not be driven. `format` is set when it is only too new for this release. */
export class JournalError extends KeelsonError {
  readonly format: number | undefined;

  constructor(code: ErrorCode, message: string, format?: number) {
    super(code, message);
    this.format = format;
  }
}

/** A number stands for that commit. */
function nameOf(where: number | string): string {
  return typeof where === "number" ? `Commit ${where}` : where;
}

export function damaged(where: number | string, problem: string): JournalError {
  return new JournalError(
    "JOURNAL_DAMAGED",
    `${nameOf(where)} is damaged: ${problem}. Nothing will be run from it. Restore the run from a backup, or delete it.`,
  );
}

function unknownFormat(format: number, what: string): JournalError {
  const next =
    "Use a release that reads it. A stored run goes on by itself once a worker of that release starts. " +
    "If no newer release has used this store, restore the run from a backup.";
  return new JournalError("FORMAT_UNKNOWN", `${what} ${next}`, format);
}
