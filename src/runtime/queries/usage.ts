import { DIMENSIONS, type Dimension, type UsageGroup } from "../../stores/usage.ts";
import { DAY_MS } from "../../util/time.ts";
import { checkOptions, END_OF_TIME } from "../../util/validator.ts";
import { expectBackfilled } from "../io/past-writes.ts";
import type { StoreClient } from "../io/store-client.ts";

export type UsageDimension = Dimension;

/** Usage is kept by UTC day, so each day that overlaps the time from `from` up to `to` counts whole. */
export type UsageOptions<By extends UsageDimension = UsageDimension> = {
  /** Also the order of the result. Without it there is one total. */
  readonly groupBy?: readonly By[];
  /** A Date, milliseconds or ISO text, which is in UTC unless it has an offset. It is included. */
  readonly from?: Date | number | string;
  /** As `from`, and not included. */
  readonly to?: Date | number | string;
};

type Dimensions = {
  readonly tenant: string | null;
  /** In UTC, as in "2026-12-31". */
  readonly day: string;
  readonly agent: string;
  readonly model: string;
};

export type UsageTotal<By extends UsageDimension = never> = Pick<Dimensions, By> &
  Partial<Dimensions> & {
    /** Absent if nothing in the group was priced. */
    readonly usd?: number;
    readonly tokens: number;
    readonly modelCalls: number;
    readonly toolCalls: number;
    /** Those that were started, children included. */
    readonly runs: number;
  };

export async function usage(store: StoreClient, options: UsageOptions): Promise<UsageTotal[]> {
  const validator = checkOptions("usage", options, ["groupBy", "from", "to"]);
  const { groupBy: given = [] } = options;
  const known = Array.isArray(given) && given.every((each) => DIMENSIONS.includes(each));
  validator.at("groupBy").expect(known, `be a list of any of ${DIMENSIONS.join(", ")}`);
  const groupBy = [...new Set(given)];
  const from = options.from === undefined ? 0 : validator.at("from").time(options.from);
  const to = options.to === undefined ? END_OF_TIME : validator.at("to").time(options.to);
  validator.at("to").expect(to >= from, "not be before from");

  await expectBackfilled(store, "The usage of release 0.1.0's runs is");
  if (from === to) return [];
  const groups = await store.usage({
    groupBy,
    firstDay: Math.floor(from / DAY_MS),
    lastDay: Math.ceil(to / DAY_MS) - 1,
  });
  return groups.toSorted((a, b) => compare(a, b, groupBy)).map(totalsBy(groupBy));
}

function compare(a: UsageGroup, b: UsageGroup, groupBy: readonly Dimension[]): number {
  for (const by of groupBy) if (a[by] !== b[by]) return (a[by] ?? "") < (b[by] ?? "") ? -1 : 1;
  return 0;
}

function totalsBy(groupBy: readonly Dimension[]): (group: UsageGroup) => UsageTotal {
  const days = new Map<number, string>();
  // There may be hundreds of thousands. A copy that has all its keys at once takes half the memory of one that gains them.
  const blank = (...figures: string[]): Record<string, unknown> =>
    JSON.parse(
      JSON.stringify(
        Object.fromEntries(
          [...groupBy, ...figures, "tokens", "modelCalls", "toolCalls", "runs"].map((key) => [key, null]),
        ),
      ),
    );
  const [priced, unpriced] = [blank("usd"), blank()];
  return (group) => {
    const total = group.priced > 0 ? { ...priced } : { ...unpriced };
    const { tenant, day, agent, model } = group;
    if (tenant) total.tenant = tenant;
    if (day !== undefined) {
      if (!days.has(day)) days.set(day, new Date(day * DAY_MS).toISOString().slice(0, 10));
      total.day = days.get(day);
    }
    if (agent !== undefined) total.agent = agent;
    if (model !== undefined) total.model = model;
    if (group.priced > 0) total.usd = group.nanoUsd / 1e9;
    total.tokens = group.tokens;
    total.modelCalls = group.modelCalls;
    total.toolCalls = group.toolCalls;
    total.runs = group.runs;
    return total as UsageTotal;
  };
}
