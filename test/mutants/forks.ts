// Bugs in forks, and in erasing the runs that they came from.
import type { Mutant } from "./mutant.ts";

export const FORK_MUTANTS: readonly Mutant[] = [
  {
    name: "make a fork a family of its own",
    rules: ["P1"],
    seed: 495,
    edits: [["core/state/claim.ts", " ?? fork?.family ?? id", " ?? id"]],
  },
  {
    name: "erase the family's records while a fork is left",
    rules: ["P1"],
    seed: 1095,
    edits: [["runtime/commands/erase-top.ts", " && (await forksOf(store, family)).length === 0", ""]],
  },
  {
    name: "let a fork use a tool that its original went on to write with",
    rules: ["Forks"],
    edits: [["core/machine/authorize.ts", "concerns.push(...forkConcerns(session, call));", ""]],
    seed: 45,
  },
  {
    name: "read a fork's live original only when it is forked",
    rules: ["Forks"],
    edits: [["runtime/driver/originals.ts", "if (!original.live) return", "if (original) return"]],
    seed: 45,
  },
  {
    name: "keep from a fork what its original's sub-agents wrote",
    rules: ["Forks"],
    edits: [["runtime/driver/originals.ts", "later ? 0 : Infinity", "Infinity"]],
    seed: 45,
  },
  {
    name: "let a fork of a fork forget the first original",
    rules: ["Forks"],
    seed: 296,
    edits: [["runtime/commands/fork.ts", "[...earlier, entryOf", "[entryOf"]],
  },
  {
    name: "leave it to whoever made a fork to cancel the run that it replaces",
    rules: ["Forks"],
    seed: 247,
    edits: [["runtime/driver/drive-run.ts", "if (run.started.fork?.replaces) await", "if (false) await"]],
  },
  {
    name: "give a fork's requests the ids of its original's",
    rules: ["P2"],
    edits: [["core/state/fold-fork.ts", "  run.key = key;\n", ""]],
    seed: 45,
  },
  {
    name: "count a fork's copied turns as usage again",
    rules: ["P6"],
    seed: 146,
    edits: [
      [
        "runtime/io/new-journal.ts",
        "usage: [spendingOfStart(run.started)]",
        "usage: [{ ...spendingOfStart(run.started), modelCalls: run.usage.modelCalls }]",
      ],
    ],
  },
  {
    name: "erase a run's forks with it",
    rules: ["P4"],
    edits: [
      [
        "runtime/commands/erase-top.ts",
        "  return erased;",
        "  for (const fork of await forksOf(store, id)) await store.erase(fork.id);\n  return erased;",
      ],
    ],
    seed: 45,
  },
  {
    name: "believe a fork's ledger after a restore",
    rules: ["Forks"],
    seed: 679,
    edits: [["core/machine/write-guard.ts", "!repeat && !fork", "!repeat"]],
  },
];
