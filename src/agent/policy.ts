import type { Verdict } from "../core/state/call.ts";
import type { ChildWrite } from "../journal/entry.ts";
import type { OutcomeCode } from "../util/codes.ts";
import { Validator } from "../util/validator.ts";
import type { DynamicTool, Tool } from "./tool.ts";
import type { Awaitable, Frozen, Jsonified } from "./values.ts";

const OPTIONS = new Validator("INVALID_ARGUMENT", "ask", "options");

export function allow(): Verdict {
  return { kind: "allow" };
}

export type AskOptions = {
  readonly expiresInMs?: number;
  /** Only someone with this role may answer. */
  readonly role?: string;
  /** How many different people must approve. Default 1. */
  readonly count?: number;
};

/** Waits for a person. Put the terms in the reason: when it changes, the person is asked again. */
export function ask(reason: string, options?: AskOptions): Verdict {
  if (options === undefined) return { kind: "ask", reason };
  OPTIONS.expect(Object.prototype.toString.call(options) === "[object Object]", "be { expiresInMs, role, count }");
  OPTIONS.object(options, ["expiresInMs", "role", "count"]);
  return { kind: "ask", reason, ...options };
}

/** The model is told the reason, and the run goes on. */
export function deny(reason: string): Verdict {
  return { kind: "deny", reason };
}

// The brackets keep the AI SDK's Tool, which is a union over its kinds of tool, in one piece.
type TypesOf<T> = [T] extends [Tool<infer Input, infer Output>]
  ? { input: Input; output: Output }
  : [T] extends [{ execute?: (input: infer Input, options: never) => infer Returned }]
    ? {
        input: Jsonified<Input>;
        output: Jsonified<Returned extends AsyncIterable<infer Last> ? Last : Awaited<Returned>>;
      }
    : { input: unknown; output: unknown };

type Described<Name, T> = [T] extends [DynamicTool | { type: "dynamic" }]
  ? { dynamic: true; tool: string; input: unknown; output: unknown }
  : { dynamic?: undefined; tool: Name } & TypesOf<T>;

type Each<Tools> = { [Name in keyof Tools & string]: Described<Name, NonNullable<Tools[Name]>> }[keyof Tools & string];

type AsCall<D> = D extends { output: unknown } ? Frozen<Omit<D, "output">> : never;

type AsOutcome<D> = D extends { output: infer Output }
  ?
      | (AsCall<D> & { readonly ok: true; readonly output: Frozen<Output>; readonly duplicate?: true })
      | (Pick<AsCall<D>, keyof AsCall<D> & ("tool" | "dynamic")> & Failure)
  : never;

/** The input of a call that failed may be anything that the model wrote. */
type Failure = {
  readonly input: unknown;
  readonly ok: false;
  readonly error: string;
  readonly code: OutcomeCode;
  /** With `PARTLY_DONE`: the writes that a sub-agent made before it failed. */
  readonly writes?: readonly ChildWrite[];
};

/** A proposed call: a union over the agent's tools. */
export type CallOf<Tools> = AsCall<Each<Tools>>;

/** What became of a call. One to a tool that does not exist is a failure too, under the name that the model gave. */
export type OutcomeOf<Tools> = AsOutcome<Each<Tools>>;

export type Policy<Tools, Task, State, Facts, Context> = {
  /** Change it whenever the rules change. That voids every unused approval. */
  readonly version: string;
  /** Reads the outside facts that `authorize` needs, before each grant. They are journaled. */
  readonly load?: (input: {
    readonly task: Frozen<Task>;
    readonly context: Context;
    /** This turn's calls that have run or still may: all that `authorize` can get as `call` or in `earlier`. */
    readonly calls: readonly CallOf<Tools>[];
    readonly runId: string;
    readonly tenant: string | null;
    readonly signal: AbortSignal;
  }) => Awaitable<Facts>;
  readonly authorize: (input: {
    readonly call: CallOf<Tools>;
    /** This turn's calls before this one that have run or still may. */
    readonly earlier: readonly CallOf<Tools>[];
    readonly state: Frozen<State>;
    readonly task: Frozen<Task>;
    readonly facts: Frozen<Jsonified<Facts>>;
    readonly now: number;
  }) => Verdict;
};
