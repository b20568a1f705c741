import { hash } from "node:crypto";
import { FROM_LATER_RELEASE } from "../damage.ts";
import { type Books, type FactOf, must, type Rule } from "./books.ts";

const DAMAGE_CODES = ["JOURNAL_DAMAGED", "FORMAT_UNKNOWN"];
const WORK = ["reservation", "request", "intent", "transition", "decision"];

/** P4. One chain for each run, written by its latest claimant, with nothing acknowledged lost and no damage passed over. */
export function oneHistory(books: Books): Rule {
  const chains = new Map<string, string[]>();
  /** A worker that had read the run before the damage may go on. */
  const damaged = new Map<string, FactOf<"damage"> & { readonly epoch: number }>();
  /** The first commit that a view reads, and that a wake reads. Only `verify` must find damage before those. */
  const reach = new Map<string, { readonly view: number; readonly wake: number }>();
  /** A reader that cannot use a snapshot or the past reads further back. */
  const harmed = new Set<string>();
  const sent = new Set<string>();
  const journaled = new Set<string>();
  const cancels = new Set<string>();
  const finished = new Set<string>();

  function isWithinReach(run: string, reader: "view" | "wake") {
    const damage = damaged.get(run);
    if (!damage) return false;
    return damage.how in FROM_LATER_RELEASE || (damage.seq ?? Infinity) >= (reach.get(run)?.[reader] ?? 0);
  }

  function codeFor(run: string) {
    const how = damaged.get(run)?.how;
    return how && (how in FROM_LATER_RELEASE ? "FORMAT_UNKNOWN" : "JOURNAL_DAMAGED");
  }

  function committed({ run, epoch, by, text, commit, snapshot }: FactOf<"commit">) {
    const chain = chains.get(run) ?? [];
    const [book, last] = [books.of(run), chain.at(-1)];
    const follows = commit.seq === chain.length + 1 && commit.prev === (last ? hash("sha256", last) : null);
    must(follows, () => `commit ${commit.seq} of ${run} does not follow the one before it`);
    must(epoch === book.epoch, () => `${run} was written at epoch ${epoch}, after a claim at epoch ${book.epoch}`);
    must(!last || by.name === book.holder, () => `${run} was written by ${by.name}, and ${book.holder} holds it`);
    const damage = damaged.get(run);
    // A cancel may be finished without the agent's code, and that reads no more than a view.
    const works = commit.entries.some(({ kind }) => WORK.includes(kind));
    const read = damage && !damage.item && epoch > damage.epoch && isWithinReach(run, works ? "wake" : "view");
    must(!read, () => `${run} was read with damage, and driven on`);
    if (snapshot) reach.set(run, { view: commit.seq, wake: snapshot.keepFrom });
    chain.push(text);
    chains.set(run, chain);
  }

  function viewed({ run, view }: FactOf<"rest" | "final">) {
    // A run that is set aside is not read, so its damage shows only once it is resumed.
    if (!view.readable && view.reason?.code === "RECOVERY_LOOP") return;
    // One that was cancelled unread stays so, even once it is repaired.
    if (view.status === "cancelled" && view.reason?.code === "JOURNAL_DAMAGED") return;
    const reported = view.status === "blocked" && DAMAGE_CODES.includes(view.reason?.code ?? "");
    must(reported || !isWithinReach(run, "view"), () => `${run} is damaged, and not shown so`);
    must(!damaged.has(run) || view.reason?.code !== "RUN_RESTORED", () => `${run} is damaged, and shown as repaired`);
    if (!reported) return;
    must(damaged.has(run), () => `${run} is whole, and shown as damaged`);
    must(isWithinReach(run, "wake") || harmed.has(run), () => `${run} was read from before its snapshots`);
    must(view.reason?.code === codeFor(run), () => `${run} is shown as ${view.reason?.code}, not ${codeFor(run)}`);
  }

  function ended({ run, commits, view }: FactOf<"final">) {
    const chain = chains.get(run) ?? [];
    const same = commits.length === chain.length && commits.every((text, at) => text === chain[at]);
    must(same, () => `the stored journal of ${run} is not the one that was acknowledged`);
    must(!cancels.has(run) || view.status === "cancelled", () => `${run} was cancelled, and ended as ${view.status}`);
    if (view.status === "cancelled") return;
    for (const message of sent)
      must(!message.startsWith(`${run} `) || journaled.has(message), () => `${message} was lost`);
  }

  return {
    name: "P4",
    fact(fact) {
      if (fact.kind === "commit") committed(fact);
      if (fact.kind === "damage") damaged.set(fact.run, { ...fact, epoch: books.of(fact.run).epoch });
      if (fact.kind === "copy harmed") harmed.add(fact.run);
      if (fact.kind === "verified") {
        const { run, code } = fact;
        must(
          code === codeFor(run),
          () => `verify finds ${code ?? "nothing"} in ${run}, not ${codeFor(run) ?? "nothing"}`,
        );
      }
      if (fact.kind === "restored") damaged.delete(fact.run);
      if (fact.kind === "sent") sent.add(`${fact.run} ${fact.id}`);
      // A run that cannot be read takes a cancel, since nobody can see that it has ended.
      if (fact.kind === "cancelled" && !(damaged.has(fact.run) && finished.has(fact.run))) cancels.add(fact.run);
      if (fact.kind === "rest" || fact.kind === "final") viewed(fact);
      if (fact.kind === "final") ended(fact);
      if (fact.kind !== "consumed") return;
      must(fact.through < (damaged.get(fact.run)?.item ?? Infinity), () => `${fact.run} took in a damaged inbox item`);
    },
    entry(entry, _book, { run }) {
      if (entry.kind === "transition" && (entry.next === "complete" || entry.next === "fail")) finished.add(run);
      if (entry.kind !== "message") return;
      must(!journaled.has(`${run} ${entry.id}`), () => `${run} has message ${entry.id} twice`);
      journaled.add(`${run} ${entry.id}`);
    },
  };
}
