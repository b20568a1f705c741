import { type ChildProcess, fork } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { FREEZE_MS, LEASE_MS, type Terms } from "./shop.ts";

type Settings = { store: string; ledger: string; terms: Terms };
type Member = { child: ChildProcess; policy: string; exited: Promise<unknown[]>; thawed?: Promise<void> };

/** Worker processes, and what can befall them. It signals only its own children. */
export class Fleet {
  /** Workers that ended in a way that nobody asked for. */
  readonly faults: string[] = [];
  readonly logged: { event: string; code?: string }[] = [];
  private readonly members: Member[] = [];
  private readonly expectedEnds = new Map<ChildProcess, string>();
  private readonly children = new Set<ChildProcess>();
  private readonly settings: Settings;

  constructor(settings: Settings) {
    this.settings = settings;
    // A frozen worker cannot notice that its parent has gone.
    process.on("exit", () => {
      for (const child of this.children) child.kill("SIGKILL");
    });
  }

  async start(count: number) {
    this.members.push(...(await Promise.all(Array.from({ length: count }, () => this.spawn("1")))));
  }

  async kill(at: number) {
    const member = this.members[at];
    await this.end(member, "SIGKILL");
    this.members[at] = await this.spawn(member.policy);
  }

  /** Returns once its leases have lapsed, so that no new run queues ahead of its own. The next fault overlaps the rest. */
  async freeze(at: number) {
    const member = this.members[at];
    await member.thawed;
    member.child.kill("SIGSTOP");
    member.thawed = sleep(FREEZE_MS).then(() => void member.child.kill("SIGCONT"));
    await sleep(LEASE_MS);
  }

  async deploy(at: number, policy: string) {
    const old = this.members[at];
    const [, fresh] = await Promise.all([this.end(old, "SIGTERM"), this.spawn(policy)]);
    this.members[at] = fresh;
  }

  async stop() {
    await Promise.all(this.members.map((member) => this.end(member, "SIGTERM")));
  }

  private async end({ child, exited }: Member, signal: "SIGKILL" | "SIGTERM") {
    this.expectedEnds.set(child, signal === "SIGKILL" ? signal : "0");
    child.kill(signal);
    const impatience = setTimeout(() => child.kill("SIGKILL"), 60_000);
    await exited;
    clearTimeout(impatience);
  }

  private async spawn(policy: string): Promise<Member> {
    const env = { ...process.env, SOAK_WORKER: JSON.stringify({ ...this.settings, policy }) };
    const child = fork(new URL("worker.ts", import.meta.url), { env });
    this.children.add(child);
    child.on("message", (record) => this.logged.push(record));
    child.on("exit", (code, signal) => {
      this.children.delete(child);
      if (String(signal ?? code) !== this.expectedEnds.get(child))
        this.faults.push(`A worker ended with ${signal ?? code}.`);
    });
    const exited = once(child, "exit");
    await Promise.race([once(child, "message"), exited]);
    return { child, policy, exited };
  }
}
