// Driving runs in the caller's own process, child runs included.

import type { CompiledAgent } from "../../agent/compile.ts";
import { SHORT_DELAY_MS } from "../../core/state/limits.ts";
import { hasEnded, LIVE } from "../../core/state/status.ts";
import type { Clock } from "../../util/clock.ts";
import { sleep } from "../../util/clock.ts";
import { KeelsonError } from "../../util/errors.ts";
import { mapAtMost } from "../../util/map-at-most.ts";
import type { Stopper } from "../../util/stopper.ts";
import type { Agents } from "../agents.ts";
import { agentOf } from "../agents.ts";
import { CHILDREN_AT_ONCE } from "../driver/children.ts";
import type { DriveRun, DriveRunOptions } from "../driver/drive-run.ts";
import { WITHOUT_CODE } from "../driver/drive-run.ts";
import { gone, moved } from "../errors.ts";
import type { Leases } from "../fleet/leases.ts";
import { listRows, load, NO_COMMITS } from "../io/load-row.ts";
import { loadLatest } from "../io/load-run.ts";
import type { Row } from "../io/row.ts";
import { isLeased } from "../io/row.ts";
import type { RunEvent } from "../queries/events.ts";
import { getRun, type Run, viewOf, withChildren } from "../queries/run-view.ts";
import type { StartDeps } from "./start.ts";
import { create, type StartOptions } from "./start.ts";

export type Drive = {
  readonly stopper: Stopper;
  readonly onEvent: ((event: RunEvent) => void) | undefined;
  readonly explicit: boolean;
  readonly wake?: boolean;
  readonly expect?: string;
  /** Wait for a live holder to finish, instead of giving `running`. */
  readonly patient?: boolean;
};

type Deps = StartDeps & {
  readonly agents: Agents;
  readonly clock: Clock;
  readonly leases: Leases;
  readonly driveRun: DriveRun;
};

const POLL_MS = 50;

/** Stores a new run. With `drive`, drives it too. */
export async function start(
  deps: Deps,
  agent: CompiledAgent,
  task: unknown,
  options: StartOptions,
  drive?: Drive,
): Promise<Run> {
  const { id, fresh } = await create(deps, agent, task, options, drive?.stopper);
  if (!fresh) return drive ? resume(deps, id, drive) : getRun(deps.store, id);
  const { row, run } = fresh;
  if (!drive || row.leaseUntil === null) return viewOf({ row, now: row.createdAt, run, items: [] });
  drive.onEvent?.({ ...run.started, runId: id, position: 1, seq: 1, at: run.started.now });
  const left = await driveHeld(deps, row, drive, { agent, explicit: false, wake: false, fresh: run });
  return driveChildren(deps, left, drive);
}

export async function resume(deps: Deps, id: string, drive: Drive): Promise<Run> {
  return driveChildren(deps, await resumeAlone(deps, id, drive), drive);
}

/** A parent holds no lease while it waits, so its children are driven here, and then it is taken up again. */
async function driveChildren(deps: Deps, parent: Run, { stopper, onEvent, explicit }: Drive): Promise<Run> {
  let run = parent;
  while (run.children.length > 0 && awaitsChildren(deps, run) && !stopper.stopped) {
    const drive = { stopper, onEvent, explicit, patient: true };
    const lines = await linesOf(deps, run);
    const settled = (await Promise.all(lines.map((line) => driveLine(deps, line, drive)))).flat();
    for (const child of settled)
      if (child.status === "rejected" && child.reason?.code !== "RUN_DELETED") throw child.reason;
    if (!settled.some((child) => child.status === "rejected" || hasEnded(child.value.status)))
      return getRun(deps.store, run.id);
    const before = run.children.join();
    run = await resumeAlone(deps, run.id, { stopper, onEvent, explicit: false, patient: true });
    if (run.children.join() === before) break;
  }
  return withChildren(deps.store, run);
}

/** By sub-agent: how many of the run's independent children may work at once. */
function concurrencyOf({ agents }: Deps, run: Run): Map<string | undefined, number> {
  const tools = [...(agents.get(run.agent)?.tools.values() ?? [])];
  return new Map(
    tools.flatMap(({ contract, child }) => (child?.concurrency ? [[contract.agent, child.concurrency]] : [])),
  );
}

/** Independent children go on even if the parent is blocked on starting others. */
function awaitsChildren(deps: Deps, run: Run): boolean {
  return run.status === "waiting" || (run.status === "blocked" && concurrencyOf(deps, run).size > 0);
}

/** Children that are driven `most` at a time. */
type Line = { readonly most: number; readonly ids: readonly string[] };

/** An independent child makes way during a short RetryLater, where another run would sit it out. So it gets another go. */
async function driveLine(deps: Deps, { most, ids }: Line, drive: Drive): Promise<PromiseSettledResult<Run>[]> {
  const settled = new Map<string, PromiseSettledResult<Run>>();
  const retryAt = new Map<string, number>();
  const { time } = deps.store;
  for (let due = ids; ; due = [...retryAt].flatMap(([id, at]) => (at <= time.latest() ? id : []))) {
    await mapAtMost(most, due, async (id) => {
      const [child] = await Promise.allSettled([resume(deps, id, drive)]);
      settled.set(id, child);
      const { reason, wakeAt = Infinity } = child.status === "fulfilled" ? child.value : {};
      if (reason?.code === "RETRY_LATER" && wakeAt - time.latest() <= SHORT_DELAY_MS) retryAt.set(id, wakeAt);
      else retryAt.delete(id);
    });
    if (retryAt.size > 0)
      await sleep(deps.clock, Math.max(1, Math.min(...retryAt.values()) - time.earliest()), drive.stopper.signal);
    if (retryAt.size === 0 || drive.stopper.stopped) return [...settled.values()];
  }
}

async function linesOf(deps: Deps, run: Run): Promise<Line[]> {
  const concurrency = concurrencyOf(deps, run);
  if (concurrency.size === 0) return [{ most: Infinity, ids: run.children }];
  const live = new Map<string, Row>();
  for await (const row of listRows(deps.store, { parent: run.id, status: LIVE })) live.set(row.id, row);
  // One whose process died still has its place, for which the others would wait.
  const held = (id: string): number => Number(live.get(id)?.status === "running");
  const ordered = run.children.toSorted((a, b) => held(b) - held(a));
  return [...Map.groupBy(ordered, (id) => live.get(id)?.agent)].map(([agent, ids]) => ({
    most: concurrency.get(agent) ?? CHILDREN_AT_ONCE,
    ids,
  }));
}

/** Gives the run without what its children add. */
async function resumeAlone(deps: Deps, id: string, drive: Drive): Promise<Run> {
  const { store } = deps;
  const { stopper, explicit, expect } = drive;
  let { row, now } = await load(store, id, NO_COMMITS);
  const first = row;
  expectCheckpoint(row, expect);
  if (hasEnded(row.status) && (row.wakeAt === null || row.sealed)) {
    // Damage to an ended run is still recorded, which takes its lease.
    const run = await alone(deps, id);
    if (hasEnded(run.status) || row.sealed) return run;
  }
  if (row.sealed) throw moved();
  const agent = agentOf(deps.agents, row.agent, row.parent === null ? undefined : id);
  await deps.presence.expectCurrent(agent.name, stopper.signal);

  for (let seen: Row | undefined; !stopper.stopped; ) {
    if (!isLeased(row, now)) {
      // Newer code may have come while the lease was waited out.
      if (seen) await deps.presence.expectCurrent(agent.name, stopper.signal);
      if (stopper.stopped) break;
      expectCheckpoint(row, expect);
      const claim = await store.claim(id, explicit);
      if (!("row" in claim)) throw gone(id, claim.kind);
      if (claim.kind === "sealed") throw moved();
      ({ row, now } = claim);
      if (claim.kind === "claimed") {
        // The run that the caller meant to wake may have woken and suspended again meanwhile.
        const unmoved = row.head.digest === first.head.digest;
        if (expect !== undefined && !unmoved) await deps.driveRun(deps.leases.hold(row), WITHOUT_CODE);
        expectCheckpoint(row, expect);
        return driveHeld(deps, row, drive, { agent, explicit, wake: drive.wake === true && unmoved });
      }
    }
    seen ??= row;
    const alive =
      deps.leases.holds(store.addressOf(id)) || row.leaseUntil !== seen.leaseUntil || row.head.seq !== seen.head.seq;
    if (alive && !drive.patient) break;
    await sleep(deps.clock, Math.min(POLL_MS, (row.leaseUntil ?? now) - now), stopper.signal);
    ({ row, now } = await load(store, id, NO_COMMITS));
  }
  return alone(deps, id);
}

function driveHeld(deps: Deps, row: Row, { stopper, onEvent }: Drive, options: DriveRunOptions): Promise<Run> {
  const leaving = deps.driveRun(deps.leases.hold(row), { ...options, stopper, onEvent });
  return leaving.then((left) => (left ? viewOf(left) : alone(deps, row.id)));
}

async function alone({ store }: Deps, id: string): Promise<Run> {
  return viewOf(await loadLatest(store, id));
}

function expectCheckpoint({ id, head }: Row, expect: string | undefined): void {
  if (expect === undefined || expect === head.digest) return;
  throw new KeelsonError(
    "STALE_CHECKPOINT",
    `Run ${id} is at checkpoint ${head.seq} (${head.digest}), not at the one expected. Get the run, and look again.`,
  );
}
