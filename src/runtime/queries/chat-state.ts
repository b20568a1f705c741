// What the chat handler must know of the store and of a run, at a cost that does not grow with the chat.

import { createHmac } from "node:crypto";
import type { Status } from "../../core/state/status.ts";
import { messageKey } from "../../journal/inbox.ts";
import type { Labels } from "../../stores/store.ts";
import { hasCode } from "../../util/errors.ts";
import type { Json } from "../../util/json.ts";
import { intact, loadLatest } from "../io/load-run.ts";
import type { StoreClient } from "../io/store-client.ts";
import { viewOf } from "./run-view.ts";

export type ChatState = {
  readonly status: Status;
  readonly labels: Labels;
  readonly task: Json;
  /** The latest message, read or not. The task is number 0. */
  readonly last: { readonly number: number; readonly id?: string | undefined; readonly content: Json };
  /** Whether a message with the given id was sent to the run. */
  readonly wasSent: boolean;
};

/** The run `id` is to take a chat over, from the message numbered `message` of the `messages` that it has had since its task. */
export type Replacement = {
  readonly id: string;
  readonly by: string;
  readonly message: number;
  readonly messages: number;
  /** The edited message, or for message 0 the task. Without it, the message is answered again as it is. */
  readonly content?: unknown;
  readonly labels?: Labels;
};

/** One for each tenant. The secret is read afresh, since a move changes it and only a lease would tell of that. */
export async function chatKey(store: StoreClient): Promise<string> {
  const { secret } = await store.state();
  return createHmac("sha256", secret)
    .update(JSON.stringify(["chat", store.tenant]))
    .digest("hex");
}

/** Undefined if there never was such a run. */
export async function chatState(store: StoreClient, id: string, messageId?: string): Promise<ChatState | undefined> {
  // Asked first, so that the run as it is then read holds the message.
  const wasSent = messageId !== undefined && (await store.wasPosted(id, messageKey(messageId)));
  const stored = await loadLatest(store, id).catch((thrown) => {
    if (!hasCode(thrown, "RUN_NOT_FOUND")) throw thrown;
  });
  if (!stored) return undefined;
  const { received, queue, messages, task } = intact(stored).run;
  const latest = messages.latest.at(-1);
  const { status, labels } = viewOf(stored);
  const last = { number: received + queue.length, id: latest?.id, content: latest ? latest.message : task };
  return { status, labels, task, last, wasSent };
}
