import { isDeepStrictEqual } from "node:util";
import { deedOf, WRITES } from "../releases.ts";
import { START } from "../world.ts";
import { type Book, type Books, type Call, callAt, callOf, endsRun, must, type Of, type Rule } from "./books.ts";

/** P1. An idempotency key stands for one write, changes only once that write is made or declined, and is not trusted for ever. */
export function stableKeys(books: Books): Rule {
  const writesByKey = new Map<string, string>();
  /** The key of each write that has been tried, and neither made nor declined since. */
  const open = new Map<string, string>();
  const spent = new Set<string>();
  const written = new Map<Call, string>();

  /** The runs whose attempts took effect under each key, and the runs that have ended. */
  const [makers, ended] = [new Map<string, string[]>(), new Set<string>()];

  /** A write for each attempt that landed after its run had ended. Each raises the count once, whichever key is in use by then. */
  const landedAfterEnd: (string | undefined)[] = [];

  function takeLanding(write: string) {
    const at = landedAfterEnd.indexOf(write);
    if (at >= 0) landedAfterEnd.splice(at, 1);
    return at >= 0;
  }

  /** A success that comes after its run's end is in no journal, and goes straight to the record of the write. */
  function wasMadeByEndedRun(key: string) {
    return makers.get(key)?.some((run) => ended.has(run));
  }

  function granted(intent: Of<"intent">, book: Book) {
    const call = callOf(book, intent);
    const { op, tool, intents, doubted } = call;
    const { idempotencyKey: key, input } = intent;
    if (doubted && intent.effect === "idempotent") {
      const old = START + book.claimedAt - doubted.now >= book.started.limits.idempotentMs;
      must(!old, () => `${op} was retried after its receiver may have forgotten the key`);
    }
    // Pings are counted within their own run, and a payment has another input under each version.
    const deed = deedOf(tool === "ping" ? book.started.id : book.family, tool, input);
    const write = tool === "pay" ? `${deed} in version ${book.revision.tools.pay?.version}` : deed;
    written.set(call, write);
    if (intents[0]) {
      must(key === intents[0].idempotencyKey, () => `${op} has a new idempotency key on a later attempt`);
      return;
    }
    must((writesByKey.get(key) ?? write) === write, () => `${op} has the idempotency key of another write`);
    writesByKey.set(key, write);
    // Erasing a family erases the counts of its writes.
    if (books.of(book.family).deleted) return;
    must(!spent.has(key), () => `${op} has the idempotency key of a write that was made or declined`);
    const last = open.get(write) ?? key;
    must(
      last === key || wasMadeByEndedRun(last) || takeLanding(write),
      () => `${op} has a new idempotency key, though the last was never used up`,
    );
    open.set(write, key);
  }

  function settled(call: Call) {
    const key = call.intents[0]?.idempotencyKey;
    if (!key || !written.has(call)) return;
    // A call that was migrated between attempts keeps its key, and raises the count of its new input alone.
    if (isDeepStrictEqual(call.intents[0].input, call.intents.at(-1)?.input)) spent.add(key);
    open.delete(written.get(call) as string);
  }

  return {
    name: "P1",
    fact(fact) {
      if (fact.kind !== "effect") return;
      makers.set(fact.key, [...(makers.get(fact.key) ?? []), fact.run]);
      if (ended.has(fact.run)) landedAfterEnd.push(writesByKey.get(fact.key));
    },
    entry(entry, book, { run }) {
      if (endsRun(entry)) ended.add(run);
      if (entry.kind === "intent" && WRITES.includes(entry.tool)) granted(entry, book);
      if (entry.kind === "observed") settled(callOf(book, entry));
      if (entry.kind === "lateWrite") settled(callAt(book, entry));
    },
  };
}
