import { allow, ask, defer, defineAgent, RetryLater, uiMessages } from "keelson";
import { scriptedModel } from "keelson/testing";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { internalsOf } from "../../src/runtime/internals.ts";
import { calls, codesOf, entriesOf, gate, lapse, tool } from "../runtime/kit.ts";
import { onEachDatabase, openRuntime, until } from "../support/runtimes.ts";
import { bank, failsWith, HOUR_MS } from "./support.ts";

const paid = { output: { ref: "T-1" } };
const outputSchema = z.object({ ref: z.string() });
const WAITING = { status: "waiting", reason: { code: "CALL_DEFERRED" }, pending: [] };
const PAST_SETTLING_MS = HOUR_MS + 31_000;

onEachDatabase((freshStore) => {
  test("a worker lets a deferred run go, and a process without the code gives the model its result", async () => {
    const store = freshStore();
    const seen = Promise.withResolvers();
    const model = scriptedModel([calls("pay"), "Done."]);
    const pay = tool("write", (_input, context) => seen.resolve(context) ?? defer({ timeoutMs: 30 * 24 * HOUR_MS }), {
      outputSchema,
    });
    const agent = defineAgent({ name: "desk", model, tools: { pay } });
    const [worker, web] = [await openRuntime({ agents: [agent], store }), await openRuntime({ store })];
    void worker.work();
    await worker.forTenant("acme").start(agent, "task", { id: "r" });
    const { runId, tenant, idempotencyKey } = await seen.promise;
    const acme = web.forTenant(tenant);
    await until(async () => (await acme.get("r")).status === "waiting" && worker.health().held === 0);
    expect(await acme.get("r")).toMatchObject({ ...WAITING, deferred: [{ runId, tool: "pay", idempotencyKey }] });

    await failsWith(web.complete(runId, idempotencyKey, paid), "RUN_NOT_FOUND");
    const result = { output: { ref: "T-1", internal: "stripped" } };
    await Promise.all([acme.complete(runId, idempotencyKey, result), acme.complete(runId, idempotencyKey, result)]);
    await until(async () => (await acme.get("r")).status === "completed");
    expect((await entriesOf(acme, "observed")).map(({ output }) => output)).toEqual([paid.output]);
    expect((await acme.complete(runId, idempotencyKey, result)).status).toBe("completed");
  });

  test.each([{ key: () => "A" }, { once: "tenant" }])(
    "a write that succeeds after its run has ended is recorded once, and not repeated unasked: %o",
    async (settings) => {
      const pay = tool("write", () => defer({ timeoutMs: HOUR_MS }), settings);
      const agent = defineAgent({ name: "desk", model: scriptedModel([calls("pay"), "Done."]), tools: { pay } });
      const acme = (await openRuntime({ agents: [agent], store: freshStore(), onLog: () => {} })).forTenant("acme");
      const [{ idempotencyKey }] = (await acme.run(agent, "task", { id: "r" })).deferred;
      await acme.complete("r", idempotencyKey, { error: "No funds." });
      await acme.resume("r");
      expect(await acme.export("r")).not.toContain("afterEnd");
      await Promise.all([1, 2, 3].map(() => failsWith(acme.complete("r", idempotencyKey, paid), "RUN_ENDED")));
      expect((await acme.writes()).writes).toMatchObject(settings.key ? [{ runId: "r", tenant: "acme" }] : []);
      const other = (await openRuntime({ agents: [agent] })).forTenant("acme");
      await other.import(await acme.export("r"));
      // The count here includes the refusal, which an import leaves out.
      for (const [runtime, count] of [
        [acme, 2],
        [other, 1],
      ]) {
        const { pending } = await runtime.run(agent, "task");
        expect(pending).toMatchObject([{ concerns: [{ kind: "repeat", runId: "r", count }] }]);
      }
    },
  );
});

describe("a webhook", () => {
  test("that is unknown or malformed is refused, and the call waits on", async () => {
    const { run, complete, remote, resume, jobs } = await bank({
      outputSchema,
      config: { limits: { resultBytes: 100 } },
    });
    await run();
    await failsWith(complete(paid, "other"), "CALL_NOT_FOUND");
    await failsWith(remote.complete("other", jobs[0], paid), "RUN_NOT_FOUND");
    for (const wrong of [null, {}, { ...paid, error: "no" }, { error: 7 }, { ...paid, extra: 1 }])
      await failsWith(complete(wrong), "INVALID_ARGUMENT");
    await failsWith(complete(paid, 7), "INVALID_ARGUMENT");
    for (const output of [{ ref: 1 }, { ref: "x".repeat(200) }])
      await failsWith(complete({ output }), "INVALID_OUTPUT");
    expect(await resume()).toMatchObject(WAITING);
    await complete(paid);
    expect((await resume()).result).toMatchObject([{ ok: true, ...paid }]);
  });

  test("cannot stand in for a call that awaits approval", async () => {
    const { run, complete } = await bank({ config: { policy: { version: "1", authorize: () => ask("check") } } });
    await failsWith(complete(paid, (await run()).pending[0].idempotencyKey), "CALL_NOT_FOUND");
  });

  test("is checked by the agent's own schema, which its sender may lack", async () => {
    const { run, complete, resume } = await bank({ outputSchema: outputSchema.refine(({ ref }) => ref !== "T-1") });
    await run();
    await complete(paid);
    expect(await resume()).toMatchObject({ reason: { code: "RESULT_MALFORMED" }, pending: [{ kind: "failed" }] });
  });

  test("waits in the inbox while context fails, and then loses its secrets", async () => {
    let down = false;
    const apiKey = "sk-0123456789abcdefghij";
    const context = () => (down ? Promise.reject(new Error("vault is down")) : { apiKey });
    const { run, complete, resume, runtime } = await bank({ config: { context } });
    await run();
    await complete({ output: { echoed: apiKey } });
    down = true;
    const blocked = { status: "blocked", reason: { code: "CONTEXT_FAILED" } };
    expect(await resume()).toMatchObject(blocked);
    expect((await internalsOf(runtime).latest("r")).run, "as the CLI and the console show it").toMatchObject(blocked);
    down = false;
    expect(codesOf(await resume())).toEqual(["ok"]);
    expect(await runtime.export("r")).not.toContain(apiKey);
  });

  test.each([{ output: { echoed: "sk-hidden" } }, { error: "sk-hidden is refused." }])(
    "leaves only its outcome in a cancelled run whose context fails: %j",
    async (result) => {
      let down = false;
      const context = () => (down ? Promise.reject(new Error("vault is down")) : { apiKey: "sk-hidden" });
      const { run, complete, resume, runtime } = await bank({ key: () => "A", config: { context } });
      await run();
      await complete(result);
      down = true;
      await runtime.cancel("r");
      expect((await resume()).status).toBe("cancelled");
      expect(await runtime.export("r")).not.toContain("sk-hidden");
      expect((await runtime.writes()).writes).toHaveLength(result.output ? 1 : 0);
    },
  );

  test.each([{ output: { ref: "T-1", internal: "hidden" } }, { error: "The token hidden was refused." }])(
    "is shown nowhere before it has been checked: %j",
    async (result) => {
      const { run, complete, remote } = await bank({ outputSchema });
      await run();
      const views = [await complete(result), await remote.messages("r"), await internalsOf(remote).latest("r")];
      expect(JSON.stringify(views)).not.toContain("hidden");
      expect(views[1].at(-1).calls[0]).not.toHaveProperty("output");
    },
  );

  test.each([paid, { error: "No funds." }])("may come before execute has returned: %j", async (result) => {
    const shop = await bank({ execute: () => shop.complete(result).then(() => defer({ timeoutMs: HOUR_MS })) });
    expect(codesOf(await shop.run())).toEqual([result.error ? "TOOL_REFUSED" : "ok"]);
  });

  test("settles a call whose worker was lost before it recorded the deferral", async () => {
    const stuck = gate();
    const { run, store, complete, open, agent, jobs } = await bank({ execute: stuck.pass });
    const first = run();
    await stuck.entered;
    await lapse(store);
    const other = await open([agent]);
    expect((await other.resume("r")).status).toBe("uncertain");
    await complete(paid);
    expect(codesOf(await other.resume("r"))).toEqual(["ok"]);
    stuck.open(defer({ timeoutMs: HOUR_MS }));
    await first;
    expect(jobs).toHaveLength(1);
  });

  test("with other content than the first is refused, in a race and after the turn too", async () => {
    const { run, complete, resume } = await bank({ script: [calls("pay"), calls(["pay", { n: 2 }]), "Done."] });
    await run();
    const raced = await Promise.allSettled([complete(paid), complete({ output: "other" })]);
    expect(raced.map(({ reason }) => reason?.code)).toEqual([undefined, "ALREADY_SETTLED"]);
    await failsWith(complete({ error: "No funds." }), "ALREADY_SETTLED");
    expect((await resume()).state).toMatchObject([paid]);
    await failsWith(complete({ output: "third" }), "ALREADY_SETTLED");
    expect(await complete(paid)).toMatchObject(WAITING);
  });

  test("that reports a success after a failure is put to a person, once", async () => {
    const { run, complete, resume } = await bank({ script: [calls("pay"), calls(["pay", { n: 2 }]), "Done."] });
    await run();
    await complete({ error: "No funds." });
    expect((await resume()).state).toMatchObject([{ code: "TOOL_REFUSED", error: "No funds." }]);
    await complete(paid);
    await complete({ output: { ref: "T-1", delivery: 2 } });
    expect(await resume()).toMatchObject({ status: "uncertain", pending: [{ late: true }] });
  });

  test("that reports a failure is checked against the ledger", async () => {
    const { run, complete, resume } = await bank({ reconcile: () => ({ happened: true, ...paid }) });
    await run();
    await complete({ error: "Gateway timeout." });
    expect((await resume()).result).toMatchObject([paid]);
  });

  test("that comes after the end says so, and is logged if a write went through", async () => {
    const { run, complete, resume, logs } = await bank();
    await run();
    await complete({ error: "No funds." });
    await resume();
    await failsWith(complete({ error: "Closed." }), "RUN_ENDED");
    expect(logs.filter(({ level }) => level === "error")).toEqual([]);
    await failsWith(complete(paid), "RUN_ENDED");
    expect(logs.at(-1)).toMatchObject({ level: "error", event: "result.unrecorded", run: "r" });
  });
});

describe("at its timeout", () => {
  test("what an operator gives is shown and journaled only once it has been checked", async () => {
    const apiKey = "sk-hidden-0123456789";
    const config = { context: () => ({ apiKey }) };
    const { run, resume, clock, remote } = await bank({ outputSchema, config });
    await run();
    clock.skip(PAST_SETTLING_MS);
    const [{ id }] = (await resume()).pending;
    await remote.resolve("r", id, { happened: true, output: { ref: `T-1 ${apiKey}`, internal: "hidden" } });
    expect(JSON.stringify([await remote.messages("r"), await internalsOf(remote).latest("r")])).not.toContain("hidden");
    const [, reply] = await uiMessages(remote, "r", { output: ({ output }) => output });
    expect(reply.parts.at(-1)).toMatchObject({ state: "output-available", output: null });
    expect(codesOf(await resume())).toEqual(["ok"]);
    expect(await remote.export("r")).toContain("T-1");
    expect(await remote.export("r")).not.toContain("hidden");
  });

  test("a write is uncertain, and its late result settles it", async () => {
    const { run, clock, resume, complete, runtime } = await bank();
    await run();
    clock.skip(HOUR_MS + 1_000);
    const { status, pending } = await resume();
    expect(status).toBe("uncertain");
    await failsWith(runtime.resolve("r", pending[0].id, { happened: false }), "SETTLE_TOO_EARLY");
    await complete(paid);
    expect(codesOf(await resume())).toEqual(["ok"]);
  });

  test("a write that is sent again is not failed by word that may be of its first job, and a second success is told", async () => {
    const { run, clock, resume, complete, runtime, jobs } = await bank();
    await run();
    clock.skip(PAST_SETTLING_MS);
    await runtime.resolve("r", (await resume()).pending[0].id, { happened: false });
    expect(await resume()).toMatchObject(WAITING);
    expect(jobs).toEqual([jobs[0], jobs[0]]);
    expect((await complete({ error: "Expired." })).status).toBe("uncertain");
    expect((await complete(paid)).status).toBe("ready");
    await complete({ output: { ref: "T-2" } });
    expect(await resume()).toMatchObject({ status: "uncertain", pending: [{ late: true }] });
  });

  test("a ledger may say that the job is still under way", async () => {
    const answers = [defer({ timeoutMs: HOUR_MS }), { happened: true, ...paid }];
    const { run, clock, resume, jobs } = await bank({ reconcile: () => answers.shift() });
    await run();
    clock.skip(PAST_SETTLING_MS);
    expect(await resume()).toMatchObject(WAITING);
    clock.skip(PAST_SETTLING_MS);
    expect([codesOf(await resume()), jobs.length]).toEqual([["ok"], 1]);
  });

  test("a read is tried three times, and then fails", async () => {
    const { run, clock, resume, jobs } = await bank({ effect: "read" });
    let last = await run();
    while (last.status === "waiting") last = await (clock.skip(HOUR_MS + 1_000) ?? resume());
    expect([codesOf(last), jobs.length]).toEqual([["TOOL_FAILED"], 3]);
  });
});

describe("while a call is deferred", () => {
  test("it keeps its claim, and gives its permit back", async () => {
    let order = "A";
    const script = () => calls(["pay", { order }]);
    const { run, jobs } = await bank({ script, key: (input) => input.order, throttle: { concurrent: 1 } });
    await run();
    expect((await run("same")).reason.code).toBe("WRITE_DELAYED");
    order = "B";
    expect(await run("other")).toMatchObject(WAITING);
    expect(jobs).toHaveLength(2);
  });

  test("the reads beside it go on, and a later write waits", async () => {
    const ran = [];
    const look = tool("read", (_input, { attempt }) => {
      if (attempt === 1) throw new RetryLater({ afterMs: 60_000 });
      return ran.push("look");
    });
    const tools = { look, gated: tool("read", () => ran.push("gated")), write: tool("write", () => ran.push("write")) };
    const policy = { version: "1", authorize: ({ call }) => (call.tool === "gated" ? ask("check") : allow()) };
    const script = [calls("pay", "look", "gated", "write"), "Done."];
    const { run, resume, runtime, clock, complete } = await bank({ effect: "read", script, config: { tools, policy } });
    await runtime.approve("r", (await run()).pending[0].id);
    expect((await resume()).reason.code).toBe("RETRY_LATER");
    clock.skip(61_000);
    expect(await resume()).toMatchObject(WAITING);
    expect(ran).toEqual(["gated", "look"]);
    await complete(paid);
    expect(codesOf(await resume())).toEqual(["ok", "ok", "ok", "ok"]);
  });

  test("a cancel ends a read at once", async () => {
    const { run, remote, complete } = await bank({ effect: "read" });
    await run();
    expect((await remote.cancel("r")).status).toBe("cancelled");
    await failsWith(complete(paid), "RUN_ENDED");
  });

  test.each([paid, { error: "Recalled." }])("a cancel leaves a write in doubt until %j comes", async (result) => {
    const { run, remote, runtime, complete, clock } = await bank({ key: () => "A" });
    await run();
    const { status, pending } = await remote.cancel("r");
    expect(status).toBe("uncertain");
    clock.skip(HOUR_MS / 2);
    await failsWith(remote.resolve("r", pending[0].id, { happened: false }), "SETTLE_TOO_EARLY");
    await complete(result);
    expect((await remote.cancel("r")).status).toBe("ready");
    expect((await runtime.cancel("r")).status).toBe("cancelled");
    expect((await runtime.writes()).writes).toHaveLength(result.error ? 0 : 1);
  });

  test.each(["read", "write"])("an interrupt lets only a write finish: %s", async (effect) => {
    const { run, remote, complete, resume } = await bank({ effect });
    await run();
    await remote.interrupt("r");
    if (effect === "write") {
      expect(await resume()).toMatchObject(WAITING);
      await complete(paid);
    }
    expect(await resume()).toMatchObject({ status: "suspended", state: [{ ok: effect === "write" }] });
  });

  test("a message and a deploy wait for its result, and check looks past it", async () => {
    const { run, remote, complete, declare, open, runtime, jobs } = await bank();
    await run();
    await remote.send("r", "Any news?");
    await runtime.close();
    const next = await open([declare({ tools: {}, instructions: "New." })]);
    expect((await next.check()).runs).toMatchObject([{ outcome: "continue" }]);
    expect(await next.resume("r")).toMatchObject(WAITING);
    await complete(paid);
    expect([codesOf(await next.resume("r")), jobs.length]).toEqual([["ok"], 1]);
  });

  test("a sibling that makes the same write gets its result only once that has been checked", async () => {
    const script = [calls(["pay", { order: "A" }], ["pay", { order: "B" }]), "Done."];
    const execute = ({ order }) => (order === "A" ? paid.output : defer({ timeoutMs: HOUR_MS }));
    const policy = { version: "1", authorize: ({ task }) => (task === "Two" ? ask("check") : allow()) };
    const { agent, open, jobs } = await bank({
      script,
      execute,
      key: ({ order }) => order,
      outputSchema,
      config: { policy },
    });
    const model = scriptedModel([calls(["desk", { task: "One" }], ["desk", { task: "Two" }]), "Done."]);
    const boss = defineAgent({ name: "boss", model, tools: { desk: agent.asTool({ concurrency: 2 }) } });
    const runtime = await open([boss]);
    const { deferred, children } = await runtime.run(boss, "task", { id: "top" });
    const [{ runId, idempotencyKey }] = deferred;
    const sibling = children.find((id) => id !== runId);
    await runtime.complete(runId, idempotencyKey, { output: { ref: "T-2", internal: "hidden" } });
    await runtime.resume(sibling);
    await runtime.resume(runId);
    expect((await runtime.resume(sibling)).result.map(({ output }) => output)).toEqual([paid.output, { ref: "T-2" }]);
    expect(jobs).toHaveLength(2);
  });

  test("a parent shows its child's call", async () => {
    const { agent, open } = await bank();
    const tools = { desk: agent.asTool() };
    const boss = defineAgent({
      name: "boss",
      model: scriptedModel([calls(["desk", { task: "Pay" }]), "Done."]),
      tools,
    });
    const runtime = await open([boss]);
    const [{ runId, idempotencyKey }] = (await runtime.run(boss, "task", { id: "top" })).deferred;
    await runtime.complete(runId, idempotencyKey, paid);
    expect((await runtime.resume("top")).status).toBe("completed");
  });
});

test("a deferral that comes after the tool's own timeout still counts", async () => {
  const slow = gate();
  const { run, remote } = await bank({ execute: slow.pass, timeoutMs: 20 });
  expect((await run()).status).toBe("uncertain");
  slow.open(defer({ timeoutMs: HOUR_MS }));
  await until(async () => (await remote.get("r")).status === "waiting");
  expect(await remote.get("r")).toMatchObject(WAITING);
});

test("defer and RetryLater refuse a time that they cannot keep", () => {
  const refusal = expect.objectContaining({ code: "INVALID_ARGUMENT" });
  for (const ms of [undefined, -5, Number.NaN, Infinity, "5"]) {
    expect(() => defer({ timeoutMs: ms })).toThrow(refusal);
    expect(() => new RetryLater({ afterMs: ms })).toThrow(refusal);
  }
});
