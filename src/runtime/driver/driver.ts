import type { CompiledAgent } from "../../agent/compile.ts";
import type { Action, AttemptResult } from "../../core/machine/action.ts";
import { machine } from "../../core/machine/machine.ts";
import type { Call } from "../../core/state/call.ts";
import { invariant } from "../../util/errors.ts";
import type { Slots } from "../../util/slots.ts";
import { LeaseLost } from "../errors.ts";
import type { Memory } from "../fleet/memory.ts";
import type { Caller } from "./caller.ts";
import type { ChildDeps } from "./children.ts";
import { tendChildren } from "./children.ts";
import type { CommitDeps } from "./committer.ts";
import { Committer, type CommitterParts } from "./committer.ts";
import type { ModelCallDeps } from "./model-call.ts";
import { callModel } from "./model-call.ts";
import { admit } from "./planned.ts";
import type { Reads } from "./reads.ts";
import type { ToolCallDeps } from "./tool-call.ts";
import { callTools, lateResult } from "./tool-call.ts";
import type { Trace } from "./tracing.ts";

export type DriverDeps = CommitDeps & ModelCallDeps & ToolCallDeps & ChildDeps;

export type DriverParts = CommitterParts & {
  readonly agent: CompiledAgent | undefined;
  readonly reads: Reads;
  readonly trace: Trace | undefined;
  /** A worker's slots, one of which the run gives up while it sleeps, and its bound on bytes. */
  readonly slot: Slots | undefined;
  readonly memory: Memory | undefined;
};

/** Does what the machine asks for one run: it commits, and only then acts. */
export class Driver {
  readonly parts: DriverParts;
  readonly committer: Committer;
  private readonly deps: DriverDeps;
  private readonly caller: Caller | undefined;

  constructor(deps: DriverDeps, parts: DriverParts) {
    const { lease, agent, session, trace, onEvent } = parts;
    this.deps = deps;
    const { run } = session;
    const { hooks } = parts.reads;
    this.parts = parts;
    this.committer = new Committer(deps, parts);
    this.caller = agent && hooks && { lease, agent, run, hooks, trace, onEvent };
  }

  async drive(): Promise<void> {
    const { deps } = this;
    const { lease, session, memory } = this.parts;
    const { time } = deps.store;
    const steps = machine(session);
    // A run that is slow to load must still get somewhere before it makes way.
    let hadTurn = false;
    let { turns } = session.run;
    for (let result: unknown; ; ) {
      session.now = time.earliest();
      session.lagMs = Math.max(0, time.latest() - session.now) + Math.ceil(2 * this.committer.commitMs);
      session.stopping = lease.stopping;
      session.yielding = lease.yielding && hadTurn;
      const step = steps.next(result);
      if (step.done) return;
      // A commit is tried even so: it may hold a result, and the store has the last word on the lease.
      if (lease.lost && step.value.do !== "commit" && step.value.do !== "dispatch") throw new LeaseLost();
      const isTurn = step.value.do === "model" || (session.run.turns > turns && session.run.turn?.reply?.by === "code");
      if (isTurn) [hadTurn, turns] = [true, session.run.turns];
      result = this.perform(step.value);
      if (result instanceof Promise) result = await result;
      if (isTurn) memory?.weigh(lease, session.run);
    }
  }

  private perform(action: Action): unknown {
    const { deps, caller } = this;
    const { lease, session, reads } = this.parts;
    switch (action.do) {
      case "commit":
        return this.committer.commit(action);
      case "sleep":
        return this.sleep(action.ms);
      case "children": {
        const parent = {
          lease,
          run: session.run,
          inherited: !session.upToDate,
          quotas: session.options.quotas !== undefined,
        };
        return tendChildren(deps, parent, action.calls);
      }
      case "time":
        return !caller || !lease.deadline || admit(caller, lease.deadline, action.calls, session.lagMs);
      case "model":
      case "dispatch":
      case "reconcile":
        invariant(caller, "calls need the agent's code");
        if (action.do === "model") return callModel(deps, caller);
        return action.do === "dispatch" ? this.dispatch(caller, action.calls) : caller.hooks.reconcile(action);
      default:
        return reads.perform(action);
    }
  }

  private async dispatch(caller: Caller, calls: readonly Call[]): Promise<AttemptResult[]> {
    const attempts = await callTools(this.deps, caller, calls);
    // A write goes alone.
    const [call, attempt] = [calls[0] as Call, attempts[0] as AttemptResult];
    // A refusal that the tool's ledger has yet to confirm settles nothing.
    const unconfirmed =
      attempt.kind === "returned" &&
      attempt.result.error !== undefined &&
      caller.agent.tools.get(call.tool)?.reconciles;
    if (call.effect !== "read" && attempt.kind !== "unknown" && !unconfirmed) {
      const { outbox, store } = this.deps;
      this.committer.unsaved = outbox.keep(caller.lease.address, lateResult(call, attempt, store.time.latest()));
    }
    return attempts;
  }

  private async sleep(ms: number): Promise<void> {
    const { deps } = this;
    const { lease, session, slot } = this.parts;
    if (lease.stopping || session.inbox.length > 0) return;
    slot?.release();
    const { promise, resolve } = Promise.withResolvers<unknown>();
    const cancelTimer = deps.clock.after(Math.max(1, ms), () => resolve(undefined));
    lease.beginWait(resolve, deps.clock.monotonic());
    await promise;
    cancelTimer();
    lease.endWait(resolve);
    await slot?.acquire();
  }
}
