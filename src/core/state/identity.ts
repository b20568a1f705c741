// A write is known by what it does, so that the same write is recognised whoever proposes it, and whenever.
import { createHmac } from "node:crypto";
import { canonical } from "../../journal/canonical.ts";
import type { Json } from "../../util/json.ts";

/** What a write does: its tool, and its `key` if it has one, or else its input. */
export type Write = { readonly tool: string; readonly key?: string | undefined; readonly input?: Json };

/** Where it happens only once: in one tenant, and with `within`, only in that run or its family. */
export type Scope = { readonly tenant: string | null; readonly within: string | null };

export function wholeTenant(tenant: string | null = null): Scope {
  return { tenant, within: null };
}

/** An HMAC under the store's secret, so that a record which outlives its run gives no key or input away. */
export function identityOf(secret: string, { tenant, within }: Scope, { tool, key, input }: Write): string {
  const what = key === undefined ? `input ${canonical(input)}` : `key ${key}`;
  const text = `${JSON.stringify([tenant, within, tool])} ${what}`;
  return createHmac("sha256", secret).update(text).digest("hex").slice(0, 32);
}
