// Decides, for each call, between a refusal, a request to a person, a wait, and a clearance to be dispatched.

import { isDeepStrictEqual } from "node:util";
import { canonical, shortDigest } from "../../journal/canonical.ts";
import type { EntryOf } from "../../journal/entry.ts";
import type { Concern, Quorum } from "../../journal/terms.ts";
import type { Reason } from "../../util/errors.ts";
import { combined } from "../state/approvers.ts";
import type { Call } from "../state/call.ts";
import { answerOf, asPolicySees, isInDoubt, openRequest } from "../state/call.ts";
import type { Claimed } from "../state/claim.ts";
import { familyOf, worksApart } from "../state/claim.ts";
import { fixedKeyOf } from "../state/fold-calls.ts";
import type { ControlState, Turn } from "../state/run.ts";
import { callId } from "../state/run.ts";
import type { Mark, WriteChange } from "../state/write-record.ts";
import type { Relatives, Steps } from "./action.ts";
import { act } from "./action.ts";
import { editorsApproval, renewal, requestFor, unansweredRepeat } from "./approval.ts";
import type { Again } from "./earlier-calls.ts";
import { answerAgain } from "./earlier-calls.ts";
import type { PassFacts, Permit, Ruling } from "./policy-pass.ts";
import { PolicyPass } from "./policy-pass.ts";
import type { StageInput } from "./program.ts";
import type { Draw } from "./quotas.ts";
import { drawsOf } from "./quotas.ts";
import { needsAfterRejections, rejectedBy, rejectionConcern, standingRejection } from "./rejections.ts";
import { Block, orBlock, type Session } from "./session.ts";
import type { Guarded } from "./write-guard.ts";
import {
  forkConcerns,
  guardOf,
  hasSpentKey,
  isRepeat,
  messageConcerns,
  passedOver,
  readRecords,
  rivalOf,
  writeConcerns,
} from "./write-guard.ts";

/** Today's policy lets this call go now. It is used for one Intent, or not at all. */
export type Clearance = {
  readonly kind: "cleared";
  readonly call: Call;
  readonly now: number;
  readonly key: string | undefined;
  readonly approval: string | undefined;
  readonly idempotencyKey: string;
  readonly draws: readonly Draw[];
  /** Set for a write. With `mark`, its ledger must be asked first. */
  readonly write?: Pick<Claimed, "once"> & {
    readonly claim: WriteChange;
    readonly repeat: boolean;
    readonly keySpent: boolean;
    readonly mark: Mark | null;
  };
};

/** What comes of a call that stays open, unless it waits for a person or for its twin. */
export type Standing = Clearance | EntryOf<"delayed">;

type Answered = Exclude<Ruling, Again> | EntryOf<"duplicate">;

type Weighed = {
  readonly call: Call;
  readonly ruling: Answered;
  readonly concerns: Concern[];
  /** What the rejected requests for its tool needed. */
  readonly needs?: readonly Quorum[];
  readonly guard?: Guarded | undefined;
};

const NOT_NEEDED = "The request was not needed for a time.";
const NO_DRAWS: readonly Draw[] = [];
const NO_RELATIVES: Relatives = { ancestors: [], others: [] };

/** Finds out what the policy's pass over these calls needs. */
function* factsFor(session: Session, turn: Turn, calls: readonly Call[]): Steps<PassFacts> {
  const { run, program } = session;
  const activeTools = yield* activeToolsOf(session, turn);
  const mayRepeat = ({ effect, tool }: Call): boolean =>
    effect !== "read" || program.tools.get(tool)?.key !== undefined;
  if (run.transcript.pastFrom > 0 && (run.children > 0 || calls.some(mayRepeat))) yield* act({ do: "past" });
  const writes = calls.some(({ effect }) => effect !== "read");
  // A live original tells its forks nothing, so it is read again before each write.
  const top = session.relatives?.ancestors.at(-1) ?? run;
  if (writes && top.originals.some(({ live }) => live)) session.forgetFamily();
  if (!session.relatives && hasRelatives(run)) {
    session.earlier = undefined;
    session.relatives = yield* act({ do: "relatives", also: [...new Set(session.writers?.values())] });
  }
  const { ancestors, others } = session.relatives ?? NO_RELATIVES;
  const unread = writes && unreadAncestor(run, ancestors);
  if (unread) throw new Block(unread, "code");
  const relatives = [...ancestors, ...others];
  const isKeyedWrite = ({ effect, tool }: Call): boolean =>
    effect !== "read" && program.tools.get(tool)?.key !== undefined;
  const { id } = ancestors.at(-1) ?? run;
  const family = worksApart(run) && calls.some(isKeyedWrite) ? yield* act({ do: "familyWrites", top: id }) : undefined;
  if (!program.has.facts) return { activeTools, relatives, family, gated: [], loaded: run.facts };
  const { facts: loaded, gated } = orBlock(yield* act({ do: "facts", calls }));
  return { activeTools, relatives, family, gated, loaded };
}

/** Why this call would be refused, if it stood in the turn in place of the one at its index. */
export function* rulingOnTrial(session: Session, turn: Turn, call: Call): Steps<string | undefined> {
  if (session.program.has.context) orBlock(yield* act({ do: "context" }));
  const facts = yield* factsFor(session, turn, [call]);
  const rejection = standingRejection(session.run, facts.relatives, call);
  if (rejection) return `That input has been turned down. ${rejectedBy(rejection.answer)}`;
  const { value } = yield* session.stage("authorize", (input) =>
    new PolicyPass(session, turn, input, facts).rule(call),
  );
  // An earlier write's refusal skips only a call that nobody has approved.
  return value.kind === "refused" && value.code !== "SKIPPED" ? value.error : undefined;
}

/** Puts calls to the policy, in order and in one stage run. Drafts the refusals and requests, and gives the rest by index. */
export function* authorize(session: Session, turn: Turn, calls: readonly Call[]): Steps<Map<number, Standing>> {
  const { run } = session;
  const facts = yield* factsFor(session, turn, calls);
  const { relatives, loaded } = facts;
  const { ancestors } = session.relatives ?? NO_RELATIVES;
  if (!isDeepStrictEqual(loaded, run.facts)) session.record({ kind: "facts", facts: loaded });
  const job = (input: StageInput): Ruling[] => {
    const pass = new PolicyPass(session, turn, input, facts);
    return calls.map((call) => pass.rule(call));
  };
  const { value: rulings, now } = yield* session.stage("authorize", job);

  const answered: Answered[] = [];
  for (const [at, ruling] of rulings.entries())
    answered.push(ruling.kind === "again" ? yield* answerAgain(run, calls[at] as Call, ruling) : ruling);
  const weighed = calls.map((call, at): Weighed => {
    const ruling = answered[at] as Answered;
    if (ruling.kind !== "permit") return { call, ruling, concerns: [] };
    const concerns = call.effect === "read" ? [] : messageConcerns([run, ...ancestors], passedOver(session, turn));
    if (call.edits?.made) concerns.unshift({ kind: "edited", by: call.edits.made.by });
    concerns.push(...forkConcerns(session, call));
    const rejected = rejectionConcern(run, relatives, call);
    return {
      call,
      ruling,
      concerns: rejected ? [rejected, ...concerns] : concerns,
      needs: rejected && needsAfterRejections(run, relatives, call),
      guard: guardOf(session, call, ruling),
    };
  });
  const unsure = weighed.flatMap((each) => (each.guard && !isPlainlyNew(session, each) ? each.guard : []));
  if (unsure.length > 0) yield* readRecords(session, unsure);
  if (worksApart(run) && meetsNewWriters(session, unsure, answered)) return yield* authorize(session, turn, calls);
  return conclude(session, turn, weighed, now);
}

/** An independent child does not load its thousand siblings. A write's record names the one that it needs to know. */
function meetsNewWriters(session: Session, guards: readonly Guarded[], rulings: readonly Answered[]): boolean {
  const { run } = session;
  const known = session.writers?.size ?? 0;
  for (const { place, record } of guards) {
    if (record.last?.family !== familyOf(run) || record.last.runId === run.id) continue;
    session.writers ??= new Map();
    session.writers.set(`${place.identity}-${record.count}`, record.last.runId);
  }
  for (const ruling of rulings) {
    if (ruling.kind !== "permit" || ruling.formerWriter === undefined) continue;
    session.writers ??= new Map();
    session.writers.set(`${ruling.formerWriter} ${ruling.key}`, ruling.formerWriter);
  }
  if ((session.writers?.size ?? 0) === known) return false;
  session.forgetFamily();
  return true;
}

function hasRelatives({ started, children, originals }: ControlState): boolean {
  return started.parent !== undefined || children > 0 || originals.length > 0;
}

/** Most writes are new, so the store is not asked first. If the guess is wrong, the Intent's claim is refused. */
function isPlainlyNew({ options, readsFirst }: Session, { call, ruling, concerns, guard }: Weighed): boolean {
  // No claim covers that record, so a wrong guess would go unnoticed.
  if (guard?.untenanted) return false;
  const unquestioned = ruling.kind === "permit" && !ruling.question && !ruling.repeats && concerns.length === 0;
  return unquestioned && call.approval.kind === "none" && call.attempts === 0 && !options.marked && !readsFirst;
}

function conclude(session: Session, turn: Turn, weighed: readonly Weighed[], now: number): Map<number, Standing> {
  const standings = new Map<number, Standing>();
  for (const each of weighed) {
    const { call, ruling } = each;
    const next =
      ruling.kind === "permit"
        ? weigh(session, turn, each, ruling, now)
        : ruling.kind === "kept"
          ? renewal(session, call, now)
          : ruling;
    if (!next) continue;
    if (next.kind === "asked") {
      const carried = editorsApproval(call, next);
      session.record(next);
      if (carried) session.record(carried);
    } else if (next.kind === "refused" || next.kind === "duplicate") {
      if (isInDoubt(call)) {
        session.noRetry.set(call.index, "Today's policy does not allow another attempt.");
        break;
      }
      session.record(next);
    } else {
      const unanswered = call.approval.kind !== "none" && !answerOf(call) && !call.attempt.intent;
      if (next.kind === "cleared" && unanswered) session.waived.set(call.index, asPolicySees(call));
      // A request that is no longer needed is withdrawn. Otherwise its expiry would wake the run for ever.
      if (openRequest(call)) session.record({ kind: "withdrawn", call: call.index, reason: NOT_NEEDED });
      if (next.kind !== "twin") standings.set(call.index, next);
    }
  }
  return standings;
}

/** Set if the line of ancestors stops short of the top run. The missing one may hold a message, a rejection or a quota. */
export function unreadAncestor(run: ControlState, ancestors: readonly ControlState[]): Reason | undefined {
  const missing = (ancestors.at(-1) ?? run).started.parent?.id;
  if (missing === undefined) return undefined;
  const message = `Run ${missing}, which this run works for, cannot be read, so nothing is written. Restore that run, then resume.`;
  return { code: "PARENT_UNREADABLE", message };
}

/** Gives nothing while the call waits for the answer to its open request. */
function weigh(
  session: Session,
  turn: Turn,
  { call, guard, concerns: others, needs = [] }: Weighed,
  permit: Permit,
  now: number,
): Standing | EntryOf<"asked"> | undefined {
  const { run } = session;
  const { question } = permit;
  const found = guard ? [...writeConcerns(session, call, guard, permit), ...others] : others;
  const concerns = [...unansweredRepeat(call, found, guard?.place.identity), ...found];
  const idempotencyKey = fixedKeyOf(run, turn, call) ?? newKeyOf(session, call, guard);
  const needsPerson = question !== undefined || concerns.length > 0;
  const request = needsPerson
    ? requestFor(session, call, { question, concerns, needs: needsOf(question, needs), idempotencyKey }, now)
    : undefined;
  if (needsPerson && !request && call.approval.kind !== "approved") return undefined;

  // How the other write ends decides what there is to ask, so no new request is made before then.
  const rival = guard && rivalOf(run, guard);
  if (guard && rival?.goneAt === null)
    return { kind: "delayed", call: call.index, now, identity: guard.place.identity };
  if (request) return request;
  const takeOver = rival && { runId: rival.runId, goneAt: rival.goneAt as number };
  return {
    kind: "cleared",
    call,
    now,
    key: guard ? guard.claimed.key : permit.key,
    approval: needsPerson ? answerOf(call)?.pending : undefined,
    idempotencyKey: idempotencyKey ?? callId(run, call),
    draws: permit.amounts ? drawsOf(session, permit.amounts) : NO_DRAWS,
    write: guard && {
      claim: { kind: "claim", ...guard.place, count: guard.record.count, ...(takeOver && { takeOver }) },
      once: guard.claimed.once,
      repeat: isRepeat(guard, permit),
      keySpent: hasSpentKey(call, guard),
      mark: concerns.some(({ kind }) => kind === "restored") ? null : guard.mark,
    },
  };
}

/** Undefined if it is the call's id. After a restore, a lost call may have had that id, and its result may still come. */
function newKeyOf({ run, options }: Session, call: Call, guard: Guarded | undefined): string | undefined {
  if (guard) return `${guard.place.identity}-${guard.record.count}`;
  if (!options.marked && !run.wasMarked) return undefined;
  return `${callId(run, call)}-${shortDigest(canonical([call.tool, call.version ?? null, call.input]))}`;
}

function needsOf(question: Permit["question"], others: readonly Quorum[]): Quorum[] {
  return combined([{ role: question?.role, count: question?.count ?? 1 }, ...others]);
}

/** The tools that today's `observe` allows in this turn. After a restart it has to be asked again. */
function* activeToolsOf(session: Session, turn: Turn): Steps<readonly string[] | null> {
  const { program } = session;
  if (turn.reply?.by !== "model" || !program.ownStages.has("observe")) return null;
  if (session.observed?.turn !== turn.number) {
    const job = (input: StageInput): ReturnType<typeof program.observe> => program.observe({ ...input, now: turn.now });
    session.observed = { turn: turn.number, observation: (yield* session.stage("observe", job, "authorize")).value };
  }
  return session.observed.observation.activeTools;
}
