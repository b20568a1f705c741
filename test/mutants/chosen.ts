// Bugs in the turns that an agent's code chooses.
import type { Mutant } from "./mutant.ts";

export const CHOSEN_MUTANTS: readonly Mutant[] = [
  {
    name: "code writes past a message that no model has read",
    rules: ["P2"],
    seed: 111,
    edits: [["core/machine/write-guard.ts", "run.received - run.prompted", "0"]],
  },
  {
    name: "code's repeat is refused, and nobody is asked",
    rules: ["P1"],
    edits: [["core/machine/policy-pass.ts", 'this.turn.reply?.by !== "code" &&', ""]],
  },
  {
    name: "a change of model drops the calls that code chose",
    rules: ["P3"],
    seed: 512,
    edits: [["core/upgrade/call-fates.ts", ' && by !== "code"', ""]],
  },
  {
    name: "evidence that is rerun for a new model takes a turn from the code",
    rules: ["P3"],
    seed: 412,
    edits: [["core/machine/machine.ts", '!session.program.ownStages.has("observe")', "true"]],
  },
];
