// A run's status, its open requests and its spend, as terminal lines.

import { needsInWords } from "../../core/state/approvers.ts";
import type { Pending, PendingMessage } from "../../core/state/pending.ts";
import type { Run } from "../../runtime/queries/run-view.ts";
import { warningsOf } from "../../runtime/queries/warnings.ts";
import { clip } from "../../util/errors.ts";
import type { Json } from "../../util/json.ts";
import { counted } from "../../util/words.ts";
import { bad, bold, dim, indented, type Line, quoted, table, warn } from "../terminal/text.ts";
import { brief, dollars, fromNow, statusOf, when, whole } from "./format.ts";
import { TEXT_CHARS } from "./timeline-formatter.ts";

/** What the run is waiting for, in a few words. */
export function waitingFor(run: Run): string {
  const { status, pending, reason, children, wakeAt } = run;
  const [first] = pending;
  const more = pending.length > 1 ? ` and ${pending.length - 1} more` : "";
  const blocked = status === "blocked" && reason && first?.kind === "approval" ? `${reason.code}, and ` : "";
  if (first) return `${blocked}${answerTo(first)}${more}`;
  if (isDelayed(run)) return "an earlier write to be settled";
  if (reason?.code === "CALL_DEFERRED")
    return `the result of ${[...new Set(run.deferred?.map(({ tool }) => tool))].join(", ")}`;
  if (status === "waiting" && wakeAt !== undefined) return `a retry ${fromNow(wakeAt)}`;
  if (reason) return status === "cancelled" ? "" : reason.code;
  if (children.length > 0) return counted(children.length, "child run");
  if (status !== "suspended") return "";
  return wakeAt === undefined ? "a message" : `a message, or its timer ${fromNow(wakeAt)}`;
}

export function isDelayed({ status, reason }: Run): boolean {
  return status === "waiting" && reason?.code === "WRITE_DELAYED";
}

function answerTo(pending: Pending): string {
  const { kind, tool, late, held } = pending;
  if (kind !== "approval") return late ? `acknowledgement of a late ${tool}` : `resolution of ${tool}`;
  const notes = [...warningsOf(pending).map(({ title }) => title.toLowerCase()), ...(held ? ["held"] : [])];
  return `approval of ${tool}${notes.length > 0 ? ` (${notes.join("; ")})` : ""}`;
}

export function headline(run: Run): Line {
  const { id, status, reason, pending } = run;
  const verb = status === "completed" || status === "failed" ? "has" : status === "cancelled" ? "was" : "is";
  const what = status === "waiting" ? " for " : status === "suspended" ? " until " : "";
  const explained = what === "" || (reason && pending.length === 0 && run.wakeAt === undefined);
  return [`Run ${id} ${verb} `, statusOf(status), explained ? "." : `${what}${waitingFor(run)}.`];
}

/** The headline, the reason, and each open request. */
export function statusLines(run: Run): Line[] {
  const { reason, pending } = run;
  // The request about an uncertain call already gives the run's reason.
  const told = !reason || pending.some(({ kind }) => kind !== "approval");
  return [
    headline(run),
    ...(told ? [] : [[bad(run.status === "cancelled" ? "" : `${reason.code}: `), reason.message]]),
    ...pending.flatMap((each) => [[], ...request(each, run.id)]),
  ];
}

/** Nothing, if the result is the reply that has just been shown. */
export function result(run: Run, replyShown: boolean): Line[] {
  if (run.status !== "completed" || (replyShown && run.result === run.text)) return [];
  return [
    [bold("Result")],
    ...(typeof run.result === "string" ? quoted(run.result) : indented(whole(run.result as Json))),
  ];
}

/** A quarantined run has no revision, and its usage is not known. */
export function spent({ usage, revision }: Run): Line {
  if (!revision) return [dim("Spent: not known.")];
  const parts = [counted(usage.turns, "turn"), counted(usage.toolCalls, "tool call"), counted(usage.tokens, "token")];
  return [dim(`Spent: ${[...parts, ...(usage.usd ? [dollars(usage.usd)] : [])].join(", ")}.`)];
}

const TITLES = { approval: "Approval needed", uncertain: "Outcome unknown", failed: "Result unusable" } as const;

/** A request, with the exact and whole input. */
export function request(pending: Pending, topId: string): Line[] {
  const { id, kind, tool, runId, reason, askedAgain, expiresAt, settlesAt = 0, messages = [] } = pending;
  const facts: [string, string | false | undefined][] = [
    ["Why", reason],
    ["Needs", pending.needs && needsInWords(pending.needs)],
    ["Approved by", pending.approvers?.join(", ")],
    ["Edit refused", pending.refusedEdit?.reason],
    [
      "Held",
      pending.held && "The model is reading something new. An answer counts only if it proposes this call again.",
    ],
    ["Asked again", askedAgain && `${askedAgain.because} The earlier reason was: ${askedAgain.previousReason}`],
    ["Child run", runId !== topId && runId],
    ["Expires", expiresAt !== undefined && when(expiresAt)],
    ["Key", kind !== "approval" && `${pending.idempotencyKey} (sent ${counted(pending.attempts, "time")})`],
    ["May still land", settlesAt > Date.now() && `until ${when(settlesAt)}`],
  ];
  return [
    [warn(`${pending.late ? "Late write" : TITLES[kind]}: `), bold(tool), dim(` (request ${id})`)],
    ...indented([
      ...warningsOf(pending).map(({ title }) => [warn(`! ${title}.`)]),
      ...table(facts.flatMap(([name, value]) => (value ? [[dim(name), value]] : []))),
      ...messages.flatMap(messageLines),
      [dim("Input")],
      ...whole(pending.input),
    ]),
  ];
}

function messageLines({ message, by, at, unread }: PendingMessage): Line[] {
  const heading = `Message${by === undefined ? "" : ` from ${by}`}${at === undefined ? "" : `, ${when(at)}`}`;
  return [
    [dim(heading), unread ? warn(" The model has not read it.") : ""],
    ...quoted(typeof message === "string" ? clip(message, TEXT_CHARS) : brief(message, TEXT_CHARS)),
  ];
}
