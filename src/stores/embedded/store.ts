import { hasEnded } from "../../core/state/status.ts";
import type { Clock } from "../../util/clock.ts";
import { invariant } from "../../util/errors.ts";
import { fingerprint } from "../../util/fingerprint.ts";
import { PAGE, takePage } from "../contents.ts";
import { fromBillionths } from "../counters.ts";
import { expectKeyring, sharedTextsOf } from "../kept-texts.ts";
import { highestKey, pageOf, writesBefore, writesPageOf } from "../listing.ts";
import { headOf } from "../rows.ts";
import { isMoving, isMovingIn, markOf, REPORTED } from "../state.ts";
import type {
  Append,
  AppendResult,
  InboxItem,
  Lease,
  NewRun,
  NoticeKind,
  Post,
  Renewal,
  RunRow,
  Store,
  StoreState,
} from "../store.ts";
import { turnKeeper } from "../turns.ts";
import { rollUp, type UsageRow, usageRowsOf } from "../usage.ts";
import { contentsAt } from "./contents.ts";
import { counterOf, countersAfter, keepCounters, sweepPermits } from "./counters.ts";
import { deltaCalls, sweepWatches } from "./deltas.ts";
import { announced, isPassedOver, newerThan } from "./fleet.ts";
import { rewrite, textsAt } from "./kept-texts.ts";
import { inTurn } from "./line.ts";
import {
  appended,
  claimed,
  created,
  dueAt,
  holds,
  judgeAppend,
  markedDelivered,
  posted,
  type RunRecord,
  wokenByCode,
} from "./rules.ts";
import { changeSchedule, dueSchedules, isCurrent } from "./schedules.ts";
import { changeState, checkedState, noticeRestore } from "./state.ts";
import { byDue, type Due, type Tables } from "./tables.ts";
import { addPastWrite, keepRecords, recordOf, recordsAfter } from "./writes.ts";

/** The Store that applies the rules in this process, over tables in memory or in SQLite. */
export function embeddedStore(tables: Tables, clock: Clock, keyring?: string): Store {
  // The time is read inside the transaction, so that waiting for a lock never shortens a lease.
  const read = <T>(work: (now: number) => T): Promise<T> => tables.read(() => work(clock.now()));
  const writeUnchecked = <T>(work: (now: number) => T): Promise<T> =>
    tables.write(() => {
      expectKeyring(tables.state(), keyring);
      return work(clock.now());
    });
  const writeState = <T>(work: (now: number, state: StoreState) => T): Promise<T> =>
    tables.write(() => {
      const now = clock.now();
      return work(now, checkedState(tables, now));
    });
  const write = <T>(work: (now: number, state: StoreState) => T): Promise<T> =>
    writeUnchecked((now) => work(now, checkedState(tables, now)));

  const turnsOf = turnKeeper();

  function unreadOf(run: RunRecord, after: number): InboxItem[] {
    return run.inboxPosted > after ? tables.items(run, Math.max(after, run.inboxRead)) : [];
  }

  function createOne(fresh: NewRun, state: StoreState, now: number): boolean {
    if (state.movedTo || isMovingIn(state) || tables.find(fresh.id) !== "missing") return false;
    if (fresh.original !== undefined && typeof tables.find(fresh.original) === "string") return false;
    if (fresh.parentAt) {
      const parent = tables.find(fresh.parent ?? "");
      const { epoch, digest } = fresh.parentAt;
      if (typeof parent === "string" || parent.row.epoch !== epoch || parent.row.head.digest !== digest) return false;
    }
    const keys = [...new Set(fresh.keys)];
    const run = tables.insert(created(fresh, keys.length, markOf(state), now));
    for (const [index, key] of keys.entries())
      tables.addItem(run, { n: index + 1, keyHash: fingerprint(key), body: null });
    for (const past of fresh.pastWrites ?? []) addPastWrite(tables, past);
    for (const [index, text] of fresh.commits.entries()) tables.addCommit(run, index + 1, text);
    if (run.row.wakeAt !== null) tables.hint(fresh.id);
    return true;
  }

  function createAll(runs: readonly NewRun[], state: StoreState, now: number): boolean[] {
    for (const shared of sharedTextsOf(runs)) tables.putShared(shared);
    const added = runs.map((run) => createOne(run, state, now));
    const spent = runs.flatMap(({ id, usage }, at) => (added[at] ? usageRowsOf(id, usage) : []));
    for (const row of rollUp(spent)) tables.addUsage(row);
    return added;
  }

  function take(run: RunRecord, leaseMs: number, explicit: boolean, now: number): RunRow {
    const after = claimed(run, leaseMs, explicit, now);
    tables.update(run, after);
    return after.row;
  }

  function renewOne(lease: Lease, leaseUntil: number): Renewal {
    const run = tables.find(lease.id);
    if (typeof run === "string" || !holds(run, lease)) return { held: false };
    tables.update(run, { ...run, row: { ...run.row, leaseUntil } });
    return { held: true, unread: unreadOf(run, run.inboxRead) };
  }

  function appendOne(append: Append, now: number, spent: UsageRow[]): AppendResult {
    const records = recordsAfter(tables, append, now);
    const counters = countersAfter(tables, append, now);
    if (records && counters && !append.snapshot && tables.appendPlain?.(append, now)) {
      keepRecords(tables, append, records, now);
      keepCounters(tables, counters, now);
      spent.push(...usageRowsOf(append.id, append.usage));
      return { kind: "stored", unread: [] };
    }
    const run = tables.find(append.id);
    if (typeof run === "string") return { kind: "fenced" };
    const verdict = judgeAppend(run, append);
    if (verdict === "fenced") return { kind: "fenced" };
    if (verdict === "apply") {
      if (!records || !counters) return { kind: "conflict", unread: unreadOf(run, append.inboxRead) };
      if (append.commit && !tables.addCommit(run, append.head.seq + 1, append.commit.text)) return { kind: "fenced" };
      if (append.commit && append.snapshot) tables.addSnapshot(run, append.head.seq + 1, append.snapshot);
      const after = appended(run, append, now);
      if (after.inboxRead > run.inboxRead) tables.consumeItems(run, after.inboxRead);
      tables.update(run, after);
      keepRecords(tables, append, records, now);
      keepCounters(tables, counters, now);
      if (append.commit) spent.push(...usageRowsOf(append.id, append.usage));
      if (after.row.wakeAt !== null || after.undelivered) tables.hint(append.id);
    }
    return { kind: verdict === "unread" ? "unread" : "stored", unread: unreadOf(run, append.inboxRead) };
  }

  function postOne(id: string, item: Post, now: number): Awaited<ReturnType<Store["post"]>> {
    const run = tables.find(id);
    if (typeof run === "string") return run;
    if (item.n !== undefined && item.n !== run.inboxPosted + 1) return "duplicate";
    const keyHash = fingerprint(item.key);
    if (tables.hasItem(run, keyHash)) return "duplicate";
    if (run.row.sealed) return "sealed";
    if (hasEnded(run.row.status)) return "ended";
    const after = posted(run, item, now);
    tables.addItem(run, { n: after.inboxPosted, keyHash, body: item.body });
    tables.update(run, after);
    tables.hint(id);
    return "posted";
  }

  function withNotices(agent: string, queue: Due[], limit: number, kinds: readonly NoticeKind[], now: number): Due[] {
    const notices = noticesOf(agent, limit, kinds, now);
    const ids = new Set(notices.map(({ row }) => row.id));
    return [
      ...queue.filter(({ id }) => !ids.has(id)),
      ...notices.map(({ key, row }) => ({ id: row.id, key, at: now })),
    ];
  }

  /** The runs that go before the line. */
  function aheadOf(agent: string, limit: number, kinds: readonly NoticeKind[], now: number): string[] {
    const notices = noticesOf(agent, limit, kinds, now);
    return [...tables.lapsed(agent, now, limit), ...notices.map(({ row }) => row.id)];
  }

  function noticesOf(agent: string, limit: number, kinds: readonly NoticeKind[], now: number): RunRecord[] {
    return kinds
      .flatMap((kind) => tables.undelivered(agent, kind, limit))
      .filter(({ row }) => (dueAt(row) ?? Infinity) > now);
  }

  return {
    state: async () =>
      (await read((now) => (tables.loss() ? undefined : { now, state: tables.state() }))) ??
      writeState((now, state) => ({ now, state })),

    changeState: (change) => writeState((now, state) => changeState(tables, change, state, now)),

    reportRestore: (since) =>
      write((now, state) => {
        const known = state.noticedAt !== null && state.noticedAt > since;
        return { now, state: known ? state : noticeRestore(tables, { cause: REPORTED, quiet: false }, now) };
      }),

    contents: (place) => read(() => contentsAt(tables, place)),

    under: (id) => embeddedStore(tables, clock, id),
    texts: (kind, after) => read(() => textsAt(tables, kind, after)),
    rewrite: (changes) =>
      write(() => {
        for (const change of changes) rewrite(tables, change);
      }),
    async compact() {
      await tables.write(() => sweepWatches(tables, Number.MAX_SAFE_INTEGER));
      await tables.compact();
    },

    create: (runs) =>
      write((now, state) => ({ now, state, mark: markOf(state), created: createAll(runs, state, now) })),

    load: (id, after = 0, page = { bytes: Number.POSITIVE_INFINITY }) =>
      read((now) => {
        const run = tables.find(id);
        if (typeof run === "string") return run;
        const { row, inboxPosted, inboxRead } = run;
        const snapshot =
          page.snapshot === undefined ? undefined : tables.snapshot(run, Math.min(page.snapshot, row.head.seq));
        const commits = takePage(tables.commits(run, snapshot ? snapshot.seq - 1 : after), page.bytes).map(
          ({ text }) => text,
        );
        return {
          now,
          row,
          commits,
          ...(snapshot && { snapshot }),
          inbox: unreadOf(run, inboxRead),
          inboxPosted,
          inboxRead,
        };
      }),

    past: (id, after, bytes) =>
      read(() => {
        const run = tables.find(id);
        return typeof run === "string" ? [] : takePage(tables.past(run, after), bytes);
      }),

    sharedText: (digest) => read(() => tables.sharedText(digest)),

    heads: (ids) =>
      read((now) =>
        ids.flatMap((id) => {
          const run = tables.find(id);
          return typeof run === "string" ? [] : headOf(run, now);
        }),
      ),

    list: ({ cursor, limit, ...filter }) =>
      read((now) => ({ now, ...pageOf(tables.list(filter, highestKey(cursor), limit + 1), limit) })),

    waiting: (query) => read(() => tables.waiting(query)),

    claim: (id, { leaseMs, explicit }) =>
      write((now, state) => {
        const run = tables.find(id);
        if (typeof run === "string") return { kind: run };
        const { row } = run;
        if (row.sealed || isMovingIn(state)) return { now, state, kind: "sealed", row };
        if (row.leaseUntil !== null && row.leaseUntil > now) return { now, state, kind: "held", row };
        return { now, state, kind: "claimed", row: take(run, leaseMs, explicit, now) };
      }),

    claimDue: ({ agents, format, notifies = [], limit, leaseMs }) =>
      write((now, state) => {
        if (isMovingIn(state)) return { now, state, rows: [], nextDueAt: null };
        const current = agents.filter((held) => !isPassedOver(tables.fleet(held.agent), held, format, now));
        const queues = [...new Set(current.map(({ agent }) => agent))].sort().map((agent) => {
          const own = tables.queue(agent, limit + 1);
          const all = notifies.length > 0 ? withNotices(agent, own, limit + 1, notifies, now) : own;
          return { agent, all, due: own.filter(({ at }) => at <= now).length };
        });
        const queue = queues.flatMap(({ all }) => all).sort(byDue);
        let ids: Iterable<string> = queue.filter(({ at }) => at <= now).map(({ id }) => id);
        if (queues.reduce((sum, { due }) => sum + due, 0) > limit) {
          const busy = queues.filter(({ all }) => all.some(({ at }) => at <= now)).map(({ agent }) => agent);
          const ahead = busy.flatMap((agent) => aheadOf(agent, limit, notifies, now));
          ids = inTurn(tables, turnsOf(agents), { agents: busy, ahead, oldest: queue[0]?.id ?? "", limit, now });
        }
        const taken = new Map<string, RunRow>();
        for (const id of limit > 0 ? ids : []) {
          const run = tables.find(id);
          invariant(typeof run !== "string", "a queued run exists");
          if (taken.set(id, take(run, leaseMs, false, now)).size === limit) break;
        }
        return { now, state, rows: [...taken.values()], nextDueAt: queue.find(({ id }) => !taken.has(id))?.at ?? null };
      }),

    renew: (leases, leaseMs) => write((now) => ({ now, leases: leases.map((each) => renewOne(each, now + leaseMs)) })),

    append(appends) {
      const transaction = appends.some(({ writes }) => writes?.length) ? write : writeUnchecked;
      return transaction((now) => {
        for (const shared of sharedTextsOf(appends)) tables.putShared(shared);
        if (appends.some(({ commit, counters }) => commit && counters?.length)) sweepPermits(tables, now);
        const spent: UsageRow[] = [];
        const results = appends.map((each) => appendOne(each, now, spent));
        for (const row of rollUp(spent)) tables.addUsage(row);
        return { now, results };
      });
    },

    writeRecords: (identities) => read((now) => ({ now, records: identities.map((each) => recordOf(tables, each)) })),

    counters: (names) => read((now) => ({ now, counters: names.map((name) => counterOf(tables, name, now)) })),

    listCounters: (query) =>
      read(() =>
        tables
          .listCounters(query)
          .map(({ name, billionths, max }) => ({ name, used: fromBillionths(billionths), max })),
      ),

    writtenTools: () => read(() => tables.writtenTools()),

    usage: (query) => read(() => tables.usage(query)),

    listWrites: ({ cursor, limit, ...filter }) =>
      read(() => writesPageOf(tables.writes(filter, writesBefore(cursor), limit + 1), limit)),

    schedules: (range) => read((now) => ({ now, rows: takePage(tables.schedulesIn(range), PAGE.size) })),

    dueSchedules: (agents, limit) => read((now) => ({ now, ...dueSchedules(tables, agents, limit, now) })),

    changeSchedules: (changes) =>
      write((now, state) => {
        const stale = state.movedTo !== null || isMovingIn(state) || !changes.every((each) => isCurrent(tables, each));
        const changed = changes.map((change) => {
          if (stale || (change.run && !createAll([change.run], state, now)[0])) return false;
          changeSchedule(tables, change);
          if (change.to && !change.run) tables.hint();
          return true;
        });
        return { now, state, stale, changed };
      }),

    post: (id, item) => write((now) => postOne(id, item, now)),

    wasPosted: (id, key) =>
      read(() => {
        const run = tables.find(id);
        return typeof run !== "string" && tables.hasItem(run, fingerprint(key));
      }),

    markDelivered: (lease, delivered, wakeAt) =>
      write(() => {
        const run = tables.find(lease.id);
        if (typeof run === "string" || (lease.digest !== undefined && lease.digest !== run.row.head.digest)) return;
        const after = markedDelivered(run, lease, delivered, wakeAt);
        tables.update(run, after);
        if (after.row.wakeAt !== null && after.row.wakeAt !== run.row.wakeAt) tables.hint(lease.id);
      }),

    announce: (presence) =>
      write((now, state) => {
        const named = presence.agents.map(({ agent }) => agent);
        for (const agent of new Set([...named, ...tables.agentsOf(presence.runtime)])) {
          const { fleet, wake } = announced(tables.fleet(agent), agent, presence, now);
          tables.setFleet(agent, fleet);
          if (!wake) continue;
          for (const run of tables.waitingOnCode(agent)) tables.update(run, wokenByCode(run, now));
          tables.hint();
        }
        const newer = presence.agents.flatMap(({ agent, revision }) =>
          newerThan(tables.fleet(agent), agent, revision, now),
        );
        sweepPermits(tables, now);
        sweepWatches(tables, now);
        return { now, state, newer };
      }),

    revisions: (agent) => read(() => [...tables.fleet(agent).revisions]),

    async erase(id, { ifEpoch, toParent, keepRecords } = {}) {
      const outcome = await write((now, state) => {
        const run = tables.find(id);
        if (run === "deleted" && !keepRecords && !isMoving(state)) tables.eraseRecords(id);
        if (typeof run === "string") return run;
        if (isMoving(state) || (ifEpoch !== undefined && run.row.epoch !== ifEpoch)) return "kept";
        tables.erase(run);
        if (!keepRecords) tables.eraseRecords(id);
        tables.dropWatch(id);
        if (toParent && run.row.parent !== null) postOne(run.row.parent, toParent, now);
        if (run.row.leaseUntil !== null) tables.hint(id);
        return "erased";
      });
      // Erasing a deleted run scrubs again, which finishes the job of a call that was cut short.
      if (outcome === "erased" || outcome === "deleted") await tables.scrub();
      return outcome === "erased";
    },

    ...deltaCalls(tables, () => clock.now()),
    watch: (listener) => tables.watch(listener),
    close: () => tables.close(),
  };
}
