import type { Mutant } from "./mutant.ts";

export const KEY_MUTANTS: readonly Mutant[] = [
  {
    name: "trust plain text in an encrypted store",
    rules: ["Forgery"],
    edits: [["keys/ring.ts", "this.terms.plainUntil === undefined ? FORGED : text", "text"]],
  },
  {
    name: "read an encrypted inbox again that has been wound back",
    rules: ["Forgery"],
    edits: [["keys/records.ts", "Number(READ_MARK.exec(text)?.[0] ?? 0)", "0"]],
  },
  {
    name: "retire a key that inbox items are still encrypted under",
    rules: ["Forgery"],
    edits: [["keys/rekey.ts", "of TEXT_KINDS)", 'of TEXT_KINDS.filter((each) => each !== "item"))']],
  },
];
