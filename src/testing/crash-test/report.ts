import { clip, KeelsonError } from "../../util/errors.ts";
import type { Json } from "../../util/json.ts";
import { counted } from "../../util/words.ts";

/** What a trial does to the run: it kills the process, has the model repeat a write, or restores the store. */
export type TrialKind = "crash" | "repeat" | "restore";

/**
 * `at` is where the process was killed or the backup was made, or the tool that the model repeated. It and `trial` are
 * absent for what shows in an undisturbed run.
 */
export type CrashProblem = { readonly trial?: TrialKind; readonly at?: string; readonly message: string } & (
  | { readonly kind: "repeated" | "lost" | "unexpected"; readonly effect: Json }
  | { readonly kind: "impure" | "stopped" }
);

export type CrashReport = {
  /** Each point at which the process was killed, in order. */
  readonly boundaries: readonly string[];
  /** Where a crash would leave a call for a person to resolve. That is safe, so it is no problem. */
  readonly uncertain: readonly { readonly at: string; readonly tool: string; readonly input: Json }[];
  /** The tools about which a person would be asked after a restore, for lack of a `reconcile` that can tell. That is safe too. */
  readonly askedAfterRestore: readonly string[];
  /** The tools that wrote and have `once: false`. Nothing stops a model from repeating them, so that was not tried. */
  readonly repeatable: readonly string[];
  readonly problems: readonly CrashProblem[];
  /** All of this, for a person to read. */
  readonly summary: string;
};

export class CrashTestError extends KeelsonError {
  readonly report: CrashReport;

  constructor(report: CrashReport) {
    super("CRASH_TEST_FAILED", report.summary);
    this.report = report;
  }
}

export function shown(value: unknown): string {
  return clip(String(JSON.stringify(value)), 200);
}

const WHERE: Readonly<Record<TrialKind, string>> = {
  crash: "killed",
  repeat: "when the model repeated",
  restore: "restored to a backup from",
};

export function reportOf(parts: Partial<Omit<CrashReport, "summary">>): CrashReport {
  const { boundaries = [], uncertain = [], askedAfterRestore = [], repeatable = [], problems = [] } = parts;
  const found =
    problems.length === 0 ? "no effect was repeated or lost" : `${counted(problems.length, "problem")} showed`;
  const lines = [
    boundaries.length === 0
      ? `The run was not killed, and ${found}.`
      : `The run was killed at ${boundaries.length} boundaries, tried with a model that repeats itself and with a restored store, and ${found}.`,
    ...problems.map(({ kind, trial, at, message }) => `  ${kind}${trial ? `, ${WHERE[trial]} ${at}` : ""}: ${message}`),
    ...uncertain.map(
      ({ at, tool, input }) => `  uncertain, killed ${at}: a person must resolve ${tool} ${shown(input)}.`,
    ),
    ...askedAfterRestore.map((tool) => `  after a restore: a person must say whether ${tool} has happened.`),
    ...repeatable.map((tool) => `  repeatable: ${tool} has once: false, so a model that asks twice does it twice.`),
  ];
  return { boundaries, uncertain, askedAfterRestore, repeatable, problems, summary: lines.join("\n") };
}
