import {
  type Append,
  type InboxItem,
  KeelsonError,
  type NewRun,
  type RunRow,
  type ScheduleChange,
  type Store,
} from "../../src/index.ts";
import type { Commit } from "../../src/journal/commit.ts";
import { type RestorableStore, restorableStore } from "../../src/stores/memory/index.ts";
import { Copies } from "./copies.ts";
import { Damage } from "./damage.ts";
import { never, type Process } from "./process.ts";
import type { Release } from "./releases.ts";
import type { World } from "./world.ts";

type Method = Exclude<keyof Store, "under" | "texts" | "rewrite" | "compact" | "watch" | "close">;
// biome-ignore lint/suspicious/noExplicitAny: one path carries the arguments and answers of every method.
type Any = any;

/** How likely a fault is at each method. Polls are frequent and hold little. */
const WEIGHTS: Record<Method, number> = {
  ...{ append: 1, create: 2, post: 2, claim: 2, markDelivered: 2, erase: 1 },
  ...{ load: 0.4, list: 0.4, renew: 0.4, claimDue: 0.1, announce: 0.1 },
  ...{
    state: 0.4,
    changeState: 2,
    reportRestore: 2,
    contents: 0.4,
    listWrites: 0.4,
    waiting: 0.4,
    writeRecords: 0.4,
    counters: 0.4,
    listCounters: 0.4,
    writtenTools: 0.4,
    usage: 0.4,
    revisions: 0.4,
    heads: 0.1,
    sendDeltas: 0.1,
    readDeltas: 0.1,
    past: 0.4,
    sharedText: 0.4,
    wasPosted: 0.4,
    schedules: 0.4,
    dueSchedules: 0.2,
    changeSchedules: 3,
  },
};

/** The real memory store, behind a network and over a disk that can both fail. */
export class Database {
  /** Without faults or damage. */
  readonly store: Store;
  readonly damage: Damage;
  /** The deadline of each stored Intent, by its grant. */
  readonly deadlines = new Map<string, number>();
  /** When a request with an Intent was held up on its way, by the digest of its commit. */
  private readonly heldUp = new Map<string, number>();
  /** The top run of each run. */
  readonly families = new Map<string, string>();
  /** Which code last let go of a run and when, if its holder was dead, a function, no longer a worker, or silent for a whole lease. Their going wakes nothing. */
  readonly leftQuietly = new Map<string, { by: Process; release: Release | undefined; time: number }>();
  downUntil = 0;
  /** The run whose commits kill the holder that loads them. */
  poisoned: string | undefined;
  /** Who made the latest claim of each run. */
  private readonly holders = new Map<string, Process>();
  onCommit: (run: string, commit: Commit) => void = () => {};
  /** The processes that last announced that they were not working. */
  private readonly retired = new Set<Process>();
  /** When the last announcement of each process lapses. */
  private readonly presentUntil = new Map<Process, number>();
  private readonly world: World;
  private readonly disk: RestorableStore;
  private readonly copies: Copies;
  private readonly shared = new Map<string, unknown>();
  private restores = 0;
  private stored = new Set<string>();
  /** The bodies that each run's inbox has been given. */
  private posted = new Map<string, string[]>();

  constructor(world: World) {
    this.world = world;
    this.damage = new Damage(world);
    this.disk = restorableStore({
      secret: "simulated",
      clock: {
        now: () => world.now,
        monotonic: () => world.time,
        soon: (callback) => void world.after(0, undefined, callback),
        after: (ms, callback) => world.after(ms, undefined, callback),
      },
    });
    this.store = this.disk.store;
    this.copies = new Copies(world, this.store);
  }

  /** Gives a function that loses all that is stored from now on. `quiet` is what the store then makes of the lost attempts. */
  backUp() {
    const putBack = this.disk.backUp();
    const [stored, posted] = [new Set(this.stored), new Map(this.posted)];
    this.world.record({ kind: "backup" });
    return (quiet: boolean) => {
      putBack({ quiet });
      [this.stored, this.posted] = [stored, posted];
      this.restores++;
      this.world.record({ kind: "store restored" });
    };
  }

  async rows() {
    return (await this.store.list({ limit: 1_000 })).rows.toReversed();
  }

  /** The store as one process reaches it. */
  connect(process: Process): Store {
    const { world } = this;
    const methods = Object.keys(WEIGHTS).map((method) => [
      method,
      (...args: unknown[]) => this.call(process, method as Method, args),
    ]);
    const watch: Store["watch"] = (listener) =>
      this.store.watch((id) => {
        if (process.dead || world.strikes("hint lost", process.name)) return;
        // SQLite's hints name no run.
        const named = world.random.chance(0.7) ? id : undefined;
        world.after(world.random.between(1, 20), process, () => listener(named));
      });
    return { ...Object.fromEntries(methods), watch, close: async () => {} };
  }

  private call(process: Process, method: Method, args: Any[]) {
    const { world } = this;
    const { random } = world;
    // The moments around an Intent are where a write could be repeated.
    const intent =
      method === "append" && args[0].some(({ commit }: Append) => commit?.text.includes('"kind":"intent"'));
    const weight = process.steady ? 0 : WEIGHTS[method] * (intent ? 3 : 1);
    const detail = `${process.name} ${method}`;
    if (!process.survives(`before ${method}`, weight / 2)) return never();

    return new Promise((resolve, reject) => {
      const latency = () => {
        if (!world.strikes("store slow", detail, weight)) return random.between(0, 4);
        process.trouble();
        return random.between(50, 4_000);
      };
      const fail = () => {
        process.trouble();
        const error = new KeelsonError("STORE_UNAVAILABLE", "The connection was lost.");
        world.after(random.between(1, 200), process, () => reject(error));
      };
      const { restores } = this;
      const apply = async () => {
        // A request to the old server never reaches the restored one.
        if (restores !== this.restores) return never();
        const answer = await this.answer(method, args);
        this.witness(process, method, args, answer);
        return this.asRead(method, args, answer);
      };
      const arrive = async () => {
        if (world.time >= this.downUntil && world.strikes("store crash loses unsynced writes", detail, weight)) {
          this.downUntil = world.time + random.between(50, 5_000);
        }
        if (weight > 0 && (world.time < this.downUntil || world.strikes("store request lost", detail, weight))) {
          return fail();
        }
        if (world.strikes("store request lands late", detail, weight)) {
          for (const { commit } of intent ? args[0] : []) if (commit) this.heldUp.set(commit.digest, world.time);
          world.after(random.between(100, 6_000), undefined, () => void apply());
          return fail();
        }
        const answer = await apply();
        process.imperil(`awaiting ${method}`, weight);
        if (world.strikes("acknowledgement lost", detail, weight)) return fail();
        world.after(latency(), process, () => {
          for (const { agent, working } of method === "announce" ? answer.newer : [])
            if (working) world.record({ kind: "replaced", by: process, agent });
          resolve(answer);
        });
      };
      world.after(latency(), undefined, () => void arrive());
    });
  }

  private answer(method: Method, args: Any[]): Promise<Any> {
    const [run, after, page] = args;
    if (method === "past") return this.copies.past(run, after, page);
    if (method !== "load") return (this.store[method] as Any)(...args);
    return this.copies.load(run, after, page && this.damage.isFromLaterRelease(run) ? { bytes: page.bytes } : page);
  }

  private witness(by: Process, method: Method, [first, second]: Any[], answer: Any) {
    const { world } = this;
    const claim = ({ id, epoch, agent }: Pick<RunRow, "id" | "epoch"> & { agent?: string }) => {
      this.holders.set(id, by);
      const how = method === "claimDue" ? { due: agent } : method === "claim" && second.explicit && { explicit: true };
      world.record({ kind: "claim", run: id, epoch, by, ...how });
    };
    // A reader fetches a page before it sees that the run is set aside, and then folds none of it.
    const folds = answer?.commits?.length > 0 && answer.row.quarantine?.code !== "RECOVERY_LOOP";
    const fatal = method === "load" && first === this.poisoned && folds;
    if (fatal && answer.row.leaseUntil !== null && this.holders.get(first) === by && by.release && !by.dead) {
      world.record({ kind: "fatal load", run: first });
      by.crash();
    }
    if (method === "create" || method === "append") {
      for (const { digest, text } of (first as Append[]).flatMap(({ shared }) => shared ?? []))
        this.shared.set(digest, JSON.parse(text));
    }
    if (method === "claimDue") answer.rows.forEach(claim);
    if (method === "claim" && answer.kind === "claimed") claim(answer.row);
    if (method === "renew")
      for (const [at, { id }] of first.entries())
        if (answer.leases[at].held) world.record({ kind: "renewed", run: id });
    if (method === "erase" && answer) world.record({ kind: "deleted", run: first });
    if (method === "announce") {
      this.retired[first.working ? "delete" : "add"](by);
      // A worker that comes back wakes what it left while it was away.
      for (const [run, left] of this.leftQuietly)
        if (left.by === by && !by.dead && first.working && !first.quiet && this.hasLapsed(by))
          this.leftQuietly.delete(run);
      this.presentUntil.set(by, world.time + first.ttlMs);
      const began = world.now - first.ageMs;
      for (const { agent, revision } of first.agents)
        world.record({
          kind: "announced",
          by,
          agent,
          revision,
          policy: by.release?.policy ?? "",
          began,
          ttlMs: first.ttlMs,
        });
    }
    if (method === "post" && answer === "posted") {
      const bodies = [...(this.posted.get(first) ?? []), second.body];
      this.posted.set(first, bodies);
      // The rest of the body is hashes of its key, which may be random and would differ between runs of one seed.
      world.record({ kind: "post", run: first, item: JSON.stringify(JSON.parse(second.body).item) });
      if (world.strikes("inbox item damaged", first)) this.damage.toItem(first, bodies.length);
      else if (bodies.length > 1 && world.strikes("inbox item copied", first)) {
        this.damage.toItem(first, bodies.length, bodies.at(-2));
      }
    }
    if (method === "create") {
      for (const [at, { id, parent, commits, head, start }] of (first as NewRun[]).entries()) {
        if (!answer.created[at]) continue;
        this.families.set(id, parent ?? id);
        this.commit(by, id, 0, commits[0] as string, head.digest);
        if ("leaseMs" in start) claim({ id, epoch: 1 });
      }
    }
    if (method === "dueSchedules") world.record({ kind: "looked", by });
    if (method === "changeSchedules") {
      for (const { id, to, run } of (first as ScheduleChange[]).filter((_, at) => answer.changed[at])) {
        const tick = JSON.parse(to?.text ?? "{}").last?.tick;
        if (tick) world.record({ kind: "ticked", schedule: id, tick });
        if (run) this.commit(by, run.id, 0, run.commits[0] as string, run.head.digest);
      }
    }
    if (method !== "append") return;
    for (const [at, append] of (first as Append[]).entries()) {
      const { id, epoch, commit, inboxRead, snapshot, release } = append;
      if (answer.results[at].kind !== "stored") continue;
      if (commit && !this.stored.has(commit.digest)) {
        this.copies.stored(append);
        this.commit(by, id, epoch, commit.text, commit.digest, snapshot);
        const items = answer.results[at].unread.map(({ body }: InboxItem) => JSON.parse(body).item);
        if (items.length > 0) world.record({ kind: "left unread", run: id, commit: JSON.parse(commit.text), items });
      }
      if (release) {
        this.left(by, id);
        const { status, quarantine } = release;
        world.record({ kind: "released", run: id, status, code: quarantine?.code, ...(by.dead && { byDead: true }) });
      }
      if (this.damage.has(id)) world.record({ kind: "consumed", run: id, through: inboxRead });
    }
  }

  private hasLapsed(by: Process) {
    return (this.presentUntil.get(by) ?? Infinity) <= this.world.time;
  }

  private left(by: Process, run: string) {
    if (by.dead || by.deadline !== undefined || this.retired.has(by) || this.hasLapsed(by))
      this.leftQuietly.set(run, { by, release: by.release, time: this.world.time });
    else this.leftQuietly.delete(run);
  }

  private commit(by: Process, run: string, epoch: number, text: string, digest: string, snapshot?: Append["snapshot"]) {
    const commit = JSON.parse(text);
    for (const { revision } of commit.entries)
      if (typeof revision?.tools === "string") revision.tools = this.shared.get(revision.tools);
    this.stored.add(digest);
    for (const entry of commit.entries) if (entry.kind === "intent") this.deadlines.set(entry.grant, entry.deadline);
    this.world.record({ kind: "commit", run, epoch, by, text, commit, snapshot, heldUpAt: this.heldUp.get(digest) });
    this.onCommit(run, commit);
  }

  /** An answer as the disk gives it back. */
  private asRead(method: Method, [first, after]: Any[], answer: Any) {
    const { damage } = this;
    if (method === "load" && damage.has(first) && typeof answer !== "string") {
      const before = answer.snapshot ? answer.snapshot.seq - 1 : (after ?? 0);
      return { ...answer, ...damage.chain(first, answer, before), inbox: damage.items(first, answer.inbox) };
    }
    const field = { append: "results", renew: "leases" }[method as string];
    if (!field || !first.some(({ id }: Append) => damage.has(id))) return answer;
    const each = (result: { unread?: InboxItem[] }, at: number) =>
      result.unread ? { ...result, unread: damage.items(first[at].id, result.unread) } : result;
    return { ...answer, [field]: answer[field].map(each) };
  }
}
