import type { Context } from "hono";
import type { Runtime } from "../runtime/api.ts";
import { KeelsonError } from "../util/errors.ts";
import type { KnownViewer } from "../util/viewer.ts";

/** The runs that one request may reach. No route is given any other runtime. */
export type Scope = { readonly tenant: string | null; readonly runtime: Runtime };

/** A viewer who has no tenant may name one in the query. */
export function scopeOf(runtime: Runtime, viewer: KnownViewer, c: Context): Scope {
  const named = c.req.query("tenant");
  const tenant = viewer.tenant ?? named ?? null;
  if (named !== undefined && named !== tenant)
    throw new KeelsonError("TENANT_FORBIDDEN", "That address is for another tenant. Go to your own inbox or runs.");
  return { tenant, runtime: viewFor(runtime, tenant) };
}

export function viewFor(runtime: Runtime, tenant: string | null): Runtime {
  return tenant === null ? runtime : runtime.forTenant(tenant);
}

/** What a cache keeps a run under, since two tenants may use one id. */
export function cacheKey(tenant: string | null, id: string): string {
  return JSON.stringify([tenant, id]);
}
