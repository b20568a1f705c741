import { SETTLE_MS } from "../outside.ts";
import { START } from "../world.ts";
import { type Book, type Books, type Call, callOf, must, type Of, type Rule } from "./books.ts";

const [TOOL_ATTEMPTS, MODEL_ATTEMPTS, HOLDS, DEATHS] = [3, 5, 3, 7];

type Streaks = {
  /** The latest model call went to the last model that the agent has. */
  lastResort: boolean;
  failures: number;
  deaths: number;
  /** The turns in a row whose writes were held for a message. */
  held: number[];
};

/** What keeps failing is tried a bounded number of times: a tool, the model, a held write, a call that kills its worker. */
export function boundedAttempts(books: Books): Rule {
  const tries = new Map<Call, number>();
  const runs = new Map<Book, Streaks>();
  const setAside = new Set<string>();

  function streaksOf(book: Book) {
    if (!runs.has(book)) runs.set(book, { lastResort: false, failures: 0, deaths: 0, held: [] });
    return runs.get(book) as Streaks;
  }

  return {
    name: "Attempts",
    fact(fact) {
      // A run that is set aside unread has no `blocked` entry. A person who resumes it starts the count again.
      if (fact.kind === "released" && fact.code === "RECOVERY_LOOP") setAside.add(fact.run);
      if (fact.kind === "claim" && fact.explicit && setAside.delete(fact.run)) streaksOf(books.of(fact.run)).deaths = 0;
      if (fact.kind !== "fatal call") return;
      const deaths = ++streaksOf(books.ofTask(fact.task)).deaths;
      must(deaths <= DEATHS, () => `the model calls of ${fact.task} killed ${deaths} workers in a row`);
    },
    entry(entry, book, { run, by }) {
      const streaks = streaksOf(book);
      if (entry.kind === "absent" && entry.source === "operator") tries.delete(callOf(book, entry));
      if (entry.kind === "intent") {
        const call = callOf(book, entry);
        const times = (tries.get(call) ?? 0) + 1;
        must(times <= TOOL_ATTEMPTS, () => `${call.op} was tried ${times} times`);
        tries.set(call, times);
      }
      if (entry.kind === "request") {
        must(streaks.failures < MODEL_ATTEMPTS, () => `${run} went on after ${streaks.failures} failed model calls`);
        streaks.lastResort = by.release?.model === "small" || entry.fallback !== undefined;
      }
      if (entry.kind === "unanswered" && entry.reason.code === "MODEL_UNAVAILABLE" && streaks.lastResort)
        streaks.failures++;
      if (["proposal", "summary", "blocked", "decision"].includes(entry.kind)) streaks.failures = 0;
      if (!["reservation", "request", "unanswered"].includes(entry.kind)) streaks.deaths = 0;

      const sleeps = entry.kind === "paused" || (entry.kind === "transition" && entry.next === "suspend");
      if (entry.kind === "intent" || sleeps) streaks.held = [];
      if (entry.kind !== "held" || entry.cause !== "message" || streaks.held.includes(book.turns)) return;
      streaks.held = streaks.held.includes(book.turns - 1) ? [...streaks.held, book.turns] : [book.turns];
      must(
        streaks.held.length <= HOLDS,
        () => `the writes of ${run} were held in ${streaks.held.length} turns in a row`,
      );
    },
  };
}

/**
 * P1. After a crash the ledger is asked before a retry, and its "no" counts only if it was asked once the attempt could no
 * longer land. A success that came late stops its run until a person has seen it.
 */
export function carefulRetries(): Rule {
  /** The epoch of each call's latest Intent, and when each process last asked about each key. */
  const [epochs, asked] = [new Map<Call, number>(), new Map<string, number>()];
  const unseen = new Map<Book, number>();
  return {
    name: "P1",
    fact(fact) {
      if (fact.kind === "ledger asked") asked.set(`${fact.by.name} ${fact.key}`, fact.time);
    },
    entry(entry, book, { run, by, epoch }) {
      const late = unseen.get(book) ?? 0;
      if (entry.kind === "lateWrite") unseen.set(book, late + 1);
      if (entry.kind === "acknowledged") unseen.set(book, late - 1);
      if (entry.kind === "absent" && entry.source === "ledger") {
        const { op, intents } = callOf(book, entry);
        const { idempotencyKey, deadline } = intents.at(-1) as Of<"intent">;
        const earlyMs = deadline + SETTLE_MS - START - (asked.get(`${by.name} ${idempotencyKey}`) ?? -Infinity);
        must(earlyMs <= 0, () => `${op} was given up on a "no" that was asked for ${earlyMs} ms too early`);
      }
      if (entry.kind !== "intent" && entry.kind !== "request") return;
      must(late <= 0, () => `${run} went on, and nobody had seen its late write`);
      if (entry.kind !== "intent") return;
      const call = callOf(book, entry);
      const recovers = call.doubted && call.tool === "charge" && epochs.get(call) !== epoch;
      const askedAt = asked.get(`${by.name} ${entry.idempotencyKey}`) ?? -1;
      must(
        !recovers || askedAt >= book.claimedAt,
        () => `${call.op} was retried after a crash, and its ledger not asked`,
      );
      epochs.set(call, epoch);
    },
  };
}
