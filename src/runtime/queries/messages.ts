import type { Call } from "../../core/state/call.ts";
import { answerOf, openRequest, outcomeOf, requestsOf } from "../../core/state/call.ts";
import { UNCHECKED } from "../../core/state/completion.ts";
import { isForOperators, reasonOf } from "../../core/state/concerns.ts";
import { applyItem } from "../../core/state/inbox-item.ts";
import { callId, proposedIn, type RunState, type Turn } from "../../core/state/run.ts";
import { conversationOf, type Exchange, exchangeCount, type Received } from "../../core/state/transcript.ts";
import type { ProviderCall, Source } from "../../journal/entry.ts";
import { type FileValue, filesIn } from "../../journal/file.ts";
import type { Quorum } from "../../journal/terms.ts";
import { piecesOf, promptOf } from "../../model/content.ts";
import { type Json, roughSize } from "../../util/json.ts";
import { JournalReader } from "../io/journal-reader.ts";
import { checkedItems } from "../io/load-run.ts";
import { isLeased } from "../io/row.ts";
import type { StoreClient } from "../io/store-client.ts";
import { gather } from "../io/whole-value.ts";
import { type CallStatus, callStatus, type Label, labelOf } from "./call-status.ts";

export type MessageCall = {
  /** Made of the run, the turn and the call's place in it. */
  readonly id: string;
  readonly tool: string;
  readonly input: Json;
  readonly status: CallStatus;
  /** What `resolve` gave is left out until a worker has checked it. */
  readonly output?: Json;
  readonly error?: string;
  /** With `error`: the outcome's code, such as `DENIED`, or the failed observation's. */
  readonly code?: string;
  /** The open request, while the status is `approval`. */
  readonly pendingId?: string;
  /** What a person was asked, and their answer if they have given one. */
  readonly approval?: {
    readonly id: string;
    readonly reason: string;
    readonly approved?: boolean;
    readonly forOperators?: true;
    readonly needs?: readonly Quorum[];
  };
  readonly childRunId?: string;
};

/** With `recheck`, the runtime added the call to the turn, to rerun evidence before a write. */
export type CallView = MessageCall & { readonly label: Label; readonly recheck?: true };

/** One step of the conversation. A user's `content` is what was sent, files included; `queued` until it is received. */
export type Message =
  | {
      readonly role: "user";
      readonly text: string;
      readonly content: Json;
      readonly by?: string;
      readonly queued?: true;
    }
  | {
      readonly role: "assistant";
      readonly text: string;
      readonly turn: number;
      readonly calls: readonly MessageCall[];
      /** What the model said on its way to `text`, where the provider tells the two apart. */
      readonly commentary?: string;
      /** The calls that the provider ran itself. */
      readonly providerCalls?: readonly ProviderCall[];
      readonly sources?: readonly Source[];
      readonly files?: readonly FileValue[];
    };

export type AssistantMessage = Extract<Message, { readonly role: "assistant" }>;

export function messages(store: StoreClient, id: string): Promise<Message[]> {
  return gather(store, id, readMessages(store, id), roughSize, "Read it an entry at a time with events().");
}

/** The conversation, with what the unread inbox adds to it. */
export async function* readMessages(store: StoreClient, id: string): AsyncGenerator<Message, void> {
  const reader = await JournalReader.open(store, id);
  const leased = isLeased(reader.stored.row, reader.stored.now);
  const ready: Message[] = [];
  const keepFrom = (run: RunState): number => {
    if (run.head.seq === 1) ready.push(firstMessage(run));
    ready.push(...messagesIn(run, run.transcript.exchanges, leased));
    return exchangeCount(run);
  };
  let vouched = 0;
  for await (const _ of reader.pages(keepFrom)) {
    // The fold may be one commit ahead of what has been vouched for, so each batch waits for the next.
    yield* ready.splice(0, vouched);
    vouched = ready.length;
  }
  const { run } = reader.chain;
  // A completion may yet be put in doubt, but an operator's word that a call happened stands.
  for (const item of checkedItems(reader.stored, run)) if (item.kind !== "completion") applyItem(run, item);
  yield* [...ready, ...messagesIn(run, conversationOf(run), leased), ...run.queue.map(queuedMessage)];
}

export function firstMessage(run: RunState): Message {
  return fromUser({ message: promptOf(run.started) });
}

export function messagesIn(run: RunState, exchanges: readonly Exchange[], leased: boolean): Message[] {
  return exchanges.flatMap((exchange) => {
    if (exchange.kind === "note") return [];
    return exchange.kind === "turn" ? fromTurn(run, exchange.turn, leased) : fromUser(exchange);
  });
}

export function queuedMessage(message: Received): Message {
  return { ...fromUser(message), queued: true };
}

export function fromTurn(run: RunState, turn: Turn, leased: boolean): AssistantMessage {
  const { reply, number } = turn;
  const described = proposedIn(turn).map((call) => callOf(run, call, leased));
  const { text = "", commentary, providerCalls, sources, files } = reply ?? {};
  return {
    role: "assistant",
    text,
    turn: number,
    calls: described,
    ...(commentary && { commentary }),
    ...(providerCalls && { providerCalls }),
    ...(sources && { sources }),
    ...(files && { files: filesIn(files) }),
  };
}

function fromUser({ message: content, by }: Received): Extract<Message, { readonly role: "user" }> {
  return {
    role: "user",
    text: piecesOf(content)
      .filter((piece) => typeof piece === "string")
      .join("\n"),
    content,
    ...(by !== undefined && { by }),
  };
}

export function callView(run: RunState, call: Call, leased: boolean): CallView {
  const described = callOf(run, call, leased);
  return { ...described, label: labelOf(call, described.status), ...(call.recheckOf !== null && { recheck: true }) };
}

function callOf(run: RunState, call: Call, leased: boolean): MessageCall {
  const { tool, input } = call;
  const { intent } = call.attempt;
  const approval = approvalOf(run, call);
  const status = callStatus(run, call, leased);
  return {
    id: callId(run, call),
    tool,
    input,
    ...(intent?.child && { childRunId: intent.child.id }),
    ...(approval && { approval }),
    status,
    ...(status === "approval" && { pendingId: openRequest(call)?.pending }),
    ...resultOf(call),
  };
}

function resultOf(call: Call): Pick<MessageCall, "output" | "error" | "code"> {
  const { attempt } = call;
  const outcome = outcomeOf(call);
  if (outcome?.ok && outcome.output === UNCHECKED) return {};
  if (outcome) return outcome.ok ? { output: outcome.output } : { error: outcome.error, code: outcome.code };
  return attempt.kind === "badResult" ? { error: attempt.failure.message, code: attempt.failure.code } : {};
}

function approvalOf(run: RunState, call: Call): MessageCall["approval"] {
  const answer = call.approval.kind === "void" ? null : answerOf(call);
  const open = run.ending || run.cancel || run.interrupt ? undefined : openRequest(call);
  const ask = answer ? requestsOf(call).find(({ pending }) => pending === answer.pending) : open;
  return (
    ask && {
      id: ask.pending,
      reason: reasonOf(ask),
      ...(isForOperators(ask) && { forOperators: true }),
      ...(ask.needs && { needs: ask.needs }),
      ...(answer && { approved: answer.approved }),
    }
  );
}
