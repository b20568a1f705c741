import { approversIn } from "../../core/state/approvers.ts";
import { identityOf, wholeTenant } from "../../core/state/identity.ts";
import { checkOptions } from "../../util/validator.ts";
import { expectBackfilled } from "../io/past-writes.ts";
import type { StoreClient } from "../io/store-client.ts";
import { openCursor, sealCursor } from "./cursors.ts";

export type WritesOptions = {
  readonly tool?: string;
  /** What the tool's `key` gave. It needs `tool`. */
  readonly key?: string | number;
  readonly cursor?: string;
  /** Default 50, and at most 1,000. */
  readonly limit?: number;
};

export type WriteSummary = {
  readonly runId: string;
  readonly tenant: string | null;
  readonly tool: string;
  readonly at: number;
  /** The names in `approvers`, with commas between, or null if there are none. */
  readonly approvedBy: string | null;
  /** Everyone who approved it and was named. */
  readonly approvers: readonly string[];
};

/** Newest first. There are more while `cursor` is set. */
export type WritesPage = { readonly writes: WriteSummary[]; readonly cursor?: string };

export async function writes(store: StoreClient, options: WritesOptions): Promise<WritesPage> {
  const validator = checkOptions("writes", options, ["tool", "key", "cursor", "limit"]);
  const { key } = options;
  const tool = options.tool === undefined ? undefined : validator.at("tool").name(options.tool);
  const limit = validator.at("limit").integer(options.limit ?? 50, 1, 1_000);
  if (key !== undefined) {
    validator.at("key").expect(typeof key === "string" || Number.isFinite(key), "be text or a finite number");
    validator.at("key").expect(tool !== undefined, "come with its tool");
  }
  const secret = await expectBackfilled(store, "The writes of release 0.1.0's runs are");
  const keyIdentity =
    tool && key !== undefined ? identityOf(secret, wholeTenant(), { tool, key: String(key) }) : undefined;
  const { rows, cursor } = await store.listWrites({
    tool,
    keyIdentity,
    cursor: await openCursor(store, options.cursor),
    limit,
  });
  return {
    writes: rows.map(({ runId, tenant, tool, at, approvedBy }) => ({
      runId,
      tenant,
      tool,
      at,
      ...approvalFields(approvedBy),
    })),
    ...(await sealCursor(store, cursor)),
  };
}

function approvalFields(listed: string | null): Pick<WriteSummary, "approvedBy" | "approvers"> {
  const approvers = approversIn(listed);
  return { approvedBy: approvers.length > 0 ? approvers.join(", ") : null, approvers };
}
