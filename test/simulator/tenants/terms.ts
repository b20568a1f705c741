// What the tenants' agent promises, and what the outside world writes down about it.

export type Tenant = string | null;
export const TENANTS: readonly Tenant[] = [null, "acme", "bolt"];

export const MINUTE_MS = 60_000;
/** Quotas on the cents of all writes. A tenant's own cents and tokens are bounded by its plan. */
export const CENTS_A_MINUTE = 1_500;
export const CENTS_A_FAMILY = 900;

export type Plan = {
  readonly model: string;
  readonly cents: number;
  readonly tokens: number;
  readonly family: number;
};

export const THROTTLES = {
  lookup: { concurrent: 1, per: "store" },
  refund: { concurrent: 2, per: "store" },
  pay: { concurrent: 1, per: "tenant" },
  email: { perMinute: 3, per: "store" },
} as const;

export type Tool = keyof typeof THROTTLES;

/** `run` and `family` are addresses. Calls with the same `op` in one tenant mean the same. */
export type Order = {
  readonly tenant: Tenant;
  readonly run: string;
  readonly family: string;
  readonly tool: string;
  readonly op: string;
  readonly cents: number;
};

/** The store's counters at one moment. `unfinished` are the runs that exist or did, and have not completed. */
export type Reading = {
  readonly amounts: readonly { quota: "cents" | "tokens" | "family" | "minute"; of: Tenant; used: number }[];
  readonly permits: readonly { tool: Tool; tenant: Tenant; used: number }[];
  readonly unfinished: readonly string[];
};

export type TenantHappening =
  | { kind: "plan"; tenant: Tenant; plan: Plan }
  | { kind: "configured"; run: string; model: string }
  /** `shown` are the tenants whose receipts the prompt held. */
  | { kind: "billed"; tenant: Tenant; run: string; model: string; tokens: number; shown: Tenant[]; calls: Order[] }
  /** A request is open until it has landed, or its sender has been told that it broke off. */
  | ({ kind: "opened"; n: number; key: string } & Order)
  | { kind: "usage shown"; tenant: Tenant; of: Tenant[] }
  | { kind: "closed"; n: number }
  | ({ kind: "paid" } & Order)
  | ({ kind: "reading" } & Reading);
