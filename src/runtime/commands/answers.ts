// What people say to a run's pending requests. Each answer goes to the inbox, where the first for its slot wins.

import { isDeepStrictEqual } from "node:util";
import { jsonSchema, parserOf } from "../../agent/schema.ts";
import { approvalsOf, isAmong, needsSeveral, personOf, whyNotAllowed } from "../../core/state/approvers.ts";
import { answerOf, type Call, isEditable, requestNamed, STILL_AWAITED } from "../../core/state/call.ts";
import { askedAbout, shownDigest } from "../../core/state/fold-answers.ts";
import { boundsOf } from "../../core/state/limits.ts";
import { lostAttemptsEnd, type Pending, pendingOn } from "../../core/state/pending.ts";
import { rejectionIn, rejectionOf, rejectionsOf, toldOf } from "../../core/state/rejections.ts";
import { askableCalls, liveChildren, type RunState } from "../../core/state/run.ts";
import { shortDigest } from "../../journal/canonical.ts";
import { answerKey } from "../../journal/inbox.ts";
import { clip, KeelsonError, sentence, timeOf } from "../../util/errors.ts";
import { isObject, type Json, own, toJson } from "../../util/json.ts";
import { checkOptions, Validator } from "../../util/validator.ts";
import type { ReadDeps } from "../driver/reads.ts";
import { type IntactRun, type LoadedRun, loadLatest, tryLoadLatest } from "../io/load-run.ts";
import { getRun, type Run, viewOf } from "../queries/run-view.ts";
import { objectionTo } from "./edit-trial.ts";
import { type InboxDeps, post, writable } from "./inbox.ts";
import { tellKinBelow, tellRelatives } from "./tell-family.ts";

type Deps = InboxDeps & ReadDeps;

export type By = { readonly by?: string };
/** `roles` are those that the caller has found the person to have. */
export type Approver = By & { readonly roles?: readonly string[] };
/** With `input`, the person approves that in place of what the model proposed. */
export type ApproveOptions = Approver & { readonly input?: unknown };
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
  options: ApproveOptions & { readonly reason?: string },
  taken?: string,
): Promise<Run> {
  const validator = checkOptions(approved ? "approve" : "reject", options, [
    "by",
    "reason",
    "roles",
    ...(approved ? ["input"] : []),
  ]);
  const signature = signatureOf(options, validator);
  const person = { by: signature.by, ...rolesIn(options, validator.at("roles")) };
  const { owner, pending } = await find(deps, id, pendingId, approved ? "approve" : "reject", taken);
  if (pending.kind !== "approval") throw wrongKind(pending, "resolve");
  const unfit = whyNotAllowed(pending, person, approved);
  if (unfit) {
    const next = "Nothing was recorded. Have someone who may answer it do so, with their name and roles.";
    throw new KeelsonError("NOT_ALLOWED", `Request ${pendingId} ${unfit}. ${next}`);
  }
  if (approved && pending.expiresAt !== undefined && owner.now >= pending.expiresAt) {
    throw new KeelsonError(
      "APPROVAL_EXPIRED",
      `Request ${pendingId} expired at ${timeOf(pending.expiresAt)}. Resume the run, and it asks again on today's terms.`,
    );
  }
  const call = askedAbout(askableCalls(owner.run), pendingId) as Call;
  const input = await editIn(deps, owner.run, call, pendingId, options.input);
  const several = needsSeveral(pending);
  if (approved && input === undefined && isAmong(approvalsOf(call), person)) throw alreadyApproved(pendingId);
  const shown = shownDigest(requestNamed(call, pendingId));
  const usual = slotFor(call, several, input !== undefined ? "edit" : approved && shortDigest(personOf(person)));
  const slot = answerKey(pendingId, usual) === taken ? spareSlot(usual, shown) : usual;
  const signed = {
    pending: pendingId,
    ...person,
    ...(approved && { shown }),
    ...(slot !== undefined && { slot }),
    madeAt: owner.now,
  };
  const item =
    input === undefined
      ? ({ kind: "answered", approved, ...signature, ...signed } as const)
      : ({ kind: "edit", input, ...signed } as const);
  const verdict = item.kind === "edit" ? rejectionIn(item, "") : item;
  const rejection = verdict.approved ? undefined : toldOf(rejectionOf(call, verdict, 0));
  // They are told first, so that no crash leaves a stored "no" that they never hear of.
  if (rejection && taken === undefined)
    await tellRelatives(deps, owner.run, { kind: "rejection", pending: pendingId, ...rejection });
  const posted = await post(deps, owner, answerKey(pendingId, slot), { ...item, ...(rejection && { rejection }) });
  if (!posted && taken === undefined) return answer(deps, id, pendingId, approved, options, answerKey(pendingId, slot));
  if (!posted)
    throw several && approved && input === undefined ? alreadyApproved(pendingId) : alreadyAnswered(pendingId);
  if (rejection) await tellKinBelow(deps, owner.run);
  // Another approver may have raced with this one.
  return owner.row.id === id && posted.children.length === 0 && !several ? posted : getRun(deps.store, id);
}

function rolesIn({ roles }: Approver, validator: Validator): { roles?: string[] } {
  if (roles === undefined) return {};
  validator.expect(Array.isArray(roles) && roles.length <= 1_000, "be a list of at most 1,000 roles");
  return roles.length === 0 ? {} : { roles: Array.from(roles, (role) => validator.text(role, 256)) };
}

/**
 * A request for one person has one slot. One for several has a slot for each approver, one for an edit and one for a
 * rejection. A refused edit opens fresh slots, so that it uses up nobody's answer.
 */
function slotFor({ edits }: Call, several: boolean, approver: string | false): string | undefined {
  const round = edits?.refusals ?? 0;
  if (several) return approver ? `${round} ${approver}` : undefined;
  return round > 0 ? String(round) : undefined;
}

/**
 * An answer that finds its key `taken` looks at the run again. If the request is still open, the key is held by an
 * answer that did not count, such as one from before a rollback. All true answers then race for this slot.
 */
function spareSlot(usual = "", shown = ""): string {
  return `${usual} for ${shown}`;
}

/** Undefined if the input is left as it is. */
async function editIn(
  deps: Deps,
  run: RunState,
  call: Call,
  pendingId: string,
  given: unknown,
): Promise<Json | undefined> {
  if (given === undefined) return undefined;
  const refuse = (problem: string): KeelsonError =>
    new KeelsonError(
      "EDIT_REFUSED",
      `That edit of ${call.tool} was refused. ${sentence(problem)} Nothing was recorded, and request ${pendingId} is still open.`,
    );
  const tool = deps.agents.get(run.started.agent)?.tools.get(call.tool);
  const input = toJson(given, boundsOf(run.limits, "argumentBytes", tool?.limits));
  if (!input.ok) throw refuse(`It cannot be stored: ${input.problem}`);
  if (isDeepStrictEqual(input.value, call.input)) return undefined;
  if (!isEditable(call))
    throw refuse("The call has been sent before, so it can only be approved as it is, or rejected.");
  const objection = await objectionTo(deps, run.id, pendingId, input.value);
  if (objection !== undefined) throw refuse(objection);
  return input.value;
}

export async function resolve(
  deps: Deps,
  id: string,
  pendingId: string,
  resolution: Resolution,
  taken?: string,
): Promise<Run> {
  const validator = checkOptions("resolve", resolution, ["happened", "output", "by"]);
  validator.at("happened").flag(resolution.happened);
  const { by } = signatureOf({ by: resolution.by }, validator);
  const { owner, pending } = await find(deps, id, pendingId, "resolve", taken);
  if (pending.kind === "approval") throw wrongKind(pending, "approve or reject");
  if (!resolution.happened) expectSettled(deps, owner, pending);
  const result =
    resolution.happened && !pending.late
      ? await checkedOutput(deps, owner.run, pending.tool, resolution.output)
      : { output: null, bytes: 0 };
  const item = {
    kind: "resolution",
    pending: pendingId,
    happened: resolution.happened,
    by,
    madeAt: owner.now,
    ...result,
  } as const;
  const key = answerKey(pendingId, taken && spareSlot());
  if (await post(deps, owner, key, item)) return getRun(deps.store, id);
  if (taken !== undefined) throw alreadyAnswered(pendingId);
  return resolve(deps, id, pendingId, resolution, key);
}

function expectSettled({ agents, outbox }: Deps, { run, row, now }: IntactRun, pending: Pending): void {
  const { kind, tool, late } = pending;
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
  // A deploy may have given a lost attempt a longer timeout than the recorded one had.
  const timeoutMs = agents.get(run.started.agent)?.tools.get(tool)?.timeoutMs ?? 0;
  const settlesAt = Math.max(pending.settlesAt ?? 0, lostAttemptsEnd(run, timeoutMs, row.mark));
  if (now >= settlesAt && outbox.awaits(pending.idempotencyKey))
    throw new KeelsonError("SETTLE_TOO_EARLY", `${tool} has not ended. ${STILL_AWAITED}`);
  if (now >= settlesAt) return;
  throw new KeelsonError(
    "SETTLE_TOO_EARLY",
    `The request to ${tool} may still land until ${timeOf(settlesAt)}, ${Math.ceil((settlesAt - now) / 1000)} s from now. Look again after that, then resolve it.`,
  );
}

/** The output as it was given. The holder parses it; here a wrong one is refused while its author can still fix it. */
export async function checkedOutput(
  deps: Deps,
  run: RunState,
  name: string,
  given: unknown,
): Promise<{ output: Json; bytes: number }> {
  const refuse = (problem: string): KeelsonError =>
    new KeelsonError(
      "INVALID_OUTPUT",
      `That output cannot stand for the result of ${name}: ${sentence(problem)} Nothing was recorded. Give one that fits.`,
    );
  const tool = deps.agents.get(run.started.agent)?.tools.get(name);
  const measured = toJson(given, boundsOf(run.limits, "resultBytes", tool?.limits));
  if (!measured.ok) throw refuse(measured.problem);
  const recorded = own(run.revision.tools, name)?.output;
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
  verb: "approve" | "reject" | "resolve",
  taken: string | undefined,
): Promise<{ owner: IntactRun; pending: Pending }> {
  const open: string[] = [];
  const family: LoadedRun[] = [await loadLatest(deps.store, id)];
  for (const member of family) {
    if (member !== family[0] && !member.run) continue;
    const { pending: all } = viewOf(member);
    const pending =
      all.find((each) => each.id === pendingId) ?? (verb === "reject" ? behindEdit(member.run, pendingId) : undefined);
    if (pending || !member.run || member.row.sealed) return { owner: writable(member), pending: pending as Pending };
    if (verb !== "resolve" && (await wasAnswered(deps, member.run, String(pendingId)))) {
      // The first try may have been cut short before this.
      if (rejectionsOf(member.run).some(({ answer }) => answer.pending === pendingId))
        await tellKinBelow(deps, member.run);
      throw alreadyAnswered(pendingId);
    }
    // The error may be passed on to a chat, which must not learn the id of a request for operators.
    open.push(...all.map((each) => (each.forOperators ? "a request for operators" : each.id)));
    for (const child of liveChildren(member.run)) {
      const stored = await tryLoadLatest(deps.store, child);
      if (stored?.row.parent === member.row.id) family.push(stored);
    }
  }
  if (taken !== undefined) throw alreadyAnswered(pendingId);
  const now =
    open.length > 0
      ? `It waits on ${open.join(", ")}: get the run, and look at what those ask.`
      : "It waits on none now.";
  throw new KeelsonError(
    "PENDING_NOT_FOUND",
    `Run ${id} has no open request ${clip(String(pendingId), 80)}; it may have been settled or asked anew. ${now}`,
  );
}

/** One person's edit does not close a request for several, so another can still reject it. */
function behindEdit(run: RunState | undefined, pendingId: string): Pending | undefined {
  const call = run && askedAbout(askableCalls(run), pendingId);
  const pending = run && call?.edits?.waiting && !run.ending ? pendingOn(run, { ...call, edits: null }) : undefined;
  return pending?.id === pendingId && needsSeveral(pending) ? pending : undefined;
}

/** The answer to a request that has been asked anew no longer stands. */
async function wasAnswered({ store }: Deps, run: RunState, pendingId: string): Promise<boolean> {
  const call = askedAbout(askableCalls(run), pendingId);
  return call
    ? (call.edits?.waiting ?? answerOf(call))?.pending === pendingId
    : store.wasPosted(run.id, answerKey(pendingId));
}

function alreadyAnswered(pendingId: string): KeelsonError {
  return new KeelsonError(
    "ALREADY_ANSWERED",
    `Request ${pendingId} has been answered, and the first answer stands. Get the run to see what it waits for now.`,
  );
}

function alreadyApproved(pendingId: string): KeelsonError {
  return new KeelsonError(
    "ALREADY_ANSWERED",
    `This person has already approved request ${pendingId}, and counts once. Someone else must approve it too.`,
  );
}

function wrongKind({ id, kind }: Pending, verbs: string): KeelsonError {
  return new KeelsonError("WRONG_ANSWER", `Request ${id} is of the kind "${kind}". Use ${verbs} for it.`);
}

/** Whether an answer was refused because its run moved on after the request was shown. */
export function isOvertaken({ code }: KeelsonError): boolean {
  return ["ALREADY_ANSWERED", "APPROVAL_EXPIRED", "PENDING_NOT_FOUND", "RUN_ENDED"].includes(code);
}
