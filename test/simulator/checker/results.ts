import { type Books, must, opOf, type Rule } from "./books.ts";

/** A result is stored before a user's stage sees it, and meets the inbox before the model does. */
export function storedResults(books: Books): Rule {
  return {
    name: "Results",
    fact(fact) {
      if (fact.kind === "left unread") {
        const holds = (kind: string) => fact.commit.entries.some((entry) => entry.kind === kind);
        must(!(holds("observed") && holds("request")), () => `${fact.run} took a result to the model past its inbox`);
      }
      if (fact.kind !== "stage") return;
      for (const op of fact.paid?.map(opOf) ?? []) {
        const told = books.ofTask(fact.task).calls.some((call) => call.op === op && (call.happened || call.told));
        must(told, () => `reduce saw the result of ${op} before it was stored`);
      }
    },
  };
}
