import type { ActionOf, StageResults } from "../../core/machine/action.ts";
import { failureOf, fixIt } from "../../core/machine/jobs.ts";
import type { Clock } from "../../util/clock.ts";
import type { Reason } from "../../util/errors.ts";
import type { Secrets } from "../../util/secrets/secrets.ts";
import { finishesWithin } from "../../util/time-limit.ts";

type Work = {
  readonly action: ActionOf<"stage">;
  readonly limitMs: number;
  readonly secrets: Secrets | undefined;
  readonly values: unknown[];
  failure?: Reason;
  resolve(results: StageResults): void;
};

/** Jobs run in slices that share one timeout. None starts later than this into a slice, so each gets its full time. */
const SLICE_MS = 10;

/** Runs users' stages under a time limit. Setting one up costs more than most stages do, so many runs' stages share it. */
export class StageRunner {
  private readonly clock: Clock;
  private queue: Work[] = [];

  constructor(clock: Clock) {
    this.clock = clock;
  }

  run(action: ActionOf<"stage">, limitMs: number, secrets?: Secrets): Promise<StageResults> {
    return new Promise((resolve) => {
      // Waiting one tick lets all the runs that one flush woke join the same slice.
      if (this.queue.push({ action, limitMs, secrets, values: [], resolve }) === 1)
        process.nextTick(() => this.slice());
    });
  }

  private slice(): void {
    const { queue, clock } = this;
    const { limitMs } = queue[0] as Work;
    const end = clock.monotonic() + SLICE_MS;
    let current = queue[0] as Work;
    const jobs = (): void => {
      for (const work of queue) {
        while (work.limitMs === limitMs && !isDone(work)) {
          current = work;
          runJob(work);
          if (clock.monotonic() > end) return;
        }
      }
    };
    if (!finishesWithin(limitMs + SLICE_MS, jobs)) {
      const message = `${current.action.stage} ran for over limits.stageMs (${limitMs} ms), and was stopped. ${fixIt(current.action.stage)}`;
      if (!isDone(current)) current.failure = { code: "STAGE_TIMEOUT", message, raise: { limit: "stageMs" } };
    }
    this.queue = queue.filter((work) => !isDone(work));
    for (const work of queue) if (isDone(work)) work.resolve(resultsOf(work));
    if (this.queue.length > 0) clock.soon(() => this.slice());
  }
}

function isDone({ failure, values, action }: Work): boolean {
  return failure !== undefined || values.length === action.jobs.length;
}

/** This is outside the time limit, since a large context takes a while to search. */
function resultsOf(work: Work): StageResults {
  const { values, failure, secrets } = work;
  return failure && secrets ? { values, failure: { ...failure, message: secrets.redact(failure.message) } } : work;
}

function runJob(work: Work): void {
  try {
    work.values.push(work.action.jobs[work.values.length]?.());
  } catch (thrown) {
    work.failure = failureOf(work.action.stage, thrown);
  }
}
