// Calls an AI SDK tool's functions with what `streamText` would give them.
import { isDeepStrictEqual } from "node:util";
import type { Call } from "../core/state/call.ts";
import { messageOf } from "../util/errors.ts";
import { isObject, type Json, MAX_DEPTH, own, toJson } from "../util/json.ts";
import type { ApprovalContext, CallContext } from "./definition.ts";
import { type Parser, type Schema, thaw } from "./schema.ts";
import { reportedError, ToolError } from "./tool.ts";
import type { Unchecked } from "./values.ts";

export type AiSdkTool = {
  readonly tool: Record<string, Unchecked>;
  readonly contextSchema: Schema | undefined;
};

export async function needsApproval(given: AiSdkTool, input: Json, context: ApprovalContext): Promise<unknown> {
  if (typeof given.tool.needsApproval !== "function") return true;
  return given.tool.needsApproval(input, await optionsOf(given, context));
}

export async function execute(given: AiSdkTool, input: Json, context: CallContext): Promise<unknown> {
  const { tool } = given;
  const options = await announce(given, input, context).catch((thrown) => {
    throw new ToolError(`Not run, through no fault of the call: ${messageOf(thrown)}`);
  });
  const output: Unchecked = await lastOf(tool.execute(input, options));
  // `@ai-sdk/mcp` returns a server's error as it would any result.
  if (output?.isError !== true || !Array.isArray(output.content)) return output;
  const texts = output.content.flatMap((part: Unchecked) => part?.text ?? []);
  throw reportedError(tool, texts.join("\n") || "It gave no reason.");
}

/** The hooks run only once the call is granted, since nothing says that they have no effects. */
async function announce(given: AiSdkTool, input: Json, { sent, isLate, ...context }: CallContext): Promise<object> {
  const { tool } = given;
  const options = await optionsOf(given, context);
  await tool.onInputStart?.(options);
  await tool.onInputDelta?.({ ...options, inputTextDelta: JSON.stringify(sent) });
  await tool.onInputAvailable?.({ ...options, input });
  // All this may have outlasted the deadline, after which a write can be declared not to have happened.
  context.signal.throwIfAborted();
  if (isLate()) throw new Error("its deadline passed first");
  return options;
}

async function optionsOf({ contextSchema }: AiSdkTool, { messages, ...about }: ApprovalContext): Promise<object> {
  const checked = await contextSchema?.["~standard"].validate(about.context);
  if (checked?.issues) {
    const issues = checked.issues.map(({ message }) => message).join("; ");
    throw new Error(`the agent's context does not fit the tool's contextSchema: ${issues}`);
  }
  return {
    ...about,
    context: checked ? checked.value : about.context,
    toolCallId: about.idempotencyKey,
    abortSignal: about.signal,
    get messages() {
      return messages();
    },
  };
}

/** A tool may stream preliminary results. The last is its result. */
async function lastOf(returned: Unchecked): Promise<unknown> {
  if (typeof returned?.[Symbol.asyncIterator] !== "function") return returned;
  let last: unknown;
  for await (last of returned);
  return last;
}

const UNBOUNDED = { bytes: Infinity, depth: MAX_DEPTH, nodes: Infinity };

/**
 * The journal holds an input as JSON, and the tool expects what its schema made of it, such as a Date. So it is parsed
 * again. Whatever comes of that, the JSON form of the answer is the input that was authorized.
 */
export async function revived(parse: Parser, { input, rawInput }: Pick<Call, "input" | "rawInput">): Promise<Json> {
  const parsed = await parse(rawInput);
  return (parsed.issue === undefined ? grafted(input, parsed.value) : thaw(input)) as Json;
}

function grafted(stored: Json, fresh: unknown): unknown {
  const form = toJson(fresh, UNBOUNDED);
  if (fresh !== undefined && form.ok && isDeepStrictEqual(form.value, stored)) return fresh;
  // A default or a transform that reads the clock gives another time at each parse.
  if (fresh instanceof Date && typeof stored === "string" && new Date(stored).toJSON() === stored)
    return new Date(stored);
  if (Array.isArray(stored) && Array.isArray(fresh)) return stored.map((member, at) => grafted(member, fresh[at]));
  if (!isObject(stored) || !isObject(fresh)) return thaw(stored);
  return Object.fromEntries(Object.entries(stored).map(([key, member]) => [key, grafted(member, own(fresh, key))]));
}
