import { sha256 } from "../../journal/canonical.ts";
import {
  type Commit,
  damaged,
  decodeCommit,
  type Head,
  JournalError,
  NO_HEAD,
  parseRecord,
} from "../../journal/commit.ts";
import type { Entry } from "../../journal/entry.ts";
import { Texts, unpackRevision, unpackState } from "../../journal/packing.ts";
import { USAGE_KEYS, type Usage } from "../../journal/terms.ts";
import { NO_USAGE } from "./budget.ts";
import { apply, begin, endCommit } from "./fold.ts";
import { Format1Duplicates } from "./format-1-duplicates.ts";
import { expect, ProtocolError } from "./protocol-error.ts";
import type { RunState } from "./run.ts";
import type { Snapshot } from "./snapshot.ts";
import { decodeSnapshot, SNAPSHOT_FORMAT } from "./snapshot.ts";
import { SnapshotTaker } from "./snapshot-taker.ts";
import { type Spending, spendingOf, spendingOfStart } from "./spending.ts";

/**
 * The reader needs a text that it has not been given: a shared one, or else that of the earlier commit `seq`. Nothing has
 * changed, so the caller can add it to `texts` and read again. If there is no such text, this is damage.
 */
export class TextMissing extends JournalError {
  readonly digest: string;
  readonly seq: number | undefined;

  constructor(digest: string, seq?: number) {
    const { code, message } = damaged(seq ?? `The shared text ${digest.slice(0, 12)}`, "it is missing or has changed");
    super(code, message);
    this.digest = digest;
    this.seq = seq;
  }
}

/** Reads a chain one commit at a time, checking all of it. After it throws for damage, its run must not be used. */
export class ChainReader {
  readonly texts: Texts;
  readonly snapshots: SnapshotTaker = new SnapshotTaker();
  /** The snapshot that it began at, if any. */
  began: (Omit<Snapshot, "run"> & { readonly seq: number }) | undefined;
  /** Hears what each entry spent, with the format of its commit. */
  onSpending: ((spending: Spending, format: number) => void) | undefined;
  /** Folds each entry after the first. A reader that must see the run between entries wraps it. */
  apply: typeof apply = apply;
  private state: RunState | undefined;
  private last: Head = NO_HEAD;
  /** Set from the first commit that this release cannot read. The rest are checked, and not applied. */
  private tooNew: JournalError | undefined;
  private duplicates: Format1Duplicates | undefined;

  constructor(texts: Texts = new Texts()) {
    this.texts = texts;
  }

  get head(): Head {
    return this.last;
  }

  /** The last commit that was applied whole. */
  get applied(): Head {
    return this.state?.head ?? NO_HEAD;
  }

  get run(): RunState {
    if (!this.state) throw damaged(1, "it is missing");
    return this.state;
  }

  /** Begins at a snapshot, given with its commit. Says whether it could. As with any commit, `finish` vouches for it. */
  beginAt(snapshot: string, commitText: string): boolean {
    const { snapshot: stated } = parseRecord("A snapshot's commit", commitText) as Partial<Commit>;
    if (stated?.format !== SNAPSHOT_FORMAT || stated.digest !== sha256(snapshot)) return false;
    const { run, ...about } = decodeSnapshot(snapshot, (digest) => this.find(digest));
    const { commit, head } = decodeCommit(run.head, commitText);
    if (!commit) return false;
    // Later snapshots inherit it, and a wake would then skip its replay.
    if (about.wakeFrom > head.seq) throw damaged("A snapshot", "it sends a wake to a later commit");
    endCommit(run, head, commit.format, commitText);
    [this.state, this.last, this.began] = [run, head, { ...about, seq: head.seq }];
    this.snapshots.passed(run, about.past);
    this.snapshots.size = snapshot.length;
    this.snapshots.wakeFrom = about.wakeFrom;
    return true;
  }

  /** Undefined once a commit is too new to read. `finish` then throws, since only the whole chain tells that from damage. */
  read(text: string): Commit | undefined {
    const { commit, head, tooNew } = decodeCommit(this.last, text);
    this.tooNew ??= tooNew;
    const entries = commit && !this.tooNew ? this.gather(head, commit, text) : undefined;
    this.last = head;
    if (!commit || !entries) return undefined;

    const before = this.state?.usage ?? NO_USAGE;
    if (this.state) this.state.format = commit.format;
    try {
      for (const [at, entry] of entries.entries()) entries[at] = this.applyEntry(entry, head, at, commit.format);
      expect(!this.state?.closing, "a run ends in one commit");
    } catch (thrown) {
      throw thrown instanceof ProtocolError ? damaged(head.seq, `it breaks the rule that ${thrown.message}`) : thrown;
    }
    checkUsage(commit, before, this.run.usage);
    endCommit(this.run, head, commit.format, text);
    if (commit.snapshot?.format === SNAPSHOT_FORMAT) this.snapshots.passed(this.run, undefined);
    else if (commit.snapshot) this.snapshots.past = undefined;
    return { ...commit, entries };
  }

  /** Finds every text that the commit refers to, while nothing has changed yet. */
  private gather(head: Head, commit: Commit, text: string): Entry[] {
    if (commit.format > 1) this.duplicates = undefined;
    else this.duplicates ??= new Format1Duplicates(({ digest, seq }) => this.find(digest, seq) as Commit);
    this.duplicates?.prepare(head, commit, text.length);
    return commit.entries.map((entry) =>
      entry.kind === "started" || entry.kind === "decision"
        ? unpackRevision(entry, (digest) => this.find(digest))
        : entry,
    );
  }

  private find(digest: string, seq?: number): unknown {
    const found = this.texts.get(digest);
    if (found === undefined) throw new TextMissing(digest, seq);
    return found;
  }

  /** Gives the entry in full. */
  private applyEntry(stored: Entry, head: Head, at: number, format: number): Entry {
    const run = this.state;
    if (!run) {
      expect(stored.kind === "started", "a run begins with its identity");
      this.state = begin(stored);
      this.onSpending?.(spendingOfStart(stored), format);
      return stored;
    }
    const entry = this.duplicates?.complete(run, stored, { head, at }) ?? unpackState(stored, run.state);
    expect(entry, "a patch fits the state before it");
    const spending = this.onSpending && spendingOf(run, entry);
    if (spending) this.onSpending?.(spending, format);
    this.apply(run, entry);
    return entry;
  }

  /** The chain must end at the head that is kept beside it. Only that shows a lost tail or a changed last commit. */
  finish(head: Head): RunState {
    const { last } = this;
    if (last.seq < head.seq) throw damaged(last.seq + 1, "it is missing");
    if (last.seq > head.seq || last.digest !== head.digest) {
      throw damaged(last.seq, "it does not match the recorded end of the chain");
    }
    if (this.tooNew) throw this.tooNew;
    return this.run;
  }
}

function checkUsage(commit: Commit, before: Usage, after: Usage): void {
  for (const key of USAGE_KEYS) {
    const stated = commit.usage[key] ?? before[key];
    if (stated !== after[key]) {
      throw damaged(commit.seq, `its ${key} charge is ${stated}, but the entries add up to ${after[key]}`);
    }
  }
}
