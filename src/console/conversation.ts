import { exchangesOfTurn, type Received } from "../core/state/transcript.ts";
import { filesIn } from "../journal/file.ts";
import type { JournalEntry } from "../runtime/queries/events.ts";
import type { Latest } from "../runtime/queries/latest.ts";
import { firstMessage, type Message, messagesIn, queuedMessage } from "../runtime/queries/messages.ts";
import type { Timeline } from "../runtime/queries/timeline.ts";
import type { ConversationItem } from "./api-types.ts";
import { cut, shown, startOf } from "./preview.ts";

/** The conversation tab's items, without their calls. It keeps only a preview of a large message. */
export class Conversation {
  private readonly timeline: Timeline;
  private readonly closed: ConversationItem[] = [];
  /** How many messages are closed. A discarded one has an item, and is none of them. */
  private count = 0;
  private next: Received | undefined;

  constructor(timeline: Timeline) {
    this.timeline = timeline;
  }

  /** Takes each entry just after the timeline has. */
  add(entry: JournalEntry): void {
    const { run } = this.timeline;
    const messages = entry.kind === "started" ? [firstMessage(run)] : messagesIn(run, run.transcript.exchanges, true);
    for (const message of messages) this.closed.push(itemOf(message, this.count++));
    if (entry.kind === "discarded" && this.next) {
      const message = queuedMessage(this.next);
      this.closed.push({
        ...itemOf(message, this.count),
        text: startOf(message.text),
        queued: false,
        discarded: entry.reason,
      });
    }
    this.next = run.queue[0];
  }

  items({ unread, position }: Latest): ConversationItem[] {
    const { run } = this.timeline;
    // If the timeline is the newer, a worker has just read the inbox.
    const posted = position === run.position ? unread.filter((entry) => entry.kind === "message") : [];
    const open = [...messagesIn(run, exchangesOfTurn(run.turn), true), ...[...run.queue, ...posted].map(queuedMessage)];
    const items = open.map((message, at) => itemOf(message, this.count + at));
    const discarded = "The run ended first.";
    return this.closed.concat(
      items.map((item) => (item.queued && run.ending ? { ...item, queued: false, discarded } : item)),
    );
  }
}

function itemOf(message: Message, index: number): ConversationItem {
  const files = message.role === "user" ? filesIn(message.content) : [];
  return {
    index,
    role: message.role,
    text: shown(message.text, `messages/${index}`, "text"),
    queued: message.role === "user" && message.queued === true,
    files: files.map(({ $file }) => cut($file.filename ?? $file.mediaType, 200)),
    turn: message.role === "assistant" ? message.turn : undefined,
    calls: [],
  };
}
