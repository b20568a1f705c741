import { hasEnded, STATUSES, type Status } from "../../core/state/status.ts";
import { tenantOf } from "../../util/address.ts";
import type { Clock } from "../../util/clock.ts";
import { invariant } from "../../util/errors.ts";
import { EMPTY_FLEET, type Fleet } from "../embedded/fleet.ts";
import { dueAt, type RunRecord } from "../embedded/rules.ts";
import { byDue, type Due, type KeyedWrite, type Loss, type Tables } from "../embedded/tables.ts";
import { contains } from "../listing.ts";
import type { InboxItem, KeptRecord, ListQuery, RunRow, SeqText, StoreState, TextKind } from "../store.ts";
import type { UsageRow } from "../usage.ts";
import { BEFORE_ALL, byWait } from "../waiting.ts";
import { Watchers } from "../watchers.ts";
import { type CounterData, eraseCounters, memoryCounters } from "./counters.ts";
import { memoryDeltas, type Watches } from "./deltas.ts";
import { emptyLine, type Line, memoryLine, moveInLine } from "./line.ts";
import { memorySchedules, type ScheduleData } from "./schedules.ts";
import { sortedIndex } from "./sorted.ts";
import { memoryUsage } from "./usage.ts";

/** All that a memory store holds, as values that `structuredClone` can copy. */
export type Data = CounterData &
  ScheduleData & {
    state: StoreState;
    loss: Loss | undefined;
    readonly keys: Map<string, number>;
    /** By key, which counts from 1. An erased run leaves null. */
    readonly runs: (Kept | null)[];
    readonly agents: Map<string, AgentIndex>;
    /** The keys of the runs with each status and parent, in order. */
    readonly children: Map<string, number[]>;
    /** Each `waitingSince`, by its run's key. */
    readonly waiting: Map<number, number>;
    readonly records: Map<string, KeptRecord>;
    writes: KeyedWrite[];
    readonly usage: Map<string, UsageRow>;
    readonly shared: Map<string, string>;
    readonly watches: Watches;
  };

type Kept = {
  state: RunRecord;
  readonly commits: string[];
  snapshots: SeqText[];
  past: SeqText[];
  /** The number of the item that has each. */
  readonly keyHashes: Map<string, number>;
  readonly unread: Map<number, InboxItem>;
};

type AgentIndex = {
  fleet: Fleet;
  readonly queue: Due[];
  readonly line: Line;
  readonly waitingOnCode: Set<number>;
  readonly undelivered: Set<number>;
};

export function memoryTables(data: Data, clock: Clock): Tables {
  const watchers = new Watchers();

  function kept(key: number): Kept {
    const run = data.runs[key];
    invariant(run, "a run that was found is kept");
    return run;
  }

  function indexOf(agent: string): AgentIndex {
    const index = data.agents.get(agent) ?? {
      fleet: EMPTY_FLEET,
      queue: [],
      line: emptyLine(),
      waitingOnCode: new Set(),
      undelivered: new Set(),
    };
    data.agents.set(agent, index);
    return index;
  }

  function childrenOf(parent: string, status: Status): number[] {
    return data.children.get(`${status} ${parent}`) ?? [];
  }

  function reindexChild(key: number, parent: string, from: Status | undefined, to: Status | undefined): void {
    const placeIn = (keys: number[]): number => sortedIndex(keys, (each) => each < key);
    if (from) childrenOf(parent, from).splice(placeIn(childrenOf(parent, from)), 1);
    if (!to) return;
    const keys = childrenOf(parent, to);
    keys.splice(placeIn(keys), 0, key);
    data.children.set(`${to} ${parent}`, keys);
  }

  /** The highest key, at most `highest`, that may pass the filter. 0 if there is none. */
  function candidate({ parent, status = STATUSES }: Partial<ListQuery>, highest: number): number {
    if (parent === undefined) return Math.min(highest, data.runs.length - 1);
    const lists = status.map((each) => childrenOf(parent, each));
    return Math.max(0, ...lists.map((keys) => keys[sortedIndex(keys, (each) => each <= highest) - 1] ?? 0));
  }

  function reindex({ key, row }: RunRecord, before: RunRecord | null, after: RunRecord | null): void {
    const [was, is] = [before?.row.status, after?.row.status];
    if (row.parent !== null && was !== is) reindexChild(key, row.parent, was, is);

    const { queue, line, waitingOnCode, undelivered } = indexOf(row.agent);
    moveInLine(line, before, after);
    if (after?.onCode === "waiting") waitingOnCode.add(key);
    else waitingOnCode.delete(key);
    if (after?.undelivered) undelivered.add(key);
    else undelivered.delete(key);
    if (after && after.waitingSince !== null) data.waiting.set(key, after.waitingSince);
    else data.waiting.delete(key);

    const from = before && dueAt(before.row);
    const to = after && dueAt(after.row);
    if (from === to) return;
    const entry = (at: number): Due => ({ id: row.id, key, at });
    const placeFor = (due: Due): number => sortedIndex(queue, (each) => byDue(each, due) < 0);
    if (from !== null) queue.splice(placeFor(entry(from)), 1);
    if (to !== null) queue.splice(placeFor(entry(to)), 0, entry(to));
  }

  function joinLine(key: number, now: number): void {
    const before = kept(key).state;
    kept(key).state = { ...before, linedAt: now };
    reindex(before, before, kept(key).state);
  }

  return {
    read: async (work) => work(),
    write: async (work) => work(),

    ...memoryCounters(data),
    ...memoryUsage(data),
    ...memorySchedules(data),

    state: () => data.state,
    setState(state) {
      data.state = state;
      data.loss = undefined;
    },
    loss: () => data.loss,

    find(id) {
      const key = data.keys.get(id);
      return key === undefined ? "missing" : (data.runs[key]?.state ?? "deleted");
    },
    insert(fresh) {
      const state = { ...fresh, key: data.runs.length };
      data.keys.set(state.row.id, state.key);
      data.runs.push({ state, commits: [], snapshots: [], past: [], keyHashes: new Map(), unread: new Map() });
      reindex(state, null, state);
      return state;
    },
    update(before, after) {
      kept(before.key).state = after;
      reindex(before, before, after);
    },
    erase(run) {
      data.runs[run.key] = null;
      reindex(run, run, null);
      data.writes = data.writes.filter(({ row }) => row.runId !== run.row.id || row.keyIdentity !== null);
    },
    eraseRecords(id) {
      for (const { identity, erasedWith } of data.records.values())
        if (erasedWith === id) data.records.delete(identity);
      eraseCounters(data, id);
    },
    insertErased: (id) => void data.keys.set(id, data.runs.push(null) - 1),
    idsAfter: (after, limit) => [...data.keys].slice(after, after + limit).map(([id, key]) => ({ key, id })),
    unfinished: () => data.runs.flatMap((run) => (run && isUnfinished(run.state) ? run.state.row.id : [])),
    list(filter, highest, limit) {
      const found: RunRecord[] = [];
      for (let key = candidate(filter, highest); key > 0 && found.length < limit; key = candidate(filter, key - 1)) {
        const state = data.runs[key]?.state;
        if (state && matches(state.row, filter) && contains(state.row, filter.containing)) found.push(state);
      }
      return found;
    },
    waiting: ({ tenant, status, after = BEFORE_ALL, limit }) =>
      [...data.waiting]
        .map(([key, since]) => ({ row: kept(key).state.row, since }))
        .filter(({ row }) => matches(row, { tenant, status }))
        .map(({ row, since }) => ({ id: row.id, since }))
        .filter((run) => byWait(run, after) > 0)
        .sort(byWait)
        .slice(0, limit),
    ...memoryLine((agent) => indexOf(agent).line, joinLine),
    queue: (agent, limit) => indexOf(agent).queue.slice(0, limit),
    waitingOnCode: (agent) => [...indexOf(agent).waitingOnCode].map((key) => kept(key).state),
    undelivered: (agent, kind, limit) =>
      [...indexOf(agent).undelivered]
        .filter((key) => kept(key).state.undelivered === kind)
        .sort((a, b) => a - b)
        .slice(0, limit)
        .map((key) => kept(key).state),

    addCommit({ key }, seq, text) {
      if (seq - 1 in kept(key).commits) return false;
      kept(key).commits[seq - 1] = text;
      return true;
    },
    *commits({ key }, after) {
      const { commits } = kept(key);
      for (let seq = after + 1; seq <= commits.length; seq++) {
        // A damaged run that has moved here may have a gap.
        const text = commits[seq - 1];
        if (text !== undefined) yield { seq, text };
      }
    },

    addSnapshot({ key }, seq, { text, keepFrom, past, newPast }) {
      const run = kept(key);
      run.snapshots = [...run.snapshots.filter((each) => each.seq >= keepFrom), { seq, text }];
      if (newPast) run.past = [];
      if (past !== undefined) run.past.push({ seq, text: past });
    },
    snapshot({ key }, seq) {
      const found = kept(key).snapshots.findLast((each) => each.seq <= seq);
      return found && { ...found };
    },
    *past({ key }, after) {
      for (const piece of kept(key).past) if (piece.seq > after) yield { ...piece };
    },

    putShared({ digest, text }) {
      data.shared.set(digest, text);
    },
    sharedText: (digest) => data.shared.get(digest),
    sharedAfter: (after, limit) =>
      [...data.shared.keys()]
        .filter((digest) => digest > after)
        .sort()
        .slice(0, limit)
        .map((digest) => ({ digest, text: data.shared.get(digest) as string })),

    *textsAfter(kind, afterKey, afterN) {
      for (let key = afterKey; key < data.runs.length; key++) {
        const run = data.runs[key];
        if (!run) continue;
        for (const { n, name = "", text } of textsOf(run, kind))
          if (key > afterKey || n > afterN) yield { key, kind, id: run.state.row.id, n, name, text };
      }
    },
    rewrite({ kind, id, n, text, to }) {
      const run = data.runs[data.keys.get(id) ?? 0];
      if (!run) return;
      const replaced = (each: SeqText): SeqText => (each.seq === n && each.text === text ? { seq: n, text: to } : each);
      const [item, { row }] = [run.unread.get(n), run.state];
      if (kind === "commit" && run.commits[n - 1] === text) run.commits[n - 1] = to;
      if (kind === "snapshot") run.snapshots = run.snapshots.map(replaced);
      if (kind === "past") run.past = run.past.map(replaced);
      if (kind === "item" && item?.body === text) run.unread.set(n, { ...item, body: to });
      if (kind === "reason" && row.quarantine?.message === text)
        run.state = { ...run.state, row: { ...row, quarantine: { ...row.quarantine, message: to } } };
    },
    compact: async () => {},

    hasItem: ({ key }, keyHash) => kept(key).keyHashes.has(keyHash),
    addItem({ key }, { n, keyHash, body }) {
      kept(key).keyHashes.set(keyHash, n);
      if (body !== null) kept(key).unread.set(n, { n, keyHash, body });
    },
    allItems: ({ key }) =>
      [...kept(key).keyHashes].map(([keyHash, n]) => ({ n, keyHash, body: kept(key).unread.get(n)?.body ?? null })),
    items: ({ key }, after) => [...kept(key).unread.values()].filter(({ n }) => n > after).map((item) => ({ ...item })),
    consumeItems({ key, inboxRead }, through) {
      for (let n = inboxRead + 1; n <= through; n++) kept(key).unread.delete(n);
    },

    record: (identity) => data.records.get(identity),
    setRecord: (record) => void data.records.set(record.identity, record),
    recordsAfter: (after, limit) =>
      [...data.records.values()]
        .filter(({ identity }) => identity > after)
        .sort((a, b) => (a.identity < b.identity ? -1 : 1))
        .slice(0, limit),
    addWrite: (row) => void data.writes.push({ key: (data.writes.at(-1)?.key ?? 0) + 1, row }),
    writes: ({ tenant, tool, keyIdentity }, before, limit) =>
      data.writes
        .filter(({ row }) => tenant === undefined || tenantOf(row.runId) === tenant)
        .filter(({ row }) => row.tool === (tool ?? row.tool) && row.keyIdentity === (keyIdentity ?? row.keyIdentity))
        .filter(({ key, row }) => (row.at - before.at || key - before.key) < 0)
        .sort((a, b) => b.row.at - a.row.at || b.key - a.key)
        .slice(0, limit),
    writtenTools: () => [...new Set(data.writes.map(({ row }) => row.tool))],
    writesAfter: (after, limit) => data.writes.filter(({ key }) => key > after).slice(0, limit),

    fleet: (agent) => indexOf(agent).fleet,
    setFleet(agent, fleet) {
      indexOf(agent).fleet = fleet;
    },
    agents: () => [...data.agents.keys()],
    agentsOf: (runtime) =>
      [...data.agents]
        .filter(([, { fleet }]) => fleet.members.some((each) => each.runtime === runtime))
        .map(([name]) => name),

    ...memoryDeltas(data),
    hint(id) {
      if (watchers.active) clock.soon(() => watchers.notify(id));
    },
    watch: (listener) => watchers.add(listener),
    scrub: async () => {},
    close: async () => {},
  };
}

function textsOf(run: Kept, kind: TextKind): { n: number; name?: string; text: string }[] {
  const { quarantine } = run.state.row;
  if (kind === "reason") return quarantine ? [{ n: 0, name: quarantine.code, text: quarantine.message }] : [];
  if (kind === "item")
    return [...run.unread.values()].map(({ n, keyHash, body }) => ({ n, name: keyHash, text: body }));
  if (kind === "commit") return run.commits.flatMap((text, at) => ({ n: at + 1, text }));
  return (kind === "past" ? run.past : run.snapshots).map(({ seq, text }) => ({ n: seq, text }));
}

function isUnfinished({ row, undelivered }: RunRecord): boolean {
  return !row.sealed && (!hasEnded(row.status) || dueAt(row) !== null || undelivered !== null);
}

function matches(
  row: RunRow,
  { tenant, status, agent, parent, labels = {}, updatedBefore }: Partial<ListQuery>,
): boolean {
  return (
    (tenant === undefined || tenantOf(row.id) === tenant) &&
    (status === undefined || status.includes(row.status)) &&
    (agent === undefined || row.agent === agent) &&
    (parent === undefined || row.parent === parent) &&
    (updatedBefore === undefined || row.updatedAt < updatedBefore) &&
    Object.entries(labels).every(([name, value]) => row.labels[name] === value)
  );
}
