// An Intent claims its write's identity in the store, and the entry that settles the attempt gives the claim up.

import type { Entry } from "../../journal/entry.ts";
import type { Once } from "../../journal/terms.ts";
import { listedApprovers } from "./approvers.ts";
import type { Call, CallAddress, Intent } from "./call.ts";
import { identityOf, wholeTenant } from "./identity.ts";
import type { ControlState, RunState } from "./run.ts";
import { callAt } from "./run.ts";
import type { WriteChange } from "./write-record.ts";

/** What decides a write's identity. An Intent holds all of it, so a claim is settled under the name that it was made in. */
export type Claimed = Pick<Intent, "tool" | "input" | "key" | "once">;

export function defaultOnce(keyed: boolean): Once {
  return keyed ? "tenant" : "run";
}

/** The id of the run's top run, or of the first run that that is a fork of. It names the family. */
export function familyOf({ id, started: { parent, fork } }: ControlState): string {
  return parent?.top ?? parent?.id ?? fork?.family ?? id;
}

/** It is an independent child, or works for one. For unkeyed writes and for rejections, those are a family of their own. */
export function worksApart({ started }: ControlState): boolean {
  return started.parent?.family !== undefined;
}

/** They share their unkeyed writes and their rejections. */
export function areKin(one: ControlState, other: ControlState): boolean {
  return one.started.parent?.family === other.started.parent?.family;
}

/**
 * Names a write in the store. A tool with `once: false` has identities too, within its own run. They stop nothing, and
 * only count its calls, so that each gets an idempotency key of its own.
 */
export function placeOf(
  secret: string,
  run: ControlState,
  call: CallAddress,
  claimed: Claimed,
): Pick<WriteChange, "identity" | "call" | "erasedWith"> {
  const { tool, input, key, once = defaultOnce(key !== undefined) } = claimed;
  const within = once === "tenant" ? null : once === "run" ? familyOf(run) : run.id;
  const own = once === "run" && key === undefined ? run.started.parent?.family : undefined;
  // No run's id has a newline.
  const scope = { tenant: run.started.tenant ?? null, within: own === undefined ? within : `${within}\n${own}` };
  const identity = identityOf(secret, scope, { tool, input, key: once === "never" ? undefined : key });
  return { identity, call: `${call.turn}-${call.index}`, erasedWith: within };
}

/** For a tenant's write that happens once in the tenant: the identity that it has in a run with none. */
export function untenantedIdentity(secret: string, run: ControlState, claimed: Claimed): string | undefined {
  const { key, once = defaultOnce(key !== undefined) } = claimed;
  return run.started.tenant !== undefined && once === "tenant" ? identityOf(secret, wholeTenant(), claimed) : undefined;
}

/** What an entry does to the record of a write. It is given the run before the entry is applied. */
export function settlementOf(secret: string, run: RunState, entry: Entry): WriteChange | undefined {
  const call = settledBy(run, entry);
  const intent = call?.attempt.intent;
  if (!call || !intent || intent.effect === "read" || intent.child) return undefined;
  const place = placeOf(secret, run, call, intent);
  if (entry.kind === "absent" || entry.kind === "unsent") return { kind: "release", ...place };
  if (entry.kind === "observed" && entry.error !== undefined) return { kind: "refused", ...place };
  return writeMade(secret, run, call, intent, place);
}

export function writeMade(
  secret: string,
  run: ControlState,
  call: Call,
  intent: Intent,
  place: ReturnType<typeof placeOf> = placeOf(secret, run, call, intent),
): Extract<WriteChange, { kind: "written" }> {
  const written = { kind: "written", ...place, family: familyOf(run) } as const;
  const { tool, key, approval } = intent;
  if (key === undefined && approval === undefined) return written;
  const keyIdentity = key === undefined ? null : identityOf(secret, wholeTenant(), { tool, key });
  const approvedBy = approval === undefined ? null : listedApprovers(call);
  return { ...written, listed: { tool, keyIdentity, approvedBy } };
}

function settledBy(run: RunState, entry: Entry): Call | undefined {
  if (entry.kind === "lateWrite") {
    const late = callAt(run, entry);
    // A call that is idle is settled by the result that follows.
    return late?.attempt.kind === "idle" ? undefined : late;
  }
  if (entry.kind !== "observed" && entry.kind !== "absent" && entry.kind !== "unsent") return undefined;
  const call = run.turn?.calls[entry.call];
  const attempt = call?.attempt;
  // A bad result was recorded as a write when it came, and an unsent retry leaves the attempt before it in doubt.
  if (attempt?.kind === "badResult") return undefined;
  return entry.kind === "unsent" && attempt?.kind === "sent" && attempt.afterUnknown ? undefined : call;
}
