import type { Run, RunRow, Runtime } from "../../../src/index.ts";
import { addressOf, idOf, tenantOf } from "../../../src/util/address.ts";
import { Database } from "../database.ts";
import { lasting } from "../faults.ts";
import { Fleet, type Member } from "../fleet.ts";
import { hasEnded, Stuck } from "../story.ts";
import type { World } from "../world.ts";
import { support, surroundings } from "./agent.ts";
import { readCounters } from "./reading.ts";
import { Services } from "./services.ts";
import { CENTS_A_FAMILY, type Plan, TENANTS } from "./terms.ts";

const CROWD = 10;
const PATIENCE_MS = 1_800_000;

/** One simulation of several tenants, who have the same run ids and name the same orders, under limits that bind. */
export class TenantsStory {
  private readonly world: World;
  readonly database: Database;
  private readonly services: Services;
  readonly fleet: Fleet;
  private readonly desk: Member;
  /** The task of each top run, by its address. */
  private readonly tasks = new Map<string, string>();
  private calm = false;

  constructor(world: World) {
    const { random } = world;
    this.world = world;
    this.database = new Database(world);
    this.services = surroundings.services = new Services(world, this.database);
    this.fleet = new Fleet(world, this.database, () => support);
    this.fleet.silentShare = 0;
    this.desk = this.fleet.addConsole(true);
    const crowded = world.theme.tenants === "crowd" ? random.pick(TENANTS) : undefined;
    for (const tenant of TENANTS.toSorted((a, b) => Number(b === crowded) - Number(a === crowded))) {
      const [cents, tokens] = [random.pick([500, 900, 3_000]), random.pick([4_000, 50_000, 50_000])];
      this.services.setPlan(tenant, { model: random.pick(["small", "large"]), cents, tokens, family: CENTS_A_FAMILY });
      for (let n = 1, runs = tenant === crowded ? CROWD : random.between(1, 2); n <= runs; n++) {
        const run = addressOf(tenant, `run-${n}`);
        this.tasks.set(run, this.services.taskFor(run));
      }
    }
  }

  async tell() {
    const { world, fleet, database } = this;
    for (let workers = world.random.between(1, 3); workers > 0; workers--) fleet.addWorker();
    for (const run of this.tasks.keys()) {
      void this.start(run);
      await world.sleep(5);
    }
    for (let left = world.random.between(5, 20); left > 0; left--) {
      await world.sleep(world.random.between(100, 1_000));
      await this.disturb(await this.survey());
    }

    world.note("--- the faults stop ---");
    this.calm = true;
    world.rates = lasting(world.rates);
    database.downUntil = 0;
    for (const run of this.tasks.keys()) {
      while ((await database.store.load(run)) === "missing") await this.start(run);
    }
    await this.finish();
    for (const tenant of TENANTS) if (tenant !== null) await this.readUsage(tenant);
  }

  private async readUsage(tenant: string) {
    const groups = await this.fleet.ask(this.desk, `usage of ${tenant}`, (runtime) =>
      runtime.forTenant(tenant).usage({ groupBy: ["tenant"] }),
    );
    this.world.record({ kind: "usage shown", tenant, of: groups?.map((group) => group.tenant) ?? [] });
  }

  private async finish() {
    const { world, fleet } = this;
    for (const end = world.time + PATIENCE_MS; ; ) {
      if (fleet.workers.length === 0) fleet.addWorker();
      const live = await this.survey();
      if (live.length === 0) return;
      if (world.time > end) throw new Stuck(`${JSON.stringify(live.map(({ id }) => id))} never ended.`);
      for (const row of live) if (row.leaseUntil === null && row.status !== "ready") await this.attend(row.id);
      const dueAt = Math.min(...live.map(({ leaseUntil, wakeAt }) => (leaseUntil ? 0 : (wakeAt ?? world.now + 5_000))));
      await world.sleep(Math.max(1_000, dueAt - world.now));
    }
  }

  /** Writes the counters down, and gives the runs that have not ended. */
  private async survey() {
    const { world, database } = this;
    const rows = await database.rows();
    const tops = rows.filter(({ parent }) => parent === null);
    const counters = await readCounters(
      world,
      database.store,
      tops.map(({ id }) => id),
    );
    const done = (run: string) => rows.every((row) => (row.parent ?? row.id) !== run || row.status === "completed");
    const unfinished = [...this.tasks.keys()].filter((run) => !done(run) || !tops.some(({ id }) => id === run));
    world.record({ kind: "reading", ...counters, unfinished });
    return rows.filter((row) => !hasEnded(row));
  }

  private async disturb(live: readonly RunRow[]) {
    const { world, fleet, services } = this;
    const { random } = world;
    if (live.length === 0) return;
    const { id } = random.pick(live);
    const what = random.pick(["worker killed", "model changed", "model changed", "operator looks in", "cancel", ""]);
    if (what === "" || (what === "cancel" && random.chance(0.7))) return;
    world.count(what);
    if (what === "worker killed" && fleet.workers.length > 0) random.pick(fleet.workers).process.crash();
    if (what === "operator looks in") await this.attend(id);
    if (what === "cancel") await this.ask(this.desk, id, "cancel", (runtime, own) => runtime.cancel(own));
    if (what === "model changed") {
      const plan = services.plans.get(tenantOf(id)) as Plan;
      services.setPlan(tenantOf(id), { ...plan, model: plan.model === "small" ? "large" : "small" });
    }
  }

  /** Nobody resumes a run that waits for room or for `configure`: a worker must take it up by itself. */
  private async attend(run: string) {
    const { world, services, desk } = this;
    const view = await this.ask(desk, run, "get", (runtime, id) => runtime.get(id));
    if (!view) return;
    if (view.reason) world.count(`tenant's run meets ${view.reason.code}`);
    for (const { id: request, runId, kind, idempotencyKey, settlesAt = 0 } of view.pending) {
      const output = services.receipts.get(idempotencyKey);
      if (runId !== view.id) continue;
      if (kind === "approval") await this.ask(desk, run, "reject", (runtime, id) => runtime.reject(id, request));
      else if (output || world.now >= settlesAt) {
        const answer = output ? { happened: true, output } : { happened: false };
        await this.ask(desk, run, "resolve", (runtime, id) => runtime.resolve(id, request, answer));
      }
    }
    if (view.reason?.code === "QUOTA_EXCEEDED") this.raisePlan(view);
    else if (/^(RECOVERY_LOOP|NO_PROGRESS|MODEL_|REPLY_)/.test(view.reason?.code ?? ""))
      void this.ask(this.worker(), run, "resume", (runtime, id) => runtime.resume(id));
  }

  private raisePlan({ tenant, reason }: Run) {
    const quota = /the quota (cents|tokens|family) /.exec(reason?.message ?? "");
    if (!quota || !this.calm) return;
    const [name, plan] = [quota[1] as "cents", this.services.plans.get(tenant) as Plan];
    this.services.setPlan(tenant, { ...plan, [name]: plan[name] + (name === "tokens" ? 2_000 : 200) });
  }

  private start(run: string) {
    const { random, theme } = this.world;
    const method = this.calm || theme.tenants === "crowd" ? "start" : random.pick(["start", "start", "run"]);
    return this.ask(this.worker(), run, method, (runtime, id) => runtime[method](support, this.tasks.get(run), { id }));
  }

  private worker() {
    const { fleet, world } = this;
    return fleet.workers.length > 0 ? world.random.pick(fleet.workers) : fleet.addWorker();
  }

  private ask<T>(member: Member, run: string, what: string, call: (runtime: Runtime, id: string) => Promise<T>) {
    const tenant = tenantOf(run);
    return this.fleet.ask(member, `${what} ${run}`, (runtime) =>
      call(tenant === null ? runtime : runtime.forTenant(tenant), idOf(run)),
    );
  }
}
