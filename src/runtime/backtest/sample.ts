// Picks the turns that are put to today's model: one from each run before a second from any, in an order that a seed fixes.

import { isCopying } from "../../core/state/run.ts";
import { sha256 } from "../../journal/canonical.ts";
import { type Batch, refold } from "../queries/refold.ts";
import type { Whose } from "./report.ts";

/** A run whose history can be read more than once. */
export type Source = { readonly whose: Whose; read(): AsyncIterable<Batch> | Iterable<Batch> };

export type SampledTurn = { readonly source: Source; readonly turn: number };

/** `round` is how many turns of its run come before it, and `lot` is its run's. */
type Drawn = SampledTurn & { readonly round: number; readonly lot: string };

export class Sample {
  private readonly size: number;
  private readonly seed: number;
  private readonly since: number;
  private drawn: Drawn[] = [];

  constructor(size: number, seed: number, since: number) {
    this.size = size;
    this.seed = seed;
    this.since = since;
  }

  /** Any first part of them is spread as evenly as the whole. */
  get turns(): readonly SampledTurn[] {
    return this.drawn;
  }

  /** The order in which runs are offered makes no difference. Once the sample is full, few of them need to be read. */
  async offer(source: Source): Promise<void> {
    const lot = sha256(JSON.stringify([this.seed, source.whose.tenant, source.whose.runId]));
    const last = this.drawn[this.size - 1];
    if (last?.round === 0 && last.lot < lot) return;
    let turns: { readonly turn: number; readonly lot: string }[] = [];
    const first = (): typeof turns => turns.sort(byLot).slice(0, this.size);
    for await (const { run, entry } of refold(source.read())) {
      if (entry.kind !== "proposal" || !run.turn || run.turn.now < this.since || isCopying(run)) continue;
      const turn = run.turn.number;
      if (turns.push({ turn, lot: sha256(`${lot} ${turn}`) }) > 2 * this.size) turns = first();
    }
    this.drawn = this.drawn
      .concat(first().map(({ turn }, round) => ({ source, turn, round, lot })))
      .sort((a, b) => a.round - b.round || byLot(a, b))
      .slice(0, this.size);
  }
}

function byLot(a: { readonly lot: string }, b: { readonly lot: string }): number {
  return Number(a.lot > b.lot) - Number(a.lot < b.lot);
}
