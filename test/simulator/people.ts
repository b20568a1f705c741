import type { Pending, Run, Runtime } from "../../src/index.ts";
import { agentOf } from "./agents.ts";
import { approveTogether, REJECTER } from "./approvers.ts";
import type { Fleet, Member } from "./fleet.ts";
import type { Outside } from "./outside.ts";
import { type Release, WRITES } from "./releases.ts";
import type { World } from "./world.ts";

const TIGHT_BUDGETS = [{ turns: 2 }, { toolCalls: 1 }, { modelCalls: 2 }, { tokens: 2_500 }, { fuel: 12 }];

/** Customers and operators. They use the public API alone, and tell the truth about what the ledger shows. */
export class People {
  /** A console that no fault strikes. */
  desk: Member;
  /** While faults last, people are slow and use whichever process is at hand. */
  calm = false;
  /** The requests that people were told of, and that a restore has wiped out. */
  lost: readonly Pending[] = [];
  private readonly world: World;
  private readonly fleet: Fleet;
  private readonly outside: Outside;
  private messages = 0;

  constructor(world: World, fleet: Fleet, outside: Outside) {
    this.world = world;
    this.fleet = fleet;
    this.outside = outside;
    this.desk = fleet.addConsole(true);
  }

  told(run: string, pending: Pending) {
    const { world } = this;
    const answer = (request: Pending, mostMs: number) =>
      world.after(world.random.between(10, mostMs), undefined, () => void this.answer(run, request));
    if (!this.calm) answer(pending, 3_000);
    // Notices that went out before a restore are still in people's mail.
    for (const lost of this.lost.filter(({ runId }) => runId === pending.runId && world.random.chance(0.5))) {
      world.count("lost request answered");
      answer(lost, 100);
    }
  }

  start(id: string) {
    const { random } = this.world;
    const { budgets } = this.world.theme;
    const options = { id, budget: random.chance(budgets ? 0.5 : 0.2) ? random.pick(budgets ?? TIGHT_BUDGETS) : {} };
    const method = random.pick(["start", "run"]);
    return this.onWorker(`${method} ${id}`, (runtime, release) =>
      runtime[method](agentOf(release), { op: id }, options),
    );
  }

  resume(id: string, wake = false) {
    if (wake) this.world.record({ kind: "waking", run: id });
    return this.onWorker(`resume ${id}`, (runtime) => runtime.resume(id, { wake }));
  }

  /** Drives the run, and stops it part of the way. */
  resumeBriefly(id: string) {
    return this.onWorker(`resume ${id}`, (runtime) => {
      const controller = new AbortController();
      this.world.after(this.world.random.between(0, 500), this.world.current, () => controller.abort());
      return runtime.resume(id, { signal: controller.signal });
    });
  }

  async send(run: string, message: string) {
    const { world } = this;
    const id = `m${++this.messages}`;
    do {
      if (await this.anywhere(`send ${id}`, (runtime) => runtime.send(run, message, { id }))) {
        world.record({ kind: "sent", run, id });
      }
    } while (world.random.chance(0.2));
  }

  async cancel(run: string) {
    if (await this.anywhere(`cancel ${run}`, (runtime) => runtime.cancel(run))) {
      this.world.record({ kind: "cancelled", run });
    }
  }

  async interrupt(run: string) {
    if (await this.anywhere(`interrupt ${run}`, (runtime) => runtime.interrupt(run))) {
      this.world.record({ kind: "interrupted", run });
    }
  }

  retry(run: string) {
    return this.anywhere(`retry ${run}`, (runtime) => runtime.retry(run));
  }

  confirmRestore(lossless: boolean) {
    return this.fleet.ask(this.desk, "confirm the restore", (runtime) =>
      runtime.confirmRestore({ by: "operator", lossless }),
    );
  }

  delete(run: string) {
    return this.fleet.ask(this.desk, `delete ${run}`, (runtime) => runtime.delete(run));
  }

  extend({ id, budget, usage }: Run) {
    const more = Object.entries(budget).map(([key, total]) => [key, 3 * Math.max(total, usage[key as "fuel"]) + 10]);
    return this.anywhere(`extend ${id}`, (runtime) => runtime.extend(id, { budget: Object.fromEntries(more) }));
  }

  async verify(run: string) {
    const found = await this.fleet.ask(this.desk, `verify ${run}`, (runtime) => runtime.verify(run));
    if (found) this.world.record({ kind: "verified", run, code: found.problems[0]?.reason.code });
  }

  look(id: string) {
    return this.fleet.ask(this.desk, `get ${id}`, (runtime) => runtime.get(id));
  }

  /** Gives whether an answer was recorded. `run` may be the parent of the run that asks. */
  async answer(run: string, pending: Pending): Promise<boolean> {
    if (pending.kind !== "approval") return this.resolve(run, pending);
    const { world } = this;
    if (!this.calm && world.random.chance(0.1)) {
      world.count("two people answer");
      void this.answer(run, pending);
    }
    if (!(await this.mayHaveHappened(pending)) && world.random.chance(0.8)) {
      world.record({ kind: "approving", run: pending.runId, shown: pending });
      if (pending.needs) return approveTogether(world, this.anywhere.bind(this), this.calm, run, pending);
      return Boolean(await this.anywhere(`approve ${pending.id}`, (runtime) => runtime.approve(run, pending.id)));
    }
    return this.reject(run, pending);
  }

  async reject(run: string, pending: Pending) {
    const rejected = await this.anywhere(`reject ${pending.id}`, (runtime) =>
      runtime.reject(run, pending.id, REJECTER),
    );
    if (rejected) this.world.record({ kind: "rejected", run: pending.runId, pending: pending.id });
    return Boolean(rejected);
  }

  /** Where a request says to approve only what has not happened, they let what is under way land, and then look. */
  private async mayHaveHappened({ concerns = [], runId, tool, input }: Pending) {
    const { world, outside } = this;
    if (!concerns.some(({ kind }) => kind === "unsettled" || kind === "restored")) return false;
    await world.sleep(outside.quietAt - world.now);
    return outside.deeds.has(outside.deedOf(runId, tool, input));
  }

  private async resolve(run: string, pending: Pending): Promise<boolean> {
    const { world } = this;
    const { id, kind, tool, idempotencyKey, reason, settlesAt = 0 } = pending;
    // Their last answer was refused, so they give the attempt time to end.
    if (reason.includes("still waiting")) await world.sleep(1_000);
    const what = `resolve ${id}`;
    const output = WRITES.includes(tool) ? this.outside.receipts.get(idempotencyKey) : {};
    if (output || kind === "failed") {
      return Boolean(await this.anywhere(what, (runtime) => runtime.resolve(run, id, { happened: true, output })));
    }
    const deny = (runtime: Runtime) => runtime.resolve(run, id, { happened: false });
    if (world.now >= settlesAt) return Boolean(await this.anywhere(what, deny));
    // Keelson must refuse this. It cannot know when the person looked, so the answer has to reach it while it is early.
    if (world.now + 100 < settlesAt && !this.calm) {
      world.count("operator answers too early");
      await this.fleet.ask(this.desk, what, deny);
    }
    await world.sleep(settlesAt - world.now);
    return this.resolve(run, { ...pending, settlesAt: 0 });
  }

  private anywhere<T>(what: string, call: (runtime: Runtime) => Promise<T>) {
    const { fleet, world } = this;
    if (this.calm || world.random.chance(0.3)) return fleet.ask(this.desk, what, call);
    const member = fleet.workers.length > 0 && world.random.chance(0.7) ? world.random.pick(fleet.workers) : undefined;
    return fleet.ask(member ?? fleet.addConsole(false), what, call);
  }

  private onWorker<T>(what: string, call: (runtime: Runtime, release: Release) => Promise<T>) {
    const { fleet, world } = this;
    const member = fleet.workers.length > 0 ? world.random.pick(fleet.workers) : fleet.addWorker();
    world.note(`${member.process.name} is asked to ${what}`);
    return fleet.ask(member, what, (runtime) => call(runtime, member.process.release as Release));
  }
}
