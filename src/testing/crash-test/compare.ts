// How a trial differs from the undisturbed run, and what to do about it.

import { canonical } from "../../journal/canonical.ts";
import type { Run } from "../../runtime/queries/run-view.ts";
import { counted } from "../../util/words.ts";
import { type CrashProblem, shown, type TrialKind } from "./report.ts";
import type { Outcome } from "./trial.ts";

const ADVICE = {
  lost: "Look for a reconcile that reports a call which never happened.",
  unexpected: "Look for a call that was repeated with other values, or leave times and random ids out of effects.",
};

const ON_REPEAT: Readonly<Record<TrialKind, string>> = {
  crash:
    'Look for a tool marked "idempotent" or "read" that does not honour idempotencyKey, or a reconcile that misses what happened.',
  repeat:
    "The second call was not known as the same write. Give the tool a key that names what it does, such as the order's id, and leave out what its schema makes up.",
  restore:
    'Look for a reconcile that misses what happened, a write whose key or input differs when it is planned again, or a tool marked "read" that writes.',
};

export function differences(baseline: Outcome, trial: Outcome, under: TrialKind): CrashProblem[] {
  const [expected, actual] = [baseline, trial].map(({ effects }) => Map.groupBy(effects, canonical));
  return [...new Map([...(expected ?? []), ...(actual ?? [])])].flatMap(([text, [effect = null]]) => {
    const [want, got] = [expected?.get(text)?.length ?? 0, actual?.get(text)?.length ?? 0];
    if (got === want) return [];
    const kind = got < want ? "lost" : want > 0 ? "repeated" : "unexpected";
    const advice = kind === "repeated" ? ON_REPEAT[under] : ADVICE[kind];
    return { kind, effect, message: `${shown(effect)} happened ${counted(got, "time")}, not ${want}. ${advice}` };
  });
}

export function whyStopped(run: Run, baseline: Run): CrashProblem {
  const kind = run.reason?.code === "REPLAY_DIVERGED" ? "impure" : "stopped";
  return { kind, message: `The run should be ${baseline.status}, and is ${statusInWords(run)}` };
}

export function statusInWords({ status, reason }: Run): string {
  return reason ? `${status} (${reason.code}). ${reason.message}` : `${status}.`;
}
