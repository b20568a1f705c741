// Each kind of entry in words, for the CLI and the console. A new kind needs a row in WORDING, and nothing else.

import { approvalsOf, isMet, needsInWords } from "../../core/state/approvers.ts";
import { type Call, isRejected } from "../../core/state/call.ts";
import { reasonOf } from "../../core/state/concerns.ts";
import type { Entry, EntryOf } from "../../journal/entry.ts";
import type { Decision } from "../../journal/terms.ts";
import { timeOf } from "../../util/errors.ts";
import type { Json } from "../../util/json.ts";
import { FAILED, labelOf, type Tone } from "./call-status.ts";
import type { TimelineEvent } from "./timeline.ts";

export type Wording = {
  readonly tone: Tone;
  readonly title: string;
  readonly code?: string;
  readonly text?: string;
  /** A value to show under the title, and the entry's field that holds it. */
  readonly quote?: { readonly value: Json; readonly field: string };
  /** The console leaves it out, because it is bookkeeping or the turn's card shows it already. */
  readonly routine?: boolean;
};

export const DECISION_MEANINGS: Readonly<Record<Decision, string>> = {
  REJECT_SCHEMA: "This release cannot read the run's format, so the run is left as it is.",
  MIGRATE_STATE: "What the run has stored must be migrated before any new code sees it.",
  REVALIDATE_BASE: "Pending calls are dropped, evidence is gathered again, and the model plans anew.",
  REAUTHORIZE: "Unused approvals are void, and today's policy is asked.",
  MIGRATE_INTENT: "A pending call to a changed tool is migrated and authorized anew, or else dropped.",
  REPLAN_FROM_EVIDENCE: "Pending calls are dropped, and the model plans anew from the results so far.",
  RESUME_PENDING_INTENT: "Nothing that was planned or approved is affected.",
};

export const REQUESTS_KEPT =
  "This code is older than the policy that asked, so open requests stay open until a person answers them.";

/** Only an entry that is about a call is given one. */
type Row<E> = (
  entry: E,
  call: E extends { call: number } | { kind: "answered" | "edit" } ? Call : unknown,
) => Wording | null;

/** A row gives null where each view draws the turn, the reply or the call in its own way. */
const WORDING: { readonly [K in Entry["kind"]]: Row<EntryOf<K>> } = {
  started: ({ task, schedule }) => ({
    tone: "plain",
    title: "Started",
    ...(schedule && { text: `By the schedule ${schedule.id}, for ${timeOf(schedule.tick)}.` }),
    quote: { value: task, field: "task" },
  }),
  reservation: ({ replay }) => (replay ? routine("Taken up again from its journal") : null),
  transition: ({ next, result = null, reason, note }) => {
    if (next === "complete") return { tone: "good", title: "Completed", quote: { value: result, field: "result" } };
    if (next === "fail") return { tone: "bad", title: "Failed", text: reason?.message };
    if (next === "suspend") return { tone: "plain", title: "Paused" };
    return note === undefined ? null : routine("The model is told", note);
  },
  forked: (entry) => ({
    tone: "attention",
    title: `Forked from run ${entry.of}${by(entry)}`,
    text: `All before turn ${entry.turn} is a copy of what that run did.`,
  }),
  original: ({ id, tools }) =>
    tools?.length === 0
      ? null
      : {
          tone: "plain",
          title: `A person is asked before ${tools?.join(", ") ?? "any write"}`,
          text: `Run ${id} ${tools ? "did that" : "may have done that"} after the point where this fork begins.`,
        },
  known: ({ by: runId, tool }) => routine(`Run ${runId} has called ${tool}`),
  woke: () => ({ tone: "plain", title: "Woke up" }),
  rested: ({ queuedAt }) => (queuedAt === undefined ? null : routine("Queued behind its siblings")),

  request: ({ summarize }) =>
    summarize === undefined ? null : routine("Summarising the older turns, to fit the model's window"),
  proposal: () => null,
  summary: ({ text }) => ({
    tone: "plain",
    title: "Earlier turns were summarised",
    quote: { value: text, field: "text" },
  }),
  unanswered: ({ reason: { code, message } }) => ({
    tone: "attention",
    title: code === "ANSWER_LOST" ? "Recovered from a crash" : "The model did not answer",
    code,
    text: message,
  }),
  chosen: () => routine("Its code chose the calls"),
  recheck: () => routine("Checking its evidence again"),

  facts: ({ facts }) => ({ ...routine("Policy facts"), quote: { value: facts, field: "facts" } }),
  base: ({ base }) => routine("Base", base),
  asked: (entry, { tool }) => ({
    tone: "attention",
    title: `Approval asked for ${tool}${entry.again ? " again" : ""}`,
    text: [entry.again, reasonOf(entry), entry.needs && `(Needs ${needsInWords(entry.needs)}.)`]
      .filter(Boolean)
      .join(" "),
  }),
  answered: (entry, call) =>
    entry.approved
      ? {
          tone: "good",
          title: `${call.tool} approved${by(entry)}`,
          ...(awaitsOthers(call) && { text: "More approvals are needed." }),
        }
      : { tone: "bad", title: `${call.tool} rejected${by(entry)}`, text: entry.reason },
  edit: (entry, { tool }) => ({
    tone: "plain",
    title: `Other input given for ${tool}${by(entry)}`,
    quote: { value: entry.input, field: "input" },
  }),
  rejection: (entry) => ({
    tone: "attention",
    title: `A person is asked before ${entry.tool}, since a call to it was rejected${by(entry)}`,
    text: entry.reason,
  }),
  edited: (_, { tool }) => ({
    tone: "attention",
    title: `${tool} was edited, and its earlier input counts as rejected`,
  }),
  editRefused: ({ reason }, { tool }) => ({ tone: "bad", title: `The edit of ${tool} was refused`, text: reason }),
  withdrawn: ({ reason }, { tool }) => ({ tone: "plain", title: `Approval no longer asked for ${tool}`, text: reason }),
  refused: ({ code, error }, call) => ({
    tone: code === "REPEATED" ? "attention" : "bad",
    title: `${call.tool} ${labelOf(call, "error") === FAILED ? "failed" : "was not run"}`,
    code,
    text: error,
    // A rejection has a line of its own, unless it was an earlier call's.
    routine: isRejected(call),
  }),
  held: ({ cause, error }, { tool }) => ({
    tone: "attention",
    title: `${tool} was held, ${cause === "message" ? "until the model has read a new message" : "because its evidence has changed"}`,
    text: cause === "evidence" ? error : undefined,
  }),
  delayed: ({ identity, throttled }, { tool }) => ({
    tone: "attention",
    title: throttled
      ? `${tool} waits for room under its throttle`
      : `${tool} waits ${identity ? "for another run that is making the same write" : "until no attempt from before the restore can land"}`,
  }),
  duplicate: ({ key }, { tool }) => routine(`${tool} was already done under the key ${key}, so that result is used`),
  intent: () => null,
  deferred: ({ until }, { tool }) => ({
    tone: "plain",
    title: `${tool} is under way`,
    text: `Its result is to come by ${timeOf(until)}.`,
  }),
  observed: (entry, { tool }) => {
    const { failure, error, source } = entry;
    if (failure) {
      return { tone: "bad", title: `${tool} gave an unusable result`, code: failure.code, text: failure.message };
    }
    if (error !== undefined) return { tone: "bad", title: `${tool} failed`, text: error, routine: !source };
    if (source === "completion") return { tone: "good", title: `${tool} was completed${by(entry)}` };
    if (source === "late") return { tone: "good", title: `The result of ${tool} arrived late` };
    return source ? { tone: "good", title: `${tool} confirmed as done${by(entry)}` } : null;
  },
  unknown: ({ cause }, { tool }) => ({ tone: "attention", title: `${tool} ended without a result`, text: cause }),
  unsent: ({ cause, retryAt }, { tool }) => ({
    tone: "attention",
    title: retryAt === undefined ? `${tool} was never sent` : `${tool} is to be tried again at ${timeOf(retryAt)}`,
    text: cause,
  }),
  uncertain: ({ reason }, { tool }) => ({
    tone: "attention",
    title: `Nobody knows whether ${tool} happened`,
    text: reason,
  }),
  absent: (entry, { tool }) => ({ tone: "plain", title: `${tool} confirmed as not done${by(entry)}` }),
  lateWrite: ({ turn, attempt }) => ({
    tone: "bad",
    title: `A write of turn ${turn} went through after it had been given up`,
    text: `It was attempt ${attempt}. A person must check what it did.`,
  }),
  acknowledged: (entry) => ({ tone: "good", title: `The late write was acknowledged${by(entry)}` }),

  decision: ({ refused, changes, required, newer }) => ({
    tone: refused ? "bad" : "attention",
    title: `Change found: ${[...new Set(changes.map(({ field }) => field))].join(", ")}`,
    text:
      refused?.message ??
      [...required.map((each) => `${DECISION_MEANINGS[each]} (${each})`), ...(newer ? [REQUESTS_KEPT] : [])].join("\n"),
  }),
  migrated: (_, { tool }) => ({ tone: "plain", title: `The input of ${tool} was converted for its new version` }),
  restated: (_, { tool }) => ({
    tone: "plain",
    title: `This call to ${tool} is now read under today's version of the tool`,
  }),
  handoff: ({ from, to }) => ({ tone: "plain", title: `Handed over from version ${from.version} to ${to.version}` }),

  message: (entry) => ({
    tone: "plain",
    title: `Message sent${by(entry)}`,
    quote: { value: entry.message, field: "message" },
  }),
  discarded: ({ reason }) => ({ tone: "bad", title: "A message was discarded", text: reason }),
  ignored: ({ reason }) => ({ tone: "plain", title: "An answer or a message no longer applied", text: reason }),
  extended: (entry) => ({
    tone: "good",
    title: `Extended${by(entry)}`,
    text: Object.entries({ ...entry.budget, ...entry.limits })
      .map(([key, total]) => `${key} to ${total.toLocaleString("en-US", { maximumFractionDigits: 20 })}`)
      .join(", "),
  }),
  blocked: ({ reason: { code, message } }) => ({ tone: "bad", title: "Blocked", code, text: message }),
  unblocked: (entry) =>
    entry.madeAt === undefined
      ? { tone: "good", title: "No longer blocked" }
      : { tone: "plain", title: `Another try asked for${by(entry)}` },
  interrupt: (entry) => ({ tone: "attention", title: `Interrupted${by(entry)}` }),
  paused: () => ({ tone: "plain", title: "Paused until the next message" }),
  confirmed: (entry) => ({ tone: "good", title: `The mark of a restore was cleared${by(entry)}` }),
  cancel: (entry) => ({ tone: "bad", title: `Cancelled${by(entry)}`, text: entry.reason }),
  cancelled: () => ({ tone: "plain", title: "Stopped for good" }),
};

export function wordingOf({ entry, call }: Pick<TimelineEvent, "entry" | "call">): Wording | null {
  return (WORDING[entry.kind] as (entry: Entry, call: Call | undefined) => Wording | null)(entry, call);
}

function awaitsOthers(call: Call): boolean {
  return call.approval.kind === "asked" && !isMet(call.approval.request, approvalsOf(call));
}

function routine(title: string, text?: string): Wording {
  return { tone: "plain", title, text, routine: true };
}

function by({ by: name, source }: { readonly by?: string | null; readonly source?: string }): string {
  if (source === "ledger") return " by the tool's own records";
  return name ? ` by ${name}` : "";
}
