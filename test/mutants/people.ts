// Bugs in putting what people say first.
import type { Mutant } from "./mutant.ts";

export const PEOPLE_MUTANTS: readonly Mutant[] = [
  {
    name: "write past the run's own unread message",
    rules: ["P2"],
    seed: 70,
    edits: [
      ["core/machine/hold.ts", "run.queue.length > 0 &&", "false &&"],
      ["core/machine/authorize.ts", "messageConcerns([run, ...ancestors],", "messageConcerns(ancestors,"],
    ],
  },
  {
    name: "write before receive has run",
    rules: ["P2"],
    edits: [
      ["core/machine/calls.ts", "if (mustReceiveFirst(session, stoppable))", "if (false)"],
      [
        "core/machine/authorize.ts",
        "messageConcerns([run, ...ancestors],",
        "messageConcerns(session.program.has.receive ? ancestors : [run, ...ancestors],",
      ],
    ],
  },
  {
    name: "write past an ancestor's unread message",
    rules: ["P2"],
    edits: [["core/machine/authorize.ts", "messageConcerns([run, ...ancestors],", "messageConcerns([run],"]],
  },
  {
    name: "dispatch after an interrupt",
    rules: ["P2"],
    seed: 78,
    edits: [
      [
        "core/machine/machine.ts",
        "if (run.interrupt) return pause",
        "if (run.interrupt && !openCalls(run).length) return pause",
      ],
      ["core/state/fold-calls.ts", "!run.cancel && !run.interrupt", "!run.cancel"],
    ],
  },
  {
    name: "forget a rejection when the input differs",
    rules: ["P2"],
    edits: [["core/machine/rejections.ts", "if (!rejection) return", "if (true) return"]],
  },
  {
    name: "ask again about a call that was rejected",
    rules: ["P2"],
    edits: [["core/machine/rejections.ts", "inputDigest === shortDigest(canonical(call.input)) &&", "false &&"]],
  },
  {
    name: "use an approval that has lapsed",
    rules: ["P2"],
    edits: [["core/machine/approval.ts", "run.limits.approvalMs", "Infinity"]],
  },
  {
    name: "write on old evidence",
    rules: ["P2"],
    edits: [["core/machine/hold.ts", "> run.limits.evidenceMs", "> Infinity"]],
  },
  {
    name: "write on evidence that has changed",
    rules: ["P2"],
    edits: [["core/machine/hold.ts", "changed.length === 0", "true"]],
  },
  {
    name: "write for a parent that cannot be read",
    rules: ["P2"],
    edits: [["core/machine/authorize.ts", "writes && unreadAncestor(run, ancestors)", "undefined"]],
  },
  {
    name: "wake a suspended run on any resume",
    rules: ["P2"],
    seed: 92,
    edits: [["core/machine/session.ts", "this.mayWake = options.wake", "this.mayWake = options.explicit"]],
  },
  {
    name: "take a retry for a mere nudge",
    rules: ["Retries"],
    edits: [["core/state/inbox-item.ts", "run.blocked?.now === item.blockedAt", "false"]],
  },
  {
    name: "never stop for lack of progress",
    rules: ["Progress"],
    edits: [["core/machine/machine.ts", ">= run.limits.turnsWithoutProgress", ">= Infinity"]],
  },
  {
    name: "drop a notice in a worker that has no handler",
    rules: ["Progress"],
    edits: [["runtime/driver/notices.ts", 'kind === "pending" ? Infinity :', 'kind === "pending" ? undefined :']],
  },
];
