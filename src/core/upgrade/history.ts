// Every stage run of a journal, gathered from the fold's segments as it is read, with what then came of each call.

import type { Entry, EntryOf } from "../../journal/entry.ts";
import type { Limits, Revision } from "../../journal/terms.ts";
import type { Json } from "../../util/json.ts";
import { type Call, countsForPolicy, openRequest, requestsOf } from "../state/call.ts";
import { apply } from "../state/fold.ts";
import { askedAbout } from "../state/fold-answers.ts";
import { correctionOf } from "../state/reply.ts";
import { askableCalls, isCopying, proposedIn, type RunState } from "../state/run.ts";
import type { Step } from "../state/segment.ts";

/** A call's input as it stood at one step. */
export type Shaped = Pick<Call, "tool" | "version" | "input" | "rawInput" | "restated">;

/** A step, with the code that it ran under. */
export type PastStep = {
  readonly step: Step;
  readonly turn: number;
  readonly revision: Revision;
  readonly limits: Limits;
  readonly task: Json;
  /** Those that `reduce` was given or `observe` chose. For the policy, the earlier ones and then the one ruled on. */
  readonly calls?: readonly Shaped[];
  /** The request that shows whom the policy asked for. */
  readonly request?: EntryOf<"asked">;
  /** An interrupt overruled all but the state that it gave. */
  readonly interrupted?: boolean;
};

/** What people said. An edit turns down the input that it replaces. */
export type Answer = "approved" | "rejected" | "edited" | "unanswered";

/** One call, however often the policy ruled on it, and whether or not it was held and proposed again. */
export type RuledCall = {
  call: Call;
  readonly rulings: PastStep[];
  /** How many of the rulings were on input that an approver then replaced. */
  replaced: number;
  answer: Answer | null;
};

export type Gathered = { readonly calls: readonly RuledCall[]; readonly stages: readonly PastStep[] };

export class History {
  private readonly since: number;
  private calls: RuledCall[] = [];
  private stages: PastStep[] = [];
  private readonly byCall = new Map<Call, RuledCall>();
  private readonly byRequest = new Map<string, RuledCall>();

  constructor(since: number) {
    this.since = since;
  }

  /** Stands in for the fold's `apply`. It empties the segment, so the run must not be driven afterwards. */
  readonly apply = (run: RunState, entry: Entry): void => {
    const { segment, turn, interrupt } = run;
    const copied = isCopying(run);
    const call = "call" in entry ? turn?.calls[entry.call] : undefined;
    // Older code renews a newer policy's request without running its own.
    const renewed = entry.kind === "asked" && run.newer !== null && call && openRequest(call) !== undefined;
    apply(run, entry);
    const step = segment.steps.pop();
    if (copied) return;
    if (entry.kind === "answered") this.hear(run, entry);
    if (call) this.follow(call, entry, renewed ? undefined : step, run);
    if (!step || step.stage === "authorize" || step.now < this.since) return;

    if (step.stage === "reduce" && turn?.reply) {
      // An interrupt takes the note from a correction, for which `reduce` did not run.
      if (interrupt && turn.reply.by === "model" && turn.calls.length === 0 && correctionOf(turn.reply)) return;
      this.stages.push({
        ...pastStep(run, step),
        calls: proposedIn(turn).map(shaped),
        interrupted: interrupt !== null,
      });
    } else if (entry.kind === "chosen") {
      this.stages.push({ ...pastStep(run, step), calls: run.turn?.calls.map(shaped) });
    } else if (step.stage !== "observe" || !turn) this.stages.push(pastStep(run, step));
  };

  /** Gives up what it has gathered. Given the run, it keeps the calls of which more may be heard. */
  take(run?: RunState): Gathered {
    const held = new Set(run?.held.map((call) => this.find(call)));
    const open = new Set(run?.turn?.calls.map((call) => this.find(call)));
    const stays = (past: RuledCall): boolean => held.has(past) || open.has(past);
    const taken = { calls: this.calls.filter((past) => !stays(past) && past.rulings.length > 0), stages: this.stages };
    [this.calls, this.stages] = [this.calls.filter(stays), []];
    for (const [call, past] of this.byCall) if (!stays(past)) this.byCall.delete(call);
    for (const [pending, past] of this.byRequest) if (!stays(past)) this.byRequest.delete(pending);
    return taken;
  }

  /** A held call that is proposed again is known by the request that it took over. */
  private find(call: Call): RuledCall | undefined {
    return this.byCall.get(call) ?? this.byRequest.get(requestsOf(call)[0]?.pending ?? "");
  }

  private follow(call: Call, entry: Entry, step: Step | undefined, run: RunState): void {
    let past = this.find(call);
    if (!past) {
      if (!step) return;
      past = { call, rulings: [], replaced: 0, answer: null };
      this.calls.push(past);
    }
    past.call = call;
    this.byCall.set(call, past);
    if (entry.kind === "edited") past.replaced = past.rulings.length;
    if (entry.kind === "asked") {
      this.byRequest.set(entry.pending, past);
      past.answer ??= "unanswered";
    }
    if (step?.stage !== "authorize" || step.now < this.since) return;
    const earlier = run.turn?.calls.slice(0, call.index).filter(countsForPolicy) ?? [];
    const request = step.verdict.kind === "ask" ? requestsOf(call).at(-1) : undefined;
    past.rulings.push({ ...pastStep(run, step), calls: [...earlier, call].map(shaped), request });
  }

  private hear(run: RunState, { pending, approved }: EntryOf<"answered">): void {
    const past = this.byRequest.get(pending);
    if (!past) return;
    if (!approved) past.answer = "rejected";
    else if (askedAbout(askableCalls(run), pending)?.approval.kind === "approved") past.answer = "approved";
  }
}

function pastStep({ turns, revision, limits, task }: RunState, step: Step): PastStep {
  return { step, turn: turns, revision, limits, task };
}

function shaped({ tool, version, input, rawInput, restated }: Call): Shaped {
  return { tool, version, input, rawInput, restated };
}

/** It went to its tool, and is not known to have come to nothing. */
export function wasCarriedOut({ attempt }: Call): boolean {
  if (attempt.kind !== "done") return attempt.kind !== "idle";
  return attempt.outcome.ok ? !attempt.outcome.duplicate : attempt.outcome.code === "PARTLY_DONE";
}
