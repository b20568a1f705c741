// What an approver is told, beside the policy's own reason.

import type { EntryOf } from "../../journal/entry.ts";
import type { Concern } from "../../journal/terms.ts";
import { sentence, timeOf } from "../../util/errors.ts";

/** The whole reason for a request: the policy's, and then each concern. */
export function reasonOf({ reason, concerns = [], byRuntime }: EntryOf<"asked">): string {
  if (concerns.length === 0) return reason;
  return [...(byRuntime ? [] : [sentence(reason)]), ...concerns.map(inWords)].join(" ");
}

/** The request concerns other runs or the store, so whoever chats with this run must neither see nor answer it. */
export function isForOperators({ concerns = [] }: EntryOf<"asked">): boolean {
  return concerns.some((each) => {
    if (each.kind === "repeat") return !each.sameFamily;
    if (each.kind === "rejected") return each.forOperators === true;
    return each.kind === "unsettled" || each.kind === "untenanted" || each.kind === "restored";
  });
}

/** Another family has made this write, or a run that is gone may have. */
export function isOthersWrite(concern: Concern): boolean {
  return (
    concern.kind === "unsettled" || concern.kind === "untenanted" || (concern.kind === "repeat" && !concern.sameFamily)
  );
}

export const ONCE_FALSE = "If identical calls to this tool are normal, its author should set once: false.";

function inWords(concern: Concern): string {
  switch (concern.kind) {
    case "repeat":
      // Under a key, and between runs or forks, the question is the protection itself, so nobody is advised to turn it off.
      return `Run ${concern.runId} already made this write, at ${timeOf(concern.at)}. Approve only if it should happen again.${concern.identical ? ` ${ONCE_FALSE}` : ""}`;
    case "unsettled":
      return `Run ${concern.runId} may have made this write, and was deleted or quarantined before that was known. Approve only if it did not happen.`;
    case "untenanted": {
      const made =
        concern.at === null ? "may have made this write" : `already made this write, at ${timeOf(concern.at)}`;
      return `A run with no tenant ${made}. Approve only if that was for someone else, or it should happen again.`;
    }
    case "restored": {
      const by = concern.settlesAt ? ` by ${timeOf(concern.settlesAt)}, since a lost request can land until then` : "";
      return `The store was found restored at ${timeOf(concern.at)}, and may have lost the record of this write. Approve only if it has not happened${by}.`;
    }
    case "forked":
      return `This run is a fork of ${concern.runId}, which ${concern.unknown ? "may have written" : "wrote"} with this tool after they parted. Approve only if this should happen as well.`;
    case "rejected":
      return sentence(
        `An earlier call to this tool was rejected${concern.by ? ` by ${concern.by}` : ""}${concern.reason ? `: ${concern.reason}` : ""}`,
      );
    case "edited":
      return `${concern.by ?? "An approver"} changed the input that the model proposed.`;
    case "message":
      return `Run ${concern.runId} has a message that its model has not read: ${concern.text}`;
  }
}
