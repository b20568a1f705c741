import type { LanguageModelV4, SharedV4ProviderOptions } from "@ai-sdk/provider";
import type { Source } from "../journal/entry.ts";
import type { FileValue } from "../journal/file.ts";
import type { Budget, Limits } from "../journal/terms.ts";
import type { Every } from "../util/time.ts";
import type { CallOf, OutcomeOf, Policy } from "./policy.ts";
import { hasBrand, type MigrationsFrom, type Tool } from "./tool.ts";
import type { Awaitable, Frozen, Unchecked } from "./values.ts";

export const AGENT: unique symbol = Symbol.for("keelson.agent");

export const EFFORTS = ["provider-default", "none", "minimal", "low", "medium", "high", "xhigh", "max"] as const;

/** US dollars for a million tokens. */
export type Prices = {
  readonly input: number;
  readonly output: number;
  readonly cacheRead?: number;
  readonly cacheWrite?: number;
};

export type Fallback = Pick<AgentSettings, "model" | "prices" | "contextWindow">;

export type Transition<State, Result> =
  | { readonly kind: "continue"; readonly state: State }
  | { readonly kind: "suspend"; readonly state: State; readonly until?: number }
  | { readonly kind: "complete"; readonly result: Result; readonly state?: State }
  | { readonly kind: "fail"; readonly reason: string; readonly state?: State };

/** Keelson's tools, and the AI SDK's `tool()` objects. */
export type ToolSet = Readonly<Record<string, Tool | { readonly inputSchema: unknown } | undefined>>;

/** The settings that no type is inferred from. */
export type AgentSettings = {
  /** Stored runs find their code by this name. */
  readonly name: string;
  readonly model: LanguageModelV4;
  readonly instructions?: string;
  readonly effort?: (typeof EFFORTS)[number];
  /** Default 8,192. Each call reserves this much. */
  readonly maxOutputTokens?: number;
  /** In tokens. Without it, the history is compacted once the provider first refuses it as too long. */
  readonly contextWindow?: number;
  readonly temperature?: number;
  readonly providerOptions?: SharedV4ProviderOptions;
  readonly prices?: Prices;
  /** Tried in order when the model is unavailable. Changing them is no change of revision. */
  readonly fallbacks?: readonly Fallback[];
  /** Suspend after each reply, until the next message. */
  readonly conversational?: boolean;
  readonly budget?: Partial<Budget>;
  readonly limits?: Partial<Limits>;
  /** Default 1. Raise it when the state or a stage changes meaning. */
  readonly version?: number;
};

/** What `configure` may change for one run. The agent's own is the default for each. */
export type Configuration<ToolName extends string = string> = Partial<Fallback> & {
  readonly instructions?: string;
  /** The tools that this run may use. */
  readonly tools?: readonly ToolName[];
  /** Another `max` for these of the agent's quotas. */
  readonly quotas?: Readonly<Record<string, number | undefined>>;
};

/** A budget that many runs share. It also covers the agent's sub-agents. */
export type QuotaSettings<Tools> = {
  /** `run` is a top run with all its descendants. */
  readonly per: "run" | "tenant" | "store";
  /** A period of the UTC calendar. Without it, the quota never starts afresh. */
  readonly every?: Every;
  readonly max: number;
  /** The cost or the tokens of model calls, or the amount of each tool call. */
  readonly count: "usd" | "tokens" | ((input: { readonly call: CallOf<Tools> }) => number);
};

type ToolName<Tools> = NoInfer<"~dynamic" extends keyof Tools ? string : keyof Tools & string>;

type StageInput<Task, State> = { readonly task: Frozen<Task>; readonly state: Frozen<State>; readonly now: number };

/** The functions of an agent. `Initial`, `Reduced` and `Received` are what the three Transition stages return. */
export type AgentCode<Tools, Task, State, Message, Facts, Context, From, Initial, Reduced, Received> = {
  readonly tools?: Tools;
  /** What the model sees of the task. Without it, the model sees all of it. */
  readonly prompt?: (input: { readonly task: Frozen<Task> }) => string | readonly (string | FileValue)[];
  /** Builds what tools need, such as credentials. It runs again on each resume, and is never stored. */
  readonly context?: (input: {
    readonly task: Frozen<Task>;
    readonly runId: string;
    readonly tenant: string | null;
    /** A child run has its parent's. */
    readonly labels: Readonly<Record<string, string>>;
    readonly signal: AbortSignal;
  }) => Awaitable<Context>;
  /** Varies the agent for one run, such as by its tenant's plan. Like `context`, it runs again each time the run is taken up. */
  readonly configure?: (input: {
    readonly task: Frozen<Task>;
    readonly tenant: string | null;
    readonly context: Context;
    readonly runId: string;
    readonly signal: AbortSignal;
  }) => Awaitable<Configuration<ToolName<Tools>> | undefined>;
  /** Runs share a quota by its name, whatever their agents. */
  readonly quotas?: Readonly<Record<string, QuotaSettings<NoInfer<Tools>>>>;
  /** Names the outside revision that the work rests on. */
  readonly base?: (input: {
    readonly task: Frozen<Task>;
    readonly context: Context;
    readonly runId: string;
    readonly tenant: string | null;
    readonly signal: AbortSignal;
  }) => Awaitable<string>;
  readonly policy?: Policy<NoInfer<Tools>, Task, State, Facts, Context>;
  readonly initialize?: (input: { readonly task: Frozen<Task>; readonly now: number }) => Initial;
  readonly observe?: (input: StageInput<Task, State>) => {
    readonly instructions?: string;
    readonly activeTools?: readonly ToolName<Tools>[];
    /** Makes these the turn's calls, with no model call. They pass the schema and the policy as a model's do. */
    // Any text is taken as a name, since TypeScript widens one that is written inside a `map`.
    readonly calls?: readonly { readonly tool: ToolName<Tools> | (string & {}); readonly input?: unknown }[];
  };
  readonly reduce?: (
    input: StageInput<Task, State> & {
      readonly text: string;
      readonly outcomes: readonly OutcomeOf<NoInfer<Tools>>[];
      readonly finishReason: string;
      /** What the model made, and what it cited. */
      readonly files: readonly FileValue[];
      readonly sources: readonly Source[];
      /** Messages that wait. If the run ends now, `receive` still sees them, but the model does not. */
      readonly unread: number;
    },
  ) => Reduced;
  readonly receive?: (input: StageInput<Task, State> & { readonly message: Frozen<Message> }) => Received;
  readonly migrations?: MigrationsFrom<From>;
};

type U = Unchecked;

/** Any agent's configuration, as the code that checks it sees it. */
export type AnyConfig = AgentSettings &
  AgentCode<ToolSet, U, U, U, U, U, U, unknown, unknown, unknown> & {
    readonly [K in "taskSchema" | "stateSchema" | "messageSchema" | "resultSchema"]?: unknown;
  };

export type AgentTypes = { start: unknown; task: unknown; state: unknown; result: unknown };

export type Agent<Types extends AgentTypes = AgentTypes> = {
  readonly [AGENT]: true;
  readonly name: string;
  /** For inference only: it does not exist at run time. */
  readonly "~types"?: Types;
  /** A tool that starts this agent as a durable child run. Its input is the task, or `{ task }` for a string. */
  asTool<From = Record<never, never>>(options?: {
    readonly description?: string;
    /** Makes the children of one turn independent, even if they write, and lets this many of them work at once. */
    readonly concurrency?: number;
    /** The tool has this agent's `version`. These carry a call that has not started yet to a higher one. */
    readonly migrations?: MigrationsFrom<From>;
  }): Tool<Types["task"] extends string ? { task: string } : Types["task"], Types["result"]>;
};

export function isAgent(value: unknown): value is Agent {
  return hasBrand(value, AGENT);
}
