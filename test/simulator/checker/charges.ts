import type { Usage } from "../../../src/index.ts";
import { TURNED_AWAY } from "../provider.ts";
import { TIGHT_TOOL_CALLS } from "../releases.ts";
import { type Book, type Books, type FactOf, must, type Rule } from "./books.ts";

type Account = {
  /** The totals that the stored commits state. */
  readonly stated: Record<string, number>;
  /** What the outside world has seen done. */
  readonly done: Record<string, number>;
  /** Stage runs that stored entries have paid for. */
  readonly fuel: Record<string, number>;
  budget: Usage;
  /** An operator has set its figures, which no deploy changes. */
  extended?: true;
  /** The tokens that are reserved for a model call without an answer. */
  reserved: number;
  reservedUsd: number;
  readonly children: Book[];
};

const CAPPED = {
  request: ["turns", "modelCalls", "resultBytes", "totalBytes"],
  intent: ["toolCalls", "argumentBytes", "resultBytes", "totalBytes"],
  reservation: ["fuel"],
} as const;

/** Dollars are rounded, and summed in floating point. */
const ROUNDING = 1e-7;

/** P6. At every moment the stored charges cover all the work that has begun. They never shrink or pass the budget. */
export function chargedFirst(books: Books): Rule {
  const accounts = new Map<Book, Account>();

  function accountOf(book: Book) {
    const opening = {
      stated: {},
      done: {},
      fuel: {},
      budget: book.started.budget,
      reserved: 0,
      reservedUsd: 0,
      children: [],
    };
    if (!accounts.has(book)) accounts.set(book, opening);
    return accounts.get(book) as Account;
  }

  function spend(book: Book, what: string, amount: number, paid: (account: Account) => number | undefined) {
    const account = accountOf(book);
    const [done, charged] = [(account.done[what] ?? 0) + amount, paid(account) ?? 0];
    account.done[what] = done;
    must(
      done <= charged + ROUNDING,
      () => `${book.started.id} has used ${done} of ${what}, and is charged for ${charged}`,
    );
  }

  function committed({ run, commit }: FactOf<"commit">) {
    const { stated } = accountOf(books.of(run));
    for (const [key, total] of Object.entries(commit.usage)) {
      must(total >= (stated[key] ?? 0), () => `the ${key} charge of ${run} fell from ${stated[key]} to ${total}`);
      stated[key] = total;
    }
  }

  function ended({ run, view }: FactOf<"final">) {
    if (!view.readable && view.status === "cancelled") return;
    const { done, children } = accountOf(books.of(run));
    for (const key of ["modelCalls", "toolCalls", "tokens", "usd"] as const) {
      const total = children.reduce((sum, child) => sum + (accountOf(child).done[key] ?? 0), done[key] ?? 0);
      must(
        total <= (view.usage[key] ?? 0) + ROUNDING,
        () => `${run} and its children used ${total} ${key}, and it shows fewer`,
      );
    }
  }

  return {
    name: "P6",
    fact(fact) {
      if (fact.kind === "commit") committed(fact);
      if (fact.kind === "final") ended(fact);
      if (fact.kind === "dispatch") {
        spend(books.of(fact.run), "toolCalls", 1, ({ stated }) => stated.toolCalls);
        spend(
          books.of(fact.run),
          "argumentBytes",
          JSON.stringify(fact.input).length,
          ({ stated }) => stated.argumentBytes,
        );
      }
      if (fact.kind === "stage") {
        spend(books.ofTask(fact.task), fact.stage, 1, ({ fuel }) => fuel[fact.stage]);
        spend(books.ofTask(fact.task), "fuel", 1, ({ stated }) => stated.fuel);
      }
      if (fact.kind !== "model") return;
      spend(books.ofTask(fact.task), "modelCalls", 1, ({ stated }) => stated.modelCalls);
      spend(books.ofTask(fact.task), "tokens", fact.tokens, ({ stated, reserved }) => (stated.tokens ?? 0) + reserved);
      spend(books.ofTask(fact.task), "usd", fact.usd, ({ stated, reservedUsd }) => (stated.usd ?? 0) + reservedUsd);
    },
    entry(entry, book, { run, commit, by }) {
      const account = accountOf(book);
      const { stated, fuel } = account;
      if (entry.kind === "started" && entry.parent) accountOf(books.of(entry.parent.id)).children.push(book);
      if (entry.kind === "extended") account.extended = true;
      if (entry.kind === "extended" || entry.kind === "decision" || entry.kind === "handoff") {
        account.budget = { ...account.budget, ...entry.budget };
      }
      if (entry.kind === "proposal" || entry.kind === "summary" || entry.kind === "unanswered")
        account.reserved = account.reservedUsd = 0;
      if (entry.kind === "unanswered" && entry.reason.message.includes(TURNED_AWAY))
        must(entry.tokens === 0, () => `${run} was charged for a call that the provider turned away`);
      if (entry.kind === "request") [account.reserved, account.reservedUsd] = [entry.tokens, entry.usd ?? 0];
      if (entry.kind === "observed" && entry.output !== undefined && !entry.childUsage)
        spend(book, "resultBytes", JSON.stringify(entry.output).length, () => stated.resultBytes);
      if (entry.kind === "reservation") {
        for (const [stage, runs] of Object.entries(entry.stages)) fuel[stage] = (fuel[stage] ?? 0) + runs;
      }
      const within = (key: keyof Usage, more = 0) =>
        must(
          (stated[key] ?? 0) + more <= account.budget[key] + ROUNDING,
          () => `${run} began work past its ${key} budget`,
        );
      // The stated totals are the commit's, so they are this entry's only if no child's charge follows it.
      if (commit.entries.some((other) => other.kind === "observed" && other.childUsage)) return;
      for (const key of CAPPED[entry.kind as keyof typeof CAPPED] ?? []) within(key);
      if (entry.kind === "intent" && by.release?.budget === "tight" && !book.started.parent && !account.extended) {
        must((stated.toolCalls ?? 0) <= TIGHT_TOOL_CALLS, () => `${run} began a call past today's budget`);
      }
      if (entry.kind === "request") within("tokens", entry.tokens);
      if (entry.kind === "request" && entry.usd) within("usd", entry.usd);
      if (entry.kind === "intent" && entry.child)
        for (const [key, share] of Object.entries(entry.child.budget)) if (share > 0) within(key as keyof Usage, share);
    },
  };
}
