// What a decision does to the calls of the open turn.

import { describeChanges } from "../../util/diff.ts";
import { own } from "../../util/json.ts";
import type { Reading } from "../machine/action.ts";
import { Block, type Session } from "../machine/session.ts";
import type { Call } from "../state/call.ts";
import { isAwaiting, isRejected, outcomeOf } from "../state/call.ts";
import { diffContracts, takesSameInput } from "../state/revision.ts";
import { openCalls } from "../state/run.ts";
import type { Decided } from "./decide.ts";
import type { MigrationPath } from "./migration.ts";
import { inputPath } from "./migration.ts";

/**
 * A call is dropped, or its input takes `path`. With a null path, a finished call goes back to the shape that it had.
 * An `optional` one is left as it is if its migration fails.
 */
export type Fate = { readonly call: Call } & (
  | { readonly drop: string }
  | { readonly kind: "migrated" | "restated"; readonly path: MigrationPath | null; readonly optional?: boolean }
);

/** What the decision does to a call that has not run. Undefined if it goes on as it is. */
export function fateOf(
  { run, program }: Session,
  { required, changes }: Decided,
  call: Call,
  reading?: Reading,
): Fate | undefined {
  if (isRejected(call) || isAwaiting(call)) return undefined;
  if (required.includes("REVALIDATE_BASE")) return { call, drop: "what it was planned against has changed since" };
  // No model planned a rerun of evidence, so it is dropped only if this decision starts a new rerun.
  const by = run.turn?.reply?.by;
  const rerun = by === "runtime" && !changes.some(({ field }) => field === "model");
  if (required.includes("REPLAN_FROM_EVIDENCE") && !rerun && by !== "code") {
    return { call, drop: "it was planned by another model or effort" };
  }
  const before = own(run.revision.tools, call.tool);
  const tool = program.tools.get(call.tool);
  if (!before || !tool) return { call, drop: `the tool ${call.tool} no longer exists` };
  if (reading) {
    const how = reading.issue === undefined ? "reads its input differently now" : `refuses it now (${reading.issue})`;
    return { call, drop: `the tool ${call.tool} ${how}` };
  }
  if (before.digest === tool.contract.digest) return undefined;
  if (rerun && tool.contract.evidence && takesSameInput(before, tool.contract)) return undefined;

  const path = inputPath(run.limits, call.tool, tool, before.version);
  if (path) return { call, kind: "migrated", path };
  return { call, drop: `the tool ${call.tool} changed (${describeChanges(diffContracts(before, tool.contract))})` };
}

/**
 * Finished, rejected and dropped calls of the open turn are given today's shape too. A policy or a `reduce` that adds them up would
 * otherwise take dollars for cents. Throws a Block if one of those would read a call that cannot be given that shape.
 */
export function restatings({ run, program }: Session, fates: readonly Fate[]): Fate[] {
  const goesOn = (call: Call): boolean => !fates.some((fate) => fate.call === call && "drop" in fate);
  const policyReads =
    program.revision.policy !== null && openCalls(run).some((call) => goesOn(call) && !isRejected(call));
  const reduceReads = program.ownStages.has("reduce");
  return (run.turn?.calls ?? []).flatMap((call): Fate[] => {
    const tool = program.tools.get(call.tool);
    const outcome = outcomeOf(call);
    if (!tool || (call.restated ?? call).version === tool.contract.version) return [];
    const path = inputPath(run.limits, call.tool, tool, call.version ?? Infinity);
    if (!outcome && !isRejected(call) && goesOn(call)) return [];
    // A call that was once sent stays in `earlier`, however it ends.
    const wasSent = call.attempt.intent !== null;
    const valid = outcome?.ok !== false || outcome.code !== "INVALID_CALL";
    if (!(policyReads && wasSent) && !(reduceReads && valid && !call.recheckOf)) return [];
    if (call.version === tool.contract.version) return [{ call, kind: "restated", path: null }];
    // The input of a call that never ran is `unknown` to `reduce` in any case.
    const optional = (!outcome?.ok && !wasSent) || (!goesOn(call) && !policyReads);
    if (path) return [{ call, kind: "restated", path, optional }];
    if (optional) return [];
    throw shapeMissing(call, tool.contract.version, policyReads ? "The policy" : "reduce");
  });
}

function shapeMissing({ tool, version = 0 }: Call, today: number, reader: string): Block {
  const remedy =
    today > version
      ? `Add migrations to ${tool} up to version ${today}`
      : `Run it with version ${version} of ${tool} until its turn ends`;
  const message =
    `${reader} would read a call to ${tool} that was made under version ${version}, and no migration gives it the shape of version ${today}. ` +
    `Nothing was changed. ${remedy}, then resume.`;
  return new Block({ code: "MIGRATION_MISSING", message }, "code");
}
