import { compile } from "./compile.ts";
import { AGENT, type Agent, type AgentCode, type AgentSettings, type ToolSet, type Transition } from "./config.ts";
import type { InputOf, OutputOf, Schema } from "./schema.ts";
import { TOOL } from "./tool.ts";
import type { Frozen, Jsonified, Unchecked, Widened } from "./values.ts";

type Or<S, Default> = S extends Schema ? Jsonified<OutputOf<S>> : Default;
type StateOf<StateSchema, Initial> = Or<StateSchema, Jsonified<Widened<Initial>>>;
type Selectable<StateSchema, Initial, ResultSchema> = Transition<
  Frozen<StateOf<StateSchema, Initial>>,
  ResultSchema extends Schema ? Frozen<InputOf<ResultSchema>> : unknown
>;
type Completion<T> = T extends { kind: "complete"; result: infer Result } ? Jsonified<Widened<Result>> : never;
type ResultOf<Reduced, Received> = ([Reduced] extends [never] ? string : Completion<Reduced>) | Completion<Received>;

type Schemas<TaskSchema, StateSchema, MessageSchema, ResultSchema> = {
  /** Without it, the task is a string. */
  readonly taskSchema?: TaskSchema;
  readonly stateSchema?: StateSchema;
  readonly messageSchema?: MessageSchema;
  /** Checks the result. The default tool loop also asks the model for it as JSON. */
  readonly resultSchema?: ResultSchema;
};

/** Declares an agent, and refuses at once whatever is wrong with it. Spread one into another to vary it. */
export function defineAgent<
  Tools extends ToolSet = Record<never, never>,
  TaskSchema extends Schema | undefined = undefined,
  StateSchema extends Schema | undefined = undefined,
  MessageSchema extends Schema | undefined = undefined,
  ResultSchema extends Schema | undefined = undefined,
  Facts = null,
  Context = Unchecked,
  From = Record<never, never>,
  const Initial extends Frozen<Or<StateSchema, unknown>> = never,
  const Reduced extends Selectable<StateSchema, Initial, ResultSchema> = never,
  const Received extends Selectable<StateSchema, Initial, ResultSchema> = never,
>(
  config: AgentSettings &
    Schemas<TaskSchema, StateSchema, MessageSchema, ResultSchema> &
    AgentCode<
      Tools,
      NoInfer<Or<TaskSchema, string>>,
      NoInfer<
        StateSchema extends Schema
          ? Or<StateSchema, never>
          : [Initial] extends [never]
            ? null
            : StateOf<undefined, Initial>
      >,
      NoInfer<Or<MessageSchema, unknown>>,
      Facts,
      Context,
      From,
      // A stage that is written above `initialize` fixes `Initial` as never, so the schema's type must do as well.
      Initial | NoInfer<Frozen<Or<StateSchema, never>>>,
      Reduced,
      Received
    >,
): typeof config &
  Agent<{
    start: TaskSchema extends Schema ? Frozen<InputOf<TaskSchema>> : string;
    task: Or<TaskSchema, string>;
    state: Or<StateSchema, [Initial] extends [never] ? null : StateOf<undefined, Initial>>;
    result: Or<ResultSchema, ResultOf<Reduced, Received>>;
  }>;
export function defineAgent(config: object): unknown {
  const agent: object = Object.defineProperties(
    { ...config },
    // Neither is enumerable, so that spreading an agent gives its configuration.
    {
      [AGENT]: { value: true },
      asTool: { value: (options?: object): object => ({ ...options, [TOOL]: true, agent }) },
    },
  );
  compile(Object.freeze(agent) as Agent);
  return agent;
}
