import { z } from "zod";
import { createRuntime, defineAgent, defineTool, KeelsonError, memoryStore, type Store } from "../../src/index.ts";
import { answerKey, sealItem } from "../../src/journal/inbox.ts";
import type { KeptText, StoredRun } from "../../src/stores/store.ts";
import { scriptedModel } from "../../src/testing/scripted-model.ts";
import { Process } from "./process.ts";
import type { World } from "./world.ts";

const KEYS = [1, 2, 3, 4].map((byte) => Buffer.alloc(32, byte).toString("base64"));

/**
 * An epilogue on an encrypted store of its own. Someone who holds the database tampers with a run that awaits approval,
 * while keys are changed by calls that may be cut short. Another run is left alone, and must come through.
 */
export async function tellOfForgery(world: World) {
  const { random } = world;
  const { clock } = new Process(world, "keyholder", undefined, true);
  const store = memoryStore({ clock, secret: "simulated" });
  const paid = new Set<string>();
  const pay = defineTool({
    description: "Pays",
    inputSchema: z.object({}),
    effect: "write",
    execute: (_, { runId }) => void paid.add(runId),
  });
  const agent = defineAgent({
    name: "sealed",
    model: scriptedModel([{ calls: [{ tool: "pay" }] }, { calls: [{ tool: "pay" }] }, "Done."]),
    tools: { pay },
    policy: { version: "1", authorize: () => ({ kind: "ask", reason: "It moves money." }) },
  });
  let keys = KEYS.slice(0, 1);
  const open = (on = store) => createRuntime({ agents: [agent], store: on, keys, clock, onLog() {} });
  const beneath = async () => store.under((await store.state()).state.keyring?.id as string);

  async function rotate() {
    keys = [KEYS[keys.length] as string, ...keys];
    await using runtime = await open(failingAfter(store, random.between(0, 4)));
    await runtime.rekey().catch((thrown) => thrown.code === "STORE_UNAVAILABLE" || Promise.reject(thrown));
  }

  await using first = await open();
  await first.run(agent, "Pay.", { id: "honest" });
  const [{ id: pending }] = (await first.run(agent, "Pay.", { id: "victim" })).pending;
  await first.send("victim", "Hello.", { id: "m" });
  const [message] = ((await store.load("victim")) as StoredRun).inbox;
  await first.resume("victim");
  await first.approve("honest", (await first.get("honest")).pending[0].id);
  if (random.chance(0.3)) await rotate();

  const disk = await beneath();
  const commits = (await store.texts("commit", null)).texts;
  const lastOf = (id: string) => commits.findLast((each) => each.id === id) as KeptText;
  const plainly = async (id: string) => {
    await using runtime = await open();
    return (await runtime.export(id)).split("\n")[lastOf(id).n - 1] as string;
  };
  const approval = { kind: "answered", pending, approved: true, by: null, reason: null } as const;
  const key = answerKey(pending);
  const forgeries: Record<string, () => Promise<unknown>> = {
    "approval forged": () => disk.post("victim", { key, body: sealItem("victim", key, approval), ready: true }),
    "commit put in plain": async () => disk.rewrite([{ ...lastOf("victim"), to: await plainly("victim") }]),
    "commit moved": () => disk.rewrite([{ ...lastOf("victim"), to: lastOf("honest").text }]),
    "inbox wound back": async () => {},
  };
  const how = random.pick(Object.keys(forgeries));
  world.count(how);
  await forgeries[how]?.();
  if (random.chance(0.5)) await rotate();

  const load: Store["load"] = async (...args) => {
    const stored = await store.load(...args);
    return how === "inbox wound back" && args[0] === "victim" && typeof stored !== "string"
      ? { ...stored, inboxRead: 0, inbox: [message] }
      : stored;
  };
  await using last = await open({ ...store, load });
  await last.rekey();
  const { problems } = await last.verify();
  for (const id of ["honest", "victim"]) {
    await last.resume(id);
    const code = problems.find((problem) => problem.id === id)?.reason.code;
    world.record({ kind: "sealed run", how: id === "victim" ? how : undefined, code, paid: paid.has(id) });
  }
}

/** The store, until it has replaced so many pages of texts. */
function failingAfter(store: Store, pages: number): Store {
  let left = pages;
  const under = (id: string): Store => ({
    ...store.under(id),
    rewrite: (changes) =>
      left-- > 0
        ? store.under(id).rewrite(changes)
        : Promise.reject(new KeelsonError("STORE_UNAVAILABLE", "Cut short.")),
  });
  return { ...store, under };
}
