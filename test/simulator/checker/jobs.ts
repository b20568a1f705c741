// The rules for a story whose tools defer their results, or throw RetryLater.
import { JOB_WRITES, RETRIES_LATER } from "../jobs/terms.ts";
import { SETTLE_MS } from "../outside.ts";
import { START } from "../world.ts";
import { type Books, type Call, callOf, type FactOf, must, type Rule } from "./books.ts";
import { CLAIMS_TO_SET_ASIDE } from "./writes.ts";

/** P1. A job is done once, no run forgets one that may still be done, and a success that comes late is shown. */
export function jobsOnce(books: Books): Rule {
  const done: FactOf<"job done">[] = [];
  const reports: FactOf<"success reported">[] = [];
  const deferredUntil = new Map<Call, number>();
  const sentUnder = ({ run, key }: { run: string; key: string }) =>
    books.of(run).calls.filter(({ intents }) => intents[0]?.idempotencyKey === key);

  /** The jobs that were submitted in this history. A restore leaves others, of which no run can know. */
  const submitted = new Set<string>();
  const isKnown = ({ op, n }: { op: string; n: number }) => submitted.has(`${op} ${n}`);

  /** The ledger is asked about one key. If the lost history saw that one fail, it sent the job under a later one. */
  function followsLostFailure(one: FactOf<"job done">, other: FactOf<"job done">) {
    const [lost, again] = isKnown(one) ? [other, one] : [one, other];
    return !isKnown(lost) && Number(lost.key.split("-")[1]) > Number(again.key.split("-")[1]);
  }

  /** The runs that are held, and how many of each run's holders have been lost since one left it at rest. */
  const [held, deaths] = [new Set<string>(), new Map<string, number>()];
  const [cancels, cancelledUnread] = [new Set<string>(), new Set<string>()];

  /** A run that was set aside and cancelled can record nothing more. The history must bear out both. */
  function released({ run, status, code }: FactOf<"released">) {
    const setAside = code === "RECOVERY_LOOP" && (deaths.get(run) ?? 0) >= CLAIMS_TO_SET_ASIDE;
    if (setAside && status === "cancelled" && cancels.has(run)) cancelledUnread.add(run);
    if (status === "uncertain" || status === "suspended") deaths.delete(run);
    held.delete(run);
  }

  function over() {
    for (const job of done.filter((each) => !each.revived && isKnown(each) && !cancelledUnread.has(each.run))) {
      const known = sentUnder(job).some(({ happened }) => happened);
      must(known, () => `${job.op} happened, and ${job.run} ended without recording it`);
    }
    for (const report of reports.filter(({ run, code }) => code !== "RUN_ENDED" && !cancelledUnread.has(run))) {
      const calls = sentUnder(report);
      const shown = calls.some(({ late }) => late);
      must(shown || calls.some(({ happened }) => happened), () => `the success of ${report.op} was dropped`);
      const other = reports.some(({ op, n, code }) => op === report.op && n !== report.n && code !== "RUN_ENDED");
      must(shown || !other, () => `nobody was shown that ${report.op} happened twice`);
    }
  }

  return {
    name: "P1",
    fact(fact) {
      if (fact.kind === "jobs over") over();
      if (fact.kind === "claim" && held.has(fact.run)) deaths.set(fact.run, (deaths.get(fact.run) ?? 0) + 1);
      if (fact.kind === "claim") held.add(fact.run);
      if (fact.kind === "released") released(fact);
      if (fact.kind === "post" && JSON.parse(fact.item).kind === "cancel") cancels.add(fact.run);
      if (fact.kind === "submitted" && fact.busyMs === undefined) submitted.add(`${fact.op} ${fact.n}`);
      if (fact.kind === "success reported" && !isKnown(fact)) return;
      if (fact.kind === "success reported")
        must(fact.onRecord !== false, () => `${fact.op} went through after its run's end, and is not on record`);
      if (fact.kind === "success reported" && JOB_WRITES.includes(fact.tool)) reports.push(fact);
      if (fact.kind !== "job done" || !JOB_WRITES.includes(fact.tool)) return;
      // A bank that takes back its own "failed" is beyond any runtime, which can only show it.
      const again =
        !fact.revived &&
        done.some((each) => each.order === fact.order && !each.revived && !followsLostFailure(each, fact));
      must(!again, () => `done again unasked: ${fact.order}`);
      done.push(fact);
    },
    entry(entry, book, { time }) {
      if (!("call" in entry)) return;
      const call = callOf(book, entry);
      if (entry.kind === "deferred") deferredUntil.set(call, entry.until);
      if (entry.kind === "absent") {
        const early = START + time < (deferredUntil.get(call) ?? 0) + SETTLE_MS;
        must(!early, () => `${call.op} was found not to have happened, while its result could still come`);
      }
      if (entry.kind === "observed" && entry.output !== undefined && JOB_WRITES.includes(call.tool)) {
        const real = done.some(({ key }) => key === call.intents[0]?.idempotencyKey);
        must(real, () => `${call.op} is recorded as done, and never happened`);
      }
    },
  };
}

/** A result that comes by webhook is stored as the tool's schema reads it. */
export function checkedResults(): Rule {
  return {
    name: "Results",
    entry(entry, { started }) {
      if (entry.kind !== "observed" || entry.output === undefined) return;
      const stored = JSON.stringify(entry.output);
      must(/^{"job":\d+}$/.test(stored), () => `${started.id} stored a result unchecked: ${stored}`);
    },
  };
}

/** A call that was told to come back does so no sooner, under its key and a new grant, and only so often. */
export function patientRetries(): Rule {
  const submitted: FactOf<"submitted">[] = [];
  const turnedAway = new Map<Call, { times: number; until: number }>();
  return {
    name: "Retries",
    fact(fact) {
      if (fact.kind !== "submitted") return;
      for (const { key, grant } of submitted.filter(({ op }) => op === fact.op))
        must(key === fact.key && grant !== fact.grant, () => `${fact.op} went again with a new key or an old grant`);
      submitted.push(fact);
    },
    entry(entry, book, { time }) {
      if (entry.kind !== "unsent" && entry.kind !== "intent") return;
      const call = callOf(book, entry);
      const { times = 0, until = 0 } = turnedAway.get(call) ?? {};
      if (entry.kind === "intent") {
        must(time >= until, () => `${call.op} went again sooner than its tool had asked`);
        must(times <= RETRIES_LATER, () => `${call.op} went again after ${times} times of RetryLater`);
      } else if (entry.retryAt !== undefined) {
        const asked = submitted.find(({ grant }) => grant === call.intents.at(-1)?.grant);
        must(asked?.busyMs !== undefined, () => `${call.op} is put off, and its tool did not ask for that`);
        turnedAway.set(call, { times: times + 1, until: asked.time + asked.busyMs });
      }
    },
  };
}
