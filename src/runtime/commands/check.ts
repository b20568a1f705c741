// The dry run of a deploy: what this code would do to every live run. It only reads, and announces no revision.

import type { CompiledAgent } from "../../agent/compile.ts";
import { Session } from "../../core/machine/session.ts";
import type { Status } from "../../core/state/status.ts";
import { LIVE } from "../../core/state/status.ts";
import { formatRefused } from "../../core/upgrade/decide.ts";
import { type CheckOutcome, dryRun, type Forecast } from "../../core/upgrade/dry-run.ts";
import type { JournalError } from "../../journal/commit.ts";
import { KeelsonError, type Reason } from "../../util/errors.ts";
import type { Stopper } from "../../util/stopper.ts";
import { checkOptions } from "../../util/validator.ts";
import type { ReadDeps } from "../driver/reads.ts";
import { Reads } from "../driver/reads.ts";
import { unlessGone } from "../errors.ts";
import { inBatches, listRows } from "../io/load-row.ts";
import type { Holdable } from "../io/load-run.ts";
import { loadRun } from "../io/load-run.ts";
import type { Row } from "../io/row.ts";
import { isLeased } from "../io/row.ts";

export { CHECK_OUTCOMES, type CheckOutcome } from "../../core/upgrade/dry-run.ts";

/** `status` is the run's as it stands. */
export type CheckedRun = {
  readonly id: string;
  readonly tenant: string | null;
  readonly agent: string;
  readonly status: Status;
} & Forecast;

export type CheckOptions = {
  /** Called for every run, as it is checked. */
  readonly onRun?: (run: CheckedRun) => void;
  /** Pass over the runs of agents that this runtime lacks. Otherwise they count as blocked. */
  readonly skipUnknown?: boolean;
  /** Ends the check with `CHECK_ABORTED`, since a report on some of the runs must not pass for one on all. */
  readonly signal?: AbortSignal;
};

export type CheckReport = {
  /** No run would block. */
  readonly ok: boolean;
  readonly total: number;
  readonly counts: Readonly<Record<CheckOutcome, number>>;
  /** The first 100 of each outcome, so that memory stays flat. `onRun` sees them all. */
  readonly runs: readonly CheckedRun[];
};

type Deps = ReadDeps & { readonly closing: Stopper };

const KEPT = 100;
/** Runs that are checked together share the cost of the stage time limit. Each may also read the outside world. */
const AT_ONCE = 25;

export async function check(deps: Deps, options: CheckOptions): Promise<CheckReport> {
  const validator = checkOptions("check", options, ["onRun", "skipUnknown", "signal"]);
  const { onRun, skipUnknown = false, signal } = options;
  if (onRun !== undefined) validator.at("onRun").callback(onRun);
  validator.at("skipUnknown").flag(skipUnknown);
  validator.at("signal").signal(signal);

  const counts = { block: 0, stay: 0, release: 0, migrate: 0, replan: 0, ask: 0, continue: 0 };
  const runs: CheckedRun[] = [];
  let total = 0;
  const wanted = (row: Row): boolean => !row.sealed && (!skipUnknown || deps.agents.has(row.agent));
  for await (const rows of inBatches(deps.clock, listRows(deps.store, { status: LIVE }), AT_ONCE, wanted)) {
    if (signal?.aborted || deps.closing.stopped)
      throw new KeelsonError("CHECK_ABORTED", `The check was stopped after ${total} runs. Run it again.`);
    const checked = rows.map((row) => checkRun({ ...deps, store: deps.store.of(row.tenant) }, row));
    for (const run of await Promise.all(checked)) {
      if (!run) continue;
      total++;
      if (counts[run.outcome]++ < KEPT) runs.push(run);
      onRun?.(run);
    }
  }
  return { ok: counts.block === 0, total, counts, runs };
}

/** Undefined if the run has ended or been deleted since it was listed. */
async function checkRun(deps: Deps, { id }: Row): Promise<CheckedRun | undefined> {
  const loaded = await unlessGone(loadRun(deps.store, id, "prompt"));
  if (!loaded) return undefined;
  const { row } = loaded;
  const about = { id, tenant: row.tenant, agent: row.agent, status: row.status };
  if (loaded.error) return { ...about, ...unreadable(row, loaded.error) };
  if (loaded.run.ending) return undefined;
  const agent = deps.agents.get(row.agent);
  if (agent) return { ...about, ...(await dryRunOf(deps, agent, loaded)) };
  const message =
    `No agent here is named ${row.agent}, so nothing would drive its runs. ` +
    "Export it, or skip unknown agents if they run elsewhere.";
  return { ...about, ...stopped("block", { code: "AGENT_MISSING", message }) };
}

function stopped(outcome: "block" | "stay", reason: Reason): Forecast {
  return { outcome, outcomes: [outcome], reason };
}

function unreadable({ quarantine }: Row, { code, message, format }: JournalError): Forecast {
  if (format === undefined) return stopped(quarantine ? "stay" : "block", { code, message });
  return { ...stopped("block", { code, message }), decision: formatRefused(format) };
}

export async function dryRunOf(
  deps: ReadDeps,
  agent: CompiledAgent,
  { row, run, items, now, snapshots }: Holdable,
): Promise<Forecast> {
  const reads = new Reads(deps, { run, snapshots }, agent);
  const secret = await deps.store.ready();
  const options = {
    ...(await reads.takeUp()),
    explicit: true,
    wake: false,
    recoveries: 0,
    secret,
    marked: row.mark !== null,
  };
  const session = new Session(run, options, now);
  for (const item of items) session.inbox.push(item);
  const steps = dryRun(session, isLeased(row, now));
  let step = steps.next();
  while (!step.done) step = steps.next(await reads.perform(step.value));
  return step.value;
}
