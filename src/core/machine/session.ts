import type { Commit } from "../../journal/commit.ts";
import { changedUsage, type Encoded, encodeCommit, FORMAT } from "../../journal/commit.ts";
import type { Entry, EntryOf } from "../../journal/entry.ts";
import type { Item } from "../../journal/inbox.ts";
import type { Budget, Stage, Usage } from "../../journal/terms.ts";
import { invariant, type Reason } from "../../util/errors.ts";
import type { Json } from "../../util/json.ts";
import { shortfall, spentOrReserved, withChargeOf } from "../state/budget.ts";
import { isOpen, type PolicyCall } from "../state/call.ts";
import { settlementOf } from "../state/claim.ts";
import type { CounterChange } from "../state/counter.ts";
import { apply, endCommit } from "../state/fold.ts";
import { poolsOf, withPoolChanges } from "../state/pool.ts";
import { correctionsOf } from "../state/reservations.ts";
import type { RunState } from "../state/run.ts";
import { type Spending, spendingOf } from "../state/spending.ts";
import { forgetExchanges, promptStart } from "../state/transcript.ts";
import type { WriteChange } from "../state/write-record.ts";
import type { Relatives } from "./action.ts";
import { type Action, type ActionOf, type Attempted, act, type Steps } from "./action.ts";
import type { EarlierCalls } from "./earlier-calls.ts";
import { runJobs } from "./jobs.ts";
import { drawFuel } from "./pooled-fuel.ts";
import type { Observation, Program, Quota, StageInput } from "./program.ts";
import { bitOf, reservationOf, type StageSet } from "./stage-set.ts";

export type SessionOptions = {
  /** Absent in a process without the agent's code, which can only read the inbox and finish a cancel. */
  readonly program: Program | undefined;
  /** Someone called `resume`, so the run is tried again even if nothing seems to have changed. */
  readonly explicit: boolean;
  /** Ends a suspension, unless it is a conversation's wait for a message. */
  readonly wake: boolean;
  readonly recoveries: number;
  /** The store's secret, under which writes are named. */
  readonly secret: string;
  /** The run was marked when it was claimed. A mark that comes later takes the lease away. */
  readonly marked: boolean;
  /** It was started after the restore that marks it had been noticed. */
  readonly startedMarked?: boolean;
  /** Its agent has a `base`, or an ancestor's agent does. */
  readonly hasBase: boolean;
  /** Those of its agent and its ancestors' agents, if there are any. */
  readonly quotas?: readonly Quota[] | undefined;
  /** A digest of those quotas, and of the settings that decide what the run needs of them. */
  readonly quotaTerms?: string | undefined;
  /** Why the run's `configure`, or an ancestor's, gave nothing. The program is then the declared one, and may only settle. */
  readonly unconfigured?: Reason | undefined;
  /** No caller is waiting for it. */
  readonly inWorker?: boolean;
  /** Its worker must return by a certain time, so it asks before each call. */
  readonly hasDeadline?: boolean;
};

/** Thrown inside the machine to stop the run with a stored reason. It never passes through a user's code. */
export class Block {
  readonly reason: Reason;
  readonly remedy: Remedy;
  readonly needs: EntryOf<"blocked">["needs"];

  constructor(reason: Reason, remedy: Remedy, needs?: Block["needs"]) {
    this.needs = needs;
    this.reason = reason;
    this.remedy = remedy;
  }
}

/** What may unblock a run: a person's act, other code, or time. */
export type Remedy = "operator" | "code" | "time";

const NO_SETTLEMENTS: readonly WriteChange[] = [];
const NO_COUNTERS: readonly CounterChange[] = [];
const NO_SPENDING: readonly Spending[] = [];
/** A larger result takes a while to put in a prompt, and a crash in that time would lose it. */
const MOST_WAITING_BYTES = 64 * 1024;
const COMMIT_DRAFT: ActionOf<"commit"> = { do: "commit", tail: [] };

/** What a lease's holder knows about its run beyond the journal. A crash may lose all of it at any moment. */
export class Session {
  readonly run: RunState;
  readonly options: SessionOptions;

  // The driver keeps these four current.
  /** Never ahead of the store's clock. */
  now: number;
  /** How far past `now` the store's clock may be once the next commit is acknowledged. */
  lagMs = 0;
  stopping = false;
  /** Others wait for its slot, so it begins no new turn. */
  yielding = false;
  readonly inbox: Item[] = [];

  /** Entries that are applied to `run` and not yet stored. */
  draft: Entry[] = [];
  /** What the draft changes in the records of writes. */
  settlements: readonly WriteChange[] = NO_SETTLEMENTS;
  /** And in the counters of quotas and throttles. */
  counters: readonly CounterChange[] = NO_COUNTERS;
  /** Since when the next call has waited for a permit. */
  throttledSince: number | undefined;
  /** The fallback that takes the model calls for now, counted from 1. Its own model asked for no call before `notBefore`. */
  fallback: { readonly number: number; readonly until: number; readonly notBefore: number } | undefined;
  /** How many inbox items this session has read. */
  itemsRead = 0;
  /** How many of those were only news of its family, which is no reason to try a blocked run again. */
  newsRead = 0;
  /** The run has been compared with this code, and its segment replayed. */
  upToDate = false;
  mayWake: boolean;
  /** Someone resumed the run while it showed its `replyFault`. */
  mayPassFault: boolean;
  /** What `observe` gave for the open turn. */
  observed: { readonly turn: number; readonly observation: Observation } | null = null;
  /** The last turn in which all calls were put to the policy. */
  authorizedTurn = 0;
  /** The other runs of its family, until an inbox item or a child's end may have changed them. */
  relatives: Relatives | undefined;
  /** Its ancestors alone, for a run that draws on their budgets. */
  ancestors: readonly RunState[] | undefined;
  /** The runs outside `relatives` that made a write which this one has come to, by that write's identity and count. */
  writers: Map<string, string> | undefined;
  /** How far the run had got when its independent children were last looked at. */
  tendedAt: string | undefined;
  /** When they must be looked at again, even if nothing wakes the run. */
  lookAt: number | undefined;
  /** The store has refused its latest draw on its pools, perhaps for want of a place. */
  placeRefused = false;
  /** An index of the family's finished calls, built when a write first needs it. */
  earlier: EarlierCalls | undefined;
  /** The store has refused a claim or a counter. From then on it is read first, in place of guessing that all is well. */
  readsFirst = false;
  /** No attempt has been made in this session, and the ledger has not been asked about an earlier session's. */
  afterCrash = true;
  /** `receive` would end the turn, which a call in doubt does not allow. The message waits, and a person is asked. */
  messageWaits = false;
  /** A change was found that cannot be carried out until a deferred call has ended. */
  decisionWaits = false;
  /** How often evidence has been rerun in a row for the next write. */
  reruns = 0;
  // Most sessions need neither of these, and a worker may hold thousands.
  #noRetry: Map<number, string> | undefined;
  #waived: Map<number, PolicyCall> | undefined;

  /** What the draft adds to the store's usage. */
  private spent: readonly Spending[] = NO_SPENDING;
  private storedUsage: Usage;
  private storedState: Json;
  /** The stages whose next run is paid for and acknowledged, and those for which it is only drafted. */
  private credits: StageSet = 0;
  private drafted: StageSet = 0;

  constructor(run: RunState, options: SessionOptions, now: number) {
    this.run = run;
    this.options = options;
    this.now = now;
    this.mayWake = options.wake;
    this.mayPassFault = options.explicit && run.replyFault !== null && run.blocked?.reason.code === run.replyFault.code;
    this.storedUsage = run.usage;
    this.storedState = run.state;
  }

  get program(): Program {
    invariant(this.options.program, "stages need the agent's code");
    return this.options.program;
  }

  /** By index: why a call with an unknown outcome may not be tried again. */
  get noRetry(): Map<number, string> {
    this.#noRetry ??= new Map();
    return this.#noRetry;
  }

  /** By index: the calls that awaited an approval, and that today's policy lets go without one. */
  get waived(): Map<number, PolicyCall> {
    this.#waived ??= new Map();
    return this.#waived;
  }

  record(entry: Entry): void {
    const settlement = settlementOf(this.options.secret, this.run, entry);
    const corrections = correctionsOf(this.run, entry);
    this.spent = this.spentWith([entry]);
    this.counters = withPoolChanges(this.counters, this.run, entry);
    apply(this.run, entry);
    this.draft.push(entry);
    if (corrections.length > 0) this.counters = [...this.counters, ...corrections];
    if (settlement) this.settlements = [...this.settlements, settlement];
    if (entry.kind === "observed" && entry.childUsage) this.forgetFamily();
    if (entry.kind === "summary") forgetExchanges(this.run, promptStart(this.run));
    if (entry.kind === "absent" || entry.kind === "observed") {
      this.#noRetry?.delete(entry.call);
      this.messageWaits = false;
    }
    if (entry.kind === "observed" || entry.kind === "unknown") this.decisionWaits = false;
    if (entry.kind === "transition" && this.upToDate && !this.run.turn) {
      const { segment } = this.run;
      segment.forgotten += segment.steps.length;
      segment.steps = [];
    }
  }

  /** A guarded commit was refused. Unless an inbox item explains that, a claim or a counter did it. */
  refused(): void {
    this.placeRefused = this.inbox.length === 0;
    this.readsFirst ||= this.placeRefused;
  }

  forgetFamily(): void {
    this.ancestors = undefined;
    if (this.relatives) this.relatives = this.earlier = undefined;
  }

  /** The next commit, or undefined if it would be empty. The tail is not applied until it is acknowledged. */
  encode(tail: readonly Entry[], snapshot?: Commit["snapshot"]): Encoded | undefined {
    if (this.draft.length + tail.length === 0) return undefined;
    const usage = tail.reduce((sum, entry) => withChargeOf(this.run, entry, sum), this.run.usage);
    const entries = tail.length > 0 ? this.draft.concat(tail) : this.draft;
    const commit = { at: this.now, entries, snapshot, usage: changedUsage(this.storedUsage, usage) };
    return encodeCommit(this.run.head, commit, this.storedState);
  }

  /** What the draft adds to the store's usage, with these entries after it. */
  spentWith(entries: readonly Entry[]): readonly Spending[] {
    let { spent } = this;
    for (const entry of entries) {
      const spending = spendingOf(this.run, entry);
      if (spending) spent = [...spent, spending];
    }
    return spent;
  }

  acknowledge(tail: readonly Entry[], commit: Encoded | undefined): void {
    for (const entry of tail) apply(this.run, entry);
    if (commit) endCommit(this.run, commit.head, FORMAT, commit.text);
    this.credits |= this.drafted;
    this.drafted = 0;
    this.draft = [];
    this.spent = NO_SPENDING;
    this.settlements = NO_SETTLEMENTS;
    this.counters = NO_COUNTERS;
    this.storedUsage = this.run.usage;
    this.storedState = this.run.state;
  }

  flush(): Iterable<Action, unknown, unknown> {
    return this.draft.length > 0 ? act(COMMIT_DRAFT) : [];
  }

  /** Blocks the run unless the budget has room for this. */
  afford(need: Partial<Usage>, budget?: Budget): void {
    const reason = shortfall(budget ? { ...this.run, budget } : this.run, spentOrReserved(this.run), need);
    if (reason) throw new Block(reason, "operator");
  }

  /** Pays for stages that are likely to run next, so that they need no commit of their own. */
  prepay(...stages: Stage[]): void {
    const due = poolsOf(this.run).length > 0 ? 0 : this.unpaid(stages);
    if (due === 0) return;
    this.record(reservationOf(due));
    this.drafted |= due;
  }

  /** None of the user's code comes between a turn's last result and the next model call, so the two may share a commit. */
  get goesStraightOn(): boolean {
    const { run, program, options } = this;
    if (program.ownStages.has("reduce") || program.ownStages.has("observe") || options.hasBase) return false;
    return run.queue.length === 0 && !run.recheck && poolsOf(run).length === 0;
  }

  /** The size of the results that are only in the draft. */
  get unstoredBytes(): number {
    return this.run.usage.resultBytes - this.storedUsage.resultBytes;
  }

  /** Whether the turn's results may stay in the draft, to be stored with the next model call's reservation. */
  get resultsCanWait(): boolean {
    const calls = this.run.turn?.calls ?? [];
    if (calls.length === 0 || calls.some(isOpen) || this.unstoredBytes > MOST_WAITING_BYTES) return false;
    return this.goesStraightOn && (this.credits & bitOf("reduce")) > 0 && (this.credits & bitOf("observe")) > 0;
  }

  private unpaid(stages: readonly Stage[]): StageSet {
    let room = this.run.budget.fuel - spentOrReserved(this.run).fuel;
    let due = 0;
    for (const stage of stages) if (!((this.credits | this.drafted) & bitOf(stage)) && room-- >= 1) due |= bitOf(stage);
    return due;
  }

  /** Stores a reservation of fuel, or blocks the run. */
  *pay(entry: EntryOf<"reservation">): Steps {
    if (poolsOf(this.run).length === 0) {
      this.record(entry);
      return void (yield* this.flush());
    }
    const reason = yield* drawFuel(this, entry);
    if (reason) throw new Block(reason, reason.code === "BUDGET_EXHAUSTED" ? "operator" : "code");
  }

  /** Runs one stage, once its fuel is acknowledged. `next` are prepaid if that takes a commit. */
  *stage<T>(stage: Stage, job: (input: StageInput) => T, ...next: Stage[]): Steps<{ value: T; now: number }> {
    const bit = bitOf(stage);
    if (!(this.credits & bit)) {
      if (!(this.drafted & bit)) this.afford({ fuel: 1 });
      if (poolsOf(this.run).length === 0) this.prepay(stage, ...next);
      else {
        // Each payment takes a commit, so it covers the rest of a turn.
        const due = this.unpaid([stage, ...next, "authorize"]);
        yield* this.pay(reservationOf(due));
        this.credits |= due;
      }
      yield* this.flush();
    }
    this.credits &= ~bit;
    const { now, run } = this;
    const input = { task: run.task, state: run.state, now, limits: run.limits };
    const jobs = [() => job(input)];
    const { values, failure } =
      this.program.ownStages.has(stage) || (stage === "authorize" && this.options.quotas)
        ? yield* act({ do: "stage", stage, jobs })
        : runJobs(stage, jobs);
    if (failure) throw new Block(failure, "code");
    return { value: values[0] as T, now };
  }
}

/** The value of a hook that reads the outside world. Its failure blocks the run until a later try succeeds. */
export function orBlock<T>(attempted: Attempted<T>): T {
  if (attempted.ok) return attempted.value;
  throw new Block(attempted.reason, "time");
}
