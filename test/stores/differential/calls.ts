// A random call of each method of the Store port. Where the port leaves an order or a cursor open, the call hides it.

import { canonical } from "../../../src/journal/canonical.ts";
import { TEXT_KINDS } from "../../../src/stores/kept-texts.ts";
import type { Append, Contents, StateChange, Store } from "../../../src/stores/store.ts";
import { DIMENSIONS, rollUp } from "../../../src/stores/usage.ts";
import {
  AGENTS,
  type Arguments,
  COUNTERS,
  DIGESTS,
  FIRST_DAY,
  IDENTITIES,
  NOTICES,
  TENANTS,
  TOOLS,
} from "./arguments.ts";

/** `ask` puts the call to one store, if it takes more than to pass `args` on. */
export type Call = { readonly args: unknown[]; readonly ask?: (store: Store, name: string) => Promise<unknown> };
type Maker = readonly [weight: number, make: () => Call | Promise<Call>];

const PARTS = ["agents", "shared", "records", "writes", "counters", "permits", "usage", "schedules", "runs"] as const;

const given = (...args: unknown[]): Call => ({ args });
const inAnyOrder = <T>(all: readonly T[]) => all.toSorted((a, b) => (canonical(a) < canonical(b) ? -1 : 1));

async function allPages<Page extends { last: string | null }>(read: (after: string | null) => Promise<Page>) {
  const pages = [await read(null)];
  while (pages.at(-1).last !== null) pages.push(await read(pages.at(-1).last));
  return pages;
}

const textsOf = async (store: Store, kind) =>
  (await allPages((after) => store.texts(kind, after))).flatMap(({ texts }) => texts);
const partOf = async (store: Store, part) =>
  (await allPages((after) => store.contents({ part, after }))).flatMap(({ contents }) => contents[part] ?? []);

/** All that a store will show of itself. */
export async function everything(store: Store) {
  const all: Record<string, unknown> = { state: await store.state() };
  for (const part of PARTS) all[part] = inAnyOrder(await partOf(store, part));
  // A store may keep one day's usage in several rows.
  all.usage = inAnyOrder(rollUp(await partOf(store, "usage")));
  for (const kind of TEXT_KINDS) all[`${kind} texts`] = inAnyOrder(await textsOf(store, kind));
  return all;
}

/** By method, how often it is called and with what. `late` says that the sequence is near its end. */
export function callsWith(some: Arguments, late: () => boolean): Record<string, Maker> {
  const { pick, chance, maybe, upTo, someOf, several, model } = some;
  const tenant = () => maybe(0.3, () => pick(TENANTS));
  const limit = () => pick([1, 2, 3, 50]);
  let lastAppends: Append[] = [];
  let listing: { query: object; cursors: Map<string, string | undefined> } | undefined;
  let streaming: string[] = [];

  const badCursor = () => given({ limit: 1, cursor: pick(["", "before-0", "1; --"]) });

  /** Each store goes on from its own cursor, often with other calls between two pages. */
  function listRuns(): Call {
    if (!listing?.cursors.get("memory") || chance(0.2)) listing = { query: runsQuery(), cursors: new Map() };
    const { cursors } = listing;
    const query = { ...listing.query, limit: limit() };
    return {
      args: [{ ...query, cursor: cursors.get("memory") }],
      async ask(store, name) {
        const { cursor, ...page } = await store.list({ ...query, cursor: cursors.get(name) });
        cursors.set(name, cursor);
        return { ...page, more: cursor !== undefined };
      },
    };
  }

  const runsQuery = () => ({
    tenant: tenant(),
    status: maybe(0.3, () => [...new Set(several(3, some.status))]),
    agent: maybe(0.2, () => pick(AGENTS)),
    parent: maybe(0.1, some.id),
    labels: maybe(0.25, () => ({ [pick(["a", "B", "c\0"])]: some.label() })),
    containing: maybe(0.25, () => pick(["r1", "R", "%", "_", "É", "é", "acme", "x", '"', "\\", "😀"])),
    updatedBefore: maybe(0.2, some.time),
  });

  /** Writes of one millisecond may come in either order, so the pages are compared by their times and as a whole. */
  function listWrites(): Call {
    const [tool, keyIdentity] = [maybe(0.3, () => pick(TOOLS)), maybe(0.3, () => pick(IDENTITIES))];
    const query = { tenant: tenant(), tool, keyIdentity, limit: pick([3, 50]) };
    async function ask(store: Store) {
      const pages = await allPages(async (after) => {
        const { rows, cursor = null } = await store.listWrites({ ...query, cursor: after ?? undefined });
        return { rows, last: cursor };
      });
      const times = pages.map(({ rows }) => rows.map(({ at }) => at));
      return { times, more: pages.length > 1, rows: inAnyOrder(pages.flatMap(({ rows }) => rows)) };
    }
    return { args: [query], ask };
  }

  const unordered = (method: string, field: string | undefined, ...args: unknown[]): Call => ({
    args,
    async ask(store) {
      const answer = await store[method](...args);
      return field ? { ...answer, [field]: inAnyOrder(answer[field]) } : inAnyOrder(answer);
    },
  });

  async function places() {
    streaming = [...new Set([...streaming, ...(chance(0.2) ? some.ids(2) : [])])].slice(-3);
    const seen = await Promise.all(streaming.map((id) => some.seen(id)));
    return seen.map(({ id, head }) => ({ id, digest: head.digest, offset: pick([0, 0, 2, 4]) }));
  }

  /** Some of the store's own contents, as if they came from another. */
  async function contents(): Promise<Contents> {
    const part = pick(PARTS);
    const found = (await partOf(model, part)).filter(() => chance(0.3)).slice(0, 3);
    const renamed = (run) =>
      typeof run === "string" ? some.newId() : { ...run, row: { ...run.row, id: some.newId() } };
    return { [part]: part === "runs" ? found.map((run) => (chance(0.8) ? renamed(run) : run)) : found };
  }

  async function stateChange(): Promise<StateChange> {
    const { state } = await model.state();
    const sets: StateChange["set"][] = [
      {},
      { restored: null },
      { scheduled: true },
      { backfill: pick([null, "", "before-3"]) },
      { subscriptions: { [pick(AGENTS)]: { since: some.time(), until: some.time() } } },
      { secret: some.unique("secret") },
      { keyring: { id: pick(["ring 1", "ring 2"]), text: some.text() } },
    ];
    const moves: StateChange["set"][] = [
      { movedTo: { id: "there", done: chance() } },
      { movedFrom: { id: "here", next: pick([null, { part: "runs", after: null } as const]) } },
    ];
    return {
      version: state.version - Number(chance(0.1)),
      set: pick(late() ? moves : sets),
      ifEmpty: chance(0.1),
      pastWrites: maybe(0.2, () => several(3, () => some.pastWrite(some.id()))),
      contents: await maybe(0.4, contents),
    };
  }

  async function scheduleChanges() {
    const { rows } = await model.schedules({ from: "", limit: 100 });
    return [...new Set(several(3, some.scheduleId))].map((id) => {
      const version = rows.find((row) => row.id === id)?.version ?? null;
      // Schedules that are due at one time may come in either order, so none are.
      let dueAt = some.time();
      while (rows.some((row) => row.dueAt === dueAt)) dueAt--;
      const to = { agent: pick(AGENTS), dueAt, version: some.unique("v") };
      (rows as unknown[]).push(to);
      return {
        id,
        version: chance(0.07) ? pick(["stale", null]) : version,
        to: version && chance(0.2) ? null : { ...to, text: version && chance() ? undefined : some.text() },
        run: version ? maybe(0.4, () => some.newRun()) : undefined,
      };
    });
  }

  return {
    create: [
      6,
      () => {
        const runs = several(4, () => some.newRun());
        return { args: [runs], ask: async (store) => ({ busy: [], ...(await store.create(runs)) }) };
      },
    ],
    append: [
      24,
      async () => {
        // A holder that lost the answer sends the same again.
        if (lastAppends.length > 0 && chance(0.1)) return given(lastAppends);
        lastAppends = [];
        for (const seen of await some.holdings(pick([1, 4]))) lastAppends.push(await some.append(seen));
        return given(lastAppends);
      },
    ],
    claim: [5, () => given(some.id(), { leaseMs: some.duration(), explicit: chance() })],
    claimDue: [
      7,
      () =>
        unordered("claimDue", "rows", {
          agents: chance(0.7) ? AGENTS.map((agent) => ({ agent, revision: "r3" })) : some.agents(),
          format: maybe(0.5, () => pick([2, 3])),
          notifies: maybe(0.4, () => someOf(NOTICES)),
          limit: pick([0, 1, 1, 2, 3, 20]),
          leaseMs: pick([1_000, 10_000, 100_000]),
        }),
    ],
    renew: [3, async () => given(await some.holdings(4), some.duration())],
    post: [8, () => given(some.id(), some.post())],
    markDelivered: [2, async () => given(await some.seen(some.id()), some.text(), maybe(0.6, some.time) ?? null)],
    announce: [
      4,
      () =>
        unordered("announce", "newer", {
          runtime: pick(["one", "two", "three"]),
          agents: some.agents(),
          format: maybe(0.7, () => pick([2, 3])),
          working: chance(0.7),
          quiet: maybe(0.3, chance),
          ttlMs: some.duration(),
          ageMs: maybe(0.5, some.duration),
        }),
    ],
    erase: [
      2,
      async () => {
        const owners = [...(await partOf(model, "records")), ...(await partOf(model, "counters"))];
        const { id, epoch } = await some.seen(
          (chance() && pick(owners.filter(({ erasedWith }) => erasedWith))?.erasedWith) || some.id(),
        );
        const toParent = maybe(0.5, () => ({ key: some.key(), body: some.text(), ready: chance() }));
        return given(id, {
          ifEpoch: maybe(0.3, () => epoch),
          toParent,
          keepRecords: pick([true, true, false, undefined]),
        });
      },
    ],
    changeState: [2, async () => given(await stateChange())],
    reportRestore: [0.3, () => given(some.time() - pick([0, 1e6]))],
    changeSchedules: [3, async () => given(await scheduleChanges())],
    rewrite: [
      1,
      async () => {
        const texts = (await textsOf(model, pick(TEXT_KINDS))).filter(() => chance(0.3));
        return given(texts.map((kept) => ({ ...kept, text: chance(0.2) ? "stale" : kept.text, to: some.text() })));
      },
    ],
    compact: [0.2, given],
    sendDeltas: [
      4,
      async () => given((await places()).map((at) => ({ ...at, end: at.offset + pick([0, 2, 2]), text: some.text() }))),
    ],
    readDeltas: [
      4,
      async () => {
        const args = [await places(), pick([100, 10_000, 100_000])] as const;
        return {
          args: [...args],
          ask: async (store) => Object.groupBy(await store.readDeltas(...args), ({ id }) => id),
        };
      },
    ],

    state: [0.5, given],
    load: [
      6,
      () => {
        const page = maybe(0.7, () => ({
          bytes: pick([1, 12, 1e6]),
          snapshot: maybe(0.6, () => pick([1, 3, 5, 1e9])),
        }));
        return given(some.id(), upTo(3), page);
      },
    ],
    past: [2, () => given(some.id(), upTo(3), pick([1, 12, 1e6]))],
    sharedText: [0.5, () => given(pick(DIGESTS))],
    heads: [2, () => unordered("heads", undefined, some.ids(6))],
    list: [5, () => (chance(0.03) ? badCursor() : listRuns())],
    waiting: [
      2,
      async () => {
        const query = {
          tenant: tenant(),
          status: someOf(["waiting", "uncertain", "blocked"] as const),
          limit: limit(),
        };
        const all = await model.waiting({ ...query, limit: 50 });
        return given({ ...query, after: maybe(0.5, () => pick(all)) });
      },
    ],
    wasPosted: [1, () => given(some.id(), some.key())],
    writeRecords: [2, () => given(several(4, () => pick(IDENTITIES)))],
    listWrites: [2, () => (chance(0.03) ? badCursor() : listWrites())],
    writtenTools: [0.5, () => unordered("writtenTools", undefined)],
    counters: [2, () => given(several(4, () => pick(COUNTERS)))],
    listCounters: [
      1,
      () =>
        given({ from: pick(["", '["quota"']), to: pick(['["r', "~"]), endings: someOf(['a"]', '"]']), limit: limit() }),
    ],
    usage: [
      2,
      () =>
        unordered("usage", undefined, {
          groupBy: DIMENSIONS.filter(() => chance()),
          tenant: tenant(),
          firstDay: FIRST_DAY + pick([-100, 0, 1, 28, 31]),
          lastDay: FIRST_DAY + pick([31, 57, 70, 400]),
        }),
    ],
    schedules: [1, () => given({ from: pick(["", "acme", "s2"]), to: maybe(0.4, () => "s3"), limit: limit() })],
    dueSchedules: [1, () => given(someOf(AGENTS), limit())],
    revisions: [1, () => given(pick(AGENTS))],
    contents: [0.3, () => ({ args: [], ask: everything })],
    texts: [
      0.5,
      () => {
        const kind = pick(TEXT_KINDS);
        return { args: [kind], ask: (store) => textsOf(store, kind) };
      },
    ],
  };
}
