import { exchangesOfTurn } from "../core/state/transcript.ts";
import { filesIn } from "../journal/file.ts";
import type { JournalEntry } from "../runtime/queries/events.ts";
import type { Latest } from "../runtime/queries/latest.ts";
import { firstMessage, type Message, messagesIn, queuedMessage } from "../runtime/queries/messages.ts";
import type { Timeline } from "../runtime/queries/timeline.ts";
import { clip } from "../util/errors.ts";
import type { ConversationItem } from "./api-types.ts";
import { copyOf, shown } from "./preview.ts";

/** The conversation tab's items, without their calls. It keeps only a preview of a large message. */
export class Conversation {
  private readonly timeline: Timeline;
  private readonly closed: ConversationItem[] = [];

  constructor(timeline: Timeline) {
    this.timeline = timeline;
  }

  /** Takes each entry just after the timeline has. */
  add(entry: JournalEntry): void {
    const { run } = this.timeline;
    const messages = entry.kind === "started" ? [firstMessage(run)] : messagesIn(run, run.transcript.exchanges, true);
    for (const message of messages) this.closed.push(itemOf(message, this.closed.length));
  }

  items({ unread, position }: Latest): ConversationItem[] {
    const { run } = this.timeline;
    // If the timeline is the newer, a worker has just read the inbox.
    const posted = position === run.position ? unread.filter((entry) => entry.kind === "message") : [];
    const open = [...messagesIn(run, exchangesOfTurn(run.turn), true), ...[...run.queue, ...posted].map(queuedMessage)];
    return this.closed.concat(open.map((message, at) => itemOf(message, this.closed.length + at)));
  }
}

function itemOf(message: Message, index: number): ConversationItem {
  const files = message.role === "user" ? filesIn(message.content) : [];
  return {
    index,
    role: message.role,
    text: shown(message.text, `messages/${index}`, "text"),
    queued: message.role === "user" && message.queued === true,
    files: files.map(({ $file }) => copyOf(clip($file.filename ?? $file.mediaType, 200))),
    turn: message.role === "assistant" ? message.turn : undefined,
    calls: [],
  };
}
