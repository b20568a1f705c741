import { apply, begin, endCommit } from "../../core/state/fold.ts";
import type { RunState } from "../../core/state/run.ts";
import { spendingOfStart } from "../../core/state/spending.ts";
import { forgetExchanges, promptStart } from "../../core/state/transcript.ts";
import type { Commit, Encoded } from "../../journal/commit.ts";
import { changedUsage, encodeCommit, FORMAT, NO_HEAD } from "../../journal/commit.ts";
import type { Entry, EntryOf } from "../../journal/entry.ts";
import { messageIdsIn, messageKey } from "../../journal/inbox.ts";
import type { SharedText } from "../../journal/packing.ts";
import type { NewRun } from "../../stores/store.ts";
import { familyLabel } from "./row.ts";

/** A journal that is written in memory, to be stored whole. Its entries pass the same fold as any other's. */
export class NewJournal {
  readonly run: RunState;
  private readonly commits: string[] = [];
  private readonly shared: SharedText[] = [];
  /** The inbox keys of its messages, which must not count again. */
  private readonly keys: string[] = [];

  /** `rest` are in the first commit too, and must cost nothing. */
  constructor(started: EntryOf<"started">, ...rest: Entry[]) {
    this.run = begin(started);
    for (const entry of rest) apply(this.run, entry);
    this.end(encodeCommit(NO_HEAD, { at: started.now, entries: [started, ...rest], usage: {} }));
  }

  /** What the store is given. Only the start counts as usage, since any copied work has been counted already. */
  get stored(): Omit<NewRun, "start"> {
    const { run, commits, shared, keys } = this;
    return newRunOf({ run, commits, shared, keys, usage: [spendingOfStart(run.started)] });
  }

  add({ at, entries }: Pick<Commit, "at" | "entries">): void {
    const { run } = this;
    const { usage, state } = run;
    for (const entry of entries) {
      apply(run, entry);
      for (const id of messageIdsIn(entry)) this.keys.push(messageKey(id));
    }
    forgetExchanges(run, promptStart(run));
    this.end(encodeCommit(run.head, { at, entries, usage: changedUsage(usage, run.usage) }, state));
  }

  private end({ text, head, shared }: Encoded): void {
    endCommit(this.run, head, FORMAT, text);
    this.commits.push(text);
    this.shared.push(...shared.filter(({ digest }) => !this.shared.some((each) => each.digest === digest)));
  }
}

/** A whole journal as the store takes it, with the row that its start implies. */
export function newRunOf(
  journal: Pick<NewRun, "commits" | "shared" | "keys" | "usage"> & { readonly run: RunState },
): Omit<NewRun, "start"> {
  const { run, commits, shared, keys, usage } = journal;
  const { id, agent, parent, priority, fork } = run.started;
  const labels = fork ? { ...run.started.labels, ...familyLabel(fork.family) } : run.started.labels;
  const row = { id, agent, parent: parent?.id ?? null, labels, priority, head: run.head };
  return { ...row, commits, shared, keys: [...new Set(keys)], usage };
}
