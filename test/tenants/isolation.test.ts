// Tenant A does everything that it can to tenant B's runs. It must get what it gets from a store that has no B.
import { createConsole } from "keelson/console";
import { expect, test } from "vitest";
import { createApi } from "../../src/console/api.ts";
import { INTERNALS } from "../../src/runtime/internals.ts";
import { addressOf } from "../../src/util/address.ts";
import { onEachDatabase, openRuntime } from "../support/runtimes.ts";
import { shops } from "./support.ts";

async function worlds(freshStore) {
  const { agents, front, shop, paid } = shops();
  const [crowded, empty] = [
    await openRuntime({ agents, store: freshStore() }),
    await openRuntime({ agents, store: freshStore() }),
  ];
  const b = crowded.forTenant("b");
  const labels = { plan: "gold" };
  const parent = await b.run(front, "big-1", { id: "parent", labels });
  const doubted = await b.run(shop, "lost", { id: "doubted", labels });
  await b.run(shop, "paid", { id: "done", labels });
  await crowded.run(shop, "of-nobody", { id: "untenanted", labels });
  await b.schedule(shop, "paid", { id: "done", cron: "0 2 * * *" });
  await crowded.schedule(shop, "of-nobody", { id: "untenanted", cron: "0 2 * * *" });
  expect([parent.status, doubted.status]).toEqual(["waiting", "uncertain"]);

  const own = ["parent", parent.children[0], "doubted", "done"];
  const facts = async () => ({
    runs: (await b.list()).runs,
    writes: await b.writes(),
    schedules: (await crowded.schedules()).filter(({ tenant }) => tenant !== "a"),
    exports: await Promise.all([crowded.export("untenanted"), ...own.map((id) => b.export(id))]),
    paid: paid.filter(({ tenant }) => tenant !== "a"),
  });
  return {
    ...{ crowded, empty, shop, facts },
    ids: [...own, "untenanted", addressOf("b", "done")],
    pendings: [parent.pending[0].id, doubted.pending[0].id],
    key: doubted.pending[0].idempotencyKey,
    exported: await b.export("done"),
    cursor: (await b.list({ limit: 1 })).cursor,
    wholeCursor: (await crowded.list({ limit: 1 })).cursor,
  };
}

async function outcomeOf(call) {
  try {
    const value = await call();
    return { value: value?.[Symbol.asyncIterator] ? await Array.fromAsync(value) : value };
  } catch ({ code, message }) {
    expect(code, message).toBeTypeOf("string");
    return { code, message };
  }
}

/** The arguments to try each method with. */
function argumentsOf({ ids, pendings, key, shop, exported, cursor, wholeCursor, crowded }) {
  const byId = (...rest) => ids.map((id) => [id, ...rest]);
  const byRequest = (...rest) => pendings.flatMap((pending) => byId(pending, ...rest));
  const paged = [[], [{ cursor }], [{ cursor: wholeCursor }], [{ tenant: "b" }]];
  const lists = [
    ...paged,
    [{ labels: { plan: "gold" } }],
    [{ status: "waiting" }],
    ...ids.map((parent) => [{ parent }]),
  ];
  return {
    forTenant: [["b"], [null], [undefined]],
    resume: byId(),
    get: byId(),
    approve: byRequest(),
    reject: byRequest(),
    resolve: byRequest({ happened: true, output: null }),
    complete: byId(key, { output: null }),
    fork: byId({ turn: 1 }),
    send: byId("hello", { id: "m" }),
    extend: byId({ budget: { turns: 99 } }),
    retry: byId(),
    interrupt: byId(),
    cancel: byId(),
    unschedule: byId(),
    schedule: ids.map((id) => [shop, "x", { id, cron: "0 0 29 2 *" }]),
    schedules: [[]],
    list: lists,
    summaries: lists,
    writes: [...paged, [{ tool: "refund" }], [{ tool: "refund", key: "paid" }], [{ tool: "refund", key: "of-nobody" }]],
    usage: [[], [{ groupBy: ["tenant"] }], [{ groupBy: ["agent", "model", "day"] }], [{ tenant: "b" }]],
    journal: byId(),
    messages: byId(),
    checkpoint: byId(),
    events: byId(),
    check: [[]],
    backtest: [[], [{ agent: shop }], [{ model: true, budget: { tokens: 1e9 } }]],
    verify: [[], ...byId()],
    export: byId(),
    exportStream: byId(),
    import: [[exported]],
    moveTo: [[crowded], [":memory:"]],
    confirmRestore: [[{ lossless: true }], [{ runs: [{ tenant: "b", id: "parent" }] }]],
    rekey: [[]],
    prune: [[{ olderThanMs: 0 }]],
    delete: byId(),
    work: [[]],
    health: [[]],
    close: [[]],
    "Symbol(Symbol.asyncDispose)": [[]],
    "internal latest": byId(),
    "internal prompt": byId(1),
    "internal messages": byId(),
    "internal entries": byId({ position: 0 }),
    "internal heads": ids.map((id) => [[id]]),
    "internal search": [...ids, "gold", "plan=gold"].map((text) => [text]),
    "internal quotas": [[]],
    "internal waiting": [[{ status: ["waiting", "uncertain", "blocked"], limit: 50 }]],
    "internal readState": [[]],
    "internal chatKey": [[]],
    "internal chatState": byId("m"),
    "internal replace": byId({ id: "replacement", by: "a", message: 0, messages: 0 }),
    // Last, since they give A runs of its own: under B's ids, and with B's keys.
    run: [
      [shop, "paid", { id: "done" }],
      [shop, "lost", { id: "doubted" }],
    ],
    start: [
      [shop, "big-1", { id: "parent" }],
      [shop, "x", { id: addressOf("b", "new") }],
    ],
  };
}

function methodsOf(runtime) {
  const { [INTERNALS]: internals, ...own } = runtime;
  return new Map([
    ...Reflect.ownKeys(own).map((key) => [String(key), own[key]]),
    ...Object.entries(internals).map(([name, method]) => [`internal ${name}`, method]),
  ]);
}

/** Without what depends on the time, or on the store's secret. */
function comparable(outcome) {
  if (/^[\da-f]{64}$/.test(typeof outcome.value === "string" ? outcome.value : "")) return "a key";
  if (!outcome.value?.checkpoint) return outcome;
  const { id, tenant, status, task, usage, pending } = outcome.value;
  return { id, tenant, status, task, usage, pending: pending.map(({ kind }) => kind) };
}

onEachDatabase((freshStore) => {
  test("no method lets a tenant learn or change anything of another's", async () => {
    const world = await worlds(freshStore);
    const [a, alone] = [world.crowded.forTenant("a"), world.empty.forTenant("a")];
    const tried = argumentsOf(world);
    const methods = methodsOf(world.crowded);
    expect(
      [...methods.keys()].filter((name) => !(name in tried)),
      "methods that this test lacks",
    ).toEqual([]);

    const before = await world.facts();
    for (const [name, calls] of Object.entries(tried).filter(([name]) => methods.has(name))) {
      for (const given of calls) {
        const as = async (view) => comparable(await outcomeOf(() => methodsOf(view).get(name)(...given)));
        expect(await as(a), name).toEqual(await as(alone));
      }
    }
    expect(await world.facts()).toEqual(before);

    // A's runs now have B's ids.
    await a.send("parent", "hello");
    await a.cancel("parent");
    for (const id of ["parent", "doubted", "done"]) await a.delete(id);
    expect(await a.unschedule("done")).toBe(true);
    expect(await world.facts()).toEqual(before);
  });

  test("no console route lets a tenant learn or change anything of another's", async () => {
    const world = await worlds(freshStore);
    const [crowded, empty] = [world.crowded, world.empty].map((runtime) => {
      const handle = createConsole({
        runtime,
        authenticate: ({ headers }) => ({ by: "someone", tenant: headers.get("x-tenant") }),
      });
      return async (tenant, { method, url, body }) => {
        const headers = { "x-tenant": tenant, "content-type": "application/json" };
        const response = await handle(new Request(`http://console.test/api${url}`, { method, headers, body }));
        return { status: response.status, text: await response.text() };
      };
    });
    const bodies = {
      resolve: { happened: true, output: null },
      send: { message: "hi" },
      fork: { turn: 1 },
      extend: { budget: { turns: 99 } },
    };
    const queries = [
      "",
      "?tenant=b",
      "?tenant=",
      `?cursor=${world.cursor}`,
      "?parent=parent",
      "?label=plan=gold",
      "?q=parent",
      "?q=gold",
    ];
    const routes = createApi().routes.filter(({ path }) => !path.includes("*"));
    expect(routes.length).toBeGreaterThan(15);
    const requests = routes.flatMap(({ method, path }) => {
      const body = method === "GET" ? undefined : JSON.stringify(bodies[path.split("/").at(-1)] ?? {});
      const paths = world.ids.flatMap((id) =>
        world.pendings.map((pending) =>
          path.replace(":id", encodeURIComponent(id)).replace(":pending", pending).replace(/:\w+/, "1"),
        ),
      );
      const asked = path.includes(":id") ? queries.slice(0, 2) : queries;
      return [...new Set(paths)].flatMap((each) => asked.map((query) => ({ method, path, url: each + query, body })));
    });

    const before = await world.facts();
    // B looks first, which fills the console's caches, and shows that these are the right addresses.
    const served = new Set();
    for (const request of requests.filter(({ method }) => method === "GET"))
      if ((await crowded("b", request)).status === 200) served.add(request.path);
    expect(served.size).toBe(routes.filter(({ method }) => method === "GET").length);

    for (const request of requests) {
      const answer = await crowded("a", request);
      expect(answer, request.url).toEqual(await empty("a", request));
      if (request.path.includes(":id")) expect([403, 404], request.url).toContain(answer.status);
    }
    expect(await world.facts()).toEqual(before);
  });
});
