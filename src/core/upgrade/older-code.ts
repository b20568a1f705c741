// Only a person, or a policy at least as new as the one that asked, closes an open request.

import { own } from "../../util/json.ts";
import type { Steps } from "../machine/action.ts";
import { act } from "../machine/action.ts";
import { Block, type Session } from "../machine/session.ts";
import { type Call, openRequest, unmetRequest } from "../state/call.ts";
import { isOthersWrite } from "../state/concerns.ts";
import { takesSameInput } from "../state/revision.ts";
import type { ControlState } from "../state/run.ts";
import { askableCalls } from "../state/run.ts";
import type { Fate } from "./call-fates.ts";

/** The code that made the open requests, if today's is older and might not ask: by policy, `needsApproval` or `key`. */
export function* newerAsker({ run, program }: Session): Steps<ControlState["newer"]> {
  const asker = run.newer ?? { revision: run.revision.deployed ?? run.revision.digest, policy: run.revision.policy };
  const mayRelease = (call: Call): boolean => {
    const [request, tool] = [unmetRequest(call), program.tools.get(call.tool)];
    return (
      asker.policy !== program.revision.policy ||
      (request?.byTool === true && !tool?.contract.needsApproval) ||
      (request?.concerns?.some(isOthersWrite) === true && tool?.once !== "tenant")
    );
  };
  if (!askableCalls(run).some((call) => unmetRequest(call) && mayRelease(call))) return null;
  const order = yield* act({ do: "revisions" });
  const today = order.indexOf(program.revision.deployed ?? program.revision.digest);
  // A revision that the store has not seen yet is the newest.
  return today >= 0 && today < order.indexOf(asker.revision) ? asker : null;
}

/** Dropping a call would close its request, and the model could then propose it again to the older policy. */
export function expectRequestsKept({ run, program }: Session, fates: readonly Fate[]): void {
  const outdated = run.held.filter(
    ({ tool }) => !takesSameInput(own(run.revision.tools, tool), own(program.revision.tools, tool)),
  );
  const asked = [...fates.map(({ call }) => call), ...outdated].find(openRequest);
  // An interrupt is a person's word that the calls are to be dropped, and has already hidden their requests.
  if (!asked || run.interrupt) return;
  const message =
    `A newer policy asked a person about ${asked.tool}, and this older code would close that request. ` +
    "Nothing was changed. Approve or reject it, or run the newer code.";
  throw new Block({ code: "DOWNGRADE_REFUSED", message }, "code");
}
