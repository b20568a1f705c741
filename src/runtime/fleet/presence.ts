import { randomUUID } from "node:crypto";
import { FORMAT } from "../../journal/commit.ts";
import type { AgentRevision, NewerPresence } from "../../stores/store.ts";
import { type Clock, sleep } from "../../util/clock.ts";
import { KeelsonError } from "../../util/errors.ts";
import type { StoreConnection } from "../io/store-connection.ts";

const POLL_MS = 200;

/** Tells the store which revisions this runtime holds and which format it reads, from the first time that it starts or drives a run. */
export class Presence {
  readonly agents: readonly AgentRevision[];
  /** The live runtimes that hold a newer revision, at the last announcement. */
  newer: readonly NewerPresence[] = [];
  /** Told of each agent that `isReplaced`, after each announcement. */
  private readonly onReplaced: (agent: string) => void;
  private readonly id = randomUUID();
  private readonly store: StoreConnection;
  private readonly clock: Clock;
  private readonly ttlMs: number;
  private readonly beganAt: number;
  private workers = 0;
  /** Each of its workers so far has been one that ends by itself. */
  private onlyBrief = true;
  private hasWorked = false;
  private last: Promise<void> | undefined;
  private queued: Promise<void> | undefined;
  private announced = false;
  private closed = false;
  private cancelNext: (() => void) | undefined;

  constructor(
    store: StoreConnection,
    clock: Clock,
    agents: readonly AgentRevision[],
    onReplaced: (agent: string) => void,
  ) {
    this.store = store;
    this.clock = clock;
    this.ttlMs = store.leaseMs;
    this.onReplaced = onReplaced;
    this.agents = agents;
    this.beganAt = clock.monotonic();
  }

  get working(): boolean {
    return this.workers > 0;
  }

  /** Also gives the runtime its first reading of the store's clock. */
  async begin(): Promise<void> {
    if (!this.announced) await this.announce();
  }

  addWorkers(count: 1 | -1, brief: boolean): Promise<void> {
    this.onlyBrief &&= brief;
    this.workers += count;
    return this.announce();
  }

  isSuperseded(agent: string): boolean {
    return this.newer.some((other) => other.agent === agent);
  }

  /** A worker with a newer revision is alive. This runtime must hand the agent's runs over, as its policy may be old. */
  isReplaced(agent: string): boolean {
    return this.newer.some((other) => other.agent === agent && other.working);
  }

  /** Returns once no newer revision of the agent is alive. Throws when it sees one renew. */
  async expectCurrent(agent: string, signal: AbortSignal): Promise<void> {
    let seen = Infinity;
    while (!signal.aborted) {
      await this.announce();
      const others = this.newer.filter((other) => other.agent === agent);
      if (others.length === 0) return;
      const expiresAt = Math.max(...others.map((other) => other.expiresAt));
      if (expiresAt > seen) {
        throw new KeelsonError(
          "REVISION_SUPERSEDED",
          `A runtime with a newer revision of ${agent} is alive, so this older one does not drive its runs. ` +
            "Resume the run there, or stop that runtime to roll back.",
        );
      }
      seen = expiresAt;
      await sleep(this.clock, Math.min(POLL_MS, Math.ceil(this.ttlMs / 4)), signal);
    }
  }

  async close(): Promise<void> {
    this.closed = true;
    this.cancelNext?.();
    // If the store cannot be told, the presence lapses by itself.
    if (this.last !== undefined) await this.announce().catch(() => {});
  }

  /** Brings `newer` up to date. Announcements go one at a time, and callers who come before one has begun share it. */
  announce(): Promise<void> {
    const send = async (): Promise<void> => {
      this.queued = undefined;
      this.cancelNext?.();
      const again = (): void => void this.announce().catch(() => {});
      if (!this.closed) this.cancelNext = this.clock.after(Math.ceil(this.ttlMs / 3), again, { background: true });
      const presence = {
        runtime: this.id,
        agents: this.agents,
        format: FORMAT,
        working: this.working,
        // A function calls `work` for each request. Only its first call can bring what a blocked run waits for.
        quiet: this.onlyBrief && this.hasWorked,
        ttlMs: this.closed ? 0 : this.ttlMs,
        // An old runtime that has been idle until now must not pass for the newest.
        ageMs: Math.floor(this.clock.monotonic() - this.beganAt),
      };
      this.newer = (await this.store.announce(presence)).newer;
      this.announced = true;
      this.hasWorked ||= presence.working;
      for (const { agent } of this.agents) if (this.isReplaced(agent)) this.onReplaced(agent);
    };
    this.queued ??= (this.last ?? Promise.resolve()).then(send, send);
    this.last = this.queued;
    return this.queued;
  }
}
