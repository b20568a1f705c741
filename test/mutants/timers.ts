// Bugs in what waits for a time.
import type { Mutant } from "./mutant.ts";

export const TIMER_MUTANTS: readonly Mutant[] = [
  {
    name: "end a timed suspension early",
    rules: ["P2"],
    edits: [
      ["core/machine/machine.ts", "(until ?? Infinity) <= session.now", "(until ?? Infinity) - 1_000 <= session.now"],
      ["core/state/idle-status.ts", "run.suspension.until", "run.suspension.until && run.suspension.until - 1_000"],
    ],
    seed: 21,
  },
  {
    name: "call the model again before its time",
    rules: ["Timers"],
    seed: 72,
    edits: [["core/machine/model-call.ts", "run.retry && run.retry.at > session.now", "false"]],
  },
  {
    name: "ignore how long the provider asked to wait",
    rules: ["Timers"],
    seed: 172,
    edits: [["core/machine/model-call.ts", "askedMs !== undefined", "false"]],
  },
  {
    name: "let a request expire early",
    rules: ["Timers"],
    edits: [["core/machine/approval.ts", "now >= expiresAt", "now >= expiresAt - 2_000"]],
  },
  {
    name: "make requests that never expire",
    rules: ["Timers"],
    edits: [["core/machine/approval.ts", "question?.expiresInMs !== undefined", "false"]],
  },
  {
    name: "sleep through the expiry of a request",
    rules: ["Timers"],
    edits: [["core/state/idle-status.ts", "expiry === Infinity ? undefined : expiry", "undefined"]],
  },
  {
    name: "let an approval lapse early",
    rules: ["Timers"],
    edits: [["core/machine/approval.ts", "run.limits.approvalMs", "run.limits.approvalMs / 100"]],
  },
  {
    name: "give an attempt up before its timeout",
    rules: ["Timers"],
    edits: [["runtime/driver/tool-call.ts", "Math.min(tool.timeoutMs, intent.deadline - now)", "tool.timeoutMs / 20"]],
  },
  {
    name: "await an attempt past its timeout",
    rules: ["Timers"],
    edits: [["runtime/driver/tool-call.ts", "Math.min(tool.timeoutMs, intent.deadline - now)", "60_000"]],
  },
  {
    name: "take the machine's wall clock for the store's",
    rules: ["Timers"],
    edits: [["runtime/io/store-time.ts", "Math.floor(this.clock.monotonic() + this.least + 1e-3)", "this.clock.now()"]],
  },
];
