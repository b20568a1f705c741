import { internalsOf } from "../runtime/internals.ts";
import type { UsageTotal } from "../runtime/queries/usage.ts";
import type { Schedule } from "../runtime/schedules/record.ts";
import { DAY_MS } from "../util/time.ts";
import type { NamedSpend, Overview, QuotaUse, ScheduleBrief, Spend, Top } from "./api-types.ts";
import type { Scope } from "./scope.ts";

const SHOWN = 20;

/** Usage covers today and the days before it, `days` in all. */
export async function overviewOf({ runtime, tenant }: Scope, days: number): Promise<Overview> {
  const from = (Math.floor(Date.now() / DAY_MS) - days + 1) * DAY_MS;
  const period = { from, to: from + days * DAY_MS };
  // Prices can differ by tenant, day, agent and model, so only groups this fine show what went uncounted.
  const [daily, quotas, schedules] = await Promise.all([
    runtime.usage({ ...period, groupBy: ["tenant", "day", "agent", "model"] }),
    internalsOf(runtime).quotas(),
    runtime.schedules(),
  ]);
  const ofDay = Map.groupBy(daily, ({ day }) => day);
  const dates = Array.from({ length: days }, (_, n) => new Date(from + n * DAY_MS).toISOString().slice(0, 10));
  const fullness = ({ used, max }: QuotaUse): number => (max ? used / max : 0);
  return {
    total: sumOf(daily),
    byDay: dates.map((name) => ({ name, ...sumOf(ofDay.get(name) ?? []) })),
    byAgent: ranked(daily, "agent"),
    byTenant: tenant === null && daily.some((group) => group.tenant !== null) ? ranked(daily, "tenant") : undefined,
    quotas: topOf(quotas, (a, b) => fullness(b) - fullness(a)),
    schedules: topOf(schedules.map(briefOf), (a, b) => Number(!a.problem) - Number(!b.problem) || a.nextAt - b.nextAt),
  };
}

function sumOf(groups: readonly UsageTotal[]): Spend {
  const sum = (figure: (group: UsageTotal) => number): number => groups.reduce((all, each) => all + figure(each), 0);
  const uncounted = sum(({ usd, modelCalls }) => (usd === undefined ? modelCalls : 0));
  const usd = sum((group) => Math.round((group.usd ?? 0) * 1e9)) / 1e9;
  return {
    runs: sum(({ runs }) => runs),
    tokens: sum(({ tokens }) => tokens),
    uncounted,
    ...((usd > 0 || uncounted === 0) && { usd }),
  };
}

function ranked(groups: readonly UsageTotal[], by: "agent" | "tenant"): Top<NamedSpend> {
  const sums = [...Map.groupBy(groups, (group) => group[by] ?? null)].map(([name, own]) => ({ name, ...sumOf(own) }));
  return topOf(sums, (a, b) => (b.usd ?? 0) - (a.usd ?? 0) || b.runs - a.runs);
}

function topOf<T>(all: readonly T[], order: (a: T, b: T) => number): Top<T> {
  return { rows: all.toSorted(order).slice(0, SHOWN), total: all.length };
}

function briefOf({ id, tenant, agent, cron, timeZone, nextAt, last, reason }: Schedule): ScheduleBrief {
  const problem = (reason ?? last?.reason)?.message;
  return { id, tenant, agent, cron, timeZone, nextAt, problem, lastRun: problem ? undefined : last?.runId };
}
