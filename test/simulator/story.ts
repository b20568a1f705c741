import type { Run, RunRow } from "../../src/index.ts";
import { DIMENSIONS } from "../../src/stores/usage.ts";
import { defined, surroundings } from "./agents.ts";
import { Database } from "./database.ts";
import { lasting } from "./faults.ts";
import { Fleet } from "./fleet.ts";
import { Outside, SETTLE_MS } from "./outside.ts";
import { People } from "./people.ts";
import { LEASE_MS } from "./process.ts";
import { Provider } from "./provider.ts";
import { nextRelease, REWORDED, type Release, versionOf, WRITES } from "./releases.ts";
import type { World } from "./world.ts";

const MOST_ROUNDS = 200;
const PATIENCE_MS = 300_000;

/** What the story could not get done once the faults had stopped. */
export class Stuck extends Error {}

export const hasEnded = ({ status }: Pick<Run, "status">) => ["completed", "failed", "cancelled"].includes(status);

/** One simulation: runs start, things go wrong for a while, the faults stop, and people see every run to its end. */
export class Story {
  private readonly world: World;
  readonly database: Database;
  private readonly outside: Outside;
  private readonly provider: Provider;
  private readonly fleet: Fleet;
  private readonly people: People;
  private readonly ids: string[];
  /** The runs and turns that have blocked on the window. */
  private readonly overflowed = new Set<string>();
  /** Set by a restore: whether any write was dispatched in the history that it lost. */
  private lostWrites: boolean | undefined;
  private deployedAt = 0;

  constructor(world: World) {
    defined.clear();
    this.world = world;
    this.database = new Database(world);
    this.outside = surroundings.outside = new Outside(world, this.database);
    this.provider = surroundings.provider = new Provider(world);
    this.fleet = new Fleet(world, this.database);
    this.people = new People(world, this.fleet, this.outside);
    this.ids = Array.from(
      { length: world.theme.runs ?? world.random.pick([1, 1, 1, 1, 2, 2, 3]) },
      (_, at) => `run-${at + 1}`,
    );
  }

  async tell() {
    await this.subscribe();
    await this.storm();
    await this.calm();
    await this.finish();
    await this.lastNotices();
    for (const { id } of await this.database.rows()) {
      const { commits } = (await this.database.store.load(id)) as { commits: readonly string[] };
      this.world.record({ kind: "final", run: id, view: await this.view(id), commits });
      await this.people.verify(id);
    }
    const groups = await this.database.store.usage({ groupBy: DIMENSIONS, firstDay: 0, lastDay: 1_000_000 });
    this.world.record({ kind: "usage", groups });
  }

  /** As an earlier deploy would have, since the first workers may lack the handlers. */
  private async subscribe() {
    const names = [this.fleet.release.plain ? "teller" : "desk", "clerk", "scout"].flatMap((agent) => [
      `ended ${agent}`,
      `blocked ${agent}`,
    ]);
    const subscriptions = Object.fromEntries(names.map((name) => [name, { since: 0, until: 2 ** 50 }]));
    await this.database.store.changeState({ version: 0, set: { subscriptions } });
  }

  /** A notice that a crash or a fault cut short is tried again after a lease. */
  private async lastNotices() {
    for (let left = 10; left > 0 && (await this.atRest()).some(({ wakeAt }) => wakeAt !== null); left--)
      await this.world.sleep(LEASE_MS);
  }

  private async storm() {
    const { world, fleet, people } = this;
    const { random } = world;
    for (let workers = world.theme.workers ?? random.pick([1, 1, 2]); workers > 0; workers--) fleet.addWorker();
    const { theme } = world;
    if (theme.deployedBefore) {
      await world.sleep(100);
      this.deploy({ ...fleet.release, policy: fleet.release.policy === "p3" ? "p1" : "p3" });
    }
    for (const [at, id] of this.ids.entries()) {
      world.after(at === 0 ? 0 : random.pick([0, 0, 200, 500]), undefined, () => void people.start(id));
    }
    const poison = random.between(1, 1_000);
    if (poison <= 25) {
      world.count("run kills its workers");
      this.provider.poisoned = this.ids[0];
      await world.sleep(35_000);
    } else if (poison <= 45 && !theme.restore) {
      world.count("run kills whoever loads it");
      this.database.poisoned = this.ids[0];
      await world.sleep(45_000);
      this.database.poisoned = undefined;
    }
    const chosen = Object.entries(this.disturbances()).filter(([name]) =>
      theme.disturbances ? theme.disturbances.includes(name) || random.chance(0.05) : random.chance(0.4),
    );
    /** Gives whether any run is left to disturb. */
    const disturb = async (chance: number) => {
      const live = (await this.database.rows()).filter((row) => !hasEnded(row));
      if (!people.calm && live.length > 0 && chosen.length > 0 && random.chance(chance)) {
        const [name, act] = random.pick(chosen);
        world.count(name.replace(/ again$/, ""));
        void act(random.pick(live));
      }
      return live.length > 0 || world.time < 1_000;
    };
    // A change does the most harm just when a call waits for an answer, or is in doubt.
    const ambush = () => void world.after(random.between(0, 300), undefined, () => void disturb(0.5));
    this.outside.onDoubt = ambush;
    this.outside.onStall = () => void world.after(0, undefined, () => fleet.workers.length < 3 && fleet.addWorker());
    // A message matters most when it crosses a plan, a commit or a dispatch.
    const chatter = theme.chatter ?? random.pick([0, 0, 0.03, 0.15]);
    this.database.onCommit = (run, { entries }) => {
      const top = this.database.families.get(run) as string;
      if (theme.parentsDamaged && top !== run && !people.calm && random.chance(0.15))
        world.after(0, undefined, () => void this.damageAfterMessage(top));
      const early =
        theme.childrenCancelled === "in mid-call" && entries.some(({ kind }) => kind === "intent") ? 0.7 : 0.03;
      if (theme.childrenCancelled && top !== run && random.chance(this.hasWritten(run) ? 0.7 : early))
        world.after(0, undefined, () => void people.cancel(run));
      // A replay can differ only once there is a `reduce` to repeat.
      const reduced = entries.some((entry) => entry.kind === "transition" && entry.stage === "reduce");
      if (theme.stagesChange === "drifted" && reduced && fleet.releases.length === 1)
        world.after(0, undefined, () => void (people.calm || this.deploy({ ...fleet.release, stages: "drifted" })));
      if (theme.olderCodeChanges && entries.some(({ kind }) => kind === "asked"))
        world.after(50, undefined, () => void this.rollBackAndReword(run));
      const intent = entries.find((entry) => entry.kind === "intent");
      if (theme.ledgerMs && intent) {
        const ms = intent.deadline + SETTLE_MS - theme.ledgerMs / 3 - world.now;
        world.after(ms, undefined, () => void this.hurry(run));
      }
      if (people.calm || !random.chance(chatter)) return;
      world.count("message");
      const message = theme.says ? random.pick(theme.says) : "hello";
      world.after(random.pick([0, 0, 30]), undefined, () => void people.send(top, message));
    };
    fleet.onPending = (run, pending) => {
      if (!theme.olderCodeChanges) people.told(run, pending);
      ambush();
    };
    if (theme.restore) await this.restore();
    if (theme.confirmedSoon) return;
    // Longer runs need a longer storm.
    const gapMs = theme.turns ? 3_000 : random.pick([500, 1_500, 3_000]);
    for (let left = Math.max(random.between(3, 10), theme.turns ?? 0); left > 0; left--) {
      await world.sleep(random.between(0, gapMs));
      if (!(await disturb(0.7))) return;
    }
  }

  /** A new worker takes the run up, and so asks its ledger at once. */
  private hurry(id: string) {
    if (this.people.calm) return;
    for (const member of this.fleet.workers) this.fleet.retire(member);
    this.fleet.addWorker();
    this.world.after(100, undefined, () => void this.people.resume(id));
  }

  /** Instructions are no part of a revision, so this makes the code no newer. */
  private async rollBackAndReword(id: string) {
    const { world, fleet, people } = this;
    const [older] = fleet.releases;
    if (fleet.releases.length > 2) return;
    for (const release of [older, { ...older, instructions: REWORDED }]) {
      if (people.calm) return;
      this.deploy(release);
      await world.sleep(500);
      await people.resume(id);
    }
  }

  private hasWritten(run: string) {
    return this.world.history.some((fact) => fact.kind === "effect" && fact.run === run);
  }

  private async damageAfterMessage(id: string) {
    await this.people.send(id, "hello");
    const row = (await this.database.rows()).find((each) => each.id === id);
    if (row && !this.people.calm) this.database.damage.toCommit(id, row.head.seq);
  }

  /** Every process goes down with the store. What they had sent to the outside world still lands. */
  private async restore() {
    const { world, fleet, people, outside } = this;
    await world.sleep(world.random.pick([0, 50, 300, 600, 2_000]));
    const [putBack, from] = [this.database.backUp(), world.history.length];
    // The worst moment is while a request is on its way.
    const late = Promise.withResolvers<void>();
    if (world.random.chance(0.6)) outside.onLate = () => void world.after(10, undefined, late.resolve);
    await Promise.race([late.promise, world.sleep(world.random.between(100, world.random.pick([1_000, 6_000])))]);
    fleet.crashAll();
    putBack(world.now >= outside.quietAt);
    this.lostWrites = world.history.slice(from).some((fact) => fact.kind === "dispatch" && WRITES.includes(fact.tool));
    world.count(this.lostWrites ? "restore loses writes" : "restore loses no write");
    people.lost = world.history.slice(from).flatMap((fact) => (fact.kind === "notice" ? fact.request : []));
    this.provider.forget();
    people.desk = fleet.addConsole(true);
    for (const id of this.ids) void people.start(id);
  }

  private disturbances(): Record<string, (row: RunRow) => unknown> {
    const { world, fleet, people, outside } = this;
    const { random } = world;
    const deploy = () =>
      this.deploy(
        world.theme.modelChanges && random.chance(0.7)
          ? { ...fleet.release, model: fleet.release.model === "small" ? "large" : "small" }
          : nextRelease(random, fleet.release),
      );
    const root = ({ id, parent }: RunRow) => parent ?? id;
    return {
      deploy,
      "deploy again": deploy,
      "tool changed": () =>
        this.deploy({ ...fleet.release, pay: random.pick(["1", "2", "2", "2 without a migration"]) }),
      ...(world.theme.stagesChange && {
        "stages changed": () =>
          this.deploy({ ...fleet.release, stages: fleet.release.stages ? undefined : world.theme.stagesChange }),
      }),
      rollback: () => this.deploy(fleet.releases.at(-2) ?? nextRelease(random, fleet.release)),
      "worker killed": () => fleet.workers.length > 0 && random.pick(fleet.workers).process.crash(),
      "functions take over": async () => {
        for (const member of fleet.workers) fleet.retire(member);
        for (let left = random.between(1, 4); left > 0 && !people.calm; left--) await fleet.addFunction();
        if (fleet.workers.length === 0) fleet.addWorker();
      },
      "explicit resume": ({ id }) => people.resume(id),
      "resume interrupted": ({ id }) => people.resumeBriefly(id),
      interrupt: (row) => people.interrupt(root(row)),
      "run deleted": (row) => this.ids.length > 1 && !world.theme.restore && people.delete(root(row)),
      "start redelivered": (row) => people.start(root(row)),
      message: (row) => people.send(root(row), random.pick(["hello", "hello", "hold on", "stop"])),
      cancel: (row) => random.chance(0.5) && people.cancel(random.pick([row.id, root(row)])),
      "base moved": () => outside.base++,
      "facts changed": () => {
        outside.limit = random.pick([200, 400, 600]);
      },
      "operator looks in": async ({ id }) => {
        const view = await people.look(id);
        if (view) await this.attend(view);
      },
      "disk fault": ({ id, head }) =>
        !world.theme.restore && random.chance(0.5) && this.database.damage.toCommit(id, head.seq),
    };
  }

  /** The new worker comes first. The old ones drain or are killed, soon or after a while. */
  private deploy(release: Release) {
    const { world, fleet } = this;
    const old = fleet.workers;
    fleet.releases.push(release);
    this.deployedAt = world.time;
    fleet.addWorker();
    for (const member of old) {
      world.after(world.random.pick([0, 0, 300, 4_000]), undefined, () => {
        if (world.random.chance(0.6)) return fleet.retire(member);
        member.closing = true;
        world.note(`${member.process.name} is killed`);
        member.process.crash();
      });
    }
  }

  /** No more faults, and only code that can read every run's state. */
  private async calm() {
    const { world, fleet } = this;
    world.note("--- the faults stop ---");
    world.rates = lasting(world.rates);
    this.provider.poisoned = undefined;
    this.people.calm = true;
    const hadSilentWorkers = fleet.silentShare > 0;
    fleet.silentShare = 0;
    this.database.downUntil = 0;
    // A new version is also the remedy for a stage that has drifted.
    const migrated = fleet.releases.some(({ state, stages }) => versionOf(state) === 2 || stages === "drifted");
    if (migrated && fleet.release.state !== "2") {
      fleet.releases.push({ ...fleet.release, state: "2" });
      this.deployedAt = world.time;
    }
    for (const member of fleet.workers)
      if (member.process.release !== fleet.release || !member.notifies) fleet.retire(member);
    if (fleet.workers.length === 0) fleet.addWorker();
    // A run with an undelivered notice does not look due. A worker finds it once it has thawed and newer ones have lapsed.
    await world.sleep(hadSilentWorkers ? 5 * LEASE_MS : 1_000);
    // All of them may have been stopping.
    if (hadSilentWorkers && fleet.workers.length === 0) {
      fleet.addWorker();
      await world.sleep(LEASE_MS);
    }
    for (const id of this.ids) {
      while ((await this.database.store.load(id)) === "missing") {
        void this.people.start(id);
        await world.sleep(1_000);
      }
    }
    // Every lost run has been started again, so a new run can no longer be one of them.
    if (this.lostWrites !== undefined) await this.people.confirmRestore(!this.lostWrites);
  }

  private async finish() {
    const { world } = this;
    for (let round = 0; round < MOST_ROUNDS; round++) {
      const rows = await this.atRest();
      const live = rows.filter((row) => !hasEnded(row) || this.database.damage.has(row.id));
      if (live.length === 0) return;
      const views: Run[] = [];
      for (const row of live) views.push(await this.view(row.id));
      if (JSON.stringify(await this.database.rows()) !== JSON.stringify(rows)) continue;

      let acted = false;
      for (const [at, view] of views.entries()) {
        world.record({ kind: "rest", run: view.id, view, due: live[at]?.wakeAt !== null });
      }
      for (const [at, view] of views.entries()) acted = (await this.attend(view, live[at])) || acted;
      if (acted) continue;
      const wakeAt = Math.min(...rows.map((row) => row.wakeAt ?? Infinity));
      // With no time to wait for, only a change in the fleet can still wake a run.
      await world.sleep(wakeAt === Infinity ? 5 * LEASE_MS : wakeAt - world.now);
      if (wakeAt === Infinity && JSON.stringify(await this.database.rows()) === JSON.stringify(rows)) {
        throw new Stuck(`${views.map(({ id }) => id).join(" and ")} will never go on, and nobody can help.`);
      }
    }
    throw new Stuck(`The runs had not ended after ${MOST_ROUNDS} rounds of answers.`);
  }

  /** Waits until no run is held or due. */
  private async atRest() {
    const { world } = this;
    for (const end = world.time + PATIENCE_MS; world.time < end; await world.sleep(250)) {
      if (this.fleet.workers.length === 0) this.fleet.addWorker();
      const rows = await this.database.rows();
      if (rows.every(({ leaseUntil, wakeAt }) => leaseUntil === null && (wakeAt ?? Infinity) > world.now)) {
        return rows;
      }
    }
    throw new Stuck(`A run was still held or due after ${PATIENCE_MS / 1000} s.`);
  }

  /** Does what the run says that it needs. It is resumed only where no worker is meant to go on by itself. */
  private async attend({ id, status, reason, pending, ...rest }: Run, row?: RunRow) {
    const { people, database } = this;
    if (row && (database.damage.has(id) || row.quarantine)) {
      await people.verify(id);
      database.damage.restore(id);
      // The store keeps the quarantine until a resume has read the run afresh.
      for (let tries = 0; tries < 10 && !(await people.resume(id)); tries++) await this.world.sleep(1_000);
      return true;
    }
    const own = pending.filter(({ runId }) => runId === id);
    let acted = false;
    for (const request of own) {
      // Code that is refused renews no request, so one that has expired can only be rejected.
      const stale = reason?.code === "DOWNGRADE_REFUSED" && (request.expiresAt ?? Infinity) <= this.world.now;
      acted = (await (stale ? people.reject(id, request) : people.answer(id, request))) || acted;
    }
    if (own.length > 0 && (status !== "blocked" || acted)) return acted;

    if (status === "suspended" && rest.wakeAt === undefined) {
      await (this.world.random.chance(0.5) ? people.send(id, "hello") : people.resume(id, true));
    } else if (status === "blocked" && reason?.code === "BUDGET_EXHAUSTED") {
      await people.extend({ id, ...rest } as Run);
    } else if (status === "blocked" && reason?.code === "MIGRATION_MISSING" && this.fleet.release.pay !== "2") {
      this.deploy({ ...this.fleet.release, pay: "2" });
    } else if (
      status === "blocked" &&
      /^(RECOVERY_LOOP|NO_PROGRESS|MODEL_|REPLY_|MIGRATION_FAILED|STAGE_FAILED|CONTEXT_OVERFLOW)/.test(
        reason?.code ?? "",
      )
    ) {
      // One turn alone can be more than the window. The remedy that the run names for that is a larger one.
      // So can the prompt for a summary of it, which shows when a resume gets no further.
      const place = `${id} ${rest.usage.turns}`;
      const stuck = reason?.code === "CONTEXT_OVERFLOW" && this.overflowed.has(place);
      if (reason?.code === "CONTEXT_OVERFLOW") this.overflowed.add(place);
      if (stuck || reason?.message.includes("Nothing in it is left to summarise")) this.provider.window *= 2;
      // A worker that is asked to try again must get as far as a resume.
      const asks = rest.readable && /^(REPLY_|RECOVERY_LOOP|NO_PROGRESS)/.test(reason?.code ?? "");
      await (asks ? people.retry(id) : people.resume(id));
    } else if (status === "blocked" && this.missedDeploy(id)) {
      await people.resume(id);
    } else return false;
    return true;
  }

  /** Older code blocked it after the deploy that would have woken it, and then went without waking it again. */
  private missedDeploy(id: string) {
    const { leftQuietly } = this.database;
    const left = leftQuietly.get(id);
    return left && left.release !== this.fleet.release && left.time >= this.deployedAt && leftQuietly.delete(id);
  }

  private async view(id: string) {
    const view = await this.people.look(id);
    if (!view) throw new Stuck(`${id} cannot be read.`);
    return view;
  }
}
