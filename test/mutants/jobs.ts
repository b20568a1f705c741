// Bugs in deferred calls and RetryLater. Only the seeds that tell the story of long jobs can meet them.
import type { Mutant } from "./mutant.ts";

export const JOB_MUTANTS: readonly Mutant[] = [
  {
    name: "deferred: treat a write that timed out or was cancelled as not sent",
    rules: ["P1"],
    edits: [
      [
        "core/state/call-transitions.ts",
        'if (effect === "read") return toIdle(from, entry);',
        "if (effect) return toIdle(from, entry);",
      ],
    ],
  },
  {
    name: "deferred: believe a no while the result could still come",
    rules: ["P1"],
    seed: 129,
    edits: [["core/state/call-transitions.ts", "deadline: Math.max(until, earlier)", "deadline: intent.deadline"]],
  },
  {
    name: "deferred: give up the claim",
    rules: ["P1"],
    edits: [
      [
        "core/state/claim.ts",
        '  if (entry.kind === "absent" || entry.kind === "unsent")',
        '  if (entry.kind === "absent" || entry.kind === "unsent" || entry.kind === "deferred")',
      ],
      [
        "core/state/claim.ts",
        '  if (entry.kind === "lateWrite") {',
        '  if (entry.kind === "deferred") return run.turn?.calls[entry.call];\n  if (entry.kind === "lateWrite") {',
      ],
    ],
  },
  {
    name: "deferred: drop a success that comes after a failure",
    rules: ["P1"],
    edits: [["core/state/completion.ts", "outcomeOf(call)?.ok === false", "false"]],
  },
  {
    name: "deferred: forget a failed job when its turn closes",
    rules: ["P1"],
    edits: [["core/state/fold-turns.ts", "if (call.deferred && !outcome?.ok) return true;", ""]],
  },
  {
    name: "deferred: keep no record of a success that comes after the end",
    seed: 38,
    rules: ["P1"],
    edits: [
      [
        "runtime/io/write-after-end.ts",
        "if (await isOnRecord(store, write)) return true;",
        "if (!movedTo) return true;",
      ],
    ],
  },
  {
    name: "deferred: fail a second job on word of the first",
    rules: ["P1"],
    seed: 239,
    edits: [["core/state/completion.ts", "mayBeOfEarlierJob(run, call, hasLedger))", "false)"]],
  },
  {
    name: "deferred: store a webhook's result unchecked",
    rules: ["Results"],
    edits: [["core/machine/inbox.ts", "yield* takeCompletion(session, item)", "session.record(entry)"]],
  },
  {
    name: "deferred: never time out",
    rules: ["Progress"],
    seed: 88,
    edits: [
      [
        "core/state/parked.ts",
        "soonest = { reason: reasonFor(run, call, wakeAt), wakeAt }",
        "soonest = { reason: reasonFor(run, call, wakeAt), wakeAt: isDeferred(call) ? 2 * wakeAt : wakeAt }",
      ],
    ],
  },
  {
    name: "RetryLater: go again at once",
    rules: ["Retries"],
    edits: [["core/state/fold-calls.ts", "call.retryAt = entry.retryAt;", ""]],
  },
  {
    name: "RetryLater: go again for ever",
    rules: ["Retries"],
    seed: 487,
    edits: [["core/machine/calls.ts", " || retriesLater > session.run.limits.retriesLater", ""]],
  },
  {
    name: "deferred: send again a job that a restore has lost, while it is under way",
    rules: ["P1"],
    seed: 1429,
    edits: [
      ["core/machine/dispatch.ts", 'answer !== "absent" ||', '(answer !== "absent" && !("timeoutMs" in answer)) ||'],
      ["core/machine/dispatch.ts", "!awaited) return answer;", '!awaited) return "absent";'],
    ],
  },
];
