import assert from "node:assert/strict";
import { PAGE } from "../../stores/contents.ts";
import type { MoreCommits, MovedRun } from "../../stores/store.ts";
import { fingerprint } from "../../util/fingerprint.ts";
import { allOf, type Cases, claimOf, commit, DAMAGE, FENCED, HOUR, has, item, newRun, written } from "./kit.ts";

const UNDUE = { start: { status: "ready", due: false } } as const;

export const stateCases: Cases = {
  async "the state changes only from the version that was read"(kit, store) {
    const { state } = await store.state();
    has(state, { backfill: null, restored: null, noticedAt: null, movedTo: null, movedFrom: null });
    assert.ok(state.secret.length >= 32 && state.id !== state.secret);
    const rivals = ["a", "b"].map((backfill) => store.changeState({ version: state.version, set: { backfill } }));
    assert.deepEqual((await Promise.all(rivals)).map(({ kind }) => kind).sort(), ["changed", "stale"]);
    const pastWrites = [{ kind: "unsettled", runId: "r", at: 1, identity: "i", call: "0-0" }] as const;
    has(await kit.change({}, { version: state.version, pastWrites }), { kind: "stale" });
    has(await kit.record("i"), { holder: null });
  },

  async "a restore marks the live runs, makes them due, and fences far past their epochs"(kit, store) {
    const held = await kit.add("held");
    await kit.park("waiting");
    await kit.park("ended", { status: "completed" });
    await kit.add("asleep", { ...UNDUE, parent: "held" });
    const { state } = await store.reportRestore(held.createdAt);
    const mark = { at: state.noticedAt as number, quiet: false };
    has(state.restored as object, mark);
    for (const id of ["held", "waiting", "asleep"]) has(await kit.row(id), { mark });
    has(await kit.row("ended"), { mark: null });
    await kit.inVain(commit(held, { writes: [claimOf("i")] }), FENCED);
    assert.deepEqual((await kit.claimDue()).ids.sort(), ["held", "waiting"]);
    for (const id of ["held", "waiting"]) assert.ok((await kit.row(id)).epoch > 1_000_000);

    assert.deepEqual((await store.reportRestore(mark.at - 1)).state, state);
    await store.reportRestore(await kit.tick());
    assert.ok(((await kit.row("held")).mark?.at ?? 0) > mark.at);
  },

  async "new live runs are marked until the restore is confirmed, and a post can clear a mark"(kit, store) {
    const mark = { at: (await store.reportRestore(0)).state.noticedAt as number, quiet: false };
    const [older, later] = [-1, 1].map((by) => ({ at: mark.at + by, quiet: true }));
    const ended = newRun("ended", { start: { status: "completed", due: false } });
    const runs = [newRun("new"), newRun("older", { mark: older }), newRun("later", { mark: later }), ended];
    has(await store.create(runs), { mark });
    const rows = await Promise.all(runs.map(({ id }) => kit.row(id)));
    assert.deepEqual(
      rows.map((row) => row.mark),
      [mark, mark, { ...later, quiet: false }, null],
    );

    await kit.change({ restored: null });
    has(await store.create([newRun("after"), newRun("import", { mark: older })]), { mark: null });
    assert.deepEqual([(await kit.row("after")).mark, (await kit.row("import")).mark], [null, older]);
    await kit.post("new", "plain");
    has(await kit.row("new"), { mark });
    await store.post("new", { key: "k", body: "b", ready: true, unmark: true });
    has(await kit.row("new"), { mark: null });
  },

  async "a new secret fences every lease, and is refused once there is a record of a write"(kit, store) {
    const held = await kit.add("r");
    has(await kit.change({ secret: "another" }), { kind: "changed" });
    await kit.inVain(commit(held), FENCED);
    const claim = await store.claim("r", { leaseMs: HOUR, explicit: false });
    assert.ok(claim.kind === "claimed" && claim.state.secret === "another");
    await kit.apply(commit(claim.row, { writes: [claimOf("i")] }));
    has(await kit.change({ secret: "a third" }), { kind: "refused" });
    has((await store.state()).state, { secret: "another" });
  },

  async "a store that is moving out is sealed, and gives all that it holds"(kit, store) {
    await kit.announce("one", "r1");
    await kit.add("erased");
    await store.erase("erased");
    const first = await kit.add("r", { labels: { a: DAMAGE.message } });
    for (const key of ["read", "unread"]) await kit.post("r", key);
    const sealed = { ...first, id: "sealed before", leaseUntil: null, sealed: true };
    await kit.change(
      {},
      { contents: { runs: [{ row: sealed, commits: [], items: [], inboxPosted: 0, inboxRead: 0 }] } },
    );
    const listed = { tool: "pay", keyIdentity: "i", approvedBy: "ann" };
    const held = await kit.apply(
      commit(first, { inboxRead: 1, writes: [written("i", { listed }), claimOf("j", { erasedWith: "r" })] }),
    );
    await store.create(Array.from({ length: 250 }, (_, n) => newRun(`more ${n}`, UNDUE)));

    await kit.change({ movedTo: { id: "there", done: false } });
    await kit.inVain(commit(held), FENCED);
    assert.deepEqual([await kit.post("r", "late"), (await kit.claimDue()).ids], ["sealed", []]);
    assert.deepEqual([(await store.create([newRun("new")])).created, await store.erase("r")], [[false], false]);

    const [erased, run, before, ...more] = (await allOf(store, "runs")) as [string, MovedRun, MovedRun];
    assert.deepEqual([erased, before.row.sealed, more.length], ["erased", true, 250]);
    const items = [{ n: 1, keyHash: fingerprint("read"), body: null }, item(2, "unread")];
    const row = { ...(await kit.row("r")), sealed: false };
    assert.deepEqual(run, {
      row,
      commits: ["c1", "c2"],
      items,
      inboxPosted: 2,
      inboxRead: 1,
      priority: 0,
      urgent: false,
      waitingSince: null,
    });
    const at = held.updatedAt;
    assert.deepEqual(await allOf(store, "records"), [
      { identity: "i", count: 1, last: { runId: "r", family: "f", at, count: 1 }, holder: null, erasedWith: null },
      { identity: "j", count: 0, last: null, holder: { runId: "r", call: "0-0" }, erasedWith: "r" },
    ]);
    assert.deepEqual(await allOf(store, "writes"), [{ ...listed, runId: "r", at }]);
    assert.deepEqual(
      (await allOf(store, "agents")).map(({ revisions }) => revisions),
      [["r1"]],
    );

    await kit.change({ movedTo: { id: "there", done: true } });
    assert.deepEqual([(await store.create([newRun("new")])).created, await store.erase("r")], [[false], true]);
  },

  async "a long run moves out a page at a time, and the shared texts move too"(kit, store) {
    const half = "x".repeat(PAGE.size / 2);
    const commits = [`1${half}`, `2${half}`, `3${half}`, `4${half}`, "5"];
    const shared = ["a", "b", "c"].map((digest) => ({ digest, text: digest + half }));
    await kit.add("before");
    await kit.add("long", { commits, head: { seq: 5, digest: "d5" }, shared });
    await kit.add("after");
    const runs = (await allOf(store, "runs")) as (MovedRun | MoreCommits)[];
    const pieces = runs.map((run) => [
      ...("row" in run ? [run.row.id] : [run.id, run.head.digest, run.after]),
      run.commits.map((text) => text[0]).join(""),
    ]);
    assert.deepEqual(pieces, [
      ["before", "c"],
      ["long", "12"],
      ["long", "d5", 2, "34"],
      ["long", "d5", 4, "5"],
      ["after", "c"],
    ]);
    assert.equal((await store.contents({ part: "shared", after: null })).contents.shared?.length, 2);
    assert.deepEqual(await allOf(store, "shared"), shared);
  },

  async "more commits join only the run that they are of, and replace nothing"(kit, store) {
    const own = await kit.add("own", { shared: [{ digest: "x", text: "own" }] });
    const head = { seq: 3, digest: "d3" };
    const run = { row: { ...own, id: "r", head }, commits: ["c1"], items: [], inboxPosted: 0, inboxRead: 0 };
    const more = (id: string, after: number, ...commits: string[]): MoreCommits => ({ id, head, after, commits });
    const shared = ["x", "y"].map((digest) => ({ digest, text: DAMAGE.code }));
    await kit.change({}, { contents: { shared, runs: [run, more("r", 1, "c2")] } });
    const runs = [more("r", 1, "other", "c3"), more("own", 1, "c2"), more("missing", 1, "c2")];
    has(await kit.change({}, { contents: { runs } }), { kind: "changed", taken: [] });
    assert.deepEqual([(await kit.load("r")).commits, (await kit.load("own")).commits], [["c1", "c2", "c3"], ["c1"]]);
    assert.deepEqual(
      [await store.load("missing"), await store.sharedText("x"), await store.sharedText("y")],
      ["missing", "own", DAMAGE.code],
    );
  },

  async "a store that is moving in keeps what it is given, and leases nothing until it has it all"(kit, store) {
    for (const revision of ["r2", "own"]) await kit.announce(revision, revision);
    const own = await kit.park("own", { quarantine: DAMAGE, wakeAt: 1 }, { labels: { a: DAMAGE.message } });
    const items = [
      { n: 1, keyHash: fingerprint("read"), body: null },
      { n: 2, keyHash: fingerprint("unread"), body: "unread" },
    ];
    const row = { ...own, id: "r", createdAt: 5, delivered: "told", mark: { at: 7, quiet: true } };
    const run = {
      row,
      commits: ['"\\ é 💥'],
      items,
      inboxPosted: 2,
      inboxRead: 1,
      priority: 3,
      urgent: false,
      waitingSince: 4,
    };
    const contents = {
      agents: [{ agent: "a", revisions: ["r1", "r2"], since: [1, 2] }],
      records: [
        {
          identity: "i",
          count: 3,
          last: { runId: "r", family: "f", at: 4, count: 2 },
          holder: { runId: "r", call: "0-0" },
          erasedWith: "r",
        },
      ],
      writes: [{ runId: "r", tool: "pay", keyIdentity: "i", approvedBy: DAMAGE.message, at: 4 }],
      runs: ["erased", run, { ...run, row: own }],
    };
    has(await kit.change({ movedFrom: { id: "here", next: { part: "runs", after: "1" } } }, { contents }), {
      taken: ["own"],
    });
    assert.deepEqual((await allOf(store, "runs")).slice(1), ["erased", run]);
    assert.deepEqual(
      [await allOf(store, "records"), await allOf(store, "writes")],
      [contents.records, contents.writes],
    );
    assert.deepEqual(await store.revisions("a"), ["r1", "r2", "own"]);
    assert.deepEqual([await store.load("erased"), await kit.post("r", "read")], ["deleted", "duplicate"]);
    assert.deepEqual(await kit.list({ labels: own.labels }), ["r", "own"]);

    const agents = [{ agent: "a", revision: "own" }];
    assert.deepEqual(
      [(await kit.claimDue({ agents })).ids, (await store.claim("r", { leaseMs: HOUR, explicit: true })).kind],
      [[], "sealed"],
    );
    assert.deepEqual([(await store.create([newRun("new")])).created, await store.erase("r")], [[false], false]);
    await kit.change({ movedFrom: { id: "here", next: null } });
    assert.deepEqual((await kit.claimDue({ agents })).ids, ["own", "r"]);
  },
};
