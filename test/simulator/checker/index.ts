import type { Fact } from "../history.ts";
import { wholeAnswers } from "./answers.ts";
import { realApprovers } from "./approvers.ts";
import { boundedAttempts, carefulRetries } from "./attempts.ts";
import { exactBacktests, quietBacktests } from "./backtests.ts";
import { Books, type Rule, Violation } from "./books.ts";
import { oneHistory } from "./chains.ts";
import { chargedFirst } from "./charges.ts";
import { writesInTime } from "./deadlines.ts";
import { storedDecisions } from "./decisions.ts";
import {
  boundAnswers,
  harmlessSurvivors,
  noStrayWork,
  orderlyQueues,
  untenantedWrites,
  voidedRequests,
} from "./epilogues.ts";
import { freshEvidence } from "./evidence.ts";
import { FAN_OUT_RULES } from "./fan-out.ts";
import { noForgery } from "./forgery.ts";
import { FORK_RULES } from "./forks.ts";
import { freshGrants } from "./grants.ts";
import { checkedResults, jobsOnce, patientRetries } from "./jobs.ts";
import { stableKeys } from "./keys.ts";
import { keptLeases, newestWorkers } from "./leases.ts";
import { noAmountLeaks, noPermitLeaks, withinQuotas, withinThrottles } from "./limits.ts";
import { fewFatalLoads } from "./loads.ts";
import { messagesFirst } from "./messages.ts";
import { toldOfEnds } from "./notices.ts";
import { keptRequests } from "./older-code.ts";
import { messagesInOrder, messagesPrompted, writesInOrder } from "./order.ts";
import { ownPlans } from "./plans.ts";
import { informedPolicies, offeredTools } from "./policies.ts";
import { noIdling } from "./progress.ts";
import { readsNeedNobody } from "./reads.ts";
import { standingRejections } from "./rejections.ts";
import { replayedFirst } from "./replays.ts";
import { lostWrites } from "./restores.ts";
import { namedWaits } from "./rests.ts";
import { storedResults } from "./results.ts";
import { recordedRetries } from "./retries.ts";
import { configuredModels, fairShares, tenantsApart } from "./tenants.ts";
import { oneRunATick } from "./ticks.ts";
import { timelinesOf } from "./timelines.ts";
import { punctualTimers } from "./timers.ts";
import { usageAddsUp } from "./usage.ts";
import { writesOnce } from "./writes.ts";

const RULES = [
  ...[writesOnce, lostWrites, stableKeys, freshGrants, messagesFirst, standingRejections, freshEvidence, keptRequests],
  ...[
    ownPlans,
    oneHistory,
    noForgery,
    boundAnswers,
    untenantedWrites,
    orderlyQueues,
    noStrayWork,
    harmlessSurvivors,
    voidedRequests,
    storedDecisions,
    replayedFirst,
    chargedFirst,
    usageAddsUp,
    namedWaits,
    noIdling,
    writesInTime,
    toldOfEnds,
    fewFatalLoads,
    wholeAnswers,
    exactBacktests,
    readsNeedNobody,
    realApprovers,
    recordedRetries,
    storedResults,
    informedPolicies,
    offeredTools,
    keptLeases,
    newestWorkers,
    punctualTimers,
    boundedAttempts,
    carefulRetries,
    messagesPrompted,
    messagesInOrder,
    writesInOrder,
  ],
];

const TENANT_RULES = [
  withinQuotas,
  withinThrottles,
  noAmountLeaks,
  noPermitLeaks,
  tenantsApart,
  configuredModels,
  fairShares,
];

/** `facts` is how much of the history leads up to it. */
export type Failure = { readonly rule: string; readonly message: string; readonly facts: number };

/** The first point at which a history breaks a promise. */
export function check(history: readonly Fact[]): Failure | undefined {
  return inEachTimeline(history, (timeline) => checkTimeline(history, timeline));
}

function inEachTimeline(history: readonly Fact[], judge: (timeline: readonly number[]) => Failure | undefined) {
  for (const timeline of timelinesOf(history)) {
    const failure = judge(timeline);
    if (failure) return failure;
  }
  return undefined;
}

/** The same for a story of several tenants, whose outside world keeps other books. */
export function checkTenants(history: readonly Fact[]): Failure | undefined {
  return checkFacts(history, [...TENANT_RULES, keptLeases, quietBacktests]);
}

export function checkFanOut(history: readonly Fact[]): Failure | undefined {
  return checkFacts(history, [...FAN_OUT_RULES, keptLeases, quietBacktests]);
}

export function checkForks(history: readonly Fact[]): Failure | undefined {
  return inEachTimeline(history, (timeline) =>
    checkFacts(history, [...FORK_RULES, keptLeases, quietBacktests], timeline),
  );
}

export function checkSchedules(history: readonly Fact[]): Failure | undefined {
  return checkFacts(history, [oneRunATick]);
}

function checkFacts(
  history: readonly Fact[],
  makers: readonly (() => Rule)[],
  timeline: Iterable<number> = history.keys(),
): Failure | undefined {
  const rules = makers.map((make) => make());
  for (const at of timeline) {
    const fact = history[at] as Fact;
    if (fact.kind === "note") continue;
    for (const rule of rules) {
      try {
        rule.fact?.(fact);
      } catch (thrown) {
        if (!(thrown instanceof Violation)) throw thrown;
        return { rule: rule.name, message: thrown.message, facts: at + 1 };
      }
    }
  }
  return undefined;
}

/** The same for a story of deferred calls. */
export function checkJobs(history: readonly Fact[]): Failure | undefined {
  const makers = [jobsOnce, checkedResults, patientRetries, keptLeases, quietBacktests];
  return inEachTimeline(history, (timeline) => checkTimeline(history, timeline, makers));
}

function checkTimeline(history: readonly Fact[], timeline: readonly number[], makers = RULES): Failure | undefined {
  const books = new Books();
  const rules = makers.map((make) => make(books));
  let rule = rules[0];
  for (const at of timeline) {
    const fact = history[at] as Fact;
    if (fact.kind === "note") continue;
    try {
      books.take(fact);
      for (rule of rules) rule.fact?.(fact);
      if (fact.kind !== "commit") continue;
      const book = books.of(fact.run);
      for (const entry of fact.commit.entries) {
        for (rule of rules) rule.entry?.(entry, book, fact);
        rule = rules[0];
        books.enter(entry, book, fact.by);
      }
    } catch (thrown) {
      if (!(thrown instanceof Violation)) throw thrown;
      return { rule: rule.name, message: thrown.message, facts: at + 1 };
    }
  }
  return undefined;
}
