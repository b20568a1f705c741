import assert from "node:assert/strict";
import { type KeptText, TEXT_KINDS } from "../../stores/kept-texts.ts";
import type { Store } from "../../stores/store.ts";
import { fingerprint } from "../../util/fingerprint.ts";
import { type Cases, commit, DAMAGE, HOUR, has, newRun, release } from "./kit.ts";

const keyring = { id: "k1", text: "sealed" };

async function allTexts(store: Store): Promise<KeptText[]> {
  const all: KeptText[] = [];
  for (const kind of TEXT_KINDS) {
    for (let page = await store.texts(kind, null); page.last !== null; page = await store.texts(kind, page.last))
      all.push(...page.texts);
  }
  return all;
}

export const keyCases: Cases = {
  async "a keyring empties the secret, and only a view under it writes"(kit, store) {
    const row = await kit.add("r");
    await assert.rejects(store.under("k1").append([commit(row)]), { code: "KEY_MISSING" });
    has((await kit.change({ keyring })).state, { keyring, secret: "" });
    const before = await kit.row("r");
    const agents = [{ agent: "a", revision: "r1" }];
    for (const view of [store, store.under("k0")]) {
      const writes = [
        () => view.create([newRun("new")]),
        () => view.append([commit(row)]),
        () => view.append([release(row)]),
        () => view.renew([row], 0),
        () => view.claim("r", { leaseMs: HOUR, explicit: true }),
        () => view.claimDue({ agents, limit: 1, leaseMs: HOUR }),
        () => view.post("r", { key: "k", body: "b", ready: true }),
        () => view.markDelivered(row, "told", null),
        () => view.announce({ runtime: "one", agents, working: true, ttlMs: HOUR }),
        () => view.rewrite([{ kind: "commit", id: "r", n: 1, name: "", text: "c1", to: "other" }]),
        () => view.reportRestore(0),
        () => view.erase("r"),
      ];
      for (const write of writes) await assert.rejects(write(), { code: "KEY_MISSING" });
    }
    has(await kit.load("r"), { row: before, commits: ["c1"], inboxPosted: 0 });
    assert.equal(await store.load("new"), "missing");
    has(await store.under("k1").append([commit(row)]), { results: [{ kind: "stored", unread: [] }] });
  },

  async "a change that is only for an empty store is refused once it has had a run"(kit, store) {
    const change = async () =>
      store.changeState({ version: (await store.state()).state.version, set: {}, ifEmpty: true });
    has(await change(), { kind: "changed" });
    await kit.add("r");
    await store.erase("r");
    has(await change(), { kind: "refused" });
  },

  async "a numbered post is taken only as that number"(kit, store) {
    await kit.add("r");
    const post = (key: string, n: number) => store.post("r", { key, body: key, ready: false, n });
    const answers = [await post("a", 2), await post("a", 1), await post("b", 1), await post("b", 2)];
    assert.deepEqual(answers, ["duplicate", "posted", "duplicate", "posted"]);
  },

  async "every kept text can be read, and replaced if it has not changed"(kit, store) {
    const row = await kit.add("r", { shared: [{ digest: "x", text: "shared" }] });
    for (const key of ["read", "unread"]) await kit.post("r", key);
    const last = { commit: { text: "c2", digest: "d2" }, snapshot: { text: "s2", keepFrom: 0, past: "p2" } };
    await kit.apply(release(row, { quarantine: DAMAGE }, { ...last, inboxRead: 1 }));
    const texts = await allTexts(store);
    assert.deepEqual(
      texts.map(({ kind, id, n, name, text }) => [kind, id, n, name, text]),
      [
        ["shared", "x", 0, "", "shared"],
        ["commit", "r", 1, "", "c1"],
        ["commit", "r", 2, "", "c2"],
        ["snapshot", "r", 2, "", "s2"],
        ["past", "r", 2, "", "p2"],
        ["item", "r", 2, fingerprint("unread"), "unread"],
        ["reason", "r", 0, DAMAGE.code, DAMAGE.message],
      ],
    );
    await store.rewrite(texts.map((kept) => ({ ...kept, text: "stale", to: "lost" })));
    assert.deepEqual(await allTexts(store), texts);
    const before = await kit.row("r");
    await store.rewrite(texts.map((kept) => ({ ...kept, to: `${kept.text}!` })));
    await store.compact();
    assert.deepEqual(
      await allTexts(store),
      texts.map((kept) => ({ ...kept, text: `${kept.text}!` })),
    );
    assert.deepEqual(await kit.row("r"), { ...before, quarantine: { ...DAMAGE, message: `${DAMAGE.message}!` } });
  },

  async "pages of texts go on within a run and into the next"(kit, store) {
    const commits = Array.from({ length: 250 }, (_, at) => `c${at + 1}`);
    for (const id of ["a", "b"]) await kit.add(id, { commits, head: { seq: 250, digest: "d" } });
    assert.deepEqual(
      (await allTexts(store)).map(({ text }) => text),
      [...commits, ...commits],
    );
  },
};
