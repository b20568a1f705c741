import { isDeepStrictEqual } from "node:util";
import type { RunState } from "../../core/state/run.ts";
import { controlOf } from "../../core/state/snapshot.ts";
import { exchangeCount } from "../../core/state/transcript.ts";
import { damaged, JournalError } from "../../journal/commit.ts";
import { Texts } from "../../journal/packing.ts";
import type { Clock } from "../../util/clock.ts";
import { giveWay } from "../../util/clock.ts";
import { unlessGone } from "../errors.ts";
import type { Verification } from "../io/export-file.ts";
import { confirmingDamage, JournalReader, LATEST_SNAPSHOT } from "../io/journal-reader.ts";
import { readPast } from "../io/load-past.ts";
import { listRows, load, NO_COMMITS } from "../io/load-row.ts";
import { checkedItems } from "../io/load-run.ts";
import type { StoreClient } from "../io/store-client.ts";
import { faultOf } from "../log.ts";

export async function verify(
  { store, clock }: { readonly store: StoreClient; readonly clock: Clock },
  id: string | undefined,
): Promise<Verification> {
  const problems: Verification["problems"][number][] = [];
  // What this process has read before says nothing of what the store has now.
  const texts = new Texts();
  let total = 0;
  for await (const row of id === undefined ? listRows(store, {}) : [(await load(store, id, NO_COMMITS)).row]) {
    try {
      if (await unlessGone(confirmingDamage(() => verifyRun(store.of(row.tenant), row.id, texts)))) total++;
    } catch (thrown) {
      if (!(thrown instanceof JournalError)) throw thrown;
      problems.push({ id: row.id, ...(row.tenant !== null && { tenant: row.tenant }), reason: faultOf(thrown) });
      total++;
    }
    await giveWay(clock);
  }
  return { ok: problems.length === 0, total, problems };
}

/** Folds the whole journal, and compares that with what its snapshot gives. One that cannot be used is no fault. */
async function verifyRun(store: StoreClient, id: string, texts: Texts): Promise<RunState> {
  const latest = await JournalReader.open(store, id, LATEST_SNAPSHOT, texts);
  const { began } = latest.chain;
  const reader = began ? (await JournalReader.open(store, id, 0, texts)).asOf(latest.stored) : latest;
  const whole = await reader.fold();
  checkedItems(latest.stored, whole);
  if (!began) return whole;

  const run = await latest.fold();
  const past = await readPast(store, id, began.past);
  const same =
    isSameJson([controlOf(run), exchangeCount(run)], [controlOf(whole), exchangeCount(whole)]) &&
    (!past || isSameJson(past.concat(run.transcript.past), whole.transcript.past));
  if (!same) throw damaged(began.seq, "its snapshot differs from what the entries add up to");
  return whole;
}

function isSameJson(a: unknown, b: unknown): boolean {
  return isDeepStrictEqual(JSON.parse(JSON.stringify(a)), JSON.parse(JSON.stringify(b)));
}
