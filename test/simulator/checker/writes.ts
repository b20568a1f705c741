import { isDeepStrictEqual } from "node:util";
import type { Item } from "../../../src/journal/inbox.ts";
import { SETTLE_MS } from "../outside.ts";
import { type Release, readsPay, versionOf, WRITES } from "../releases.ts";
import { START } from "../world.ts";
import {
  type Book,
  type Books,
  type Call,
  callOf,
  endsRun,
  type FactOf,
  must,
  type Of,
  type Rule,
  wasUnreadable,
} from "./books.ts";

type Granted = { readonly book: Book; readonly call: Call; readonly intent: Of<"intent"> };
type Attempt = Granted & { readonly by: string; awaited: boolean };
type Effect = FactOf<"effect"> & { readonly attempt: Attempt; readonly afterEnd: boolean };

export const CLAIMS_TO_SET_ASIDE = 7;

/**
 * P1. What a write does happens again only if a person approved that repeat, and the journal and the model never hold a
 * false belief about it. Effects are counted by their deed, whatever run, call or idempotency key they came from.
 */
export function writesOnce(books: Books): Rule {
  const grants = new Map<string, Granted>();
  const attempts = new Map<number, Attempt>();
  const effects: Effect[] = [];
  /** All that a ledger shows, with the effects whose dispatch a restore has wiped out. */
  const ledger: FactOf<"effect">[] = [];
  const askedAt = new Map<string, number>();
  const settledAt = new Map<Call, number>();
  const warned = new Set<string>();
  /** The calls whose late success reached the inbox, each with those attempts. */
  const toldLate = new Map<string, number[]>();
  /** The calls whose last attempt has been given up, and those of them that then took a late success as their result. */
  const [givenUp, endedLate] = [new Set<Call>(), new Set<Call>()];
  /** The attempts that were given up while word of their success lay unread, so that no process awaited them any more. */
  const crossed = new Set<Of<"intent">>();
  /** The epoch of each run's latest commit. A frozen worker that wakes sends a prompt that is rightly out of date. */
  const writers = new Map<string, number>();
  const [cancels, endedRuns] = [new Set<string>(), new Set<string>()];

  /** Such a run can record nothing more, and says so. The history must bear out the cancel and the cause that it gives. */
  function wasCancelledUnread({ run, view: { readable, status, reason } }: FactOf<"final">) {
    if (readable || status !== "cancelled" || !cancels.has(run) || !reason?.message.includes("write in doubt"))
      return false;
    const { damagedUntil, epoch } = books.of(run);
    if (reason.code === "JOURNAL_DAMAGED") return damagedUntil >= 0;
    return reason.code === "RECOVERY_LOOP" && epoch >= CLAIMS_TO_SET_ASIDE;
  }

  /** It landed after `settleMs`, and whoever gave it up could not know that its process was still awaiting it. */
  function isForsaken(effect: Effect) {
    const { book, call, by } = effect.attempt;
    if (!outlasted(effect)) return false;
    const takenOver = [...books.approved.values()].some(({ concerns }) =>
      concerns?.some((concern) => concern.kind === "unsettled" && concern.runId === book.started.id),
    );
    return takenOver || [...call.givenUpBy].some((name) => name !== by);
  }

  function outlasted({ attempt, time }: Effect) {
    return START + time >= attempt.intent.deadline + SETTLE_MS;
  }

  /** The request was made after the earlier effect, and named a run that had made this write. */
  function isApprovedRepeat({ attempt, deed }: Effect, earlier: Effect) {
    const { approval = "" } = attempt.intent;
    const named = books.approved.get(approval)?.concerns?.find((concern) => concern.kind === "repeat");
    const made =
      named &&
      books.of(named.runId).calls.some((call) => (call.happened || call.late) && effectOf(call)?.deed === deed);
    const asked = askedAt.get(approval) ?? 0;
    // A ledger or a person answers by key, so a yes to one attempt also settles another that is still on its way.
    const counted = earlier.run === named?.runId && (settledAt.get(earlier.attempt.call) ?? Infinity) <= asked;
    // A write that lands after its run has ended is in the store's record, but in no journal.
    const madeAfterEnd = effects.some(
      (each) =>
        each.run === named?.runId && each.deed === deed && each.time <= asked && each.afterEnd && isForsaken(each),
    );
    return (made || madeAfterEnd) && (asked >= earlier.time || counted);
  }

  function landed(effect: Effect) {
    const { op, tool, deed, cents, attempt, by } = effect;
    must(cents === books.meant.get(op)?.cents, () => `${op} moved ${cents} cents, which the model did not mean`);
    for (const earlier of effects) {
      if (earlier.deed !== deed || isForsaken(earlier) || isForsaken(effect)) continue;
      must(earlier.attempt.call !== attempt.call, () => `one call did this twice: ${deed}`);
      // Identical pings are normal. A payment in a shape that today's code cannot read is not known to be the same.
      const version = versionOf((earlier.by.release as Release).pay);
      // Under a new version a payment has a new identity, so only the earlier run's past can show the repeat.
      const unseen =
        version !== versionOf((by.release as Release).pay) && wasUnreadable(earlier.attempt.book, attempt.book);
      const unreadable = tool === "pay" && (unseen || !readsPay(by.release as Release, version));
      // The repeat may overtake the attempt that it repeats.
      const approved = isApprovedRepeat(effect, earlier) || isApprovedRepeat(earlier, effect);
      must(tool === "ping" || unreadable || approved, () => `done again unasked: ${deed}`);
    }
    effects.push(effect);
  }

  function ownEffects(call: Call) {
    return effects.filter(({ attempt }) => attempt.call === call);
  }

  /** A receiver or a ledger answers by key, so a call may be given the result of another that did the same. */
  function effectOf(call: Call) {
    return ownEffects(call)[0] ?? ledger.find(({ key }) => key === call.intents[0]?.idempotencyKey);
  }

  function prompted({ task, by, prompt, summary }: FactOf<"model">) {
    const count = (type: string) => prompt.split(`"type":"${type}"`).length;
    must(count("tool-call") === count("tool-result"), () => `a prompt for ${task} has a call without its result`);
    const book = books.ofTask(task);
    if (summary || book.holder !== by.name || prompt.includes("earlier calls, not listed")) return;
    if (writers.get(book.started.id) !== book.epoch) return;
    for (const { tool, op = "", told } of book.calls) {
      must(told !== "ok" || !WRITES.includes(tool) || prompt.includes(op), () => `the model no longer sees ${op}`);
    }
  }

  function ended(final: FactOf<"final">) {
    const { run, view } = final;
    const recording = !wasCancelledUnread(final);
    let cents = 0;
    let known = view.agent === "desk" && view.status === "completed";
    for (const call of books.of(run).calls) {
      const { tool, op, happened, told } = call;
      if (!WRITES.includes(tool)) continue;
      const [own, effect] = [ownEffects(call), effectOf(call)];
      const shownInstead = (each: Effect) => crossed.has(each.attempt.intent) && call.late && outlasted(each);
      const heeded = own.some((each) => !isForsaken(each) && !shownInstead(each));
      must(!heeded || told !== "error", () => `${op} happened, and the model was told that it failed`);
      must(!heeded || happened || !recording, () => `${op} happened, and ${run} ended without recording it`);
      must(effect || !happened, () => `${op} is recorded as done, and never happened`);
      const place = `${run} ${call.turn} ${call.intents[0]?.call}`;
      // Word of one attempt is the call's result. Of another, a run knows only if word reached its inbox.
      const words = toldLate.get(place) ?? [];
      const result = endedLate.has(call) ? words[0] : call.intents.length;
      const wrong = (own.length > 1 && words.some((attempt) => attempt !== result)) || !happened;
      must(!wrong || words.length === 0 || call.late || !recording, () => `nobody was shown that ${op} landed late`);
      if (!happened) continue;
      cents += effect?.cents ?? 0;
      // Of two effects under one key, a ledger shows only the first.
      known &&= ledger.every((other) => other.key !== effect?.key || other.cents === effect.cents);
    }
    must(!known || view.result === cents, () => `${run} counted ${view.result} cents, and the ledger has ${cents}`);
  }

  /** A model that merely forgot a write is told so. Nobody is asked unless it insists. */
  function firstAsked({ tool, op, planner }: Call, { calls, started }: Book) {
    if (planner === "code") return;
    const made =
      (tool === "email" || tool === "charge") && calls.some((other) => other.op === op && other.told === "ok");
    must(
      !made || warned.has(`${started.id} ${op}`),
      () => `a person was asked to repeat ${op}, and the model was not told`,
    );
  }

  function leftUnread({ run, commit, items }: FactOf<"left unread">) {
    for (const entry of commit.entries) {
      const call = entry.kind === "absent" ? books.of(run).turn[entry.call] : undefined;
      if (!call || !givenUp.has(call)) continue;
      const last = call.intents.at(-1) as Of<"intent">;
      const isWord = (item: Item) =>
        item.kind === "late" &&
        item.output !== undefined &&
        isDeepStrictEqual([item.turn, item.call, item.attempt], [call.turn, last.call, call.intents.length]);
      if (items.some(isWord)) crossed.add(last);
    }
  }

  function childEnded({ error, writes = [] }: Of<"observed">, { intents }: Call) {
    const child = intents.at(-1)?.child?.id;
    if (child === undefined || error === undefined) return;
    for (const { run, op } of effects.filter((each) => each.run === child && each.attempt.call.happened)) {
      must(JSON.stringify(writes).includes(op), () => `${run} failed after ${op}, and its parent was not told of that`);
    }
  }

  return {
    name: "P1",
    fact(fact) {
      if (fact.kind === "model") prompted(fact);
      if (fact.kind === "final") ended(fact);
      if (fact.kind === "left unread") leftUnread(fact);
      if (fact.kind === "commit") writers.set(fact.run, fact.epoch);
      if (fact.kind === "post") {
        const { kind, turn, call, attempt, output } = JSON.parse(fact.item);
        const place = `${fact.run} ${turn} ${call}`;
        if (kind === "cancel") cancels.add(fact.run);
        if (kind === "late" && output !== undefined) toldLate.set(place, [...(toldLate.get(place) ?? []), attempt]);
      }
      if (fact.kind === "effect" && !fact.replayed) ledger.push(fact);
      // A dispatch without a grant is for P2 to report.
      const granted = fact.kind === "dispatch" && grants.get(fact.grant);
      if (granted) attempts.set(fact.n, { ...granted, by: fact.by.name, awaited: false });
      const attempt = (fact.kind === "slow" || fact.kind === "effect") && attempts.get(fact.n);
      if (!attempt) return;
      attempt.awaited = fact.kind === "slow";
      if (fact.kind === "effect" && !fact.replayed) landed({ ...fact, attempt, afterEnd: endedRuns.has(fact.run) });
    },
    entry(entry, book, { run, by, time }) {
      if (endsRun(entry)) endedRuns.add(run);
      if (entry.kind === "asked") askedAt.set(entry.pending, time);
      if (entry.kind === "absent") givenUp.add(callOf(book, entry));
      if (entry.kind === "intent") givenUp.delete(callOf(book, entry));
      if (entry.kind === "observed" && entry.source === "late" && givenUp.has(callOf(book, entry)))
        endedLate.add(callOf(book, entry));
      if (entry.kind === "refused" && entry.code === "REPEATED") {
        const { op, planner } = callOf(book, entry);
        must(planner !== "code", () => `code chose to repeat ${op}, and nobody was asked`);
        warned.add(`${run} ${op}`);
      }
      if (entry.kind === "asked" && !entry.again) firstAsked(callOf(book, entry), book);
      if (entry.kind === "intent") grants.set(entry.grant, { book, call: callOf(book, entry), intent: entry });
      if (entry.kind === "observed" && entry.source && entry.error === undefined)
        settledAt.set(callOf(book, entry), time);
      if (entry.kind === "observed") childEnded(entry, callOf(book, entry));
      if (entry.kind !== "absent") return;
      const call = callOf(book, entry);
      const awaited = [...attempts.values()].some((each) => each.call === call && each.by === by.name && each.awaited);
      must(!awaited, () => `${by.name} recorded that ${call.op} did not happen, while it still awaited it`);
    },
  };
}
