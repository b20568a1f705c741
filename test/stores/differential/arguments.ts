// Random arguments for the Store port. Names come from small sets, so that calls meet what earlier ones left.
import { STATUSES } from "../../../src/core/state/status.ts";
import type { Append, NewRun, PastWrite, Post, RunRow, Store, StoredRun } from "../../../src/stores/store.ts";
import { addressOf } from "../../../src/util/address.ts";
import type { Random } from "../../simulator/random.ts";

export const TENANTS = ["acme", "Bolt", "çole"];
export const AGENTS = ["desk", "clerk", "Zed"];
export const IDENTITIES = ["i1", "i2", "i3", "I4", "i5"];
export const COUNTERS = ['["quota","a"]', '["quota","B"]', '["quota","é"]', '["throttle","a"]'];
export const TOOLS = ["pay", "Ship", "émail"];
export const DIGESTS = ["s1", "s2", "S3"];
export const NOTICES = ["pending", "ended", "blocked"] as const;
export const FIRST_DAY = 20_000;

/** What SQL, JSON, LIKE or an array's syntax could take for something else. */
const AWKWARD = ["", "plain", "NULL", "it's", '"{a,b}"', "back\\slash", "100%_", "é", "😀", "\uffff", "line\nbreak"];

export class Arguments {
  readonly random: Random;
  /** The memory store. Arguments are fitted to what it holds, and then sometimes spoilt. */
  readonly model: Store;
  readonly now: () => number;
  private readonly made: string[] = [];
  private readonly held: string[] = [];
  private count = 0;

  constructor(random: Random, model: Store, now: () => number) {
    this.random = random;
    this.model = model;
    this.now = now;
  }

  pick = <T>(options: readonly T[]) => this.random.pick(options);
  chance = (share = 0.5) => this.random.chance(share);
  upTo = (most: number) => this.random.between(0, most);
  maybe = <T>(share: number, make: () => T) => (this.chance(share) ? make() : undefined);
  several = <T>(most: number, make: () => T) => Array.from({ length: this.random.between(1, most) }, make);
  someOf = <T>(options: readonly T[]) => [...new Set(this.several(options.length, () => this.pick(options)))];
  unique = (prefix: string) => `${prefix}${++this.count}`;

  text = () => this.unique(this.pick(AWKWARD).repeat(this.pick([1, 1, 1, 40])));
  /** Steps of the clock are as round as these, so that times often tie. */
  duration = () => this.pick([0, 10, 100, 100, 1_000, 10_000]);
  time = () => this.now() + this.pick([-1, 1, 1]) * this.duration();
  status = () => this.pick(this.chance(0.6) ? (["ready", "waiting", "suspended"] as const) : STATUSES);
  key = () => this.pick(["k1", "k2", "K1", "k\0a", "k\0b", "😀"]);
  labels = () => Object.fromEntries(this.someOf(["a", "B", "c\0"]).map((name) => [name, this.label()]));
  label = () => this.pick(["x", "X", "100%_", "é\0", 'q"\\']);
  agents = () => this.someOf(AGENTS).map((agent) => ({ agent, revision: this.pick(["r1", "r2", "r2", "r3"]) }));
  shared = () => this.maybe(0.1, () => [{ digest: this.pick(DIGESTS), text: this.text() }]);
  scheduleId = () => addressOf(this.pick([null, "acme"]), this.pick(["s1", "s2", "S3", "é"]));

  newId() {
    this.made.push(addressOf(this.pick([null, ...TENANTS]), this.unique(this.pick(["r", "R", "é%", "😀_"]))));
    return this.made.at(-1) as string;
  }

  /** Mostly a run that was lately made or held. */
  id = () => {
    const among = this.pick([this.made, this.made.slice(-6), this.held.slice(-6), this.held.slice(-6)]);
    return (this.chance(0.97) && this.pick(among)) || "nobody";
  };
  ids = (most: number) => [...new Set(this.several(most, this.id))];

  usage = () =>
    this.maybe(0.3, () =>
      this.several(2, () => ({
        day: FIRST_DAY + this.pick([0, 1, 30, 31, 70]),
        agent: this.pick(AGENTS),
        model: this.pick(["small", "lärge"]),
        runs: this.upTo(1),
        modelCalls: this.upTo(2),
        toolCalls: 1 + this.upTo(2),
        tokens: this.upTo(5_000),
        nanoUsd: this.pick([0, 7, 2 ** 40]),
        priced: this.upTo(1),
      })),
    );

  listed = () => ({
    tool: this.pick(TOOLS),
    keyIdentity: this.pick([null, ...IDENTITIES]),
    approvedBy: this.pick([null, "it's me"]),
  });

  pastWrite = (runId: string): PastWrite => ({
    runId,
    at: this.time(),
    ...(this.chance(0.3)
      ? { kind: "unsettled", identity: this.pick(IDENTITIES), call: this.pick(["1.0", "2.0"]) }
      : {
          kind: "written",
          family: runId,
          identity: this.maybe(0.5, () => this.pick(IDENTITIES)),
          listed: this.maybe(0.7, this.listed),
        }),
  });

  newRun = (id = this.chance(0.9) ? this.newId() : (this.pick(this.made) ?? this.newId())): NewRun => {
    const commits = this.several(this.chance(0.8) ? 1 : 4, this.text);
    return {
      id,
      agent: this.pick(AGENTS),
      parent: this.maybe(0.3, this.id) ?? null,
      labels: this.maybe(0.6, this.labels) ?? {},
      head: { seq: commits.length, digest: this.unique("d") },
      commits,
      start: this.chance(0.3) ? { leaseMs: this.duration() } : { status: this.status(), due: this.chance(0.8) },
      priority: this.maybe(0.3, () => this.pick([-1, 0, 1, 2 ** 31 - 1])),
      mark: this.maybe(0.1, () => ({ at: this.time(), quiet: this.chance() })),
      original: this.maybe(0.1, () => this.pick(this.held) ?? "gone"),
      pastWrites: this.maybe(0.1, () => this.several(3, () => this.pastWrite(id))),
      usage: this.usage(),
      keys: this.maybe(0.1, () => this.several(3, this.key)),
      shared: this.shared(),
    };
  };

  post = (): Post => ({
    key: this.chance(0.3) ? this.key() : this.unique("k"),
    body: this.text(),
    ready: this.chance(),
    urgent: this.maybe(0.4, this.chance),
    unmark: this.maybe(0.2, this.chance),
    n: this.maybe(0.15, () => 1 + this.upTo(2)),
  });

  /** Distinct runs, most of them leased. */
  async holdings(most: number) {
    const { rows } = await this.model.list({ limit: 1_000 });
    const leased = rows.filter(({ leaseUntil }) => leaseUntil !== null).slice(-5);
    const ids = this.several(most, () => (this.chance(0.85) && this.pick(leased)?.id) || this.id());
    return Promise.all([...new Set(ids)].map((id) => this.seen(id)));
  }

  /** What a holder believes of a run, which is now and then out of date. */
  async seen(id: string) {
    const stored = await this.model.load(id);
    const gone = { row: { epoch: 1, head: { seq: 1, digest: "d" } } as RunRow, inboxPosted: 0, inboxRead: 0 };
    const { row, inboxPosted, inboxRead } = typeof stored === "string" ? gone : (stored as StoredRun);
    const epoch = Math.max(0, row.epoch - Number(this.chance(0.06)));
    const spoilt = [
      { ...row.head, seq: row.head.seq + 1 },
      { ...row.head, digest: "other" },
    ];
    const head = this.chance(0.06) ? this.pick(spoilt) : row.head;
    return { id, epoch, head, inboxRead: this.pick([inboxPosted, inboxPosted, inboxRead, this.upTo(inboxPosted)]) };
  }

  async append(seen: Awaited<ReturnType<Arguments["seen"]>>): Promise<Append> {
    this.held.push(seen.id);
    const release = this.maybe(0.3, () => ({
      status: this.status(),
      wakeAt: this.maybe(0.6, this.time) ?? null,
      onCode: this.chance(0.3),
      quarantine: this.maybe(0.1, () => ({ code: "JOURNAL_DAMAGED", message: `${this.text()}\0` }) as const) ?? null,
      undelivered: this.maybe(0.2, () => this.pick(NOTICES)),
      waitingSince: this.maybe(0.5, this.time),
    }));
    return {
      ...seen,
      commit: this.maybe(release ? 0.7 : 1, () => ({ text: this.text(), digest: this.unique("d") })),
      guarded: this.chance(0.4),
      progress: this.chance(),
      release,
      writes: await this.maybe(0.4, () => Promise.all(this.several(2, this.writeChange))),
      counters: this.maybe(0.3, () => this.several(3, this.counterChange)),
      usage: this.usage(),
      snapshot: this.maybe(0.25, () => ({
        text: this.text(),
        keepFrom: this.upTo(seen.head.seq + 1),
        past: this.maybe(0.6, this.text),
        newPast: this.chance(0.2),
      })),
      shared: this.shared(),
    };
  }

  private writeChange = async () => {
    const kind = this.pick(["claim", "claim", "release", "refused", "written"] as const);
    const [identity, call] = [this.pick(IDENTITIES), this.pick(["1.0", "1.0", "2.0"])];
    const change = { identity, call, erasedWith: this.maybe(0.3, this.id) ?? null };
    if (kind === "written") return { ...change, kind, family: this.id(), listed: this.maybe(0.7, this.listed) };
    if (kind !== "claim") return { ...change, kind };
    const [{ count, holder }] = (await this.model.writeRecords([identity])).records;
    const takeOver = holder && { runId: holder.runId, goneAt: (holder.goneAt ?? 1) + Number(this.chance(0.2)) };
    return {
      ...change,
      kind,
      count: count + Number(this.chance(0.1)),
      takeOver: this.maybe(0.7, () => takeOver ?? undefined),
    };
  };

  private counterChange = () => {
    const [counter, max] = [this.pick(COUNTERS), this.maybe(0.6, () => this.pick([0, 1, 2, 3.5, 50, 1e12]))];
    if (this.chance(0.4))
      return { kind: "permit", counter, permit: this.pick(TOOLS), until: this.time(), max } as const;
    const amount = this.pick([0, 1, 1, -1, 0.1, 1e-9, 1e-10, 1_234_567.891, -1e7]);
    return { kind: "add", counter, amount, max, erasedWith: this.maybe(0.15, this.id) } as const;
  };
}
