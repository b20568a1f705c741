import { setTimeout as sleep } from "node:timers/promises";
import { createRuntime } from "../../dist/index.js";
import { median, onEmptyDatabase, spread } from "../harness.ts";
import { expectPeers, trial } from "../peers.ts";
import { textOf, toolOf, walker } from "./agents.ts";
import { apart, finish, type Row } from "./row.ts";

const LEASE_MS = 1_000;
/** Turns between two samples, so that they fall on different parts of a cycle of compaction. */
const STRIDE = 70;

export const resume: Row = {
  title: "from the resume of a compacted run, in a new process, to its next model call",
  usual: 1_000,
  unit: "turns",
  measure: (turns, rounds) =>
    onEmptyDatabase(undefined, async (location) => {
      expectPeers();
      const peer = { subject: "langgraph", location: `${location}.peer`, turns: 1_000 };
      await trial({ ...peer, kind: "kill" });
      await apart(import.meta, driveAndDie, location, turns, true);
      const [ours, theirs]: [number[], number[]] = [[], []];
      while (ours.length < rounds) {
        theirs.push(await trial({ ...peer, kind: "resume" }));
        await sleep(LEASE_MS);
        ours.push(await apart(import.meta, driveAndDie, location, STRIDE, false));
      }
      const target = `under LangGraph's at 1,000 turns: ${spread(theirs)}`;
      return [{ what: "Milliseconds", figure: spread(ours), target, met: median(ours) < median(theirs) }];
    }),
};

/** Exits inside a model call, that many turns on, with its lease held. Gives the time to its first model call. */
export async function driveAndDie(store: string, turns: number, isNew: boolean): Promise<number> {
  let calls = 0;
  let firstMs: number | undefined;
  const agent = walker(
    toolOf("write", () => textOf(1_000)),
    () => {
      firstMs ??= performance.now() - began;
      if (calls++ === turns) finish(firstMs);
    },
  );
  const runtime = await createRuntime({ agents: [agent], store, leaseMs: LEASE_MS });
  const began = performance.now();
  const { status } = await (isNew ? runtime.run(agent, "Infinity", { id: "run" }) : runtime.resume("run"));
  throw new Error(`The run stopped as ${status}.`);
}
