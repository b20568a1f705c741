// An approver's edit takes effect only once today's schema has parsed it and today's policy has not denied it.

import { isDeepStrictEqual } from "node:util";
import type { EntryOf } from "../../journal/entry.ts";
import { sentIfChanged } from "../../journal/entry.ts";
import { sentence } from "../../util/errors.ts";
import type { Json } from "../../util/json.ts";
import type { Call } from "../state/call.ts";
import { rejectionIn } from "../state/rejections.ts";
import type { Turn } from "../state/run.ts";
import { act, type Steps } from "./action.ts";
import { rulingOnTrial } from "./authorize.ts";
import { Block, orBlock, type Session } from "./session.ts";

const OUTDATED = " The terms changed before that could run. Propose it again if it is still right.";

/** Makes or refuses the call's waiting edit. */
export function* takeEdit(session: Session, turn: Turn, call: Call, edit: EntryOf<"edit">): Steps {
  session.record(
    call.edits?.outdated ? rejectionIn(edit, OUTDATED) : yield* judgeEdit(session, turn, call, edit.input),
  );
  // The calls after it were ruled on with the old input among their `earlier`.
  session.authorizedTurn = 0;
}

/** What would come of this edit. It records nothing but the fuel of the policy's run. */
export function* judgeEdit(
  session: Session,
  turn: Turn,
  call: Call,
  sent: Json,
): Steps<EntryOf<"edited" | "editRefused">> {
  const refuse = (reason: string): EntryOf<"editRefused"> => ({ kind: "editRefused", call: call.index, reason });
  if (session.run.newer) return refuse("The run is driven by older code than the policy that asked.");
  const reading = orBlock(yield* act({ do: "parse", tool: call.tool, input: sent }));
  if (reading.issue !== undefined) return refuse(sentence(`It does not fit the tool's input: ${reading.issue}`));
  const input = reading.value;
  if (isDeepStrictEqual(input, call.input)) return refuse("It changes nothing.");
  try {
    const objection = yield* rulingOnTrial(session, turn, { ...call, input, rawInput: sent, edits: null });
    if (objection !== undefined) return refuse(objection);
  } catch (thrown) {
    // Code that fails on a person's input must not block a run whose own call is sound.
    if (thrown instanceof Block && thrown.reason.code.startsWith("STAGE_")) return refuse(thrown.reason.message);
    throw thrown;
  }
  return { kind: "edited", call: call.index, input, ...sentIfChanged(sent, input) };
}
