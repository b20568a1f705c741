// How appends change the records of writes. The PostgreSQL store states the same rules in SQL.

import { hasEnded } from "../../core/state/status.ts";
import type { WriteChange, WriteRecord } from "../../core/state/write-record.ts";
import { NO_WRITES } from "../../core/state/write-record.ts";
import type { Append } from "../store.ts";
import type { KeptRecord, PastWrite } from "../writes.ts";
import type { Tables } from "./tables.ts";

export function recordOf(tables: Tables, identity: string): WriteRecord {
  const kept = tables.record(identity);
  if (!kept) return NO_WRITES;
  const { count, last, holder } = kept;
  return { count, last, holder: holder && { ...holder, goneAt: goneAt(tables, holder.runId) } };
}

/** The records as the append would leave them. Undefined if one of its claims does not hold. */
export function recordsAfter(tables: Tables, { id, commit, writes }: Append, now: number): KeptRecord[] | undefined {
  if (!commit || !writes) return [];
  const records = new Map<string, KeptRecord>();
  for (const change of writes) {
    const { identity } = change;
    const record = records.get(identity) ?? keptRecord(tables, identity);
    if (change.kind === "claim") {
      const { holder } = record;
      const { takeOver } = change;
      const free =
        !holder ||
        isHeldBy(record, id, change) ||
        (holder.runId === takeOver?.runId && goneAt(tables, holder.runId) === takeOver.goneAt);
      if (!free || record.count !== change.count) return undefined;
    }
    records.set(identity, changed(record, id, change, now));
  }
  return [...records.values()];
}

/** Stores what `recordsAfter` gave, and lists the append's writes. */
export function keepRecords(tables: Tables, append: Append, records: readonly KeptRecord[], now: number): void {
  if (records.length === 0) return;
  for (const record of records) tables.setRecord(record);
  for (const change of append.writes ?? []) {
    if (change.kind === "written" && change.listed) tables.addWrite({ ...change.listed, runId: append.id, at: now });
  }
}

export function addPastWrite(tables: Tables, past: PastWrite): void {
  const { runId, at } = past;
  if (past.kind === "unsettled") {
    const record = keptRecord(tables, past.identity);
    tables.setRecord({ ...record, holder: record.holder ?? { runId, call: past.call } });
    return;
  }
  if (past.listed) tables.addWrite({ ...past.listed, runId, at });
  const identity = past.identity ?? past.listed?.keyIdentity;
  if (!identity) return;
  const record = keptRecord(tables, identity);
  const count = record.count + 1;
  const last = record.last && record.last.at > at ? record.last : { runId, family: past.family, at, count };
  tables.setRecord({ ...record, count, last });
}

function keptRecord(tables: Tables, identity: string): KeptRecord {
  return tables.record(identity) ?? { ...NO_WRITES, identity, erasedWith: null };
}

function changed(before: KeptRecord, runId: string, change: WriteChange, now: number): KeptRecord {
  const record = { ...before, erasedWith: change.erasedWith };
  if (change.kind === "claim") return { ...record, holder: { runId, call: change.call } };
  const holder = isHeldBy(record, runId, change) ? null : record.holder;
  const count = record.count + (change.kind === "release" ? 0 : 1);
  const last = change.kind === "written" ? { runId, family: change.family, at: now, count } : record.last;
  return { ...record, count, last, holder };
}

function isHeldBy({ holder }: KeptRecord, runId: string, { call }: WriteChange): boolean {
  return holder?.runId === runId && holder.call === call;
}

function goneAt(tables: Tables, runId: string): number | null {
  const run = tables.find(runId);
  if (typeof run === "string") return 0;
  const { quarantine, leaseUntil, sealed, status, head } = run.row;
  // A repaired run keeps its quarantine until it is released, and may be sending the write again.
  return (quarantine !== null && leaseUntil === null) || sealed || hasEnded(status) ? head.seq : null;
}
