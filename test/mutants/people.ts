// Bugs in putting what people say first.
import type { Mutant } from "./mutant.ts";

const ANSWERS = "core/state/fold-answers.ts";
const TELL = "runtime/commands/tell-family.ts";
const FORGOTTEN: Record<string, Mutant["edits"][number]> = {
  "an edit once it is made": [ANSWERS, "addRejection(run, { ...rejectionOf(", "void ({ ...rejectionOf("],
  "an edit of a call that is refused first": [
    "core/state/fold-calls.ts",
    'if (entry.kind === "refused") dropEdit(run, call);',
    "",
  ],
  "an edit of a held call when its request goes": [ANSWERS, "for (const call of run.held) dropEdit(run, call);", ""],
  "an edit of an open call until it is judged": ["core/state/rejections.ts", "= askableCalls(run)", "= run.held"],
  "an edit of a child that has ended": ["runtime/driver/children.ts", "rejectionsOf(member)", "member.rejections"],
  "an edit of a fork's original": ["runtime/driver/originals.ts", "rejectionsOf(run)", "run.rejections"],
  "a no that came as its request was withdrawn": ["core/state/inbox-item.ts", "return rejection ?", "return false ?"],
  "to tell a working child of a no": [TELL, "!child || independent", "true"],
  "to tell the other forks of a no": [TELL, "id === head || hasEnded(status)", "true"],
  "to tell a reading child of its sibling's no": [TELL, "reads && head !== run.id", "false"],
  "the no of an ended run's other forks": ["runtime/driver/originals.ts", "original.ending ?", "false ?"],
};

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
  ...Object.entries(FORGOTTEN).map(([what, edit]) => ({
    name: `forget ${what}`,
    rules: ["P2"],
    seed: 3,
    edits: [edit],
  })),
  {
    name: "retry a blocked run when it hears of a fork's no",
    rules: ["P2"],
    seed: 3,
    edits: [["core/machine/inbox.ts", "if (isNews(item))", "if (false)"]],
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
    name: "count a block as told when its handler was shown another",
    rules: ["Notices"],
    seed: 3,
    edits: [["runtime/driver/notices.ts", "grown && otherBlock", "false"]],
  },
  {
    name: "drop a notice in a worker that has no handler",
    rules: ["Progress"],
    edits: [["runtime/driver/notices.ts", 'kind === "pending" ? Infinity :', 'kind === "pending" ? undefined :']],
  },
];
