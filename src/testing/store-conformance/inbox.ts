import assert from "node:assert/strict";
import { fingerprint } from "../../util/fingerprint.ts";
import { type Cases, commit, DAMAGE, HOUR, has, item, newRun, release } from "./kit.ts";

const [ONE, TWO] = [item(1, "one"), item(2, "two")];

export const inboxCases: Cases = {
  async "a post makes an unleased run due, and ready if it asks"(kit) {
    await kit.park("never");
    await kit.park("later", { wakeAt: (await kit.tick()) + HOUR });
    assert.deepEqual([await kit.post("never", "one"), await kit.post("later", "one", true)], ["posted", "posted"]);
    has(await kit.row("never"), { status: "waiting" });
    has(await kit.row("later"), { status: "ready" });
    assert.deepEqual((await kit.claimDue()).ids.sort(), ["later", "never"]);
  },

  async "an erase posts to the run's parent, only if it erases"(kit, store) {
    await kit.park("parent");
    await store.create([newRun("child", { parent: "parent" }), newRun("orphan")]);
    const toParent = { key: "k", body: "b", ready: true };
    assert.equal(await store.erase("child", { ifEpoch: 9, toParent }), false);
    assert.equal(await store.erase("orphan", { toParent }), true);
    has(await kit.load("parent"), { inboxPosted: 0 });
    assert.equal(await store.erase("child", { toParent }), true);
    has(await kit.load("parent"), { inboxPosted: 1 });
    has(await kit.row("parent"), { status: "ready" });
    assert.equal(await store.post("parent", toParent), "duplicate");
  },

  async "a post leaves a leased run's row alone"(kit) {
    const row = await kit.add("x");
    await kit.post("x", "one", true);
    has(await kit.load("x"), { row, inbox: [ONE], inboxPosted: 1, inboxRead: 0 });
  },

  async "a guarded append waits until it has read every item"(kit) {
    const row = await kit.add("x");
    await kit.post("x", "one");
    await kit.post("x", "two");
    await kit.inVain(commit(row, { guarded: true }), { kind: "unread", unread: [ONE, TWO] });
    await kit.inVain(release(row, {}, { guarded: true, inboxRead: 1 }), { kind: "unread", unread: [TWO] });
    assert.deepEqual(await kit.append(commit(row, { guarded: true, inboxRead: 2 })), { kind: "stored", unread: [] });
    has(await kit.load("x"), { inbox: [], inboxPosted: 2, inboxRead: 2 });
  },

  async "an unguarded append consumes what it has read, and is told the rest"(kit) {
    const row = await kit.add("x");
    await kit.post("x", "one");
    await kit.post("x", "two");
    assert.deepEqual(await kit.append(commit(row, { inboxRead: 1 })), { kind: "stored", unread: [TWO] });
    has(await kit.load("x"), { inbox: [TWO], inboxPosted: 2, inboxRead: 1 });
  },

  async "a release that leaves items unread makes the run due, unless it is quarantined"(kit) {
    const wakeAt = (await kit.tick()) + HOUR;
    const releases = { never: {}, later: { wakeAt }, damaged: { quarantine: DAMAGE } };
    for (const [id, how] of Object.entries(releases)) {
      const row = await kit.add(id);
      await kit.post(id, "one");
      await kit.apply(release(row, how));
    }
    assert.deepEqual((await kit.claimDue()).ids.sort(), ["later", "never"]);
  },

  async "a key counts once within its run, for ever"(kit, store) {
    const row = await kit.add("x");
    await kit.add("y");
    const long = Array.from({ length: 5_000 }, (_, index) => index * 7_919).join();
    const keys = ["", "k", "K", "k\u0000", "k\u0000k", "__proto__", "'\"\\💥", `${long}a`, `${long}b`];
    const postAll = (id: string) =>
      Promise.all(keys.map((key) => store.post(id, { key, body: "'\"\\💥", ready: false })));
    const all = (answer: string): string[] => keys.map(() => answer);

    assert.deepEqual(await postAll("x"), all("posted"));
    assert.deepEqual(await postAll("y"), all("posted"));
    assert.deepEqual(await postAll("x"), all("duplicate"));
    // These posts raced, so the order of their keys is not known.
    const { inbox } = await kit.load("x");
    assert.deepEqual(
      inbox.map(({ n, body }) => ({ n, body })),
      keys.map((_, index) => ({ n: index + 1, body: "'\"\\💥" })),
    );
    assert.deepEqual(inbox.map(({ keyHash }) => keyHash).sort(), keys.map(fingerprint).sort());
    await kit.apply(release(row, { status: "completed" }, { inboxRead: keys.length }));
    assert.deepEqual(await postAll("x"), all("duplicate"));
    assert.equal(await kit.post("x", "new", true), "ended");
    has(await kit.row("x"), { status: "completed", wakeAt: null });
  },

  async "posts that race count once each, without gaps"(kit) {
    await kit.add("x");
    const keys = Array.from({ length: 10 }, (_, index) => `k${index}`);
    const answers = await Promise.all(keys.flatMap((key) => [kit.post("x", key), kit.post("x", key)]));
    assert.equal(answers.filter((answer) => answer === "posted").length, keys.length);
    const { inbox } = await kit.load("x");
    assert.ok(inbox.every(({ n }, index) => n === index + 1));
    assert.deepEqual(inbox.map(({ body }) => body).sort(), keys);
  },

  async "a post that races a guarded release is never slept on"(kit) {
    for (let round = 0; round < 30; round++) {
      const row = await kit.add(`run-${round}`);
      const status = round % 2 ? "completed" : "waiting";
      const [post, result] = await Promise.all([
        kit.post(row.id, "one"),
        kit.append(release(row, { status }, { guarded: true })),
      ]);
      if (result.kind === "unread") {
        assert.deepEqual([post, result.unread], ["posted", [ONE]]);
      } else {
        assert.deepEqual([post, result.kind], [status === "completed" ? "ended" : "posted", "stored"]);
        assert.deepEqual((await kit.claimDue()).ids, post === "posted" ? [row.id] : []);
      }
    }
  },
};
