import { canonical, shortDigest } from "../../journal/canonical.ts";
import type { Head } from "../../journal/commit.ts";
import type { EntryOf, Setup } from "../../journal/entry.ts";
import type { Budget, Limits, Quorum, Revision, Usage } from "../../journal/terms.ts";
import type { Reason } from "../../util/errors.ts";
import type { Json } from "../../util/json.ts";
import type { PolicyCall } from "./call.ts";
import { type Call, type CallAddress, countsForPolicy, isOpen } from "./call.ts";
import type { Said } from "./reply.ts";
import type { Segment } from "./segment.ts";
import type { EndedStatus } from "./status.ts";
import type { Received, Transcript } from "./transcript.ts";

/** What a run's entries add up to. Only `apply` changes it, live and on recovery alike. */
export type RunState = ControlState & { readonly transcript: Transcript };

/** What the run's next step depends on. It is plain JSON, and holds no finished turn and no pointer to one. */
export type ControlState = {
  readonly id: string;
  readonly started: EntryOf<"started">;
  /** Tells this run from any other with its id. Call ids and pending ids derive from it. */
  key: string;
  head: Head;
  /** The format of the last commit. */
  format: number;
  /** The length of its commits' texts. */
  bytes: number;
  /** How many entries have been applied. */
  position: number;

  /** The task, as the latest `taskSchema` parsed it. */
  task: Json;
  revision: Revision;
  base: string | null;
  /** The digest of the agent's declared instructions. */
  declaredInstructions: string;
  /** The latest decision. One that was refused is dropped once the run goes on without it. */
  decision: EntryOf<"decision"> | null;
  /** The latest decision that was not refused. */
  carriedOut: EntryOf<"decision"> | null;
  /** The code that made the open requests, while the run is driven by older code. */
  newer: NonNullable<EntryOf<"decision">["newer"]> | null;
  /** A restore marked it, and an operator has cleared the mark. */
  wasMarked: boolean;
  /** The digest of the latest `handoff`, the entry that a migration of the state writes. */
  handoff: string | null;

  budget: Budget;
  /** The ceilings that operators have set, which outlast a migration. */
  extensions: Partial<Budget>;
  limits: Limits;
  usage: Usage;

  initialized: boolean;
  /** The agent's own state. */
  state: Json;
  facts: Json;
  /** How many turns this run has begun. `usage.turns` also counts its children's. */
  turns: number;
  turn: Turn | null;
  /** For a fork: the runs that it parted from, unless they have ended without another write. */
  originals: readonly Original[];
  /** How many child runs it has begun. */
  children: number;
  /** It works for an independent child, and has taken one of the places. */
  placed?: boolean;
  /** Since when it has waited for one. */
  queuedAt?: number;
  /**
   * Calls of earlier turns that were held, and whose requests stand until the run next suspends or ends. One that was
   * held for a message keeps its turn's `checkedAt`.
   */
  held: readonly (Call & { readonly checkedAt?: number })[];
  /** How many turns in a row have had their writes held for a message, and the last of them. */
  holds: { readonly count: number; readonly turn: number };
  /** What the next write waits for. */
  delay: EntryOf<"delayed"> | null;
  /** Attempts that succeeded after the run had given them up, and that no person has acknowledged yet. */
  lateWrites: readonly LateWrite[];
  /** The latest writes of closed turns for which an attempt may still report success. */
  givenUp: readonly Call[];
  /** Those that may still stop a call, oldest first. */
  rejections: readonly Rejection[];
  /** How many turns in a row have made no progress, and the digest of the last turn's outcomes. */
  stalled: { readonly turns: number; readonly outcomes: string | null };
  /** The first `unread` queued messages came before an interrupt, and do not wake the run. */
  suspension: { readonly until?: number; readonly unread?: number } | null;
  /** An interrupt that has yet to take effect, and how many messages were queued when it came. */
  interrupt: { readonly unread: number } | null;
  /** Messages that `receive` has not seen yet, oldest first. */
  readonly queue: EntryOf<"message">[];
  /** How many messages it has been sent, and the latest few. */
  messages: { readonly count: number; readonly latest: readonly EntryOf<"message">[] };
  /** How many of them `receive` has seen. */
  received: number;
  /** How many had been received when the model last replied. */
  prompted: number;
  /** The latest call of each evidence tool and input, oldest first. Of each tool, as many as one turn can rerun. */
  evidence: Evidence[];
  /** Why the evidence must be rerun: for a new base before any turn, and for a new model before the model's next. */
  recheck: "base" | "model" | false;

  /** Goes up each time that the model's plan is thrown away, after a change of model, effort or base. */
  plan: number;
  /** Stands in, in the prompt, for the transcript's exchanges before `upTo`. */
  summary: { readonly text: string; readonly upTo: number } | null;
  /** The instructions of the latest model call. */
  instructions: string;
  /** The setup of the latest model call, once one has had any. */
  setup?: Setup;
  /** The model's latest reply. */
  text: string;
  /** How many times in a row the model has been asked for a better final answer. */
  corrections: number;
  /** What is wrong with the model's replies. The run blocks on it before it does any more. */
  replyFault: Reason | null;
  /** How many of this model's replies had their output limit taken by thinking. */
  starvedReplies: number;
  /** The media types that this model has refused as files. */
  refusedTypes: readonly string[];
  /** A model call that is reserved and not yet answered. */
  modelCall: EntryOf<"request"> | null;
  /** Model calls that have failed since the last answer. */
  failures: number;
  retry: { readonly at: number; readonly reason: Reason } | null;
  /** The size of the smallest prompt that the model refused as too long. */
  overflowBytes: number | null;
  /** How much text this model counts as a token, once it is known. */
  bytesPerToken: number | null;

  segment: Segment;
  blocked: EntryOf<"blocked"> | null;
  /** When the run first stopped on something, since it last made progress. */
  stalledAt: number | null;
  cancel: EntryOf<"cancel"> | null;
  /** An ending that takes effect later in its commit, once each queued message is received or discarded. */
  closing: Ending | null;
  ending: Ending | null;
};

export type Original = Omit<EntryOf<"original">, "kind" | "rejections">;

type Ending = { readonly status: EndedStatus; readonly result?: Json; readonly reason?: Reason };

export type Turn = {
  readonly number: number;
  /** The time that `observe` was given. */
  now: number;
  /** When its calls were proposed, or its evidence was last rerun. */
  checkedAt: number;
  /** Its calls' idempotency keys are their ids, because an earlier release proposed them. */
  keysByPosition: boolean;
  /** Null until its calls are chosen: by the model, by the agent's code, or by the runtime, to rerun evidence. */
  reply: (Said & { readonly plan: number; readonly by: "model" | "code" | "runtime" }) | null;
  calls: readonly Call[];
  /** The messages received since the reply. They follow the turn into the transcript when it closes. */
  received: readonly Received[];
  /** Set once it has started an independent child: what the run had used by then. Its pool counts the rest. */
  usedBefore?: Usage;
};

/** The result of an evidence tool. It goes `stale` when the world may have changed since. */
export type Evidence = Pick<Call, "tool" | "input" | "rawInput"> & {
  readonly inputDigest: string;
  readonly resultDigest: string;
  readonly ok: boolean;
  readonly base: string | null;
  stale: boolean;
};

/** `messages` is how many the run had been sent by then. `forOperators` and `needs` are about the request that was rejected. */
export type Rejection = {
  readonly tool: string;
  readonly inputDigest: string;
  readonly answer: EntryOf<"answered">;
  readonly messages: number;
  readonly forOperators: boolean;
  readonly needs?: readonly Quorum[];
  readonly byEdit?: true;
};

export type LateWrite = CallAddress &
  PolicyCall & {
    /** By this call, or by another while this one was idle. */
    readonly sentAgain: boolean;
    readonly attempt: number;
    readonly attempts: number;
    readonly idempotencyKey: string;
  };

/** The calls that the model or the runtime chose for the turn, without the evidence that was rerun before a write. */
export function proposedIn({ calls }: Turn): readonly Call[] {
  return calls.at(-1)?.recheckOf ? calls.filter(({ recheckOf }) => recheckOf === null) : calls;
}

/** The calls that a person may be asked about: the open ones, and those that are held. */
export function askableCalls(run: ControlState): Call[] {
  return [...openCalls(run), ...run.held];
}

export function openCalls(run: ControlState): Call[] {
  return run.turn?.calls.filter(isOpen) ?? [];
}

/** A call of the open turn, or an earlier one for which a late result matters. */
export function callAt({ turn, givenUp }: ControlState, at: CallAddress): Call | undefined {
  if (turn?.number === at.turn) return turn.calls[at.index];
  return givenUp.find((call) => call.turn === at.turn && call.index === at.index);
}

/** The ids of the child runs that the run waits for. */
export function liveChildren(run: ControlState): string[] {
  return openCalls(run).flatMap(({ attempt }) => (attempt.kind === "awaiting" ? (attempt.intent.child?.id ?? []) : []));
}

/** What a policy is given as `earlier`. */
export function earlierCalls(turn: Turn, call: Call): Call[] {
  return turn.calls.slice(0, call.index).filter(countsForPolicy);
}

/** The key that the call was sent under, or would be. It is the call's id until an identity gives it a key. */
export function idempotencyKeyOf(run: ControlState, call: Call): string {
  const asked = call.approval.kind === "none" ? undefined : call.approval.request.idempotencyKey;
  return call.attempt.intent?.idempotencyKey ?? asked ?? callId(run, call);
}

export function callId(run: ControlState, { turn, index }: CallAddress): string {
  return `${run.key}-${turn}-${index}`;
}

const stateDigests = new WeakMap<ControlState, { readonly state: Json; readonly digest: string }>();

export function stateDigest(run: ControlState): string {
  let known = stateDigests.get(run);
  if (!known || known.state !== run.state) {
    known = { state: run.state, digest: shortDigest(canonical(run.state)) };
    stateDigests.set(run, known);
  }
  return known.digest;
}

/** Whether the next entry is a copy, which tells of the original's work and not of this run's. */
export function isCopying({ started, position }: ControlState): boolean {
  return position < (started.fork?.copied ?? 0);
}
