// What the run that a fork parted from has done since, with its sub-agents.

import { isUnsettled } from "../../core/state/call.ts";
import { areKin, familyOf } from "../../core/state/claim.ts";
import { pastOf } from "../../core/state/past.ts";
import { kindOf, rejectionsOf, type Told, toldOf } from "../../core/state/rejections.ts";
import { type ControlState, type Original, openCalls, type Rejection, type RunState } from "../../core/state/run.ts";
import type { EntryOf } from "../../journal/entry.ts";
import { findRow, listRows } from "../io/load-row.ts";
import { familyLabel, type Row } from "../io/row.ts";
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
  const standing = (run: ControlState, { messages, inputDigest }: Rejection): string =>
    messages === run.messages.count ? inputDigest : "";
  const nameOf = (run: ControlState, each: Rejection): string => `${kindOf(each)} ${standing(run, each)}`;
  // Forks hold copies of each other's rejections, which would double with each fork.
  const has = new Set(fork.rejections.map((each) => nameOf(fork, each)));
  const rejections: Told[] = [];
  for (const run of runs.filter((each) => areKin(each, fork))) {
    for (const each of rejectionsOf(run)) {
      if (has.has(nameOf(run, each))) continue;
      has.add(nameOf(run, each));
      const inputDigest = standing(run, each);
      rejections.push({ ...toldOf(each), ...(inputDigest && { inputDigest }) });
    }
  }
  return { kind: "original", ...original, rejections };
}

export async function forksOf(store: StoreClient, family: string): Promise<Row[]> {
  const forks: Row[] = [];
  for await (const row of listRows(store, { labels: familyLabel(family) }))
    if (row.tenant === store.tenant) forks.push(row);
  return forks;
}

/** The first run and its forks. Empty if it has none. */
export async function topRunsOf(store: StoreClient, family: string): Promise<Row[]> {
  const forks = await forksOf(store, family);
  const first = forks.length > 0 && (await findRow(store, family));
  return first ? [first, ...forks] : forks;
}

/** The rest of an original's family, if it has ended. A live one has been told of their rejections. */
export async function runsBeside(store: StoreClient, original: RunState): Promise<RunState[]> {
  const runs: RunState[] = [];
  for (const { id } of original.ending ? await topRunsOf(store, familyOf(original)) : []) {
    const other = id === original.id ? undefined : await latestOf(store, id);
    if (other) runs.push(...(await since(store, other, Infinity)).runs);
  }
  return runs;
}
