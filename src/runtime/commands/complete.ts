// Gives a deferred call its result. Whoever calls this is a machine that may be early, late or wrong, and that retries.

import { hasWritten } from "../../core/state/call.ts";
import type { Completion } from "../../core/state/completion.ts";
import { callSentUnder, completionEntry, uncheckedResult } from "../../core/state/completion.ts";
import { applyItem, entryFor } from "../../core/state/inbox-item.ts";
import { boundsOf } from "../../core/state/limits.ts";
import { closedPastOf } from "../../core/state/past.ts";
import type { RunState } from "../../core/state/run.ts";
import { canonical, shortDigest } from "../../journal/canonical.ts";
import { clip, hasCode, KeelsonError } from "../../util/errors.ts";
import { toJson } from "../../util/json.ts";
import { Validator } from "../../util/validator.ts";
import type { ReadDeps } from "../driver/reads.ts";
import { moved } from "../errors.ts";
import { intact, loadLatest, loadRun } from "../io/load-run.ts";
import { recordAfterEnd } from "../io/write-after-end.ts";
import type { Log } from "../log.ts";
import { getRun, type Run, viewOf, withChildren } from "../queries/run-view.ts";
import { type By, checkedOutput, signatureOf } from "./answers.ts";
import { type InboxDeps, post, writable } from "./inbox.ts";

type Deps = InboxDeps & ReadDeps & { readonly log: Log };

/** `error` is as a `ToolError`: the work was refused or failed, and nothing happened. */
export type CallResult = By &
  ({ readonly output: unknown; readonly error?: undefined } | { readonly error: string; readonly output?: undefined });

const ERROR_CHARS = 16_384;

export async function complete(deps: Deps, id: string, idempotencyKey: string, given: CallResult): Promise<Run> {
  const { store } = deps;
  const validator = new Validator("INVALID_ARGUMENT", "complete");
  validator.at("idempotencyKey").name(idempotencyKey);
  validator.object(given, ["output", "error", "by"]);
  validator.expect((given.output === undefined) !== (given.error === undefined), "be given an output or an error");
  validator.at("error").expect(given.error === undefined || typeof given.error === "string", "be text");
  const error = given.error === undefined ? undefined : clip(given.error, ERROR_CHARS);
  const { by } = signatureOf({ by: given.by }, validator);

  const stored = writable(await loadLatest(store, id));
  const { run } = stored;
  const measured = toJson(error ?? given.output, boundsOf(run.limits, "resultBytes"));
  const content = error !== undefined ? { error } : { output: measured.ok ? measured.value : null };
  const item: Completion = {
    kind: "completion",
    idempotencyKey,
    ...content,
    bytes: measured.bytes,
    by,
    madeAt: stored.now,
  };
  const usual = `complete:${idempotencyKey}:${measured.ok ? shortDigest(canonical(content)) : "unusable"}`;
  if (await store.wasPosted(id, usual)) return getRun(store, id);

  const call = callSentUnder(run, idempotencyKey);
  if (!call) throw await whyNoCall(deps, id, idempotencyKey);
  const { kind } = completionEntry(run, item, uncheckedResult(item));
  // A person is told once that a write went through after all, however its sender words the repeats.
  const key = kind === "lateWrite" ? `complete:${idempotencyKey}:late` : usual;
  if (run.ending) {
    if (await store.wasPosted(id, key)) return viewOf(stored);
    const news = error === undefined && call.effect !== "read" && (kind === "lateWrite" || !hasWritten(call));
    if (!news) throw needsNoResult(id);
    if (!(await recordAfterEnd(store, run, call))) throw moved();
    throw unrecorded(deps, id, call.tool, idempotencyKey);
  }
  if (kind === "ignored") throw alreadySettled(idempotencyKey);
  // That a write happened after all is news, whatever its result looks like.
  if (error === undefined && kind !== "lateWrite") await checkedOutput(deps, run, call.tool, given.output);
  try {
    await post(deps, stored, key, item);
  } catch (thrown) {
    if (hasCode(thrown, "RUN_ENDED")) return complete(deps, id, idempotencyKey, given);
    throw thrown;
  }
  return standingAfter(deps, id, item);
}

/** Another result may have raced with this one. The journal then keeps both, and the first counts. */
async function standingAfter({ store }: Deps, id: string, mine: Completion): Promise<Run> {
  const stored = intact(await loadRun(store, id));
  for (const item of stored.items) {
    if (canonical(item) === canonical(mine) && entryFor(stored.run, item)?.kind === "ignored")
      throw alreadySettled(mine.idempotencyKey);
    applyItem(stored.run, item);
  }
  return withChildren(store, viewOf(stored));
}

async function whyNoCall({ store }: Deps, id: string, idempotencyKey: string): Promise<KeelsonError> {
  const { run } = intact(await loadRun(store, id, "past"));
  if (hadCall(run, idempotencyKey)) return run.ending ? needsNoResult(id) : alreadySettled(idempotencyKey);
  return new KeelsonError(
    "CALL_NOT_FOUND",
    `Run ${id} knows no call that was sent under the key ${idempotencyKey}, so nothing was recorded. ` +
      "Use the runId, the tenant and the idempotencyKey that execute was given.",
  );
}

/** Closed turns keep no record of their reads, whose keys are their places in the run. */
function hadCall(run: RunState, idempotencyKey: string): boolean {
  const [key, turn] = idempotencyKey.split("-");
  if (key === run.key && Number(turn) <= run.turns && Number(turn) !== run.turn?.number) return true;
  return closedPastOf(run).some(({ intent }) => intent?.idempotencyKey === idempotencyKey);
}

function alreadySettled(idempotencyKey: string): KeelsonError {
  return new KeelsonError(
    "ALREADY_SETTLED",
    `The call under the key ${idempotencyKey} already has another outcome, which stands. Do not send this one again.`,
  );
}

function needsNoResult(id: string): KeelsonError {
  return new KeelsonError("RUN_ENDED", `Run ${id} has ended, and needs no result. Do not send this one again.`);
}

function unrecorded({ store, log }: Deps, id: string, tool: string, idempotencyKey: string): KeelsonError {
  const message =
    `${tool} went through under the key ${idempotencyKey}, but run ${id} had given it up and has ended, so its journal does not say so. ` +
    "Have a person look at what it did.";
  log({ level: "error", event: "result.unrecorded", run: id, tenant: store.tenant ?? undefined, message });
  return new KeelsonError("RUN_ENDED", message);
}
