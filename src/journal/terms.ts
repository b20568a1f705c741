import type { ErrorCode } from "../util/codes.ts";
import type { FieldChange } from "../util/diff.ts";
import {
  amount,
  closed,
  count,
  digest,
  each,
  flag,
  json,
  kinds,
  list,
  type Of,
  oneOf,
  orNull,
  record,
  type Shape,
  text,
} from "./shape.ts";

// The values that several kinds of entry share.

const COUNTED = [
  "turns",
  "modelCalls",
  "toolCalls",
  "argumentBytes",
  "resultBytes",
  "totalBytes",
  "tokens",
  "fuel",
] as const;
export const USAGE_KEYS = [...COUNTED, "usd"] as const;
export type UsageKey = (typeof USAGE_KEYS)[number];
const usageFields = { ...each(COUNTED, count), usd: amount };
export const usage = closed(usageFields);
export const someUsage = closed({}, usageFields);
export type Usage = Of<typeof usage>;
export type Budget = Usage;

const FIRST_LIMITS = [
  "taskBytes",
  "messageBytes",
  "stateBytes",
  "argumentBytes",
  "resultBytes",
  "replyBytes",
  "excerptBytes",
  "depth",
  "nodes",
  "tools",
  "callsPerTurn",
  "childDepth",
  "stageMs",
  "hookMs",
  "modelMs",
  "settleMs",
] as const;
/**
 * Each limit that was added after format 1, with its value in a run that began without it. Never change a value. The
 * default for new runs is in core/state/limits.ts.
 */
export const ADDED_LIMITS = {
  approvalMs: 7 * 86_400_000,
  evidenceMs: 3_600_000,
  idempotentMs: 3_600_000,
  turnsWithoutProgress: 20,
  retriesLater: 25,
  journalBytes: 4 * 1024 ** 3,
  historyBytes: 32 * 1024 ** 2,
  snapshotBytes: 16 * 1024,
} satisfies Record<string, number>;
const ADDED_KEYS = Object.keys(ADDED_LIMITS) as (keyof typeof ADDED_LIMITS)[];
export const LIMIT_KEYS = [...FIRST_LIMITS, ...ADDED_KEYS] as const;
export type Limits = { readonly [K in (typeof LIMIT_KEYS)[number]]: number };
/** An added limit may be missing from the stored text. `raise` fills it in. */
export const limits = closed(each(FIRST_LIMITS, count), each(ADDED_KEYS, count)) as Shape<Limits>;
export const someLimits = closed({}, each(LIMIT_KEYS, count));

export const STAGES = ["initialize", "observe", "authorize", "reduce", "receive", "migrate"] as const;
export type Stage = (typeof STAGES)[number];

export const EFFECTS = ["read", "idempotent", "write"] as const;
export type Effect = (typeof EFFECTS)[number];

/** How widely a write happens only once. `never` is a tool's `once: false`. */
export const ONCE = ["tenant", "run", "never"] as const;
export type Once = (typeof ONCE)[number];

/** So many different people must approve, each with the role if there is one. */
export const quorum = closed({ count }, { role: text });
export type Quorum = Of<typeof quorum>;

/** Why the runtime puts a call to a person, whatever the policy says. */
export const concern = kinds({
  /**
   * The same write was made before, in this family or by another. `count` tells one such write from the next. With
   * `identical`, the run made it itself, and it has no key: only the input makes the two the same.
   */
  repeat: closed({ runId: text, at: count, count, sameFamily: flag }, { identical: flag }),
  /** A run that was deleted or is quarantined may have made the same write. */
  unsettled: closed({ runId: text }, { seq: count }),
  /** A run with no tenant made the same write, last at `at`, or is `unsettled` on it. It may not have been for this tenant. */
  untenanted: closed({ at: orNull(count), unsettled: flag }),
  /** The store was restored, and may have lost the record of this write. A lost attempt can land until `settlesAt`. */
  restored: closed({ at: count }, { settlesAt: count }),
  /** This run is a fork, and its original wrote with this tool after they parted, or may have if that is `unknown`. */
  forked: closed({ runId: text }, { unknown: flag }),
  /** A person has rejected a call to this tool. With `forOperators`, that request was, and so this one is. */
  rejected: closed({ by: orNull(text) }, { reason: text, forOperators: flag }),
  /** An approver has changed the call's input. */
  edited: closed({ by: orNull(text) }),
  /** This run or an ancestor has a message that its model has not read. It is that run's message number `count`. */
  message: closed({ runId: text, count, text }),
});
export type Concern = Of<typeof concern>;

export const reason = closed(
  { code: text as Shape<ErrorCode>, message: text },
  { raise: closed({}, { budget: record(amount), limit: text, runId: text }) },
);

const contract = closed(
  { digest, version: count, description: text, effect: oneOf(EFFECTS), input: json, output: json },
  { evidence: flag, needsApproval: flag, agent: text, independent: flag, order: list(list(text)) },
);
/** What a tool promises. Its code and its schemas' default values are no part of it. `order` is only for display. */
export type Contract = Of<typeof contract>;

export const contracts = record(contract);
/** The stored text may have the contracts' digest in their place. See packing.ts. */
const storedContracts: typeof contracts = (value) => (typeof value === "string" ? digest : contracts)(value);

export const revision = closed(
  {
    digest,
    version: count,
    /** The state's fields and their types, one to a line. Null without `initialize`. */
    stateShape: orNull(list(text)),
    provider: text,
    model: text,
    effort: orNull(text),
    /** The provider options that set the effort. */
    effortOptions: json,
    policy: orNull(text),
    /** The digest of all the contracts. */
    registry: digest,
    tools: storedContracts,
  },
  /** If `configure` gave this run another model: the digest of the revision that was deployed. */
  { deployed: digest },
);
/** What a run was last driven under. Its base is recorded beside it. */
export type Revision = Of<typeof revision>;

/** In the order that they are tried. */
export const DECISIONS = [
  "REJECT_SCHEMA",
  "MIGRATE_STATE",
  "REVALIDATE_BASE",
  "REAUTHORIZE",
  "MIGRATE_INTENT",
  "REPLAN_FROM_EVIDENCE",
  "RESUME_PENDING_INTENT",
] as const;
export type Decision = (typeof DECISIONS)[number];

const fieldChange: Shape<FieldChange> = closed({ path: text }, { from: json, to: json });

export const change = closed(
  {
    field: oneOf([
      "format",
      "program",
      "task",
      "state",
      "message",
      "base",
      "policy",
      "tools",
      "model",
      "effort",
      "instructions",
      "budget",
    ]),
    from: json,
    to: json,
  },
  { tool: text, diff: list(fieldChange) },
);
export type Change = Of<typeof change>;
