// What people say to a run's pending requests. Each answer goes to the inbox, where the first for a request wins.

import { jsonSchema, parserOf } from "../../agent/schema.ts";
import { answerOf, STILL_AWAITED } from "../../core/state/call.ts";
import { askedAbout } from "../../core/state/fold-calls.ts";
import { boundsOf } from "../../core/state/limits.ts";
import type { Pending } from "../../core/state/pending.ts";
import { askableCalls, liveChildren, type RunState } from "../../core/state/run.ts";
import { answerKey } from "../../journal/inbox.ts";
import { clip, KeelsonError, sentence } from "../../util/errors.ts";
import { isObject, type Json, own, toJson } from "../../util/json.ts";
import { Validator } from "../../util/validator.ts";
import type { Agents } from "../agents.ts";
import type { IntactRun } from "../io/load-run.ts";
import { loadLatest, tryLoadLatest } from "../io/load-run.ts";
import type { Outbox } from "../io/outbox.ts";
import { getRun, type Run, viewOf } from "../queries/run-view.ts";
import type { InboxDeps } from "./inbox.ts";
import { post, writable } from "./inbox.ts";

type Deps = InboxDeps & { readonly agents: Agents; readonly outbox: Outbox };

export type By = { readonly by?: string };
/** `roles` are those that the caller has found the person to have. */
export type Approver = By & { readonly roles?: readonly string[] };
export type Resolution = By & ({ readonly happened: true; readonly output?: unknown } | { readonly happened: false });

export function signatureOf(
  options: By & { readonly reason?: string },
  validator: Validator,
): { by: string | null; reason?: string } {
  const by = options.by === undefined ? null : validator.at("by").text(options.by, 1_024);
  return { by, ...(options.reason !== undefined && { reason: validator.at("reason").text(options.reason, 16_384) }) };
}

export async function answer(
  deps: Deps,
  id: string,
  pendingId: string,
  approved: boolean,
  options: Approver & { readonly reason?: string },
): Promise<Run> {
  const validator = new Validator("INVALID_ARGUMENT", approved ? "approve" : "reject");
  validator.object(options, ["by", "reason", "roles"]);
  const signature = signatureOf(options, validator);
  const { owner, pending } = await find(deps, id, pendingId, true);
  if (pending.kind !== "approval") throw wrongKind(pending, "resolve");
  if (approved && pending.expiresAt !== undefined && owner.now >= pending.expiresAt) {
    throw new KeelsonError(
      "APPROVAL_EXPIRED",
      `Request ${pendingId} expired at ${new Date(pending.expiresAt).toISOString()}. Resume the run, and it asks again on today's terms.`,
    );
  }
  const posted = await post(deps, owner, answerKey(pendingId), {
    kind: "answered",
    pending: pendingId,
    approved,
    ...signature,
    madeAt: owner.now,
  });
  if (!posted) throw alreadyAnswered(pendingId);
  return owner.row.id === id && posted.children.length === 0 ? posted : getRun(deps.store, id);
}

export async function resolve(deps: Deps, id: string, pendingId: string, resolution: Resolution): Promise<Run> {
  const validator: Validator = new Validator("INVALID_ARGUMENT", "resolve");
  validator.object(resolution, ["happened", "output", "by"]);
  validator.at("happened").expect(typeof resolution.happened === "boolean", "be true or false");
  const { by } = signatureOf({ by: resolution.by }, validator);
  const { owner, pending } = await find(deps, id, pendingId, false);
  if (pending.kind === "approval") throw wrongKind(pending, "approve or reject");
  if (!resolution.happened) expectSettled(pending, owner.now, deps.outbox.awaits(pending.idempotencyKey));
  const result =
    resolution.happened && !pending.late
      ? await checkedOutput(deps, owner.run, pending, resolution.output)
      : { output: null, bytes: 0 };
  const item = {
    kind: "resolution",
    pending: pendingId,
    happened: resolution.happened,
    by,
    madeAt: owner.now,
    ...result,
  } as const;
  if (!(await post(deps, owner, answerKey(pendingId), item))) throw alreadyAnswered(pendingId);
  return getRun(deps.store, id);
}

function expectSettled({ kind, tool, late, settlesAt = 0 }: Pending, now: number, awaited: boolean): void {
  if (late)
    throw new KeelsonError(
      "RESOLUTION_REFUSED",
      `${tool} did go through, late. Resolve it as happened, once you have seen to it.`,
    );
  if (kind === "failed") {
    throw new KeelsonError(
      "RESOLUTION_REFUSED",
      `${tool} did run: only its result was unusable. Resolve it as happened, with a replacement result.`,
    );
  }
  if (now >= settlesAt && awaited)
    throw new KeelsonError("SETTLE_TOO_EARLY", `${tool} has not ended. ${STILL_AWAITED}`);
  if (now >= settlesAt) return;
  throw new KeelsonError(
    "SETTLE_TOO_EARLY",
    `The request to ${tool} may still land until ${new Date(settlesAt).toISOString()}, ${Math.ceil((settlesAt - now) / 1000)} s from now. Look again after that, then resolve it.`,
  );
}

/** The output as it was given. The holder parses it; here a wrong one is refused while its author can still fix it. */
async function checkedOutput(
  deps: Deps,
  run: RunState,
  pending: Pending,
  given: unknown,
): Promise<{ output: Json; bytes: number }> {
  const refuse = (problem: string): KeelsonError =>
    new KeelsonError(
      "INVALID_OUTPUT",
      `That output cannot stand for the result of ${pending.tool}: ${sentence(problem)} Nothing was recorded. Give one that fits.`,
    );
  const tool = deps.agents.get(run.started.agent)?.tools.get(pending.tool);
  const measured = toJson(given, boundsOf(run.limits, "resultBytes", tool?.limits));
  if (!measured.ok) throw refuse(measured.problem);
  const recorded = own(run.revision.tools, pending.tool)?.output;
  const parse = tool
    ? tool.parseOutput
    : isObject(recorded) && parserOf(jsonSchema(recorded), new Validator("INTERNAL", "A contract"));
  const parsed = parse ? await parse(measured.value) : undefined;
  if (parsed?.issue !== undefined) throw refuse(parsed.issue);
  return { output: measured.value, bytes: measured.bytes };
}

/** Looks in the run and in the children that it waits for. */
async function find(
  deps: Deps,
  id: string,
  pendingId: string,
  approval: boolean,
): Promise<{ owner: IntactRun; pending: Pending }> {
  const open: string[] = [];
  const family = [await loadLatest(deps.store, id)];
  for (const member of family) {
    if (member !== family[0] && !member.run) continue;
    const { pending: all } = viewOf(member);
    const pending = all.find((each) => each.id === pendingId);
    if (pending || !member.run || member.row.sealed) return { owner: writable(member), pending: pending as Pending };
    if (approval && (await wasAnswered(deps, member.run, String(pendingId)))) throw alreadyAnswered(pendingId);
    // The error may be passed on to a chat, which must not learn the id of a request for operators.
    open.push(...all.map((each) => (each.forOperators ? "a request for operators" : each.id)));
    for (const child of liveChildren(member.run)) {
      const stored = await tryLoadLatest(deps.store, child);
      if (stored?.row.parent === member.row.id) family.push(stored);
    }
  }
  const now =
    open.length > 0
      ? `It waits on ${open.join(", ")}: get the run, and look at what those ask.`
      : "It waits on none now.";
  throw new KeelsonError(
    "PENDING_NOT_FOUND",
    `Run ${id} has no open request ${clip(String(pendingId), 80)}; it may have been settled or asked anew. ${now}`,
  );
}

/** The answer to a request that has been asked anew no longer stands. */
async function wasAnswered({ store }: Deps, run: RunState, pendingId: string): Promise<boolean> {
  const call = askedAbout(askableCalls(run), pendingId);
  return call ? answerOf(call)?.pending === pendingId : store.wasPosted(run.id, answerKey(pendingId));
}

function alreadyAnswered(pendingId: string): KeelsonError {
  return new KeelsonError(
    "ALREADY_ANSWERED",
    `Request ${pendingId} has been answered, and the first answer stands. Get the run to see what it waits for now.`,
  );
}

function wrongKind({ id, kind }: Pending, verbs: string): KeelsonError {
  return new KeelsonError("WRONG_ANSWER", `Request ${id} is of the kind "${kind}". Use ${verbs} for it.`);
}
