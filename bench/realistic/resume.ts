import { setTimeout as sleep } from "node:timers/promises";
import { createRuntime, defineAgent } from "../../dist/index.js";
import { median, onEmptyDatabase, spread } from "../harness.ts";
import { expectPeers, trial } from "../peers.ts";
import { textOf, toolOf, walker } from "./agents.ts";
import { apart, finish, type Row } from "./row.ts";

/** A resume folds the turns that are in the prompt, so its time follows the window. */
const WINDOWS = [16_000, 200_000];
const LEASE_MS = 1_000;
/** Turns between two samples, so that they fall on different parts of a cycle of compaction. */
const STRIDE = 70;

export const resume: Row = {
  title: "from the resume of a compacted run, in a new process, to its next model call",
  usual: 1_000,
  unit: "turns",
  async measure(turns, rounds) {
    expectPeers();
    const figures = [];
    for (const window of WINDOWS) figures.push(await compare(turns, rounds, window));
    return figures;
  },
};

function compare(turns: number, rounds: number, window: number) {
  return onEmptyDatabase(undefined, async (location) => {
    const peer = { subject: "langgraph", location: `${location}.peer`, turns: 1_000 };
    await trial({ ...peer, kind: "kill" });
    await apart(import.meta, driveAndDie, location, turns, window, true);
    const [ours, theirs]: [number[], number[]] = [[], []];
    while (ours.length < rounds) {
      theirs.push(await trial({ ...peer, kind: "resume" }));
      await sleep(LEASE_MS);
      ours.push(await apart(import.meta, driveAndDie, location, STRIDE, window, false));
    }
    const target = `under LangGraph's at 1,000 turns: ${spread(theirs)}`;
    const what = `Milliseconds, with a window of ${window.toLocaleString("en")} tokens`;
    return { what, figure: spread(ours), target, met: median(ours) < median(theirs) };
  });
}

/** Exits inside a model call, that many turns on, with its lease held. Gives the time to its first model call. */
export async function driveAndDie(
  store: string,
  turns: number,
  contextWindow: number,
  isNew: boolean,
): Promise<number> {
  let calls = 0;
  let firstMs: number | undefined;
  const walking = walker(
    toolOf("write", () => textOf(1_000)),
    () => {
      firstMs ??= performance.now() - began;
      if (calls++ === turns) finish(firstMs);
    },
  );
  const agent = defineAgent({ ...walking, contextWindow });
  const runtime = await createRuntime({ agents: [agent], store, leaseMs: LEASE_MS });
  const began = performance.now();
  const { status } = await (isNew ? runtime.run(agent, "Infinity", { id: "run" }) : runtime.resume("run"));
  throw new Error(`The run stopped as ${status}.`);
}
