import assert from "node:assert/strict";
import type {
  Append,
  AppendResult,
  ClaimDue,
  Contents,
  InboxItem,
  ListQuery,
  LoadPage,
  NewRun,
  Place,
  Presence,
  Release,
  RunRow,
  StateChange,
  StateChanged,
  Store,
  StoredRun,
  WriteChange,
  WriteRecord,
} from "../../stores/store.ts";
import { sleep, systemClock } from "../../util/clock.ts";
import { fingerprint } from "../../util/fingerprint.ts";

export type Cases = Readonly<Record<string, (kit: Kit, store: Store) => Promise<void>>>;

/** Longer than any case takes. A lease of 0 has lapsed as soon as it is given. */
export const HOUR = 3_600_000;
const PATIENCE_MS = 20_000;

export const DAMAGE = { code: "JOURNAL_DAMAGED", message: 'It says "\u0000" and \\ and 💥.' } as const;

export const FENCED = { kind: "fenced" } as const;
export const CONFLICT = { kind: "conflict", unread: [] } as const;
export const DUE = { start: { status: "ready", due: true } } as const;

export function newRun(id: string, fields: Partial<NewRun> = {}): NewRun {
  const start = { leaseMs: HOUR };
  return {
    id,
    agent: "a",
    parent: null,
    labels: {},
    head: { seq: 1, digest: "d1" },
    commits: ["c1"],
    start,
    ...fields,
  };
}

/** The holder's next commit. */
export function commit({ id, epoch, head }: RunRow, fields: Partial<Append> = {}): Append {
  const next = { text: `c${head.seq + 1}`, digest: `d${head.seq + 1}` };
  return { id, epoch, head, commit: next, inboxRead: 0, guarded: false, progress: false, ...fields };
}

/** A release with no commit. */
export function release({ id, epoch, head }: RunRow, how: Partial<Release> = {}, fields: Partial<Append> = {}): Append {
  const usual = { status: "waiting", wakeAt: null, onCode: false, quarantine: null } as const;
  return { id, epoch, head, inboxRead: 0, guarded: false, progress: false, release: { ...usual, ...how }, ...fields };
}

type Change<Kind> = Extract<WriteChange, { kind: Kind }>;

export function claimOf(identity: string, fields: Partial<Change<"claim">> = {}): WriteChange {
  return { kind: "claim", identity, call: "0-0", erasedWith: null, count: 0, ...fields };
}

export function written(identity: string, fields: Partial<Change<"written">> = {}): WriteChange {
  return { kind: "written", identity, call: "0-0", erasedWith: null, family: "f", ...fields };
}

/** The item that `Kit.post` makes of this key, as a store gives it back. */
export function item(n: number, key: string): InboxItem {
  return { n, keyHash: fingerprint(key), body: key };
}

/** Asserts on the fields that `expected` names. */
export function has<T extends object>(actual: T, expected: Partial<T>): void {
  const named = Object.keys(expected).map((key) => [key, actual[key as keyof T]]);
  assert.deepEqual(Object.fromEntries(named), expected);
}

/** Every page of one part of the contents. */
export async function allOf<Part extends Place["part"]>(
  store: Store,
  part: Part,
): Promise<NonNullable<Contents[Part]>> {
  const all: unknown[] = [];
  let after: string | null = null;
  do {
    const page = await store.contents({ part, after });
    all.push(...(page.contents[part] ?? []));
    after = page.last;
  } while (after !== null);
  return all as NonNullable<Contents[Part]>;
}

export async function eventually(what: string, holds: () => boolean | Promise<boolean>): Promise<void> {
  for (const deadline = systemClock.monotonic() + PATIENCE_MS; !(await holds()); await sleep(systemClock, 2)) {
    assert.ok(systemClock.monotonic() < deadline, `gave up waiting until ${what}`);
  }
}

/** Shorthand for the calls that the cases make on one store. */
export class Kit {
  readonly #store: Store;

  constructor(store: Store) {
    this.#store = store;
  }

  /** Adds a run, leased for an hour unless `fields` say otherwise. */
  async add(id: string, fields: Partial<NewRun> = {}): Promise<RunRow> {
    assert.deepEqual((await this.#store.create([newRun(id, fields)])).created, [true]);
    return this.row(id);
  }

  /** Adds a run and releases it. */
  async park(id: string, how: Partial<Release> = {}, fields: Partial<NewRun> = {}): Promise<RunRow> {
    return this.apply(release(await this.add(id, fields), how));
  }

  async load(id: string, after?: number, page?: LoadPage): Promise<StoredRun> {
    const run = await this.#store.load(id, after, page);
    assert.ok(typeof run !== "string", `${id} is ${run}`);
    return run;
  }

  async row(id: string): Promise<RunRow> {
    return (await this.load(id)).row;
  }

  async record(identity: string): Promise<WriteRecord> {
    return (await this.#store.writeRecords([identity])).records[0] as WriteRecord;
  }

  /** Changes the state from whatever version it is at. */
  async change(set: StateChange["set"], fields: Partial<StateChange> = {}): Promise<StateChanged> {
    return this.#store.changeState({ version: (await this.#store.state()).state.version, set, ...fields });
  }

  async append(append: Append): Promise<AppendResult> {
    const { results } = await this.#store.append([append]);
    assert.equal(results.length, 1);
    return results[0] as AppendResult;
  }

  /** Appends, expects `stored`, and gives the row as it then is. */
  async apply(append: Append): Promise<RunRow> {
    assert.equal((await this.append(append)).kind, "stored");
    return this.row(append.id);
  }

  /** Appends, and expects this answer and no change to the run. */
  async inVain(append: Append, expected: AppendResult): Promise<void> {
    const before = await this.load(append.id);
    await this.tick();
    assert.deepEqual(await this.append(append), expected);
    assert.deepEqual({ ...(await this.load(append.id)), now: 0 }, { ...before, now: 0 });
  }

  async claim(id: string, leaseMs = HOUR, explicit = false): Promise<RunRow> {
    const claim = await this.#store.claim(id, { leaseMs, explicit });
    assert.ok(claim.kind === "claimed", `${id} is ${claim.kind}`);
    return claim.row;
  }

  async claimDue(request: Partial<ClaimDue> = {}): Promise<{ ids: string[]; nextDueAt: number | null }> {
    const usual = { agents: [{ agent: "a", revision: "r1" }], limit: 100, leaseMs: HOUR };
    const { rows, nextDueAt } = await this.#store.claimDue({ ...usual, ...request });
    return { ids: rows.map((row) => row.id), nextDueAt };
  }

  async list(query: Partial<ListQuery> = {}): Promise<string[]> {
    return (await this.#store.list({ limit: 100, ...query })).rows.map((row) => row.id);
  }

  /** Posts an item whose body is its key. */
  post(id: string, key: string, ready = false): ReturnType<Store["post"]> {
    return this.#store.post(id, { key, body: key, ready });
  }

  announce(runtime: string, revision: string, fields: Partial<Presence> = {}): ReturnType<Store["announce"]> {
    const agents = [{ agent: "a", revision }];
    return this.#store.announce({ runtime, agents, working: false, ttlMs: HOUR, ...fields });
  }

  /** Waits for the store's clock to move on, or to pass a time, and gives the time. */
  async tick(past?: number): Promise<number> {
    const now = async (): Promise<number> => (await this.#store.list({ limit: 1 })).now;
    const from = past ?? (await now());
    await eventually("the store's clock moves", async () => (await now()) > from);
    return now();
  }
}
