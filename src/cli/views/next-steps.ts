// The commands that take a run further.

import { rolesOf } from "../../core/state/approvers.ts";
import type { Pending } from "../../core/state/pending.ts";
import { hasEnded } from "../../core/state/status.ts";
import type { Runtime } from "../../runtime/api.ts";
import { remedyFor } from "../../runtime/queries/remedy.ts";
import type { Run } from "../../runtime/queries/run-view.ts";
import { warningsOf } from "../../runtime/queries/warnings.ts";
import type { Blank, Step } from "../invocation.ts";
import { fromNow } from "./format.ts";
import { isDelayed } from "./run-status.ts";

/** Stands in for the agent file when the command was not given one. A path from the store is not trusted. */
const AGENT_FILE: Blank = { blank: "agent-file" };

export const HAPPENED: Step["options"] = ["--happened", "--output", { blank: "json" }];

export function showStep(id: string, why = "See its timeline"): Step {
  return { why, verb: "show", operands: [id] };
}

export function skipUnknownStep(verb: "check" | "backtest", file: string): Step {
  return { why: "If those agents run elsewhere", verb, operands: [file], options: ["--skip-unknown"] };
}

export async function stepsFor(runtime: Runtime, run: Run, file: string | Blank = AGENT_FILE): Promise<Step[]> {
  const { id, status, pending, wakeAt } = run;
  const resume = (why: string): Step => ({ why, verb: "resume", operands: [file, id] });
  const worker = (why: string): Step => ({ why, verb: "worker", operands: [file] });
  const then = resume("Then go on, unless a worker is running");
  if (hasEnded(status)) return [];
  if (pending.length > 0) {
    const answers = pending.flatMap((each) => answerSteps(id, each, pending.length > 1));
    if (status === "uncertain" && wakeAt !== undefined)
      return [...answers, then, worker(`Or have a worker ask reconcile again ${fromNow(wakeAt)}`)];
    if (run.reason?.code !== "DOWNGRADE_REFUSED") return [...answers, then];
    return [...answers, then, { why: "Or go on with the newer code", verb: "resume", operands: [AGENT_FILE, id] }];
  }
  if (status === "running") return [showStep(id, "Another process is driving it. See how far it is")];
  if (status === "suspended") {
    const timed = wakeAt === undefined ? [] : [worker("Or have it woken on time")];
    return [sendStep(id, "Send it a message"), then, wakeStep(run, file), ...timed];
  }
  if (isDelayed(run)) {
    const holder = { why: "If it lasts, see whether another run needs a person", verb: "list" };
    return [
      worker("Have it go on as soon as it may"),
      resume("Or try again later"),
      { ...holder, options: ["--status", "uncertain,blocked"] },
    ];
  }
  if (run.deferred && run.reason?.code === "CALL_DEFERRED") {
    const results = run.deferred.map(({ runId, tool, idempotencyKey }): Step => {
      const options = ["--output", { blank: "json" }];
      return { why: `Give ${tool} its result`, verb: "complete", operands: [runId, idempotencyKey], options };
    });
    return [...results, then];
  }
  if (wakeAt !== undefined) return [worker("Have it tried again on time")];

  const stuck = await sourceOfReason(runtime, run);
  switch (stuck.reason?.code) {
    case undefined:
      return [resume("Go on, unless a worker is running")];
    case "BUDGET_EXHAUSTED":
      return [extendStep(stuck), then];
    case "NO_PROGRESS":
      return [
        showStep(stuck.id, "See what it keeps trying"),
        sendStep(stuck.id, "Tell it what to do instead"),
        resume("Then go on. With no message, it only tries one more turn"),
      ];
    case "MIGRATION_MISSING":
    case "REPLAY_DIVERGED":
      return [{ why: "Correct the code, and see what it would do", verb: "check", operands: [file] }, then];
    case "RUN_MOVED":
      return [{ why: "Once it is in the other store, delete this copy", verb: "delete", operands: [id] }];
    case "JOURNAL_DAMAGED":
      return [{ why: "See whether other runs are damaged too", verb: "verify" }];
    default:
      return [resume("Once that is put right, go on")];
  }
}

function clearMarkStep(id: string): Step {
  return { why: "Or, if the restore lost none of this run's writes", verb: "confirm-restore", operands: [id] };
}

function sendStep(id: string, why: string): Step {
  return { why, verb: "send", operands: [id, { blank: "message" }] };
}

function wakeStep({ id, wakeAt }: Run, file: string | Blank): Step {
  const why = wakeAt === undefined ? "Or wake it with no message, unless it is a conversation" : "Or wake it early";
  return { why, verb: "resume", operands: [file, id], options: ["--wake"] };
}

/** With `several`, each says which request it is for. */
export function answerSteps(runId: string, pending: Pending, several: boolean): Step[] {
  const { id, kind, tool, late } = pending;
  const operands = [runId, id];
  const it = several ? `${tool} (request ${id})` : "it";
  if (kind === "approval") {
    const options = rolesOf(pending)
      .slice(0, 1)
      .flatMap((role) => ["--role", role]);
    const others = new Set(warningsOf(pending).flatMap((warning) => warning.runId ?? []));
    return [
      ...[...others].filter((other) => other !== runId).map((other) => showStep(other, "Look at the other run first")),
      { why: `Approve or reject ${it}`, verb: "approve", operands, options },
      { why: "", verb: "reject", operands, options },
      ...(pending.concerns?.some((concern) => concern.kind === "restored") ? [clearMarkStep(pending.runId)] : []),
    ];
  }
  if (late) {
    const why = `Look for the key where ${it} was sent, undo what is too much, and acknowledge it`;
    return [{ why, verb: "resolve", operands, options: ["--happened"] }];
  }
  const happened = { verb: "resolve", operands, options: HAPPENED };
  if (kind === "failed") return [{ why: `Give ${it} a replacement result`, ...happened }];
  return [
    { why: `Look for the key where ${it} was sent, and say what you find`, ...happened },
    { why: "", verb: "resolve", operands, options: ["--not-happened"] },
  ];
}

/** Finds the run to act on, since a parent shows the reason of the child that it waits for. */
async function sourceOfReason(runtime: Runtime, run: Run): Promise<Run> {
  if (!run.reason || run.status === "blocked") return run;
  for (const id of run.children) {
    const child = await runtime.get(id).catch(() => undefined);
    if (child?.reason?.code === run.reason.code) return sourceOfReason(runtime, child);
  }
  return run;
}

/** Suggests twice the old total. With just enough, the run would stop again at its next step. */
function extendStep({ id, reason, budget }: Run): Step {
  // An independent child may have run out of an ancestor's budget, which its own says nothing about.
  const { runId = id, ...raise } = reason?.raise ?? {};
  const remedy = reason && remedyFor({ ...reason, raise });
  const total =
    remedy?.raise === "budget"
      ? `${remedy.key}=${Math.ceil(100 * Math.max(2 * (runId === id ? (budget[remedy.key] ?? 0) : remedy.needs), remedy.needs)) / 100}`
      : undefined;
  return {
    why: "Set a higher total",
    verb: "extend",
    operands: [runId],
    options: ["--budget", total ?? { blank: "name=n" }],
  };
}
