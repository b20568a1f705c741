import { REASONING } from "../provider.ts";
import { WRITES } from "../releases.ts";
import { type Book, type Books, callOf, must, plannerOf, type Rule, wasUnreadable } from "./books.ts";

/** P3. A call runs only under the model and effort that planned it, and a write only on the base that it rests on. */
export function ownPlans(books: Books): Rule {
  /** The base that each run's plan rests on, which only the run's own writes may move. */
  const plannedOn = new Map<Book, string | null>();
  const recorded = new Map<Book, string | null>();
  /** The base that each process last read for each run, until a write uses it. */
  const read = new Map<string, string>();
  const hadOutage = new Set<Book>();
  /** How many turns each run has reduced. A pipeline's code chooses the next one when that is odd. */
  const reduced = new Map<Book, number>();
  const baseMoved = new Set<Book>();

  return {
    name: "P3",
    fact(fact) {
      const stored = fact.kind === "commit" ? fact.text : fact.kind === "post" ? fact.item : "";
      must(!stored.includes(REASONING), () => "hidden reasoning was stored");
      if (fact.kind === "base") read.set(`${fact.by.name} ${fact.run}`, fact.base);
    },
    entry(entry, book, { by }) {
      if (entry.kind === "base" || (entry.kind === "decision" && entry.base !== undefined && !entry.refused)) {
        recorded.set(book, entry.base ?? null);
      }
      if (entry.kind === "base" || entry.kind === "proposal" || entry.kind === "chosen")
        plannedOn.set(book, recorded.get(book) ?? null);
      if (entry.kind === "unanswered" && entry.reason.code === "MODEL_UNAVAILABLE") hadOutage.add(book);
      if (entry.kind === "request" && entry.fallback)
        must(hadOutage.has(book), () => `${book.started.id} called a fallback, though its model was available`);
      if (entry.kind === "refused" && entry.error.includes("another model"))
        must(callOf(book, entry).planner !== "code", () => "a change of model dropped a call that no model planned");
      // A reply that is sent back for correction never reaches `reduce`, and so leaves no state.
      const changesState = "state" in entry || "patch" in entry;
      if (entry.kind === "transition" && entry.stage === "reduce" && changesState)
        reduced.set(book, (reduced.get(book) ?? 0) + 1);
      if (entry.kind === "decision" && entry.required.includes("REVALIDATE_BASE")) baseMoved.add(book);
      if (entry.kind === "recheck" && book.stands !== "calling" && !baseMoved.delete(book)) {
        const codesTurn = by.release?.pipeline && !book.started.parent && (reduced.get(book) ?? 0) % 2 === 1;
        must(!codesTurn, () => `evidence that was rerun for a new model took a turn from ${book.started.id}'s code`);
      }
      if (entry.kind !== "intent") return;
      const { op, tool, recheck, planner } = callOf(book, entry);
      const runner = plannerOf(by);
      must(
        recheck || planner === "code" || planner === runner,
        () => `${op} was planned by ${planner}, and granted under ${runner}`,
      );
      const parent = books.of(book.family);
      if (!WRITES.includes(tool) || wasUnreadable(parent, book) || (parent.deleted && parent !== book)) return;
      // A child has no base of its own, and reads its parent's.
      const base = by.release?.baseless ? null : read.get(`${by.name} ${book.family}`);
      read.delete(`${by.name} ${book.family}`);
      must(base === plannedOn.get(book), () => `${op} was planned on ${plannedOn.get(book)}, and granted on ${base}`);
    },
  };
}
