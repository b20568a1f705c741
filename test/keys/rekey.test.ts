import { copyFileSync } from "node:fs";
import { expect, test } from "vitest";
import { refundDesk } from "../journal/format-1-agent.ts";
import { calls, gate, setUp, skippingClock, storeAt, tool, wrapped } from "../runtime/kit.ts";
import { spawnScript } from "../support/processes.ts";
import { onEachDatabase, openRuntime } from "../support/runtimes.ts";
import { scratchPath } from "../support/scratch.ts";
import { sql } from "../support/sql.ts";
import { bytesOf, desk, dump, NEW, OLD, PRIVATE, quoted } from "./support.ts";

const MISSING = { code: "KEY_MISSING" };
const REFUSED = { code: "REKEY_REFUSED" };

onEachDatabase((freshStore, database) => {
  test("kills while a plain store is taken in, and while its key is retired, lose nothing", async () => {
    const store = freshStore();
    const plain = await desk(store, []);
    for (const id of ["paid", "approved"]) {
      await plain.ask(id);
      await plain.approve(id);
    }
    await plain.runtime.resume("paid");
    const journals = (runtime) => Promise.all(["paid", "approved"].map((id) => runtime.journal(id)));
    const before = await journals(plain.runtime);
    await expect((await desk(store, [OLD])).runtime.get("paid")).rejects.toMatchObject(MISSING);

    for (const keys of [[OLD], [NEW, OLD]]) {
      const script = new URL("killed-rekey.ts", import.meta.url);
      for (const nth of ["1", "2"]) {
        const { signal, stderr } = await spawnScript(script, [store, nth], { env: { KEELSON_KEYS: keys.join() } })
          .ended;
        expect(signal, stderr).toBe("SIGKILL");
        const { runtime } = await desk(store, keys);
        expect(await journals(runtime)).toEqual(before);
      }
      expect(await (await desk(store, keys)).runtime.rekey()).toMatchObject({ tookIn: keys.length === 1, refused: 0 });
      expect(database === "SQLite" ? bytesOf(store) : await dump(store)).not.toContain(PRIVATE);
    }
    await expect(plain.ask("late")).rejects.toMatchObject(MISSING);
    await expect((await desk(store, [OLD])).runtime.get("paid")).rejects.toMatchObject(MISSING);
    const { runtime, paid } = await desk(store, [NEW]);
    expect(await runtime.resume("approved")).toMatchObject({ status: "completed" });
    expect([paid, await runtime.verify()]).toEqual([["approved"], { ok: true, total: 2, problems: [] }]);
  });

  test("a key is retired beside a worker that has a write in flight", async () => {
    const store = freshStore();
    const bank = gate();
    const config = {
      tools: { pay: tool("write", bank.pass) },
      policy: { version: "1", authorize: () => ({ kind: "allow" }) },
    };
    await (await desk(store, [OLD])).ask("other");
    const { run, runtime } = await setUp([calls("pay"), "Paid."], config, { store, keys: [NEW, OLD] });
    const running = run();
    await bank.entered;
    const rivals = [await desk(store, [NEW, OLD]), await desk(store, [NEW, OLD])];
    await Promise.all(rivals.map(({ runtime }) => runtime.rekey()));
    bank.open("ok");
    expect(await running).toMatchObject({ status: "completed" });
    expect(await sql(store, "SELECT 1 FROM runs WHERE id = 'r' AND epoch = 1")).toHaveLength(1);
    await runtime.close();
    expect(await (await desk(store, [NEW])).runtime.verify()).toMatchObject({ ok: true, total: 2 });
  });
});

test("a store of release 0.1.0 is taken in, and leaves no plain text in its file or its log", async () => {
  const store = scratchPath();
  copyFileSync(new URL("../fixtures/format-1/runs.db", import.meta.url), store);
  expect(bytesOf(store)).toContain('"entries"');
  const runtime = await openRuntime({ agents: [refundDesk(() => "paid")], store, keys: [OLD] });
  expect(await runtime.rekey()).toMatchObject({ tookIn: true, refused: 0 });
  expect(bytesOf(store)).not.toMatch(/"entries"|"kind"|"secret":"\w/);
  expect(await runtime.verify()).toEqual({ ok: true, total: 5, problems: [] });
  expect((await runtime.resume("approved")).status).toBe("suspended");
});

test("a plain store is not taken in while a worker without keys holds a run", async () => {
  const store = scratchPath();
  const slow = gate();
  const { run } = await setUp([calls("look"), "Done."], { tools: { look: tool("read", slow.pass) } }, { store });
  const running = run();
  await slow.entered;
  await expect((await desk(store, [OLD])).runtime.rekey()).rejects.toMatchObject({ code: "RUN_BUSY" });
  slow.open("ok");
  expect(await running).toMatchObject({ status: "completed" });
});

test("no change of keys vouches for plain text, whatever was done to the keyring", async () => {
  const store = scratchPath();
  const plain = await desk(store, []);
  await plain.ask("r");
  const stateOf = async () => (await sql(store, "SELECT state FROM store"))[0].state;
  const [bare, [{ text }]] = [await stateOf(), await sql(store, "SELECT text FROM commits WHERE seq = 1")];
  let takingIn: unknown;
  const compact = async () => {
    takingIn = await stateOf();
  };
  await (await openRuntime({ store: wrapped(await storeAt(store), { compact }), keys: [OLD] })).rekey();
  await sql(store, `UPDATE commits SET text = ${quoted(text)} WHERE seq = 1`);

  const clock = skippingClock();
  clock.skip(600_000);
  for (const state of [takingIn, bare]) {
    await sql(store, `UPDATE store SET state = ${quoted(state)}`);
    const runtime = await openRuntime({ store, keys: [NEW, OLD], clock });
    await expect(runtime.journal("r")).rejects.toMatchObject(MISSING);
    await expect(runtime.rekey()).rejects.toMatchObject(REFUSED);
  }
  await expect((await desk(store, [OLD])).runtime.rekey()).rejects.toMatchObject(REFUSED);
});
