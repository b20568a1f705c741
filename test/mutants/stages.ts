// Bugs in what a policy and the other stages are shown, and in heeding them.
import type { Mutant } from "./mutant.ts";

export const STAGE_MUTANTS: readonly Mutant[] = [
  {
    name: "show the policy no earlier calls",
    rules: ["P2"],
    edits: [
      [
        "core/machine/policy-pass.ts",
        "{ task, state, now, limits, call, earlier, facts: this.facts.loaded }",
        "{ task, state, now, limits, call, earlier: [], facts: this.facts.loaded }",
      ],
    ],
  },
  {
    name: "show the policy no state",
    rules: ["P2"],
    edits: [
      [
        "core/machine/policy-pass.ts",
        "{ task, state, now, limits, call, earlier, facts: this.facts.loaded }",
        "{ task, state: null, now, limits, call, earlier, facts: this.facts.loaded }",
      ],
    ],
  },
  {
    name: "show the policy a call that it has just denied",
    rules: ["P2"],
    seed: 121,
    edits: [["core/machine/policy-pass.ts", "other.attempt.intent || !this.closed.has(other.index)", "true"]],
  },
  {
    name: "show the policy a finished call in its old shape",
    rules: ["P2"],
    edits: [["core/state/call.ts", "restated ? restated.input : input", "input"]],
    seed: 28,
  },
  {
    name: "replay a verdict without the earlier calls",
    rules: ["P5"],
    edits: [["core/state/fold-calls.ts", "earlierCalls(turn, call).map(asPolicySees)", "[]"]],
    seed: 50,
  },
  {
    name: "go on after a replay has diverged",
    rules: ["P5"],
    edits: [["core/upgrade/replay.ts", "isDeepStrictEqual(was, is)", "true"]],
    seed: 24,
  },
  {
    name: "go on after a stage has thrown in a replay",
    rules: ["P5"],
    seed: 578,
    edits: [["core/upgrade/replay.ts", "if (failure) {", "if (false) {"]],
  },
  {
    name: "run a call to a tool that is not active",
    rules: ["P2"],
    seed: 674,
    edits: [
      ["model/proposal.ts", "!active || active.includes(raw.tool)", "true"],
      ["core/machine/policy-pass.ts", "activeTools && !call.recheckOf && !activeTools.includes(call.tool)", "false"],
    ],
  },
  {
    name: "run a call to a tool that today's observe leaves out",
    rules: ["P2"],
    seed: 874,
    edits: [
      ["core/machine/policy-pass.ts", "activeTools && !call.recheckOf && !activeTools.includes(call.tool)", "false"],
    ],
  },
  {
    name: "offer the model tools that are not active",
    rules: ["P2"],
    seed: 274,
    edits: [["model/conversation.ts", "this.settings.toolsFor(activeTools)", "this.settings.toolsFor(null)"]],
  },
  {
    name: "rerun no evidence after a change of model",
    rules: ["P2"],
    seed: 371,
    edits: [["core/state/fold.ts", 'run.recheck ||= "model"', "run.recheck ||= false"]],
  },
  {
    name: "rerun no evidence after a change of base",
    rules: ["P2"],
    seed: 171,
    edits: [["core/state/fold.ts", 'run.recheck = "base"', "run.recheck = false"]],
  },
];
