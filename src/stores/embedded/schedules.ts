// Reading and changing schedules. The PostgreSQL store states the same rules in SQL.
import { PAGE, takePage } from "../contents.ts";
import { type DueSchedules, pastId, type ScheduleChange, type ScheduleRange, type ScheduleRow } from "../schedules.ts";

export type ScheduleDue = Pick<ScheduleRow, "id" | "dueAt">;

export interface ScheduleTables {
  schedule(id: string): ScheduleRow | undefined;
  setSchedule(row: ScheduleRow): void;
  dropSchedule(id: string): void;
  /** In the order of their ids, and read only as they are asked for. */
  schedulesIn(range: ScheduleRange): Iterable<ScheduleRow>;
  /** The agent's first `limit` schedules that are due by this time, longest due first. */
  schedulesDue(agent: string, by: number, limit: number): ScheduleDue[];
}

/** A page of the contents, or of the kept texts. */
export function schedulesAfter(tables: ScheduleTables, after: string | null): ScheduleRow[] {
  return takePage(tables.schedulesIn({ from: pastId(after), limit: PAGE.rows }), PAGE.size);
}

export function dueSchedules(
  tables: ScheduleTables,
  agents: readonly string[],
  limit: number,
  now: number,
): DueSchedules {
  const firsts = (by: number, most: number): ScheduleDue[] =>
    agents.flatMap((agent) => tables.schedulesDue(agent, by, most)).sort((a, b) => a.dueAt - b.dueAt);
  function* rows(): Iterable<ScheduleRow> {
    for (const { id } of firsts(now, limit).slice(0, limit)) yield tables.schedule(id) as ScheduleRow;
  }
  return { rows: takePage(rows(), PAGE.size), nextDueAt: firsts(Number.MAX_SAFE_INTEGER, 1)[0]?.dueAt ?? null };
}

export function isCurrent(tables: ScheduleTables, { id, version }: ScheduleChange): boolean {
  return (tables.schedule(id)?.version ?? null) === version;
}

export function changeSchedule(tables: ScheduleTables, { id, to }: ScheduleChange): void {
  if (to) tables.setSchedule({ ...to, id, text: to.text ?? tables.schedule(id)?.text ?? "" });
  else tables.dropSchedule(id);
}
