import { defer, RetryLater, type ToolContext } from "../../../src/index.ts";
import { never, type Process } from "../process.ts";
import { partsOf, streamOf } from "../provider.ts";
import type { World } from "../world.ts";
import { DEFER_MS, type Job, type JobInput } from "./terms.ts";

type Taken = Job & { state: "pending" | "done" | "failed" };

/** A receiver that takes jobs, and reports on each by webhook. It also plays the model. */
export class Bank {
  /** Sends one webhook. */
  onEnd: (job: Job, succeeded: boolean) => void = () => {};
  calm = false;
  private readonly world: World;
  private readonly jobs: Taken[] = [];
  private ops = 0;

  constructor(world: World) {
    this.world = world;
  }

  /** What its records show under a key. */
  find(key: string) {
    const under = this.jobs.filter((job) => job.key === key);
    return under.find(({ state }) => state === "done") ?? under.find(({ state }) => state === "pending");
  }

  submit(tool: string, input: JobInput, { runId: run, idempotencyKey: key, grant }: ToolContext) {
    const { world } = this;
    const { random } = world;
    const by = world.current as Process;
    if (!by.survives(`before sending ${input.op}`, 2)) return never();
    const job = { ...input, n: this.jobs.length + 1, run, tool, key };
    if (this.happens("bank is busy", input.op.endsWith("0") ? 0.9 : 0.2)) {
      const busyMs = random.pick([0, 700, 35_000]);
      world.record({ kind: "submitted", ...job, grant, busyMs });
      return by.answer(20, () => Promise.reject(new RetryLater({ afterMs: busyMs })));
    }
    world.record({ kind: "submitted", ...job, grant });
    const lost = world.strikes("tool request lost", input.op);
    if (!lost) this.take(job);
    by.imperil(`awaiting ${input.op}`, 3);
    const broken = lost || world.strikes("tool response lost", input.op);
    return by.answer(world.strikes("tool attempt slow", input.op) ? 1_500 : random.between(2, 200), () => {
      if (broken) throw new Error("The connection was reset.");
      return defer({ timeoutMs: DEFER_MS });
    });
  }

  reconcile(key: string) {
    return this.hook("reconcile", () => {
      const job = this.find(key);
      if (job?.state === "pending") return defer({ timeoutMs: DEFER_MS });
      return job ? { happened: true, output: { job: job.n } } : { happened: false };
    });
  }

  hook<T>(name: string, read: () => T) {
    const { world } = this;
    const [down, value] = [world.strikes("hook fails", name), read()];
    return (world.current as Process).answer(world.random.between(1, 50), () => {
      if (down) throw new Error("It is down.");
      return value;
    });
  }

  reply() {
    const { random, current, theme } = this.world;
    const tools =
      theme.restore && random.chance(0.5)
        ? ["transfer"]
        : random.pick([["report"], ["transfer"], ["wire"], ["report", "transfer", "wire", "mail"]]);
    const calls = Array.from(
      { length: this.ops < (theme.restore ? 16 : 10) ? random.pick([0, 1, 1, 2, 3]) : 0 },
      () => {
        const [tool, op] = [random.pick(tools), `op${++this.ops}`];
        return { tool, op, order: tool === "transfer" ? `order ${random.between(1, 3)}` : op };
      },
    );
    const inputs = calls.map(({ op, order }) => JSON.stringify({ op, order }));
    const parts = partsOf({ text: calls.length > 0 ? "working" : "done", calls, inputs }, 50, false);
    return (current as Process).answer(random.between(20, 400), () => ({ stream: streamOf(parts) }));
  }

  happens(what: string, chance: number) {
    const happens = !this.calm && this.world.random.chance(chance);
    if (happens) this.world.count(what);
    return happens;
  }

  /** Takes back its word on the latest transfer that failed. */
  reviveTransfer() {
    const failed = this.jobs.findLast(({ tool, state }) => tool === "transfer" && state === "failed");
    if (failed) this.succeed(failed, true);
  }

  private succeed(taken: Taken, revived: boolean) {
    taken.state = "done";
    const { state: _state, ...job } = taken;
    this.world.record({ kind: "job done", ...job, revived });
    this.onEnd(job, true);
  }

  private take(job: Job) {
    const { world } = this;
    const known = job.tool === "mail" ? this.jobs.find(({ key }) => key === job.key) : undefined;
    if (known) return known.state === "pending" || this.onEnd(known, known.state === "done");
    // A webhook that was lost turns up at the worst moment.
    for (const old of this.jobs) if (old.key === job.key && old.state === "failed") this.onEnd(old, false);
    const taken: Taken = { ...job, state: "pending" };
    this.jobs.push(taken);
    return world.after(world.random.pick([1, 100, 2_000, 10_000, 1.5 * DEFER_MS]), undefined, () => {
      if (!this.happens("job fails", 0.35)) return this.succeed(taken, false);
      taken.state = "failed";
      this.onEnd(job, false);
      if (job.tool !== "mail" && this.happens("failed job succeeds after all", 0.3))
        world.after(world.random.pick([500, 5_000]), undefined, () => this.succeed(taken, true));
    });
  }
}
