import type { Call } from "../../core/state/call.ts";
import { answerOf, openRequest, outcomeOf, requestsOf } from "../../core/state/call.ts";
import { isForOperators, reasonOf } from "../../core/state/concerns.ts";
import { callId, proposedIn, type RunState, type Turn } from "../../core/state/run.ts";
import { conversationOf } from "../../core/state/transcript.ts";
import type { ProviderCall, Source } from "../../journal/entry.ts";
import { type FileValue, filesIn } from "../../journal/file.ts";
import { piecesOf, promptOf } from "../../model/content.ts";
import type { Json } from "../../util/json.ts";
import { isLeased } from "../io/load-row.ts";
import type { IntactRun } from "../io/load-run.ts";
import { type CallStatus, callStatus, type Label, labelOf } from "./call-status.ts";

export type MessageCall = {
  /** Made of the run, the turn and the call's place in it. */
  readonly id: string;
  readonly tool: string;
  readonly input: Json;
  readonly status: CallStatus;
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
  };
  readonly childRunId?: string;
};

/** With `recheck`, the runtime added the call to the turn, to rerun evidence before a write. */
export type CallView = MessageCall & { readonly label: Label; readonly recheck?: true };

/** One step of the conversation. A user's `content` is what was sent, files included; `queued` until it is received. */
export type Message =
  | { readonly role: "user"; readonly text: string; readonly content: Json; readonly queued?: true }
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

export function messagesOf({ run, row, now }: IntactRun): Message[] {
  const messages = [fromUser(promptOf(run.started))];
  for (const exchange of conversationOf(run)) {
    if (exchange.kind === "message") messages.push(fromUser(exchange.message));
    if (exchange.kind === "turn") messages.push(fromTurn(run, exchange.turn, isLeased(row, now)));
  }
  return [...messages, ...run.queue.map(({ message }) => ({ ...fromUser(message), queued: true as const }))];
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

function fromUser(content: Json): Message {
  return {
    role: "user",
    text: piecesOf(content)
      .filter((piece) => typeof piece === "string")
      .join("\n"),
    content,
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
      ...(answer && { approved: answer.approved }),
    }
  );
}
