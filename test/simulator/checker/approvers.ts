import { FINANCE } from "../approvers.ts";
import { centsOf, quorumFor, type Release, ruling } from "../releases.ts";
import { type Book, type Books, type Call, callOf, must, type Of, opOf, type Rule } from "./books.ts";

type Request = {
  readonly book: Book;
  readonly call: Call;
  readonly asked: Of<"asked">;
  readonly approvers: Set<string | null>;
};

/** P2. A call goes only once enough different people with the role have approved it, and no edit passes a policy that denies it. */
export function realApprovers(books: Books): Rule {
  const requests = new Map<string, Request>();
  const rejected: Request[] = [];
  const limits = new Map<string | undefined, number>();
  const countOf = ({ asked }: Request) => asked.needs?.[0]?.count ?? 0;

  return {
    name: "P2",
    fact(fact) {
      if (fact.kind === "facts") for (const op of fact.ops) limits.set(op, fact.limit);
    },
    entry(entry, book, { by }) {
      const release = by.release as Release;
      if (entry.kind === "asked")
        requests.set(entry.pending, { book, call: callOf(book, entry), asked: entry, approvers: new Set() });
      if (entry.kind === "answered" || entry.kind === "edit") {
        const request = requests.get(entry.pending) as Request;
        const fit = !request.asked.needs || FINANCE.includes(entry.by ?? "");
        must(fit, () => `${entry.by} answered for ${request.call.op} without the role`);
        if (entry.kind === "answered" && entry.approved) request.approvers.add(entry.by);
        else if (entry.kind === "answered") rejected.push(request);
      }
      if (entry.kind === "edited") {
        const { tool } = callOf(book, entry);
        const [op = "", cents] = [opOf(entry.input), centsOf(release, tool, entry.input)];
        must(typeof cents === "number", () => `the edit ${op} was never parsed`);
        const denied = ruling(release.policy, tool, cents, 0).kind === "deny";
        must(!denied, () => `the edit ${op} was made, and policy ${release.policy} denies it`);
        books.meant.set(op, { tool, op, cents });
      }
      if (entry.kind !== "intent" || !release.approvers) return;
      const { op, tool } = callOf(book, entry);
      const cents = centsOf(release, tool, entry.input);
      const limit = books.limitOf(book, callOf(book, entry), release, limits.get(op) ?? Infinity);
      const asks = ruling(release.policy, tool, cents, limit).kind === "ask";
      const earlier = rejected.filter((each) => each.book === book && each.call.tool === tool).map(countOf);
      const request = requests.get(entry.approval ?? "");
      const needed = Math.max(asks && request ? quorumFor(cents).count : 0, ...earlier);
      const given = FINANCE.filter((name) => request?.approvers.has(name)).length;
      must(given >= needed, () => `${op} needs ${needed} people of finance, and went with ${given}`);
    },
  };
}
