// What the run that a fork parted from has done since, with its sub-agents.

import { isUnsettled } from "../../core/state/call.ts";
import { areKin } from "../../core/state/claim.ts";
import { rejectionsOf } from "../../core/state/fold-answers.ts";
import { pastOf } from "../../core/state/past.ts";
import { type ControlState, type Original, openCalls, type RunState } from "../../core/state/run.ts";
import type { EntryOf } from "../../journal/entry.ts";
import type { StoreClient } from "../io/store-client.ts";
import { latestOf, settledChild } from "./relatives.ts";

/** `runs` are the original and those of its descendants that may have written. */
export type Since = { readonly original: Original; readonly runs: readonly RunState[] };

/** The run must have its whole past. `settledOf` reads a child whose call is settled. */
export async function since(
  store: StoreClient,
  run: RunState,
  turn: number,
  settledOf: typeof latestOf = latestOf,
): Promise<Since> {
  const runs: RunState[] = [];
  const tools = new Set<string>();
  let known = true;
  async function visit(member: RunState, from: number): Promise<void> {
    runs.push(member);
    // What is unsettled may yet turn out to have happened.
    const open = openCalls(member).filter((call) => isUnsettled(call) && call.effect !== "read");
    const calls = [
      ...pastOf(member)
        .filter(({ written, child }) => (child ? !child.inert : written))
        .map(({ turn, tool, child }) => ({ turn, tool, child, load: settledOf })),
      ...open.map(({ turn, tool, attempt }) => ({ turn, tool, child: attempt.intent?.child, load: latestOf })),
      ...member.lateWrites.map(({ turn, tool }) => ({ turn, tool, child: undefined, load: latestOf })),
    ];
    for (const call of calls) {
      const later = call.turn >= from;
      const child = call.child && (await call.load(store, call.child.id));
      if (child) await visit(child, later ? 0 : Infinity);
      else if (later && call.child) known = false;
      else if (later) tools.add(call.tool);
    }
  }
  await visit(run, turn);
  const original = { id: run.id, turn, ...(known && { tools: [...tools].sort() }), ...(!run.ending && { live: true }) };
  return { original, runs };
}

/** A fork's original as it stands now. One that was live and cannot be read may have written with any tool. */
export async function sinceNow(store: StoreClient, original: Original): Promise<Since> {
  if (!original.live) return { original, runs: [] };
  const { id, turn } = original;
  const run = await latestOf(store, id);
  // This is read before each write, and the original may have a thousand children.
  return run ? since(store, run, turn, settledChild) : { original: { id, turn }, runs: [] };
}

/** The entry that tells a fork of that, with the rejections that it does not have yet. */
export function entryOf({ original, runs }: Since, fork: ControlState): EntryOf<"original"> {
  const has = new Set(fork.rejections.map(({ tool, inputDigest }) => `${tool} ${inputDigest}`));
  const rejections = runs
    .filter((run) => areKin(run, fork))
    .flatMap((run) =>
      rejectionsOf(run)
        .filter(({ tool, inputDigest }) => !has.has(`${tool} ${inputDigest}`))
        .map(({ tool, inputDigest, answer: { by, reason }, messages, forOperators, needs }) => ({
          ...{ tool, by, reason, forOperators, needs },
          ...(messages === run.messages.count && { inputDigest }),
        })),
    );
  return { kind: "original", ...original, rejections };
}
