// Bugs in one call's attempts, the journal, decisions and charges.
import type { Mutant } from "./mutant.ts";

export const MACHINE_MUTANTS: readonly Mutant[] = [
  {
    name: "result waits for a commit while the user's reducer runs",
    rules: ["Results"],
    edits: [
      [
        "core/machine/session.ts",
        'program.ownStages.has("reduce") || program.ownStages.has("observe") || options.hasBase',
        "false",
      ],
    ],
  },
  {
    name: "result goes to the model past the inbox",
    rules: ["Results"],
    seed: 20,
    edits: [["core/machine/model-call.ts", "holdsResults || counters.length > 0", "counters.length > 0"]],
  },
  {
    name: "dispatch before the Intent is acknowledged",
    rules: ["P2"],
    edits: [
      [
        "core/machine/dispatch.ts",
        'if (yield* act({ do: "commit", tail: intents, claim: write?.claim, counters })) return intents;',
        "for (const intent of intents) session.record(intent); return intents;",
      ],
    ],
  },
  {
    name: "take a broken reply for an answer",
    rules: ["Answers"],
    edits: [["core/machine/transition.ts", "turn.calls.length === 0 ?", "false ?"]],
  },
  {
    name: "retry an uncertain write",
    rules: ["P1"],
    edits: [
      ["core/machine/settle.ts", 'call.effect === "write" ? "" : (whyNoRetry', "(whyNoRetry"],
      ["core/state/call-transitions.ts", '!(afterUnknown && effect === "write")', "true"],
    ],
  },
  {
    name: "believe a ledger's no while the request can still land",
    rules: ["P1"],
    edits: [["core/machine/settle.ts", "askedAt < landsUntil", "false"]],
  },
  {
    name: "believe an operator's no while the request can still land",
    rules: ["P1"],
    edits: [["runtime/commands/answers.ts", "if (now >= settlesAt) return;", "return;"]],
  },
  {
    name: "give each attempt a new idempotency key",
    rules: ["P1", "P2"],
    edits: [["runtime/driver/tool-call.ts", "Key: intent.idempotencyKey", "Key: intent.idempotencyKey + attempt"]],
  },
  {
    name: "block on a read's unusable result",
    rules: ["Progress"],
    seed: 93,
    edits: [["runtime/driver/results.ts", 'call.effect === "read"', "false"]],
  },
  {
    name: "take a refusal to settle the attempt before it",
    rules: ["P1"],
    seed: 98,
    edits: [["core/state/call-transitions.ts", "since, afterUnknown }", "since, afterUnknown: false }"]],
  },
  {
    name: "know a keyed write by its input",
    rules: ["P1"],
    edits: [
      ["core/state/identity.ts", "const what = key === undefined", "const what = true"],
      ["core/machine/earlier-calls.ts", "return key === undefined", "return true"],
    ],
  },
  {
    name: "pass old input to a new version of a tool",
    rules: ["P1"],
    edits: [["core/upgrade/call-fates.ts", "before.digest === tool.contract.digest", "true"]],
  },
  {
    name: "leave finished writes out of a compacted history",
    rules: ["P1"],
    edits: [["model/finished-writes.ts", "exchange < upTo", "false"]],
  },
  {
    name: "reuse an approval under a new policy",
    rules: ["P2"],
    edits: [
      ["core/state/fold.ts", 'required.includes("REAUTHORIZE")', "required.includes(null)"],
      ["core/machine/approval.ts", "run.revision.policy", "null"],
    ],
  },
  {
    name: "honour an expired approval",
    rules: ["P2"],
    edits: [["core/machine/approval.ts", "now >= expiresAt", 'approval.kind !== "approved" && now >= expiresAt']],
  },
  {
    name: "dispatch after the deadline",
    rules: ["P2"],
    edits: [["runtime/driver/tool-call.ts", "now >= intent.deadline", "false"]],
  },
  {
    name: "commit an Intent past an unread cancel",
    rules: ["P2", "P4"],
    seed: 104,
    edits: [["stores/embedded/rules.ts", "append.guarded &&", "false &&"]],
  },
  {
    name: "run another model's plan",
    rules: ["P3"],
    edits: [["core/upgrade/call-fates.ts", 'required.includes("REPLAN_FROM_EVIDENCE")', "false"]],
  },
  {
    name: "write without reading the base again",
    rules: ["P3"],
    seed: 152,
    edits: [["core/upgrade/apply-decision.ts", "base === session.run.base", "true"]],
  },
  {
    name: "store hidden reasoning",
    rules: ["P3"],
    edits: [["model/stream.ts", 'if (type === "reasoning") this', 'if (type === "never") this']],
  },
  {
    name: "append without checking the epoch",
    rules: ["P4"],
    edits: [["stores/embedded/rules.ts", "holds(run, append) && ", ""]],
  },
  {
    name: "miss a lost or altered last commit",
    rules: ["P4"],
    edits: [
      [
        "core/state/chain-reader.ts",
        "finish(head: Head): RunState {",
        "finish(head: Head): RunState { head = this.head;",
      ],
    ],
  },
  {
    name: "act on only the first change that is found",
    rules: ["P5"],
    edits: [["core/upgrade/decide.ts", "required.length > 0 ? required : [decision]", "[decision]"]],
  },
  {
    name: "refuse a migration without storing the decision",
    rules: ["P5"],
    edits: [["core/upgrade/apply-decision.ts", "refuse(session, decided, thrown.reason)", "{}"]],
  },
  {
    name: "replay without paying",
    rules: ["P6"],
    edits: [["core/upgrade/replay.ts", '"reservation", stages,', '"reservation", stages: {},']],
  },
  {
    name: "refund fuel on a migration",
    rules: ["P6"],
    edits: [
      [
        "core/state/fold.ts",
        "run.state = entry.state;",
        "run.state = entry.state; run.usage = { ...run.usage, fuel: 0 };",
      ],
    ],
  },
  {
    name: "refund a model call whose answer was lost",
    rules: ["P6"],
    edits: [["core/machine/settle.ts", "tokens: run.modelCall.tokens", "tokens: 0"]],
  },
  {
    name: "ignore the budget",
    rules: ["P6"],
    edits: [["core/state/budget.ts", "total <= run.budget[name]", "true"]],
  },
  {
    name: "lose a notice in a crash",
    rules: ["Progress"],
    edits: [["runtime/driver/notices.ts", "release.wakeAt ?? Infinity, notices.dueAt", "release.wakeAt ?? Infinity"]],
  },
  {
    name: "take in an inbox item that was copied from another place",
    rules: ["P4"],
    edits: [["journal/inbox.ts", "keyHash === value.keyHash", "true"]],
  },
  {
    name: "call a later release's entry damage",
    rules: ["P4"],
    seed: 66,
    edits: [["journal/commit.ts", "!problem.unknown || format < FORMAT", "true"]],
  },
  {
    name: "wait for a later release without checking the chain",
    rules: ["P4"],
    edits: [["core/state/chain-reader.ts", "this.tooNew ??= tooNew;", "if (tooNew) throw tooNew;"]],
  },
  {
    name: "charge a call that the provider turned away",
    rules: ["P6"],
    edits: [["core/machine/model-call.ts", "failure.free ?", "false ?"]],
  },
  {
    name: "give a rejected request to a fallback",
    rules: ["P3"],
    edits: [
      [
        "core/machine/model-call.ts",
        'if (reason.code === "MODEL_UNAVAILABLE") {',
        'if (reason.code !== "CANCELLED") {',
      ],
    ],
  },
];
