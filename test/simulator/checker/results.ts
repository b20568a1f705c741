import { SECRET } from "../outside.ts";
import { type Books, must, opOf, type Rule } from "./books.ts";

/** A result is stored before a user's stage sees it, and meets the inbox before the model does. It fits its limit, and holds no secret. */
export function storedResults(books: Books): Rule {
  return {
    name: "Results",
    entry(entry, { started }, { run }) {
      if (entry.kind !== "observed" || entry.output === undefined) return;
      const { length } = JSON.stringify(entry.output);
      must(length <= started.limits.resultBytes, () => `${run} stored a result of ${length} bytes`);
    },
    fact(fact) {
      const text = fact.kind === "commit" ? fact.text : fact.kind === "post" ? fact.item : "";
      must(!text.includes(SECRET), () => "a secret was stored");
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
