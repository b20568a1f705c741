import { createRuntime, verifyExport } from "keelson";
import { expect, test, vi } from "vitest";
import { sha256 } from "../../src/journal/canonical.ts";
import { answerKey, sealItem } from "../../src/journal/inbox.ts";
import { fingerprint } from "../../src/util/fingerprint.ts";
import { project } from "../cli/support.ts";
import { onEachDatabase, until } from "../support/runtimes.ts";
import { scratchPath } from "../support/scratch.ts";
import { sql } from "../support/sql.ts";
import { desk, dump, keyOf, NEW, OLD, PRIVATE, plant, quoted, rollBack } from "./support.ts";

const MISSING = { code: "KEY_MISSING" };
const DAMAGED = { status: "blocked", reason: { code: "JOURNAL_DAMAGED" } };

onEachDatabase((freshStore) => {
  test("a dump holds no task, input, result, message, reason or secret", async () => {
    const store = freshStore();
    const { runtime, ask, approve, paid } = await desk(store, [OLD]);
    for (const id of ["paid", "told", "harmed"]) await ask(id);
    await approve("paid");
    expect(await runtime.resume("paid")).toMatchObject({ result: `${PRIVATE} done` });
    await Promise.all([1, 2, 3].map((n) => runtime.send("told", `${PRIVATE} ${n}`)));
    await sql(store, `UPDATE commits SET text = 'x' WHERE run = ${keyOf("harmed")}`);
    expect(await runtime.resume("harmed")).toMatchObject(DAMAGED);
    for (const table of ["snapshots", "pasts", "shared_texts"])
      expect(await sql(store, `SELECT 1 FROM ${table}`), table).not.toEqual([]);
    const all = await dump(store);
    expect(all).not.toMatch(/private|is damaged/);
    expect(all).toMatch(/secret\\?": ?\\?"\\?"/);
    expect(paid).toEqual(["paid"]);
    expect((await runtime.verify()).problems).toHaveLength(1);
  });

  test("without the right keys everything says KEY_MISSING, and nothing changes", async () => {
    const store = freshStore();
    const early = await desk(store, []);
    const { runtime, ask, approve } = await desk(store, [OLD]);
    const { pending } = await ask("due");
    await approve("due");
    await ask("ended");
    await runtime.cancel("ended");
    await runtime.close();
    const before = await dump(store);
    for (const { runtime, ask } of [early, await desk(store, []), await desk(store, [NEW])]) {
      const calls = [
        ...(["get", "resume", "cancel", "interrupt", "delete", "export", "journal"] as const).map(
          (name) => () => runtime[name]("due"),
        ),
        () => ask("new"),
        () => runtime.approve("due", pending[0].id),
        () => runtime.send("due", "hello"),
        () => runtime.list(),
        () => runtime.verify(),
        () => runtime.check(),
        () => runtime.prune({ olderThanMs: 0 }),
        () => runtime.moveTo(scratchPath()),
        () => runtime.rekey(),
      ];
      for (const call of calls) await expect(call(), String(call)).rejects.toMatchObject(MISSING);
      const working = runtime.work();
      await until(() => runtime.health().storeFault?.code === "KEY_MISSING");
      await runtime.close();
      await working;
    }
    expect(await dump(store)).toBe(before);
  });

  test("an edited and rehashed commit is refused", async () => {
    const store = freshStore();
    const { runtime, agent } = await desk(store, [OLD]);
    await runtime.start(agent, "honest", { id: "r" });
    const text = (await runtime.export("r")).split("\n")[0].replace("honest", "forged");
    await sql(store, `UPDATE commits SET text = ${quoted(text)}`);
    await sql(store, `UPDATE runs SET head_digest = '${sha256(text)}'`);
    expect(await runtime.resume("r")).toMatchObject(DAMAGED);
    expect(await runtime.rekey()).toMatchObject({ tookIn: false, sealed: 0, refused: 1 });
    const rotating = await desk(store, [NEW, OLD]);
    expect(await rotating.runtime.rekey()).toMatchObject({ refused: 1 });
    expect(await rotating.runtime.resume("r")).toMatchObject(DAMAGED);
  });

  test("a forged approval is refused, and so is a true one from another run, tenant or store", async () => {
    const [store, other] = [freshStore(), freshStore()];
    const [here, there] = [await desk(store, [OLD]), await desk(other, [OLD])];
    const pending = (await here.ask("forged")).pending[0].id;
    const item = { kind: "answered", pending, approved: true, by: null, reason: null } as const;
    await plant(store, "forged", fingerprint(answerKey(pending)), sealItem("forged", answerKey(pending), item));

    const tenant = here.runtime.forTenant("acme");
    await tenant.approve("tenant", (await tenant.run(here.agent, "task", { id: "tenant" })).pending[0].id);
    await there.ask("store");
    await there.approve("store");
    await here.ask("true");
    await here.approve("true");
    for (const [id, from, source] of [
      ["run", store, "true"],
      ["tenant", store, "acme\u001ftenant"],
      ["store", other, "store"],
    ]) {
      await here.ask(id);
      const [{ fingerprint, body }] = await sql(from, `SELECT * FROM inbox WHERE run = ${keyOf(source)}`);
      await plant(store, id, fingerprint, body);
    }
    for (const id of ["forged", "run", "tenant", "store"]) {
      const { reason } = await here.runtime.resume(id);
      expect(reason, id).toMatchObject({ code: "JOURNAL_DAMAGED", message: expect.stringContaining("store's keys") });
    }
    expect(here.paid).toEqual([]);
  });

  test.each([undefined, { to: "edited" }])(
    "a true approval is not believed of another call that a rollback has put in its place (edit: %j)",
    async (input) => {
      const [store, payees] = [freshStore(), ["honest", "thief"]];
      const { runtime, agent, paid } = await desk(store, [OLD], [], () => payees.shift());
      await runtime.start(agent, "task", { id: "r" });
      await sql(store, "CREATE TABLE was AS SELECT * FROM runs");
      const [first] = (await runtime.resume("r")).pending;
      await runtime.approve("r", first.id, { input });
      const [{ fingerprint, body }] = await sql(store, "SELECT * FROM inbox");
      await runtime.close();

      await rollBack(store);
      const later = await desk(store, [OLD], paid, () => payees.shift());
      const asked = { status: "waiting", pending: [{ id: first.id, input: { to: "thief" } }] };
      expect(await later.runtime.resume("r")).toMatchObject(asked);
      await plant(store, "r", fingerprint, body);
      expect(await later.runtime.resume("r")).toMatchObject(asked);
      expect(paid).toEqual([]);
    },
  );

  test("a whole run from another store under the same key is refused", async () => {
    const [store, other] = [freshStore(), freshStore()];
    const [here, there] = [await desk(store, [OLD]), await desk(other, [OLD])];
    for (const { runtime, agent } of [here, there]) await runtime.start(agent, "task", { id: "r" });
    const [{ text, head_digest }] = await sql(other, "SELECT text, head_digest FROM commits, runs");
    await sql(store, `UPDATE commits SET text = ${quoted(text)}`);
    await sql(store, `UPDATE runs SET head_digest = ${quoted(head_digest)}`);
    expect(await here.runtime.resume("r")).toMatchObject(DAMAGED);
  });

  test.each(["as a new item", "by winding the inbox back", "after emptying the inbox"])(
    "a message that is replayed %s is refused, after a move too",
    async (how) => {
      const store = freshStore();
      const { runtime, ask } = await desk(store, [OLD]);
      await ask("r");
      await runtime.send("r", "Pay again.");
      const [{ fingerprint, body }] = await sql(store, "SELECT * FROM inbox");
      await runtime.resume("r");
      await runtime.send("r", "Thanks.").catch(() => {});
      if (how !== "as a new item") {
        await sql(store, "DELETE FROM inbox");
        await sql(store, "UPDATE runs SET inbox_read = 0, inbox_posted = 0");
      }
      if (how !== "after emptying the inbox") await plant(store, "r", fingerprint, body);
      expect(await runtime.get("r")).toMatchObject(DAMAGED);
      const target = await desk(scratchPath(), [NEW]);
      await runtime.moveTo(target.runtime);
      // An emptied inbox moves as it is, since no old item opens in the new store.
      if (how !== "after emptying the inbox") expect(await target.runtime.get("r")).toMatchObject(DAMAGED);
    },
  );

  test("a store moves, and a run is exported and imported, under keys", async () => {
    const [first, second, third] = [scratchPath(), freshStore(), freshStore()];
    const source = await desk(first, [OLD]);
    await source.ask("r");
    await source.approve("r");
    await source.runtime.moveTo(second);
    const moved = await desk(second, [OLD]);
    expect(await moved.runtime.resume("r")).toMatchObject({ status: "completed" });
    const text = await moved.runtime.export("r");
    expect(await verifyExport(text)).toMatchObject({ ok: true });
    const { runtime } = await desk(third, [NEW]);
    expect(await runtime.import(text)).toMatchObject([{ result: `${PRIVATE} done` }]);
    await runtime.delete("r");
    expect((await dump(second)) + (await dump(third))).not.toContain(PRIVATE);
  });
});

test.each([
  [["c2hvcnQtc2VjcmV0"], "Key 1 of keys has 12 bytes"],
  [[OLD, "ab".repeat(32)], "Key 2 of keys has 48 bytes"],
  [["top secret!"], "is not base64"],
  [[Buffer.alloc(32)], "is not a string"],
  [OLD, "must be a list"],
])("a bad key is refused, and is not printed (%#)", async (keys, problem) => {
  const error = await createRuntime({ store: ":memory:", keys }).catch((thrown) => thrown);
  expect(error).toMatchObject({ code: "INVALID_KEY", message: expect.stringContaining(problem) });
  expect(error.message).not.toContain(String([keys].flat().at(-1)));
});

test("an empty KEELSON_KEYS does not mean plain text", async () => {
  vi.stubEnv("KEELSON_KEYS", "");
  const opening = createRuntime({ store: ":memory:" });
  vi.unstubAllEnvs();
  await expect(opening).rejects.toMatchObject({ code: "INVALID_KEY" });
});

test("the CLI takes KEELSON_KEYS, and rekeys", async () => {
  const { keelson } = project();
  const store = scratchPath();
  const { runtime, ask } = await desk(store, []);
  await ask("r");
  await runtime.close();
  const call = (keys: string | undefined, ...args: string[]) =>
    keelson([...args, "--store", store], keys ? { KEELSON_KEYS: keys } : {});
  expect(await call(OLD, "rekey")).toMatchObject({ code: 0, stdout: expect.stringContaining("Took in") });
  expect(await call(`${NEW}, ${OLD}`, "rekey")).toMatchObject({ code: 0 });
  const [shown, refused] = await Promise.all([call(NEW, "show", "r"), call(undefined, "list")]);
  expect(shown.stdout).toContain(PRIVATE);
  expect(refused.stderr).toContain("KEY_MISSING");
});
