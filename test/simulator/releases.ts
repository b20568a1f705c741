import type { Random } from "./random.ts";

export const REWORDED = "Settle the account today.";

const OPTIONS = {
  policy: ["p1", "p2", "p3"],
  model: ["small", "large"],
  effort: ["low", "high"],
  /** Version 1 of `pay` takes dollars and version 2 takes cents, in the same field. */
  pay: ["1", "2", "2 without a migration"],
  /** Version 1 of the state counts dollars and version 2 counts cents, in the same field. */
  state: ["1", "2", "2 with a broken migration"],
  instructions: ["Settle the account.", REWORDED],
  /** A tight budget allows `TIGHT_TOOL_CALLS`. */
  budget: ["ample", "tight"],
  /** No deploy changes these. */
  messages: ["with receive", "without receive"],
  limits: ["usual limits", "short limits"],
  snapshots: ["snapshots always", "snapshots always", "snapshots often", "snapshots seldom"],
  /** A bulky agent's state is stored as patches, its clerk's contracts are shared too, and its writes give large results. */
  bulk: ["slim", "slim", "bulky", "short history"],
} as const;

/** One deployable version of the simulated agents. Only a theme sets the optional parts. */
export type Release = { readonly [Part in keyof typeof OPTIONS]: (typeof OPTIONS)[Part][number] } & {
  /** Its policy asks for a role, and for two people over $4. */
  readonly approvers?: true;
  /** Its code chooses every other turn: an email, which is the same one the third time. */
  readonly pipeline?: true;
  /** It has no `base`, so its sub-agents store a result with their next model call. */
  readonly baseless?: true;
  /** Its top agent is a plain tool loop, with no stages of its own. */
  readonly plain?: true;
  /** Its policy lowers the limit by the turn's earlier calls, and by the messages that its state has counted. */
  readonly sums?: true;
  /** Its models have `PRICES`. */
  readonly priced?: true;
  /** Its tools may take longer than a lease. */
  readonly patient?: true;
  /** A change under the same `version`: `reduce` gives other states in version 1, or `observe` always gives `FEW_TOOLS`. */
  readonly stages?: "drifted" | "narrowed";
};

export function firstRelease(random: Random): Release {
  const [policy, model] = [random.pick(OPTIONS.policy), random.pick(OPTIONS.model)];
  const [messages, limits] = [random.pick(OPTIONS.messages), random.pick(OPTIONS.limits)];
  const [instructions] = OPTIONS.instructions;
  const fixed = { messages, limits, snapshots: random.pick(OPTIONS.snapshots), bulk: random.pick(OPTIONS.bulk) };
  return { policy, model, effort: "low", pay: "1", state: "1", instructions, budget: "ample", ...fixed };
}

const DEPLOYED = [
  "policy",
  "policy",
  "policy",
  "model",
  "effort",
  "pay",
  "pay",
  "state",
  "state",
  "instructions",
  "budget",
] as const;

export function nextRelease(random: Random, release: Release): Release {
  let next = release;
  do {
    const part = random.pick(DEPLOYED);
    next = { ...next, [part]: random.pick(OPTIONS[part].filter((option) => option !== release[part])) };
  } while (random.chance(0.25));
  return next;
}

export function versionOf(part: Release["pay" | "state"]) {
  return Number.parseInt(part, 10);
}

/** What one unit of an amount is worth under a version of `pay` or of the state. */
export function centsPerUnit(part: Release["pay" | "state"]) {
  return versionOf(part) === 1 ? 100 : 1;
}

/** Whether a release can read an input of `pay` that was made for this version. */
export function readsPay(release: Release, version: number) {
  return version === versionOf(release.pay) || release.pay === "2";
}

export function drifts({ stages, state }: Release) {
  return stages === "drifted" && versionOf(state) === 1;
}

export const FEW_TOOLS = ["lookup", "pay", "ship"];

/** Dollars for a million tokens. */
export const PRICES = {
  small: { input: 10, output: 50 },
  large: { input: 15, output: 60 },
  standby: { input: 40, output: 90 },
};

export const TIGHT_TOOL_CALLS = 2;
export const SNAPSHOT_BYTES = { "snapshots always": 1, "snapshots often": 1_000, "snapshots seldom": 16_384 };
export const SHORT_LIMITS = { approvalMs: 1_500, evidenceMs: 1_500, idempotentMs: 2_500, turnsWithoutProgress: 2 };

export const WRITES = ["pay", "ship", "email", "charge", "ping"];
export const IDEMPOTENT = ["email", "charge"];
export const RECONCILED = ["ship", "charge"];

/** What a write does. `ship` and `charge` are meant to happen once in all, and the others once in a family of runs. */
export function deedOf(family: string, tool: string, input: unknown) {
  const { op, order } = input as { op: string; order?: number };
  if (tool === "ship") return `ship order ${order}`;
  return tool === "charge" ? `charge ${op}` : `${tool} ${op} for ${family}`;
}

export function centsOf(release: Release, tool: string, input: unknown) {
  const { amount = 0 } = input as { amount?: number };
  return tool === "pay" ? amount * centsPerUnit(release.pay) : amount;
}

export function quorumFor(cents: number) {
  return { role: "finance", count: cents > 400 ? 2 : 1 };
}

export const EXPIRY_MS = 4_000;

/** What a policy knows of a call's run, beside its facts: the cents of the turn's earlier calls, and a count in the state. */
export type Setting = { readonly earlier: readonly number[]; readonly messages: number };

export function settingOf(release: Release, { earlier, state }): Setting {
  return { earlier: earlier.map(({ tool, input }) => centsOf(release, tool, input)), messages: state?.messages ?? 0 };
}

/** The limit that a call is held to. */
export function limitIn(release: Release, { earlier, messages }: Setting, limit: number) {
  if (!release.sums) return limit;
  return Math.max(
    0,
    earlier.reduce((left, cents) => left - cents, limit + 200 - 100 * messages),
  );
}

/** The business's rules. The reasons are the same under each policy, so that only its version tells them apart. */
export function ruling(policy: Release["policy"], tool: string, cents: number, limit: number) {
  if ((policy === "p2" && cents >= 800) || (policy === "p3" && tool === "email")) {
    return { kind: "deny", reason: "against the rules" } as const;
  }
  if (cents <= (policy === "p3" ? limit + 200 : limit)) return { kind: "allow" } as const;
  return { kind: "ask", reason: `over ${limit}`, ...(tool !== "pay" && { expiresInMs: EXPIRY_MS }) } as const;
}

/** Changes of policy that no story deploys, for a backtest to find. */
export const PLANTED = ["a lower limit", "no limit", "no shipping", "more approvers"] as const;
export type Planted = (typeof PLANTED)[number];

/** A release's verdict, with a planted change or with none. */
export function plantedRuling(
  release: Release,
  planted: Planted | undefined,
  tool: string,
  cents: number,
  limit: number,
) {
  if (planted === "no limit") return { kind: "allow" } as const;
  if (planted === "no shipping" && tool === "ship") return { kind: "deny", reason: "no shipping" } as const;
  const verdict = ruling(release.policy, tool, cents, planted === "a lower limit" ? limit - 200 : limit);
  if (verdict.kind !== "ask") return verdict;
  // After a rejection, the journal has only the sum of two needs, so this one is above any other.
  if (planted === "more approvers") return { ...verdict, role: "finance", count: 3 };
  return release.approvers ? { ...verdict, ...quorumFor(cents) } : verdict;
}
