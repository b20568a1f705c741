import { must, type Rule } from "./books.ts";

/** With keys, what a holder of the database writes is refused as damage, and no change of keys harms an honest run. */
export function noForgery(): Rule {
  return {
    name: "Forgery",
    fact(fact) {
      if (fact.kind !== "sealed run") return;
      const { how, code, paid } = fact;
      if (how === undefined) must(paid && code === undefined, () => `an honest run did not come through: ${code}`);
      else must(code === "JOURNAL_DAMAGED" && !paid, () => `a forgery went unnoticed: ${how}`);
    },
  };
}
