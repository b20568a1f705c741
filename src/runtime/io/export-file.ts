// An export is a run's commits, one to a line, and then one line that records where the chain ends. A shared text has a
// line of its own, before the first commit that refers to it.

import { ChainReader, TextMissing } from "../../core/state/chain-reader.ts";
import type { RunState } from "../../core/state/run.ts";
import { exchangeCount, forgetExchanges } from "../../core/state/transcript.ts";
import { canonical, digestOf, sha256 } from "../../journal/canonical.ts";
import type { Commit } from "../../journal/commit.ts";
import {
  checkShape,
  damaged,
  FORMAT,
  type Head,
  JournalError,
  parseRecord,
  type StoredRecord,
} from "../../journal/commit.ts";
import { keysTakenBy } from "../../journal/inbox.ts";
import type { SharedText } from "../../journal/packing.ts";
import { closed, count, digest, flag, type Of, text } from "../../journal/shape.ts";
import type { Reason } from "../../util/errors.ts";

/** `keys` are the inbox keys that its messages and answers have taken. */
export type ExportedRun = {
  readonly run: RunState;
  readonly commits: readonly string[];
  readonly shared: readonly SharedText[];
  readonly keys: readonly string[];
  readonly moved: boolean;
};

export type Verification = {
  readonly ok: boolean;
  /** How many runs were read. */
  readonly total: number;
  readonly problems: readonly { readonly id?: string; readonly reason: Reason }[];
};

/** What an export says of a run beside its chain. It is run number `part` of the `parts` that were exported together. */
export type Marks = { readonly moved: boolean; readonly part: number; readonly parts: number };

const LAST_LINE = "The export's last line";
const lastLine = closed({
  end: closed({ seq: count, digest }),
  format: count,
  moved: flag,
  part: count,
  parts: count,
  seal: text,
});

/** No commit follows the last one to confirm its digest, so this line does. Its `seal` covers the rest of the line. */
export function endLine({ seq, digest }: Head, { moved, part, parts }: Marks): string {
  const sealed = { end: { seq, digest }, format: FORMAT, moved, part, parts };
  return canonical({ ...sealed, seal: digestOf(sealed).slice(0, 16) });
}

const SHARED = `{"format":${FORMAT},"shared":`;

export function sharedLine({ text }: SharedText): string {
  return `${SHARED}${text}}`;
}

/** Checks the line that ends a run, and the run's chain against it. */
function finish(reader: ChainReader, line: StoredRecord): Marks {
  const { seal, ...sealed } = line;
  const tooNew = checkShape(LAST_LINE, line, lastLine);
  const { end, moved, part, parts } = line as Of<typeof lastLine>;
  // Every format has this `end`, and every later one makes its seal as today's does.
  if (end?.seq !== reader.head.seq || end.digest !== reader.head.digest) {
    throw damaged(Math.max(1, reader.head.seq), "it does not match the export's last line");
  }
  reader.finish(end);
  const expected = line.format === 1 ? sha256(`${end.digest} ${moved} ${part} ${parts}`) : digestOf(sealed);
  if (seal !== expected.slice(0, 16)) throw damaged(LAST_LINE, "its seal does not match");
  if (tooNew) throw tooNew;
  return { moved, part, parts };
}

/** The line that ends a run, parsed. Undefined for a commit. */
function asLastLine(line: string, seq: number): StoredRecord | undefined {
  // This spares ordinary commits a second parse.
  if (line.startsWith('{"at":')) return undefined;
  const value = parseRecord(line.startsWith('{"end":') ? LAST_LINE : seq, line);
  return value.end === undefined ? undefined : value;
}

function incomplete(part: number, { parts }: Marks): JournalError {
  return damaged("The export", `it lacks run ${part} of the ${parts} that were exported together`);
}

/** Reads one or more exports, joined. Throws a `JournalError` unless all of it is whole. */
export function readExport(text: string): ExportedRun[] {
  const runs: ExportedRun[] = [];
  let reader = new ChainReader();
  let [commits, shared, keys] = [[], [], []] as [string[], SharedText[], string[]];
  let unfinished: Marks | undefined;
  // An editor or a shell may add a byte order mark, carriage returns or blank lines. No commit holds any of them.
  for (const [line] of text.matchAll(/[^\r\n]+/g)) {
    const trimmed = line.trim();
    if (trimmed === "") continue;
    if (trimmed.startsWith(SHARED)) {
      const text = canonical(parseRecord("A shared text", trimmed).shared);
      shared.push({ digest: sha256(text), text });
      continue;
    }
    const last = asLastLine(trimmed, commits.length + 1);
    if (!last) {
      keys.push(...(readCommit(reader, trimmed, commits, shared)?.entries.flatMap(keysTakenBy) ?? []));
      commits.push(trimmed);
      continue;
    }
    const marks = finish(reader, last);
    if (marks.part !== (unfinished?.part ?? 0) + 1) throw incomplete((unfinished?.part ?? 0) + 1, unfinished ?? marks);
    unfinished = marks.part < marks.parts ? marks : undefined;
    runs.push({ run: reader.run, commits, shared, keys, moved: marks.moved });
    [reader, commits, shared, keys] = [new ChainReader(), [], [], []];
  }
  if (commits.length > 0) throw damaged("The export", `it stops after commit ${commits.length}, without its last line`);
  if (unfinished) throw incomplete(unfinished.part + 1, unfinished);
  if (runs.length === 0) throw damaged("The export", "it is empty");
  return runs;
}

function readCommit(
  reader: ChainReader,
  line: string,
  before: readonly string[],
  shared: readonly SharedText[],
): Commit | undefined {
  for (;;) {
    try {
      const commit = reader.read(line);
      if (commit) forgetExchanges(reader.run, exchangeCount(reader.run));
      return commit;
    } catch (thrown) {
      if (!(thrown instanceof TextMissing)) throw thrown;
      const { digest, seq } = thrown;
      const text = seq === undefined ? shared.find((each) => each.digest === digest)?.text : before[seq - 1];
      if (text === undefined || !reader.texts.add({ digest, text })) throw thrown;
    }
  }
}

/** Checks the text of an export, with no store. */
export function verifyExport(text: string): Verification {
  try {
    return { ok: true, total: readExport(text).length, problems: [] };
  } catch (thrown) {
    if (!(thrown instanceof JournalError)) throw thrown;
    return { ok: false, total: 0, problems: [{ reason: { code: thrown.code, message: thrown.message } }] };
  }
}
