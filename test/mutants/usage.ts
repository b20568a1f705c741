// Bugs in the store's record of what runs have spent.
import type { Mutant } from "./mutant.ts";

export const USAGE_MUTANTS: readonly Mutant[] = [
  {
    name: "count the usage of an append that is sent again",
    rules: ["P6"],
    edits: [
      [
        "stores/embedded/store.ts",
        '    if (verdict === "apply") {',
        '    if (verdict !== "apply" && verdict !== "unread") spent.push(...usageRowsOf(append.id, append.usage));\n    if (verdict === "apply") {',
      ],
    ],
  },
  {
    name: "leave lost answers out of usage",
    rules: ["P6"],
    edits: [
      ["core/state/spending.ts", "!endsModelCall(entry)", '!endsModelCall(entry) || entry.kind === "unanswered"'],
    ],
  },
];
