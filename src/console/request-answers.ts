import { approvalsOf, isAmong, needsInWords, rolesOf, whyNotAllowed } from "../core/state/approvers.ts";
import type { Call } from "../core/state/call.ts";
import { entryFor, resolves } from "../core/state/inbox-item.ts";
import type { Pending } from "../core/state/pending.ts";
import type { RunState } from "../core/state/run.ts";
import type { Entry, EntryOf } from "../journal/entry.ts";
import type { Item } from "../journal/inbox.ts";
import type { Json } from "../util/json.ts";
import type { KnownViewer } from "../util/viewer.ts";
import type { EditMade, Settlement, Standing } from "./api-types.ts";

const MOST_CHARS = 20_000;

/** What people have said to one request, other than a plain yes or no, whether or not a worker has read it. */
export class RequestAnswers {
  settlement: Settlement | undefined;
  edit: EditMade | undefined;
  private readonly unread: EntryOf<"answered">[] = [];
  private readonly pendingId: string;

  constructor(pendingId: string) {
    this.pendingId = pendingId;
  }

  /** Takes each entry in order, with the run as it was before it. */
  add(run: RunState, entry: Entry): void {
    const call = "call" in entry ? run.turn?.calls[entry.call] : undefined;
    if (entry.kind === "edit" && entry.pending === this.pendingId) {
      this.edit = { by: entry.by, at: entry.madeAt, input: ifSmall(entry.input), unchecked: true };
    } else if (entry.kind === "edited" || entry.kind === "editRefused") {
      if (call?.edits?.waiting?.pending !== this.pendingId) return;
      const { by, madeAt } = call.edits.waiting;
      this.edit =
        entry.kind === "edited" ? { by, at: madeAt, input: ifSmall(entry.input), unchecked: false } : undefined;
    } else if (entry.kind === "acknowledged" && entry.pending === this.pendingId) {
      this.settlement = { said: "acknowledged", by: entry.by, at: entry.madeAt };
    } else if (entry.kind === "observed" || entry.kind === "absent") {
      if (entry.source !== "operator" || !call || !resolves(run, call, this.pendingId)) return;
      const signed = { by: entry.by ?? null, at: entry.madeAt };
      this.settlement =
        entry.kind === "absent"
          ? { ...signed, said: "absent" }
          : { ...signed, said: "happened", output: ifSmall(entry.output), refusal: entry.failure?.message };
    }
  }

  /** Takes the inbox, with the run after its last entry. */
  addUnread(run: RunState, items: readonly Item[]): void {
    for (const item of items) {
      const entry = "pending" in item && item.pending === this.pendingId && !this.settlement && entryFor(run, item);
      if (!entry) continue;
      this.add(run, entry);
      if (entry.kind === "answered" && entry.approved) this.unread.push(entry);
      if (item.kind === "resolution" && entry.kind === "observed")
        this.settlement = {
          said: "happened",
          by: item.by,
          at: item.madeAt,
          output: ifSmall(item.output),
          unchecked: true,
        };
    }
  }

  standingOf(pending: Pending, call: Call | undefined, viewer: KnownViewer): Standing | undefined {
    const { needs } = pending;
    if (!needs) return undefined;
    const read = call ? approvalsOf(call) : [];
    const given = [...read, ...this.unread.filter((each) => !isAmong(read, each))];
    const approved = isAmong(given, viewer);
    const after = approved ? given : [...given, viewer];
    const missing = needs.flatMap(({ role, count }) => {
      const left = count - after.filter(({ roles }) => role === undefined || roles?.includes(role)).length;
      return left > 0 ? [{ role, count: left }] : [];
    });
    return {
      needed: needsInWords(needs),
      roles: rolesOf(pending),
      approvals: given.map(({ by, madeAt }) => ({ by, at: madeAt })),
      viewer: approved ? "approved" : whyNotAllowed(pending, viewer, false) ? "lacksRole" : "mayAnswer",
      remaining: needsInWords(missing) || undefined,
    };
  }
}

function ifSmall(value: Json | undefined): Json | undefined {
  return value !== undefined && JSON.stringify(value).length <= MOST_CHARS ? value : undefined;
}
