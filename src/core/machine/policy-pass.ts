// One run of the authorize stage. It changes nothing that lasts, since it may be stopped at any point.

import { isDeepStrictEqual } from "node:util";
import type { EntryOf } from "../../journal/entry.ts";
import type { OutcomeCode } from "../../util/codes.ts";
import type { Json } from "../../util/json.ts";
import type { Call, Verdict } from "../state/call.ts";
import { asPolicySees, isInDoubt, openRequest } from "../state/call.ts";
import type { FamilyWrites } from "../state/past.ts";
import type { ControlState, RunState, Turn } from "../state/run.ts";
import { earlierCalls } from "../state/run.ts";
import { barrierBefore, refusal, skipped } from "./barrier.ts";
import type { Again, Made } from "./earlier-calls.ts";
import { EarlierCalls, nameOf } from "./earlier-calls.ts";
import type { ProgramTool, StageInput } from "./program.ts";
import type { Amount } from "./quotas.ts";
import { amountsFor } from "./quotas.ts";
import { rejectedBy, standingRejection } from "./rejections.ts";
import type { Session } from "./session.ts";

/** The policy does not deny the call. With `question`, it or the tool wants a person's approval first. */
export type Permit = {
  readonly kind: "permit";
  readonly key: string | undefined;
  readonly question: (Extract<Verdict, { kind: "ask" }> & { readonly byTool?: true }) | undefined;
  /** The same write that the family made before. */
  readonly repeats: Made | undefined;
  /** A run that is not among the relatives, and made this write before a deploy changed its key. */
  readonly formerWriter: string | undefined;
  /** What it counts for in the quotas, if there are any. */
  readonly amounts: readonly Amount[] | undefined;
};

export type Ruling =
  | Permit
  | EntryOf<"refused">
  | Again
  /** An identical call comes before it in this turn, and how that one ends decides what this one is. */
  | { readonly kind: "twin" }
  /** A newer policy asked a person about it, so today's has no say until they answer. */
  | { readonly kind: "kept" };

/** What was found out for the pass beforehand. `gated` has the calls whose tools ask for approval themselves. */
export type PassFacts = {
  readonly activeTools: readonly string[] | null;
  readonly gated: readonly number[];
  /** What `policy.load` gave. */
  readonly loaded: Json;
  readonly relatives: readonly RunState[];
  /** Set for the keyed writes of an independent child, whose relatives leave out its siblings. */
  readonly family: FamilyWrites | undefined;
};

export class PolicyPass {
  private readonly session: Session;
  private readonly turn: Turn;
  private readonly input: StageInput;
  private readonly facts: PassFacts;
  /** The calls that this pass has closed, by index, with their error codes. */
  private readonly closed = new Map<number, OutcomeCode | undefined>();
  private readonly names = new Set<string>();

  constructor(session: Session, turn: Turn, input: StageInput, facts: PassFacts) {
    this.session = session;
    this.turn = turn;
    this.input = input;
    this.facts = facts;
  }

  rule(call: Call): Ruling {
    const ruling = this.rulingOn(call);
    if (ruling.kind === "refused") this.closed.set(call.index, ruling.code);
    if (ruling.kind === "again") this.closed.set(call.index, ruling.key === undefined ? "REPEATED" : undefined);
    return ruling;
  }

  private rulingOn(call: Call): Ruling {
    const { run, program } = this.session;
    const { activeTools, gated, relatives, family } = this.facts;
    const tool = program.tools.get(call.tool) as ProgramTool;
    if (run.newer && openRequest(call)) return { kind: "kept" };
    const barrier = barrierBefore(this.turn, call, this.closed);
    if (barrier === "failed" || (barrier === "refused" && call.approval.kind === "none")) return skipped(call, barrier);
    const inactive = activeTools && !call.recheckOf && !activeTools.includes(call.tool);
    if (inactive || program.allowedTools?.includes(call.tool) === false) {
      return refusal(call, "INVALID_CALL", `The tool ${call.tool} is not available in this turn.`);
    }

    const key = tool.key?.(call.input);
    let earlier: ReturnType<EarlierCalls["find"]> = {};
    let formerWriter: string | undefined;
    if (happensOnce(tool, key) && !call.recheckOf) {
      const name = nameOf(key, call.input);
      this.session.earlier ??= new EarlierCalls(run, relatives);
      // A retry is the same write as its first attempt, which has been through this already.
      if (!isInDoubt(call)) earlier = this.session.earlier.find(call.tool, tool, name);
      if (earlier.made && key !== undefined) return underUsedKey(run, call, earlier.made, key);
      if (this.names.has(`${call.tool} ${name}`)) return { kind: "twin" };
      this.names.add(`${call.tool} ${name}`);
      if (family && key !== undefined && !isInDoubt(call))
        formerWriter = this.session.earlier.formerWriter(family, call.tool, tool, key);
    }

    const verdict = this.verdictOn(call);
    if (verdict.kind === "deny")
      return { ...refusal(call, "DENIED", `Denied by policy: ${verdict.reason}`), now: this.input.now };
    if (call.approval.kind === "none") {
      const rejection = standingRejection(run, relatives, call);
      if (rejection)
        return refusal(
          call,
          "REJECTED",
          `${rejectedBy(rejection.answer)} Nothing has changed since, so nobody was asked again.`,
        );
      // A model may only have forgotten the write, so it is told first. Code means it, and a person is asked at once.
      if (earlier.made && this.turn.reply?.by !== "code" && call.turn <= (earlier.toldInTurn ?? Infinity))
        return { kind: "again", made: earlier.made, key: undefined };
    }
    const { quotas } = this.session.options;
    const amounts = quotas && amountsFor(quotas, call);
    if (typeof amounts === "string") return refusal(call, "DENIED", amounts);
    const byTool = { kind: "ask", reason: "The tool needs approval.", byTool: true } as const;
    const question = verdict.kind === "ask" ? verdict : gated.includes(call.index) ? byTool : undefined;
    const wanted = question || call.edits?.made || call.approval.kind === "approved" || openRequest(call)?.byRuntime;
    if (barrier === "refused" && !wanted) return skipped(call, barrier);
    return { kind: "permit", key, question, repeats: earlier.made, formerWriter, amounts };
  }

  private verdictOn(call: Call): Verdict {
    const { program } = this.session;
    const { task, state, now, limits } = this.input;
    // A call that this pass closes counts as it will once that is stored, or a replay would find another verdict.
    const earlier = earlierCalls(this.turn, call)
      .filter((other) => other.attempt.intent || !this.closed.has(other.index))
      .map(asPolicySees);
    return program.authorize({ task, state, now, limits, call, earlier, facts: this.facts.loaded });
  }
}

function happensOnce({ once, contract, child }: ProgramTool, key: string | undefined): boolean {
  return once !== "never" && !child && (key !== undefined || contract.effect !== "read");
}

function underUsedKey(run: ControlState, call: Call, made: Made, key: string): Ruling {
  if (isDeepStrictEqual(made.input, call.input)) return { kind: "again", made, key };
  const where = made.runId === run.id && !made.call.by ? `in turn ${made.call.turn}` : "by a related agent";
  const error = `Not run: ${call.tool} was already called for ${JSON.stringify(key)} ${where}, with other input.`;
  return refusal(call, "KEY_CONFLICT", error);
}
