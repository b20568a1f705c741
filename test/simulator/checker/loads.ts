import { must, type Rule } from "./books.ts";

const MOST_DEATHS = 7;

/** A run that kills whoever loads it is soon left alone. */
export function fewFatalLoads(): Rule {
  const deaths = new Map<string, number>();
  return {
    name: "Progress",
    fact(fact) {
      // A dead worker's last release may still land. It shows that the run was loaded, so the count starts again.
      if (fact.kind === "released" && fact.status === "waiting" && fact.byDead) deaths.delete(fact.run);
      if (fact.kind !== "fatal load") return;
      const count = (deaths.get(fact.run) ?? 0) + 1;
      must(count <= MOST_DEATHS, () => `loading ${fact.run} killed ${count} workers`);
      deaths.set(fact.run, count);
    },
  };
}
