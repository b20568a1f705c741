// The dry run of one run: the real machine, with its commits kept in memory, up to its first act on the outside world.

import { isDeepStrictEqual } from "node:util";
import type { Entry, EntryOf } from "../../journal/entry.ts";
import { type Budget, USAGE_KEYS } from "../../journal/terms.ts";
import type { OutcomeCode } from "../../util/codes.ts";
import type { Reason } from "../../util/errors.ts";
import type { Json } from "../../util/json.ts";
import { type Action, act, type Steps } from "../machine/action.ts";
import { readInbox } from "../machine/inbox.ts";
import { block, machine } from "../machine/machine.ts";
import { Block, type Session } from "../machine/session.ts";
import { shortfall, spentOrReserved } from "../state/budget.ts";
import type { Call, PolicyCall } from "../state/call.ts";
import { hasBadResult, isAwaiting, isInDoubt, isUncertain } from "../state/call.ts";
import { idleStatusOf } from "../state/idle-status.ts";
import { type ControlState, openCalls } from "../state/run.ts";
import { applyDecision } from "./apply-decision.ts";
import type { Decided } from "./decide.ts";

/**
 * From the gravest down. `stay` is a run that has already stopped, for a cause that does not lie in the code.
 * `release` has a call that awaits approval, and would go without it.
 */
export const CHECK_OUTCOMES = ["block", "stay", "release", "migrate", "replan", "ask", "continue"] as const;
export type CheckOutcome = (typeof CHECK_OUTCOMES)[number];

/** What a resume would do. */
export type Forecast = {
  /** The first of `outcomes`. */
  readonly outcome: CheckOutcome;
  readonly outcomes: readonly CheckOutcome[];
  readonly decision?: Decided;
  /** Why it would block, or stay as it is. */
  readonly reason?: Reason;
  /** Newer code made its open requests, and this code would leave them open. */
  readonly older?: true;
  /** The state after its migration. */
  readonly state?: Json;
  /** The pending calls' inputs after theirs. */
  readonly inputs?: readonly Json[];
  /** What the model would be told of each pending call that is dropped or refused. */
  readonly dropped?: readonly string[];
  /** The calls that would go without the approval that they await. */
  readonly released?: readonly PolicyCall[];
  /** Why each message that was sent unchecked would be discarded. */
  readonly discarded?: readonly string[];
};

const READS = [
  "stage",
  "prepare",
  "validate",
  "reread",
  "parse",
  "context",
  "base",
  "facts",
  "writes",
  "relatives",
  "familyWrites",
  "ancestors",
  "past",
  "counters",
  "recall",
  "revisions",
  "awaited",
] as const;
/** All that a dry run asks of its driver. None of it changes anything. */
export type Read = Extract<Action, { readonly do: (typeof READS)[number] }>;

type Walk = {
  readonly entries: readonly Entry[];
  /** It ended by giving the run up, and not at an act. */
  readonly released: boolean;
};

type Stop = { readonly outcome: "block" | "stay"; readonly reason: Reason };

/** `leased` says that a live worker is driving the run. */
export function* dryRun(session: Session, leased: boolean): Generator<Read, Forecast, unknown> {
  const { run, now } = session;
  yield* walk(session, readInbox(session));
  const before = idleStatusOf(run, now);
  const calls = openCalls(run);
  // The write that a live worker is waiting on only looks uncertain.
  const unsettled =
    run.lateWrites.length > 0 || (!leased && calls.some((call) => isUncertain(call) || hasBadResult(call)));
  // A resume would let it try again, but a deploy does not.
  const stalled = before.reason?.code === "NO_PROGRESS" && run.queue.length === 0;
  const stops: Stop[] = (unsettled || stalled) && before.reason ? [{ outcome: "stay", reason: before.reason }] : [];
  if (run.cancel) return forecastOf(session, [], stops);

  const { budget } = run;
  const held = run.held.filter(({ approval }) => approval.kind === "asked" || approval.kind === "approved");
  const waits = leased || unsettled || calls.some((call) => awaitsOutside(session, call));
  const { entries, released } = yield* walk(session, waits ? compareOnceSettled(session) : machine(session));
  const { status, reason } = idleStatusOf(run, now);
  if (released && reason && (status === "blocked" || status === "uncertain")) {
    const inCode = run.blocked?.onCode && !run.blocked.transient;
    const anyway = reason.code === before.reason?.code || reason.code === "NO_PROGRESS";
    stops.unshift({ outcome: anyway && !inCode ? "stay" : "block", reason });
  } else stops.unshift(...overLoweredBudget(run, budget));
  // A refusal that is already on record is not written again.
  const refusedAgain = run.decision?.refused && isDeepStrictEqual(run.decision.refused, stops[0]?.reason);
  const decided = refusedAgain ? (run.decision ?? undefined) : only(entries, "decision").at(-1);
  // A held call is asked about anew only once the model proposes it again, which is past the end of a dry run.
  const asksLater = held.some(({ approval }) => approval.kind === "void");
  return forecastOf(session, entries, stops, decided, asksLater);
}

/** A run that waits now would meet the lower total only once it goes on. */
function overLoweredBudget(run: ControlState, before: Budget): Stop[] {
  const spent = spentOrReserved(run);
  const lowered = USAGE_KEYS.filter((key) => run.budget[key] < Math.min(before[key], spent[key]));
  const reason = lowered.length > 0 && shortfall(run, spent, Object.fromEntries(lowered.map((key) => [key, 0])));
  return reason ? [{ outcome: "block", reason }] : [];
}

function awaitsOutside({ program }: Session, call: Call): boolean {
  return isAwaiting(call) || (isInDoubt(call) && program.tools.get(call.tool)?.reconciles === true);
}

/** Pretends that the dispatched calls gave null, and then only compares the run with today's code. */
function* compareOnceSettled(session: Session): Steps {
  for (const { index: call, attempt } of openCalls(session.run)) {
    if (attempt.kind !== "idle") {
      session.record({ kind: "observed", call, source: "operator", output: null, bytes: 0 });
    }
  }
  try {
    yield* applyDecision(session);
  } catch (thrown) {
    if (!(thrown instanceof Block)) throw thrown;
    block(session, thrown);
    yield* act({ do: "commit", tail: [], release: { status: "blocked", wakeAt: null, onCode: true } });
  }
}

function* walk(session: Session, steps: Steps<unknown>): Generator<Read, Walk, unknown> {
  const entries: Entry[] = [];
  const keep = (): void => {
    const { draft } = session;
    // An interrupt or a message drops calls under any code. Only those that a decision drops are the deploy's doing.
    const decides = draft.some(({ kind }) => kind === "decision");
    entries.push(...draft.filter((entry) => decides || entry.kind !== "refused" || entry.code !== "DROPPED"));
    session.acknowledge([], undefined);
  };
  let step = steps.next();
  while (!step.done) {
    const action = step.value;
    if (isRead(action)) {
      step = steps.next(yield action);
    } else if (action.do === "commit" && (action.tail.length === 0 || action.leavesUnread) && !action.release) {
      // Like a model call, a new turn of the code's own is the run's work, and not the deploy's doing.
      if (session.draft.some(({ kind }) => kind === "chosen")) {
        keep();
        return { entries, released: false };
      }
      keep();
      step = steps.next(true);
    } else break;
  }
  keep();
  const last = step.done ? undefined : step.value;
  return { entries, released: last?.do === "commit" && last.tail.length === 0 };
}

function isRead(action: Action): action is Read {
  return (READS as readonly string[]).includes(action.do);
}

function only<K extends Entry["kind"]>(entries: readonly Entry[], kind: K): EntryOf<K>[] {
  return entries.filter((entry): entry is EntryOf<K> => entry.kind === kind);
}

/** The refusals that no change of code brings about. */
const REFUSED_ANYWAY: readonly OutcomeCode[] = ["REJECTED", "SKIPPED", "TOOL_FAILED", "REPEATED"];

function forecastOf(
  { waived }: Session,
  entries: readonly Entry[],
  stops: readonly Stop[],
  decided?: EntryOf<"decision">,
  asksLater = false,
): Forecast {
  const [handoff] = only(entries, "handoff");
  const inputs = only(entries, "migrated").map(({ input }) => input);
  const dropped = only(entries, "refused")
    .filter(({ code }) => !REFUSED_ANYWAY.includes(code))
    .map(({ error }) => error);
  const released = [...waived.values()];
  const discarded = only(entries, "discarded").map(({ reason }) => reason);
  const carriedOut = decided && !decided.refused ? decided.required : [];

  const found = new Set<CheckOutcome>(stops.map(({ outcome }) => outcome));
  if (released.length > 0) found.add("release");
  if (handoff || inputs.length > 0 || decided?.task !== undefined) found.add("migrate");
  if (dropped.length > 0 || carriedOut.includes("REVALIDATE_BASE") || carriedOut.includes("REPLAN_FROM_EVIDENCE")) {
    found.add("replan");
  }
  if (asksLater || only(entries, "asked").length > 0) found.add("ask");
  const [outcome = "continue", ...others] = CHECK_OUTCOMES.filter((each) => found.has(each));
  return {
    outcome,
    outcomes: [outcome, ...others],
    ...(decided && { decision: { decision: decided.decision, required: decided.required, changes: decided.changes } }),
    ...(stops[0] && { reason: stops[0].reason }),
    ...(decided?.newer && { older: true }),
    ...(handoff && { state: handoff.state }),
    ...(inputs.length > 0 && { inputs }),
    ...(dropped.length > 0 && { dropped }),
    ...(released.length > 0 && { released }),
    ...(discarded.length > 0 && { discarded }),
  };
}
