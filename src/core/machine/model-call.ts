import { isDeepStrictEqual } from "node:util";
import type { EntryOf } from "../../journal/entry.ts";
import type { Reason } from "../../util/errors.ts";
import { hasUsdBudget } from "../state/budget.ts";
import { MODEL_ATTEMPTS } from "../state/limits.ts";
import type { ControlState } from "../state/run.ts";
import { act, type Failure, type ModelPlan } from "./action.ts";
import { chooseCalls, recheckEvidence } from "./chosen-calls.ts";
import { drawOnPools, sharesBudget } from "./pools.ts";
import { amountsOfModelCall, changeOf, drawsOf } from "./quotas.ts";
import { expectRoom } from "./room.ts";
import { Block, type Session } from "./session.ts";
import { type Next, spreadOf, waitUntil } from "./wait.ts";

/** Observes. Unless that chooses the turn's calls, it reserves one model call, makes it, and drafts what came of it. */
export function* callModel(session: Session): Next {
  const { run, program } = session;
  if (run.retry && run.retry.at > session.now) return yield* waitUntil(session, run.retry.at);
  session.afford({ turns: run.turn ? 0 : 1 });
  const journalBytes = run.bytes + session.unstoredBytes;
  if (journalBytes > run.limits.journalBytes) throw journalFull(journalBytes, run);
  expectPrices(session, program.has.prices, "the agent");

  const { value: observation, now } = yield* session.stage("observe", (input) => program.observe(input));
  const { calls } = observation;
  // A run holds its history whoever chose the calls, so one that has grown too long is summarised first.
  if (calls && run.transcript.bytes <= run.limits.historyBytes) return yield* chooseCalls(session, calls, now);
  if (!calls && run.recheck) return yield* recheckEvidence(session);
  if (session.fallback && session.fallback.until <= session.now) session.fallback = undefined;
  const fallback = session.fallback?.number;
  const prepared = yield* act({ do: "prepare", observation, fallback });
  if (!prepared.ok) throw new Block(prepared.reason, "code");
  const plan = prepared.value;
  if (calls && plan.summarize === undefined) return yield* chooseCalls(session, calls, now);
  session.afford({ modelCalls: 1, tokens: plan.tokens, usd: plan.usd });
  const { quotas, hasDeadline } = session.options;
  if (hasDeadline && !(yield* act({ do: "time" }))) return undefined;
  const draws = quotas ? drawsOf(session, amountsOfModelCall(quotas, plan)) : [];
  const { instructions = observation.instructions, setup, layout } = plan;
  const request: EntryOf<"request"> = {
    ...(fallback && { fallback }),
    ...(instructions !== run.instructions && { instructions }),
    kind: "request",
    ...(layout && { layout }),
    ...(plan.model !== undefined && plan.model !== run.revision.model && { model: plan.model }),
    now,
    ...(draws.length > 0 && {
      quotas: draws.map(({ counter, quota }) => ({ counter, unit: quota.count as "usd" | "tokens" })),
    }),
    ...(setup && !isDeepStrictEqual(setup, run.setup ?? {}) && { setup }),
    ...(plan.summarize !== undefined && { summarize: plan.summarize }),
    tokens: plan.tokens,
    ...(plan.usd > 0 && { usd: plan.usd }),
  };
  if (draws.length > 0) yield* expectRoom(session, draws);
  const drawn = sharesBudget(run, [request]) ? yield* drawOnPools(session, [request]) : undefined;
  if (drawn && "wait" in drawn) return drawn.wait;
  const counters = draws.map((draw) => changeOf(run, draw)).concat(drawn?.counters ?? []);
  // Results that waited for this commit have not yet met the inbox, and a message may have come during their calls.
  const holdsResults = session.draft.some(({ kind }) => kind === "observed");
  const guarded = holdsResults || counters.length > 0;
  if (!guarded) session.record(request);
  session.prepay(plan.summarize === undefined && program.tools.size > 0 ? "authorize" : "observe");
  if (!guarded) yield* session.flush();
  else if (!(yield* act({ do: "commit", tail: [request], counters }))) {
    session.refused();
    if (holdsResults) yield* session.flush();
    return undefined;
  }
  session.observed = run.turn && { turn: run.turn.number, observation };

  const reply = yield* act({ do: "model" });
  if (reply.kind === "failed") recordFailure(session, plan, reply);
  else session.record(reply);
  if (reply.kind === "summary") yield* session.flush();
  return undefined;
}

/** Budgets count neither states nor messages, and those fill a store too. */
function journalFull(bytes: number, { limits }: ControlState): Block {
  const message =
    `Its journal holds ${bytes} bytes, and limits.journalBytes is ${limits.journalBytes}. ` +
    "Raise that limit with extend, or cancel the run and start another.";
  return new Block({ code: "JOURNAL_FULL", message, raise: { limit: "journalBytes" } }, "operator");
}

/** Blocks a run that has a usd budget and no prices, since nothing would count against that budget. */
export function expectPrices({ run, program, options }: Session, hasPrices: boolean, whose: string): void {
  const capped = hasUsdBudget(run, program.budget);
  if (hasPrices || !(capped || options.quotas?.some(({ count }) => count === "usd"))) return;
  const message = `The run has a usd ${capped ? "budget" : "quota"}, and ${whose} has no prices to count it by. Add prices, then resume.`;
  throw new Block({ code: "PRICES_MISSING", message }, "code");
}

/** How long a run stays with a fallback before it tries its own model again. Each change of model costs the cached prompt. */
const FALLBACK_MS = 60_000;

function recordFailure(session: Session, plan: ModelPlan, given: Failure): void {
  const { run, program } = session;
  const number = session.fallback?.number ?? 0;
  const failure = number > 0 ? ofFallback(given, number) : given;
  const { reason, promptBytes } = failure;
  const charge = failure.free ? { tokens: 0, usd: 0 } : (failure.spent ?? { tokens: plan.tokens, usd: plan.usd });
  if (reason.code === "MODEL_UNAVAILABLE") {
    // An attempt is one pass through all the models.
    const notBefore = session.fallback?.notBefore ?? session.now + (failure.retryAfterMs ?? 0);
    if (number < program.fallbacks) {
      session.fallback = { number: number + 1, until: Math.max(session.now + FALLBACK_MS, notBefore), notBefore };
      session.record({ kind: "unanswered", reason, ...charge });
      return;
    }
    session.fallback = number > 0 ? { number: 1, until: notBefore, notBefore } : undefined;
  }
  const attempt = run.failures + 1;
  const again = failure.retryable && attempt < MODEL_ATTEMPTS;
  const delayMs = promptBytes === undefined ? delayAfter(run.key, attempt, failure.retryAfterMs) : 0;
  session.record({
    kind: "unanswered",
    reason,
    ...charge,
    ...((again || failure.retryAfterMs !== undefined) && { retryAt: session.now + delayMs }),
    ...(promptBytes !== undefined && { promptBytes }),
    ...(failure.refusedType && { refusedType: failure.refusedType }),
  });
  if (again || reason.code === "CANCELLED") return;
  const tries = failure.retryable ? `It failed ${attempt} times in a row. ` : "";
  if (reason.code === "OUT_OF_TIME") {
    const message = `${reason.message} ${tries}Give workers longer, or lower maxOutputTokens, then resume.`;
    throw new Block({ ...reason, message }, "operator");
  }
  const outage = reason.code === "MODEL_UNAVAILABLE";
  const next = outage ? "A worker tries again by itself; or resume it." : "Resume once that is put right.";
  throw new Block({ ...reason, message: `${reason.message} ${tries}${next}` }, outage ? "time" : "code");
}

/** A fallback that is set up wrongly must not turn an outage, which passes, into a block that needs a person. */
function ofFallback(failure: Failure, number: number): Failure {
  const { code, message } = failure.reason;
  const unusable = !failure.retryable && (code === "MODEL_REJECTED" || code === "MODEL_KEY_MISSING");
  // The run would keep these limits, and hold its own model to them for good.
  const { promptBytes, refusedType, ...rest } = failure;
  const unfit = promptBytes !== undefined || refusedType !== undefined;
  if (!unusable && !unfit && code !== "MODEL_UNAVAILABLE") return failure;
  const why = refusedType ? `It does not take ${refusedType}.` : message;
  const reason: Reason = { ...failure.reason, code: "MODEL_UNAVAILABLE", message: `Fallback ${number}: ${why}` };
  return { ...rest, reason, retryable: true };
}

/** Doubles from half a second, unless the provider named a time, which is then exceeded by up to a half or a minute. */
function delayAfter(key: string, attempt: number, askedMs: number | undefined): number {
  const spread = spreadOf(key);
  if (askedMs !== undefined) return askedMs + Math.round(Math.min(askedMs / 2, 60_000) * spread);
  return Math.round(125 * 2 ** attempt * (1 + spread));
}
