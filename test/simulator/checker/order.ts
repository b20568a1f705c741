import { WRITES } from "../releases.ts";
import { type Book, type Call, callOf, must, opOf, type Rule } from "./books.ts";

/** What the desk's `receive` makes of each message. */
const NEXT = { hello: "continue", "hold on": "suspend", stop: "complete" };

/** Messages are journaled and received in the order of the inbox. */
export function messagesInOrder(): Rule {
  const [posted, queues] = [new Map<string, string[]>(), new Map<Book, string[]>()];
  return {
    name: "Order",
    fact(fact) {
      const item = fact.kind === "post" ? JSON.parse(fact.item) : undefined;
      if (item?.kind === "message") posted.set(fact.run, [...(posted.get(fact.run) ?? []), item.id]);
    },
    entry(entry, book, { run, by }) {
      if (entry.kind === "message") {
        const next = posted.get(run)?.shift();
        must(entry.id === next, () => `${run} took in message ${entry.id}, and ${next} was next`);
        queues.set(book, [...(queues.get(book) ?? []), entry.message]);
      }
      if (entry.kind === "discarded") queues.get(book)?.shift();
      if (entry.kind !== "transition" || entry.stage !== "receive") return;
      const message = queues.get(book)?.shift();
      if (by.release?.messages === "with receive")
        must(
          entry.next === NEXT[message],
          () => `${run} should have received "${message}", and chose to ${entry.next}`,
        );
    },
  };
}

/** P2. With no `receive`, the model is shown each message that the run has taken, until a summary stands for them. */
export function messagesPrompted(): Rule {
  /** For each run, and for each process and task as of its latest request. */
  const [taken, owed] = [new Map<Book, number>(), new Map<string, number>()];
  return {
    name: "P2",
    fact(fact) {
      if (fact.kind !== "model" || fact.summary) return;
      const [shown, wanted] = [
        fact.prompt.split(/hello|hold on|stop\b/).length - 1,
        owed.get(`${fact.by.name} ${fact.task}`) ?? 0,
      ];
      must(shown >= wanted, () => `the model was shown ${shown} of the ${wanted} messages to ${fact.task}`);
    },
    entry(entry, book, { by }) {
      const count = taken.get(book) ?? 0;
      if (entry.kind === "transition" && entry.stage === "receive" && by.release?.messages === "without receive")
        taken.set(book, count + 1);
      if (entry.kind === "summary") taken.delete(book);
      if (entry.kind === "request") owed.set(`${by.name} ${opOf(book.started.task)}`, count);
    },
  };
}

const REFUSALS = ["DENIED", "REJECTED", "SKIPPED", "REPEATED"];

/** A turn's writes go in order. None follows one that failed, and only one that a person was asked about follows a refusal. */
export function writesInOrder(): Rule {
  const [refused, asked] = [new Set<Call>(), new Set<string>()];
  return {
    name: "Order",
    entry(entry, book, { run }) {
      if (entry.kind === "refused" && REFUSALS.includes(entry.code)) refused.add(callOf(book, entry));
      if (entry.kind === "asked") asked.add(`${run} ${callOf(book, entry).op}`);
      if (entry.kind !== "intent" || entry.effect === "read") return;
      const { op } = callOf(book, entry);
      for (const other of book.turn.slice(0, entry.call).filter(({ tool }) => WRITES.includes(tool))) {
        must(other.told, () => `${op} was granted before ${other.op} had ended`);
        const passes = other.told !== "error" || (refused.has(other) && asked.has(`${run} ${op}`));
        must(passes, () => `${op} was granted, though ${other.op} before it did not go through`);
      }
    },
  };
}
