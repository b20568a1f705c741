import type { Mutant } from "./mutant.ts";

export const FLEET_MUTANTS: readonly Mutant[] = [
  {
    name: "leave it to a sibling that has ended to tell the parent",
    rules: ["Progress"],
    edits: [["runtime/driver/notices.ts", "parent, status: LIVE, limit: 1", "parent, limit: 1"]],
  },
  {
    name: "load a run however many workers that has killed",
    rules: ["Progress"],
    seed: 110,
    edits: [["runtime/driver/drive-run.ts", "if (diesLoading(lease.row))", "if (false)"]],
  },
  {
    name: "acknowledge the cancel of a run that cannot be read, and drop it",
    rules: ["P2", "P4"],
    seed: 180,
    edits: [
      [
        "runtime/commands/steering.ts",
        'wasPosted(id, await deps.store.post(id, "cancel"',
        'if (stored.run) wasPosted(id, await deps.store.post(id, "cancel"',
      ],
    ],
  },
  {
    name: "keep out a run that is larger than a worker's memory",
    rules: ["Progress"],
    edits: [["runtime/fleet/memory.ts", "this.large.size === 0 || this.total <", "false && this.total <"]],
  },
  {
    name: "begin a write however near the worker's deadline is",
    rules: ["Deadline"],
    seed: 67,
    edits: [
      [
        "runtime/fleet/deadline.ts",
        "return this.needMs(call) + lagMs <=",
        "return call.writes || this.needMs(call) + lagMs <=",
      ],
    ],
  },
  {
    name: "forget an end or a block in a process that has no handler for it",
    rules: ["Notices"],
    edits: [["runtime/driver/subscriptions.ts", "found && found.until > now ? found : undefined", "undefined"]],
  },
  {
    name: "count an end or a block as told when its handler has failed",
    rules: ["Notices"],
    seed: 166,
    edits: [
      [
        "runtime/driver/notices.ts",
        'if (ended.how === "returned") return run',
        'if (!pending || ended.how === "returned") return run',
      ],
    ],
  },
  {
    name: "drive one run more than the worker's concurrency",
    rules: ["Queue"],
    seed: 3,
    edits: [["runtime/fleet/worker.ts", "new Slots(concurrency,", "new Slots(concurrency + 1,"]],
  },
  {
    name: "claim runs whatever their priority",
    rules: ["Queue"],
    seed: 3,
    edits: [["stores/embedded/line.ts", ": 0 - priority }", ": 0 }"]],
  },
];
