import type { Entry } from "../../journal/entry.ts";
import { isNews } from "../../journal/inbox.ts";
import type { Json } from "../../util/json.ts";
import type { Call } from "../state/call.ts";
import { STILL_AWAITED, WORKER_STOPPED } from "../state/call.ts";
import { entryFor, givesResult } from "../state/inbox-item.ts";
import { idempotencyKeyOf } from "../state/run.ts";
import { act, type Steps } from "./action.ts";
import { canCheckResults, checkedResult, takeCompletion } from "./deferrals.ts";
import type { Session } from "./session.ts";
import { wasOvertaken } from "./write-guard.ts";

/** Takes the unread inbox items into the draft. Gives false if it had to stop at a result that cannot be checked now. */
export function* readInbox(session: Session): Steps<boolean> {
  for (let item = session.inbox.shift(); item; item = session.inbox.shift()) {
    const entry = entryFor(session.run, item);
    // An operator can settle a run whose code is gone.
    const needsCheck = givesResult(item, entry) && (item.kind === "completion" || session.options.program);
    if (entry && needsCheck && !(yield* canCheckResults(session))) {
      session.inbox.unshift(item);
      return false;
    }
    if (item.kind === "nudge") session.forgetFamily();
    if (entry?.kind === "observed" && item.kind === "late") {
      const { turn, call: index, attempt } = item;
      if (yield* wasOvertaken(session, session.run.turn?.calls[index] as Call))
        session.record({ kind: "lateWrite", turn, index, attempt });
    }
    if (entry && item.kind === "resolution") yield* resolve(session, entry, item.output);
    else if (entry && item.kind === "completion") yield* takeCompletion(session, item);
    else if (entry) session.record(entry);
    session.itemsRead++;
    if (isNews(item)) session.newsRead++;
  }
  return true;
}

/** An operator's word is checked first: a result against the tool's contract, and a "no" against what is still running. */
function* resolve(session: Session, entry: Entry, output: Json): Steps {
  if (entry.kind !== "observed" && entry.kind !== "absent") return session.record(entry);
  const call = session.run.turn?.calls[entry.call] as Call;
  if (entry.kind === "observed") {
    const { output: _unchecked, bytes: _bytes, ...signed } = entry;
    return session.record({ ...signed, ...(yield* checkedResult(session, call, { output })) });
  }
  if (!(yield* act({ do: "awaited", idempotencyKey: idempotencyKeyOf(session.run, call) })))
    return session.record(entry);
  if (call.attempt.kind === "sent") session.record({ kind: "unknown", call: call.index, cause: WORKER_STOPPED });
  const reason = `"It did not happen" was refused. ${STILL_AWAITED}`;
  session.record({ kind: "uncertain", call: call.index, reason, again: true, now: session.now });
}
