// Short runs for the entries that the simulator's usual agents make seldom or never.
import { z } from "zod";
import {
  allow,
  ask,
  createRuntime,
  defer,
  defineAgent,
  defineTool,
  deny,
  RetryLater,
  type Store,
} from "../../src/index.ts";
import { sealItem } from "../../src/journal/inbox.ts";
import type { ManualClock } from "../../src/testing/manual-clock.ts";
import { scriptedModel } from "../../src/testing/scripted-model.ts";
import { once } from "../simulator/agents.ts";

const Sum = once(z.object({ cents: z.number() }));
const State = once(z.object({ turns: z.number(), notes: z.string() }));
const FILLER = "filler ".repeat(300);
/** A large sum that needs no approval. The policy loads it as a fact. */
let trusted = 0;

/** A task is a list of turns, such as "mail 1 + pay 500, job 2". A sub-agent's is made from its parent's call. */
function callsIn(task: string, turn: number) {
  const calls = task.split(", ")[turn]?.split(" + ") ?? [];
  return calls.map((call) => {
    const [tool, cents] = call.split(" ");
    return { tool, input: tool === "porter" ? { task: `pay ${cents}` } : { cents: Number(cents) } };
  });
}

/** From version 2 on, its state and its writes have migrations. `slow` is what that tool does. */
function define(version: number, slow: () => unknown = () => "at once") {
  const migrated = (from) => (version > 1 ? { version, migrations: { 2: { from, migrate: (old) => old } } } : {});
  const tool = (description: string, settings = {}) =>
    defineTool({ description, inputSchema: Sum, timeoutMs: 1_000, execute: ({ cents }) => cents, ...settings });
  const pay = tool(FILLER, { ...migrated(Sum), key: ({ cents }) => `order ${cents}` });
  const common = {
    model: scriptedModel(({ prompt, turn }) => {
      const calls = callsIn(prompt.find(({ role }) => role === "user")?.content[0].text ?? "", turn);
      return calls.length > 0 ? { calls } : "done";
    }),
    maxOutputTokens: 100,
    limits: { settleMs: 1_000, snapshotBytes: 1 },
    policy: {
      version: "1",
      load: () => ({ trusted }),
      authorize({ call: { input }, facts }) {
        if (input.cents > 900) return deny("No.");
        return input.cents > 100 && input.cents !== facts.trusted ? ask("Large.") : allow();
      },
    },
  };
  return defineAgent({
    ...common,
    ...migrated(State),
    name: "market",
    tools: {
      pay,
      mail: tool("mail", { ...migrated(Sum), execute: ({ cents }) => "sent ".repeat(cents) }),
      job: tool("job", { execute: () => defer({ timeoutMs: 600_000 }), throttle: { concurrent: 2 } }),
      slow: tool("slow", { execute: slow }),
      flaky: tool("flaky", {
        key: ({ cents }) => `order ${cents}`,
        execute: ({ cents }) =>
          Promise.reject(cents === 1 ? new RetryLater({ afterMs: 600_000 }) : new Error("Reset.")),
        reconcile: () => Promise.reject(new Error("The ledger is down.")),
      }),
      audit: tool("audit", { effect: "read", evidence: true }),
      porter: defineAgent({ ...common, name: "porter", tools: { pay } }).asTool({ concurrency: 1 }),
    },
    quotas: {
      cents: { per: "tenant", every: "day", max: 1e6, count: ({ call }) => call.input.cents ?? 0 },
      tokens: { per: "run", max: 1e9, count: "tokens" },
    },
    stateSchema: State,
    receive: ({ state }) => ({ kind: "continue", state }),
    messageSchema: once(z.string()),
    initialize: () => ({ turns: 0, notes: FILLER }),
    observe: ({ state, task }) => (state.turns === 0 && task.startsWith("mail 7") ? { calls: callsIn(task, 0) } : {}),
    reduce: ({ state, text }) =>
      text === "done"
        ? { kind: "complete", result: 1 }
        : { kind: "continue", state: { ...state, turns: state.turns + 1 } },
  });
}

export const markets = [define(1), define(2)];

/** `storeFor` gives the store as a process with that code sees it. Each story's run is named after what it shows. */
export async function tellStories(storeFor: (agent: (typeof markets)[0]) => Store, clock: ManualClock) {
  const [market, upgraded] = markets;
  const store = storeFor(market);
  const open = (agents, through = store) => createRuntime({ agents, store: through, clock, onLog: () => {} });
  await using runtime = await open([market]);
  // Without the agent's code, it lets through what the run must refuse.
  await using person = await open([]);
  const run = (id: string, task: string) => runtime.run(market, task, { id });
  const asked = async (id: string) => (await runtime.resume(id)).pending[0];

  await run("edits", "pay 500");
  for (const cents of [950, 50]) await person.approve("edits", (await asked("edits")).id, { input: { cents } });
  await runtime.resume("edits");

  await run("messages", "pay 501");
  for (const message of [7, "Wait."]) await person.send("messages", message);
  const stray = sealItem("messages", "stray", { kind: "answered", pending: "none", approved: true, by: null });
  await store.post("messages", { key: "stray", body: stray, ready: true });
  await runtime.resume("messages");

  await run("original", "pay 1, mail 80, pay 502");
  await runtime.fork("original", { turn: 2, id: "fork" });
  await runtime.approve("original", (await asked("original")).id);
  await runtime.resume("original");
  await runtime.delete("original");
  await runtime.resume("fork");

  await run("sibling", "pay 504");
  await runtime.fork("sibling", { turn: 1, id: "objector" });
  await runtime.reject("objector", (await runtime.resume("objector")).pending[0].id);
  await runtime.resume("sibling");

  await run("withdrawal", "pay 200");
  trusted = 200;
  await runtime.send("withdrawal", "Go on.");
  await runtime.resume("withdrawal");

  await run("chosen", "mail 7, pay 2, pay 2, mail 7");
  const [{ runId: porter }] = (await run("children", "porter 503 + porter 3")).pending;
  await runtime.send(porter, "Hold on.");
  await runtime.resume(porter);
  await clock.skipWaits(run("busy", "flaky 1"));
  for (const id of ["doubt", "delayed"]) await clock.skipWaits(run(id, "flaky 2"));

  await runtime.run(market, "pay 508", { id: "people", budget: { toolCalls: 0 } });
  await runtime.approve("people", (await asked("people")).id);
  for (const act of [
    () => {},
    () => runtime.retry("people"),
    () => runtime.interrupt("people"),
    () => runtime.extend("people", { budget: { toolCalls: 9 } }),
    () => runtime.cancel("people"),
  ]) {
    await act();
    await runtime.resume("people");
  }

  const acme = runtime.forTenant("acme");
  const { deferred } = await acme.run(market, "mail 90, job 1", { id: "job" });
  await acme.complete("job", deferred[0].idempotencyKey, { output: "filed" });
  await acme.resume("job");

  const slow = Promise.withResolvers();
  const hanging = define(1, () => slow.promise);
  await using stuck = await open([hanging]);
  const { pending } = await clock.skipWaits(stuck.run(hanging, "slow 1, pay 504", { id: "late" }));
  await run("evidence", "audit 1, pay 505");
  await clock.advance(2 * 3_600_000);
  await runtime.resolve("late", pending[0].id, { happened: false });
  await runtime.resume("late");
  slow.resolve("at last");
  await clock.settle();
  await runtime.resolve("late", (await runtime.resume("late")).pending.find(({ late }) => late).id, { happened: true });
  await runtime.approve("evidence", (await asked("evidence")).id);
  for (const id of ["late", "evidence"]) await runtime.resume(id);

  await run("deploy", "mail 3 + pay 506");
  await run("restore", "pay 507");
  await store.reportRestore(clock.now());
  await runtime.resume("restore");
  await runtime.confirmRestore({ runs: ["restore"] });
  await runtime.resume("restore");

  await using next = await open([upgraded], storeFor(upgraded));
  await next.resume("deploy");
}
