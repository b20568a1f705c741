import { isDeepStrictEqual } from "node:util";
import { tenantOf } from "../../../src/util/address.ts";
import { type Book, must, type Rule } from "./books.ts";

const DAY_MS = 86_400_000;
const FIGURES = ["runs", "modelCalls", "toolCalls", "tokens", "nanoUsd"] as const;

/** P6. The store's usage is what the stored commits add up to, those of deleted runs included. */
export function usageAddsUp(): Rule {
  const expected = new Map<string, number>();
  /** Each run's own model, and the call that it is making. */
  const models = new Map<Book, string>();
  const calls = new Map<Book, { now: number; model: string }>();

  return {
    name: "P6",
    entry(entry, book, { run }) {
      if ((entry.kind === "started" || entry.kind === "decision") && entry.revision)
        models.set(book, entry.revision.model);
      const own = models.get(book) as string;
      const add = ({ now, model = own }: { now: number; model?: string }, figure: string, amount: number) => {
        const key = [tenantOf(run) ?? "", Math.floor(now / DAY_MS), book.started.agent, model, figure].join(" ");
        if (amount > 0) expected.set(key, (expected.get(key) ?? 0) + amount);
      };
      if (entry.kind === "started") add(entry, "runs", 1);
      if (entry.kind === "intent") add(entry, "toolCalls", 1);
      if (entry.kind === "request") calls.set(book, { now: entry.now, model: entry.model ?? own });
      const call = calls.get(book);
      if (call && (entry.kind === "proposal" || entry.kind === "summary" || entry.kind === "unanswered")) {
        add(call, "modelCalls", 1);
        add(call, "tokens", entry.tokens);
        add(call, "nanoUsd", Math.round((entry.usd ?? 0) * 1e9));
      }
    },
    fact(fact) {
      if (fact.kind !== "usage") return;
      const kept = new Map<string, number>();
      for (const { tenant, day, agent, model, ...spent } of fact.groups) {
        for (const figure of FIGURES)
          if (spent[figure] > 0) kept.set([tenant, day, agent, model, figure].join(" "), spent[figure]);
      }
      must(
        isDeepStrictEqual(kept, expected),
        () => `usage is ${[...kept].sort()}, and the journals add up to ${[...expected].sort()}`,
      );
    },
  };
}
