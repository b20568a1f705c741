// The runs that wait for a person, in the order that they began to. The types are part of the `Store` port.
import type { Status } from "../core/state/status.ts";
import type { RunRow } from "./store.ts";

/** A run, and the `waitingSince` of its last release. */
export type WaitingRun = { readonly id: string; readonly since: number };

export type WaitingQuery = {
  /** The runs whose addresses name this tenant. */
  readonly tenant?: string;
  /** Any of these, which are distinct. */
  readonly status: readonly Status[];
  /** The last run of the page before. It need not be waiting any more. */
  readonly after?: WaitingRun;
  readonly limit: number;
};

export const BEFORE_ALL: WaitingRun = { id: "", since: -1 };

/** Ids are compared as UTF-8, as the databases do. */
export function byWait(a: WaitingRun, b: WaitingRun): number {
  return a.since - b.since || Buffer.compare(Buffer.from(a.id), Buffer.from(b.id));
}

const MAY_WAIT: readonly Status[] = ["waiting", "uncertain", "blocked"];

/** For a run that no release has said it of: one that is imported, or comes from schema 1. */
export function presumedWait({ status, updatedAt }: RunRow): number | null {
  return MAY_WAIT.includes(status) ? updatedAt : null;
}

export function mayWaitInSql(status: string): string {
  return `${status} IN (${MAY_WAIT.map((each) => `'${each}'`).join(", ")})`;
}
