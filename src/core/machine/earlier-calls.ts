// What a run's family has already done, under the names that today's code gives it.

import { canonical } from "../../journal/canonical.ts";
import type { EntryOf } from "../../journal/entry.ts";
import type { Limits } from "../../journal/terms.ts";
import type { Json } from "../../util/json.ts";
import type { Call } from "../state/call.ts";
import { areKin } from "../state/claim.ts";
import { ONCE_FALSE } from "../state/concerns.ts";
import type { FamilyWrites, PastCall } from "../state/past.ts";
import { briefOf, closedPastOf, openPastOf } from "../state/past.ts";
import type { ControlState, RunState } from "../state/run.ts";
import { inTodaysShape } from "../upgrade/migration.ts";
import type { Steps } from "./action.ts";
import { act } from "./action.ts";
import { refusal } from "./barrier.ts";
import type { ProgramTool } from "./program.ts";

/** A call that succeeded. `input` is in the shape of today's version of its tool, where a migration can give it that. */
export type Made = { readonly runId: string; readonly call: PastCall; readonly input: Json };

type Found = { made?: Made; toldInTurn?: number };

/** `sorted` is how many calls of the run's own past have been looked at. */
type ToolIndex = { readonly names: Map<string, Found>; sorted: number };

/** A call's input in today's shape, and the names that it goes by. */
type Named = { readonly tool: ProgramTool; readonly input: Json; readonly names: readonly string[] };

/** Code does not change within a process, so a call that stays in memory between two wakes is named once. */
const named = new WeakMap<PastCall, Named>();

const KEYED = "key ";

export function nameOf(key: string | undefined, input: Json): string {
  return key === undefined ? `input ${canonical(input)}` : KEYED + key;
}

/**
 * The store knows a write only by the identity that it had when it was made. This reads the family's past, so it also knows
 * one whose `key` or shape a deploy has changed since. It runs users' functions, so it is used only inside a stage.
 */
export class EarlierCalls {
  private readonly run: RunState;
  private readonly relatives: readonly RunState[];
  private readonly tools = new Map<string, ToolIndex>();

  constructor(run: RunState, relatives: readonly RunState[]) {
    this.run = run;
    this.relatives = relatives;
  }

  /** The latest such write, and the turn in which this run's model was first told that it is a repeat. */
  find(toolName: string, tool: ProgramTool, name: string): Readonly<Found> {
    const { run } = this;
    const index = this.tools.get(toolName) ?? this.indexOfRelatives(toolName, tool);
    const past = closedPastOf(run);
    for (; index.sorted < past.length; index.sorted++) {
      const call = past[index.sorted] as PastCall;
      if (call.tool === toolName) this.sort(index.names, tool, run.id, call);
    }
    const names = new Map([[name, { ...index.names.get(name) }]]);
    for (const call of openPastOf(run, toolName)) this.sort(names, tool, run.id, call);
    return names.get(name) as Found;
  }

  /** A run that made this write under another key, or under none. The store's record of today's key does not name it. */
  formerWriter(family: FamilyWrites, toolName: string, tool: ProgramTool, key: string): string | undefined {
    const name = nameOf(key, null);
    const isIt = (call: PastCall): boolean =>
      call.tool === toolName && call.intent?.key !== key && this.named(tool, call).names.includes(name);
    return [...family.values()].find(({ calls }) => calls.some(isIt))?.runId;
  }

  private named(tool: ProgramTool, call: PastCall): Named {
    let known = named.get(call);
    if (known?.tool !== tool) {
      known = namesOf(this.run.limits, tool, call);
      named.set(call, known);
    }
    return known;
  }

  private indexOfRelatives(toolName: string, tool: ProgramTool): ToolIndex {
    const index = { names: new Map(), sorted: 0 };
    // A keyed read is reused only within its own run.
    for (const other of tool.contract.effect === "read" ? [] : this.relatives) {
      for (const call of closedPastOf(other).concat(openPastOf(other, toolName)))
        if (call.tool === toolName) this.sort(index.names, tool, other.id, call, !areKin(this.run, other));
    }
    this.tools.set(toolName, index);
    return index;
  }

  private sort(index: Map<string, Found>, tool: ProgramTool, runId: string, call: PastCall, keyedOnly = false): void {
    if (!call.result && !(call.repeated && runId === this.run.id)) return;
    const { input, names } = this.named(tool, call);
    for (const name of names) {
      if (keyedOnly && !name.startsWith(KEYED)) continue;
      const found = index.get(name) ?? {};
      if (call.result) found.made = { runId, call, input };
      else found.toldInTurn ??= call.turn;
      index.set(name, found);
    }
  }
}

function namesOf(limits: Limits, tool: ProgramTool, call: PastCall): Named {
  const { sent: rawInput = call.input } = call;
  const shaped = inTodaysShape(limits, tool, { ...call, rawInput });
  const input = shaped ?? call.input;
  const stored = call.intent?.key;
  const names = stored === undefined ? [] : [nameOf(stored, input)];
  try {
    if (!tool.key || shaped !== undefined) names.push(nameOf(tool.key?.(input), input));
  } catch {
    // Input from before the key's field existed has no key.
  }
  return { tool, input, names: [...new Set(names)] };
}

const SHOWN_RESULT_CHARS = 2_000;

/** A call that the family has made before. Under a `key` it gets that result. Otherwise it is refused, and shown it. */
export type Again = { readonly kind: "again"; readonly made: Made; readonly key: string | undefined };

export function* answerAgain(
  run: ControlState,
  call: Call,
  { made, key }: Again,
): Steps<EntryOf<"refused" | "duplicate">> {
  const { runId, call: first } = made;
  const kept = first.result;
  const result = kept && "seq" in kept ? yield* act({ do: "recall", runId, place: kept }) : kept;
  if (result && key !== undefined) {
    const of = runId === run.id && !first.by && { of: { turn: first.turn, call: first.index } };
    return { kind: "duplicate", call: call.index, key, ...of, result };
  }
  const done = `Not run: this exact call was already carried out, and gave ${briefOf(result ?? kept, SHOWN_RESULT_CHARS)}.`;
  const advice = runId === run.id && !first.by ? ` ${ONCE_FALSE}` : "";
  const next = ` A person must approve doing it again: call it once more only if that is really meant.${advice}`;
  return refusal(call, "REPEATED", key === undefined ? done + next : done);
}
