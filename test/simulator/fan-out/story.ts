import type { Run, RunRow, Runtime } from "../../../src/index.ts";
import { Database } from "../database.ts";
import { lasting } from "../faults.ts";
import { Fleet, type Member } from "../fleet.ts";
import { hasEnded, Stuck } from "../story.ts";
import type { World } from "../world.ts";
import { nightly, surroundings } from "./agent.ts";

export const TOP = "nightly";
const KINDS = ["plain", "plain", "large", "large", "faulty", "refunded", "refunded", "delegated", "unlisted", "void"];
const BUDGETS = [{}, { modelCalls: 5 }, { turns: 6 }, { toolCalls: 9 }, { tokens: 700 }, { fuel: 25 }];
const PATIENCE_MS = 1_800_000;

/** One simulation of a parent that hands tasks to independent children, under a budget that may bind. */
export class FanOutStory {
  private readonly world: World;
  readonly database: Database;
  readonly fleet: Fleet;
  private desk: Member;

  constructor(world: World) {
    const { random } = world;
    const tasks = Array.from({ length: random.between(3, 6) }, (_, n) => `${random.pick(KINDS)} ${n}`);
    if (world.theme.fanOut?.changesKey) tasks.push("refunded at once", "large, and refunded later");
    Object.assign(surroundings, {
      world,
      key: "order 1",
      turns: [tasks, tasks.filter(() => random.chance(0.3))],
      receipts: new Set(),
    });
    this.world = world;
    this.database = new Database(world);
    this.fleet = new Fleet(world, this.database, () => nightly);
    this.fleet.silentShare = 0;
    this.desk = this.fleet.addConsole(true);
  }

  async tell() {
    const { world, fleet, database } = this;
    const { random } = world;
    const options = { id: TOP, budget: world.theme.fanOut?.budget ?? random.pick(BUDGETS) };
    for (let workers = random.between(1, 3); workers > 0; workers--) fleet.addWorker();
    while ((await database.store.load(TOP)) === "missing") {
      const method = random.pick(["start", "start", "run"]);
      void fleet.ask(this.worker(), method, (runtime) => runtime[method](nightly, "Pay.", options));
      await world.sleep(200);
    }
    const putBack = world.theme.restore && database.backUp();
    for (let left = random.between(3, 12); left > 0; left--) {
      await world.sleep(random.between(20, 800));
      await this.disturb();
    }
    if (putBack) this.desk = fleet.restore(putBack);

    world.note("--- the faults stop ---");
    world.rates = lasting(world.rates);
    database.downUntil = 0;
    await this.finish();
  }

  private async disturb() {
    const { world, fleet } = this;
    const what = world.random.pick(["worker killed", "operator looks in", "operator looks in", "steer", "", ""]);
    if (what === "worker killed" && fleet.workers.length > 0) world.random.pick(fleet.workers).process.crash();
    if (what === "operator looks in") for (const row of await this.live()) await this.attend(row);
    if (what !== "steer") return;
    const how = world.random.pick(["cancel", "interrupt", "send", "", ""]);
    if (!how || !(await this.ask(how, (runtime) => runtime[how](TOP, how === "send" ? "Stop." : {})))) return;
    world.count(`fan-out meets ${how}`);
    world.record(
      how === "send"
        ? { kind: "sent", run: TOP, id: "" }
        : { kind: how === "cancel" ? "cancelled" : "interrupted", run: TOP },
    );
  }

  /** People act only when nothing else moves, so a child that waits behind one of their requests is stuck for good. */
  private async finish() {
    const { world, fleet, database } = this;
    for (const end = world.time + PATIENCE_MS; ; await world.sleep(1_000)) {
      if (fleet.workers.length === 0) fleet.addWorker();
      const rows = await database.rows();
      const live = rows.filter((row) => !hasEnded(row));
      if (rows.every(({ leaseUntil, quarantine }) => leaseUntil === null && quarantine === null)) {
        const { counters } = await database.store.counters([JSON.stringify(["places", null, TOP, "invoice"])]);
        world.record({ kind: "places", held: counters[0].used });
      }
      if (live.length === 0) break;
      if (world.time > end) throw new Stuck(`${JSON.stringify(live.map(({ id }) => id))} never ended.`);
      const moves = live.some(({ status }) => status === "running" || status === "ready");
      if (world.theme.fanOut?.changesKey && live.every(({ status }) => status === "waiting")) this.changeKey();
      for (const row of live) await this.attend(row, moves);
    }
    const view = await this.ask("get", (runtime) => runtime.get(TOP));
    if (view) world.record({ kind: "final", run: TOP, view, commits: [] });
  }

  /** As the docs advise: the old workers stop, and leave no write in doubt. */
  private changeKey() {
    if (surroundings.key === "refund 1") return;
    this.world.count("fan-out meets a new key");
    this.fleet.crashAll();
    surroundings.key = "refund 1";
    this.desk = this.fleet.addConsole(true);
  }

  /** With `onlyFaults`, it only resumes what the faults have blocked. Nobody resumes a run that is out of budget. */
  private async attend({ id, status }: RunRow, onlyFaults = false) {
    const { world, fleet } = this;
    if (status === "running" || status === "ready") return;
    const view = await this.ask("get", (runtime) => runtime.get(id));
    const code = view?.status === "blocked" ? view.reason.code : "";
    if (/^(RECOVERY_LOOP|MODEL_)/.test(code)) void fleet.ask(this.worker(), "resume", (runtime) => runtime.resume(id));
    if (!view || onlyFaults) return;
    if (code === "BUDGET_EXHAUSTED") await this.extend(view);
    if (view.status === "suspended") await this.ask("cancel", (runtime) => runtime.cancel(id));
    for (const { id: request, runId, kind, concerns = [], idempotencyKey, settlesAt = 0 } of view.pending) {
      if (runId !== id) continue;
      const happened = surroundings.receipts.has(idempotencyKey);
      if (kind === "approval") {
        const yes = concerns.every((concern) => concern.kind === "message") && world.random.chance(0.8);
        await this.ask("answer", (runtime) => runtime[yes ? "approve" : "reject"](TOP, request));
      } else if (happened || world.now >= settlesAt) {
        await this.ask("resolve", (runtime) =>
          runtime.resolve(id, request, happened ? { happened, output: "done" } : { happened }),
        );
      }
    }
  }

  private async extend({ id, reason: { raise } }: Run) {
    const [[key, needs]] = Object.entries(raise.budget);
    const owner = await this.ask("get", (runtime) => runtime.get(raise.runId ?? id));
    // Another child's block may have had it raised already.
    if (!owner || owner.budget[key] >= needs) return;
    this.world.count(`fan-out is extended${raise.runId && raise.runId !== id ? " for a child" : ""}`);
    const budget = { [key]: needs + this.world.random.between(0, 3) };
    await this.ask("extend", (runtime) => runtime.extend(owner.id, { budget }));
  }

  private async live() {
    return (await this.database.rows()).filter((row) => !hasEnded(row));
  }

  private worker() {
    const { fleet, world } = this;
    return fleet.workers.length > 0 ? world.random.pick(fleet.workers) : fleet.addWorker();
  }

  private ask<T>(what: string, call: (runtime: Runtime) => Promise<T>) {
    return this.fleet.ask(this.desk, what, call);
  }
}
