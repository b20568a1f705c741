import { figure, inFreshProcess } from "../harness.ts";

export type Finding = {
  readonly what: string;
  readonly figure: string;
  readonly target: string;
  readonly met: boolean;
};

export type Row = {
  readonly title: string;
  /** The size at scale 1, in `unit`s. */
  readonly usual: number;
  readonly unit: string;
  measure(size: number, rounds: number): Promise<Finding[]>;
};

export const MB = 1e6;

export const under = (what: string, value: number, most: number, unit: string): Finding => ({
  what,
  figure: `${figure(value)} ${unit}`,
  target: `under ${figure(most)} ${unit}`,
  met: value < most,
});

export const within = (what: string, value: number, base: number, times: number, unit: string): Finding => ({
  what,
  figure: `${figure(value)} against ${figure(base)} ${unit}: ${(value / base).toFixed(2)}x`,
  target: `within ${times}x`,
  met: value <= times * base,
});

/** With BENCH_PROFILE set to a directory, each process leaves a CPU profile there. */
export const PROFILING = process.env.BENCH_PROFILE ? ["--cpu-prof", `--cpu-prof-dir=${process.env.BENCH_PROFILE}`] : [];

/** Calls a function that the module exports, in a process of its own. */
export function apart<A extends unknown[], R>(module: ImportMeta, step: (...args: A) => Promise<R>, ...args: A) {
  return inFreshProcess<R>("realistic/step.ts", { url: module.url, name: step.name, args }, PROFILING);
}

/** Ends a process that `apart` began, at once. */
export function finish(result: unknown): never {
  console.log(JSON.stringify(result ?? null));
  process.exit();
}
