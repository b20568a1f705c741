// Bugs in the order of messages and of writes.
import type { Mutant } from "./mutant.ts";

export const ORDER_MUTANTS: readonly Mutant[] = [
  {
    name: "read the newest inbox item first",
    rules: ["Order"],
    edits: [["runtime/fleet/held-lease.ts", "inbox.items.push(item)", "inbox.items.unshift(item)"]],
    seed: 611,
  },
  {
    name: "give receive the newest message first",
    rules: ["Order"],
    edits: [["core/machine/transition.ts", "run.queue[0]", "run.queue.at(-1)"]],
    seed: 76,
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
    edits: [["core/machine/machine.ts", "run.lateWrites.length > 0", "false"]],
    seed: 1075,
  },
  {
    name: "retry after a crash without asking the ledger",
    rules: ["P1"],
    edits: [["core/machine/settle.ts", "session.afterCrash && canReconcile(session, call)", "false"]],
    seed: 78,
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
