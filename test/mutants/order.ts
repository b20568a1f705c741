// Bugs in the order of messages and of writes.
import type { Mutant } from "./mutant.ts";

export const ORDER_MUTANTS: readonly Mutant[] = [
  {
    name: "read the newest inbox item first",
    rules: ["Order"],
    seed: 611,
    edits: [["runtime/fleet/held-lease.ts", "inbox.items.push(item)", "inbox.items.unshift(item)"]],
  },
  {
    name: "give receive the newest message first",
    rules: ["Order"],
    seed: 76,
    edits: [["core/machine/transition.ts", "run.queue[0]", "run.queue.at(-1)"]],
  },
  {
    name: "write after an earlier write of the turn was refused",
    rules: ["Order"],
    edits: [["core/machine/barrier.ts", 'call.effect === "read"', "true"]],
  },
  {
    name: "send an approved write after an earlier one has failed",
    rules: ["Order"],
    edits: [["core/machine/barrier.ts", '["DENIED", "REJECTED", "SKIPPED", "REPEATED"].includes(code)', "true"]],
    seed: 28,
  },
  {
    name: "go on past a late write that nobody has seen",
    rules: ["P1"],
    seed: 263,
    edits: [["core/machine/machine.ts", "run.lateWrites.length > 0", "false"]],
  },
  {
    name: "retry after a crash without asking the ledger",
    rules: ["P1"],
    seed: 378,
    edits: [["core/machine/settle.ts", "session.afterCrash && canReconcile(session, call)", "false"]],
  },
  {
    name: "leave messages out of the model's prompt",
    rules: ["P2"],
    edits: [
      ["model/prompt.ts", "this.addUser(exchange.message, SHARES.message * textIn(room), fileBytes)", "undefined"],
    ],
    seed: 26,
  },
];
