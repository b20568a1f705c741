// A tool's input schema as the model is sent it. The contract holds the sorted form, so none of this changes a revision.
import type { LanguageModelV4FunctionTool } from "@ai-sdk/provider";
import type { StandardJSONSchemaV1 } from "@standard-schema/spec";
import { isObject, type Json, type JsonObject, own } from "../util/json.ts";

/** Models write fields in the order of the schema, so a `reasoning` helps only if it comes before the `decision`. */
export function inAuthorsOrder(sorted: JsonObject, schema: unknown): JsonObject {
  const written = (schema as StandardJSONSchemaV1)["~standard"].jsonSchema.input({ target: "draft-07" });
  return ordered(sorted, written as Json) as JsonObject;
}

function ordered(node: Json, written: Json | undefined): Json {
  if (Array.isArray(node) && Array.isArray(written)) return node.map((item, at) => ordered(item, written[at]));
  if (!isObject(node) || !isObject(written)) return node;
  const keys = [...new Set([...Object.keys(written), ...Object.keys(node)])].filter((key) => Object.hasOwn(node, key));
  return Object.fromEntries(keys.map((key) => [key, ordered(node[key] as Json, own(written, key))]));
}

/** Closes each object, as the AI SDK does with a library's schema. A provider's strict mode refuses an open one. */
export function closedThroughout(node: Json): Json {
  if (Array.isArray(node)) return node.map(closedThroughout);
  if (!isObject(node)) return node;
  const closed: Record<string, Json> = { ...node };
  for (const key of ["items", "anyOf", "allOf", "oneOf"]) {
    if (node[key] !== undefined) closed[key] = closedThroughout(node[key]);
  }
  for (const key of ["properties", "definitions"]) {
    const named = node[key];
    if (!isObject(named)) continue;
    closed[key] = Object.fromEntries(Object.entries(named).map(([name, each]) => [name, closedThroughout(each)]));
  }
  const { type, additionalProperties: others } = node;
  if ([type].flat().includes("object")) closed.additionalProperties = isObject(others) && closedThroughout(others);
  return closed;
}

export function forModel({ $schema: _dialect, ...schema }: JsonObject): LanguageModelV4FunctionTool["inputSchema"] {
  return { type: "object", ...(schema.properties !== undefined && { additionalProperties: false }), ...schema };
}
