// Whose turn it is, when more runs are due than a claim has room for. The stores share these terms.
import type { AgentRevision } from "./store.ts";

export const MOST_PRIORITY = 2_147_483_647;

/** Runs are in tiers, and the lowest goes first. This one is for urgent runs. Any other's is minus its priority. */
export const URGENT_TIER: number = -MOST_PRIORITY - 1;

/** One turn in this many ignores the tiers, so that nothing starves. */
export const OPEN_TURN = 8;

/** How many of an agent's runs whose timers have run out join the line in one pass. A claim makes two at most. */
export const MOST_JOINING = 1_000;

const MOST_WALKS = 256;

/** A place in a walk round the tenants. The next is the first from `from` on, and `lap` chooses among its agents. */
export type Walk = { readonly from: string; readonly lap: number };

/** `walks` has one for each tier, `open` for the turns that ignore them, and one for each agent's timers. */
export type Turns = { count: number; walks: Record<string, Walk> };

/** Each open store keeps its own turns, so that claims share no row. Losing them costs at most one uneven lap. */
export function turnKeeper(): (agents: readonly AgentRevision[]) => Turns {
  const kept = new Map<string, Turns>();
  return (agents) => {
    const name = agents.map(({ agent }) => agent).join("\n");
    const turns = kept.get(name) ?? { count: 0, walks: {} };
    kept.set(name, turns);
    const { open } = turns.walks;
    if (Object.keys(turns.walks).length > MOST_WALKS) turns.walks = open ? { open } : {};
    return turns;
  };
}
