import { applyItem } from "../../core/state/inbox-item.ts";
import type { RunState } from "../../core/state/run.ts";
import type { SnapshotTaker } from "../../core/state/snapshot-taker.ts";
import { hasEnded } from "../../core/state/status.ts";
import { exchangeCount, promptStart } from "../../core/state/transcript.ts";
import { damaged, JournalError } from "../../journal/commit.ts";
import { type Item, openItem } from "../../journal/inbox.ts";
import { addressOf } from "../../util/address.ts";
import { unlessGone } from "../errors.ts";
import { confirmingDamage, firstPage, JournalReader, LATEST_SNAPSHOT } from "./journal-reader.ts";
import { completePast } from "./load-past.ts";
import type { Row } from "./row.ts";
import { isCancelledUnread, whyUnread } from "./row.ts";
import type { StoreClient } from "./store-client.ts";

/** A stored run, read and checked. */
export type LoadedRun = { readonly row: Row; readonly now: number } & (
  | { readonly run: RunState; readonly items: readonly Item[]; readonly error?: undefined }
  | { readonly run?: undefined; readonly error: JournalError }
);

export type IntactRun = Extract<LoadedRun, { readonly run: RunState }>;
type UnreadableRun = Exclude<LoadedRun, IntactRun>;

/**
 * How much of a run is loaded beside its control state. Either its whole `past`, or the exchanges of its
 * `prompt` and the stages to replay.
 */
export type Need = "control" | "past" | "prompt";

/** What its holder needs to append to a run. */
export type Holdable = IntactRun & { readonly inboxRead: number; readonly snapshots: SnapshotTaker };

/** Told of the run as far as it has been folded. It may throw to end the load. */
export type OnCommit = (run: RunState) => void;

/** Checks all that it reads. The unread items are given apart, and are not applied. */
export async function loadRun(
  store: StoreClient,
  id: string,
  need: Need = "control",
  onCommit?: OnCommit,
): Promise<Holdable | UnreadableRun> {
  let stored: JournalReader["stored"] | undefined;
  try {
    return await confirmingDamage(async () => {
      const first = await firstPage(store, id, LATEST_SNAPSHOT);
      stored = first;
      const unread = whyUnread(first.row);
      if (unread) throw unread;
      // The damage may lie before the snapshot, so only the whole journal shows that it has been repaired.
      const doubted = first.snapshot && first.row.quarantine?.code === "JOURNAL_DAMAGED";
      const latest = await (doubted ? JournalReader.open(store, id) : JournalReader.from(store, first));
      stored = latest.stored;
      const { row, now, inboxRead } = stored;
      const { run, snapshots } = (await fold(store, latest, need, onCommit)).chain;
      return { row, now, inboxRead, snapshots, run, items: checkedItems(stored, run) };
    });
  } catch (thrown) {
    if (stored && thrown instanceof JournalError) return { row: stored.row, now: stored.now, error: thrown };
    throw thrown;
  }
}

const KEEP_FROM: Readonly<Record<Need, (run: RunState) => number>> = {
  control: exchangeCount,
  past: exchangeCount,
  prompt: promptStart,
};

async function fold(
  store: StoreClient,
  latest: JournalReader,
  need: Need,
  onCommit?: OnCommit,
): Promise<JournalReader> {
  const { began, head } = latest.chain;
  const goesBack = began && need === "prompt" && began.wakeFrom < began.seq;
  const reader = goesBack
    ? (await JournalReader.open(store, latest.stored.row.id, began.wakeFrom)).asOf(latest.stored)
    : latest;
  const { snapshots } = reader.chain;
  const run = await reader.fold((run) => {
    // The chain leads through the latest snapshot's commit, and so vouches for what that snapshot says of the past.
    if (goesBack && run.head.digest === head.digest)
      Object.assign(snapshots, { past: began.past, size: latest.chain.snapshots.size });
    onCommit?.(run);
    return KEEP_FROM[need](run);
  });
  if (!began || need === "control") return reader;
  // A summary of format 1 has no list of writes, and the next snapshot may have to store the whole past again.
  const unlisted = run.summary !== null && run.transcript.summarizedWrites === undefined;
  if (need === "past" || unlisted || !snapshots.past) await completePast(store, run, snapshots, began.past);
  return reader;
}

/** Checks the row and the inbox against the run. */
export function checkedItems({ row, inbox, inboxRead, inboxPosted }: JournalReader["stored"], run: RunState): Item[] {
  if (hasEnded(row.status) && row.status !== run.ending?.status && !isCancelledUnread(row)) {
    throw damaged("The run's row", `it says ${row.status}, and the journal does not`);
  }
  const items: Item[] = [];
  for (let n = inboxRead + 1; n <= inboxPosted; n++) {
    const item = inbox[items.length];
    if (item?.n !== n) throw damaged(`Inbox item ${n}`, "it is missing");
    items.push(openItem(addressOf(row.tenant, row.id), item));
  }
  return items;
}

/** The run with its unread inbox items applied, so that whoever posted one sees its effect at once. */
export async function loadLatest(store: StoreClient, id: string, need?: Need): Promise<Holdable | UnreadableRun> {
  const stored = await loadRun(store, id, need);
  if (stored.run) for (const item of stored.items) applyItem(stored.run, item);
  return stored;
}

/** Undefined if the run does not exist. */
export function tryLoadLatest(store: StoreClient, id: string, need?: Need): Promise<LoadedRun | undefined> {
  return unlessGone(loadLatest(store, id, need));
}

export function intact(stored: LoadedRun): IntactRun {
  if (stored.error) throw stored.error;
  return stored;
}
