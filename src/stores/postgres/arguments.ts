// The port's values, in the shapes that the schema's functions take.

import { addressOf } from "../../util/address.ts";
import { fingerprint } from "../../util/fingerprint.ts";
import { toBillionths } from "../counters.ts";
import { sharedTextsOf } from "../kept-texts.ts";
import { fingerprintsOfRun, highestKey, labelFingerprints } from "../listing.ts";
import { releaseMark } from "../rows.ts";
import type { Append, Contents, ListQuery, MoreCommits, MovedRun, NewRun, PastWrite } from "../store.ts";
import { monthOf, rollUp, type UsageRow, usageRowsOf } from "../usage.ts";
import { BEFORE_ALL, type WaitingQuery } from "../waiting.ts";
import { textArray } from "./text-array.ts";

// Labels, reasons and names travel as JSON inside a string, because PostgreSQL cannot unpack a string that holds NUL.

/** A bigint cannot be infinite. */
export function pageBytes(bytes: number = Number.POSITIVE_INFINITY): number {
  return Math.min(Math.ceil(bytes), Number.MAX_SAFE_INTEGER);
}

export function newRunRecords(runs: readonly NewRun[]): object[] {
  let texts = 0;
  return runs.map((run, index) => {
    const { id, agent, parent, labels, head, commits, start, priority, mark, keys, original, parentAt } = run;
    texts += commits.length;
    return {
      place: index + 1,
      id,
      agent,
      parent,
      labels: JSON.stringify(labels),
      fingerprints: fingerprintsOfRun({ id, labels }),
      seq: head.seq,
      digest: head.digest,
      priority,
      mark,
      original,
      parent_epoch: parentAt?.epoch,
      parent_digest: parentAt?.digest,
      key_hashes: [...new Set(keys)].map(fingerprint),
      texts_before: texts - commits.length,
      text_count: commits.length,
      ...("leaseMs" in start ? { status: "running", lease_ms: start.leaseMs } : start),
    };
  });
}

export function appendColumns(appends: readonly Append[]): unknown[] {
  const texts = (of: (append: Append) => string | undefined): Buffer => textArray(appends.map(of));
  const literals = (of: (append: Append) => number | boolean): string => `{${appends.map(of).join()}}`;
  return [
    texts(({ id }) => id),
    literals(({ epoch }) => epoch),
    literals(({ head }) => head.seq),
    texts(({ head }) => head.digest),
    texts(({ commit }) => commit?.digest),
    literals(({ inboxRead }) => inboxRead),
    literals(({ guarded }) => guarded),
    literals(({ progress }) => progress),
    texts(releaseRecord),
    texts(({ commit }) => commit?.text),
    changeRecords(appends),
    counterRecords(appends),
    usageInAll(appends),
    usageRecords(appends),
    ...snapshotColumns(appends),
    ...sharedColumns(appends),
  ];
}

export function sharedColumns(batch: readonly (NewRun | Append)[]): unknown[] {
  const shared = sharedTextsOf(batch);
  if (shared.length === 0) return [undefined, undefined];
  return [textArray(shared.map(({ digest }) => digest)), textArray(shared.map(({ text }) => text))];
}

function snapshotColumns(appends: readonly Append[]): unknown[] {
  if (!appends.some(({ snapshot }) => snapshot)) return [undefined, undefined, undefined, undefined];
  return [
    textArray(appends.map(({ snapshot }) => snapshot?.text)),
    appends.map(({ snapshot }) => snapshot?.keepFrom),
    textArray(appends.map(({ snapshot }) => snapshot?.past)),
    appends.map(({ snapshot }) => snapshot?.newPast),
  ];
}

export function changeRecords(appends: readonly Append[]): string | undefined {
  const changes = appends.flatMap(({ id, commit, writes = [] }, index) =>
    commit ? writes.map((change) => ({ change, place: index + 1, id, sole: writes.length === 1 })) : [],
  );
  if (changes.length === 0) return undefined;
  const byIdentity = Map.groupBy(changes, ({ change }) => change.identity);
  const records = changes.map(({ change, place, id, sole }) => ({
    place,
    run_id: id,
    identity: change.identity,
    shared: byIdentity.get(change.identity)?.length !== 1,
    sole,
    kind: change.kind,
    call: change.call,
    erased_with: change.erasedWith,
    ...(change.kind === "claim" && {
      count: change.count,
      take_over: change.takeOver?.runId,
      gone_at: change.takeOver?.goneAt,
    }),
    ...(change.kind === "written" && {
      family: change.family,
      tool: change.listed?.tool,
      key_identity: change.listed?.keyIdentity,
      approved_by: JSON.stringify(change.listed?.approvedBy),
    }),
  }));
  return JSON.stringify(records);
}

function counterRecords(appends: readonly Append[]): string | undefined {
  const records = appends.flatMap(({ commit, counters = [] }, index) =>
    (commit ? counters : []).map((change) => ({
      place: index + 1,
      counter: change.counter,
      max: change.max === undefined ? null : String(toBillionths(change.max)),
      ...(change.kind === "add"
        ? { amount: String(toBillionths(change.amount)), erased_with: change.erasedWith }
        : { permit: change.permit, until: change.until }),
    })),
  );
  return records.length > 0 ? JSON.stringify(records) : undefined;
}

export function usageRecords(batch: readonly (NewRun | Append)[]): string | undefined {
  const records = batch.flatMap(({ id, usage }, index) =>
    usage?.length ? rollUp(usageRowsOf(id, usage)).map((row) => usageRecord(row, index + 1)) : [],
  );
  return records.length > 0 ? JSON.stringify(records) : undefined;
}

function usageInAll(appends: readonly Append[]): string | undefined {
  const sums = rollUp(appends.flatMap(({ id, usage }) => usageRowsOf(id, usage)));
  return sums.length > 0 ? JSON.stringify(sums.map((row) => usageRecord(row))) : undefined;
}

function usageRecord(row: UsageRow, place?: number): object {
  const { tenant, day, agent, model, runs, tokens, priced } = row;
  return {
    place,
    month: monthOf(day),
    tenant,
    day,
    agent,
    model,
    runs,
    model_calls: row.modelCalls,
    tool_calls: row.toolCalls,
    tokens,
    nano_usd: row.nanoUsd,
    priced,
  };
}

export function listValues(query: ListQuery): unknown[] {
  const { tenant, status, agent, parent, labels = {}, updatedBefore = Number.MAX_SAFE_INTEGER, cursor, limit } = query;
  return [status, agent, parent, labelFingerprints(labels, tenant), updatedBefore, highestKey(cursor), limit + 1];
}

export function waitingValues({ tenant, status, after = BEFORE_ALL, limit }: WaitingQuery): unknown[] {
  return [status, after.since, after.id, addressOf(tenant, ""), limit];
}

function releaseRecord(append: Append): string | undefined {
  if (!append.release) return undefined;
  const { status, wakeAt, onCode, quarantine, undelivered, waitingSince } = append.release;
  return JSON.stringify({
    mark: releaseMark(append),
    status,
    wake_at: wakeAt,
    on_code: onCode,
    quarantine: quarantine && JSON.stringify(quarantine),
    undelivered,
    waiting_since: waitingSince,
  });
}

/** Each list's place is that of its run in the batch. */
export function pastRecords(lists: readonly (readonly PastWrite[] | undefined)[]): string | undefined {
  const records = lists.flatMap((list = [], index) =>
    list.map((past) => ({
      place: index + 1,
      run_id: past.runId,
      at: past.at,
      ...(past.kind === "unsettled"
        ? { identity: past.identity, call: past.call }
        : {
            identity: past.identity ?? past.listed?.keyIdentity,
            key_identity: past.listed?.keyIdentity,
            family: past.family,
            tool: past.listed?.tool,
            approved_by: JSON.stringify(past.listed?.approvedBy),
          }),
    })),
  );
  return records.length > 0 ? JSON.stringify(records.map((record, n) => ({ n, ...record }))) : undefined;
}

export function contentsRecord({ records, writes, runs, usage, ...rest }: Contents): string {
  return JSON.stringify({
    ...rest,
    usage: usage?.map((row) => usageRecord(row)),
    records: records?.map(({ holder, erasedWith, ...rest }) => ({
      ...rest,
      holder_run: holder?.runId,
      holder_call: holder?.call,
      erased_with: erasedWith,
    })),
    writes: writes?.map(({ runId, tool, keyIdentity, approvedBy, at }) => ({
      run_id: runId,
      tool,
      key_identity: keyIdentity,
      approved_by: JSON.stringify(approvedBy),
      at,
    })),
    runs: runs?.map((run) =>
      typeof run === "string" ? { id: run } : "after" in run ? commitsRecord(run) : movedRunRecord(run),
    ),
  });
}

function commitsRecord({ head, ...rest }: MoreCommits): object {
  return { ...rest, ...head };
}

function movedRunRecord({
  row,
  commits,
  items,
  inboxPosted,
  inboxRead,
  priority,
  urgent,
  waitingSince,
}: MovedRun): object {
  const { head, labels, quarantine, leaseUntil, wakeAt, createdAt, updatedAt, ...rest } = row;
  return {
    ...rest,
    ...head,
    labels: JSON.stringify(labels),
    fingerprints: fingerprintsOfRun(row),
    quarantine: quarantine && JSON.stringify(quarantine),
    lease_until: leaseUntil,
    wake_at: wakeAt,
    created_at: createdAt,
    updated_at: updatedAt,
    inbox_posted: inboxPosted,
    inbox_read: inboxRead,
    priority,
    urgent,
    waiting_since: waitingSince,
    commits,
    items,
  };
}
