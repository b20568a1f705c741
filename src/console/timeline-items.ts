// Lays the timeline out for the page: a card for each turn, and notes for what else happened.

import { approvalsOf } from "../core/state/approvers.ts";
import { answerOf, WORKER_STOPPED } from "../core/state/call.ts";
import type { RunState } from "../core/state/run.ts";
import type { Runtime } from "../runtime/api.ts";
import { entriesFurtherBack } from "../runtime/queries/entries.ts";
import type { JournalEntry } from "../runtime/queries/events.ts";
import type { Latest } from "../runtime/queries/latest.ts";
import type { CallView } from "../runtime/queries/messages.ts";
import {
  happenedAt,
  Timeline,
  type TimelineCall,
  type TimelineEvent,
  type TimelineTurn,
} from "../runtime/queries/timeline.ts";
import { type Wording, wordingOf } from "../runtime/queries/timeline-wording.ts";
import { isObject, type Json } from "../util/json.ts";
import type {
  CallDetail,
  ConversationItem,
  Diff,
  Note,
  Shown,
  TimelineFilter,
  TimelineItem,
  Turn,
} from "./api-types.ts";
import { Conversation } from "./conversation.ts";
import { diffOf, diffOfChanges } from "./diff.ts";
import { cut, shown, startOf } from "./preview.ts";

type Card = {
  readonly kind: "turn";
  readonly number: number;
  readonly notes: Note[];
  omittedNotes: number;
  diff?: Diff;
  changedState?: boolean;
  summarised?: boolean;
  /** Once the next turn begins, only what is drawn of this one is kept, so that its large values can be let go. */
  content: TimelineTurn | Drawn;
};

type Drawn = { readonly item: Turn; readonly briefs: ConversationItem["calls"] };

const NOTES_PER_TURN = 200;
const TEXT_CHARS = 4_000;
const GIST_CHARS = 160;
/** An unread answer shows on its call instead. */
const UNREAD_NOTES = new Set(["message", "extended", "unblocked", "interrupt", "cancel"]);

export class TimelineItems {
  readonly timeline: Timeline;
  private readonly items: (Card | Note)[] = [];
  /** Turn `n` is at index `n - 1`. */
  private readonly cards: Card[] = [];
  readonly conversation: Conversation;

  /** With `from`, it has only the later turns, and its conversation is of no use. */
  constructor(from?: RunState) {
    this.timeline = new Timeline(from);
    this.conversation = new Conversation(this.timeline);
  }

  filtered(filter: TimelineFilter, latest?: Latest): readonly (Card | Note)[] {
    if (filter === "state")
      return this.items.filter((item) => (item.kind === "note" ? item.ofState : item.changedState));
    const stored =
      filter === "all" ? this.items : this.items.filter((item) => item.kind === "note" || item.notes.length > 0);
    const unread = this.unreadIn(latest).flatMap(unreadNote);
    return unread.length > 0 ? stored.concat(unread) : stored;
  }

  /** If the timeline is the newer, a worker has just read the inbox. */
  private unreadIn(latest: Latest | undefined): readonly JournalEntry[] {
    return latest?.position === this.timeline.position ? latest.unread : [];
  }

  private answersTo(timed: TimelineCall, latest: Latest | undefined): CallDetail["answers"] {
    const { call, request } = timed;
    const last = answerOf(call);
    const stored = last?.approved === false ? [last] : call.approval.kind === "void" ? [] : approvalsOf(call);
    const unread = this.unreadIn(latest).flatMap((entry) =>
      entry.kind === "answered" && this.timeline.requests.get(entry.pending)?.about === timed ? entry : [],
    );
    return [...stored, ...unread].map(({ approved, by, madeAt }) => ({
      approved,
      by,
      at: madeAt ?? request?.answer?.at,
    }));
  }

  render(item: Card | Note, latest: Latest): TimelineItem {
    return item.kind === "note" ? item : this.drawn(item, latest).item;
  }

  /** Adds a reply's calls from its card, so that the two tabs cannot show different statuses. */
  withCalls(item: ConversationItem, latest: Latest): ConversationItem {
    const card = item.turn && this.cards[item.turn - 1];
    return card ? { ...item, calls: this.drawn(card, latest).briefs } : item;
  }

  private drawn({ content: turn, notes, omittedNotes, diff, summarised }: Card, latest?: Latest): Drawn {
    if ("item" in turn) return turn;
    const { position, number, at, lastAt } = turn;
    const { calls, ...cost } = this.timeline.viewOf(turn, latest);
    const item: Turn = {
      kind: "turn",
      ...{ position, number, at, lastAt, ...cost, notes, omittedNotes, diff, summarised },
      reply: replyOf(turn),
      calls: turn.calls.map((call, index) => ({
        ...detailOf(call, calls[index] as CallView),
        answers: this.answersTo(call, latest),
      })),
    };
    const proposed = calls.filter(({ recheck }) => !recheck);
    return {
      item,
      briefs: proposed.map(({ id, tool, status, label }) => ({ id, tool: cut(tool, 256), status, label })),
    };
  }

  add(entry: JournalEntry): void {
    const event = this.timeline.add(entry);
    this.conversation.add(entry);
    const { turn, call } = event;
    if (turn && event.opensTurn) {
      const before = this.cards.at(-1);
      if (before) before.content = this.drawn(before);
      const opened: Card = { kind: "turn", number: turn.number, content: turn, notes: [], omittedNotes: 0 };
      this.cards.push(opened);
      this.items.push(opened);
    }
    const card = turn && this.cards.at(-1);
    const last = this.cards.at(-1);
    if (last && entry.kind === "summary") last.summarised = true;
    const stateDiff = diffOfState(event);
    if (stateDiff && entry.kind === "transition") {
      const title = entry.stage === "initialize" ? "First state" : "A message changed the state";
      if (card && entry.stage === "reduce") Object.assign(card, { diff: stateDiff, changedState: true });
      else this.place(card, entry, { tone: "plain", title }, { diff: stateDiff, ofState: true });
    }
    if (event.afterCrash && call) {
      const crash = { ...entry, kind: "unknown", source: undefined, call: call.index, cause: WORKER_STOPPED } as const;
      this.place(card, entry, wordingOf({ entry: crash, call }), {});
    }
    // The entry that ends a turn or the run is shown after the card.
    const { openTurn, run } = this.timeline;
    const wording = wordingOf(event);
    const several = wording && call && turn && turn.calls.length > 1;
    const about = several ? { index: call.index, input: cut(JSON.stringify(call.input), GIST_CHARS) } : undefined;
    this.place(openTurn && !run.ending ? card : undefined, entry, wording, { ...extrasOf(event, stateDiff), about });
  }

  private place(card: Card | undefined, entry: JournalEntry, wording: Wording | null, extras: Partial<Note>): void {
    if (!wording || wording.routine) return;
    const { tone, title, text, quote } = wording;
    const [{ position }, at] = [entry, happenedAt(entry)];
    const note: Note = {
      kind: "note",
      ...{ position, at, tone, title, ...extras },
      text: text && cut(text, TEXT_CHARS),
      shown: quote && shownIn(position, quote.value, quote.field),
    };
    if (card && note.ofState) card.changedState = true;
    if (!card) {
      this.items.push(note);
    } else if (card.notes.push(note) > NOTES_PER_TURN) {
      card.notes.shift();
      card.omittedNotes++;
    }
  }
}

function unreadNote(entry: JournalEntry): Note[] {
  const wording = UNREAD_NOTES.has(entry.kind) && wordingOf({ entry });
  if (!wording) return [];
  const { tone, title, text, quote } = wording;
  const said = { text: text && cut(text, TEXT_CHARS), shown: quote && startOf(quote.value) };
  return [{ kind: "note", position: entry.position, at: happenedAt(entry), tone, title, ...said, unread: true }];
}

export function replyOf({ reply }: TimelineTurn): Turn["reply"] {
  if (!reply) return undefined;
  const { at, position } = reply;
  if (reply.kind === "proposal") return { at, model: reply.model, text: shownIn(position, reply.text, "text") };
  return { at, model: "", text: { value: wordingOf({ entry: reply })?.title ?? "" } };
}

function detailOf(timed: TimelineCall, view: CallView): Omit<CallDetail, "answers"> {
  const { call, origin, attempts, endedAt, migratedPosition, outputPosition } = timed;
  const { tool, input, status, label, output = null, error, childRunId, recheck } = view;
  return {
    ...{ status, label, childRunId, attempts, endedAt, recheck },
    tool: cut(tool, 256),
    input: migratedPosition
      ? shownIn(migratedPosition, input, "input")
      : shownIn(origin.position, input, "calls", origin.index, "input"),
    output: outputPosition ? shownIn(outputPosition, output, "output") : undefined,
    error: error && cut(error, TEXT_CHARS),
    key: call.attempt.intent?.idempotencyKey,
    deferred: (call.attempt.kind === "awaiting" && status === "running" && !childRunId) || undefined,
  };
}

function extrasOf({ entry, call, inputBefore = null }: TimelineEvent, stateDiff: Diff | undefined): Partial<Note> {
  if (entry.kind === "asked") return { pendingId: entry.pending };
  if (entry.kind === "decision") return { diff: diffOfChanges(entry.changes) };
  if (call && call.input !== inputBefore) return { diff: diffOf({ input: inputBefore }, { input: call.input }) };
  return stateDiff && entry.kind !== "transition" ? { diff: stateDiff, ofState: true } : {};
}

function diffOfState({ state }: TimelineEvent): Diff | undefined {
  if (!state) return undefined;
  // The first state is shown field by field.
  const diff = diffOf(state.from === null && isObject(state.to) ? {} : state.from, state.to);
  return diff.fields.length > 0 ? diff : undefined;
}

function shownIn(position: number, value: Json, ...path: (string | number)[]): Shown {
  return shown(value, `entries/${position}`, ...path);
}

/** The end of a timeline, read from a snapshot. A long run's page shows it while the whole journal is being read. */
export async function lastTurnsOf(runtime: Runtime, latest: Latest, count: number): Promise<TimelineItem[]> {
  for await (const { from, entries } of entriesFurtherBack(runtime, latest.run.id)) {
    const built = new TimelineItems(from);
    for await (const entry of entries) built.add(entry);
    const all = built.filtered("all", latest);
    // What comes before the first card belongs to a turn whose beginning was not read.
    const whole = from ? all.findIndex(({ kind }) => kind === "turn") : 0;
    if (!from || (whole >= 0 && all.length - whole >= count))
      return all.slice(-count).map((item) => built.render(item, latest));
  }
  return [];
}
