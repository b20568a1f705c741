// Plain JSON Schema as a Standard Schema. The library validates; dialects.ts gives it a schema that it reads rightly.
import { type OutputUnit, validate } from "@cfworker/json-schema";
import type { StandardJSONSchemaV1, StandardSchemaV1 } from "@standard-schema/spec";
import { withoutPrototypes } from "../util/json.ts";
import { finishesInVm } from "../util/time-limit.ts";
import { type Prepared, prepare } from "./dialects.ts";

/** `prepare` throws if the schema is faulty. It is called when an agent is defined, which knows the schema's name. */
export type Preparable = { readonly prepare?: () => unknown };

/** Makes a schema of plain JSON Schema, such as an MCP server sends. */
export function jsonSchema<Output = unknown>(
  schema: object,
): StandardSchemaV1<unknown, Output> & StandardJSONSchemaV1<unknown, Output> {
  const json = (): Record<string, unknown> => schema as Record<string, unknown>;
  let prepared: Prepared | undefined;
  const once = (): Prepared => (prepared ??= prepare(schema));
  const standard = {
    version: 1 as const,
    vendor: "keelson",
    prepare: once,
    validate(value: unknown): StandardSchemaV1.Result<Output> {
      const errors = errorsIn(value, once());
      return errors.length === 0 ? { value: value as Output } : { issues: issuesOf(errors) };
    },
    jsonSchema: { input: json, output: json },
  };
  return { "~standard": standard };
}

const MATCH_MS = 1_000;
const CHARS_PER_EXTRA_MS = 1_000;

function errorsIn(value: unknown, { root, lookup, hasPatterns }: Prepared): OutputUnit[] {
  const bare = withoutPrototypes(value);
  // Its 2020-12 mode also reads the keywords of earlier drafts.
  let errors: OutputUnit[] = [];
  const check = (): void => {
    errors = validate(bare, root, "2020-12", lookup).errors;
  };
  // A server's pattern may backtrack for hours.
  const ms = hasPatterns && MATCH_MS + Math.floor(JSON.stringify(bare).length / CHARS_PER_EXTRA_MS);
  if (!ms) check();
  else if (!finishesInVm(ms, check)) throw new Error(`its patterns took over ${ms} ms to match`);
  return errors;
}

const MOST_ERRORS = 200;
/** Where the library's own words would mislead the model. */
const REWORDED = new Map([
  ["false", "nothing is allowed here"],
  ["maxProperties", "it has too many fields"],
]);

function issuesOf(all: readonly OutputUnit[]): StandardSchemaV1.Issue[] {
  const errors = all.slice(0, MOST_ERRORS);
  // Each enclosing level reports the same fault again, and the innermost says it best.
  return errors
    .filter((outer) => !errors.some((inner) => inner.keywordLocation.startsWith(`${outer.keywordLocation}/`)))
    .map(({ keyword, error, instanceLocation }) => ({
      message: REWORDED.get(keyword) ?? error,
      path: decodeURI(instanceLocation).split("/").slice(1),
    }));
}
