// Bugs in knowing a write by what it does.
import type { Mutant } from "./mutant.ts";

export const WRITE_MUTANTS: readonly Mutant[] = [
  {
    name: "claim a write without checking its record",
    rules: ["P1"],
    edits: [["stores/embedded/writes.ts", "!free || record.count !== change.count", "false"]],
  },
  {
    name: "take the idempotency key from the call's position",
    rules: ["P1"],
    edits: [["core/machine/authorize.ts", "fixedKeyOf(run, turn, call) ??", "callId(run, call) ??"]],
  },
  {
    name: "raise the count when a write did not happen",
    rules: ["P1"],
    edits: [["core/state/claim.ts", '{ kind: "release", ...place }', '{ kind: "refused", ...place }']],
  },
  {
    name: "keep the count after a decline",
    rules: ["P1"],
    edits: [["core/state/claim.ts", '{ kind: "refused", ...place }', '{ kind: "release", ...place }']],
  },
  {
    name: "send a write that the family has made",
    rules: ["P1"],
    edits: [
      ["core/machine/policy-pass.ts", "if (!isInDoubt(call)) earlier =", "if (false) earlier ="],
      ["core/machine/write-guard.ts", "(last !== null || repeats", "(last?.family === null || repeats"],
    ],
  },
  {
    name: "ask about a repeat before the model is told of it",
    rules: ["P1"],
    edits: [["core/machine/policy-pass.ts", "call.turn <=", "false && call.turn <="]],
  },
  {
    name: "miss a repeat whose tool has a new version",
    rules: ["P1"],
    seed: 471,
    edits: [["core/machine/earlier-calls.ts", "shaped ?? call.input", "call.input"]],
  },
  {
    name: "keep an approval after the same write is made again",
    rules: ["P1"],
    edits: [
      [
        "core/machine/approval.ts",
        "return (request.concerns ?? [])",
        'return concern.kind === "repeat" || (request.concerns ?? [])',
      ],
    ],
  },
  {
    name: "write while another run holds the claim",
    rules: ["P1"],
    edits: [
      ["core/machine/authorize.ts", "guard && rival?.goneAt === null", "false"],
      ["stores/embedded/writes.ts", "!free || ", ""],
    ],
  },
  {
    name: "take over a deleted run's claim unasked",
    rules: ["P1"],
    edits: [["core/machine/write-guard.ts", "if (rival && rival.goneAt !== null)", "if (false)"]],
  },
  {
    name: "believe a ledger's no while the attempt is awaited",
    rules: ["P1"],
    seed: 169,
    edits: [["core/machine/settle.ts", 'yield* act({ do: "awaited", idempotencyKey })', "false"]],
  },
  {
    name: "believe an operator's no while the attempt is awaited",
    rules: ["P1"],
    edits: [["core/machine/inbox.ts", 'if (!(yield* act({ do: "awaited"', 'if (true || !(yield* act({ do: "awaited"']],
  },
  {
    name: "ignore a success that comes after the attempt was given up",
    rules: ["P1"],
    seed: 263,
    edits: [["core/state/inbox-item.ts", "happened && wasGivenUp(call, number)", "false"]],
  },
  {
    name: "believe a ToolError without asking the ledger",
    rules: ["P1"],
    edits: [["core/machine/deferrals.ts", "session.program.tools.get(call.tool)?.reconciles", "false"]],
  },
  {
    name: "believe a refusal while a lost retry may still land",
    rules: ["P1"],
    seed: 53,
    edits: [["core/machine/settle.ts", "    lostAttemptsEnd(session.run, timeoutMs, mark),\n", ""]],
  },
  {
    name: "take a person's no while a lost attempt may still land",
    rules: ["P1"],
    seed: 53,
    edits: [["core/state/pending.ts", "lostAttemptsEnd(run, deadline - now, mark)", "0"]],
  },
  {
    name: "ask for an approval without saying that a lost attempt may still land",
    rules: ["P1"],
    seed: 3,
    edits: [["core/machine/write-guard.ts", "settlesAt > 0 &&", "false &&"]],
  },
  {
    name: "store a take-over though its holder has gone on since",
    rules: ["P1"],
    seed: 3,
    edits: [["stores/embedded/writes.ts", "=== takeOver.goneAt", "!== null"]],
  },
  {
    name: "take over a repaired run's second attempt on the approval for its first",
    rules: ["P1"],
    seed: 53,
    edits: [["core/machine/write-guard.ts", "rival.goneAt > 0 && {", "false && {"]],
  },
  {
    name: "retry an idempotent call at any age",
    rules: ["P1"],
    edits: [["core/machine/settle.ts", ">= session.run.limits.idempotentMs", ">= Infinity"]],
  },
  {
    name: "report a child that wrote and failed as a refusal",
    rules: ["P1"],
    edits: [["runtime/driver/children.ts", "writes.length > 0 && { writes", "false && { writes"]],
  },
  {
    name: "write in a marked run without asking a person",
    rules: ["P1"],
    edits: [["core/machine/write-guard.ts", "guard.mark && !ledgerCanTell", "false"]],
  },
  {
    name: "write in a marked run without asking the ledger",
    rules: ["P1"],
    edits: [["core/machine/dispatch.ts", "write?.mark ?", "false ?"]],
  },
  {
    name: "believe a ledger's no while a lost attempt can still land",
    rules: ["P1"],
    seed: 1815,
    edits: [["core/machine/dispatch.ts", "askedAt >= settledAt &&", ""]],
  },
  {
    name: "give a request the id of one that a restore has lost",
    rules: ["P2"],
    seed: 3,
    edits: [["core/machine/approval.ts", "options.marked || run.wasMarked", "false"]],
  },
  {
    name: "give a read the key of one that a restore has lost",
    rules: ["P4"],
    seed: 3,
    edits: [["core/machine/authorize.ts", "!options.marked && !run.wasMarked", "true"]],
  },
  {
    name: "time a ledger's no by its answer, not its question",
    rules: ["P1"],
    seed: 292,
    edits: [
      ["core/machine/settle.ts", "askedAt < landsUntil", "session.now < landsUntil"],
      ["core/machine/settle.ts", "  const askedAt = session.now;\n", ""],
    ],
  },
  {
    name: "start a marked run's child unmarked",
    rules: ["P1"],
    seed: 41,
    edits: [
      ["runtime/driver/children.ts", "...first.stored, mark: parent.lease.row.mark, start:", "...first.stored, start:"],
    ],
  },
  {
    name: "make a child whose Intent a failover has lost",
    rules: ["P4"],
    seed: 3,
    edits: [
      [
        "runtime/driver/children.ts",
        "{ ...child, parentAt: { epoch: lease.epoch, digest: run.head.digest } }",
        "child",
      ],
    ],
  },
  {
    name: "drive a run under a claim that a failover has lost",
    rules: ["P1"],
    seed: 3,
    edits: [["runtime/driver/drive-run.ts", " || loaded.row.createdAt !== lease.row.createdAt", ""]],
  },
  {
    name: "settle an attempt by word of one that a failover has lost",
    rules: ["P1"],
    seed: 13,
    edits: [["core/state/inbox-item.ts", "(sentAt ?? intent.now) !== intent.now", "false"]],
  },
];
