// Turning due schedules into runs. A run is added in the transaction that moves its schedule on, and only if the schedule
// is still as it was read. So workers need no lease, and a crash leaves nothing half done.

import { randomUUID } from "node:crypto";
import type { CompiledAgent } from "../../agent/compile.ts";
import type { NewRun, ScheduleChange, ScheduleRow } from "../../stores/store.ts";
import { idOf, tenantOf } from "../../util/address.ts";
import type { Clock } from "../../util/clock.ts";
import { KeelsonError, type Reason } from "../../util/errors.ts";
import { withTimeout } from "../../util/timeout.ts";
import { type Agents, agentOf } from "../agents.ts";
import { checkedStart, type StartDeps, startOf } from "../commands/start.ts";
import { firstCommitOf } from "../driver/first-commit.ts";
import { gone } from "../errors.ts";
import type { StoreClient } from "../io/store-client.ts";
import { faultOf, type Log } from "../log.ts";
import { changeTo, recordOf, runIdOf, type ScheduleRecord, type Terms, type Tick } from "./record.ts";
import { timetableOf } from "./timetable.ts";

export type TickDeps = StartDeps & { readonly agents: Agents; readonly clock: Clock; readonly log: Log };

/** How long a schedule is left alone that cannot be read, and one whose run's id an open transaction has. */
const UNREADABLE_MS = 60_000;
const BUSY_MS = 1_000;
/** A task's schema may be async, and other ticks wait for it. */
const SCHEMA_MS = 5_000;

/** What to do about one due schedule. It has no `to` if the schedule is only put off. */
type Plan = {
  readonly row: ScheduleRow;
  readonly change: ScheduleChange;
  readonly to?: ScheduleRecord & { readonly last: Tick };
  readonly fault?: Reason;
};

/** Gives how many runs it started. Schedules that a rival changed meanwhile are left for the next look. */
export async function startTicks(deps: TickDeps, rows: readonly ScheduleRow[], now: number): Promise<number> {
  const plans = await Promise.all(rows.map((row) => planFor(deps, row, now)));
  // A task that this code refuses may be meant for newer code, which has only just come.
  if (plans.some(({ fault }) => fault)) await deps.presence.announce();
  const own = plans.filter(({ row }) => !deps.presence.isSuperseded(row.agent));
  const { done, taken } = await carryOut(deps, own);
  await carryOut(deps, await Promise.all(taken.map((plan) => withoutRun(deps, plan, now))));
  return done.filter(({ change }) => change.run).length;
}

async function carryOut({ store, log }: TickDeps, plans: readonly Plan[]): Promise<{ done: Plan[]; taken: Plan[] }> {
  const answer = plans.length > 0 && (await store.connection.changeSchedules(plans.map(({ change }) => change)));
  if (!answer || answer.stale) return { done: [], taken: [] };
  const done = plans.filter((_, at) => answer.changed[at]);
  for (const { row, to, change, fault } of done) {
    const about = { schedule: idOf(row.id), tenant: tenantOf(row.id), tick: to?.last.tick, runId: to?.last.runId };
    // Only the code, since the message may quote the task.
    if (fault) log({ level: "error", event: "schedule.failed", ...about, code: fault.code, message: FAILED });
    else if (change.run) log({ level: "info", event: "schedule.started", ...about });
  }
  return { done, taken: plans.filter((_, at) => !answer.changed[at]) };
}

const FAILED = "A schedule could not start its run. Run keelson schedules to see why.";

async function planFor(deps: TickDeps, row: ScheduleRow, now: number): Promise<Plan> {
  const found = recordOf(row);
  if (!("terms" in found)) return putOff(row, now + UNREADABLE_MS, found);
  if (found.nextAt > now) return putOff(row, found.nextAt);
  const { terms } = found;
  let to: NonNullable<Plan["to"]>;
  try {
    const timetable = await timetableOf(terms.cron, terms.timeZone);
    const tick = timetable.latest(found.nextAt, now);
    to = { terms, nextAt: timetable.next(now), last: { tick, runId: runIdOf(idOf(row.id), tick) } };
  } catch (thrown) {
    // Another worker's Node may know the time zone.
    return putOff(row, now + UNREADABLE_MS, faultOf(thrown));
  }
  try {
    const store = deps.store.of(tenantOf(row.id));
    const run = await runFor({ ...deps, store }, agentOf(deps.agents, terms.agent), idOf(row.id), terms, to.last);
    return { row, to, change: { ...changeTo(row.id, row, to), run } };
  } catch (thrown) {
    return failed(row, to, faultOf(thrown));
  }
}

async function runFor(deps: TickDeps, agent: CompiledAgent, id: string, terms: Terms, last: Tick): Promise<NewRun> {
  const { task, labels, budget, priority } = terms;
  const check = () => checkedStart(agent, task, { id: last.runId, labels, budget, priority });
  const checking = withTimeout(deps.clock, SCHEMA_MS, check);
  if ((await checking.ended).how === "abandoned") {
    throw new KeelsonError("SCHEMA_TIMEOUT", `taskSchema took over ${SCHEMA_MS} ms. Nothing was started.`);
  }
  const { stored } = await firstCommitOf(deps, agent, { ...(await checking.rest), schedule: { id, tick: last.tick } });
  return deps.store.addressed({ ...stored, start: { status: "ready", due: true } });
}

/** The id of the tick's run is taken. */
async function withoutRun({ store }: TickDeps, { row, to }: Plan, now: number): Promise<Plan> {
  const holder = to && (await holderOf(store.of(tenantOf(row.id)), idOf(row.id), to.last.runId));
  if (!to || holder === "busy") return putOff(row, now + BUSY_MS);
  return holder ? failed(row, to, holder) : { row, to, change: changeTo(row.id, row, to) };
}

/** Undefined if it is this very tick's run, as after an import. */
async function holderOf(store: StoreClient, schedule: string, runId: string): Promise<Reason | "busy" | undefined> {
  const stored = await store.load(runId, 0, { bytes: 1 });
  if (stored === "missing") return "busy";
  if (stored === "deleted") return faultOf(gone(runId, stored));
  if (startOf(stored.commits)?.schedule?.id === schedule) return undefined;
  const message = `Run ${JSON.stringify(runId)} already exists, and is not from this schedule. Give such runs other ids.`;
  return { code: "RUN_CONFLICT", message };
}

function failed(row: ScheduleRow, passed: NonNullable<Plan["to"]>, fault: Reason): Plan {
  const to = { ...passed, last: { ...passed.last, reason: fault } };
  return { row, to, fault, change: changeTo(row.id, row, to) };
}

function putOff(row: ScheduleRow, dueAt: number, fault?: Reason): Plan {
  const { id, agent, version } = row;
  return { row, fault, change: { id, version, to: { agent, dueAt, version: randomUUID() } } };
}
