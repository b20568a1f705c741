import { createRuntime, KeelsonError, type Pending, type Run, type Runtime } from "../../src/index.ts";
import { agentOf } from "./agents.ts";
import type { Database } from "./database.ts";
import { LEASE_MS, Process } from "./process.ts";
import { firstRelease, type Release } from "./releases.ts";
import type { World } from "./world.ts";

/** Under the last two, most runs are large, and wait for each other. */
const BOUNDS = [1, 2, 8].flatMap((concurrency) =>
  [2 ** 26, 2 ** 26, 2 ** 26, 3_000, 1].map((memoryBytes) => ({ concurrency, memoryBytes })),
);

export type Member = {
  readonly process: Process;
  readonly runtime: Promise<Runtime>;
  readonly notifies: boolean;
  closing: boolean;
};

/** The processes that run Keelson, and the supervisor that restarts them. */
export class Fleet {
  /** Oldest first. The last is what new workers get. */
  readonly releases: Release[];
  /** How likely a new worker is to have no `onPending`. */
  silentShare: number;
  onPending: (run: string, pending: Pending) => void = () => {};
  readonly agentFor: typeof agentOf;
  private readonly world: World;
  private readonly database: Database;
  private readonly members: Member[] = [];

  constructor(world: World, database: Database, agentFor = agentOf) {
    this.agentFor = agentFor;
    this.world = world;
    this.database = database;
    this.releases = [{ ...firstRelease(world.random), ...world.theme.release }];
    this.silentShare = world.random.pick([0, 0, 0, 0.5]);
  }

  get release() {
    return this.releases.at(-1) as Release;
  }

  get workers() {
    return this.members.filter(({ process, closing }) => process.release && !process.dead && !closing);
  }

  addWorker() {
    const { world, release } = this;
    const member = this.add(
      new Process(world, `w${this.members.length}`, release),
      !world.random.chance(this.silentShare),
    );
    if (!member.notifies) world.count("worker without onPending");
    const parts = Object.entries(release).flatMap(([part, value]) => (value === true ? part : (value ?? [])));
    world.note(`${member.process.name} starts with ${parts.join(", ")}`);
    if (this.workers.length > 1) world.count("rival worker");
    member.process.onCrash.add(() => {
      if (!member.closing) world.after(world.random.between(10, 1_500), undefined, () => this.replenish());
    });
    void this.ask(member, "work", (runtime) => runtime.work(world.random.pick(BOUNDS)));
    return member;
  }

  /** A serverless function. It works for a few seconds at most, and its host then ends it. */
  async addFunction() {
    const { world } = this;
    const process = new Process(world, `f${this.members.length}`, this.release);
    const member = Object.assign(this.add(process, !world.random.chance(this.silentShare)), { closing: true });
    const ms = world.random.pick([800, 1_500, 2_000, 4_000]);
    await this.ask(member, "work", (runtime) => {
      process.deadline = process.clock.monotonic() + ms;
      world.after(ms, undefined, () => process.crash());
      return runtime.work({ untilIdle: world.random.chance(0.3), deadline: process.clock.now() + ms });
    });
    process.crash();
  }

  /** A process with no agents, such as the CLI. */
  addConsole(steady: boolean) {
    return this.add(new Process(this.world, `console${this.members.length}`, undefined, steady), false);
  }

  crashAll() {
    for (const { process } of this.members) process.crash();
  }

  /** Every process goes down with the store, which is put back to a backup. Gives a new console. */
  restore(putBack: (quiet: boolean) => void) {
    this.crashAll();
    putBack(false);
    return this.addConsole(true);
  }

  /** Lets it drain, as on SIGTERM. */
  retire(member: Member) {
    if (member.closing) return;
    member.closing = true;
    this.world.note(`${member.process.name} is told to stop`);
    void this.ask(member, "close", (runtime) => runtime.close()).then(() => member.process.crash());
  }

  /** Calls the public API in a process. Gives undefined for a coded refusal, or if the process dies first. */
  async ask<T>({ process, runtime }: Member, what: string, call: (runtime: Runtime) => Promise<T>) {
    if (process.dead) return undefined;
    const death = new Promise<undefined>((resolve) => process.onCrash.add(() => resolve(undefined)));
    try {
      return await Promise.race([death, runtime.then((opened) => process.answer(0, () => call(opened)))]);
    } catch (thrown) {
      if (!(thrown instanceof KeelsonError) || thrown.code === "INTERNAL") this.world.abort(thrown);
      else this.world.note(`${process.name} ${what} is refused: ${thrown.code}`);
      return undefined;
    }
  }

  private replenish() {
    if (this.workers.length < 2) this.addWorker();
  }

  private add(process: Process, notifies: boolean) {
    const { world } = this;
    const onPending = ({ run, pending }: { run: { id: string }; pending: Pending }) => {
      if (!process.survives("before a notice", 3)) return;
      if (world.strikes("hook fails", "onPending", 3)) throw new Error("The mail server is down.");
      world.record({ kind: "notice", run: pending.runId, request: pending });
      this.onPending(run.id, pending);
    };
    const handler =
      (name: "onEnded" | "onBlocked") =>
      ({ run }: { run: Run }) => {
        if (!process.survives("before a notice", 3)) return;
        if (world.strikes("hook fails", name, 3)) throw new Error("The mail server is down.");
        world.record({ kind: name, run: run.id, status: run.status, code: run.reason?.code });
      };
    // A worker that lacks a handler may still have the others.
    const has = () => notifies || (process.release !== undefined && world.random.chance(0.3));
    const handlers = {
      ...(has() && { onEnded: handler("onEnded") }),
      ...(has() && { onBlocked: handler("onBlocked") }),
    };
    const runtime = process.answer(0, () =>
      createRuntime({
        ...(process.release && { agents: [this.agentFor(process.release)] }),
        ...(notifies && { onPending }),
        ...handlers,
        store: this.database.connect(process),
        clock: process.clock,
        leaseMs: LEASE_MS,
        onLog: ({ level, event, run, code, message }) => {
          if (level === "info" || process.dead) return;
          world.note(`${process.name} logs ${event} ${run ?? ""} ${code ?? ""}`);
          if (code === "INTERNAL" || code === "UNEXPECTED") world.abort(new Error(`${event}: ${message}`));
        },
      }),
    );
    const member = { process, runtime, notifies, closing: false };
    this.members.push(member);
    return member;
  }
}
