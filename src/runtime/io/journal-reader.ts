import { setImmediate } from "node:timers/promises";
import { ChainReader, TextMissing } from "../../core/state/chain-reader.ts";
import type { RunState } from "../../core/state/run.ts";
import { exchangeCount, forgetExchanges } from "../../core/state/transcript.ts";
import type { Commit, Head } from "../../journal/commit.ts";
import { damaged, JournalError } from "../../journal/commit.ts";
import type { Texts } from "../../journal/packing.ts";
import { hasCode } from "../../util/errors.ts";
import { load } from "./load-row.ts";
import type { Stored } from "./row.ts";
import type { StoreClient } from "./store-client.ts";

/** A checked commit with its entries in full. `position` is that of its last entry. */
export type ReadCommit = { readonly commit: Commit; readonly text: string; readonly position: number };

/** As `snapshot`, opens a journal at its latest one. */
export const LATEST_SNAPSHOT: number = 2 ** 31 - 1;

export const PAGE_BYTES: number = 1024 * 1024;

/** A page is folded a slice at a time, so that heartbeats and other runs get their turn. */
const SLICE_CHARS = 256 * 1024;

export function firstPage(store: StoreClient, id: string, snapshot: number): Promise<Stored> {
  return load(store, id, 0, { bytes: PAGE_BYTES, ...(snapshot > 0 && { snapshot }) });
}

/** A restore between two pages joins two histories, which looks like damage. Real damage is there the second time too. */
export function confirmingDamage<T>(read: () => Promise<T>): Promise<T> {
  return read().catch((thrown) => (hasCode(thrown, "JOURNAL_DAMAGED") ? read() : Promise.reject(thrown)));
}

/** Reads one run's journal from its store a page at a time, from its start or from a snapshot. */
export class JournalReader {
  readonly chain: ChainReader;
  /** The run as the store last gave it. `pages` reads up to its head. */
  stored: Omit<Stored, "commits" | "snapshot">;
  /** Why it began at the start, if the chain vouches for a snapshot that Keelson cannot have written. */
  forged: JournalError | undefined;
  private readonly store: StoreClient;
  /** The commits that have been fetched and not read. */
  private page: readonly string[];

  private constructor(store: StoreClient, texts: Texts, { commits, snapshot: _snapshot, ...stored }: Stored) {
    this.store = store;
    this.chain = new ChainReader(texts);
    this.stored = stored;
    this.page = commits;
  }

  /** Begins at the latest snapshot up to commit `snapshot`, if that one is whole, and otherwise at the start. */
  static async open(store: StoreClient, id: string, snapshot = 0, texts: Texts = store.texts): Promise<JournalReader> {
    return JournalReader.from(store, await firstPage(store, id, snapshot), texts);
  }

  /** As `open`, given the `firstPage`. */
  static async from(store: StoreClient, stored: Stored, texts: Texts = store.texts): Promise<JournalReader> {
    const reader = new JournalReader(store, texts, stored);
    if (!stored.snapshot || (await reader.beginAt(stored.snapshot.text))) return reader;
    return Object.assign(await JournalReader.open(store, stored.row.id, 0, texts), { forged: reader.forged });
  }

  /** Begins as late as it can without passing over the entries after `position`. */
  static async openBefore(store: StoreClient, id: string, position: number): Promise<JournalReader> {
    const reader = await JournalReader.open(store, id, position > 0 ? LATEST_SNAPSHOT : 0);
    const { began } = reader.chain;
    const over = began ? reader.chain.run.position - position : 0;
    // Each commit holds an entry at least.
    return began && over > 0 ? JournalReader.open(store, id, began.seq - over) : reader;
  }

  /** Reads only as far as another reader did, though the run may have gone on since. */
  asOf(stored: JournalReader["stored"]): this {
    this.page = this.upTo(stored.row.head, { row: this.stored.row, commits: this.page });
    this.stored = stored;
    return this;
  }

  /** Looks for commits after those that have been read. */
  async refresh(): Promise<void> {
    const { commits, ...stored } = await this.fetch();
    [this.stored, this.page] = [stored, commits];
  }

  /**
   * Reads on to the head, and gives the commits in batches. Only the commit after it, or the recorded end, vouches for a
   * commit, so `chain.run` may be one commit ahead of a batch. After each commit, the exchanges before `keepFrom` are let go.
   */
  async *pages(keepFrom: (run: RunState) => number = exchangeCount): AsyncGenerator<ReadCommit[], void> {
    const { chain } = this;
    const { row } = this.stored;
    let batch: ReadCommit[] = [];
    let chars = 0;
    for (;;) {
      const { page } = this;
      this.page = [];
      for (const text of page) {
        const commit = await this.withTexts(() => chain.read(text));
        if (commit) {
          batch.push({ commit, text, position: chain.run.position });
          forgetExchanges(chain.run, keepFrom(chain.run));
          this.expectOwn();
        }
        chars += text.length;
        if (chars < SLICE_CHARS) continue;
        const last = batch.splice(-1);
        if (batch.length > 0) yield batch;
        [batch, chars] = [last, 0];
        await setImmediate();
      }
      if (chain.head.seq < row.head.seq) this.page = this.upTo(row.head, await this.fetch());
      if (this.page.length === 0) break;
    }
    chain.finish(row.head);
    this.expectOwn();
    if (batch.length > 0) yield batch;
  }

  /** Reads on to the head, and gives the run. */
  async fold(keepFrom?: (run: RunState) => number): Promise<RunState> {
    for await (const _ of this.pages(keepFrom));
    return this.chain.run;
  }

  /** Leaves out the commits that were added after `head`. If none were, one too many is damage, and must show. */
  private upTo(head: Head, { row, commits }: Pick<Stored, "row" | "commits">): readonly string[] {
    return row.head.seq > head.seq ? commits.slice(0, head.seq - this.chain.head.seq) : commits;
  }

  private expectOwn(): void {
    const { id, started } = this.chain.run;
    const { row } = this.stored;
    if (id !== row.id || started.agent !== row.agent) throw damaged(1, "it belongs to another run");
    if ((started.tenant ?? null) !== row.tenant) throw damaged(1, "it belongs to another tenant");
  }

  private fetch(after: number = this.chain.head.seq, bytes: number = PAGE_BYTES): Promise<Stored> {
    return this.store.persist(() => load(this.store, this.stored.row.id, after, { bytes }));
  }

  private async beginAt(snapshot: string): Promise<boolean> {
    const [commit = "", ...rest] = this.page;
    this.page = rest;
    try {
      return await this.withTexts(() => this.chain.beginAt(snapshot, commit));
    } catch (thrown) {
      if (!(thrown instanceof JournalError)) throw thrown;
      // If the fault is the journal's own, reading it from the start finds that too.
      if (!(thrown instanceof TextMissing)) this.forged = thrown;
      return false;
    }
  }

  private async withTexts<T>(read: () => T): Promise<T> {
    for (;;) {
      try {
        return read();
      } catch (thrown) {
        if (!(thrown instanceof TextMissing)) throw thrown;
        const { digest, seq } = thrown;
        const text =
          seq === undefined
            ? await this.store.connection.sharedText(digest)
            : (await this.fetch(seq - 1, 1)).commits[0];
        if (text === undefined || !this.chain.texts.add({ digest, text })) throw thrown;
      }
    }
  }
}
