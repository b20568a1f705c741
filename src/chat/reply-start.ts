// Where in the journal a stream must begin, so that a late message of a chat costs what an early one does.

import type { RunState } from "../core/state/run.ts";
import type { Entry } from "../journal/entry.ts";
import type { Item } from "../journal/inbox.ts";
import type { Runtime } from "../runtime/api.ts";
import { entriesFurtherBack, type StoredEntries } from "../runtime/queries/entries.ts";
import { Timeline } from "../runtime/queries/timeline.ts";
import type { ChatRequest } from "./request.ts";

/** The first reply to write, if it is known yet, and a snapshot from before that reply began. */
export type ReplyStart = { readonly wanted: number | undefined; readonly snapshot: number };

export async function findStart(runtime: Runtime, id: string, request: ChatRequest | undefined): Promise<ReplyStart> {
  let wanted = request?.continues?.reply;
  for await (const stored of entriesFurtherBack(runtime, id)) {
    const underWay = stored.from ? replyUnderWay(stored.from) : -1;
    if (!request) wanted = await lastWaking(stored);
    const sent = request && (await holds(stored, request.message?.id));
    if (request?.message ? sent : (wanted ?? Infinity) > underWay) return { wanted, snapshot: stored.seq };
  }
  return { wanted, snapshot: 0 };
}

/** The reply that the run's next turn belongs to, or its open one. */
export function replyUnderWay({ received, turn }: RunState): number {
  return received - (turn?.received.length ?? 0);
}

/** A reconnect starts at the last message that woke the run, since the browser may lack the end of any reply after it. */
async function lastWaking({ from, entries }: StoredEntries): Promise<number> {
  const timeline = new Timeline(from);
  let reply = 0;
  for await (const entry of entries) {
    const asleep = entry.kind === "transition" && timeline.run.suspension !== null;
    timeline.add(entry);
    if (asleep) reply = timeline.run.received;
  }
  return reply;
}

async function holds({ unread, entries }: StoredEntries, messageId: string | undefined): Promise<boolean> {
  const isIt = (each: Entry | Item): boolean => each.kind === "message" && each.id === messageId;
  let found = unread().some(isIt);
  // It reads to the end, so that damage is thrown before the response begins.
  for await (const entry of entries) found ||= isIt(entry);
  return found;
}
