import { type ChildProcess, fork } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { Fate } from "./fate.ts";
import { FREEZE_MS, type Release, type Terms } from "./shop.ts";

export const WORKERS = 4;
/** These have loaded their code and opened the store, so that a dead worker's place is filled at once. */
const SPARES = 2;

type Settings = { store: string; ledger: string; terms: Terms; compileCache: string };
type Member = {
  readonly child: ChildProcess;
  readonly exited: Promise<unknown>;
  /** The ways in which it may end: signals and exit codes. */
  readonly ends: Set<string>;
  doomed?: boolean;
  frozen?: Promise<void>;
};

/** Worker processes, and what can befall them. It signals only its own children. */
export class Fleet {
  /** Workers that ended in a way that nobody asked for. */
  readonly faults: string[] = [];
  readonly logged: { event: string; code?: string }[] = [];
  /** The workers that the system reports as ended by the SIGKILL that they were doomed to. */
  killed = 0;
  private policy = "1";
  private release: Release;
  /** Oldest first. */
  private readonly working = new Set<Member>();
  private spares: Promise<Member>[] = [];
  private readonly hiring = new Set<Promise<void>>();
  private readonly children = new Set<ChildProcess>();
  private readonly settings: Settings;

  constructor(settings: Settings) {
    this.settings = settings;
    // A frozen worker cannot notice that its parent has gone.
    process.on("exit", () => {
      for (const child of this.children) child.kill("SIGKILL");
    });
  }

  /** How many workers have a fate that they have yet to meet. */
  get doomed() {
    return [...this.working].filter(({ doomed }) => doomed).length;
  }

  /** Any earlier workers go on beside the new ones for a while, and are then stopped. None of them may be doomed. */
  async start(release: Release, overlapMs = 0) {
    const earlier = await this.stopHiring();
    this.release = release;
    this.spares = Array.from({ length: SPARES }, () => this.spawn());
    await Promise.all(Array.from({ length: WORKERS }, () => this.hire()));
    await sleep(overlapMs);
    await Promise.all(earlier.map((member) => this.retire(member)));
  }

  /** Gives the fate to the oldest worker that is free to meet it. Says whether there was one. */
  doom(fate: Fate) {
    const member = this.free().at(0);
    if (!member) return false;
    member.doomed = true;
    member.ends.add("SIGKILL");
    member.child.send(fate);
    return true;
  }

  /** Stops the oldest free worker until well after its leases have lapsed. Says whether there was one. */
  freeze() {
    const member = this.free().at(0);
    if (!member) return false;
    member.child.kill("SIGSTOP");
    member.frozen = sleep(FREEZE_MS).then(() => {
      member.child.kill("SIGCONT");
      member.frozen = undefined;
    });
    return true;
  }

  async thawed() {
    await Promise.all([...this.working].map(({ frozen }) => frozen));
  }

  /** Replaces the workers one at a time. None of them may be doomed. */
  async deploy(policy: string) {
    await Promise.all(this.hiring);
    this.policy = policy;
    for (const member of [...this.working]) await Promise.all([this.retire(member), this.hire()]);
  }

  async stop() {
    await Promise.all((await this.stopHiring()).map((member) => this.retire(member)));
  }

  private free() {
    return [...this.working].filter(({ doomed, frozen }) => !doomed && !frozen);
  }

  /** Ends the spares, and gives the workers. */
  private async stopHiring() {
    await Promise.all(this.hiring);
    for (const { child, ends, exited } of await Promise.all(this.spares.splice(0))) {
      ends.add("SIGINT");
      child.kill("SIGINT");
      await exited;
    }
    return [...this.working];
  }

  private async retire(member: Member) {
    const { child, ends, exited } = member;
    this.working.delete(member);
    ends.add("0");
    child.kill("SIGTERM");
    const impatience = setTimeout(() => child.kill("SIGKILL"), 60_000);
    await exited;
    clearTimeout(impatience);
  }

  private hire() {
    this.spares.push(this.spawn());
    const hired = this.spares.shift().then(async (member) => {
      if (member.child.connected) member.child.send({ policy: this.policy });
      await Promise.race([once(member.child, "message"), member.exited]);
      if (member.child.connected) this.working.add(member);
      this.hiring.delete(hired);
    });
    this.hiring.add(hired);
    return hired;
  }

  private async spawn(): Promise<Member> {
    const env = {
      ...process.env,
      NODE_COMPILE_CACHE: this.settings.compileCache,
      SOAK_WORKER: JSON.stringify({ ...this.settings, release: this.release }),
    };
    // A worker lives for a second or two, which is too short for optimised code to pay.
    const child = fork(new URL("worker.ts", import.meta.url), { env, execArgv: ["--no-opt", "--no-maglev"] });
    const member: Member = { child, exited: once(child, "exit"), ends: new Set() };
    this.children.add(child);
    child.on("message", (record) => this.logged.push(record));
    child.on("exit", (code, signal) => {
      this.children.delete(child);
      if (!member.ends.has(String(signal ?? code))) this.faults.push(`A worker ended with ${signal ?? code}.`);
      else if (signal === "SIGKILL") this.killed++;
      if (this.working.delete(member)) void this.hire();
    });
    await Promise.race([once(child, "message"), member.exited]);
    return member;
  }
}
