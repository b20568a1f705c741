import { defineAgent } from "keelson";
import { scriptedModel } from "keelson/testing";
import { expect, test } from "vitest";
import { calls, tool } from "../runtime/kit.ts";
import { onEachDatabase, openRuntime, until } from "../support/runtimes.ts";
import { sql } from "../support/sql.ts";
import { OLD, plant, rollBack } from "./support.ts";

onEachDatabase((freshStore) => {
  /** A person answers, the run is rolled back, and it comes to another request in that place. Every payment's reply is lost. */
  async function rolledBack(payees, answer, config = {}) {
    const [store, sent] = [freshStore(), []];
    const lose = ({ to }) => Promise.reject(new Error(`Connection reset, ${sent.push(to)}.`));
    const agent = defineAgent({
      name: "desk",
      model: scriptedModel(({ turn }) => (turn === 0 ? calls(["pay", { to: payees.shift() }]) : "Done.")),
      tools: { pay: tool("write", lose, { timeoutMs: 200 }) },
      limits: { settleMs: 1 },
      ...config,
    });
    const open = () => openRuntime({ agents: [agent], store, keys: [OLD] });
    const first = await open();
    await first.start(agent, "task", { id: "r" });
    await sql(store, "CREATE TABLE was AS SELECT * FROM runs");
    const [{ id }] = (await first.resume("r")).pending;
    await until(() => answer(first, id).catch(early));
    const [{ fingerprint, body }] = await sql(store, "SELECT * FROM inbox");
    await first.close();
    await rollBack(store);
    return { runtime: await open(), id, sent, replay: () => plant(store, "r", fingerprint, body) };
  }
  const early = (thrown) => (thrown.code === "SETTLE_TOO_EARLY" ? false : Promise.reject(thrown));

  test.each([
    [{ happened: false }, "other"],
    [{ happened: false }, "same"],
    [{ happened: true, output: {} }, "other"],
  ])("a replayed %j settles no later attempt (to the %s payee), and a person still can", async (said, payee) => {
    const { runtime, sent, replay } = await rolledBack(["same", payee], (on, id) => on.resolve("r", id, said));
    const [{ id }] = (await runtime.resume("r")).pending;
    await replay();
    expect(await runtime.resume("r")).toMatchObject({ status: "uncertain", pending: [{ id }] });
    expect(sent).toEqual(["same", payee]);
    await runtime.resolve("r", id, { happened: true, output: {} });
    expect((await runtime.resume("r")).status).toBe("completed");
  });

  test.each(["before", "after"])("an approval replayed %s the new request leaves it one answer", async (when) => {
    const policy = { version: "1", authorize: () => ({ kind: "ask", reason: "It pays." }) };
    const { runtime, id, sent, replay } = await rolledBack(["a", "b"], (on, id) => on.approve("r", id), { policy });
    if (when === "after") await runtime.resume("r");
    await replay();
    expect(await runtime.resume("r")).toMatchObject({ status: "waiting", pending: [{ id }] });
    const [yes, no] = await Promise.allSettled([runtime.approve("r", id), runtime.reject("r", id)]);
    expect([yes.reason?.code, no.reason?.code].sort()).toEqual(["ALREADY_ANSWERED", undefined]);
    await runtime.resume("r");
    expect(sent).toEqual(yes.reason ? [] : ["b"]);
  });
});
