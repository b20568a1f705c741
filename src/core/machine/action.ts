import type { Entry, EntryOf, Layout, Setup, ToolResult } from "../../journal/entry.ts";
import type { Stage, Usage } from "../../journal/terms.ts";
import type { Reason } from "../../util/errors.ts";
import type { Json } from "../../util/json.ts";
import type { Call } from "../state/call.ts";
import type { Counter, CounterChange } from "../state/counter.ts";
import type { FamilyWrites, Result, ResultPlace } from "../state/past.ts";
import type { Original, RunState } from "../state/run.ts";
import type { Status } from "../state/status.ts";
import type { Mark, WriteChange, WriteRecord } from "../state/write-record.ts";
import type { Observation, Parsed } from "./program.ts";

export type Attempted<T> = { readonly ok: true; readonly value: T } | { readonly ok: false; readonly reason: Reason };

/** All that the core can ask of a driver, with what each gives back. */
type Actions = {
  /**
   * Stores the session's draft and then `tail` as one commit, and calls `session.acknowledge`. A commit with a tail
   * or a release is guarded: it gives false, and stores nothing, while the inbox has unread items. It does the same
   * if the `claim` of an Intent does not hold, or one of `counters` has no room. The session's own changes go with it.
   */
  commit: {
    asks: {
      tail: readonly Entry[];
      claim?: WriteChange;
      counters?: readonly CounterChange[];
      release?: ReleasePlan;
      /** It is not guarded. A release leaves the unread items to the next holder. */
      leavesUnread?: true;
    };
    gives: boolean;
  };
  /** What the store knows of these identities, and whether it has marked the run. */
  writes: { asks: { identities: readonly string[] }; gives: { records: readonly WriteRecord[]; mark: Mark | null } };
  counters: { asks: { names: readonly string[] }; gives: readonly Counter[] };
  /** Loads the other runs of the family that bear on this one, and `also` these. */
  relatives: { asks: { also: readonly string[] }; gives: Relatives };
  /** What all the descendants of its top run had written a moment ago. */
  familyWrites: { asks: { top: string }; gives: FamilyWrites };
  /** Loads only its ancestors, parent first, with their unread inbox items applied. */
  ancestors: { asks: object; gives: readonly RunState[] };
  /** Loads the start of the run's own past, which most wakes do not need. */
  past: { asks: object; gives: unknown };
  /** Reads a large result of the family's past from the journal. Gives nothing if another run had it, and has lost it. */
  recall: { asks: { runId: string; place: ResultPlace }; gives: Result | undefined };
  /** Every revision of the agent that the store has seen, oldest first. */
  revisions: { asks: object; gives: readonly string[] };
  /** Whether this process still awaits an attempt under this key. */
  awaited: { asks: { idempotencyKey: string }; gives: boolean };
  /** Runs the jobs in order, each within the stage time limit, and stops at the first failure. */
  stage: {
    asks: { stage: Stage | "replay" | "prompt"; jobs: readonly (() => unknown)[] };
    gives: StageResults;
  };
  /** Whether the worker has time for these calls, or else for a model call. If not, the session is stopping. */
  time: { asks: { calls?: readonly Call[] }; gives: boolean };
  /** Builds the next model call without making it. */
  prepare: { asks: { observation: Observation; fallback: number | undefined }; gives: Attempted<ModelPlan> };
  /** Makes the call that was prepared last. */
  model: { asks: object; gives: ModelReply };
  /** Parses the stored task, the open calls' inputs and the queued messages with today's schemas. */
  reread: { asks: object; gives: Attempted<Reread> };
  /** Parses input for a tool that an approver or the agent's code gave. */
  parse: { asks: { tool: string; input: Json }; gives: Attempted<Reading> };
  context: { asks: object; gives: Attempted<null> };
  base: { asks: object; gives: Attempted<string> };
  /** Loads the policy's facts. `gated` has the indexes of the calls whose tools ask for approval themselves. */
  facts: { asks: { calls: readonly Call[] }; gives: Attempted<{ facts: Json; gated: readonly number[] }> };
  /** Dispatches calls whose Intents are acknowledged, together. */
  dispatch: { asks: { calls: readonly Call[] }; gives: readonly AttemptResult[] };
  reconcile: { asks: { call: Call; idempotencyKey: string }; gives: Attempted<ToolResult | UnderWay | "absent"> };
  /** Checks a result from outside against the tool's contract, and takes the secrets out of it, or out of `error`. */
  validate: { asks: { call: Call | undefined; output: Json; error?: string | undefined }; gives: ToolResult };
  /** Starts the children that do not exist yet, cancels them if the run is cancelled, and reports on each. */
  children: { asks: { calls: readonly Call[] }; gives: readonly ChildReport[] };
  /** Ends early when the session is stopped or the inbox has an item. */
  sleep: { asks: { ms: number }; gives: undefined };
};

export type ActionOf<K extends keyof Actions> = { readonly do: K } & Readonly<Actions[K]["asks"]>;
export type Action = { [K in keyof Actions]: ActionOf<K> }[keyof Actions];
export type Gives<K extends keyof Actions> = Actions[K]["gives"];

/** Part of the machine. It yields actions, and is resumed with their results. */
export type Steps<T = void> = Generator<Action, T, unknown>;

/** For `yield*`, which gives the action's result under its own type. */
export function act<K extends keyof Actions>(action: ActionOf<K>): Iterable<Action, Gives<K>, unknown> {
  return new Act(action as Action);
}

/** What a generator of one `yield` would do, at a fraction of its cost. */
class Act<T> implements Iterator<Action, T, unknown> {
  private action: Action | undefined;

  constructor(action: Action) {
    this.action = action;
  }

  next(result: unknown): IteratorResult<Action, T> {
    const { action } = this;
    this.action = undefined;
    return action ? { done: false, value: action } : { done: true, value: result as T };
  }

  [Symbol.iterator](): this {
    return this;
  }
}

/** `ancestors` have their unread inbox items applied. `others` are the ended runs that wrote or had a call rejected. */
export type Relatives = {
  readonly ancestors: readonly RunState[];
  readonly others: readonly RunState[];
  /** The top run's originals, as they stand now. The live ones are among `others` too. */
  readonly originals?: readonly Original[];
};

/** What a schema gave, as it would be stored. */
export type Reading = Parsed<Json>;

export type Reread = {
  readonly task: Reading;
  /** By index, the open calls whose input today's schema parses differently, though the tool's contract is the same. */
  readonly calls: ReadonlyMap<number, Reading>;
  /** What is wrong with a waiting message that was valid when it was sent. */
  readonly messageIssue: string | undefined;
};

/** How a run is left when its lease is given up. With `onCode`, a deploy wakes it, since other code may unblock it. */
export type ReleasePlan = { readonly status: Status; readonly wakeAt: number | null; readonly onCode: boolean };

/** The values of the jobs that finished, and why the next one did not. */
export type StageResults = { readonly values: readonly unknown[]; readonly failure?: Reason };

/** A call's worst case. With `summarize`, the history must be compacted up to that index first. */
export type ModelPlan = {
  readonly model?: string;
  readonly tokens: number;
  readonly usd: number;
  readonly summarize?: number;
  /** With `setup` and `layout`, what it takes to build the prompt again. These include the advice of tools' servers. */
  readonly instructions?: string;
  readonly setup?: Setup;
  readonly layout?: Layout;
};

export type ModelReply =
  | EntryOf<"proposal" | "summary">
  | {
      readonly kind: "failed";
      readonly reason: Reason;
      /** The provider turned it away before doing any work. */
      readonly free: boolean;
      /** What it cost, if the reply came whole and cannot be used. */
      readonly spent?: { readonly tokens: number; readonly usd: number };
      /** The media type of a file that the model does not take. */
      readonly refusedType?: string;
      readonly retryable: boolean;
      readonly retryAfterMs?: number;
      /** The size of the prompt, if it was refused as too long. */
      readonly promptBytes?: number;
    };

export type Failure = Extract<ModelReply, { kind: "failed" }>;

/** The tool or its ledger gave `defer()`. */
export type UnderWay = { readonly kind: "deferred"; readonly timeoutMs: number };

export type AttemptResult =
  | UnderWay
  | { readonly kind: "retryLater"; readonly cause: string; readonly afterMs: number }
  | { readonly kind: "returned"; readonly result: ToolResult }
  /** With `ended`, the tool is no longer at work on it. */
  | { readonly kind: "unknown" | "unsent"; readonly cause: string; readonly ended?: true };

export type ChildReport =
  /** `asleep`: it is an independent child that has yet to be given a place. */
  | { readonly kind: "live"; readonly asleep?: boolean }
  /** `movedBase`: it wrote, and saw no change of base. So any change that the parent now finds is the child's own work. */
  | {
      readonly kind: "ended";
      readonly result: ToolResult;
      readonly usage: Usage;
      readonly movedBase?: boolean;
      readonly inert?: boolean;
    }
  /** `unsent`: the child never started, so the call must be authorized again. */
  | { readonly kind: "lost" | "unsent"; readonly cause: string };
