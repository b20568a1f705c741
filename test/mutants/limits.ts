// Bugs in the bounds on attempts, results and dollars.
import type { Mutant } from "./mutant.ts";

export const LIMIT_MUTANTS: readonly Mutant[] = [
  {
    name: "try a tool any number of times",
    rules: ["Attempts"],
    seed: 1022,
    edits: [["core/state/limits.ts", "TOOL_ATTEMPTS = 3", "TOOL_ATTEMPTS = Infinity"]],
  },
  {
    name: "try the model any number of times",
    rules: ["Attempts"],
    seed: 72,
    edits: [["core/state/limits.ts", "MODEL_ATTEMPTS = 5", "MODEL_ATTEMPTS = Infinity"]],
  },
  {
    name: "hold a write for any number of messages",
    rules: ["Attempts"],
    seed: 176,
    edits: [["core/state/limits.ts", "MOST_HOLDS = 3", "MOST_HOLDS = Infinity"]],
  },
  {
    name: "recover a run however many workers its calls have killed",
    rules: ["Attempts"],
    edits: [["core/state/limits.ts", "RECOVERIES = 5", "RECOVERIES = Infinity"]],
    seed: 19,
  },
  {
    name: "call the model past the usd budget",
    rules: ["P6"],
    seed: 150,
    edits: [
      [
        "core/machine/model-call.ts",
        "{ modelCalls: 1, tokens: plan.tokens, usd: plan.usd }",
        "{ modelCalls: 1, tokens: plan.tokens }",
      ],
    ],
  },
  {
    name: "refund the dollars of an answer that was lost",
    rules: ["P6"],
    seed: 150,
    edits: [["core/machine/settle.ts", "run.modelCall.usd ?? 0", "0"]],
  },
  {
    name: "go on past the budget for results",
    rules: ["P6"],
    seed: 152,
    edits: [["core/machine/transition.ts", "{ resultBytes: 0, totalBytes: 0 }", "{}"]],
  },
  {
    name: "send arguments past their budget",
    rules: ["P6"],
    seed: 150,
    edits: [
      [
        "core/machine/intent.ts",
        "{ toolCalls: 1, argumentBytes: bytes, resultBytes: 1, totalBytes: bytes + 1 }",
        "{ toolCalls: 1, resultBytes: 1, totalBytes: bytes + 1 }",
      ],
    ],
  },
  {
    name: "store a result of any size",
    rules: ["Results"],
    edits: [
      [
        "runtime/driver/results.ts",
        'boundsOf(run.limits, "resultBytes", tool?.limits)',
        'boundsOf(run.limits, "stateBytes")',
      ],
    ],
    seed: 40,
  },
  {
    name: "store the environment's secrets",
    rules: ["Results"],
    seed: 152,
    edits: [["util/secrets/secrets.ts", "searchEnvironment()", "[]"]],
  },
  {
    name: "let a run repeat one turn for ever",
    rules: ["Progress"],
    seed: 126,
    edits: [["core/state/fold-turns.ts", "state === undefined && outcomes === before.outcomes", "false"]],
  },
];
