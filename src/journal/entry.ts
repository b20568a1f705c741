import { isDeepStrictEqual } from "node:util";
import type { OutcomeCode } from "../util/codes.ts";
import type { Json } from "../util/json.ts";
import type { Shape } from "./shape.ts";
import {
  amount,
  closed,
  count,
  digest,
  each,
  flag,
  integer,
  json,
  kinds,
  list,
  type Of,
  oneOf,
  orNull,
  record,
  text,
} from "./shape.ts";
import {
  change,
  concern,
  DECISIONS,
  EFFECTS,
  limits,
  ONCE,
  quorum,
  reason,
  revision,
  STAGES,
  someLimits,
  someUsage,
  usage,
} from "./terms.ts";

// Every kind of entry, with its closed set of keys. `call` is always an index into the open turn's calls.
// An ordinary turn's entries are built with their keys in sorted order, so that encoding them needs no copy.

/** `input` is the parsed value, and `sent` what the model wrote if that differs. A call with `error` never runs. */
const proposedCall = closed({ tool: text, input: json }, { id: text, sent: json, error: text });
export type ProposedCall = Of<typeof proposedCall>;

/** A call that the provider ran itself. Its result may come in a later reply. With `undeclared`, the agent had not allowed it. */
const providerCall = closed({ tool: text }, { input: json, output: json, failed: flag, undeclared: flag });
export type ProviderCall = Of<typeof providerCall>;

const source = closed({}, { url: text, title: text, filename: text });
export type Source = Of<typeof source>;

const childWrite = closed({ runId: text, tool: text, input: json });
export type ChildWrite = Of<typeof childWrite>;

/**
 * One of `output`, `error` (the tool refused) and `failure` (the result was malformed or over a limit).
 * With the `error` of a child run, `writes` lists the writes that it had made, and `wrote` words them for the model.
 */
export const resultFields = {
  output: json,
  shown: json,
  error: text,
  failure: reason,
  wrote: text,
  writes: list(childWrite),
};
const toolResult = closed({ bytes: count }, resultFields);
export type ToolResult = Of<typeof toolResult>;

/**
 * Below an independent child, `family` names that child's family within the top run, and `places` says how many of that
 * parent's children may work at once. `pools` are the turns of ancestors whose budgets the run draws on.
 */
const parent = closed(
  { id: text, depth: count },
  {
    top: text,
    quotas: flag,
    family: text,
    places: closed({ id: text, agent: text, max: count }),
    pools: list(closed({ id: text, turn: count })),
  },
);

/**
 * What a model call was set up with, beyond the run's revision. `provider` is a fallback's. `modelFamily` and
 * `multiPartResults` are settings of the provider's package that change how messages are written.
 */
const setup = closed(
  {},
  { activeTools: list(text), providerTools: list(text), provider: text, modelFamily: text, multiPartResults: flag },
);
export type Setup = Of<typeof setup>;

/**
 * How a prompt came from the one before. It was `rebuilt` from the journal, or `reopened` when its reasoning was dropped.
 * `bytes` and `weight` are the room for its history. With `unstored`, it holds replies as the provider gave them.
 */
const layout = closed(
  {},
  { rebuilt: flag, reopened: flag, filesFrom: count, bytes: count, weight: count, unstored: flag },
);
export type Layout = Of<typeof layout>;

const side = closed({ version: count, digest });
const selected = { state: json, result: json, until: count, reason, note: text };
const settledCharge = { tokens: count, usd: amount };

/** `slot` is part of the inbox key that it was posted under. `shown` is the `shownDigest` of the request that was approved. */
const answerFields = { roles: list(text), slot: text, shown: text, madeAt: count };

const answeredKeys = { pending: text, approved: flag, by: orNull(text) };
const editKeys = { pending: text, input: json, by: orNull(text) };

// A rejection as it is told to a run that does not have its call.
const toldKeys = { tool: text, by: orNull(text), forOperators: flag };
const toldFields = { reason: text, needs: list(quorum) };
const told = closed(toldKeys, toldFields);

/** In the inbox, a "no" brings along the `rejection` that it amounts to, in case its call is gone when it is read. */
export const answerItems = {
  answered: closed(answeredKeys, { reason: text, ...answerFields, rejection: told }),
  edit: closed(editKeys, { ...answerFields, rejection: told }),
};

/** What people and other processes send through the inbox, and the journal keeps as it came. `madeAt` is when they sent it. */
export const postedEntries = {
  answered: closed(answeredKeys, { reason: text, ...answerFields }),
  /** An approval of other input than was asked about. `edited` or `editRefused` says what came of it. */
  edit: closed(editKeys, answerFields),
  /** A "no" to a call that the run does not have: it was said elsewhere in its family, or came as the call was withdrawn. */
  rejection: closed({ pending: text, ...toldKeys }, toldFields),
  /** `unchecked`: its sender lacked the agent's code, and so its `messageSchema`. */
  message: closed({ message: json }, { id: text, by: text, unchecked: flag, madeAt: count }),
  extended: closed({ budget: someUsage, limits: someLimits, by: orNull(text) }, { madeAt: count }),
  interrupt: closed({ by: orNull(text) }, { madeAt: count }),
  /** An operator has cleared the mark that a restore left on the run. */
  confirmed: closed({ by: orNull(text) }, { madeAt: count }),
  /**
   * What a fork's original did from `turn` on. `tools` are those that it wrote with, and are left out if they cannot be known.
   * A rejection with an `inputDigest` still stands against that very input. A `live` original may do more.
   */
  original: closed(
    {
      id: text,
      turn: count,
      rejections: list(closed(toldKeys, { ...toldFields, inputDigest: text })),
    },
    { tools: list(text), live: flag },
  ),
  cancel: closed({ by: orNull(text) }, { reason: text, madeAt: count }),
};

export const entry = kinds({
  started: closed(
    {
      id: text,
      agent: text,
      task: json,
      labels: record(text),
      budget: usage,
      /** The caller's share of the budget, which a migration combines with the new agent's. */
      callerBudget: someUsage,
      limits,
      revision,
      instructions: text,
      now: count,
    },
    /** `sent` is the task as it was given, if parsing changed it. */
    {
      tenant: text,
      priority: integer,
      sent: json,
      prompt: list(json),
      priced: flag,
      schedule: closed({ id: text, tick: count }),
      /**
       * The first `copied` entries come from the run `of`, and their ids derive from `key`. A fork that `replaces` that
       * run cancels it, and takes over any message that reached it after its first `messages`.
       */
      fork: closed(
        { of: text, turn: count, family: text, copied: count, key: text, now: count },
        { replaces: closed({ messages: count }) },
      ),
      parent,
    },
  ),
  reservation: closed({ stages: closed({}, each(STAGES, count)) }, { replay: flag }),
  /** With `note`, the runtime asks the model for a better answer, and `reason` says what was wrong with this one. */
  transition: closed(
    {
      stage: oneOf(["initialize", "reduce", "receive"]),
      next: oneOf(["continue", "complete", "suspend", "fail"]),
      now: count,
    },
    // The stored text may have a `patch` in place of `state`. See packing.ts.
    { ...selected, patch: json } as typeof selected,
  ),
  /**
   * What came before is a copy. Ids derive from `key` from here on. With `dropsUnread`, the queued messages are left
   * behind. `used` is all that a replaced run had used, and `dropped` the ids of its messages that the fork lacks.
   */
  forked: closed(
    { of: text, turn: count, key: text, by: orNull(text) },
    { dropsUnread: flag, used: usage, dropped: list(text) },
  ),
  /** A write that the run `by` made, which a fork must know of though its own history lacks it. */
  known: closed(
    { by: text, tool: text, input: json, now: count, idempotencyKey: text, output: json },
    { version: count, sent: json, key: text, once: oneOf(ONCE), shown: json },
  ),
  woke: closed({}),
  /** An independent child gives up its place. With `queuedAt`, it has work to do and waits for one. */
  rested: closed({}, { queuedAt: count }),
  /** An interrupt has taken effect. The run sleeps until its next message. */
  paused: closed({}),

  /** The reservation for one model call. With `summarize`, it asks for a summary of the history before that index. */
  request: closed(
    { now: count, tokens: count },
    {
      usd: amount,
      instructions: text,
      setup,
      layout,
      summarize: count,
      fallback: count,
      model: text,
      quotas: list(closed({ counter: text, unit: oneOf(["usd", "tokens"]) })),
    },
  ),
  /**
   * With `keysByPosition`, its calls' idempotency keys are their ids, as they were in format 1. `rawFinish` is the
   * provider's word for an odd ending. `starved`: thinking took the output limit. `commentary` is there, even if
   * empty, when the provider tells remarks on the way from the answer. `bytesPerToken` is what the provider's count of the
   * prompt came to, if that has changed.
   */
  proposal: closed(
    { model: text, text, finish: text, calls: list(proposedCall), tokens: count },
    {
      rawFinish: text,
      starved: flag,
      commentary: text,
      providerCalls: list(providerCall),
      sources: list(source),
      files: list(json),
      usd: amount,
      keysByPosition: flag,
      bytesPerToken: amount,
    },
  ),
  /** `writes` lists, for the model, the writes that the summary stands in for. */
  summary: closed({ model: text, text, ...settledCharge }, { writes: text }),
  unanswered: closed({ reason, ...settledCharge }, { retryAt: count, promptBytes: count, refusedType: text }),
  /** `observe` chose the turn's calls, so no model was asked. */
  chosen: closed({ now: count, calls: list(proposedCall) }),
  /** The runtime reruns evidence: as a turn of its own, or within the open turn, before a write that has waited long. */
  recheck: closed({ now: count, calls: list(proposedCall) }),

  facts: closed({ facts: json }),
  base: closed({ base: text }),
  /** With `byTool` or `byRuntime`, the policy allowed the call. `idempotencyKey` is the one that it would be sent under. */
  asked: closed(
    { call: count, pending: text, reason: text, binding: text, now: count },
    {
      expiresAt: count,
      byTool: flag,
      byRuntime: flag,
      concerns: list(concern),
      again: text,
      idempotencyKey: text,
      needs: list(quorum),
    },
  ),
  /** The call's waiting edit is its input now, as the schema parsed it. The input before counts as rejected. */
  edited: closed({ call: count, input: json }, { sent: json }),
  editRefused: closed({ call: count, reason: text }),
  /** The call's open request no longer stands. */
  withdrawn: closed({ call: count, reason: text }),
  /** An error outcome for a call that was not carried out. */
  refused: closed({ call: count, code: text as Shape<OutcomeCode>, error: text }, { now: count }),
  /** An error outcome for a write that the model must think over. Its request is kept, in case it is proposed again. */
  held: closed({ call: count, cause: oneOf(["message", "evidence"]), error: text }),
  /** The write waits until another run's write of that `identity` is settled, `until` a time, or for a permit. */
  delayed: closed({ call: count, now: count }, { identity: text, until: count, throttled: flag }),
  /** The call gets the `result` of an earlier one under its key. `of` names that call, if this run made it. */
  duplicate: closed(
    { call: count, key: text },
    { of: closed({ turn: count, call: count }), result: closed({ output: json }, { shown: json }) },
  ),
  /**
   * `once` is there unless it is the default. With `repeat`, the same write had been made before. With `idsByPosition`,
   * the requests about this attempt keep the ids that format 1 gave them.
   */
  intent: closed(
    {
      call: count,
      tool: text,
      effect: oneOf(EFFECTS),
      input: json,
      bytes: count,
      state: text,
      grant: text,
      idempotencyKey: text,
      deadline: count,
      now: count,
    },
    {
      key: text,
      once: oneOf(ONCE),
      repeat: flag,
      idsByPosition: flag,
      approval: text,
      quotas: list(closed({ counter: text, amount })),
      /** An independent child has a `family` of its own, and no budget is reserved for it. */
      child: closed({ id: text, budget: usage }, { family: text }),
    },
  ),
  /** The work goes on elsewhere, and `runtime.complete` is to give its result by `until`. */
  deferred: closed({ call: count, until: count }, { source: oneOf(["ledger", "late"]) }),
  /** With `inert`, a child run and its descendants wrote nothing and had no call rejected. */
  observed: closed(
    { call: count, bytes: count },
    {
      ...resultFields,
      source: oneOf(["ledger", "late", "operator", "completion"]),
      by: orNull(text),
      childUsage: usage,
      inert: flag,
      madeAt: count,
    },
  ),
  /** The latest attempt ended without a result. `now` is when a child run was found to be gone. `refusal` is a ToolError that `reconcile` must confirm. */
  unknown: closed(
    { call: count, cause: text },
    { now: count, refusal: text, childUsage: usage, source: oneOf(["completion"]) },
  ),
  /** The latest attempt was never dispatched. With `retryAt` it was, and the tool threw RetryLater. */
  unsent: closed({ call: count, cause: text }, { retryAt: count }),
  /**
   * Why an outcome is still unknown. With `again`, an answer was refused, and the request gets a new id.
   * With `transient`, a worker asks `reconcile` again by itself.
   */
  uncertain: closed({ call: count, reason: text, now: count }, { again: flag, transient: flag }),
  /** No attempt happened, and none still can. */
  absent: closed({ call: count, source: oneOf(["ledger", "operator"]) }, { by: orNull(text), madeAt: count }),
  /** An attempt succeeded after it had been given up for lost, and the run had acted on that. A person must look. */
  lateWrite: closed({ turn: count, index: count, attempt: count }, { output: json }),
  acknowledged: closed({ pending: text, by: orNull(text) }, { madeAt: count }),

  /**
   * With `refused`, the run stays under its old revision. Otherwise it takes on what is given here.
   * `newer` is the code that made the open requests, if today's is older. They then stay open.
   */
  decision: closed(
    { decision: oneOf(DECISIONS), required: list(oneOf(DECISIONS)), changes: list(change) },
    {
      revision,
      base: orNull(text),
      instructions: text,
      task: json,
      budget: usage,
      newer: closed({ revision: digest, policy: orNull(text) }),
      refused: reason,
    },
  ),
  migrated: closed({ call: count, input: json, steps: list(count) }, { sent: json }),
  /** A finished call's input under today's version of its tool, as the policy and `reduce` see it. */
  restated: closed({ call: count, input: json, steps: list(count) }, { sent: json }),
  handoff: closed({
    state: json,
    from: side,
    to: side,
    steps: list(count),
    usage,
    budget: usage,
    previous: orNull(digest),
  }),

  ...postedEntries,
  /** The oldest unreceived message is not received: it was sent unchecked and does not fit, or the run is ending. */
  discarded: closed({ reason: text }),
  /** An inbox item that no longer applied when it was read. A late `output` may be the proof of a second write. */
  ignored: closed({ item: text, reason: text }, { output: json }),
  /** `onCode`: other code may unblock it. `transient`: a worker tries again by itself. */
  blocked: closed(
    { reason, now: count },
    { onCode: flag, transient: flag, needs: closed({ quota: text, amount, terms: text }, { until: count }) },
  ),
  /** With `madeAt`, a person asked for another try. */
  unblocked: closed({}, { by: orNull(text), madeAt: count }),
  cancelled: closed({}),
});

export type Entry = Of<typeof entry>;
export type EntryOf<K extends Entry["kind"]> = Extract<Entry, { kind: K }>;

/** The entry ends a model call, and has what that cost. */
export function endsModelCall(entry: Entry): entry is EntryOf<"proposal" | "summary" | "unanswered"> {
  return entry.kind === "proposal" || entry.kind === "summary" || entry.kind === "unanswered";
}

/** An entry has a value as its schema parsed it, and as it was `sent` only if that differs. */
export function sentIfChanged(sent: Json, parsed: Json): { readonly sent?: Json } {
  return isDeepStrictEqual(sent, parsed) ? {} : { sent };
}
