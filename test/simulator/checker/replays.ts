import { drifts, type Release, readsPay, versionOf } from "../releases.ts";
import { type Book, type Books, must, type Rule } from "./books.ts";

/** P5. Code with the run's own version repeats the latest stages before it goes on, whatever else has changed, and stops if they differ. */
export function replayedFirst(books: Books): Rule {
  /** The agent's stages since the last suspension, summary or decision, and those that the holder has yet to repeat. */
  const [recent, due] = [new Map<Book, string[]>(), new Map<Book, string[]>()];

  /** Whether the code drifted, for each of those stages that was a `reduce`, and for each `reduce` that the run has had. */
  const [lately, ever] = [new Map<Book, Set<boolean>>(), new Map<Book, Set<boolean>>()];
  const forget = (book: Book) => [recent, lately].map((each) => each.delete(book));
  return {
    name: "P5",
    fact(fact) {
      if (fact.kind === "claim" && fact.by.release) {
        const book = books.of(fact.run);
        const { version, tools } = book.revision;
        const { release } = fact.by;
        // A turn whose payments cannot be given today's shape cannot be shown to today's `reduce`.
        const shown = (stage: string) => stage !== "reduce" || readsPay(release, tools.pay?.version ?? 0);
        due.set(book, version === versionOf(release.state) ? (recent.get(book) ?? []).filter(shown) : []);
      }
      if (fact.kind !== "stage") return;
      const left = due.get(books.ofTask(fact.task)) ?? [];
      if (left.includes(fact.stage)) left.splice(left.indexOf(fact.stage), 1);
    },
    entry(entry, book, { run, by }) {
      if (book.started.agent !== "desk") return;
      const release = by.release as Release;
      if (entry.kind === "blocked" && entry.reason.code === "REPLAY_DIVERGED")
        must(
          ever.get(book)?.has(!drifts(release)),
          () => `${run} is said to diverge, under the stages that it has always had`,
        );
      const decided = entry.kind === "decision" && !entry.refused;
      if (decided || ["request", "intent", "transition"].includes(entry.kind)) {
        const [stage] = due.get(book) ?? [];
        must(!stage, () => `${run} went on before ${stage} was replayed`);
        const replays =
          book.revision.version === versionOf(release.state) &&
          readsPay(release, book.revision.tools.pay?.version ?? 0);
        must(
          !replays || !lately.get(book)?.has(!drifts(release)),
          () => `${run} went on under a reduce that gives other states`,
        );
      }
      if (
        entry.kind === "paused" ||
        entry.kind === "summary" ||
        (decided && entry.decision !== "RESUME_PENDING_INTENT")
      )
        forget(book);
      if (entry.kind !== "transition") return;
      const own = entry.stage !== "receive" || release.messages === "with receive";
      if (entry.stage === "reduce" && entry.note === undefined)
        for (const each of [lately, ever]) each.set(book, (each.get(book) ?? new Set()).add(drifts(release)));
      if (entry.next !== "continue") forget(book);
      else if (own && entry.note === undefined) recent.set(book, [...(recent.get(book) ?? []), entry.stage]);
    },
  };
}
