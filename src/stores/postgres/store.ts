import { NO_WRITES, type WriteRecord } from "../../core/state/write-record.ts";
import { invariant, type Reason } from "../../util/errors.ts";
import { fingerprint } from "../../util/fingerprint.ts";
import { keyMissing } from "../../util/sealed.ts";
import { storeFault } from "../faults.ts";
import { pageOf, patternsFor, writesBefore, writesPageOf } from "../listing.ts";
import type { AppendResult, NewRun, RunRow, Stated, Store, StoredRun, TextsPage, Timed } from "../store.ts";
import { type Transaction, transactionRefused } from "../transaction.ts";
import { type Turns, turnKeeper } from "../turns.ts";
import { groupFrom, monthOf } from "../usage.ts";
import type { WriteRow } from "../writes.ts";
import {
  appendColumns,
  changeRecords,
  contentsRecord,
  listValues,
  newRunRecords,
  pageBytes,
  pastRecords,
  sharedColumns,
  usageRecords,
  waitingValues,
} from "./arguments.ts";
import type { Database } from "./database.ts";
import { textArray } from "./text-array.ts";

export type Listed = Timed<{ found: { key: number; row: RunRow }[] }>;
export type Calls = Omit<Store, "under" | "watch" | "close">;

/** The Store's reads and writes, as calls of the schema's functions. With `synchronous`, a new timeline is no restore. */
export function storeCalls(database: Database, readOnly: boolean, synchronous = false, keyring?: string): Calls {
  const call = (name: string, values: unknown[]): string =>
    `"${database.schema}".${name}(${values.map((_, index) => `$${index + 1}`).join()})::text`;
  const statement = (name: string, values: unknown[]): string => `SELECT ${call(name, values)} AS text`;
  const read = <T>(name: string, ...values: unknown[]): Promise<T> => database.json(statement(name, values), values);
  const change = <T>(calling: string, values: unknown[]): Promise<T> =>
    readOnly
      ? Promise.reject(storeFault("STORE_READ_ONLY", database.where))
      : database.json(`SELECT ${calling} AS text WHERE "${database.schema}".made_as('${database.schema}')`, values);
  const write = <T>(name: string, ...values: unknown[]): Promise<T> =>
    change(`"${database.schema}".under_keyring($${values.length + 1}, ${call(name, values)})`, [...values, keyring]);
  const underAnyKeyring = <T>(name: string, ...values: unknown[]): Promise<T> => change(call(name, values), values);
  const checked = <T>(name: string, ...values: unknown[]): Promise<T> => write(name, synchronous, ...values);
  const turnsOf = turnKeeper();
  let storeId: string | undefined;

  async function readState(): Promise<Stated<unknown>> {
    const answer = await underAnyKeyring<Stated<unknown>>("read_state", synchronous);
    storeId = answer.state.id;
    return answer;
  }

  const runColumns = (runs: readonly NewRun[]): unknown[] => [
    JSON.stringify(newRunRecords(runs)),
    textArray(runs.flatMap((run) => run.commits)),
    pastRecords(runs.map((run) => run.pastWrites)),
    usageRecords(runs),
  ];
  const add = (runs: readonly NewRun[], shared: unknown[]): ReturnType<Store["create"]> =>
    checked("add_runs", false, ...runColumns(runs), ...shared);

  async function addIn(transaction: Transaction, run: NewRun): ReturnType<Store["create"]> {
    if (readOnly) throw storeFault("STORE_READ_ONLY", database.where);
    const inside = async <T>(calling: string, values: unknown[]): Promise<T> =>
      JSON.parse((await database.queryIn(transaction, `SELECT ${calling} AS text`, values))[0] as string);
    if (storeId === undefined) await readState();
    const digests = (run.shared ?? []).map(({ digest }) => digest);
    const found = await inside<{ id: string; shared: boolean }>(call("guest_finds", [digests]), [digests]);
    if (found.id !== storeId)
      throw transactionRefused(`The transaction is not on the database of ${database.where}. Use a client that is.`);
    // Other runs need the same texts, and would wait for this transaction if it added them.
    if (!found.shared) await add([], sharedColumns([run]));
    const values = [synchronous, true, ...runColumns([run]), undefined, undefined];
    // A wrong keyring raises nothing, so that the transaction lives to try the right one.
    const added = await inside<Awaited<ReturnType<Store["create"]>> | null>(
      `CASE WHEN "${database.schema}".guest_is_under($${values.length + 1}) THEN ${call("add_runs", values)} ELSE 'null' END`,
      [...values, keyring],
    );
    if (!added) throw keyMissing();
    return added;
  }

  return {
    async state() {
      if (!readOnly) return readState();
      const { now, state } = await read<Stated<unknown>>("read_state", null);
      return { now, state: { ...state, readOnly: true } };
    },
    changeState: ({ version, set, pastWrites, contents = {}, ifEmpty = false }) =>
      underAnyKeyring(
        "change_state",
        synchronous,
        version,
        JSON.stringify(set),
        pastRecords([pastWrites]),
        contentsRecord(contents),
        ifEmpty,
      ),
    reportRestore: (since) => checked("report_restore", since),
    contents: ({ part, after }) => read("read_contents", part, after),

    async texts(kind, after) {
      const page = await read<TextsPage>("read_texts", kind, after);
      if (kind !== "reason") return page;
      const texts = page.texts.map((kept) => {
        const { code, message } = JSON.parse(kept.text) as Reason;
        return { ...kept, name: code, text: message };
      });
      return { ...page, texts };
    },
    async rewrite(changes) {
      const column = (of: "text" | "to"): Buffer =>
        textArray(
          changes.map((each) =>
            each.kind === "reason" ? JSON.stringify({ code: each.name, message: each[of] }) : each[of],
          ),
        );
      const places = (["kind", "id", "n"] as const).map((field) => changes.map((each) => each[field]));
      await write("rewrite_texts", ...places, column("text"), column("to"));
    },
    // Only the server's operator can rewrite its tables and retire its log.
    compact: async () => void (await underAnyKeyring("sweep_watches", Number.MAX_SAFE_INTEGER)),

    create(runs) {
      const [first] = runs;
      if (!first?.transaction) return add(runs, sharedColumns(runs));
      invariant(runs.length === 1, "a run that joins a transaction comes alone");
      return addIn(first.transaction, first);
    },

    async load(id, after = 0, page) {
      const values = [
        id,
        after,
        pageBytes(page?.bytes),
        page?.snapshot && Math.min(page.snapshot, Number.MAX_SAFE_INTEGER),
      ];
      const text = statement("load_page", values);
      const [first, ...texts] = await (page?.transaction
        ? database.queryIn(page.transaction, text, values)
        : database.query(text, values));
      type Found = Omit<StoredRun, "commits"> & { snapshotSeq: number | null };
      const found: Found | "missing" | "deleted" = JSON.parse(first as string);
      if (typeof found === "string") return found;
      const { snapshotSeq: seq, ...run } = found;
      return seq === null
        ? { ...run, commits: texts }
        : { ...run, snapshot: { seq, text: texts[0] as string }, commits: texts.slice(1) };
    },

    past: (id, after, bytes) => read("read_past", id, after, pageBytes(bytes)),

    async sharedText(digest) {
      const [text] = await database.query(`SELECT text FROM "${database.schema}".shared_texts WHERE digest = $1`, [
        digest,
      ]);
      return text;
    },

    heads: (ids) => read("read_heads", ids),
    waiting: (query) => read("read_waiting", ...waitingValues(query)),

    async sendDeltas(deltas) {
      const kept = new Map(await underAnyKeyring<[string, number][]>("send_deltas", JSON.stringify(deltas)));
      return deltas.map(({ id }) => kept.get(id) ?? null);
    },
    readDeltas: (places, watchMs) =>
      readOnly
        ? read("read_deltas", JSON.stringify(places), null)
        : underAnyKeyring("read_deltas", JSON.stringify(places), watchMs),

    async list(query) {
      const { containing, limit } = query;
      const { now, found } = await (containing === undefined
        ? read<Listed>("list_runs", ...listValues(query))
        : read<Listed>("find_runs", ...listValues(query), ...patternsFor(containing)));
      return { now, ...pageOf(found, limit) };
    },

    claim: (id, { leaseMs, explicit }) => checked("lease_run", id, leaseMs, explicit),
    async claimDue({ agents, format, notifies = [], limit, leaseMs }) {
      type Claimed = Awaited<ReturnType<Store["claimDue"]>> & { turns: Turns };
      const kept = turnsOf(agents);
      const values = [JSON.stringify(agents), format, notifies, limit, leaseMs, JSON.stringify(kept)];
      const { turns, ...claimed } = await checked<Claimed>("lease_due", ...values);
      if (turns.count > kept.count) Object.assign(kept, turns);
      return claimed;
    },

    renew(leases, leaseMs) {
      const records = leases.map(({ id, epoch }, index) => ({ place: index + 1, id, epoch }));
      return write("renew_leases", JSON.stringify(records), leaseMs);
    },

    async append(appends) {
      const [only] = appends;
      if (
        appends.length === 1 &&
        only?.commit &&
        !only.release &&
        (only.writes?.length ?? 0) <= 1 &&
        !only.counters?.length &&
        !only.snapshot &&
        !only.shared?.length
      ) {
        const { id, epoch, head, commit, progress } = only;
        const now = await write<number | null>(
          "commit_plain",
          id,
          epoch,
          head.seq,
          head.digest,
          commit.digest,
          progress,
          commit.text,
          usageRecords(appends),
          synchronous,
          changeRecords(appends),
        );
        if (now !== null) return { now, results: [{ kind: "stored", unread: [] }] };
      }
      type Appended = Timed<{ plain: number; others: Record<number, AppendResult> }>;
      const { now, plain, others } = await checked<Appended>("commit_batch", ...appendColumns(appends));
      invariant(plain + Object.keys(others).length === appends.length, "every append of a batch is answered for");
      return { now, results: appends.map((_, index) => others[index + 1] ?? { kind: "stored", unread: [] }) };
    },

    async writeRecords(identities) {
      const { now, records } = await read<Timed<{ records: (WriteRecord | null)[] }>>("read_records", identities);
      return { now, records: records.map((record) => record ?? NO_WRITES) };
    },

    counters: (names) => read("read_counters", names),
    listCounters: ({ from, to, endings, limit }) => read("list_counters", from, to, endings, limit),
    writtenTools: () => read("written_tools"),

    async usage({ groupBy, tenant, firstDay, lastDay }) {
      const span = [firstDay, lastDay, monthOf(firstDay), monthOf(lastDay)];
      const columns = await read<unknown[][]>("read_usage", groupBy, tenant, ...span);
      const valuesAt = (at: number): unknown[] => columns.map((column) => column[at]);
      return (columns[0] ?? []).map((_, at) => groupFrom(valuesAt(at), groupBy));
    },

    async listWrites({ tenant, tool, keyIdentity, cursor, limit }) {
      const { at, key } = writesBefore(cursor);
      type Found = { key: number; row: WriteRow }[];
      return writesPageOf(await read<Found>("list_writes", tenant, tool, keyIdentity, at, key, limit + 1), limit);
    },

    schedules: ({ from, to, limit }) => read("read_schedules", from, to, limit),
    dueSchedules: (agents, limit) => read("read_due_schedules", agents, limit),
    changeSchedules(changes) {
      const runs = changes.flatMap(({ run }) => run ?? []);
      const records = changes.map(({ id, version, to, run }, at) => ({
        ...to,
        place: at + 1,
        id,
        was: version,
        run: run && runs.indexOf(run),
      }));
      return checked("change_schedules", JSON.stringify(records), ...runColumns(runs), ...sharedColumns(runs));
    },

    post(id, { key, body, ready, unmark = false, urgent = false, n }) {
      const item = [id, fingerprint(key), body, ready, unmark, urgent];
      return n === undefined ? write("post_item", ...item) : write("post_numbered", ...item, n);
    },

    wasPosted: (id, key) =>
      database.json(
        `SELECT EXISTS (SELECT FROM "${database.schema}".inbox
           WHERE run = (SELECT key FROM "${database.schema}".runs WHERE id = $1) AND fingerprint = $2)::text AS text`,
        [id, fingerprint(key)],
      ),

    async markDelivered({ id, epoch, digest = null }, delivered, wakeAt) {
      await write("mark_delivered", id, epoch, delivered, wakeAt, digest);
    },

    announce: ({ runtime, agents, format = 0, working, quiet = false, ttlMs, ageMs = 0 }) =>
      checked("set_presence", runtime, JSON.stringify(agents), format, working, quiet, ttlMs, ageMs),
    revisions: (agent) =>
      database.query(`SELECT unnest(revisions) AS text FROM "${database.schema}".agents WHERE agent = $1`, [agent]),
    erase: (id, { ifEpoch, toParent: item, keepRecords = false } = {}) =>
      checked(
        "delete_run",
        id,
        ifEpoch,
        item && fingerprint(item.key),
        item?.body,
        item?.ready,
        item?.unmark === true,
        keepRecords,
      ),
  };
}
