import { type Book, type Books, type Call, callOf, must, type Rule } from "./books.ts";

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

  function streaksOf(book: Book) {
    if (!runs.has(book)) runs.set(book, { lastResort: false, failures: 0, deaths: 0, held: [] });
    return runs.get(book) as Streaks;
  }

  return {
    name: "Attempts",
    fact(fact) {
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
