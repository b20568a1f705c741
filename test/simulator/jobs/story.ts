import { KeelsonError, type Pending, type RunRow, type Runtime } from "../../../src/index.ts";
import { Database } from "../database.ts";
import { lasting } from "../faults.ts";
import { Fleet, type Member } from "../fleet.ts";
import { hasEnded, Stuck } from "../story.ts";
import type { World } from "../world.ts";
import { payables, surroundings } from "./agent.ts";
import { Bank } from "./bank.ts";
import { DEFER_MS, type Job } from "./terms.ts";

const RUNS = ["run-1", "run-2", "run-3"];
const PATIENCE_MS = 1_800_000;
const FINAL_CODES = ["ALREADY_SETTLED", "CALL_NOT_FOUND", "RUN_ENDED", "INVALID_OUTPUT"];

/** One simulation in which every tool defers or is told to come back, and webhooks are early, late, repeated or lost. */
export class JobsStory {
  private readonly world: World;
  readonly database: Database;
  private readonly bank: Bank;
  readonly fleet: Fleet;
  private desk: Member;
  private readonly steered: boolean;

  constructor(world: World) {
    this.world = world;
    this.database = new Database(world);
    this.bank = surroundings.bank = new Bank(world);
    this.fleet = new Fleet(world, this.database, () => payables);
    this.desk = this.fleet.addConsole(true);
    this.steered = world.random.chance(0.5);
    this.bank.onEnd = (job, succeeded) => this.report(job, succeeded);
  }

  async tell() {
    const { world, fleet, database } = this;
    for (let workers = world.random.between(1, 2); workers > 0; workers--) fleet.addWorker();
    for (const id of RUNS) void this.start(id);
    if (world.theme.restore) await this.restore();
    for (let left = world.random.between(10, 30); left > 0; left--) {
      await world.sleep(world.random.pick([300, 1_000, 10_000]));
      const live = await this.live();
      if (live.length > 0) await this.disturb(world.random.pick(live).id);
    }

    world.note("--- the faults stop ---");
    this.bank.calm = true;
    world.rates = lasting(world.rates);
    database.downUntil = 0;
    for (const id of RUNS) while ((await database.store.load(id)) === "missing") await this.start(id);
    const end = world.time + PATIENCE_MS;
    for (let live: RunRow[] = await this.live(); live.length > 0; live = await this.live()) {
      if (world.time > end) throw new Stuck(`${live.map(({ id }) => id).join(" and ")} never ended.`);
      if (fleet.workers.length === 0) fleet.addWorker();
      for (const { id, leaseUntil } of live) if (leaseUntil === null) await this.attend(id);
      await world.sleep(5_000);
    }
    // Chance seldom brings a success after its run has ended.
    this.bank.reviveTransfer();
    // A job that a run has forgotten ends by then.
    for (const member of fleet.workers) fleet.retire(member);
    await world.sleep(2 * DEFER_MS);
    world.record({ kind: "jobs over" });
  }

  /** The bank goes on with the jobs that the store forgets. */
  private async restore() {
    const { world, fleet, database } = this;
    await world.sleep(world.random.pick([0, 100, 500, 3_000]));
    const putBack = database.backUp();
    await world.sleep(world.random.pick([500, 1_500, 5_000]));
    this.desk = fleet.restore(putBack);
    world.count("jobs meet a restore");
    for (const id of RUNS) void this.start(id);
  }

  private async live() {
    return (await this.database.rows()).filter((row) => !hasEnded(row));
  }

  private report(job: Job, succeeded: boolean) {
    const { world, bank } = this;
    const result = succeeded ? { output: { job: job.n, internal: true } } : { error: `Job ${job.n} failed.` };
    if (bank.happens("webhook malformed", 0.1)) void this.deliver(job, { output: { job: "none" } }, false);
    if (bank.happens("webhook lost", succeeded ? 0.15 : 0.4)) return;
    for (let copies = bank.happens("webhook repeated", 0.3) ? 2 : 1; copies > 0; copies--) {
      const ms = bank.happens("webhook late", succeeded ? 0.15 : 0.35) ? 1.2 * DEFER_MS : world.random.between(0, 50);
      world.after(ms, undefined, () => void this.deliver(job, result, succeeded));
    }
  }

  /** As a sender does, it tries again until it has an answer that is final. */
  private async deliver(job: Job, result: object, succeeded: boolean) {
    const complete = (runtime: Runtime) =>
      runtime.complete(job.run, job.key, result).then(
        () => ({ code: undefined }),
        async (thrown) => {
          if (!(thrown instanceof KeelsonError && FINAL_CODES.includes(thrown.code))) throw thrown;
          if (thrown.code !== "RUN_ENDED" || !succeeded || job.tool !== "transfer") return { code: thrown.code };
          const { writes } = await runtime.writes({ tool: job.tool, key: job.order });
          return { code: thrown.code, onRecord: writes.some(({ runId }) => runId === job.run) };
        },
      );
    // A malformed webhook that is taken as word of a late write would be a lie.
    if (!succeeded && "output" in result && this.bank.find(job.key)?.state !== "done") return;
    for (; ; await this.world.sleep(1_000)) {
      const answer = await this.fleet.ask(this.anyone(), `complete ${job.op}`, complete);
      if (answer && succeeded) this.world.record({ kind: "success reported", ...job, ...answer });
      if (answer) return;
    }
  }

  private async disturb(run: string) {
    const { world, fleet } = this;
    const what = world.random.pick(["worker killed", "operator looks in", "operator looks in", "other"]);
    if (what === "worker killed" && fleet.workers.length > 0) world.random.pick(fleet.workers).process.crash();
    if (what === "operator looks in") await this.attend(run);
    // Each of these wakes the run, which would hide that its own timer does not.
    if (what !== "other" || !this.steered) return;
    const act = world.random.pick(["cancel", "interrupt", "send", "resume"]);
    const member = act === "resume" ? this.worker() : this.anyone();
    void fleet.ask(member, `${act} ${run}`, (runtime) => runtime[act](run, act === "send" ? "hello" : {}));
  }

  /** Nobody resumes a run that waits for a result or a time: a worker must take it up by itself. */
  private async attend(run: string) {
    const { world, fleet, desk } = this;
    const view = await fleet.ask(desk, `get ${run}`, (runtime) => runtime.get(run));
    if (!view) return;
    for (const request of view.pending) await this.answer(run, request);
    if (view.status === "suspended") await fleet.ask(desk, "send", (runtime) => runtime.send(run, "go on"));
    if (/^(RECOVERY_LOOP|NO_PROGRESS|MODEL_|REPLY_)/.test(view.reason?.code ?? ""))
      void fleet.ask(this.worker(), `resume ${run}`, (runtime) => runtime.resume(run));
    if (view.reason) world.count(`deferring run meets ${view.reason.code}`);
  }

  /** An operator tells the truth, as soon as the bank shows no job under way. No write is to be repeated. */
  private answer(run: string, { id, kind, late, idempotencyKey }: Pending) {
    const job = this.bank.find(idempotencyKey);
    return this.fleet.ask(this.desk, `answer ${id}`, async (runtime) => {
      if (kind === "approval") return runtime.reject(run, id);
      if (!late && job?.state === "pending") return undefined;
      return runtime.resolve(run, id, job ? { happened: true, output: { job: job.n } } : { happened: false });
    });
  }

  private start(id: string) {
    const method = this.bank.calm ? "start" : this.world.random.pick(["start", "run"]);
    return this.fleet.ask(this.worker(), `${method} ${id}`, (runtime) => runtime[method](payables, { op: id }, { id }));
  }

  private anyone() {
    const { fleet, world } = this;
    return fleet.workers.length > 0 && world.random.chance(0.5) ? world.random.pick(fleet.workers) : this.desk;
  }

  private worker() {
    const { fleet, world } = this;
    return fleet.workers.length > 0 ? world.random.pick(fleet.workers) : fleet.addWorker();
  }
}
