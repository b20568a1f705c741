import type { LanguageModelV4FunctionTool } from "@ai-sdk/provider";
import type { Json, JsonObject } from "../util/json.ts";
import { hasBrand, type ReconcileContext, type ToolContext, type ToolSettings } from "./tool.ts";

/** `messages` builds the conversation so far, which only AI SDK tools are given. */
export type ApprovalContext = ReconcileContext & { readonly messages: () => unknown[] };
/** `sent` is the input as the model wrote it. `isLate` says whether the attempt's deadline has passed. */
export type CallContext = ToolContext & ApprovalContext & { readonly sent: Json; readonly isLate: () => boolean };

export const ASIDE: unique symbol = Symbol.for("keelson.aside");
/** A result with text that the model reads before it. Programs get only the output. */
export type WithAside = { readonly [ASIDE]: string; readonly output: unknown };

export function hasAside(returned: unknown): returned is WithAside {
  return hasBrand(returned, ASIDE);
}

/** A tool of any origin, before it is checked. */
export type ToolDefinition = ToolSettings<Json, unknown, unknown> & {
  readonly description?: unknown;
  readonly inputSchema?: unknown;
  readonly outputSchema?: unknown;
  readonly dynamic?: boolean;
  readonly execute?: (input: Json, context: CallContext) => unknown;
  readonly needsApproval?: (input: Json, context: ApprovalContext) => unknown;
  /** What the model sees in place of the output, or the Error that the output stands for. */
  readonly show?: (input: Json, output: unknown, callId: string, stored: Json) => unknown;
  /** Its server's advice to the model. It is no part of the contract. */
  readonly instructions?: string;
  /** Gives the input schema as it must be sent, where a provider holds the model to it. */
  readonly strictSchema?: (schema: JsonObject) => Json;
  readonly declared?: Pick<LanguageModelV4FunctionTool, "strict" | "inputExamples" | "providerOptions">;
};
