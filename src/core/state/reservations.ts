// An Intent or a model request reserves its amount in each quota. A later entry corrects that, or gives it back.

import type { Entry } from "../../journal/entry.ts";
import { endsModelCall } from "../../journal/entry.ts";
import { roundUsd } from "./budget.ts";
import type { Call } from "./call.ts";
import type { CounterChange } from "./counter.ts";
import type { ControlState } from "./run.ts";
import { callAt } from "./run.ts";

const NO_CHANGES: readonly CounterChange[] = [];

/** What an entry does to the quotas that an earlier one drew on. It is given the run before the entry is applied. */
export function correctionsOf(run: ControlState, entry: Entry): readonly CounterChange[] {
  if (endsModelCall(entry)) {
    const request = run.modelCall;
    if (!request?.quotas) return NO_CHANGES;
    return request.quotas.map(({ counter, unit }) => add(counter, roundUsd((entry[unit] ?? 0) - (request[unit] ?? 0))));
  }
  const settles = entry.kind === "observed" || entry.kind === "absent" || entry.kind === "unsent";
  const call = settles ? run.turn?.calls[entry.call] : entry.kind === "lateWrite" ? callAt(run, entry) : undefined;
  if (!call?.reserved || keepsReservation(call)) return NO_CHANGES;
  const sign = signOf(call, entry);
  return sign === 0 ? NO_CHANGES : call.reserved.map(({ counter, amount }) => add(counter, sign * amount));
}

/** A read costs what it costs, whatever comes of it. */
export function keepsReservation({ effect, attempt }: Call): boolean {
  return effect === "read" && attempt.intent !== null && !attempt.intent.child;
}

/** -1 if the call turns out not to have happened, and 1 if it has after all, once its amount had been given back. */
function signOf({ attempt }: Call, entry: Entry): number {
  if (entry.kind === "absent") return -1;
  // A retry that never left leaves the attempt before it in doubt.
  if (entry.kind === "unsent") return attempt.kind === "sent" && attempt.afterUnknown ? 0 : -1;
  // For a call that is idle, the result that follows counts it.
  if (entry.kind !== "observed") return attempt.kind === "idle" ? 0 : 1;
  if (entry.error !== undefined) return entry.writes || attempt.kind === "idle" ? 0 : -1;
  return attempt.kind === "idle" ? 1 : 0;
}

function add(counter: string, amount: number): CounterChange {
  return { kind: "add", counter, amount };
}
