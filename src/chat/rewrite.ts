// Editing a message, or regenerating its reply. The chat moves on to a fork, which has the history before that message.

import { isDeepStrictEqual } from "node:util";
import type { Runtime } from "../runtime/api.ts";
import { internalsOf } from "../runtime/internals.ts";
import type { ChatState } from "../runtime/queries/chat-state.ts";
import { KeelsonError } from "../util/errors.ts";
import type { ChatMessage, Delivery } from "./deliver.ts";
import { type UIOptions, userParts } from "./parts.ts";
import type { Chat } from "./user-chats.ts";

/** `number` is known unless the message went through `send` under this id. `differs` is known for the first and the last. */
export type Stored = { readonly number?: number; readonly isLast: boolean; readonly differs: boolean };

type Sent = { readonly id?: string; readonly by?: string; readonly message: unknown };

/** Gives the number of the message, whose reply the fork now makes. */
export async function rewrite(
  { chats, by, view, start }: Delivery,
  chat: Chat,
  state: ChatState,
  message: ChatMessage,
  stored: Stored,
): Promise<number> {
  const sent = await sentTo(chats.runtime, chat.runId);
  const number = stored.number ?? numberAmong(sent, message);
  // A user must not be able to take back what staff have told the agent.
  if (sent.slice(Math.max(0, number - 1)).some((each) => each.by !== by)) throw cannotRewrite();

  const before = sent[number - 1];
  const edited = before ? differs(message.content, before.message, view) : stored.differs;
  const plan = { id: chat.nextRunId, by, message: number, messages: sent.length };
  let edit: { content?: unknown; labels?: Record<string, string> } = edited ? { content: message.content } : {};
  if (edited && !before) {
    const { task = message.content } = await start();
    const chatStart = [state.labels.chatStart?.split(".")[0], chats.startTags(chat, message)[1]].join(".");
    edit = { content: task, labels: { chatStart } };
  }
  await internalsOf(chats.runtime).replace(chat.runId, { ...plan, ...edit });
  return number;
}

/** Throws if an edit has dropped the message. */
export function numberAmong(sent: readonly Sent[], message: ChatMessage): number {
  const index = sent.findIndex(({ id }) => id === message.id);
  if (index < 0) throw dropped();
  return index + 1;
}

export function dropped(): KeelsonError {
  return new KeelsonError("CHAT_OUT_OF_STEP", "That message is no longer part of this chat. Reload the chat.");
}

export function cannotRewrite(): KeelsonError {
  return new KeelsonError(
    "CHAT_REWRITE_REFUSED",
    "This part of the chat can no longer be changed. Reload the chat, and send a new message.",
  );
}

/** As the browser would show them, since that is all that it can send back. */
export function differs(posted: unknown, stored: unknown, view: UIOptions): boolean {
  return !isDeepStrictEqual(userParts(posted, view), userParts(stored, view));
}

/** The messages that the run has read or will read, from number 1 on. */
export async function sentTo(runtime: Runtime, id: string): Promise<Sent[]> {
  const { entries, unread } = await internalsOf(runtime).entries(id);
  const read: Sent[] = [];
  let queue: Sent[] = [];
  for await (const entry of entries) {
    if (entry.kind === "message") queue.push(entry);
    if (entry.kind === "discarded") queue.shift();
    if (entry.kind === "transition" && entry.stage === "receive") read.push(...queue.splice(0, 1));
    if (entry.kind === "forked" && entry.dropsUnread) queue = [];
  }
  return [...read, ...queue, ...unread().filter((item) => item.kind === "message")];
}
