import type { Runtime } from "../runtime/api.ts";
import { internalsOf } from "../runtime/internals.ts";
import { KeelsonError } from "../util/errors.ts";
import type { RunSummary, Status } from "./api-types.ts";
import { LruCache } from "./lru-cache.ts";
import { viewFor } from "./scope.ts";

/** Damage and a worker's death change nothing in a run's row, so what was read is trusted only this long. */
const TRUSTED_MS = 30_000;
const RUNNING_TRUSTED_MS = 3_000;

/** Gives listed runs the status that their own pages show. The index does not know of a dead worker or a damaged journal. */
export class Statuses {
  private readonly known = new LruCache<{ readonly at: number; readonly status: Status }>(5_000, TRUSTED_MS);

  async corrected<List extends { readonly runs: RunSummary[] }>(runtime: Runtime, list: List): Promise<List> {
    const runs: RunSummary[] = [];
    // One at a time, since each may be large.
    for (const run of list.runs) runs.push({ ...run, status: await this.statusOf(runtime, run) });
    return { ...list, runs };
  }

  private async statusOf(runtime: Runtime, { id, tenant, status, checkpoint }: RunSummary): Promise<Status> {
    const key = JSON.stringify([tenant, id, status, checkpoint]);
    const known = this.known.peek(key);
    if (known && Date.now() - known.at < (status === "running" ? RUNNING_TRUSTED_MS : TRUSTED_MS)) return known.status;
    try {
      const { run } = await internalsOf(viewFor(runtime, tenant)).latest(id);
      this.known.drop(key);
      return this.known.use(key, () => ({ at: Date.now(), status: run.status })).status;
    } catch (thrown) {
      // One run that cannot be read, or has just been deleted, must not hide the others.
      if (thrown instanceof KeelsonError && thrown.code !== "STORE_UNAVAILABLE") return status;
      throw thrown;
    }
  }
}
