import type { Head } from "../../journal/commit.ts";
import type { Item } from "../../journal/inbox.ts";
import type { Texts } from "../../journal/packing.ts";
import type { CountersQuery } from "../../stores/counters.ts";
import { pastId } from "../../stores/schedules.ts";
import type { Stated } from "../../stores/state.ts";
import type {
  Append,
  AppendResult,
  Lease,
  ListQuery,
  LoadPage,
  NewRun,
  Release,
  Released,
  ScheduleRow,
  Store,
  StoreState,
  Timed,
  UsageQuery,
  WaitingQuery,
  WriteChange,
  WriteRecord,
  WriteRow,
  WritesQuery,
} from "../../stores/store.ts";
import { addressOf, idOf, TENANT_END, tenantOf } from "../../util/address.ts";
import { invariant } from "../../util/errors.ts";
import { gone } from "../errors.ts";
import { type Row, rowOf, type Stored } from "./row.ts";
import type { Creation, Erasure, StoreConnection } from "./store-connection.ts";
import type { StoreTime } from "./store-time.ts";

type Claim =
  | Stated<{ readonly kind: "claimed" | "held" | "sealed"; readonly row: Row }>
  | { readonly kind: "missing" | "deleted" };

type Page<T> = { readonly rows: readonly T[]; readonly cursor?: string };

/**
 * One tenant's view of the store. It takes and gives bare ids, so whoever holds it cannot name another tenant's run.
 * In the view with no tenant, an id means a run with none, and the lists cover every tenant. A view holds no state.
 */
export class StoreClient {
  readonly tenant: string | null;
  /** What all tenants share. It speaks in addresses. */
  readonly connection: StoreConnection;
  readonly leaseMs: number;
  readonly time: StoreTime;
  readonly texts: Texts;

  constructor(connection: StoreConnection, tenant: string | null) {
    this.tenant = tenant;
    this.connection = connection;
    this.leaseMs = connection.leaseMs;
    this.time = connection.time;
    this.texts = connection.texts;
  }

  of(tenant: string | null): StoreClient {
    if (tenant === this.tenant) return this;
    invariant(this.tenant === null, "a tenant's view leads to no other");
    return new StoreClient(this.connection, tenant);
  }

  addressOf(id: string): string {
    if (typeof id !== "string" || id.includes(TENANT_END)) throw gone(id, "missing");
    return addressOf(this.tenant, id);
  }

  state(): Promise<StoreState> {
    return this.connection.state();
  }

  ready(): Promise<string> {
    return this.connection.ready();
  }

  persist<T>(operation: () => Promise<T>): Promise<T> {
    return this.connection.persist(operation);
  }

  async load(id: string, after?: number, page?: LoadPage): Promise<Stored | "missing" | "deleted"> {
    const stored = await this.connection.load(this.addressOf(id), after, page);
    return typeof stored === "string" ? stored : { ...stored, row: rowOf(stored.row) };
  }

  past(id: string, after: number, bytes: number): ReturnType<Store["past"]> {
    return this.connection.past(this.addressOf(id), after, bytes);
  }

  wasPosted(id: string, key: string): Promise<boolean> {
    return this.connection.wasPosted(this.addressOf(id), key);
  }

  async heads(ids: readonly string[]): ReturnType<Store["heads"]> {
    const heads = await this.connection.heads(ids.map((id) => this.addressOf(id)));
    return heads.map((head) => ({ ...head, id: idOf(head.id) }));
  }

  async list(query: Omit<ListQuery, "tenant">): Promise<Timed<Page<Row>>> {
    // A parent's address names the tenant already.
    const scope =
      query.parent === undefined ? { tenant: this.tenant ?? undefined } : { parent: this.addressOf(query.parent) };
    const page = await this.connection.list({ ...query, ...scope });
    return { ...page, rows: this.own(page.rows.map(rowOf)) };
  }

  /** Unlike a run's row, these keep their addresses as their ids, and so does `after`. */
  async waiting(query: Omit<WaitingQuery, "tenant">): ReturnType<Store["waiting"]> {
    const runs = await this.connection.waitingRuns({ ...query, tenant: this.tenant ?? undefined });
    return runs.filter(({ id }) => this.tenant === null || tenantOf(id) === this.tenant);
  }

  async listWrites(query: Omit<WritesQuery, "tenant">): Promise<Page<WriteRow & Pick<Row, "tenant">>> {
    const page = await this.connection.listWrites({ ...query, tenant: this.tenant ?? undefined });
    const rows = page.rows.map((row) => ({ ...row, runId: idOf(row.runId), tenant: tenantOf(row.runId) }));
    return { ...page, rows: this.own(rows) };
  }

  usage(query: Omit<UsageQuery, "tenant">): ReturnType<Store["usage"]> {
    return this.connection.usage({ ...query, tenant: this.tenant ?? undefined });
  }

  /** One page. Unlike a run's row, a schedule's keeps its address as its id, and so does `after`. */
  async schedulesAfter(after: string | null, limit: number): Promise<readonly ScheduleRow[]> {
    const { tenant } = this;
    // A space is the character after TENANT_END.
    const own = tenant === null ? { from: "" } : { from: addressOf(tenant, ""), to: `${tenant} ` };
    const { rows } = await this.connection.schedules({ ...own, ...(after !== null && { from: pastId(after) }), limit });
    return rows.filter(({ id }) => tenant === null || tenantOf(id) === tenant);
  }

  async writeRecords(identities: readonly string[]): Promise<readonly WriteRecord[]> {
    const { records } = await this.connection.writeRecords(identities);
    return records.map(({ count, last, holder }) => ({
      count,
      last: last && { ...last, runId: idOf(last.runId) },
      holder: holder && { ...holder, runId: idOf(holder.runId) },
    }));
  }

  async claim(id: string, explicit: boolean): Promise<Claim> {
    const claim = await this.connection.claim(this.addressOf(id), explicit);
    return "row" in claim ? { ...claim, row: rowOf(claim.row) } : claim;
  }

  markDelivered(lease: Released, delivered: string, wakeAt: number | null): Promise<void> {
    return this.connection.markDelivered({ ...lease, id: this.addressOf(lease.id) }, delivered, wakeAt);
  }

  erase(id: string, { parent = null, ...options }: Erasure = {}): Promise<boolean> {
    return this.connection.erase(this.addressOf(id), { ...options, parent: this.addressOrNull(parent) });
  }

  create(run: NewRun): Promise<Creation> {
    return this.connection.create(this.addressed(run));
  }

  /** The run as the port takes it. */
  addressed(run: NewRun): NewRun {
    if (this.tenant === null) return run;
    const pastWrites = run.pastWrites?.map((write) => ({ ...write, runId: this.addressOf(write.runId) }));
    const original = run.original && this.addressOf(run.original);
    return { ...run, id: this.addressOf(run.id), parent: this.addressOrNull(run.parent), original, pastWrites };
  }

  /** Names are the whole store's, as in `Append.counters`. The caller puts the tenant in a name that needs it. */
  counters(names: readonly string[]): ReturnType<Store["counters"]> {
    return this.connection.counters(names);
  }

  /** As with `counters`, names are the whole store's. */
  listCounters(query: CountersQuery): ReturnType<Store["listCounters"]> {
    return this.connection.listCounters(query);
  }

  /** Those of every tenant, so they are not for showing. */
  writtenTools(): ReturnType<Store["writtenTools"]> {
    return this.connection.writtenTools();
  }

  append(append: Append): Promise<AppendResult> {
    if (this.tenant === null) return this.connection.append(append);
    const writes = append.writes?.map((change) => this.addressedChange(change));
    return this.connection.append({ ...append, id: this.addressOf(append.id), writes });
  }

  /** Gives up a lease without a commit, and leaves the inbox unread. */
  release({ id, epoch }: Lease, head: Head, release: Release): Promise<AppendResult> {
    return this.append({ id, epoch, head, inboxRead: 0, guarded: false, progress: false, release });
  }

  post(id: string, key: string, item: Item, ready = false, unmark = false): ReturnType<Store["post"]> {
    return this.connection.post(this.addressOf(id), key, item, ready, unmark);
  }

  private addressOrNull(id: string | null): string | null {
    return id === null ? null : this.addressOf(id);
  }

  private addressedChange(change: WriteChange): WriteChange {
    const holder = change.kind === "claim" && change.takeOver;
    const takeOver = holder && { takeOver: { ...holder, runId: this.addressOf(holder.runId) } };
    return { ...change, erasedWith: this.addressOrNull(change.erasedWith), ...takeOver };
  }

  /** A store of someone else's that ignores the filter must not show one tenant another's rows. */
  private own<T extends Pick<Row, "tenant">>(rows: readonly T[]): readonly T[] {
    return this.tenant === null ? rows : rows.filter(({ tenant }) => tenant === this.tenant);
  }
}
