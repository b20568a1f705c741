import assert from "node:assert/strict";
import { cpSync } from "node:fs";
import { join } from "node:path";
import { createConsole } from "../../dist/console/index.js";
import { allow, ask, createRuntime, defineAgent } from "../../dist/index.js";
import { inScratchDirectory, median } from "../harness.ts";
import { textOf, toolOf, walker } from "./agents.ts";
import { type Cost, meanOf, meteredStore } from "./meter.ts";
import { apart, type Row, within } from "./row.ts";

const YOUNG = 100;
// What a command reads depends on how long ago the last snapshot was, so each run is sampled at many ages.
const [REACH, STRIDE] = [50, 5];
const COMMANDS = ["get", "inbox row", "approve", "send", "cancel"] as const;
type Costs = Record<(typeof COMMANDS)[number], Cost>;

export const commands: Row = {
  title: "commands on a run that awaits approval, against their cost at 100 turns",
  usual: 1_000,
  unit: "turns",
  async measure(turns) {
    const [old = [], young = []] = await inScratchDirectory((directory) =>
      apart(import.meta, sample, directory, turns),
    );
    return COMMANDS.flatMap((name) => {
      const cpuMs = (samples: Costs[]) => median(samples.map((costs) => costs[name].cpuMs));
      const kb = (samples: Costs[]) => meanOf(samples.map((costs) => costs[name])).kb;
      return [
        within(`${name}: CPU`, cpuMs(old), cpuMs(young), 1.5, "ms"),
        within(`${name}: read`, kb(old), kb(young), 1.5, "KB"),
      ];
    });
  },
};

const agent = defineAgent({
  ...walker(toolOf("write", () => textOf(1_000))),
  policy: {
    version: "1",
    authorize: ({ state: { turns }, task }) => (turns >= Number(task) && turns % STRIDE === 0 ? ask("Check") : allow()),
  },
  reduce: ({ state }) => ({ kind: "continue", state: { turns: state.turns + 1 } }),
});

export async function sample(directory: string, turns: number): Promise<Costs[][]> {
  const samples = [turns, YOUNG].map((): Costs[] => []);
  for (let round = 0; round <= (2 * REACH) / STRIDE; round++) {
    for (const [at, age] of [turns, YOUNG].entries()) {
      const own = join(directory, String(at));
      await goToNextRequest(join(own, "runs.db"), age - REACH, round === 0);
      // A run can be cancelled only once, so the commands are given to a copy.
      await inScratchDirectory(async (copy) => {
        cpSync(own, copy, { recursive: true });
        samples[at]?.push(await costsIn(join(copy, "runs.db")));
      });
    }
  }
  return samples;
}

async function goToNextRequest(store: string, firstTurn: number, isNew: boolean): Promise<void> {
  await using runtime = await createRuntime({ agents: [agent], store });
  if (isNew) return void (await runtime.run(agent, String(firstTurn), { id: "run" }));
  await runtime.approve("run", (await runtime.get("run")).pending[0]?.id as string, { by: "bench" });
  assert.equal((await runtime.resume("run")).status, "waiting");
}

async function costsIn(location: string): Promise<Costs> {
  await using meter = await meteredStore(location);
  await using runtime = await createRuntime({ store: meter.store });
  const handle = createConsole({ runtime, authenticate: () => ({ by: "bench", readOnly: true }) });
  let pending = "";
  return {
    get: await meter.costOf(async () => {
      pending = (await runtime.get("run")).pending[0]?.id as string;
    }),
    "inbox row": await meter.costOf(async () => {
      const page = await handle(new Request("http://localhost/api/inbox"));
      assert.ok((await page.text()).includes(pending));
    }),
    approve: await meter.costOf(() => runtime.approve("run", pending, { by: "bench" })),
    send: await meter.costOf(() => runtime.send("run", "One more thing.", { id: "message" })),
    cancel: await meter.costOf(() => runtime.cancel("run", { by: "bench" })),
  };
}
