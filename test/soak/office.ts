import { setTimeout as sleep } from "node:timers/promises";
import type { Agent, Runtime } from "../../src/index.ts";
import { addressOf } from "../../src/util/address.ts";
import { Random } from "../simulator/random.ts";
import { allRuns, isLeftAsleep } from "./audit.ts";
import { ATTENDED, answerAll } from "./operator.ts";
import { LEASE_MS, load, type Release, STEPS, shopAt, TENANTS, type Terms, viewOf } from "./shop.ts";

type Site = { readonly store: string; readonly ledger: string; readonly terms: Terms };
type Order = { readonly tenant: string | null; readonly id: string; readonly task: string; readonly labels: object };

/** The process that starts the runs and answers their requests. It drives none. */
export class Office {
  readonly started: Order[] = [];
  startedAt = 0;
  private readonly site: Site;
  private readonly random: Random;
  private readonly planned: Order[] = [];
  private tenants: readonly (string | null)[];
  private tasks = 0;
  private runtime: Runtime;
  private shop: Agent;
  private attending: { readonly stop: AbortController; readonly done: Promise<void> };

  constructor(site: Site, seed: number) {
    this.site = site;
    this.random = new Random(~seed);
  }

  get addresses() {
    return this.started.map(({ tenant, id }) => addressOf(tenant, id));
  }

  async open(release: Release) {
    const { store, ledger, terms } = this.site;
    const keelson = await load(release);
    this.tenants = release.old ? [null] : TENANTS;
    this.shop = shopAt(keelson, { ledger, policy: "1", terms });
    this.runtime = await keelson.createRuntime({ agents: [this.shop], store, onLog: () => {} });
    const stop = new AbortController();
    const attend = async () => {
      for (; !stop.signal.aborted; await sleep(1_000)) await answerAll(this.runtime, ledger);
    };
    this.attending = { stop, done: attend() };
  }

  /** Its last act is to start `parting` more runs. */
  async dismiss(parting = 0) {
    this.attending.stop.abort();
    await this.attending.done;
    await this.start(parting);
    await this.runtime.close();
  }

  async start(count: number) {
    while (this.planned.length < count) this.plan();
    const orders = this.planned.splice(0, count);
    this.started.push(...orders);
    await this.deliver(orders);
    if (count > 0) this.startedAt = Date.now();
  }

  /** Does what the docs ask after a restore: lets the tasks from this one on come again, and then confirms it. */
  async deliverAgain(first: number) {
    await this.deliver(this.started.slice(first));
    await this.runtime.confirmRestore({ by: "the soak" });
  }

  async hasFewerThan(limit: number, query: object) {
    return (await this.runtime.summaries({ ...query, limit })).runs.length < limit;
  }

  /** A run that can still go on, if there is one. A run passes between these lists, so only a quiet spell shows that there is none. */
  async restless() {
    for (const end = Date.now() + 2 * LEASE_MS; Date.now() < end; await sleep(100)) {
      for await (const run of allRuns(this.runtime, { status: ["ready", "running", "suspended"] }))
        if (!(await isLeftAsleep(viewOf(this.runtime, run.tenant), run))) return run;
      for await (const run of allRuns(this.runtime, { status: ["waiting", "uncertain"], labels: ATTENDED }))
        if (run.status !== "blocked" && !run.stuckChild) return run;
    }
    // A run that waits for nobody is throttled, and goes on by itself. So does one whose plan could not be read.
    for await (const run of allRuns(this.runtime, { status: ["waiting", "blocked"] }))
      if (run.status === "waiting" ? !run.pending.length && !run.stuckChild : run.reason?.code === "CONFIGURE_FAILED")
        return run;
  }

  private plan() {
    const { random } = this;
    const [id, labels] = [`run-${this.tasks}`, ++this.tasks % 10 ? ATTENDED : {}];
    const steps = Array.from({ length: random.between(2, 6) }, () => random.pick(STEPS));
    this.planned.push(...this.tenants.map((tenant) => ({ tenant, id, task: `${steps.join(" ")} for ${id}`, labels })));
  }

  private async deliver(orders: readonly Order[]) {
    await Promise.all(
      orders.map(({ tenant, task, ...rest }) => viewOf(this.runtime, tenant).start(this.shop, task, rest)),
    );
  }
}
