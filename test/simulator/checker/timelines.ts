import type { Fact } from "../history.ts";

const EFFECTS: readonly unknown[] = ["effect", "job done"];

/**
 * The places of the facts in each history that the store has held. A restore ends one, and the next goes on from the
 * backup. Of all that happened between the two, only the effects in the outside world remain.
 */
export function timelinesOf(history: readonly Fact[]): number[][] {
  const all = [...history.keys()];
  const backup = history.findIndex(({ kind }) => kind === "backup");
  const restore = history.findIndex(({ kind }) => kind === "store restored");
  if (restore === -1) return [all];
  return [
    all.slice(0, restore),
    all.filter((at) => at < backup || at >= restore || EFFECTS.includes(history[at]?.kind)),
  ];
}
