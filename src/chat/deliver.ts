// Gives a browser's message to its run exactly once, however often it is posted.

import type { Agent } from "../agent/config.ts";
import { hasEnded } from "../core/state/status.ts";
import type { StartOptions } from "../runtime/commands/start.ts";
import { ended } from "../runtime/errors.ts";
import type { ChatState } from "../runtime/queries/chat-state.ts";
import { KeelsonError } from "../util/errors.ts";
import { numberOf, type UIOptions } from "./parts.ts";
import type { ChatPost, ChatRequest } from "./request.ts";
import { cannotRewrite, differs, dropped, numberAmong, rewrite, type Stored, sentTo } from "./rewrite.ts";
import type { Chat, UserChats } from "./user-chats.ts";

export type ChatMessage = NonNullable<ChatRequest["message"]>;

/** How a chat's run begins. The default task is the first message. */
export type ChatStart = Pick<StartOptions, "labels" | "budget" | "priority"> & { readonly task?: unknown };

export type Delivery = {
  readonly chats: UserChats;
  readonly agent: Agent;
  readonly by: string;
  readonly view: UIOptions;
  readonly start: () => Promise<ChatStart>;
};

/** Where the reply is, and the request whose stream it is. */
export type Delivered = { readonly runId: string; readonly request: ChatRequest };

export async function deliver(to: Delivery, chat: Chat, post: ChatPost, message: ChatMessage): Promise<Delivered> {
  try {
    return await deliverTo(to, chat, post, message);
  } catch (thrown) {
    if (!(thrown instanceof KeelsonError && OVERTAKEN.includes(thrown.code))) throw thrown;
    const now = await to.chats.open(post.chatId, message.id);
    if (now.runId === chat.runId && (chat.state || !now.state)) throw thrown;
    return deliver(to, now, post, message);
  }
}

/** What a request meets if another has begun the chat first, or has moved it on to a fork. */
const OVERTAKEN = ["RUN_CONFLICT", "RUN_ENDED", "RUN_DELETED"];

async function deliverTo(to: Delivery, chat: Chat, post: ChatPost, message: ChatMessage): Promise<Delivered> {
  const { runId, state } = chat;
  const replyTo = (reply: number, where = runId): Delivered => ({
    runId: where,
    request: { chatId: post.chatId, answers: [], continues: { reply, steps: 0 } },
  });
  if (!state) {
    await begin(to, chat, message);
    return replyTo(0);
  }
  const stored = findStored(to, chat, state, message);
  if (stored) {
    const finished = state.status === "suspended" || hasEnded(state.status);
    const rewrites = stored.isLast
      ? stored.differs || (post.intent === "regenerate" && finished)
      : post.intent !== "send";
    // A late copy of the first post must not undo an edit.
    if (rewrites && post.intent === "send") throw cannotRewrite();
    if (rewrites) return replyTo(await rewrite(to, chat, state, message, stored), chat.nextRunId);
    if (stored.number !== undefined) return replyTo(stored.number);
    if (!stored.isLast) numberAmong(await sentTo(to.chats.runtime, runId), message);
  }
  // The history gave it this id before an edit made the chat shorter.
  if (!stored && chat.edited && post.intent !== "send" && numberOf("user", message.id) !== undefined) throw dropped();
  // A stored one is not delivered again, but the first try may have been cut short before it told the run's children.
  await to.chats.runtime.send(runId, message.content, { id: message.id, by: to.by });
  // An edit may have replaced the run meanwhile. If the fork has taken the message over, it is not delivered twice.
  if (await to.chats.hasMoved(chat)) throw ended(runId);
  return { runId, request: post };
}

async function begin({ chats, agent, start }: Delivery, chat: Chat, message: ChatMessage): Promise<void> {
  const { task = message.content, labels, ...options } = await start();
  const chatStart = chats.startTags(chat, message).join(".");
  await chats.runtime.start(agent, task, {
    ...options,
    id: chat.runId,
    labels: { ...labels, ...chat.labels, chatStart },
  });
}

function findStored({ chats, view }: Delivery, chat: Chat, state: ChatState, message: ChatMessage): Stored | undefined {
  const { task, last, labels, wasSent } = state;
  const [id, content] = chats.startTags(chat, message);
  const [firstId, firstContent] = labels.chatStart?.split(".") ?? [];
  // After a reload, the browser knows a message by the id that the history gave it.
  const number = id === firstId ? 0 : wasSent ? undefined : numberOf("user", message.id);
  if (number === 0)
    return {
      number,
      isLast: last.number === 0,
      differs: content !== firstContent && differs(message.content, task, view),
    };
  const changed = differs(message.content, last.content, view);
  if (wasSent) return { isLast: last.id === message.id, differs: changed };
  return number !== undefined && number <= last.number
    ? { number, isLast: number === last.number, differs: changed }
    : undefined;
}
