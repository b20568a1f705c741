// Bugs in how independent children share their parent's budget and places, and keep out of each other's way.
import type { Mutant } from "./mutant.ts";

export const FAN_OUT_MUTANTS: readonly Mutant[] = [
  {
    name: "fan out past the parent's budget",
    rules: ["P6"],
    edits: [["core/machine/pools.ts", "key, need, roomIn(each, key))", "key, need)"]],
  },
  {
    name: "fan out past the parent's fuel",
    rules: ["P6"],
    seed: 81,
    edits: [["core/machine/pooled-fuel.ts", 'fuel, roomIn(each, "fuel"))', "fuel)"]],
  },
  {
    name: "fan out without counting what the parent had used",
    rules: ["P6"],
    seed: 81,
    edits: [["core/state/pool.ts", "budget[key] - before[key]", "budget[key]"]],
  },
  {
    name: "fan out, and give a lost answer's tokens back",
    rules: ["P6"],
    seed: 932,
    edits: [
      ["core/state/pool.ts", "entry.tokens - tokens", '(entry.kind === "unanswered" ? 0 : entry.tokens) - tokens'],
    ],
  },
  {
    name: "fan out, and let a child's own sub-agent off the budget",
    rules: ["P6"],
    seed: 81,
    edits: [
      [
        "runtime/driver/children.ts",
        "const pools = poolsOf(run);",
        "const pools = call.independent ? poolsOf(run) : [];",
      ],
    ],
  },
  {
    name: "fan out, and leave blocked children asleep after an extension",
    rules: ["Progress"],
    seed: 84,
    edits: [["runtime/commands/steering.ts", "({ independent }) => independent", "() => false"]],
  },
  {
    name: "fan out with any number of places",
    rules: ["Concurrency"],
    seed: 184,
    edits: [["core/machine/pools.ts", "places), places.max)]", "places), ANY_NUMBER)]"]],
  },
  {
    name: "fan out, and keep a place while waiting",
    rules: ["Concurrency"],
    edits: [["core/machine/machine.ts", "if (wait && run.placed)", "if (false)"]],
  },
  {
    name: "fan out, and skip the children after one that was refused",
    rules: ["Independence"],
    edits: [["core/machine/barrier.ts", "if (areIndependent(other, call)) continue;", ""]],
  },
  {
    name: "fan out with one family for all unkeyed writes",
    rules: ["Independence"],
    edits: [["core/state/claim.ts", "own === undefined ? within :", "true ? within :"]],
  },
  {
    name: "fan out with a family for each call, and not each task",
    rules: ["P1"],
    edits: [["core/machine/intent.ts", '?? "", call.input]', '?? "", id]']],
  },
  {
    name: "fan out without looking at the sibling that made a keyed write",
    rules: ["Independence"],
    edits: [["core/machine/authorize.ts", "&& meetsNewWriters(session, unsure, answered)", "&& false"]],
  },
  {
    name: "fan out without looking for a sibling's write under its former key",
    seed: 33,
    rules: ["P1"],
    edits: [["core/machine/policy-pass.ts", "if (family && key !== undefined", "if (false && key !== undefined"]],
  },
  {
    name: "fan out, and cancel only the children that have begun",
    rules: ["P2"],
    seed: 132,
    edits: [
      ["core/machine/pools.ts", "(parent?.cancel || parent?.interrupt)", "false"],
      ["runtime/commands/steering.ts", "{ id: child, quarantine }", "{ id: child, quarantine, epoch }"],
      [
        "runtime/commands/steering.ts",
        'await store.post(child, "cancel", cancel,',
        'if (epoch === 0) continue; await store.post(child, "cancel", cancel,',
      ],
      [
        "runtime/driver/children.ts",
        "if (run.cancel || lease.cancelled)",
        "if (!call.independent && (run.cancel || lease.cancelled))",
      ],
    ],
  },
];
