// What entries add to the store's record of usage. A child counts its own, so what it reports to its parent is left out.

import type { Entry, EntryOf } from "../../journal/entry.ts";
import { endsModelCall } from "../../journal/entry.ts";
import { DAY_MS } from "../../util/time.ts";
import type { ControlState } from "./run.ts";
import { isCopying } from "./run.ts";

/** `nanoUsd` is in billionths of a dollar, so sums are exact. `priced` counts the entries whose cost is known. */
export const FIGURES = ["runs", "modelCalls", "toolCalls", "tokens", "nanoUsd", "priced"] as const;
export type Spent = { readonly [Figure in (typeof FIGURES)[number]]: number };

/** `day` counts UTC days from the Unix epoch. */
export type Spending = Spent & { readonly day: number; readonly agent: string; readonly model: string };

/** A call is counted when it ends, on the day that it began. `run` is as it was before the entry. */
export function spendingOf(run: ControlState, entry: Entry): Spending | undefined {
  const { started, modelCall, revision } = run;
  if (isCopying(run)) return undefined;
  if (entry.kind === "intent") return { ...nothing(started, entry.now, revision.model), toolCalls: 1 };
  if (!modelCall || !endsModelCall(entry)) return;
  const { tokens, usd = 0 } = entry;
  const cost = usd > 0 && { nanoUsd: Math.round(usd * 1e9), priced: 1 };
  return { ...nothing(started, modelCall.now, modelCall.model ?? revision.model), modelCalls: 1, tokens, ...cost };
}

export function spendingOfStart(started: EntryOf<"started">): Spending {
  return { ...nothing(started, started.fork?.now ?? started.now, started.revision.model), runs: 1 };
}

function nothing({ agent, priced }: EntryOf<"started">, at: number, model: string): Spending {
  return {
    day: Math.floor(at / DAY_MS),
    agent,
    // A store keeps it in a key, and a model's id may be any text.
    model: model.slice(0, 256).replaceAll("\0", "").toWellFormed(),
    runs: 0,
    modelCalls: 0,
    toolCalls: 0,
    tokens: 0,
    nanoUsd: 0,
    priced: priced ? 1 : 0,
  };
}
