import { referTo } from "../core/state/shown.ts";
import { type FileValue, file } from "../journal/file.ts";
import { messageOf } from "../util/errors.ts";
import type { Json } from "../util/json.ts";
import type { Validator } from "../util/validator.ts";
import * as call from "./ai-sdk-call.ts";
import { closedThroughout } from "./declared-schema.ts";
import type { ToolDefinition } from "./definition.ts";
import { jsonSchema, type Schema } from "./schema.ts";
import { reportedError } from "./tool.ts";
import type { Unchecked } from "./values.ts";

type Validated = { success: true; value: unknown } | { success: false; error: unknown };
type AiSchema = { jsonSchema: object; validate?: (value: unknown) => Validated | PromiseLike<Validated> };

const TOOL_SEARCH = Symbol.for("vercel.ai.toolSearch");
const CALLBACKS = ["onInputStart", "onInputDelta", "onInputAvailable", "toModelOutput", "refused"];

/** Reads an AI SDK `tool()` object. Keelson's own settings, such as `effect`, may be spread into it. */
export function fromAiSdk(tool: Record<string, Unchecked>, validator: Validator): ToolDefinition {
  if (tool.isProviderExecuted || tool.type === "provider") {
    validator.refuse(
      "is defined or run by the provider, so its calls would bypass the policy and the journal. Write it as a tool of your own",
    );
  }
  validator.must(tool.inputSchema !== undefined, "be made by defineTool(), agent.asTool() or the AI SDK's tool()");
  if (typeof tool.description === "function")
    validator.at("description").refuse("must be text, as it is part of the contract");
  validator.at("execute").callback(tool.execute);
  if (TOOL_SEARCH in tool || tool.experimental_toolCaller) {
    validator.refuse("finds or calls other tools, which only the AI SDK's own loop can do. Leave it out");
  }
  for (const name of CALLBACKS) if (tool[name] != null) validator.at(name).callback(tool[name]);
  const inputSchema = standardOf(tool.inputSchema, validator.at("inputSchema"));
  const contextSchema = tool.contextSchema && standardOf(tool.contextSchema, validator.at("contextSchema"));
  const given = { tool, contextSchema };
  const { effect, timeoutMs, key, once, reconcile, version, migrations, evidence, limits, throttle } = tool;
  const { needsApproval, toModelOutput, strict, inputExamples, providerOptions } = tool;
  return {
    ...{ effect, timeoutMs, key, once, reconcile, version, migrations, evidence, limits, throttle },
    description: tool.description,
    inputSchema,
    outputSchema: tool.outputSchema && standardOf(tool.outputSchema, validator.at("outputSchema")),
    dynamic: tool.type === "dynamic",
    declared: { strict, inputExamples, providerOptions },
    // The AI SDK sends plain JSON Schema as it was written.
    strictSchema: strict ? (schema) => (tool.inputSchema["~standard"] ? closedThroughout(schema) : schema) : undefined,
    execute: (input, context) => call.execute(given, input, context),
    needsApproval: needsApproval ? (input, context) => call.needsApproval(given, input, context) : undefined,
    show:
      toModelOutput &&
      (async (input, output, toolCallId, stored) =>
        shownOf(tool, await tool.toModelOutput({ toolCallId, input, output }), stored)),
  };
}

function shownOf(tool: Record<string, Unchecked>, { type, value, reason }: Unchecked, stored: Json): unknown {
  if (type === "execution-denied") return reportedError(tool, reason ?? "The tool denied the call.");
  if (type === "error-text") return reportedError(tool, String(value));
  if (type === "error-json") return reportedError(tool, JSON.stringify(value));
  if (type !== "content") return value;
  const pieces: (string | FileValue)[] = value.map(pieceOf);
  if (pieces.every((piece) => typeof piece === "string")) return pieces.join("\n");
  return pieces.map((piece) => (typeof piece === "string" ? piece : referTo(piece, stored)));
}

/** The AI SDK has tagged `file` parts, and older ones with a bare `data` or `url`. A link stays a link. */
function pieceOf(part: Unchecked): string | FileValue {
  const source = part.data?.type ? part.data : part;
  if (typeof source.text === "string") return source.text;
  const given = source.data ?? source.url?.toString();
  const inline = typeof given === "string" ? /^data:([^;,]*)[^,]*;base64,/.exec(given) : null;
  if (!inline && source.data === undefined) return given ?? JSON.stringify(part);
  // It also allows "image" and "image/*". The bytes then say which kind it is.
  const mediaType = /^[\w.+-]+\/[\w.+-]+/.exec(inline?.[1] || part.mediaType)?.[0] ?? "application/octet-stream";
  return file(inline ? given.slice(inline[0].length) : given, mediaType, part.filename);
}

/** The AI SDK also takes its own wrapper of JSON Schema, or a function that gives one. */
function standardOf(given: Unchecked, validator: Validator): Schema {
  if (given["~standard"]) return given;
  const { jsonSchema: json, validate }: AiSchema = typeof given === "function" ? given() : given;
  validator.must(typeof json === "object" && json !== null && !("then" in json), "give its JSON Schema at once");
  const plain = jsonSchema(json);
  if (!validate) return plain;
  const check: Schema["~standard"]["validate"] = async (value) => {
    const result = await validate(value);
    return result.success ? { value: result.value } : { issues: [{ message: messageOf(result.error) }] };
  };
  const standard = { ...plain["~standard"], prepare: undefined, validate: check };
  return { "~standard": standard };
}
