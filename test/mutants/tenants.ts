import type { Mutant } from "./mutant.ts";

export const TENANT_MUTANTS: readonly Mutant[] = [
  {
    name: "draw on a quota whatever its max",
    rules: ["Quota"],
    edits: [["core/machine/quotas.ts", "amount, max: quota.max, ...erased", "amount, ...erased"]],
  },
  {
    name: "give a quota's amount back while its write is in doubt",
    rules: ["Leak", "Quota"],
    edits: [
      [
        "core/state/reservations.ts",
        'const settles = entry.kind === "observed"',
        'const settles = entry.kind === "unknown" || entry.kind === "observed"',
      ],
      [
        "core/state/reservations.ts",
        'if (entry.kind === "absent") return -1;',
        'if (entry.kind === "absent" || entry.kind === "unknown") return -1;',
      ],
    ],
  },
  {
    name: "never give a quota's amount back",
    rules: ["Leak"],
    seed: 80,
    edits: [["core/state/reservations.ts", "return sign === 0 ?", "return sign <= 0 ?"]],
  },
  {
    name: "keep a model call's worst case in its quota",
    rules: ["Leak"],
    edits: [["core/state/reservations.ts", "if (!request?.quotas) return", "if (request) return"]],
  },
  {
    name: "call a throttled tool without taking a permit",
    rules: ["Throttle"],
    edits: [["core/machine/dispatch.ts", ", ...takePermits(session, call, intent)]", "]"]],
  },
  {
    name: "return a permit before its minute is over",
    rules: ["Throttle"],
    edits: [["core/machine/throttles.ts", "sent && keepMs > 0 ?", "false ?"]],
  },
  {
    name: "take a permit that never lapses",
    rules: ["Leak"],
    edits: [["core/machine/throttles.ts", "until: end + keepMs", "until: end + 1e10"]],
  },
  {
    name: "never return a permit",
    rules: ["Leak"],
    edits: [
      [
        "core/machine/dispatch.ts",
        'if (attempt.kind !== "unknown" || attempt.ended) returnPermits',
        "if (false) returnPermits",
      ],
    ],
  },
  {
    name: "leave the tenant out of a write's identity",
    rules: ["Tenants"],
    edits: [["core/state/identity.ts", "[tenant, within, tool]", "[null, within, tool]"]],
  },
  {
    name: "let a tenant repeat the write of a run with no tenant",
    rules: ["P1"],
    edits: [["core/machine/write-guard.ts", "if (before?.last || before?.holder)", "if (false)"]],
  },
  {
    name: "call the agent's own model, whatever the tenant's plan",
    rules: ["Tenants"],
    edits: [["agent/configure.ts", "{ ...agent.config, model, prices", "{ ...agent.config, prices"]],
  },
  {
    name: "claim first come, first served, whatever the tenant",
    rules: ["Fairness"],
    seed: 814,
    edits: [["stores/embedded/store.ts", "sum + due, 0) > limit", "sum + due, 0) > Infinity"]],
  },
  {
    name: "give a quota's amount back when only the retry was unsent",
    rules: ["Leak", "Quota"],
    seed: 342,
    edits: [
      ["core/state/reservations.ts", 'return attempt.kind === "sent" && attempt.afterUnknown ? 0 : -1;', "return -1;"],
    ],
  },
  {
    name: "show a tenant the usage of all",
    rules: ["Tenants"],
    seed: 42,
    edits: [
      [
        "runtime/io/store-client.ts",
        "this.connection.usage({ ...query, tenant: this.tenant ?? undefined })",
        "this.connection.usage(query)",
      ],
    ],
  },
];
