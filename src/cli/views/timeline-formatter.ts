// Timeline events as terminal lines. Most use the shared wording. Replies, calls and diffs have a form of their own.

import type { Call } from "../../core/state/call.ts";
import type { Entry, EntryOf } from "../../journal/entry.ts";
import type { Tone } from "../../runtime/queries/call-status.ts";
import type { Cost, TimelineEvent, TimelineTurn } from "../../runtime/queries/timeline.ts";
import { wordingOf } from "../../runtime/queries/timeline-wording.ts";
import { diff } from "../../util/diff.ts";
import { clip } from "../../util/errors.ts";
import type { Json } from "../../util/json.ts";
import { counted } from "../../util/words.ts";
import { bad, bold, dim, good, indented, type Line, quoted, type Span, warn } from "../terminal/text.ts";
import { explain } from "./decision.ts";
import { BRIEF_CHARS, brief, dollars, fieldChanges, moment } from "./format.ts";

/** `live` leaves out the bookkeeping, `timeline` keeps it, and `full` also cuts nothing short. */
export type Detail = "live" | "timeline" | "full";

export const TEXT_CHARS = 2_000;

/** The live view leaves these out. They are bookkeeping, or it says them once the run has stopped. */
const NOT_LIVE: readonly Entry["kind"][] = [
  "started",
  "reservation",
  "facts",
  "base",
  "blocked",
  "unblocked",
  "cancelled",
];

const MARKED: Readonly<Record<Tone, (title: string) => Span>> = {
  plain: bold,
  good: (title) => good(`✓ ${title}`),
  attention: (title) => warn(`! ${title}`),
  bad: (title) => bad(`✗ ${title}`),
};

export function costInWords({ tokens, usd }: Cost): string {
  return `${counted(tokens, "token")}${usd > 0 ? ` and ${dollars(usd)}` : ""}`;
}

export class TimelineFormatter {
  private readonly detail: Detail;
  private readonly chars: number;

  constructor(detail: Detail) {
    this.detail = detail;
    this.chars = detail === "full" ? Infinity : BRIEF_CHARS;
  }

  /** With `streamed`, the model's text has been shown already. */
  format(event: TimelineEvent, streamed = false): Line[] {
    const { entry, turn, call } = event;
    if (this.detail === "live" && NOT_LIVE.includes(entry.kind)) return [];
    const lines = call ? this.ofCall(event, call) : this.ofRun(event, streamed);
    return turn && event.opensTurn ? [heading(turn), ...lines] : lines;
  }

  private ofRun(event: TimelineEvent, streamed: boolean): Line[] {
    const { entry, state } = event;
    switch (entry.kind) {
      case "started": {
        const { agent, task, revision } = entry;
        const policy = revision.policy === null ? "" : `, policy ${revision.policy}`;
        const about = dim(`(version ${revision.version}, ${revision.model}${policy})`);
        return [[bold("Started"), ` ${agent} `, about], ...this.quote(task)];
      }
      case "transition":
        return this.ofTransition(event, entry);
      case "chosen":
      case "proposal": {
        const invalid = entry.calls.flatMap(({ tool, error }): Line[] =>
          error === undefined ? [] : [[bad(`✗ ${tool}: `), this.cut(error)]],
        );
        if (entry.kind === "chosen") return [[dim("Its code chose the calls")], ...invalid];
        return [...(streamed ? [] : this.quote(entry.text)), ...invalid];
      }
      case "message":
        return [[bold("Message"), entry.by === undefined ? "" : ` from ${entry.by}`], ...this.quote(entry.message)];
      case "summary":
        return this.detail === "full" ? this.worded(event) : [];
      case "unanswered":
        return this.worded(event, entry.retryAt === undefined ? "" : ` Next try: ${moment(entry.retryAt)}.`);
      case "decision": {
        const title = `Changed since it last ran${entry.refused ? ", and it cannot be carried over" : ""}`;
        return [[warn(title)], ...indented(explain(entry, entry.newer !== undefined, this.chars))];
      }
      case "handoff":
        return [
          [bold("Handed off"), ` from version ${entry.from.version} to ${entry.to.version}, with its spend so far`],
          ...indented(this.changes(state)),
        ];
      default:
        return this.worded(event);
    }
  }

  private ofCall(event: TimelineEvent, { tool, input, attempts }: Call): Line[] {
    const { entry, inputBefore = null } = event;
    const value = (json: Json): Span => dim(` ${brief(json, this.chars)}`);
    const lines: Line[] = [];
    if (event.afterCrash) lines.push([bad("! Crash: "), `the worker stopped before ${tool}'s result was stored.`]);
    if (entry.kind === "intent") {
      const again = attempts > 1 ? ` (attempt ${attempts}, same key)` : "";
      lines.push(["→ ", bold(tool), value(input), again, entry.child ? ` as child run ${entry.child.id}` : ""]);
    } else if (entry.kind === "observed" && entry.output !== undefined) {
      const byOperator = [[`${tool} was settled by ${entry.by ?? "an operator"}`]];
      lines.push(...(entry.source === "operator" ? byOperator : this.worded(event)));
      lines.push([good("← "), tool, value(entry.output)]);
    } else {
      // No other line shows the input of a call that has not been sent.
      const unsent =
        entry.kind === "refused" || entry.kind === "held" || (entry.kind === "asked" && this.detail !== "live");
      lines.push(...this.worded(event, unsent ? value(input) : ""));
    }
    return [...lines, ...indented(this.changes({ from: inputBefore, to: input }))];
  }

  private ofTransition(event: TimelineEvent, { stage, next, until }: EntryOf<"transition">): Line[] {
    const { state } = event;
    if (this.detail === "live") return next === "continue" ? this.worded(event) : [];
    const changed =
      stage === "initialize" && state
        ? [[dim(`State ${brief(state.to, this.chars)}`)]]
        : indented(this.changes(state), dim("State "));
    if (next === "suspend") return [...changed, [bold("Suspended"), until ? ` until ${moment(until)}` : ""]];
    // The title is enough, because the result is printed whole after the timeline.
    return [...changed, ...this.worded(event).slice(0, 1)];
  }

  private worded(event: TimelineEvent, suffix: Line[number] = ""): Line[] {
    const wording = wordingOf(event);
    if (!wording) return [];
    const { tone, title, code, text, quote, routine } = wording;
    const mark = routine && tone === "plain" ? dim : MARKED[tone];
    // A call's error can be of any length. Other text, such as why approval is asked, is never cut.
    const body = text && event.call && (tone === "bad" || code) ? this.cut(text) : text;
    const line = [mark(`${title}${code ? ` (${code})` : ""}${body ? ": " : ""}`), body ?? "", suffix];
    if (quote && routine) return [[...line, dim(`: ${brief(quote.value, this.chars)}`)]];
    return [line, ...(quote ? this.quote(quote.value) : [])];
  }

  private changes(change: TimelineEvent["state"]): Line[] {
    return change ? fieldChanges(diff(change.from, change.to), this.chars) : [];
  }

  private quote(value: Json): Line[] {
    const chars = this.detail === "full" ? Infinity : TEXT_CHARS;
    return quoted(typeof value === "string" ? clip(value, chars) : brief(value, chars));
  }

  private cut(text: string): string {
    return clip(text, 3 * this.chars);
  }
}

function heading({ number, spentBefore }: TimelineTurn): Line {
  return [bold(`Turn ${number}`), dim(spentBefore.tokens > 0 ? `  ${costInWords(spentBefore)} so far` : "")];
}
