import type { ScheduleDue, ScheduleTables } from "../embedded/schedules.ts";
import type { ScheduleRow } from "../schedules.ts";
import { sortedIndex } from "./sorted.ts";

export type ScheduleData = {
  /** In the order of their ids. */
  readonly schedules: ScheduleRow[];
  /** By agent, longest due first. */
  readonly schedulesDue: Map<string, ScheduleDue[]>;
};

export function memorySchedules(data: ScheduleData): ScheduleTables {
  const placeById = (id: string): number => sortedIndex(data.schedules, (each) => each.id < id);
  const queueOf = (agent: string): ScheduleDue[] => data.schedulesDue.get(agent) ?? [];
  const placeInQueue = ({ agent, id, dueAt }: ScheduleRow): number =>
    sortedIndex(queueOf(agent), (each) => each.dueAt < dueAt || (each.dueAt === dueAt && each.id < id));

  function schedule(id: string): ScheduleRow | undefined {
    const row = data.schedules[placeById(id)];
    return row?.id === id ? row : undefined;
  }

  function dropSchedule(id: string): void {
    const row = schedule(id);
    if (!row) return;
    data.schedules.splice(placeById(id), 1);
    queueOf(row.agent).splice(placeInQueue(row), 1);
  }

  return {
    schedule,
    dropSchedule,
    setSchedule(row) {
      const { id, agent, dueAt } = row;
      dropSchedule(id);
      data.schedules.splice(placeById(id), 0, row);
      data.schedulesDue.set(agent, queueOf(agent));
      queueOf(agent).splice(placeInQueue(row), 0, { id, dueAt });
    },
    schedulesIn({ from, to, limit }) {
      const first = placeById(from);
      return data.schedules.slice(first, Math.min(first + limit, to === undefined ? Infinity : placeById(to)));
    },
    schedulesDue: (agent, by, limit) =>
      queueOf(agent)
        .slice(0, limit)
        .filter(({ dueAt }) => dueAt <= by),
  };
}
