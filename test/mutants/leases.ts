// Bugs in who holds a run, and for how long.
import type { Mutant } from "./mutant.ts";

export const LEASE_MUTANTS: readonly Mutant[] = [
  {
    name: "dispatch without checking the lease",
    rules: ["Leases", "P2"],
    seed: 1971,
    edits: [["runtime/driver/tool-call.ts", "lease.lost || now >= lease.leaseUntil", "false"]],
  },
  {
    name: "renew no lease until it has lapsed",
    rules: ["Leases"],
    edits: [["runtime/fleet/leases.ts", "[...this.held.values()].filter(({ lost }) => !lost)", "[]"]],
  },
  {
    name: "take over the write of a repaired run that is at work",
    rules: ["P1"],
    seed: 3,
    edits: [
      ["stores/embedded/writes.ts", " && leaseUntil === null", ""],
      ["core/machine/write-guard.ts", "rival.goneAt > 0 && {", "false && {"],
    ],
  },
  {
    name: "put a run to rest under a lease that was taken for lost",
    rules: ["Progress"],
    seed: 3,
    edits: [["runtime/driver/committer.ts", "lease.lost && !hasEnded", "false && !hasEnded"]],
  },
  {
    name: "take a live lease on a resume",
    rules: ["Leases"],
    edits: [["stores/embedded/store.ts", "row.leaseUntil !== null && row.leaseUntil > now", "false"]],
  },
  {
    name: "let an old worker claim beside a newer one",
    rules: ["Fleet"],
    edits: [["stores/embedded/store.ts", "!isPassedOver(tables.fleet(held.agent), held, format, now)", "true"]],
    seed: 18,
  },
  {
    name: "let an old worker keep its runs when it hears of a newer one",
    rules: ["Fleet"],
    edits: [["runtime/fleet/presence.ts", "other.agent === agent && other.working", "false"]],
    seed: 1012,
  },
];
