// The line of due runs, and who is taken from it next. The PostgreSQL store states the same rules in SQL.
import { tenantOf } from "../../util/address.ts";
import { MOST_JOINING, OPEN_TURN, type Turns, URGENT_TIER } from "../turns.ts";
import type { RunRecord } from "./rules.ts";

/** `tenant` is empty for a run that has none. */
export type InLine = { readonly id: string; readonly tenant: string; readonly tier: number };

/** A run that sleeps is kept out of the line, so that a walk round the tenants meets only those with work. */
export function isInLine({ row, linedAt }: RunRecord): boolean {
  return row.wakeAt !== null && row.wakeAt <= (linedAt ?? row.createdAt);
}

export function placeInLine({ row, urgent, priority }: RunRecord): InLine {
  return { id: row.id, tenant: tenantOf(row.id) ?? "", tier: urgent ? URGENT_TIER : 0 - priority };
}

export interface LineTables {
  /** The ids of the agent's first `limit` runs whose lease has lapsed, oldest first. */
  lapsed(agent: string, now: number, limit: number): string[];
  /** Sets `linedAt` on the agent's first `limit` runs that are due and not in line, of one tenant or of any. Gives how many. */
  joinLine(agent: string, tenant: string | undefined, now: number, limit: number): number;
  /** The first tenant from this name on that has a run asleep, and its earliest timer. */
  firstAsleep(agent: string, from: string): { readonly tenant: string; readonly at: number } | undefined;
  /** The lowest tier that the agent has in line. */
  firstTier(agent: string): number | undefined;
  /** The longest due run of the first tenant from this name on, in one tier or in any. */
  firstInLine(agent: string, tier: number | undefined, from: string): InLine | undefined;
}

type Claiming = {
  readonly agents: readonly string[];
  /** Runs that go before the line. */
  readonly ahead: readonly string[];
  /** The run that has been due longest. A new walk begins at its tenant, so short-lived workers favour no name. */
  readonly oldest: string;
  readonly limit: number;
  readonly now: number;
};

/** Gives ids in the order of their turns. Each must be claimed before the next is asked for. */
export function* inTurn(tables: LineTables, turns: Turns, claiming: Claiming): Generator<string, void> {
  const { agents, oldest } = claiming;
  const ahead = [...claiming.ahead];
  for (const agent of agents) joinTimers(tables, turns, agent, claiming);

  function next(tier: number | undefined): string | undefined {
    const name = tier ?? "open";
    const headsFrom = (from: string): InLine[] => agents.flatMap((each) => tables.firstInLine(each, tier, from) ?? []);
    let { from, lap } = turns.walks[name] ?? { from: tenantOf(oldest) ?? "", lap: 0 };
    let heads = headsFrom(from);
    if (heads.length === 0) [heads, lap] = [headsFrom(""), lap + 1];
    if (heads.length === 0) return undefined;
    // In the order of their bytes, as the tables have them.
    const { tenant } = heads.reduce((a, b) => (byName(a.tenant, b.tenant) <= 0 ? a : b));
    const own = heads.filter((head) => head.tenant === tenant);
    turns.walks[name] = { from: `${tenant}\u0001`, lap };
    return own[lap % own.length]?.id;
  }

  function nextByTier(): string | undefined {
    const tiers = agents.flatMap((agent) => tables.firstTier(agent) ?? []);
    return tiers.length > 0 ? next(Math.min(...tiers)) : undefined;
  }

  for (;;) {
    const open = ++turns.count % OPEN_TURN === 0;
    const id = (open ? next(undefined) : undefined) ?? ahead.shift() ?? nextByTier();
    if (id === undefined) return;
    yield id;
  }
}

/** Oldest first. If that leaves some out, a walk round the tenants lets in a claim's worth of each one's too. */
function joinTimers(tables: LineTables, turns: Turns, agent: string, { limit, now }: Claiming): void {
  if (tables.joinLine(agent, undefined, now, MOST_JOINING) < MOST_JOINING) return;
  const walk = `timers ${agent}`;
  let from = turns.walks[walk]?.from ?? "";
  for (let work = 0; work < MOST_JOINING; work++) {
    const first = tables.firstAsleep(agent, from);
    from = first ? `${first.tenant}\u0001` : "";
    if (!first) break;
    if (first.at <= now) work += tables.joinLine(agent, first.tenant, now, Math.min(limit, MOST_JOINING));
  }
  turns.walks[walk] = { from, lap: 0 };
}

export function byName(a: string, b: string): number {
  return a === b ? 0 : Buffer.compare(Buffer.from(a), Buffer.from(b));
}
