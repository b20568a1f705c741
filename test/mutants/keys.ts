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
    seed: 203,
    edits: [["keys/records.ts", "Number(READ_MARK.exec(text)?.[0] ?? 0)", "0"]],
  },
  {
    name: "retire a key that inbox items are still encrypted under",
    rules: ["Forgery"],
    edits: [["keys/rekey.ts", "of TEXT_KINDS)", 'of TEXT_KINDS.filter((each) => each !== "item"))']],
  },
  {
    name: "believe a replayed approval of another call",
    rules: ["Forgery"],
    edits: [["core/state/fold-answers.ts", "answer.shown !== shownDigest(request)", "false"]],
  },
  {
    name: "believe a resolution of an attempt that the store has lost",
    rules: ["Forgery"],
    edits: [["core/state/pending.ts", "!intent || intent.idsByPosition", "true"]],
  },
  {
    name: "let a replayed answer use up its request's slot",
    rules: ["Forgery"],
    edits: [["runtime/commands/answers.ts", "answerKey(pendingId, usual) === taken", "false"]],
  },
];
