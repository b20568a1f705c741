// Bugs in carrying a run over a deploy or a rollback.
import type { Mutant } from "./mutant.ts";

export const DEPLOY_MUTANTS: readonly Mutant[] = [
  {
    name: "show reduce a call in its old shape",
    rules: ["P5"],
    edits: [["core/state/segment.ts", "call.restated && !asCalled", "false"]],
  },
  {
    name: "keep a held request open when its tool changes",
    rules: ["P2"],
    seed: 3,
    edits: [["core/state/fold-answers.ts", "run.held.includes(call)", "false"]],
  },
  {
    name: "forget the edit of a held call that comes back in other units",
    rules: ["P2"],
    seed: 3,
    edits: [["core/state/rejections.ts", "waiting.length === 0 ?", "true ?"]],
  },
  {
    name: "skip the replay when anything else has changed",
    rules: ["P5"],
    edits: [
      [
        "core/upgrade/apply-decision.ts",
        "run.revision.version === program.revision.version",
        "run.revision.digest === program.revision.digest",
      ],
    ],
  },
  {
    name: "let older code release a request",
    rules: ["P2"],
    edits: [["core/upgrade/older-code.ts", "today >= 0 &&", "false &&"]],
  },
  {
    name: "keep the old budget after a deploy",
    rules: ["P6"],
    edits: [
      [
        "core/upgrade/apply-decision.ts",
        "budgetFor(program.budget, run.started.callerBudget, program.defaultBudget)",
        "run.budget",
      ],
    ],
  },
  {
    name: "let a child ignore its parent's base",
    rules: ["P3"],
    edits: [["runtime/driver/reads.ts", "agent.has.base || this.inherited !== undefined;", "agent.has.base;"]],
  },
  {
    name: "forget at a second decision that a newer policy asked",
    rules: ["P2"],
    seed: 1891,
    edits: [["core/upgrade/older-code.ts", "const asker = run.newer ?? { revision:", "const asker = { revision:"]],
  },
];
