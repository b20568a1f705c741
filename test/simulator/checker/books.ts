// The checker's own reading of the journals. It shares no code with the fold that it checks.
import type { Entry, Pending } from "../../../src/index.ts";
import type { Fact, Meant, Origin } from "../history.ts";
import { limitIn, type Release, type Setting } from "../releases.ts";

export type Of<Kind extends Entry["kind"]> = Extract<Entry, { kind: Kind }>;
export type FactOf<Kind extends Fact["kind"]> = Extract<Fact, { kind: Kind }>;

export class Violation extends Error {}

export function must(condition: unknown, otherwise: () => string): asserts condition {
  if (!condition) throw new Violation(otherwise());
}

export type Call = {
  readonly turn: number;
  readonly tool: string;
  readonly op: string | undefined;
  input: unknown;
  /** The runtime proposed it, to rerun evidence: as a turn of its own, or before a write. */
  readonly recheck: false | "turn" | "before a write";
  /** The model and effort that proposed it, or "code". */
  readonly planner: string;
  /** What the model is told of it. */
  told: "ok" | "error" | "duplicate" | undefined;
  /** The journal holds that it happened. */
  happened: boolean;
  /** The journal holds that it happened after the run had given it up. */
  late: boolean;
  readonly intents: Of<"intent">[];
  /** The first of its Intents that may have happened, while that is open. */
  doubted: Of<"intent"> | undefined;
  /** The processes that have recorded that its attempts did not happen. */
  readonly givenUpBy: Set<string>;
};

/** One run, as far as its stored commits go. */
export type Book = {
  readonly started: Of<"started">;
  /** Its top run. */
  readonly family: string;
  revision: Of<"started">["revision"];
  /** Every call so far, and those of the latest turn. */
  readonly calls: Call[];
  turn: Call[];
  turns: number;
  /** How many messages its own `receive` has taken. */
  received: number;
  stands: "between turns" | "asking the model" | "calling";
  /** The latest claim. */
  epoch: number;
  holder: string;
  claimedAt: number;
  /** Its stored records are damaged now, or were until this time. */
  damagedUntil: number;
  /** It was cancelled unread, so nobody reads it again, even once it is repaired. */
  abandoned: boolean;
  deleted: boolean;
};

/** A rule for one promise. `entry` is called before the books take the entry in, and `fact` before its entries. */
export type Rule = {
  readonly name: string;
  fact?(fact: Fact): void;
  entry?(entry: Entry, book: Book, commit: FactOf<"commit">): void;
};

export class Books {
  /** What each call was meant to do, by `op`. */
  readonly meant = new Map<string, Meant>();
  /** What each approver was shown, by the request's id. */
  readonly approved = new Map<string, Pending>();
  private readonly byId = new Map<string, Book>();
  private readonly byTask = new Map<string, Book>();

  of(run: string) {
    const book = this.byId.get(run);
    must(book, () => `${run} acts, and has no journal`);
    return book;
  }

  ofTask(task: string) {
    const book = this.byTask.get(task);
    must(book, () => `${task} is worked on, and nothing was reserved for it`);
    return book;
  }

  /** What a policy should know as it rules on a call. It does not count a call that was closed unsent. */
  settingOf(book: Book, call: Call): Setting {
    const counted = book.turn
      .slice(0, book.turn.indexOf(call))
      .filter(({ told, intents }) => !told || intents.length > 0);
    return { earlier: counted.map(({ op = "" }) => this.meant.get(op)?.cents ?? 0), messages: book.received };
  }

  /** The limit that a release holds a call to, if its facts give `limit`. */
  limitOf(book: Book, call: Call, release: Release, limit: number) {
    return limitIn(release, this.settingOf(book, call), limit);
  }

  take(fact: Fact) {
    if (fact.kind === "claim")
      Object.assign(this.of(fact.run), { epoch: fact.epoch, holder: fact.by.name, claimedAt: fact.time });
    if (fact.kind === "model") for (const call of fact.calls) this.meant.set(call.op, call);
    if (fact.kind === "choice") this.meant.set(fact.call.op, fact.call);
    if (fact.kind === "approving") this.approved.set(fact.shown.id, fact.shown);
    if (fact.kind === "damage") this.of(fact.run).damagedUntil = Infinity;
    if (fact.kind === "restored") this.of(fact.run).damagedUntil = fact.time;
    if (fact.kind === "released" && fact.status === "cancelled" && fact.code) this.of(fact.run).abandoned = true;
    if (fact.kind === "deleted") this.of(fact.run).deleted = true;
    const started = fact.kind === "commit" ? fact.commit.entries[0] : undefined;
    if (started?.kind !== "started") return;
    this.byId.set(started.id, {
      ...{ started, family: started.parent?.id ?? started.id, revision: started.revision },
      ...{ calls: [], turn: [], turns: 0, received: 0, stands: "between turns" },
      ...{ epoch: 0, holder: "", claimedAt: fact.time, damagedUntil: -1, abandoned: false, deleted: false },
    });
  }

  enter(entry: Entry, book: Book, by: Origin) {
    if (entry.kind === "reservation") {
      const task = opOf(book.started.task) as string;
      must((this.byTask.get(task) ?? book) === book, () => `two runs work on ${task}`);
      this.byTask.set(task, book);
    }
    if (entry.kind === "decision" && !entry.refused) book.revision = entry.revision ?? book.revision;
    followTurn(entry, book, by);
    const hears = book.started.agent === "desk" && by.release?.messages === "with receive";
    if (entry.kind === "transition" && entry.stage === "receive" && hears) book.received++;
    if (entry.kind === "lateWrite") callAt(book, entry).late = true;
    if ("call" in entry) followCall(entry, callOf(book, entry), by);
  }
}

function followTurn(entry: Entry, book: Book, by: Origin) {
  const begins =
    entry.kind === "recheck" || entry.kind === "chosen" || (entry.kind === "request" && entry.summarize === undefined);
  if (begins && book.stands === "between turns")
    Object.assign(book, { turns: book.turns + 1, stands: "asking the model" });
  const ends = entry.kind === "transition" && (entry.stage === "reduce" || entry.next !== "continue");
  if (ends || entry.kind === "paused") book.stands = "between turns";
  if (entry.kind !== "proposal" && entry.kind !== "recheck" && entry.kind !== "chosen") return;
  const added = book.stands === "calling";
  const calls = entry.calls.map(
    ({ tool, input, error }): Call => ({
      ...{ turn: book.turns, tool, input, op: opOf(input), planner: entry.kind === "chosen" ? "code" : plannerOf(by) },
      recheck: entry.kind === "recheck" && (added ? "before a write" : "turn"),
      told: error === undefined ? undefined : "error",
      ...{ happened: false, late: false, intents: [], doubted: undefined, givenUpBy: new Set() },
    }),
  );
  book.turn = added ? [...book.turn, ...calls] : calls;
  book.calls.push(...calls);
  book.stands = "calling";
}

function followCall(entry: Entry, call: Call, by: Origin) {
  if (entry.kind === "refused" || entry.kind === "held") call.told = "error";
  if (entry.kind === "duplicate") call.told = "duplicate";
  if (entry.kind === "migrated") call.input = entry.input;
  if (entry.kind === "edited") Object.assign(call, { input: entry.input, op: opOf(entry.input) });
  if (entry.kind === "intent") {
    call.intents.push(entry);
    call.doubted ??= entry;
  }
  if (entry.kind === "absent") call.givenUpBy.add(by.name);
  const sole = call.doubted === call.intents.at(-1);
  if (entry.kind === "absent" || entry.kind === "observed" || (entry.kind === "unsent" && sole))
    call.doubted = undefined;
  if (entry.kind !== "observed") return;
  call.happened ||= entry.error === undefined;
  if (!entry.failure) call.told = entry.error === undefined ? "ok" : "error";
}

export function endsRun(entry: Entry) {
  if (entry.kind === "transition") return entry.next === "complete" || entry.next === "fail";
  return entry.kind === "cancelled";
}

export function plannerOf({ release }: Origin) {
  return `${release?.model}/${release?.effort}`;
}

/** A run learns nothing from a relative whose records are damaged when it reads them. */
export function wasUnreadable(relative: Book, reader: Book) {
  return relative !== reader && (relative.abandoned || relative.damagedUntil >= reader.claimedAt);
}

export function callOf(book: Book, entry: { call: number }) {
  const call = book.turn[entry.call];
  must(call, () => `${book.started.id} has an entry for a call that nobody proposed`);
  return call;
}

export function callAt(book: Book, { turn, index }: Of<"lateWrite">) {
  const call = book.calls.filter((each) => each.turn === turn)[index];
  must(call, () => `${book.started.id} has a late result for a call that nobody proposed`);
  return call;
}

export function opOf(input: unknown) {
  return (input as { op?: string } | null)?.op;
}
