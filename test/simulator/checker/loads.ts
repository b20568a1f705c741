import { must, type Rule } from "./books.ts";

const MOST_DEATHS = 7;

/** A run that kills whoever loads it is soon left alone. */
export function fewFatalLoads(): Rule {
  let deaths = 0;
  return {
    name: "Progress",
    fact(fact) {
      if (fact.kind === "fatal load")
        must(++deaths <= MOST_DEATHS, () => `loading ${fact.run} killed ${deaths} workers`);
    },
  };
}
