import type { CompiledAgent } from "../../agent/compile.ts";
import { Session } from "../../core/machine/session.ts";
import { figuresOf, usageFrom } from "../../core/state/budget.ts";
import { idleStatusOf } from "../../core/state/idle-status.ts";
import { ProtocolError } from "../../core/state/protocol-error.ts";
import type { RunState } from "../../core/state/run.ts";
import { liveChildren } from "../../core/state/run.ts";
import { SnapshotTaker } from "../../core/state/snapshot-taker.ts";
import { JournalError } from "../../journal/commit.ts";
import type { Usage } from "../../journal/terms.ts";
import { KeelsonError, messageOf, type Reason } from "../../util/errors.ts";
import type { Stopper } from "../../util/stopper.ts";
import { LeaseLost, unlessGone } from "../errors.ts";
import { giveBack } from "../fleet/give-back.ts";
import type { HeldLease } from "../fleet/held-lease.ts";
import type { Holdable, Need, OnCommit } from "../io/load-run.ts";
import { type LoadedRun, loadRun } from "../io/load-run.ts";
import { diesLoading, setAside } from "../io/row.ts";
import type { Log } from "../log.ts";
import { faultOf } from "../log.ts";
import type { DriverDeps } from "./driver.ts";
import { Driver, type DriverParts } from "./driver.ts";
import { fillPlaces } from "./places.ts";
import { quarantine } from "./quarantine.ts";
import type { ReadDeps } from "./reads.ts";
import { Reads } from "./reads.ts";
import { takeOver } from "./take-over.ts";
import { Trace, telemetry } from "./tracing.ts";

export type DriveRunOptions = Pick<Partial<DriverParts>, "slot" | "memory" | "onEvent"> & {
  readonly agent: CompiledAgent | undefined;
  readonly explicit: boolean;
  readonly wake: boolean;
  /** The state of a run that was created just now, which need not be read back. */
  readonly fresh?: RunState;
  readonly stopper?: Stopper;
};

/** `driveRun`, with its dependencies given. */
export type DriveRun = (lease: HeldLease, options: DriveRunOptions) => Promise<LoadedRun | undefined>;

/** For a process without the agent's code, which can read the inbox and finish a cancel, and nothing more. */
export const WITHOUT_CODE: DriveRunOptions = { agent: undefined, explicit: false, wake: false };

type Deps = DriverDeps & ReadDeps & { readonly log: Log };

/**
 * Drives a claimed run until its lease is given up or lost. Gives the run as it was left, or undefined if it must be
 * loaded again. Rejects only when the store fails, and the run is then recovered once its lease has lapsed.
 */
export async function driveRun(
  shared: Deps,
  lease: HeldLease,
  options: DriveRunOptions,
): Promise<LoadedRun | undefined> {
  const store = shared.store.of(lease.row.tenant);
  const deps = store === shared.store ? shared : { ...shared, store };
  deps.log({ level: "info", event: "run.claimed", ...about(lease), recoveries: lease.row.recoveries });
  const unlisten = options.stopper?.listen(() => lease.stop());
  let driver: Driver | undefined;
  try {
    driver = await driverFor(deps, lease, options);
    if (!driver) return await giveBack(deps.store, lease.row, 0).then(() => undefined);
    const before = driver.parts.session.run.usage;
    await driver.drive();
    return await afterRelease(deps, driver, before);
  } catch (thrown) {
    return await afterFault(deps, lease, driver, thrown, options.explicit);
  } finally {
    unlisten?.();
    deps.leases.drop(lease);
    deps.feed.released(lease.address);
  }
}

function about({ id, row, epoch }: HeldLease): { run: string; tenant?: string; agent: string; epoch: number } {
  return { run: id, ...(row.tenant !== null && { tenant: row.tenant }), agent: row.agent, epoch };
}

/** Undefined if the worker has no memory for the run. */
async function driverFor(deps: Deps, lease: HeldLease, options: DriveRunOptions): Promise<Driver | undefined> {
  const { agent, explicit, wake, slot, memory, onEvent, fresh } = options;
  if (diesLoading(lease.row)) throw setAside(lease.row);
  const secret = await deps.store.persist(() => deps.store.ready());
  const load = (onCommit?: OnCommit): Promise<Holdable> =>
    loadHeld(deps, lease, agent ? "prompt" : "control", onCommit);
  const loaded = fresh
    ? { run: fresh, items: [], inboxRead: 0, snapshots: new SnapshotTaker() }
    : await (memory ? memory.load(lease, load) : load());
  if (!loaded) return undefined;
  const { run, items, inboxRead, snapshots } = loaded;
  if (run.started.fork?.replaces) await deps.store.persist(() => takeOver(deps.store, run));
  const { recoveries, mark, createdAt } = lease.row;
  const marks = { marked: mark !== null, startedMarked: mark !== null && createdAt >= mark.at };
  const reads = new Reads(lease.deadline ? { ...deps, clock: lease.deadline.hurried() } : deps, loaded, agent);
  const code = await reads.takeUp();
  const worker = { inWorker: slot !== undefined, hasDeadline: lease.deadline !== undefined };
  const given = { ...code, explicit, wake, recoveries, secret, ...worker, ...marks };
  const session = new Session(run, given, deps.store.time.earliest());
  for (const item of items) session.inbox.push(item);
  lease.deliverTo(session.inbox, inboxRead + items.length);
  const loading = agent && !run.ending ? telemetry() : undefined;
  const api = loading && (await loading);
  const trace = api && code.program && new Trace(api, code.program, run);
  return new Driver(deps, {
    lease,
    session,
    agent: code.program,
    reads,
    inboxRead,
    snapshots,
    trace,
    slot,
    memory,
    onEvent,
  });
}

async function loadHeld({ store }: Deps, lease: HeldLease, need: Need, onCommit?: OnCommit): Promise<Holdable> {
  const loaded = await store.persist(() => unlessGone(loadRun(store, lease.id, need, onCommit)));
  // A run that was lost in a restore and started again has the same epochs, but a mark that this claim did not see.
  if (loaded?.row.epoch !== lease.epoch || loaded.row.createdAt !== lease.row.createdAt) throw new LeaseLost();
  if (loaded.error) throw loaded.error;
  return loaded;
}

/** `before` is the usage at the time of the claim. */
async function afterRelease(deps: Deps, { parts, committer }: Driver, before: Usage): Promise<LoadedRun | undefined> {
  const { lease, session, trace } = parts;
  const { run } = session;
  deps.leases.drop(lease);
  const now = deps.store.time.earliest();
  const { status, reason } = idleStatusOf(run, now);
  const spent = figuresOf(
    run,
    usageFrom((key) => run.usage[key] - before[key]),
  );
  trace?.end(status, status === "blocked" || status === "failed" || status === "uncertain" ? reason?.code : undefined);
  deps.log({ level: "info", event: "run.released", ...about(lease), status, code: reason?.code, spent });
  const { notices, plan, unread } = committer.released ?? {};
  await handOn(deps, lease, run);
  if (notices && plan) await deps.notifier.deliver(lease, run.head, notices, plan.wakeAt);
  if (unread || notices?.own.length) return undefined;
  const updatedAt = run.head.seq === lease.row.head.seq ? lease.row.updatedAt : now;
  const wakeAt = plan?.wakeAt ?? null;
  const row = { ...lease.row, status, head: run.head, leaseUntil: null, quarantine: null, updatedAt, wakeAt };
  return { row, now, run, items: [] };
}

/** A run that waits for a sub-agent of its own leaves its place to that. */
async function handOn({ store, log }: Deps, lease: HeldLease, run: RunState): Promise<void> {
  const places = run.started.parent?.places;
  if (!places || (liveChildren(run).length > 0 && !run.turn?.usedBefore)) return;
  await fillPlaces(store, run, places).catch((thrown) =>
    log({ level: "warn", event: "notice.failed", ...about(lease), ...faultOf(thrown) }),
  );
}

async function afterFault(
  deps: Deps,
  lease: HeldLease,
  driver: Driver | undefined,
  thrown: unknown,
  explicit: boolean,
): Promise<undefined> {
  const lost = thrown instanceof LeaseLost;
  const fault = lost
    ? { code: "LEASE_LOST", message: "Another worker took the run, or it was deleted." }
    : faultOf(thrown);
  driver?.parts.trace?.end("dropped", fault.code);
  deps.log({ level: lost ? "warn" : "error", event: "run.dropped", ...about(lease), ...fault });
  if (driver?.committer.unsaved) await driver.committer.unsaved.send();
  if (lost) return;
  const reason = quarantineReason(thrown, driver !== undefined);
  if (!reason) throw thrown;
  await quarantine(deps, lease, driver?.parts.session.run.head ?? lease.row.head, reason, explicit);
}

/** Damage, or a fault in Keelson itself, stops this one run. A fault of the store is no fault of the run. */
function quarantineReason(thrown: unknown, driven: boolean): Reason | undefined {
  if (thrown instanceof JournalError) return { code: thrown.code, message: thrown.message };
  const bug =
    thrown instanceof KeelsonError
      ? thrown.code === "INTERNAL"
      : thrown instanceof ProtocolError || thrown instanceof TypeError || thrown instanceof RangeError;
  if (!bug || !driven) return undefined;
  return {
    code: "INTERNAL",
    message: `Keelson met a fault of its own: ${messageOf(thrown)} The run is intact. Please report this, and resume it to try again.`,
  };
}
