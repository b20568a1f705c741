import { isDeepStrictEqual } from "node:util";
import { START } from "../world.ts";
import { type Book, callOf, must, opOf, type Rule } from "./books.ts";

type Evidence = {
  /** The latest result of each audit, by `op`. */
  readonly results: Map<string | undefined, unknown>;
  /** When the open turn was proposed, or its evidence was last rerun. */
  checkedAt: number;
  /** A rerun in the open turn gave another result. */
  changed: boolean;
  /** The audits that have not been rerun since a change of model or base. */
  stale: unknown[];
};

/** P2. A write that has waited long goes only once the evidence has been read again, and found the same. A new model or base gets fresh evidence too. */
export function freshEvidence(): Rule {
  const runs = new Map<Book, Evidence>();
  return {
    name: "P2",
    entry(entry, book, { time }) {
      const evidence = runs.get(book) ?? { results: new Map(), checkedAt: 0, changed: false, stale: [] };
      runs.set(book, evidence);
      const changes = entry.kind === "decision" && !entry.refused ? entry.changes : [];
      if (changes.some(({ field }) => field === "model" || field === "base"))
        evidence.stale = [...evidence.results.keys()];
      if (entry.kind === "recheck")
        evidence.stale = evidence.stale.filter((op) => entry.calls.every(({ input }) => opOf(input) !== op));
      if (entry.kind === "request" && entry.summarize === undefined)
        must(
          evidence.stale.length === 0,
          () => `the model planned on ${evidence.stale}, from before a change of model or base`,
        );
      if (entry.kind === "proposal" || entry.kind === "chosen") evidence.changed = false;
      if (entry.kind === "proposal" || entry.kind === "chosen" || entry.kind === "recheck")
        evidence.checkedAt = START + time;
      if (entry.kind !== "intent" && entry.kind !== "observed") return;
      const { op, tool, recheck, doubted } = callOf(book, entry);
      if (entry.kind === "observed") {
        if (tool !== "audit" || entry.failure) return;
        const result = entry.error ?? entry.output;
        evidence.changed ||= recheck === "before a write" && !isDeepStrictEqual(result, evidence.results.get(op));
        evidence.results.set(op, result);
        return;
      }
      if (recheck) evidence.checkedAt = START + time;
      // A retry finishes what may already have happened.
      if (entry.effect === "read" || doubted || evidence.results.size === 0) return;
      const ageMs = entry.now - evidence.checkedAt;
      must(ageMs <= book.started.limits.evidenceMs, () => `${op} was granted on evidence that was ${ageMs} ms old`);
      must(!evidence.changed, () => `${op} was granted after its evidence had changed`);
    },
  };
}
