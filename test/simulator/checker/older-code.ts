import { type Book, type Call, callOf, must, type Rule } from "./books.ts";

type Open = { readonly book: Book; readonly pending: string; readonly policy: string | null };

/** P2. A request is not closed by code that is older than all code with the policy that made it. */
export function keptRequests(): Rule {
  /** When the first runtime with each revision began, and its policy. */
  const revisions = new Map<string, { readonly began: number; readonly policy: string }>();
  const open = new Map<Call, Open>();

  function isOlder(digest: string, policy: string | null) {
    const today = revisions.get(digest);
    return today && [...revisions.values()].every((other) => other.policy !== policy || other.began > today.began);
  }

  return {
    name: "P2",
    fact(fact) {
      if (fact.kind === "announced" && !revisions.has(fact.revision)) revisions.set(fact.revision, fact);
    },
    entry(entry, book) {
      for (const [call, request] of open) {
        if (request.book !== book) continue;
        const taken = entry.kind === "decision" ? entry.revision : undefined;
        const reweighed = taken && taken.policy !== book.revision.policy && !isOlder(taken.digest, request.policy);
        if (reweighed || (entry.kind === "answered" && entry.pending === request.pending)) open.delete(call);
      }
      if (!("call" in entry)) return;
      const call = callOf(book, entry);
      const request = open.get(call);
      const kept = request && isOlder(book.revision.digest, request.policy);
      const closes =
        ["intent", "withdrawn", "migrated", "edited"].includes(entry.kind) ||
        (entry.kind === "refused" && entry.code === "DENIED");
      must(
        !kept || !closes,
        () => `older code closed the request that policy ${request?.policy} made about ${call.op}`,
      );
      if (closes) open.delete(call);
      if (entry.kind !== "asked") return;
      must(!kept || entry.again?.includes("expired"), () => `older code replaced the request about ${call.op}`);
      open.set(call, { book, pending: entry.pending, policy: kept ? request.policy : book.revision.policy });
    },
  };
}
