import type { Throttle } from "../core/machine/program.ts";
import type { Effect, Limits } from "../journal/terms.ts";
import type { Deferred } from "./later.ts";
import type { InputOf, OutputOf, Schema } from "./schema.ts";
import type { Awaitable, Frozen, Jsonified, Unchecked } from "./values.ts";

// Registered symbols, because a CLI and the agent file that it loads may each have their own copy of this module.
export const TOOL: unique symbol = Symbol.for("keelson.tool");
const TOOL_ERROR: unique symbol = Symbol.for("keelson.tool-error");

export function hasBrand(value: unknown, brand: symbol): boolean {
  return typeof value === "object" && value !== null && brand in value;
}

export const DEFAULT_TIMEOUT_MS = 60_000;

/** Throw this when the tool refused and nothing happened. The model is told the message, and the run goes on. */
export class ToolError extends Error {
  override readonly name: string = "ToolError";
  readonly [TOOL_ERROR] = true;
}

export function isToolError(thrown: unknown): boolean {
  return hasBrand(thrown, TOOL_ERROR);
}

export type ErrorSettings = { readonly effect?: string; readonly refused?: (text: string) => boolean };

/** What to throw for an error that a tool gave as its result. Tools give one when they refuse, and when they fail halfway. */
export function reportedError(
  { effect, refused }: ErrorSettings,
  text: string,
  scrub: (text: string) => string = String,
): Error {
  if (effect === "read" || refused?.(text) === true) return new ToolError(scrub(text));
  return new Error(`The tool reported an error, which does not say that nothing happened: ${scrub(text)}`);
}

export type ReconcileContext<Context = Unchecked> = {
  /** The same for every attempt at one write, even after a restore, and for no other write. Send it to whatever carries the effect out. */
  readonly idempotencyKey: string;
  readonly signal: AbortSignal;
  readonly runId: string;
  readonly tenant: string | null;
  /** What the agent's `context` gave. */
  readonly context: Context;
};

export type ToolContext<Context = Unchecked> = ReconcileContext<Context> & {
  /** The digest of the single-use grant that this attempt runs under. */
  readonly grant: string;
  /** Counts from 1. */
  readonly attempt: number;
};

/** `output` is checked like any result of the tool. */
export type Reconciled = { readonly happened: true; readonly output?: unknown } | { readonly happened: false };

/** By the version that each leads to. `from` is the schema of the version before. */
export type MigrationsFrom<From> = {
  readonly [Version in keyof From]: {
    readonly from: From[Version];
    readonly migrate: (old: Frozen<Jsonified<OutputOf<From[Version]>>>) => unknown;
  };
};

export type ToolSettings<Input, From, Context> = {
  /** `write` (the default) is never repeated. `idempotent` is retried under the same key. `read` changes nothing. */
  readonly effect?: Effect;
  /** Default 60,000. */
  readonly timeoutMs?: number;
  /**
   * How widely a write happens only once, unless a person approves a repeat. `tenant` (the default with a `key`): across
   * all runs. `run` (the default without one): in a run and its sub-agents. `false`: identical calls are normal.
   */
  readonly once?: "tenant" | "run" | false;
  /** Bounds its calls across all workers: in the whole `store` (the default), or for each `tenant`. */
  readonly throttle?: Throttle;
  /** Says what a call does, such as the order that it refunds. Without it, the whole input does. */
  readonly key?: (input: Frozen<Input>) => string | number;
  /** Asks the tool's own ledger whether a call with an unknown outcome happened. It gives `defer()` while the work is under way. */
  readonly reconcile?: (input: Input, context: ReconcileContext<Context>) => Awaitable<Reconciled | Deferred>;
  /** Default 1. Raise it when the input changes meaning. */
  readonly version?: number;
  readonly migrations?: MigrationsFrom<From>;
  /** On a read: its result vouches for the base, and is fetched again when the base or the model changes. */
  readonly evidence?: boolean;
  readonly limits?: Partial<Pick<Limits, "argumentBytes" | "resultBytes" | "depth" | "nodes">>;
};

type InputFor<In> = Jsonified<OutputOf<In>>;
type ReturnFor<Out> = Out extends Schema ? Frozen<InputOf<Out>> : unknown;
/** Nothing is known of the output of a tool that always defers, unless it has a schema. */
type Undeferred<Returned> = [Returned] extends [Deferred] ? unknown : Exclude<Returned, Deferred>;

export type ToolConfig<In, Out, Returned, From, Context> = ToolSettings<InputFor<In>, From, Context> & {
  readonly description: string;
  readonly inputSchema: In;
  readonly outputSchema?: Out;
  readonly execute: (input: InputFor<In>, context: ToolContext<Context>) => Awaitable<Returned | Deferred>;
};

export type Tool<Input = unknown, Output = unknown> = {
  readonly [TOOL]: true;
  /** For inference only: it does not exist at run time. */
  readonly "~types"?: { readonly input: Input; readonly output: Output };
};

/** A tool that was discovered at run time, so nothing is known of its types. */
export type DynamicTool = Tool & { readonly dynamic: true };

/** The optional key keeps dynamic calls in a policy's `call` type when these tools are spread among others. */
export type DynamicTools = Readonly<Record<string, DynamicTool>> & { readonly "~dynamic"?: DynamicTool };

type Defined<In, Out, Returned, From, Context, Output> = ToolConfig<In, Out, Returned, From, Context> &
  Tool<InputFor<In>, Jsonified<Output>>;

/** Declares a tool. `defineAgent` checks it. */
export function defineTool<
  In extends Schema,
  Out extends Schema,
  // `const` keeps the literals in what `execute` returns, so that they fit the schema's enums.
  const Returned extends ReturnFor<Out>,
  From = Record<never, never>,
  Context = Unchecked,
>(
  config: ToolConfig<In, Out, Returned, From, Context> & { readonly outputSchema: Out },
): Defined<In, Out, Returned, From, Context, OutputOf<Out>>;
export function defineTool<
  In extends Schema,
  Out extends Schema | undefined = undefined,
  Returned extends ReturnFor<Out> = ReturnFor<Out>,
  From = Record<never, never>,
  Context = Unchecked,
>(
  config: ToolConfig<In, Out, Returned, From, Context>,
): Defined<In, Out, Returned, From, Context, Out extends Schema ? OutputOf<Out> : Undeferred<Awaited<Returned>>>;
export function defineTool(config: object): unknown {
  return { ...config, [TOOL]: true };
}
