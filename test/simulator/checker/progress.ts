import { isDeepStrictEqual } from "node:util";
import { type Book, must, type Rule } from "./books.ts";

/** A run whose turns only fail, or repeat the one before, stops at its limit, until a person or a suspension starts the count again. */
export function noIdling(): Rule {
  const failed = new Map<Book, number>();
  /** The results of each run's open turn, and all that its last turn did. */
  const [results, last] = [new Map<Book, unknown[]>(), new Map<Book, unknown>()];
  return {
    name: "Progress",
    entry(entry, book, { run }) {
      const turns = failed.get(book) ?? 0;
      if (entry.kind === "request" || entry.kind === "chosen") {
        must(
          turns < book.started.limits.turnsWithoutProgress,
          () => `${run} went on after ${turns} turns that got nowhere`,
        );
      }
      if (entry.kind === "paused" || (entry.kind === "blocked" && entry.reason.code === "NO_PROGRESS"))
        failed.delete(book);
      if (entry.kind === "proposal" || entry.kind === "chosen" || entry.kind === "recheck") results.set(book, []);
      if (entry.kind === "observed") results.get(book)?.push([entry.call, entry.output]);
      if (entry.kind === "paused" || entry.kind === "decision") last.delete(book);
      if (entry.kind !== "transition") return;
      const calls = book.turn.filter(({ recheck }) => recheck !== "before a write");
      const onlyFailed = entry.stage === "reduce" && calls.length > 0 && calls.every(({ told }) => told === "error");
      const read =
        calls.length > 0 && calls.every(({ tool, told, recheck }) => tool === "lookup" && told === "ok" && !recheck);
      const plain =
        read && entry.stage === "reduce" && entry.next === "continue" && !("state" in entry || "patch" in entry);
      const turn = plain && [calls.map(({ op }) => op), results.get(book)];
      const repeats = turn && isDeepStrictEqual(turn, last.get(book));
      last.set(book, turn);
      failed.set(book, (onlyFailed || repeats) && entry.next === "continue" ? turns + 1 : 0);
    },
  };
}
