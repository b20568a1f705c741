import { NO_WRITES, type WriteChange, type WriteRecord } from "../../../src/core/state/write-record.ts";

/** A store's records of writes. */
export class Records {
  all = new Map<string, WriteRecord>();

  of(identity: string): WriteRecord {
    return this.all.get(identity) ?? NO_WRITES;
  }

  /** False, with nothing changed, if a claim does not hold. */
  change(changes: readonly WriteChange[], runId: string, at: number): boolean {
    const next = new Map(this.all);
    for (const change of changes) {
      const { count, last, holder } = next.get(change.identity) ?? NO_WRITES;
      if (change.kind === "claim" && (change.count !== count || (holder && holder.runId !== runId))) return false;
      next.set(change.identity, {
        count: change.kind === "written" || change.kind === "refused" ? count + 1 : count,
        last: change.kind === "written" ? { runId, family: change.family, at, count: count + 1 } : last,
        holder: change.kind === "claim" ? { runId, call: change.call, goneAt: null } : null,
      });
    }
    this.all = next;
    return true;
  }
}
