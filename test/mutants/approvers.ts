// Bugs in who may approve, and in edits.
import type { Mutant } from "./mutant.ts";

export const APPROVER_MUTANTS: readonly Mutant[] = [
  {
    name: "count one approver twice",
    rules: ["P2"],
    edits: [
      ["core/state/approvers.ts", "personOf(each) === personOf(person)", "false"],
      ["runtime/commands/answers.ts", "shortDigest(personOf(person))", "String(owner.now)"],
    ],
  },
  {
    name: "ignore an approver's role",
    rules: ["P2"],
    edits: [["core/state/approvers.ts", "roles.length > 0 &&", "false &&"]],
  },
  {
    name: "let an approver's edit skip the policy",
    rules: ["P2"],
    seed: 154,
    edits: [["core/machine/edits.ts", "if (objection !== undefined)", "if (false)"]],
  },
  {
    name: "forget which approvers a rejected request needed",
    rules: ["P2"],
    seed: 154,
    edits: [["core/machine/rejections.ts", "({ needs = [] }) => needs", "() => []"]],
  },
];
