import type { Budget, Contract, Limits, Once, Revision, Stage } from "../../journal/terms.ts";
import type { Reason } from "../../util/errors.ts";
import { KeelsonError, sentence } from "../../util/errors.ts";
import type { Json } from "../../util/json.ts";
import type { Every } from "../../util/time.ts";
import type { PolicyCall, Verdict } from "../state/call.ts";
import type { TurnResult } from "../state/segment.ts";

/**
 * An agent as the core sees it: data, and synchronous functions whose results are already checked JSON.
 * The core calls those of `ownStages` only inside a stage action. They throw on a bad result.
 */
export interface Program {
  readonly revision: Revision;
  /** The digest of the declared instructions. */
  readonly instructions: string;
  readonly budget: Partial<Budget>;
  /** In place of `DEFAULT_BUDGET`. */
  readonly defaultBudget?: Budget | undefined;
  readonly tools: ReadonlyMap<string, ProgramTool>;
  /** The tools that `configure` has left this run, if it has named any. */
  readonly allowedTools?: readonly string[];
  readonly stateMigrations: Migrations;
  /** The stages that run a user's code, and so need a time limit. */
  readonly ownStages: ReadonlySet<Stage>;
  /** How many other models stand in when its own is unavailable. */
  readonly fallbacks: number;
  readonly has: Readonly<Record<"base" | "context" | "facts" | "prices" | "receive" | "stateSchema", boolean>>;
  /** A resume does not wake it from a suspension. A message does. */
  readonly conversational: boolean;

  initialize(input: StageInput): Selection;
  observe(input: StageInput): Observation;
  authorize(input: AuthorizeInput): Verdict;
  reduce(input: ReduceInput): Selection;
  receive(input: StageInput & { readonly message: Json }): Selection | { readonly invalid: string };
}

export interface ProgramTool {
  readonly contract: Contract;
  readonly timeoutMs: number;
  readonly reconciles: boolean;
  readonly once: Once;
  readonly throttle?: Throttle | undefined;
  readonly limits: Partial<Limits> | undefined;
  readonly key: ((input: Json) => string) | undefined;
  readonly inputMigrations: Migrations;
  /** One that `configures` may get its prices from that, and blocks itself if it needs some and gets none. */
  readonly child:
    | {
        readonly budget: Partial<Budget>;
        readonly hasPrices: boolean;
        readonly configures?: boolean;
        readonly defaultBudget?: Budget | undefined;
        /** Set for independent children: how many may work at once. */
        readonly concurrency?: number | undefined;
      }
    | undefined;
}

export type Throttle = { readonly concurrent?: number; readonly perMinute?: number; readonly per?: "store" | "tenant" };

/** A `count` that is a function is a user's code, and may give anything. */
export type Quota = {
  readonly name: string;
  readonly per: "run" | "tenant" | "store";
  readonly every: Every | undefined;
  readonly max: number;
  readonly count: "usd" | "tokens" | ((call: PolicyCall) => unknown);
};

export type StageInput = { readonly task: Json; readonly state: Json; readonly now: number; readonly limits: Limits };

export type AuthorizeInput = StageInput & {
  readonly call: PolicyCall;
  readonly earlier: readonly PolicyCall[];
  readonly facts: Json;
};

export type ReduceInput = StageInput & TurnResult;

/** `activeTools` is null when all are active. With `calls`, they are the turn, and the model is not asked. */
export type Observation = {
  readonly instructions: string;
  readonly activeTools: readonly string[] | null;
  readonly calls?: readonly PolicyCall[];
};

export type Selection = {
  readonly next: "continue" | "complete" | "suspend" | "fail";
  readonly state: Json;
  readonly result?: Json;
  readonly until?: number;
  readonly reason?: Reason;
  /** Said to the model, in the user's role, before its next turn. */
  readonly note?: string;
};

/** If `faulty`, the schema itself failed, and the value may be right. */
export type Parsed<Value = unknown> =
  { readonly value: Value; readonly issue?: undefined } | { readonly issue: string; readonly faulty?: true };

export function inputSchemaFailed(tool: string, fault: string): KeelsonError {
  const message = `The inputSchema of ${tool} failed: ${sentence(fault)} No call of that turn was run.`;
  return new KeelsonError("SCHEMA_FAILED", message);
}

/** The shape of a state that has no schema. */
export const ANY_SHAPE: readonly string[] = ["state: any"];

/** A schema. `shape` is null where there is no state. */
export type Form = { readonly shape: readonly string[] | null; parse(value: Json): Parsed };

export type Migrations = {
  /** By the version that each leads to. */
  readonly links: ReadonlyMap<number, { readonly from: Form; migrate(old: Json): unknown }>;
  readonly target: Form;
};
