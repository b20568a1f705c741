// The public methods: `schedule`, `unschedule` and `schedules`.

import { isDeepStrictEqual } from "node:util";
import type { CompiledAgent } from "../../agent/compile.ts";
import { pastId } from "../../stores/schedules.ts";
import type { ScheduleRow } from "../../stores/store.ts";
import { checkOptions, Validator } from "../../util/validator.ts";
import { checkedStart, type StartDeps, type StartOptions } from "../commands/start.ts";
import { firstCommitOf } from "../driver/first-commit.ts";
import { expectOpen } from "../io/known-state.ts";
import type { StoreClient } from "../io/store-client.ts";
import { changeTo, recordOf, runIdOf, type Schedule, type Terms, viewOf } from "./record.ts";
import { timetableOf } from "./timetable.ts";

export type ScheduleOptions = Pick<StartOptions, "budget" | "labels" | "priority"> & {
  /** Scheduling the same id again replaces the schedule. Each run's id is this, an `@` and its tick in UTC. */
  readonly id: string;
  /** Minute, hour, day of month, month and day of week. A sixth field, in front, is the second. */
  readonly cron: string;
  /** An IANA name, such as `Europe/Berlin`. Default: UTC. */
  readonly timeZone?: string;
};

/** Leaves room for the tick in a run's id. */
const MOST_ID_CHARS = 200;
const MOST_CRON_CHARS = 1_000;
const PAGE_ROWS = 500;

export async function schedule(
  deps: StartDeps,
  agent: CompiledAgent,
  task: unknown,
  options: ScheduleOptions,
): Promise<Schedule> {
  const { store } = deps;
  const argument = checkOptions("schedule", options, ["id", "cron", "timeZone", "budget", "labels", "priority"]);
  const id = argument.at("id").text(argument.at("id").name(options.id), MOST_ID_CHARS);
  const timing = new Validator("INVALID_SCHEDULE", "schedule");
  const cron = timing.at("cron").text(options.cron, MOST_CRON_CHARS);
  const timeZone = timing.at("timeZone").name(options.timeZone ?? "UTC");
  const timetable = await timetableOf(cron, timeZone);

  // All that a tick does short of storing its run, so that what would be refused then is refused now.
  const runId = runIdOf(id, timetable.next(store.time.earliest()));
  const start = await checkedStart(agent, task, { ...options, id: runId }, argument);
  await deps.presence.begin();
  await firstCommitOf(deps, agent, start);
  const { labels, callerBudget: budget, priority = 0, sent = start.task } = start;
  const given = { agent: agent.name, cron, timeZone, task: sent, labels, budget, priority };
  // As it will be read back.
  const terms: Terms = JSON.parse(JSON.stringify(given));

  await announceSchedules(store);
  const address = store.addressOf(id);
  for (;;) {
    const { row, now } = await find(store, id);
    const found = row && recordOf(row);
    const before = found && "terms" in found ? found : undefined;
    // A tick that was missed stays owed unless the times have changed.
    const sameTimes = before?.terms.cron === cron && before.terms.timeZone === timeZone;
    const record = { ...before, terms, nextAt: sameTimes ? before.nextAt : timetable.next(now) };
    const view = viewOf({ id: address, agent: agent.name, dueAt: record.nextAt }, record);
    if (isDeepStrictEqual(record, before) && row?.dueAt === record.nextAt) return view;
    if ((await store.connection.changeSchedules([changeTo(address, row, record)])).changed[0]) return view;
  }
}

export async function unschedule(store: StoreClient, id: string): Promise<boolean> {
  new Validator("INVALID_ARGUMENT", "unschedule").at("id").name(id);
  const state = await store.state();
  expectOpen(state);
  while (state.scheduled) {
    const { row } = await find(store, id);
    if (!row) break;
    const { changed } = await store.connection.changeSchedules([{ id: row.id, version: row.version, to: null }]);
    if (changed[0]) return true;
  }
  return false;
}

export async function schedules(store: StoreClient): Promise<Schedule[]> {
  const all: Schedule[] = [];
  if (!(await store.state()).scheduled) return all;
  for (let after: string | null = null; ; ) {
    const rows = await store.schedulesAfter(after, PAGE_ROWS);
    const last = rows.at(-1);
    if (!last) return all;
    for (const row of rows) all.push(viewOf(row, recordOf(row)));
    after = last.id;
  }
}

async function find(store: StoreClient, id: string): Promise<{ row: ScheduleRow | undefined; now: number }> {
  const from = store.addressOf(id);
  const { rows, now } = await store.connection.schedules({ from, to: pastId(from), limit: 1 });
  return { row: rows.find((row) => row.id === from), now };
}

/** Workers look for ticks only once the store's state, which comes with every claim, says that there may be some. */
async function announceSchedules(store: StoreClient): Promise<void> {
  for (let state = await store.state(); ; ) {
    expectOpen(state);
    if (state.scheduled) return;
    ({ state } = await store.connection.changeState({ version: state.version, set: { scheduled: true } }));
  }
}
