// A throttle is a counter of permits. An Intent takes one, and it lapses by itself, so a dead worker leaks none.
import type { Call, Intent } from "../state/call.ts";
import type { CounterChange } from "../state/counter.ts";
import { callId } from "../state/run.ts";
import type { Session } from "./session.ts";

const MINUTE_MS = 60_000;

/** One bound of a tool's throttle. A permit counts until `keepMs` after its attempt has ended. */
export type Bound = { readonly counter: string; readonly max: number; readonly keepMs: number };

const NO_BOUNDS: readonly Bound[] = [];

export function boundsOn({ run, program }: Session, { tool }: Call): readonly Bound[] {
  const throttle = program.tools.get(tool)?.throttle;
  if (!throttle) return NO_BOUNDS;
  const scope = throttle.per === "tenant" ? [run.started.tenant ?? null] : [];
  return (["concurrent", "perMinute"] as const).flatMap((kind) => {
    const max = throttle[kind];
    const counter = JSON.stringify(["throttle", scope, tool, kind]);
    return max === undefined ? [] : { counter, max, keepMs: kind === "perMinute" ? MINUTE_MS : 0 };
  });
}

/** Until it is given back, a permit lasts for as long as its attempt could still land. */
export function takePermits(session: Session, call: Call, { deadline }: Intent): CounterChange[] {
  const { run } = session;
  const permit = `${callId(run, call)}-${call.attempts + 1}`;
  const end = deadline + run.limits.settleMs;
  return boundsOn(session, call).map(({ counter, max, keepMs }) => ({
    kind: "permit",
    counter,
    permit,
    max,
    until: end + keepMs,
  }));
}

/** Nobody knows at which moment of an attempt the receiver saw it, so its minute is counted from the attempt's end. */
export function returnPermits(session: Session, call: Call, sent: boolean): void {
  const permit = `${callId(session.run, call)}-${call.attempts}`;
  for (const { counter, keepMs } of boundsOn(session, call)) {
    const until = sent && keepMs > 0 ? session.now + session.lagMs + keepMs : 0;
    session.counters = [...session.counters, { kind: "permit", counter, permit, until }];
  }
}
