import { must, type Rule } from "./books.ts";

const hasEnded = (status: string) => ["completed", "failed", "cancelled"].includes(status);

/** Each top run's end is told, and so is each block that lasts. Nothing else is. */
export function toldOfEnds(): Rule {
  const told = new Set<string>();
  /** Their views show damage that no worker may have met. */
  const damaged = new Set<string>();
  return {
    name: "Notices",
    fact(fact) {
      if (fact.kind === "damage") damaged.add(fact.run);
      if (fact.kind === "onEnded" || fact.kind === "onBlocked") {
        const fits = fact.kind === "onEnded" ? hasEnded(fact.status) : fact.status === "blocked";
        must(fits, () => `${fact.kind} was told of ${fact.run}, which is ${fact.status}`);
        told.add(`${fact.run} ${fact.kind === "onEnded" ? fact.status : fact.code}`);
      }
      if (fact.kind === "block came back")
        must(fact.told.at(-1) === fact.code, () => `nobody was told that a run is blocked with ${fact.code} again`);
      if (fact.kind === "rest" && fact.view.status === "blocked" && !fact.due && !damaged.has(fact.run))
        must(told.has(`${fact.run} ${fact.view.reason?.code}`), () => `nobody was told that ${fact.run} is blocked`);
      if (fact.kind === "final" && hasEnded(fact.view.status)) {
        const isTop = fact.view.parent === undefined;
        must(told.has(`${fact.run} ${fact.view.status}`) === isTop, () =>
          isTop ? `nobody was told that ${fact.run} has ended` : `onEnded was told of the child ${fact.run}`,
        );
      }
    },
  };
}
