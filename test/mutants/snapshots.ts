// Bugs in reading a run from a snapshot in place of its whole journal.
import type { Mutant } from "./mutant.ts";

const TAKER = "core/state/snapshot-taker.ts";
/** `verify` would find these bugs first, and hide the harm that they do. */
const UNVERIFIED = ["runtime/commands/verify.ts", "if (!same) throw", "if (false) throw"] as const;

export const SNAPSHOT_MUTANTS: readonly Mutant[] = [
  {
    name: "trust a snapshot without its digest",
    rules: ["P4", "P6"],
    seed: 91,
    edits: [["core/state/chain-reader.ts", "stated.digest !== sha256(snapshot)", '!snapshot.endsWith("}}")']],
  },
  {
    name: "trust an unchecked piece of the past",
    rules: ["P1"],
    seed: 162,
    edits: [["runtime/io/load-past.ts", "read.digest === wanted.digest", "read.count === wanted.count"], UNVERIFIED],
  },
  {
    name: "wake from a snapshot that is too late for the stages to replay",
    rules: ["P5"],
    edits: [[TAKER, " && position <= run.segment.from", ""], UNVERIFIED],
  },
  {
    name: "wake from a snapshot that is too late for the prompt",
    rules: ["P1"],
    edits: [
      [TAKER, "exchanges <= promptStart(run) && ", ""],
      UNVERIFIED,
      [
        "model/prompt.ts",
        "this.from = promptStart(run);",
        "this.from = Math.max(promptStart(run), run.transcript.from);",
      ],
      [
        "core/state/transcript.ts",
        "invariant(from >= transcript.from, ",
        "from = Math.max(from, transcript.from);\n  void (",
      ],
    ],
  },
  {
    name: "forget the writes that were given up",
    rules: ["P1"],
    edits: [["core/state/fold-turns.ts", "if (mayReportLate(call)) run.givenUp", "if (false) run.givenUp"]],
  },
];
