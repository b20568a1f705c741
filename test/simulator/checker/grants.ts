import { isDeepStrictEqual } from "node:util";
import { centsOf, ruling } from "../releases.ts";
import { START } from "../world.ts";
import { type Book, type Books, type Call, callOf, type FactOf, must, type Of, type Rule } from "./books.ts";

type Request = {
  readonly book: Book;
  /** A held call hands its request on to the same call of a later turn. */
  call: Call;
  readonly asked: Of<"asked">;
  readonly terms: string;
  voided: boolean;
  approvedAt?: number;
};

/** P2. Each dispatch has a stored, unused grant from the policy of the code that makes it. */
export function freshGrants(books: Books): Rule {
  const unused = new Map<string, { intent: Of<"intent">; commit: FactOf<"commit"> }>();
  /** The limit that each process last read for each call, until an Intent uses it. */
  const limits = new Map<string, number>();
  const requests = new Map<string, Request>();
  const edits = new Set<string>();
  const held = new Set<Call>();
  const rejected = new Set<Call | undefined>();
  const cancelled = new Set<string | undefined>();

  const termsOf = ({ revision }: Book, { tool }: Call) => `${revision.policy} ${revision.tools[tool]?.digest}`;

  function granted(intent: Of<"intent">, book: Book, commit: FactOf<"commit">) {
    const { run, by } = commit;
    const call = callOf(book, intent);
    const { op } = call;
    must(!cancelled.has(run) && !cancelled.has(book.started.parent?.id), () => `${op} was granted after a cancel`);
    must(!rejected.has(call), () => `${op} was granted after it was rejected`);
    const limit = limits.get(`${by.name} ${run} ${op}`);
    must(by.release && limit !== undefined, () => `${op} was granted without a fresh look at the policy's facts`);
    limits.delete(`${by.name} ${run} ${op}`);
    unused.set(intent.grant, { intent, commit });

    const verdict = ruling(
      by.release.policy,
      call.tool,
      centsOf(by.release, call.tool, intent.input),
      books.limitOf(book, call, by.release, limit),
    );
    must(verdict.kind !== "deny", () => `${op} was granted, and policy ${by.release?.policy} denies it`);
    if (verdict.kind === "allow" && intent.approval === undefined) return;
    const [request, shown] = [requests.get(intent.approval ?? ""), books.approved.get(intent.approval ?? "")];
    // The editor's own approval is of what they wrote, and no request had been shown for that.
    const byEditor = request && edits.has(request.asked.pending);
    const handedOn = request && request.book === book && held.has(request.call) && request.call.tool === call.tool;
    if (handedOn) request.call = call;
    must(request?.call === call && (shown || byEditor), () => `${op} needs an approval, and nobody gave it one`);
    // The runtime's own concerns follow the policy's reason.
    const sameReason = verdict.kind === "allow" || shown?.reason.split(". ")[0] === verdict.reason;
    const same =
      sameReason &&
      isDeepStrictEqual(
        [shown?.tool, shown?.input, shown?.concerns],
        [intent.tool, intent.input, request.asked.concerns],
      );
    must(same || (byEditor && !shown), () => `${op} is not the call that its approver saw`);
    must(!request.voided && request.terms === termsOf(book, call), () => `${op} was approved under other terms`);
    must(intent.now < (request.asked.expiresAt ?? Infinity), () => `the approval of ${op} had expired`);
    const lapsed = intent.now >= (request.approvedAt ?? 0) + book.started.limits.approvalMs;
    must(!lapsed || call.doubted, () => `the approval of ${op} had lapsed unused`);
  }

  function dispatched({ run, by, tool, input, key, grant, time }: FactOf<"dispatch">) {
    const what = `${tool} ${JSON.stringify(input)}`;
    const stored = unused.get(grant);
    must(stored, () => `${what} was dispatched without a stored, unused grant`);
    unused.delete(grant);
    const { intent, commit } = stored;
    const same = isDeepStrictEqual(
      [run, tool, input, key],
      [commit.run, intent.tool, intent.input, intent.idempotencyKey],
    );
    must(same && commit.by === by, () => `${what} is not what its grant covers`);
    must(commit.epoch === books.of(run).epoch, () => `${what} was dispatched by a worker that had lost the run`);
    must(START + time <= intent.deadline, () => `${what} was dispatched ${START + time - intent.deadline} ms too late`);
  }

  return {
    name: "P2",
    fact(fact) {
      if (fact.kind === "facts") for (const op of fact.ops) limits.set(`${fact.by.name} ${fact.run} ${op}`, fact.limit);
      const item = fact.kind === "post" ? JSON.parse(fact.item) : undefined;
      const request = item?.kind === "answered" ? requests.get(item.pending) : undefined;
      if (request) request.approvedAt = START + fact.time;
      if (fact.kind === "rejected") rejected.add(requests.get(fact.pending)?.call);
      if (fact.kind === "cancelled") cancelled.add(fact.run);
      if (fact.kind === "dispatch") dispatched(fact);
    },
    entry(entry, book, commit) {
      if (entry.kind === "intent") granted(entry, book, commit);
      if (entry.kind === "answered" && entry.slot === "editor") {
        edits.add(entry.pending);
        Object.assign(requests.get(entry.pending) ?? {}, { approvedAt: entry.madeAt });
      }
      if (entry.kind === "held") held.add(callOf(book, entry));
      if (entry.kind === "asked") {
        const call = callOf(book, entry);
        requests.set(entry.pending, { book, call, asked: entry, terms: termsOf(book, call), voided: false });
      }
      const policy = entry.kind === "decision" && !entry.refused ? entry.revision?.policy : undefined;
      if (policy === undefined || policy === book.revision.policy) return;
      for (const request of requests.values()) request.voided ||= request.book === book;
    },
  };
}
