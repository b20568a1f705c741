import type { Entry } from "../../src/index.ts";
import { FAULTS, THEMED_FAULTS } from "./faults.ts";
import type { Fact } from "./history.ts";

/** What a few hundred seeds must reach. A simulator that no longer gets somewhere proves nothing about it. */
export const REQUIRED = {
  faults: [
    ...Object.keys(FAULTS),
    ...THEMED_FAULTS,
    ...["stages changed", "jobs meet a restore", "forks meet a restore"],
    ...[
      "clock skew",
      "rival worker",
      "worker killed",
      "functions take over",
      "run kills its workers",
      "run kills whoever loads it",
      "deploy",
      "rollback",
    ],
    ...["commit altered", "commit torn", "commit lost", "commit doubled", "key altered"],
    ...["commit in a newer format", "commit with a new entry kind"],
    ...["message", "cancel", "base moved", "facts changed", "start redelivered", "explicit resume"],
    ...["resume interrupted", "two people answer", "operator answers too early"],
    ...["schedule repeated", "schedule replaced", "schedule removed"],
    ...["job fails", "failed job succeeds after all", "webhook lost", "webhook late", "webhook repeated"],
    ...["fan-out meets cancel", "fan-out is extended for a child"],
    ...["fork of a live run", "fork of an ended run", "fork of a fork", "original deleted", "original pruned"],
    "original replaced",
    ...["model changed", "tenant's run meets THROTTLED"],
    ...["restore loses writes", "restore loses no write", "lost request answered"],
    ...["interrupt", "run deleted", "worker without onPending", "model repeats a write", "model reorders writes"],
  ],
  decisions: [
    ...["MIGRATE_STATE", "REVALIDATE_BASE", "REAUTHORIZE", "MIGRATE_INTENT"].map((row) => `decision ${row}`),
    ...["REPLAN_FROM_EVIDENCE", "RESUME_PENDING_INTENT", "refused MIGRATION_FAILED"].map((row) => `decision ${row}`),
    ...["quarantined JOURNAL_DAMAGED", "quarantined FORMAT_UNKNOWN", "handoff", "migrated", "recheck", "replay"],
    ...["intent read", "intent idempotent", "intent write", "intent child", "unknown", "unsent", "uncertain"],
    ...["tool", "child", "ledger", "operator", "late"].map((source) => `observed from ${source}`),
    ...["observed RESULT_MALFORMED", "observed RESULT_TOO_LARGE", "absent by ledger", "absent by operator"],
    ...["asked", "asked again", "approved", "rejected", "ignored", "extended", "summary", "woke"],
    ...["DENIED", "REJECTED", "SKIPPED", "DROPPED", "KEY_CONFLICT"].map((code) => `refused ${code}`),
    ...["BUDGET_EXHAUSTED", "RECOVERY_LOOP", "FACTS_UNAVAILABLE"].map((code) => `blocked ${code}`),
    ...["unanswered ANSWER_LOST", "unanswered MODEL_UNAVAILABLE", "unanswered CONTEXT_OVERFLOW"],
    ...["receive continue", "receive suspend", "receive complete", "reduce suspend"],
    ...["rests waiting", "rests suspended", "rests uncertain", "rests blocked"],
    ...["run completed", "run failed", "run cancelled", "child completed", "child cancelled"],
    ...["repeat", "unsettled", "rejected", "message", "forked"].map((concern) => `asked about ${concern}`),
    ...["refused REPEATED", "duplicate", "intent for a repeat", "delayed for a holder", "child wrote and failed"],
    ...["held for message", "held for evidence", "paused", "approval lapsed", "refusal put to the ledger"],
    ...["lateWrite", "acknowledged", "answer refused while awaited", "too old to retry", "blocked NO_PROGRESS"],
    ...["blocked QUOTA_EXCEEDED", "blocked CONFIGURE_FAILED", "delayed by a throttle"],
    ...["deferred by tool", "deferred by ledger", "observed from completion", "retry later"],
    ...["asked about restored", "delayed after a restore", "confirmed"],
    ...[
      "blocked REPLAY_DIVERGED",
      "blocked STAGE_FAILED",
      "blocked MODEL_UNAVAILABLE",
      "refused TOOL_FAILED",
      "refused INVALID_CALL",
    ],
    ...["blocked REPLY_INCOMPLETE", "unanswered REPLY_INCOMPLETE"],
    ...[
      "snapshot",
      "wake skips commits",
      "patch",
      "shared text",
      "large result recalled",
      "damage found only by verify",
    ],
    ...["restated", "decision on the budget", "request kept from older code", "decision refused MIGRATION_MISSING"],
  ],
};

export type Tally = Record<keyof typeof REQUIRED, Record<string, number>>;

export function unreached(tally: Tally) {
  return (["faults", "decisions"] as const).flatMap((part) => REQUIRED[part].filter((path) => !tally[part][path]));
}

/** The decisions that a history shows the runtime to have made, once for each time. */
export function* decisionsIn(history: readonly Fact[]) {
  const readable = new Set<string>();
  for (const fact of history) {
    if (fact.kind === "commit") yield* encodingsOf(fact);
    if (fact.kind === "rest") readable[fact.view.reason?.code === "JOURNAL_DAMAGED" ? "delete" : "add"](fact.run);
    if (fact.kind === "verified" && fact.code === "JOURNAL_DAMAGED" && readable.has(fact.run))
      yield "damage found only by verify";
    if (fact.kind === "commit") for (const entry of fact.commit.entries) yield* decisionsOf(entry);
    if (fact.kind === "rest") yield `rests ${fact.view.status}`;
    if (fact.kind === "rest" && !fact.view.revision) yield `quarantined ${fact.view.reason?.code}`;
    if (fact.kind === "final") yield `${fact.view.parent ? "child" : "run"} ${fact.view.status}`;
  }
}

function encodingsOf({ text, commit, snapshot }: Extract<Fact, { kind: "commit" }>) {
  const recalled = commit.entries.some((entry) => entry.kind === "duplicate" && JSON.stringify(entry).includes("memo"));
  return [
    ...when(commit.snapshot, "snapshot"),
    ...when(snapshot?.keepFrom && snapshot.keepFrom < commit.seq, "wake skips commits"),
    ...when(text.includes('"patch":'), "patch"),
    ...when(text.includes('"tools":"'), "shared text"),
    ...when(recalled, "large result recalled"),
  ];
}

function decisionsOf(entry: Entry): readonly string[] {
  switch (entry.kind) {
    case "decision":
      return entry.refused
        ? [`decision refused ${entry.refused.code}`]
        : [
            ...entry.required.map((row) => `decision ${row}`),
            ...when(entry.budget, "decision on the budget"),
            ...when(entry.newer, "request kept from older code"),
          ];
    case "blocked":
    case "unanswered":
      return [`${entry.kind} ${entry.reason.code}`];
    case "refused":
      return [`refused ${entry.code}`];
    case "held":
      return [`held for ${entry.cause}`];
    case "delayed":
      if (entry.throttled) return ["delayed by a throttle"];
      return [entry.identity ? "delayed for a holder" : "delayed after a restore"];
    case "unknown":
      return ["unknown", ...when(entry.refusal, "refusal put to the ledger")];
    case "uncertain":
      return [
        "uncertain",
        ...when(entry.again, "answer refused while awaited"),
        ...when(entry.reason.includes("idempotentMs"), "too old to retry"),
      ];
    case "observed":
      if (entry.writes) return ["child wrote and failed"];
      return [`observed ${entry.failure?.code ?? `from ${entry.source ?? (entry.childUsage ? "child" : "tool")}`}`];
    case "deferred":
      return [`deferred by ${entry.source ?? "tool"}`];
    case "unsent":
      return [entry.retryAt === undefined ? "unsent" : "retry later"];
    case "absent":
      return [`absent by ${entry.source}`];
    case "asked":
      return [
        entry.again ? "asked again" : "asked",
        ...when(entry.again?.includes("lapsed"), "approval lapsed"),
        ...(entry.concerns ?? []).map(({ kind }) => `asked about ${kind}`),
      ];
    case "answered":
      return [entry.approved ? "approved" : "rejected"];
    case "intent":
      return [`intent ${entry.child ? "child" : entry.effect}`, ...when(entry.repeat, "intent for a repeat")];
    case "reservation":
      return entry.replay ? ["replay"] : [];
    case "transition":
      return [`${entry.stage} ${entry.next}`];
    default:
      return [entry.kind];
  }
}

function when(condition: unknown, path: string) {
  return condition ? [path] : [];
}
