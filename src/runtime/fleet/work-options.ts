import { types } from "node:util";
import type { Clock } from "../../util/clock.ts";
import { checkOptions } from "../../util/validator.ts";
import { Deadline } from "./deadline.ts";
import type { TooLong } from "./left-runs.ts";
import { defaultMemoryBytes } from "./memory.ts";

const DEFAULT_CONCURRENCY = 64;
/** No deadline that was meant as a time lies this far back. */
const YEAR_MS = 365 * 86_400_000;

export type WorkOptions = {
  /** How many runs it drives at a time. Default 64. */
  readonly concurrency?: number;
  /** About the most that its loaded runs may hold, beside the largest one. The default follows from the heap limit. */
  readonly memoryBytes?: number;
  readonly signal?: AbortSignal;
  /** Return once it holds no run, and none is due. */
  readonly untilIdle?: boolean;
  /** Return before this time, with every run released: a Date, or milliseconds since the epoch. */
  readonly deadline?: Date | number;
};

/** What a worker that ends by itself has left. */
export type WorkReport = {
  /** Nothing is due now. */
  readonly idle: boolean;
  /** When a run or a schedule of its agents next falls due, in milliseconds since the epoch. It may be past. */
  readonly nextDueAt: number | null;
  readonly tooLong: readonly TooLong[];
};

export type WorkerBounds = {
  readonly concurrency: number;
  readonly memoryBytes: number;
  readonly untilIdle: boolean;
  readonly deadline: Deadline | undefined;
};

export function workerBounds(options: WorkOptions, clock: Clock): WorkerBounds {
  const validator = checkOptions("work", options, ["concurrency", "memoryBytes", "signal", "untilIdle", "deadline"]);
  const { concurrency = DEFAULT_CONCURRENCY, memoryBytes = defaultMemoryBytes(), untilIdle = false } = options;
  validator.at("concurrency").integer(concurrency, 1);
  validator.at("memoryBytes").integer(memoryBytes, 1);
  validator.at("untilIdle").flag(untilIdle);
  validator.at("signal").signal(options.signal);
  const at = types.isDate(options.deadline) ? options.deadline.getTime() : options.deadline;
  if (at === undefined) return { concurrency, memoryBytes, untilIdle, deadline: undefined };
  validator.at("deadline").expect(Number.isFinite(at), "be a valid Date, or milliseconds since the epoch");
  if (at < clock.now() - YEAR_MS) {
    validator
      .at("deadline")
      .refuse(`is ${at}, which looks like a duration or seconds. Give a time, such as Date.now() + 55_000`);
  }
  return { concurrency, memoryBytes, untilIdle, deadline: new Deadline(clock, at) };
}
