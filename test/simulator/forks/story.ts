import type { RunRow, Runtime } from "../../../src/index.ts";
import { internalsOf } from "../../../src/runtime/internals.ts";
import { DIMENSIONS } from "../../../src/stores/usage.ts";
import { Database } from "../database.ts";
import { lasting } from "../faults.ts";
import { Fleet, type Member } from "../fleet.ts";
import { SNAPSHOT_BYTES } from "../releases.ts";
import { hasEnded, Stuck } from "../story.ts";
import type { World } from "../world.ts";
import { officeOf, surroundings, TURNS } from "./agent.ts";

const FIRST = "first";
const MOST_FORKS = 4;
const PATIENCE_MS = 1_800_000;

/** One simulation of a family: a run is forked, and so are its forks, while any of them is at work or is erased. */
export class ForksStory {
  private readonly world: World;
  readonly database: Database;
  readonly fleet: Fleet;
  private desk: Member;
  /** Undoes the deletes with which the story ends. */
  putBack: (() => void) | undefined;
  private forks = 0;

  constructor(world: World) {
    Object.assign(surroundings, { world, receipts: new Set() });
    this.world = world;
    this.database = new Database(world);
    this.fleet = new Fleet(world, this.database, (release) => this.agentOf(release));
    this.fleet.silentShare = 0;
    this.desk = this.fleet.addConsole(true);
  }

  async tell() {
    const { world, fleet, database } = this;
    const { random } = world;
    for (let workers = random.between(1, 2); workers > 0; workers--) fleet.addWorker();
    while ((await database.store.load(FIRST)) === "missing") {
      void fleet.ask(this.worker(), "start", (runtime) => runtime.start(this.agentOf(), "Work.", { id: FIRST }));
      await world.sleep(200);
    }
    if (world.theme.forks === "of an ended run") await this.finish();
    if (world.theme.forks === "that replace") this.replace(FIRST);
    const [putBack, backedUp] = [world.theme.restore && database.backUp(), world.history.length];
    for (let left = random.between(8, 20); left > 0; left--) {
      if (putBack && left === 5) {
        this.desk = fleet.restore(putBack);
        for (const fact of world.history.slice(backedUp))
          if (fact.kind === "act") world.record({ kind: "lost act", run: fact.run, deed: fact.deed });
        world.count("forks meet a restore");
      }
      await world.sleep(random.between(20, 700));
      await this.disturb();
    }

    world.note("--- the faults stop ---");
    world.rates = lasting(world.rates);
    database.downUntil = 0;
    // A request that is still on its way may yet make a fork.
    await world.sleep(20_000);
    await this.finish();
    this.putBack = database.backUp();
    await this.leaveAlone();
    const groups = await database.store.usage({ groupBy: DIMENSIONS, firstDay: 0, lastDay: 1_000_000 });
    world.record({ kind: "usage", groups });
  }

  private async disturb() {
    const { world, fleet } = this;
    const { random } = world;
    const what = random.pick(["fork", "fork", "fork", "answer", "answer", "answer", "kill", "deploy", "erase"]);
    const tops = await this.tops();
    if (what === "kill" && fleet.workers.length > 0) random.pick(fleet.workers).process.crash();
    if (what === "answer") for (const row of await this.database.rows()) await this.attend(row);
    if (what === "deploy" && fleet.releases.length < 3) {
      for (const member of fleet.workers) fleet.retire(member);
      fleet.releases.push({ ...fleet.release });
      fleet.addWorker();
    }
    if (tops.length === 0) return;
    const row = random.pick(tops);
    if (what === "fork" && this.forks < MOST_FORKS + (world.theme.restore ? 2 : 0)) {
      if (world.theme.forks === "that replace" && !hasEnded(row)) this.replace(row.id);
      else this.fork(row);
    }
    if (what === "erase" && this.forks > 0) this.erase(row);
  }

  /** A process with the agent's code may die part of the way. The console has none, and is steady. */
  private fork(row: RunRow) {
    const { world } = this;
    const { random } = world;
    const options = { id: `fork-${++this.forks}`, turn: random.pick([1, random.between(1, TURNS + 1)]) };
    const member = random.pick([this.desk, this.worker()]);
    void this.fleet
      .ask(member, "fork", (runtime) => runtime.fork(row.id, options))
      .then((made) => {
        if (made)
          world.count(`fork of ${row.id === FIRST ? (hasEnded(row) ? "an ended run" : "a live run") : "a fork"}`);
      });
    if (random.chance(0.1)) world.after(random.between(0, 20), undefined, () => this.erase(row));
  }

  /** As a chat's edit of its first message. Its server may die part of the way, and a message may come meanwhile. */
  private replace(of: string) {
    const { world, fleet } = this;
    const { random } = world;
    const [id, member] = [`fork-${++this.forks}`, this.worker()];
    void fleet.ask(member, "replace", async (runtime) => {
      const messages = (await internalsOf(runtime).chatState(of))?.last.number ?? 0;
      await internalsOf(runtime).replace(of, { id, by: "user", message: 0, messages });
      world.count("original replaced");
    });
    if (random.chance(0.5)) void this.crashOnceMade(id, member);
    world.after(random.between(0, 100), undefined, () => void this.say(of));
  }

  private async crashOnceMade(id: string, { process }: Member) {
    for (let left = 200; left > 0 && (await this.database.store.load(id)) === "missing"; left--)
      await this.world.sleep(2);
    process.crash();
  }

  private say(id: string) {
    return this.ask("send", (runtime) => runtime.send(id, `Go on, at ${this.world.history.length}.`));
  }

  private erase(row: RunRow) {
    const { world, fleet } = this;
    const prunes = hasEnded(row) && world.random.chance(0.5);
    const member = world.random.pick([this.desk, this.desk, this.worker()]);
    world.count(prunes ? "original pruned" : "original deleted");
    if (prunes) return void fleet.ask(member, "prune", (runtime) => runtime.prune({ olderThanMs: 0 }));
    world.record({ kind: "erasing", run: row.id });
    void fleet.ask(member, "delete", (runtime) => runtime.delete(row.id));
  }

  private async finish() {
    const { world, fleet, database } = this;
    for (const end = world.time + PATIENCE_MS; ; await world.sleep(1_000)) {
      if (fleet.workers.length === 0) fleet.addWorker();
      const rows = await database.rows();
      const live = rows.filter((row) => !hasEnded(row));
      if (live.length === 0) return;
      if (world.time > end) throw new Stuck(`${JSON.stringify(live.map(({ id }) => id))} never ended.`);
      for (const row of live) {
        // A delete that was cut short is repeated.
        const { parent } = row;
        if (parent !== null && !rows.some(({ id }) => id === parent))
          await this.ask("delete", (runtime) => runtime.delete(parent));
        else await this.attend(row);
      }
    }
  }

  /** An original is older than its forks, so each run is read after its own has been deleted. */
  private async leaveAlone() {
    const { world } = this;
    for (const { id } of await this.tops()) {
      const verified = (await this.ask("verify", (runtime) => runtime.verify(id)))?.ok === true;
      const messages = (await this.ask("messages", (runtime) => runtime.messages(id))) ?? [];
      const replies = JSON.stringify(messages).match(/reply \d+/g) ?? [];
      world.record({ kind: "left alone", run: id, verified, replies });
      world.record({ kind: "erasing", run: id });
      await this.ask("delete", (runtime) => runtime.delete(id));
    }
  }

  private async attend(row: RunRow) {
    const { world, fleet } = this;
    const { id, status } = row;
    if (hasEnded(row) || status === "running" || status === "ready") return;
    // An edit that was cut short has left it interrupted.
    if (status === "suspended") await this.say(id);
    const view = await this.ask("get", (runtime) => runtime.get(id));
    if (view?.status === "blocked" && /^(RECOVERY_LOOP|MODEL_|NO_PROGRESS)/.test(view.reason.code))
      void fleet.ask(this.worker(), "resume", (runtime) => runtime.resume(id));
    for (const { id: request, runId, kind, idempotencyKey, settlesAt = 0 } of view?.pending ?? []) {
      if (runId !== id) continue;
      const happened = surroundings.receipts.has(idempotencyKey);
      if (kind === "approval") {
        const answer = world.random.chance(0.85) ? "approve" : "reject";
        await this.ask(answer, (runtime) => runtime[answer](id, request));
      } else if (happened || world.now >= settlesAt) {
        const resolution = happened ? { happened, output: "done" } : { happened };
        await this.ask("resolve", (runtime) => runtime.resolve(id, request, resolution));
      }
    }
  }

  private async tops() {
    return (await this.database.rows()).filter(({ parent }) => parent === null);
  }

  private agentOf(release = this.fleet.release) {
    return officeOf(this.fleet.releases.indexOf(release), SNAPSHOT_BYTES[release.snapshots]);
  }

  private worker() {
    const { fleet, world } = this;
    return fleet.workers.length > 0 ? world.random.pick(fleet.workers) : fleet.addWorker();
  }

  private ask<T>(what: string, call: (runtime: Runtime) => Promise<T>) {
    return this.fleet.ask(this.desk, what, call);
  }
}
