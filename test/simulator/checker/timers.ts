import { EXPIRY_MS, WRITES } from "../releases.ts";
import { START } from "../world.ts";
import { type Book, type Books, callOf, must, type Of, type Rule } from "./books.ts";

/** How much of an attempt's time its commit may take, in a process that no fault has struck. */
const SLACK_MS = 50;

/** Nothing that waits for a time comes before it, by the store's clock. Attempts and requests end when they should. */
export function punctualTimers(books: Books): Rule {
  /** Each run's latest model call, and the time before which it may make no other. */
  const calls = new Map<Book, { readonly by: string; readonly now: number; waitMs?: number; retryAt?: number }>();
  const requests = new Map<string, { book: Book; op: string | undefined; asked: Of<"asked">; approvedAt?: number }>();
  /** A cancel aborts the signal of a write. */
  const cancels = new Set<string>();

  /** The requests of calls that were held for a message. */
  const held = new Set<string>();

  /** Until the model proposes a held call again, there is no call to ask about anew. Each call takes over one request. */
  function awaitsProposal(pending: string, shown: readonly { id: string }[]) {
    const { book, op } = requests.get(pending) ?? {};
    const alike = shown.filter(({ id }) => requests.get(id)?.book === book && requests.get(id)?.op === op);
    const proposed = book?.turn.filter((call) => call.op === op && !call.told) ?? [];
    return held.has(pending) && alike.findIndex(({ id }) => id === pending) >= proposed.length;
  }

  function asked(entry: Of<"asked">, book: Book, now: number) {
    const { op, tool } = callOf(book, entry);
    const earlier = [...requests.values()].filter((each) => each.book === book && each.op === op);
    requests.set(entry.pending, { book, op, asked: entry });
    const lasts = entry.expiresAt === undefined ? undefined : entry.expiresAt - entry.now;
    must(
      lasts === (entry.reason && tool !== "pay" ? EXPIRY_MS : undefined),
      () => `the request about ${op} lasts ${lasts} ms`,
    );
    if (entry.again === "The request expired.")
      must(
        earlier.some(({ asked }) => (asked.expiresAt ?? Infinity) <= now),
        () => `the request about ${op} expired early`,
      );
    if (entry.again !== "The approval lapsed unused.") return;
    const since = now - book.started.limits.approvalMs;
    must(
      earlier.some(({ approvedAt = Infinity }) => approvedAt <= since),
      () => `the approval of ${op} lapsed early`,
    );
  }

  return {
    name: "Timers",
    fact(fact) {
      if (fact.kind === "post" && JSON.parse(fact.item).kind === "cancel") cancels.add(fact.run);
      if (fact.kind === "commit")
        must(fact.commit.at <= START + fact.time, () => `a commit of ${fact.run} is dated ahead of the store's clock`);
      if (fact.kind === "asked to wait") {
        const call = calls.get(books.ofTask(fact.task));
        if (call?.by === fact.by.name) call.waitMs = fact.waitMs;
      }
      if (fact.kind === "attempt ended") {
        const { run, tool, tookMs, timeoutMs, aborted } = fact;
        must(aborted || tookMs <= timeoutMs, () => `a ${tool} of ${run} was still awaited after ${tookMs} ms`);
        const cut = aborted && tookMs < timeoutMs - SLACK_MS && WRITES.includes(tool) && !cancels.has(run);
        must(!cut, () => `a ${tool} of ${run} was given up within ${tookMs} ms`);
      }
      if (fact.kind !== "rest" || fact.due) return;
      const { status, pending, wakeAt } = fact.view;
      // A request behind a child's call is renewed once that child has ended.
      if (books.of(fact.run).turn.some(({ told, intents }) => !told && intents.at(-1)?.child)) return;
      const expires =
        status === "waiting" &&
        pending.some(({ id, runId, expiresAt }) => runId === fact.run && expiresAt && !awaitsProposal(id, pending));
      must(
        !expires && !(status === "suspended" && wakeAt),
        () => `${fact.run} waits for a time, and nothing will wake it`,
      );
    },
    entry(entry, book, { run, by, time }) {
      const [now, call] = [START + time, calls.get(book)];
      if (entry.kind === "asked") asked(entry, book, now);
      if (entry.kind === "held") {
        const { op } = callOf(book, entry);
        for (const [id, each] of requests) if (each.book === book && each.op === op) held.add(id);
      }
      const request = entry.kind === "answered" && entry.approved ? requests.get(entry.pending) : undefined;
      if (request) request.approvedAt ??= entry.madeAt;
      // An interrupt ends the turn that was waiting, and another model need not wait.
      const newModel = entry.kind === "decision" && entry.changes.some(({ field }) => field === "model");
      if (entry.kind === "paused" || newModel) calls.delete(book);
      if (entry.kind === "request") {
        must(now >= (call?.retryAt ?? 0), () => `${run} called the model again ${(call?.retryAt ?? 0) - now} ms early`);
        calls.set(book, { by: by.name, now: entry.now });
      }
      if (entry.kind !== "unanswered" || !call) return;
      call.retryAt = entry.retryAt;
      // The large model has a fallback, which need not wait.
      if (call.waitMs && entry.reason.code === "MODEL_UNAVAILABLE" && by.release?.model === "small")
        must(
          (entry.retryAt ?? 0) >= call.now + call.waitMs,
          () => `${run} will not wait as long as the provider asked`,
        );
    },
  };
}
