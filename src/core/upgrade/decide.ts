import { isDeepStrictEqual } from "node:util";
import { FORMATS } from "../../journal/commit.ts";
import { type Change, DECISIONS, type Decision } from "../../journal/terms.ts";
import { KeelsonError } from "../../util/errors.ts";
import { type Json, own } from "../../util/json.ts";
import type { RevisionFields } from "../state/checkpoint.ts";

export type Decided = {
  /** The gravest thing that is required, in the order of `DECISIONS`. */
  readonly decision: Decision;
  /** All that is required. All of it is carried out. */
  readonly required: readonly Decision[];
  readonly changes: readonly Change[];
};

const REQUIRES: Readonly<Record<Change["field"], Decision | null>> = {
  format: "REJECT_SCHEMA",
  program: "MIGRATE_STATE",
  task: "MIGRATE_STATE",
  state: "MIGRATE_STATE",
  message: "MIGRATE_STATE",
  base: "REVALIDATE_BASE",
  policy: "REAUTHORIZE",
  tools: "MIGRATE_INTENT",
  model: "REPLAN_FROM_EVIDENCE",
  effort: "REPLAN_FROM_EVIDENCE",
  instructions: null,
  budget: null,
};

/** What it takes to go on from a checkpoint under a runtime's revision. Pure. */
export function decide(
  checkpoint: RevisionFields & { readonly schema: number },
  runtime: RevisionFields & { readonly readableSchemas?: readonly number[] },
): Decided {
  const [unnamed] = lacking({ ...runtime, effort: null, baseRevision: null });
  if (unnamed) {
    throw new KeelsonError(
      "INVALID_ARGUMENT",
      `decide: runtime.${unnamed} must be text. Name it as a checkpoint does.`,
    );
  }
  const readable = runtime.readableSchemas ?? [...FORMATS];
  // The other fields of an unreadable format cannot be trusted to mean anything.
  if (!readable.includes(checkpoint?.schema)) {
    return decisionFor([{ field: "format", from: checkpoint?.schema ?? null, to: readable }]);
  }
  const missing = lacking(checkpoint);
  if (missing.length > 0) {
    const diff = missing.map((path) => ({ path }));
    return decisionFor([{ field: "format", from: checkpoint.schema, to: readable, diff }]);
  }

  const differs = (key: keyof RevisionFields): boolean =>
    checkpoint[key] !== undefined && runtime[key] !== undefined && !isDeepStrictEqual(checkpoint[key], runtime[key]);
  const changes: Change[] = [];
  const note = (field: Change["field"], show: (side: RevisionFields) => Json | undefined): void => {
    changes.push({ field, from: show(checkpoint) ?? null, to: show(runtime) ?? null });
  };
  const changed = (key: keyof RevisionFields): boolean => (checkpoint[key] ?? null) !== (runtime[key] ?? null);

  if (differs("program")) note("program", (side) => side.program);
  if (changed("baseRevision")) note("base", (side) => side.baseRevision);
  if (differs("policyVersion")) note("policy", (side) => side.policyVersion);
  else if (changed("policyHash")) note("policy", (side) => side.policyHash);
  if (differs("tools")) changes.push(...toolChanges(checkpoint.tools ?? {}, runtime.tools ?? {}));
  else if (changed("toolSchemaHash")) note("tools", (side) => side.toolSchemaHash);
  if (differs("provider")) note("model", (side) => `${side.provider}/${side.model}`);
  else if (changed("model")) note("model", (side) => side.model);
  if (differs("effortOptions"))
    note("effort", (side) => ({ effort: side.effort, options: side.effortOptions ?? null }));
  else if (changed("effort")) note("effort", (side) => side.effort);
  if (differs("instructionsHash")) note("instructions", (side) => side.instructionsHash);
  return decisionFor(changes);
}

/** The required fields that are missing or mistyped. Two absent fields must never count as a match. */
function lacking(fields: RevisionFields): string[] {
  return [
    ...(["model", "policyHash", "toolSchemaHash"] as const).filter((key) => typeof fields[key] !== "string"),
    ...(["effort", "baseRevision"] as const).filter((key) => typeof fields[key] !== "string" && fields[key] !== null),
  ];
}

/** The decision on a run that a newer release has stored. */
export function formatRefused(format: number): Decided {
  return decisionFor([{ field: "format", from: format, to: [...FORMATS] }]);
}

export function decisionFor(changes: readonly Change[]): Decided {
  const required = DECISIONS.filter((decision) => changes.some(({ field }) => REQUIRES[field] === decision));
  const decision = required[0] ?? "RESUME_PENDING_INTENT";
  return { decision, required: required.length > 0 ? required : [decision], changes };
}

type Digests = Readonly<Record<string, string>>;

function toolChanges(before: Digests, after: Digests): Change[] {
  return [...new Set([...Object.keys(before), ...Object.keys(after)])]
    .sort()
    .map((tool) => ({ field: "tools" as const, tool, from: own(before, tool) ?? null, to: own(after, tool) ?? null }))
    .filter(({ from, to }) => from !== to);
}
