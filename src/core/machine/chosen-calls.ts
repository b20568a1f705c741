// Turns whose calls no model proposes. From the journal on, they go the same way as a model's.

import type { ProposedCall } from "../../journal/entry.ts";
import { sentIfChanged } from "../../journal/entry.ts";
import { invariant, sentence } from "../../util/errors.ts";
import type { PolicyCall } from "../state/call.ts";
import { act, type Steps } from "./action.ts";
import { beginTurn } from "./pools.ts";
import { inputSchemaFailed } from "./program.ts";
import { Block, orBlock, type Session } from "./session.ts";
import type { Next } from "./wait.ts";

/** Opens a turn with the calls that `observe` gave at the time `now`. */
export function* chooseCalls(session: Session, chosen: readonly PolicyCall[], now: number): Next {
  const calls: ProposedCall[] = [];
  for (const call of chosen) calls.push(yield* parsed(call));
  return yield* beginTurn(session, { kind: "chosen", now, calls }, calls.length > 0 ? "authorize" : "reduce");
}

function* parsed({ tool, input: sent }: PolicyCall): Steps<ProposedCall> {
  const reading = orBlock(yield* act({ do: "parse", tool, input: sent }));
  if (reading.issue === undefined) return { tool, input: reading.value, ...sentIfChanged(sent, reading.value) };
  if (!reading.faulty)
    return { tool, input: sent, error: `Not run: its input does not fit the schema: ${sentence(reading.issue)}` };
  const { code, message } = inputSchemaFailed(tool, reading.issue);
  throw new Block({ code, message: `${message} Fix it, then resume.` }, "code");
}

/** After a change of model or base, repeats the calls to `evidence` tools, without asking the model. */
export function* recheckEvidence(session: Session): Next {
  const { run } = session;
  session.afford({ turns: run.turn ? 0 : 1 });
  const calls = run.evidence
    .slice(-run.limits.callsPerTurn)
    .map(({ tool, input, rawInput }) => ({ tool, input, ...sentIfChanged(rawInput, input) }));
  invariant(calls.length > 0, "a recheck has evidence to rerun");
  return yield* beginTurn(session, { kind: "recheck", now: session.now, calls }, "authorize");
}
