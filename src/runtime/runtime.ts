import { checkpointOf } from "../core/state/checkpoint.ts";
import { envelope } from "../keys/envelope.ts";
import { Keeper } from "../keys/keeper.ts";
import { rekey } from "../keys/rekey.ts";
import { openStore } from "../stores/open.ts";
import type { Store, StoreState } from "../stores/store.ts";
import { transactionRefused } from "../stores/transaction.ts";
import { KeelsonError } from "../util/errors.ts";
import { Stopper } from "../util/stopper.ts";
import { checkOptions, Validator } from "../util/validator.ts";
import { expectAgent, registered } from "./agents.ts";
import type { DriveOptions, Health, Runtime, RuntimeOptions } from "./api.ts";
import { backtest } from "./backtest/backtest.ts";
import { answer, resolve } from "./commands/answers.ts";
import { check } from "./commands/check.ts";
import { complete } from "./commands/complete.ts";
import { fork } from "./commands/fork.ts";
import { move } from "./commands/move.ts";
import { replace } from "./commands/replace.ts";
import { confirmRestore } from "./commands/restore.ts";
import { type Drive, resume, start } from "./commands/resume.ts";
import { deleteRun, prune } from "./commands/retention.ts";
import type { StartOptions } from "./commands/start.ts";
import { cancel, extend, interrupt, retry, send } from "./commands/steering.ts";
import { exportLines, exportRun, importRuns } from "./commands/transfer.ts";
import { verify } from "./commands/verify.ts";
import type { DriveRun } from "./driver/drive-run.ts";
import { driveRun } from "./driver/drive-run.ts";
import { Notifier } from "./driver/notices.ts";
import { StageRunner } from "./driver/stage-runner.ts";
import { forbidden } from "./errors.ts";
import { Feed } from "./feed/feed.ts";
import { Leases } from "./fleet/leases.ts";
import { Presence } from "./fleet/presence.ts";
import { type WorkOptions, workerBounds } from "./fleet/work-options.ts";
import { Worker } from "./fleet/worker.ts";
import type { RuntimeWithInternals } from "./internals.ts";
import { INTERNALS } from "./internals.ts";
import { load, NO_COMMITS } from "./io/load-row.ts";
import { intact, loadRun } from "./io/load-run.ts";
import { Outbox } from "./io/outbox.ts";
import type { StoreClient } from "./io/store-client.ts";
import { StoreConnection } from "./io/store-connection.ts";
import { faultOf, shielded } from "./log.ts";
import { settingsFrom } from "./options.ts";
import { chatKey, chatState } from "./queries/chat-state.ts";
import { openEntries } from "./queries/entries.ts";
import { events, journal } from "./queries/events.ts";
import { readLatest } from "./queries/latest.ts";
import { list, summaries } from "./queries/listing.ts";
import { messages, readMessages } from "./queries/messages.ts";
import { quotaUses } from "./queries/quotas.ts";
import { getRun } from "./queries/run-view.ts";
import { search } from "./queries/search.ts";
import { turnPrompt } from "./queries/turn-prompt.ts";
import { usage } from "./queries/usage.ts";
import { writes } from "./queries/writes.ts";
import { schedule, schedules, unschedule } from "./schedules/commands.ts";

/** Lets one runtime move its store into another's. */
const clients = new WeakMap<object, StoreClient>();

export async function createRuntime(options: RuntimeOptions = {}): Promise<Runtime> {
  const { agents, location, keys, clock, leaseMs, log, handlers } = settingsFrom(options);
  const opened = typeof location === "string" ? await openStore(location, { clock }) : location;
  const keeper = keys && new Keeper(opened, keys, clock);
  const connection = new StoreConnection(keeper ? envelope(keeper) : opened, clock, log, leaseMs);
  const store = connection.of(null);
  // So that health() tells of a restore at once. A fault is reported by whatever meets it next.
  if (opened !== location) await store.state().catch(() => {});
  const leases = new Leases(connection, clock);
  const revisions = [...agents.values()].map(({ name, revision }) => ({ agent: name, revision: revision.digest }));
  const presence = new Presence(connection, clock, revisions, (agent) => leases.stop(agent));
  const outbox = new Outbox(connection, clock, log);
  const notifier = new Notifier({ store, clock, log, handlers, agents: [...agents.keys()] });
  await notifier.subscribe();
  const feed = new Feed(store, clock, (address) => leases.holds(address));
  const [stages, closing] = [new StageRunner(clock), new Stopper()];
  const driver = { agents, store, clock, leases, presence, outbox, notifier, stages, feed, log, closing };
  const parts = { ...driver, driveRun: ((lease, given) => driveRun(driver, lease, given)) satisfies DriveRun };
  const busy = new Set<Promise<unknown>>();
  let closed: Promise<void> | undefined;
  let drained = false;

  /** Closing waits for every operation. One that is under way, such as a tool, may still begin others. */
  function operation<Args extends unknown[], T>(work: (...args: Args) => Promise<T>): (...args: Args) => Promise<T> {
    return async (...args) => {
      if (drained) throw new KeelsonError("RUNTIME_CLOSED", "This runtime has been closed. Create a new one.");
      const promise = work(...args);
      busy.add(promise);
      try {
        return await promise;
      } finally {
        busy.delete(promise);
      }
    };
  }

  /** Each step is an operation of its own, so that closing never waits for a reader that has walked away. */
  async function* stepwise<T>(source: AsyncGenerator<T, void>): AsyncGenerator<T, void> {
    const step = operation(() => source.next());
    for (let next = await step(); !next.done; next = await step()) yield next.value;
  }

  function driving<T>(
    validator: Validator,
    { signal, onEvent }: DriveOptions,
    work: (drive: Pick<Drive, "stopper" | "onEvent">) => Promise<T>,
  ): Promise<T> {
    validator.at("signal").signal(signal);
    if (onEvent !== undefined) validator.at("onEvent").callback(onEvent);
    const listener =
      onEvent && shielded(onEvent, (thrown) => log({ level: "warn", event: "listener.failed", ...faultOf(thrown) }));
    return closing.or(signal, (stopper) => work({ stopper, onEvent: listener }));
  }

  async function moveTo(to: Runtime | Store | string): ReturnType<Runtime["moveTo"]> {
    const client = clients.get(to as object);
    if (client && client.tenant !== null) throw forbidden("moveTo");
    if (client) return move(connection, client.connection, clock);
    const usable = typeof to === "string" ? to !== ":memory:" : typeof (to as Store | undefined)?.append === "function";
    argument("moveTo").expect(usable, "be given a runtime, a Store, a path or a postgres:// URL");
    const target = typeof to === "string" ? await openStore(to, { clock }) : (to as Store);
    try {
      return await move(
        connection,
        new StoreConnection(keys ? envelope(new Keeper(target, keys, clock)) : target, clock, log, leaseMs),
        clock,
      );
    } finally {
      if (target !== to) await target.close();
    }
  }

  function close(): Promise<void> {
    closed ??= (async () => {
      closing.stop();
      while (busy.size > 0) await Promise.allSettled(busy);
      drained = true;
      leases.close();
      await outbox.close();
      await presence.close();
      if (opened !== location) await opened.close();
    })();
    return closed;
  }

  function viewOf(store: StoreClient): Runtime {
    const { tenant } = store;
    const deps = { ...parts, store };
    /** For a method that concerns the whole store. */
    const wholeStore = <Method>(name: string, method: Method): Method | (() => Promise<never>) =>
      tenant === null ? method : () => Promise.reject(forbidden(name));

    const runtime: RuntimeWithInternals = {
      forTenant(name) {
        argument("forTenant").at("name").name(name);
        if (tenant !== null && name !== tenant) throw forbidden("forTenant with another name");
        return viewOf(store.of(name));
      },
      run: operation((agent, task, given = {}) => {
        if ((given as StartOptions | null)?.transaction !== undefined)
          throw transactionRefused("run cannot drive a run that is not committed yet. Use start with the transaction.");
        const validator = checkOptions("run", given, ["id", "budget", "labels", "priority", "signal", "onEvent"]);
        return driving(validator, given, (how) =>
          start(deps, registered(agents, agent), task, given, { ...how, explicit: false }),
        );
      }) as Runtime["run"],
      start: operation(async (agent, task, given = {}) => {
        checkOptions("start", given, ["id", "budget", "labels", "priority", "transaction"]);
        return start(deps, registered(agents, agent), task, given);
      }) as Runtime["start"],
      resume: operation(async (id, given = {}) => {
        const validator = checkOptions("resume", given, ["agent", "expect", "wake", "signal", "onEvent"]);
        const { wake = false } = given;
        validator.at("wake").flag(wake);
        if (given.agent)
          expectAgent(id, (await load(store, id, NO_COMMITS)).row.agent, registered(agents, given.agent));
        return driving(validator, given, (how) =>
          resume(deps, id, { ...how, explicit: true, wake, expect: given.expect }),
        );
      }) as Runtime["resume"],
      fork: operation((id, given) => fork(deps, id, given)),
      get: operation(async (id, given = {}) => {
        checkOptions("get", given, ["agent"]);
        const { agent } = given;
        const run = await getRun(store, id);
        if (agent) expectAgent(id, run.agent, agent);
        return run;
      }) as Runtime["get"],

      approve: operation((id, pendingId, given = {}) => answer(deps, id, pendingId, true, given)),
      reject: operation((id, pendingId, given = {}) => answer(deps, id, pendingId, false, given)),
      resolve: operation((id, pendingId, resolution) => resolve(deps, id, pendingId, resolution)),
      complete: operation((id, key, result) => complete(deps, id, key, result)),
      send: operation((id, message, given = {}) => send(deps, id, message, given)),
      extend: operation((id, extension) => extend(deps, id, extension)),
      retry: operation((id, given = {}) => retry(deps, id, given)),
      interrupt: operation((id, given = {}) => interrupt(deps, id, given)),
      cancel: operation((id, given = {}) => cancel(deps, id, given)),

      schedule: operation((agent, task, given) => schedule(deps, registered(agents, agent), task, given)),
      unschedule: operation((id) => unschedule(store, id)),
      schedules: operation(() => schedules(store)),

      list: operation((given = {}) => list(deps, given)),
      summaries: operation((given = {}) => summaries(store, given)),
      writes: operation((given = {}) => writes(store, given)),
      usage: operation((given: object = {}) => usage(store, given)) as Runtime["usage"],
      journal: operation((id) => journal(store, id)),
      messages: operation((id) => messages(store, id)),
      checkpoint: operation(async (id) => checkpointOf(intact(await loadRun(store, id, "past")).run)),
      events: (id, given = {}) => events(deps, id, given),

      check: operation((given = {}) => check(deps, given)),
      backtest: operation((given = {}) => backtest(deps, store, given)),
      verify: operation((id) => verify(deps, id)),
      export: operation((id, given: object = {}) => exportRun(store, id, given)),
      exportStream: (id) => stepwise(exportLines(store, id)),
      import: operation((text) => importRuns(store, argument("import").text(text, 2 ** 29))),
      moveTo: wholeStore("moveTo", operation(moveTo)),
      rekey: wholeStore(
        "rekey",
        operation(() => rekey(keeper)),
      ),
      confirmRestore: wholeStore(
        "confirmRestore",
        operation((given = {}) => confirmRestore(deps, given)),
      ),
      prune: operation((given) => prune(deps, given)),
      delete: operation((id) => deleteRun(deps, id)),

      work: wholeStore(
        "work",
        operation(async (given: WorkOptions = {}) => {
          const bounds = workerBounds(given, clock);
          argument("work").expect(agents.size > 0, "be called on a runtime that has agents");
          return closing.or(given.signal, (stopper) => new Worker(parts, bounds).work(stopper));
        }),
      ) as Runtime["work"],
      health() {
        const storeFault = connection.trouble;
        const ok = !closing.stopped && !storeFault;
        if (tenant !== null) return { ok, working: false, held: 0, superseded: [] };
        return {
          ok,
          working: presence.working,
          held: leases.size,
          superseded: [...new Set(presence.newer.map(({ agent }) => agent))],
          ...(storeFault && { storeFault }),
          ...restoredIn(connection.knownState),
        };
      },
      close: wholeStore("close", close),
      [Symbol.asyncDispose]: tenant === null ? close : async () => {},
      [INTERNALS]: {
        latest: operation((id) => readLatest(store, id)),
        messages: (id) => stepwise(readMessages(store, id)),
        entries: operation((id, from = { snapshot: 0 }) => openEntries(store, id, from)),
        prompt: operation((id, turn) => turnPrompt(store, id, turn)),
        search: operation((text) => search(store, text)),
        quotas: operation(() => quotaUses(store)),
        heads: operation((ids) => store.heads(ids)),
        waiting: operation((query) => store.waiting(query)),
        readState: operation(async () => void (await store.state())),
        chatKey: operation(() => chatKey(store)),
        chatState: operation((id, messageId) => chatState(store, id, messageId)),
        replace: operation((id, replacement) => replace(deps, id, replacement)),
      },
    };
    clients.set(runtime, store);
    return runtime;
  }

  return viewOf(store);
}

function restoredIn(state: StoreState | undefined): Pick<Health, "restored"> {
  return state?.restored ? { restored: { at: state.restored.at, cause: state.restored.cause } } : {};
}

function argument(method: string): Validator {
  return new Validator("INVALID_ARGUMENT", method);
}
