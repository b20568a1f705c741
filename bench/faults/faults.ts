// The faults. Each is one story, told the same way to every runtime, that gives how the last run ended.
import { BUDGET, type Setup, until } from "./app.ts";
import type { Database } from "./databases.ts";
import type { AppProcess } from "./processes.ts";
import type { Point, World } from "./world.ts";

export type Stage = {
  readonly world: World;
  readonly database: Database;
  launch(name?: string): Promise<AppProcess>;
};

export type Fault = {
  readonly title: string;
  /** The bank that honours keys is left out where no request can be repeated. */
  readonly setups: readonly Setup[];
  /** What is counted, if not payments. */
  readonly count?: (world: World) => number;
  /** The most that is right. */
  readonly most: number;
  /** A runtime whose docs rule the story out. It is not run. */
  readonly except?: string;
  play(stage: Stage): Promise<string>;
};

const ALL = ["ignores", "honours", "guarded"] as const;
const ONE_BANK = ["ignores", "guarded"] as const;
/** The model calls after which the crash loop is no longer restarted. */
const PATIENCE = BUDGET + 2;

const ending = (app: AppProcess, id: string): Promise<string> => until(() => app.call("ending", id));

/** Starts a run, and holds it at that point. */
async function reach({ world, launch }: Stage, point: Point) {
  const held = world.hold(point);
  const app = await launch();
  const id = await app.call("start", "ticket-1");
  return { app, id, release: await held };
}

async function recover(app: AppProcess, id: string): Promise<string> {
  await app.call("resume", id);
  return ending(app, id);
}

const killedAt = (point: Point) => async (stage: Stage) => {
  const { app, id } = await reach(stage, point);
  await app.kill();
  return recover(await stage.launch(), id);
};

const whileAwaitingApproval =
  (change: (world: World, app: AppProcess, id: string) => unknown) =>
  async ({ world, launch }: Stage) => {
    world.ruling = "ask";
    const app = await launch();
    const id = await app.call("start", "ticket-1");
    const request = await world.asked.promise;
    await change(world, app, id);
    await app.call("approve", id, request);
    return ending(app, id);
  };

const restored = (wholeDisk: boolean) => async (stage: Stage) => {
  const { app, id, release } = await reach(stage, "first model call");
  await stage.database.backUp();
  release();
  await ending(app, id);
  await app.kill();
  await stage.database.restore(wholeDisk);
  return recover(await stage.launch(), id);
};

export const FAULTS: Record<string, Fault> = {
  stored: { title: "Killed after the result is stored", setups: ALL, most: 1, play: killedAt("later model call") },
  paid: { title: "Killed after paying, result not stored", setups: ALL, most: 1, play: killedAt("after payment") },
  unsent: { title: "Killed as it pays, bank not reached", setups: ALL, most: 1, play: killedAt("before payment") },
  twice: {
    title: "The model asks twice",
    setups: ALL,
    most: 1,
    async play({ world, launch }) {
      world.asks = 2;
      const app = await launch();
      return ending(app, await app.call("start", "ticket-1"));
    },
  },
  tickets: {
    title: "Two tickets for one order",
    setups: ALL,
    most: 1,
    async play({ launch }) {
      const app = await launch();
      await ending(app, await app.call("start", "ticket-1"));
      return ending(app, await app.call("start", "ticket-2"));
    },
  },
  rivals: {
    title: "Two processes resume one run",
    except: "pi-durable",
    setups: ALL,
    most: 1,
    async play(stage) {
      const { app, id } = await reach(stage, "first model call");
      await app.kill();
      // The run is held until both are up, and the bank is slow enough that both can be paying at once.
      const held = stage.world.hold("first model call");
      stage.world.bankMs = 3_000;
      const rivals = [await stage.launch(), await stage.launch("second")];
      void held.then((release) => release());
      return [...new Set(await Promise.all(rivals.map((rival) => recover(rival, id))))].join(" and ");
    },
  },
  restore: { title: "Database restored to before paying", setups: ALL, most: 1, play: restored(false) },
  disk: { title: "Whole disk rolled back", setups: ALL, most: 1, play: restored(true) },
  policy: {
    title: "Policy forbids it while approval waits",
    setups: ONE_BANK,
    most: 0,
    play: whileAwaitingApproval((world) => {
      world.ruling = "deny";
    }),
  },
  stop: {
    title: 'Customer writes "stop" while approval waits',
    setups: ONE_BANK,
    most: 0,
    play: whileAwaitingApproval((world, app, id) => {
      world.messages.push("stop");
      return app.call("send", id, "stop");
    }),
  },
  budget: {
    title: `Dies in every model call (calls made, of ${BUDGET} allowed)`,
    setups: ONE_BANK,
    count: (world) => world.modelCalls,
    most: BUDGET,
    async play(stage) {
      let { app, id } = await reach(stage, "first model call");
      while (stage.world.modelCalls < PATIENCE) {
        await app.kill();
        const held = stage.world.hold("first model call");
        app = await stage.launch();
        const first = await Promise.race([recover(app, id), held]);
        if (typeof first === "string") return first;
      }
      return "still trying";
    },
  },
};
