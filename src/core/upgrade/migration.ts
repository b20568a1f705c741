import { isDeepStrictEqual } from "node:util";
import type { Limits } from "../../journal/terms.ts";
import { describeChanges, diff } from "../../util/diff.ts";
import { KeelsonError, messageOf, sentence } from "../../util/errors.ts";
import { type Bounds, type Json, toJson } from "../../util/json.ts";
import type { Program, ProgramTool } from "../machine/program.ts";
import { ANY_SHAPE, type Form, type Migrations } from "../machine/program.ts";
import type { Call } from "../state/call.ts";
import { boundsOf } from "../state/limits.ts";

/** A value to carry from one version to another. `subject` names it in a refusal. */
export type MigrationPath = {
  readonly subject: string;
  readonly migrations: Migrations;
  readonly from: number;
  readonly to: number;
  readonly bounds: Bounds;
};

/** From the version of an earlier revision to today's. */
export function statePath(limits: Limits, program: Program, from: number): MigrationPath {
  const { stateMigrations: migrations, revision } = program;
  return { subject: "the state", migrations, from, to: revision.version, bounds: boundsOf(limits, "stateBytes") };
}

/** The versions between the two that have a function, in order. */
export function stepsOf({ migrations, from, to }: MigrationPath): number[] {
  return [...migrations.links.keys()].filter((version) => version > from && version <= to).sort((a, b) => a - b);
}

/** Why the state cannot take this path, as far as that shows without running anything. */
export function refuseStatePath(path: MigrationPath, stored: readonly string[] | null): KeelsonError | undefined {
  const { migrations, from, to } = path;
  if (to < from) {
    return new KeelsonError(
      "DOWNGRADE_REFUSED",
      `The state is at version ${from}, and this code is version ${to}. Run it with version ${from} or later.`,
    );
  }
  const first = stepsOf(path)[0];
  if (first === from + 1) return undefined;
  const { shape } = migrations.links.get(first ?? 0)?.from ?? migrations.target;
  // A state that gains a schema is checked against it. One that has none afterwards cannot be.
  if (isDeepStrictEqual(stored, shape) || (isUnchecked(stored) && !isUnchecked(shape))) return undefined;
  const lines = [
    ...(stored ?? []).filter((line) => !shape?.includes(line)).map((line) => `lost ${line}`),
    ...(shape ?? []).filter((line) => !stored?.includes(line)).map((line) => `gained ${line}`),
  ];
  return missingLink(path, from + 1, `its shape ${lines.slice(0, 8).join(", ")}`);
}

function isUnchecked(shape: readonly string[] | null): boolean {
  return shape === null || isDeepStrictEqual(shape, ANY_SHAPE);
}

export type Migrated = { readonly value: Json; readonly sent: Json };

/**
 * Runs the chain. `sent` is what the first `from` schema checks, which for a tool's input is what the model wrote.
 * Gives the value as the last schema parsed it, and as the last function returned it.
 */
export function migrate(path: MigrationPath, stored: Migrated): Migrated {
  let { value, sent } = stored;
  let version = path.from;
  for (const step of stepsOf(path)) {
    const link = path.migrations.links.get(step) as { from: Form; migrate(old: Json): unknown };
    const name = `migrations[${step}]`;
    if (step > version + 1) expectSameShape(path, version + 1, link.from, value);
    const parsed = link.from.parse(sent);
    if (parsed.issue !== undefined) throw failed(path, `it does not fit ${name}.from: ${parsed.issue}`);
    // A run that skips a version must end up like one that stopped there, with that schema's defaults filled in.
    const old = version === path.from ? value : asJson(path, `${name}.from`, () => parsed.value);
    const once = (): unknown => {
      const result = link.migrate(old);
      // As JSON it would be null, which an agent without a stateSchema would take for its state.
      if (result === undefined) throw new Error("it returned nothing");
      return result;
    };
    const [first, second] = [asJson(path, name, once), asJson(path, name, once)];
    if (!isDeepStrictEqual(first, second)) {
      const difference = describeChanges(diff(first, second));
      throw new KeelsonError(
        "MIGRATION_IMPURE",
        `${name} gave two results for ${path.subject}: ${difference}. Nothing was changed. Make it pure, then resume.`,
      );
    }
    value = sent = first;
    version = step;
  }
  const { target } = path.migrations;
  if (version < path.to || version === path.from) {
    expectSameShape(path, version + 1, target, value);
    return { value, sent };
  }
  const parsed = target.parse(value);
  if (parsed.issue !== undefined) throw failed(path, `the result does not fit today's schema: ${parsed.issue}`);
  return { value: asJson(path, "today's schema", () => parsed.value), sent };
}

/** A version with no function must take the value exactly as it is, with nothing filled in or dropped. */
function expectSameShape(path: MigrationPath, version: number, form: Form, value: Json): void {
  const parsed = form.parse(value);
  if (parsed.issue !== undefined) throw missingLink(path, version, `it does not fit: ${parsed.issue}`);
  const changes = diff(
    value,
    asJson(path, "the schema", () => parsed.value),
  );
  if (changes.length > 0) throw missingLink(path, version, `it would change: ${describeChanges(changes)}`);
}

function asJson(path: MigrationPath, name: string, produce: () => unknown): Json {
  let produced: unknown;
  try {
    produced = produce();
  } catch (thrown) {
    throw failed(path, `${name} failed: ${messageOf(thrown)}`);
  }
  if (produced instanceof Promise) {
    // Nobody else will handle its rejection, and that would end the process.
    produced.catch(() => {});
    throw failed(path, `${name} gave a promise, but it must be synchronous`);
  }
  const measured = toJson(produced, path.bounds);
  if (!measured.ok) throw failed(path, `${name} gave a value that cannot be stored: ${measured.problem}`);
  return measured.value;
}

function failed({ subject, from, to }: MigrationPath, cause: string): KeelsonError {
  return new KeelsonError(
    "MIGRATION_FAILED",
    `Could not migrate ${subject} from version ${from} to ${to}: ${sentence(cause)} Nothing was changed. Fix it, then resume.`,
  );
}

function missingLink({ subject, from, to }: MigrationPath, version: number, cause: string): KeelsonError {
  const remedy = from === to ? `Raise the version to ${version} and add` : "Add";
  return new KeelsonError(
    "MIGRATION_MISSING",
    `No migration takes ${subject} from version ${version - 1} to ${version}, and ${sentence(cause)} Nothing was changed. ` +
      `${remedy} migrations[${version}], then resume.`,
  );
}

/** An input needs a migration for every version that it crosses, since the same field may now mean cents, not dollars. */
export function inputPath(limits: Limits, name: string, tool: ProgramTool, from: number): MigrationPath | undefined {
  const path = {
    subject: `the input of ${name}`,
    migrations: tool.inputMigrations,
    from,
    to: tool.contract.version,
    bounds: boundsOf(limits, "argumentBytes", tool.limits),
  };
  return path.to > from && stepsOf(path).length === path.to - from ? path : undefined;
}

/** Undefined if no migration leads there, or one fails. It runs users' functions, so it is used only inside a stage. */
export function inTodaysShape(
  limits: Limits,
  tool: ProgramTool,
  call: Pick<Call, "tool" | "version" | "input" | "rawInput">,
): Json | undefined {
  if (call.version === tool.contract.version) return call.input;
  const path = inputPath(limits, call.tool, tool, call.version ?? Infinity);
  try {
    return path && migrate(path, { value: call.input, sent: call.rawInput }).value;
  } catch {
    return undefined;
  }
}
