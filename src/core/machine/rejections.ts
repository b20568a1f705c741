// A person's "no" counts for the run's whole family, and not only for the call that it was said to.

import { canonical, shortDigest } from "../../journal/canonical.ts";
import type { EntryOf } from "../../journal/entry.ts";
import type { Concern, Quorum } from "../../journal/terms.ts";
import { clip } from "../../util/errors.ts";
import { type Call, isRejected, requestsOf } from "../state/call.ts";
import { areKin } from "../state/claim.ts";
import { rejectionsOf } from "../state/rejections.ts";
import type { Rejection, RunState } from "../state/run.ts";

export function rejectedBy({ by, reason }: EntryOf<"answered">): string {
  return `Rejected${by === null ? "" : ` by ${by}`}${reason ? `: ${reason}` : "."}`;
}

/** A rejection of this very call, unless a message has come since, which may have changed the case. */
export function standingRejection(run: RunState, relatives: readonly RunState[], call: Call): Rejection | undefined {
  const family = [run, ...relatives];
  const stands = (owner: RunState, { tool, inputDigest, answer, messages }: Rejection): boolean =>
    areKin(run, owner) &&
    tool === call.tool &&
    inputDigest === shortDigest(canonical(call.input)) &&
    owner.messages.count === messages &&
    family.every((other) => other === owner || (other.messages.latest.at(-1)?.madeAt ?? 0) <= (answer.madeAt ?? 0));
  return family.flatMap((owner) => rejectionsOf(owner).filter((each) => stands(owner, each)))[0];
}

/** The family's rejections of other calls to this tool. An edit of this call is not held against the input that it gave. */
function rejectionsBeside(run: RunState, relatives: readonly RunState[], call: Call): Rejection[] {
  // Nor is a "no" to one independent child held against those that were proposed with it.
  const together = call.independent ? (run.turn?.calls.filter(isRejected) ?? []) : [];
  const requests = [call, ...together].flatMap(requestsOf);
  const isOwn = ({ answer }: Rejection): boolean => requests.some(({ pending }) => pending === answer.pending);
  return [run, ...relatives.filter((other) => areKin(run, other))].flatMap((owner) =>
    rejectionsOf(owner)
      .filter((each) => each.tool === call.tool && !isOwn(each))
      .reverse(),
  );
}

/** Only the kind of people who said no can say yes to another try. */
export function needsAfterRejections(run: RunState, relatives: readonly RunState[], call: Call): Quorum[] {
  return rejectionsBeside(run, relatives, call).flatMap(({ needs = [] }) => needs);
}

/** Once a call to a tool has been rejected, the model must not get round that with other input. */
export function rejectionConcern(run: RunState, relatives: readonly RunState[], call: Call): Concern | undefined {
  const rejections = rejectionsBeside(run, relatives, call);
  // An operator's "no" comes first, since whoever chats with the run must not be the one to overrule it.
  const rejection = rejections.find(({ forOperators }) => forOperators) ?? rejections[0];
  if (!rejection) return undefined;
  const { answer, forOperators } = rejection;
  return {
    kind: "rejected",
    by: answer.by,
    ...(answer.reason && { reason: clip(answer.reason, 500) }),
    ...(forOperators && { forOperators }),
  };
}
