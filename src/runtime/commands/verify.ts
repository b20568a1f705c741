import { isDeepStrictEqual } from "node:util";
import type { RunState } from "../../core/state/run.ts";
import { controlOf } from "../../core/state/snapshot.ts";
import { exchangeCount, promptStart } from "../../core/state/transcript.ts";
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

/**
 * Folds the whole journal, and compares that with what its snapshots give: the latest to a view, and an older one to a
 * wake. One that is missing or torn is no fault.
 */
async function verifyRun(store: StoreClient, id: string, texts: Texts): Promise<RunState> {
  const latest = await JournalReader.open(store, id, LATEST_SNAPSHOT, texts);
  const { began } = latest.chain;
  const from = async (seq: number): Promise<JournalReader> =>
    (await JournalReader.open(store, id, seq, texts)).asOf(latest.stored);
  const whole = await (began ? await from(0) : latest).fold(promptStart);
  checkedItems(latest.stored, whole);
  if (latest.forged) throw latest.forged;
  if (!began) return whole;

  const wake = began.wakeFrom < began.seq ? await from(began.wakeFrom) : latest;
  if (wake.forged) throw wake.forged;
  for (const reader of new Set([latest, wake])) {
    const snapshot = reader.chain.began;
    if (!snapshot) continue;
    const run = await reader.fold(promptStart);
    const { past, pastFrom } = run.transcript;
    const start = (await readPast(store, id, snapshot.past)) ?? whole.transcript.past.slice(0, pastFrom);
    // A wake also needs the prompt and the stages to replay, unless the run has ended.
    const known = ({ transcript, segment }: RunState): unknown[] =>
      reader === wake && !whole.ending ? [segment.steps, transcript.exchanges] : [];
    const same = isSameJson(
      [controlOf(run), exchangeCount(run), pastFrom + past.length, start.concat(past), known(run)],
      [controlOf(whole), exchangeCount(whole), whole.transcript.past.length, whole.transcript.past, known(whole)],
    );
    if (!same) throw damaged(snapshot.seq, "its snapshot differs from what the entries add up to");
  }
  return whole;
}

function isSameJson(a: unknown, b: unknown): boolean {
  return isDeepStrictEqual(JSON.parse(JSON.stringify(a)), JSON.parse(JSON.stringify(b)));
}
