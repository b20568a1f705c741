// What a snapshot and a piece of the past must look like. Their digests show that they are as they were written, and these
// shapes that the rest of the code can take them, whoever wrote them. Only `verify` can tell whether they are true.

import { type Entry, entry } from "../../journal/entry.ts";
import type { Shape } from "../../journal/shape.ts";
import { amount, count, flag, having, json, kinds, list, maybe, oneOf, orNull, text } from "../../journal/shape.ts";
import { EFFECTS, limits, ONCE, quorum, reason, revision, someUsage, usage } from "../../journal/terms.ts";
import { isObject } from "../../util/json.ts";
import type { Call, Edits } from "./call.ts";
import type { PastCall } from "./past.ts";
import type { ControlState, Evidence, LateWrite, Rejection, Turn } from "./run.ts";

function entryOf(kind: Entry["kind"]): Shape<unknown> {
  const tagged = having({ kind: oneOf([kind]) });
  return (value) => tagged(value) ?? entry(value);
}

/** One shape for an object that has a true value at `key`, and another for all else. */
function byFlag(key: string, yes: Shape<unknown>, no: Shape<unknown>): Shape<unknown> {
  return (value) => (isObject(value) && value[key] ? yes : no)(value);
}

const asked = entryOf("asked");
const answered = entryOf("answered");
const intent = entryOf("intent");
const requests = { request: asked, replaced: list(asked), given: list(answered) };
const address = { turn: count, index: count };
const called = { tool: text, input: json };

const outcome = byFlag(
  "ok",
  having({ ...called, ok: flag, output: json }),
  having({ ...called, ok: flag, error: text, code: text, writes: maybe(list(having({ ...called, runId: text }))) }),
);

const call = having<Call & { checkedAt?: number }>({
  ...address,
  ...called,
  providerId: maybe(text),
  effect: oneOf(EFFECTS),
  independent: maybe(flag),
  version: maybe(count),
  rawInput: json,
  restated: orNull(having({ version: maybe(count), input: json, rawInput: json })),
  recheckOf: orNull(text),
  approval: kinds({
    none: having({}),
    asked: having(requests),
    approved: having({ ...requests, answer: answered }),
    void: having({ ...requests, reason: text, answer: orNull(answered), edit: maybe(entryOf("edit")) }),
    rejected: having({ ...requests, answer: answered }),
  }),
  edits: orNull(
    having<Edits>({
      waiting: orNull(entryOf("edit")),
      messages: count,
      outdated: flag,
      refusals: count,
      refused: orNull(having({ by: orNull(text), reason: text })),
      made: orNull(having({ by: orNull(text), input: json, rawInput: json })),
    }),
  ),
  attempt: kinds({
    idle: having({ intent: orNull(intent), cause: orNull(text) }),
    sent: having({ intent, afterUnknown: flag, since: amount }),
    awaiting: having({ intent, deferral: maybe(having({ until: amount, since: amount, deadline: amount })) }),
    unknown: having({
      intent,
      cause: text,
      since: amount,
      deadline: amount,
      stuck: orNull(text),
      transient: maybe(flag),
      refusal: maybe(text),
    }),
    badResult: having({ intent, failure: reason }),
    done: having({ intent: orNull(intent), outcome, wrote: maybe(text), inert: maybe(flag) }),
  }),
  attempts: count,
  tries: count,
  retriesLater: maybe(count),
  retryAt: maybe(amount),
  deferred: maybe(having({ first: maybe(amount), times: count })),
  badResults: count,
  refusedAnswers: count,
  reserved: maybe(list(having({ counter: text, amount }))),
  resultSeq: count,
  checkedAt: maybe(amount),
});

const reply = having({
  text,
  finish: text,
  plan: count,
  by: oneOf(["model", "code", "runtime"]),
  providerCalls: maybe(list(having({ tool: text }))),
  sources: maybe(list(having({}))),
  files: maybe(list(json)),
});

const turn = having<Turn>({
  number: count,
  now: amount,
  checkedAt: amount,
  keysByPosition: flag,
  reply: orNull(reply),
  calls: list(call),
  received: list(having({ message: json, by: maybe(text) })),
  usedBefore: maybe(usage),
});

const ending = having({ status: oneOf(["completed", "failed", "cancelled"]), reason: maybe(reason) });

const control = having<ControlState>({
  id: text,
  started: entryOf("started"),
  key: text,
  head: having({ seq: count, digest: text }),
  format: count,
  bytes: count,
  position: count,

  task: maybe(json),
  revision,
  base: orNull(text),
  declaredInstructions: text,
  decision: orNull(entryOf("decision")),
  carriedOut: orNull(entryOf("decision")),
  newer: orNull(having({ revision: text, policy: orNull(text) })),
  wasMarked: flag,
  handoff: orNull(text),

  budget: usage,
  extensions: someUsage,
  limits,
  usage,

  initialized: flag,
  state: json,
  facts: json,
  turns: count,
  turn: orNull(turn),
  originals: list(having({ id: text, turn: count, tools: maybe(list(text)), live: maybe(flag) })),
  children: count,
  placed: maybe(flag),
  queuedAt: maybe(amount),
  held: list(call),
  holds: having({ count, turn: count }),
  delay: orNull(entryOf("delayed")),
  lateWrites: list(
    having<LateWrite>({
      ...address,
      ...called,
      sentAgain: flag,
      attempt: count,
      attempts: count,
      idempotencyKey: text,
    }),
  ),
  givenUp: list(call),
  rejections: list(
    having<Rejection>({
      tool: text,
      inputDigest: text,
      answer: answered,
      messages: count,
      forOperators: flag,
      needs: maybe(list(quorum)),
      byEdit: maybe(flag),
    }),
  ),
  stalled: having({ turns: count, outcomes: orNull(text) }),
  suspension: orNull(having({ until: maybe(amount), unread: maybe(count) })),
  interrupt: orNull(having({ unread: count })),
  queue: list(entryOf("message")),
  messages: having({ count, latest: list(entryOf("message")) }),
  received: count,
  prompted: count,
  evidence: list(
    having<Evidence>({
      ...called,
      rawInput: json,
      inputDigest: text,
      resultDigest: text,
      ok: flag,
      base: orNull(text),
      stale: flag,
    }),
  ),
  recheck: (value) => (value === false ? undefined : oneOf(["base", "model"])(value)),

  plan: count,
  summary: orNull(having({ text, upTo: count })),
  instructions: text,
  setup: maybe(having({ activeTools: maybe(list(text)), providerTools: maybe(list(text)) })),
  text,
  corrections: count,
  replyFault: orNull(reason),
  starvedReplies: count,
  refusedTypes: list(text),
  modelCall: orNull(entryOf("request")),
  failures: count,
  retry: orNull(having({ at: amount, reason })),
  overflowBytes: orNull(amount),
  bytesPerToken: orNull(amount),

  segment: having({ forgotten: count, from: count, bytes: count }),
  blocked: orNull(entryOf("blocked")),
  stalledAt: orNull(amount),
  cancel: orNull(entryOf("cancel")),
  closing: orNull(ending),
  ending: orNull(ending),
});

export const storedSnapshot: Shape<unknown> = having({
  wakeFrom: count,
  past: having({ count, digest: text }),
  exchanges: count,
  control,
});

export const pieceOfPast: Shape<readonly PastCall[]> = list(
  having<PastCall>({
    ...address,
    ...called,
    version: maybe(count),
    sent: maybe(json),
    exchange: count,
    intent: maybe(having({ now: amount, idempotencyKey: text, key: maybe(text), once: maybe(oneOf(ONCE)) })),
    written: maybe(having({ approvedBy: maybe(orNull(text)) })),
    result: maybe(byFlag("seq", having({ seq: count, digest: text, brief: text }), having({ output: json }))),
    by: maybe(text),
    repeated: maybe(flag),
    child: maybe(having({ id: text, wrote: maybe(text), inert: maybe(flag), family: maybe(text) })),
  }),
);
