import { type ToolContext, ToolError } from "../../src/index.ts";
import type { Database } from "./database.ts";
import { never, type Process } from "./process.ts";
import { centsOf, deedOf, IDEMPOTENT, RECONCILED, type Release, type Setting, WRITES } from "./releases.ts";
import { START, type World } from "./world.ts";

export const TIMEOUT_MS = 1_000;
export const SETTLE_MS = 2_000;

/** The value of the one variable in a simulation's environment. */
export const SECRET = "open-sesame-4711";

export function timeoutOf(release: Pick<Release, "patient"> | undefined) {
  return release?.patient ? 5_000 : TIMEOUT_MS;
}

type Input = { readonly op: string; readonly order?: number };
type Receipt = { readonly cents: number; readonly memo?: string };

/** What the tools and hooks act on. Only `email` and `charge` honour the idempotency key. */
export class Outside {
  /** The first receipt under each idempotency key. */
  readonly receipts = new Map<string, Receipt>();
  /** All that has been done. */
  readonly deeds = new Set<string>();
  limit = 400;
  base = 1;
  /** Told when a call is about to end with an unknown outcome. */
  onDoubt = () => {};
  onStall = () => {};
  /** Told when a request sets out that will land late. */
  onLate = () => {};
  private readonly world: World;
  private readonly database: Pick<Database, "deadlines" | "families">;
  private dispatches = 0;

  constructor(world: World, database: Database) {
    this.world = world;
    this.database = database;
  }

  /** From when no request that has been granted so far can land, unless it is slow. */
  get quietAt() {
    return Math.max(0, ...this.database.deadlines.values()) + SETTLE_MS;
  }

  deedOf(run: string, tool: string, input: unknown) {
    return deedOf(this.database.families.get(run) as string, tool, input);
  }

  call(tool: string, input: Input, { runId: run, idempotencyKey: key, grant, attempt, signal }: ToolContext) {
    const { world } = this;
    const { random } = world;
    const by = world.current as Process;
    if (!by.survives(`before sending ${input.op}`, 2)) return never();
    const n = ++this.dispatches;
    world.record({ kind: "dispatch", n, run, by, tool, input, key, grant });
    if (by.deadline !== undefined && WRITES.includes(tool))
      world.record({
        kind: "timed write",
        run,
        leftMs: by.deadline - by.clock.monotonic(),
        needsMs: timeoutOf(by.release),
      });
    const land = () => this.land({ n, run, by, tool, key }, input);

    const [sentAt, echo] = [world.time, world.theme.echoesSecret ? ` (${SECRET})` : ""];
    const answer = new Promise((resolve, reject) => {
      const reply = (action: () => void) => world.after(random.between(2, 60), by, action);
      // A lost message shows as a broken connection, at once or after a long silence.
      const breakOff = () => {
        this.onDoubt();
        const ms = random.chance(0.6) ? random.between(2, 60) : random.between(TIMEOUT_MS, 8_000);
        world.after(ms, by, () => reject(new Error(`The connection was reset${echo}.`)));
      };
      if (world.strikes(attempt > 1 ? "tool refuses a retry" : "tool refuses", input.op))
        return reply(() => reject(new ToolError(`Declined${echo}.`)));
      if (world.strikes("tool request lost", input.op)) return breakOff();

      if (WRITES.includes(tool) && world.strikes("tool attempt slow", input.op)) {
        world.record({ kind: "slow", n });
        const { slowMs } = world.theme;
        const ms = slowMs ?? random.between(TIMEOUT_MS, 2 * (TIMEOUT_MS + SETTLE_MS));
        this.onDoubt();
        // If its whole process is held up, another worker takes the run, and may give the attempt up.
        if (!slowMs && random.chance(0.6)) {
          by.freeze(ms);
          this.onStall();
        }
        return world.after(ms, by, () => resolve(land()));
      }

      const late = world.strikes("tool request lands late", input.op);
      if (late) this.onLate();
      if (late && random.chance(0.5)) breakOff();
      const transitMs = late ? this.lateTransitMs(grant) : random.between(2, 60);
      return world.after(transitMs, undefined, () => {
        const result = WRITES.includes(tool) ? land() : this.read(echo);
        by.imperil(`awaiting ${input.op}`, 3);
        if (world.strikes("tool response lost", input.op)) breakOff();
        // Only a tool with a ledger may do this. Without one, its word is all there is.
        else if (RECONCILED.includes(tool) && world.strikes("tool refuses after the effect", input.op))
          reply(() => reject(new ToolError("Bad gateway.")));
        else if (!world.strikes("tool result malformed", input.op)) reply(() => resolve(result));
        else reply(() => resolve(random.pick([new Map(), "x".repeat(5_000)])));
      });
    });
    const ended = () => {
      if (by.troubled || by.deadline !== undefined) return;
      const [tookMs, timeoutMs] = [world.time - sentAt, timeoutOf(by.release)];
      world.record({ kind: "attempt ended", run, tool, tookMs, timeoutMs, aborted: signal.aborted });
    };
    answer.then(ended, ended);
    return answer;
  }

  reconcile(key: string) {
    this.world.record({ kind: "ledger asked", key, by: this.world.current as Process });
    return this.hook("reconcile", () => {
      const output = this.receipts.get(key);
      return output ? { happened: true, output } : { happened: false };
    });
  }

  facts(run: string, calls: readonly { input: Input }[]) {
    return this.hook("policy.load", (by) => {
      this.world.record({ kind: "facts", run, by, ops: calls.map(({ input }) => input.op), limit: this.limit });
      return { limit: this.limit };
    });
  }

  readBase(run: string) {
    return this.hook("base", (by) => {
      const base = `rev ${this.base}`;
      this.world.record({ kind: "base", run, by, base });
      return base;
    });
  }

  /** The call that an agent's code chooses. */
  choose(task: string, number: number) {
    const call = chosenCall(task, number);
    this.world.record({ kind: "choice", call: { tool: call.tool, op: call.input.op, cents: call.input.amount } });
    return call;
  }

  policyRan(task: string, op: string, setting: Setting) {
    const by = this.world.current as Process;
    if (this.world.strikes("stage throws", "authorize")) throw new Error("a mistake in the policy");
    this.world.record({ kind: "ruling", task, by, op, setting });
  }

  stageRan(stage: string, task: string, stateVersion: number | undefined, paid?: object[]) {
    const by = this.world.current as Process;
    if (by.dead) return;
    if (this.world.strikes("stage throws", stage)) throw new Error("a mistake in the stage");
    this.world.record({ kind: "stage", task, by, stage, stateVersion, paid });
    by.survives(`in ${stage}`, 0.3);
  }

  /**
   * As late as the design allows: until `settleMs` after the deadline. A request that was sent after its deadline
   * is given `settleMs` from then, since the network cannot know that it should not have been.
   */
  private lateTransitMs(grant: string) {
    const { time, random, theme } = this.world;
    const leftMs = Math.max(0, (this.database.deadlines.get(grant) ?? 0) - START - time);
    // A deadline has slack for a slow commit, which a restore forgets. The attempt itself ends at its timeout.
    const mostMs = Math.min(leftMs, theme.restore ? TIMEOUT_MS : Infinity) + SETTLE_MS - 1;
    return random.chance(0.3) ? mostMs : random.between(100, mostMs);
  }

  private land(sent: { n: number; run: string; by: Process; tool: string; key: string }, input: Input): Receipt {
    const { run, by, tool, key } = sent;
    const first = this.receipts.get(key);
    const replayed = first !== undefined && IDEMPOTENT.includes(tool);
    const [cents, deed] = [centsOf(by.release as Release, tool, input), this.deedOf(run, tool, input)];
    this.world.record({ kind: "effect", ...sent, op: input.op, cents, deed, replayed });
    if (replayed) return first;
    this.deeds.add(deed);
    const receipt = by.release?.bulk === "bulky" ? { cents, memo: "memo ".repeat(60) } : { cents };
    this.receipts.set(key, first ?? receipt);
    if (tool === "ship" && input.order === 1) this.base++;
    return receipt;
  }

  private read(echo: string) {
    return { page: "text ".repeat(this.world.theme.loops ? 1 : this.world.random.pick([1, 1, 150])) + echo };
  }

  /** The answer is read at one moment and reaches its caller at a later one. */
  private hook<T>(name: string, read: (by: Process) => T) {
    const { world } = this;
    const by = world.current as Process;
    if (by.dead) return never();
    const down = world.strikes("hook fails", name, name === "reconcile" ? 4 : 1);
    const value = down ? undefined : read(by);
    if (name === "reconcile") by.imperil("awaiting reconcile", 3);
    const ms = world.random.between(1, name === "reconcile" ? 400 : 10);
    return by.answer(name === "reconcile" ? (world.theme.ledgerMs ?? ms) : ms, () => {
      if (down) throw new Error("It is down.");
      return value;
    });
  }
}

export function chosenCall(task: string, number: number) {
  return { tool: "email", input: { op: `op9${task.at(-1)}${number}`, amount: 200 * number } };
}
