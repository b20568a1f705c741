import type { StandardJSONSchemaV1, StandardSchemaV1 } from "@standard-schema/spec";
import type { Form, Migrations, Parsed } from "../core/machine/program.ts";
import { clip, messageOf, sentence } from "../util/errors.ts";
import { isObject, type Json, type JsonObject, MAX_DEPTH, pathOf, toJson, withoutPrototypes } from "../util/json.ts";
import type { Validator } from "../util/validator.ts";
import { shapeOf, strippedField, unknownField } from "./json-schema.ts";
import type { Preparable } from "./plain-schema.ts";

export { jsonSchema } from "./plain-schema.ts";

/** Any Standard Schema: zod, valibot, ArkType and others. */
export type Schema<Output = unknown> = StandardSchemaV1<unknown, Output>;
export type InputOf<S> = S extends StandardSchemaV1 ? StandardSchemaV1.InferInput<S> : never;
export type OutputOf<S> = S extends StandardSchemaV1 ? StandardSchemaV1.InferOutput<S> : never;

/** Checks a value. A schema with an async refinement answers with a promise. */
export type Parser = (value: Json) => Parsed | Promise<Parsed>;

export function parserOf(schema: unknown, validator: Validator): Parser {
  const standard = (schema as Partial<Schema> | undefined)?.["~standard"];
  validator.must(typeof standard?.validate === "function", "be a Standard Schema, such as a zod schema");
  try {
    (standard as Preparable).prepare?.();
  } catch (thrown) {
    validator.refuse(
      `is not valid JSON Schema: ${sentence(messageOf(thrown))} Correct it, or leave an MCP server's tool out with pick`,
    );
  }
  const threw = (thrown: unknown): Parsed => ({ issue: `the schema threw: ${messageOf(thrown)}`, faulty: true });
  return (value) => {
    try {
      // ArkType's morphs and some transforms write to what they are given, and stored values are frozen.
      const result = standard.validate(isPrototypeExtended() ? withoutPrototypes(value) : thaw(value));
      return result instanceof Promise ? result.then(parsedOf, threw) : parsedOf(result);
    } catch (thrown) {
      return threw(thrown);
    }
  };
}

/** Schema libraries list fields with `for...in`, and would take what a dependency put on `Object.prototype` for one. */
function isPrototypeExtended(): boolean {
  for (const _ in {}) return true;
  return false;
}

/** A copy that its receiver may change. */
export function thaw(value: Json): Json {
  return typeof value === "object" && value !== null ? JSON.parse(JSON.stringify(value)) : value;
}

const MOST_ISSUES = 8;

function parsedOf(result: StandardSchemaV1.Result<unknown>): Parsed {
  if (!result.issues) return { value: result.value };
  const issues = Array.from(result.issues)
    .slice(0, MOST_ISSUES)
    .map(({ path, message }) => {
      const keys = Array.from(path ?? [], (step) => (typeof step === "object" ? step.key : step));
      return `${pathOf(keys)}: ${clip(message, 300).replace(/\.$/, "")}`;
    });
  return { issue: issues.join("; ") };
}

const SCHEMA_BOUNDS = { bytes: 1024 * 1024, depth: MAX_DEPTH / 2, nodes: 100_000 };

/** The JSON Schema of what a schema accepts. */
export function jsonSchemaOf(schema: unknown, validator: Validator): JsonObject {
  const converter = (schema as Partial<StandardJSONSchemaV1> | undefined)?.["~standard"]?.jsonSchema;
  validator.must(
    converter,
    "be a schema that gives JSON Schema: use zod 4.2 or later (not zod/mini) or ArkType, or wrap valibot in toStandardJsonSchema()",
  );
  let converted: unknown;
  try {
    converted = converter.input({ target: "draft-07" });
  } catch (thrown) {
    validator.refuse(
      `cannot become JSON Schema: ${sentence(messageOf(thrown))} Use JSON types, such as an ISO string for a date`,
    );
  }
  const measured = toJson(converted, SCHEMA_BOUNDS);
  if (!measured.ok) validator.refuse(`gives a JSON Schema that cannot be stored: ${measured.problem}`);
  validator.must(isObject(measured.value), "give a JSON Schema object");
  return measured.value;
}

export function givesJsonSchema(schema: unknown): boolean {
  try {
    return Boolean((schema as StandardJSONSchemaV1)["~standard"].jsonSchema.input({ target: "draft-07" }));
  } catch {
    return false;
  }
}

/** A parser that also refuses fields that the schema does not name, or that a union would drop. */
export function closedParser(parse: Parser, json: JsonObject): Parser {
  const whole = /"(anyOf|oneOf)":|"properties":\{\}/.test(JSON.stringify(json)) ? keepingFields(parse, json) : parse;
  return (value) => {
    const field = unknownField(json, value);
    return field === undefined ? whole(value) : { issue: `${field}: no such field` };
  };
}

function keepingFields(parse: Parser, json: JsonObject): Parser {
  return (value) => {
    const checked = (parsed: Parsed): Parsed => {
      const field = parsed.issue === undefined ? strippedField(json, value, parsed.value) : undefined;
      if (field === undefined) return parsed;
      return {
        issue: `${field}: it would be dropped, as the schema, or the branch of a union that was taken, lacks it`,
      };
    };
    const parsed = parse(value);
    return parsed instanceof Promise ? parsed.then(checked) : checked(parsed);
  };
}

/** For the schemas that need not give JSON Schema. Without it, nothing tells which fields they name. */
export function closedIfPossible(schema: unknown, validator: Validator): Parser {
  const parse = parserOf(schema, validator);
  return givesJsonSchema(schema) ? closedParser(parse, jsonSchemaOf(schema, validator)) : parse;
}

/** For the places that cannot wait. */
export function parseNow(parse: Parser, value: Json): Parsed {
  const parsed = parse(value);
  return parsed instanceof Promise
    ? { issue: "the schema is async, and here it must be synchronous", faulty: true }
    : parsed;
}

export function formOf(schema: unknown, validator: Validator): Form {
  const parse = parserOf(schema, validator);
  const json = jsonSchemaOf(schema, validator);
  const closed = closedParser(parse, json);
  return { shape: shapeOf(json), parse: (value) => parseNow(closed, value) };
}

/** Checks the `migrations` of an agent or a tool. */
export function migrationsOf(declared: unknown, version: number, target: Form, validator: Validator): Migrations {
  const links = Object.entries(validator.object(declared ?? {})).map(([key, value]) => {
    const at: Validator = validator.at(key);
    at.must(/^\d+$/.test(key) && Number(key) >= 2, "be named by the version that it leads to, from 2 up");
    at.must(Number(key) <= version, `lead to a version that exists. Raise version from ${version} to ${key}`);
    const { from, migrate } = at.object(value, ["from", "migrate"]);
    at.at("migrate").stage(migrate);
    return [Number(key), { from: formOf(from, at.at("from")), migrate: migrate as (old: Json) => unknown }] as const;
  });
  return { links: new Map(links), target };
}
