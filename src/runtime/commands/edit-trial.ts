// Tries an approver's edit before it is stored, so that a wrong one is refused while its author can still mend it.

import { judgeEdit } from "../../core/machine/edits.ts";
import { Block, Session } from "../../core/machine/session.ts";
import { askedAbout } from "../../core/state/fold-answers.ts";
import { askableCalls } from "../../core/state/run.ts";
import type { Read } from "../../core/upgrade/dry-run.ts";
import type { Json } from "../../util/json.ts";
import { type ReadDeps, Reads } from "../driver/reads.ts";
import { loadLatest } from "../io/load-run.ts";

/** Why the run would refuse the edit. Nothing, too, where this process cannot tell: the run's holder has the last word. */
export async function objectionTo(
  deps: ReadDeps,
  id: string,
  pending: string,
  input: Json,
): Promise<string | undefined> {
  // The trial spends fuel that is never stored, so it gets a copy of its own.
  const stored = await loadLatest(deps.store, id, "prompt");
  if (!stored.run) return undefined;
  const { run, now } = stored;
  const agent = deps.agents.get(run.started.agent);
  const call = askedAbout(askableCalls(run), pending);
  if (!call || agent?.revision.digest !== run.revision.digest) return undefined;
  const reads = new Reads(deps, stored, agent);
  if (!run.turn?.calls.includes(call)) {
    // A held call is put to the policy when it is proposed again.
    const parsed = await reads.hooks?.parse(call.tool, input);
    return parsed?.ok && parsed.value.issue ? `It does not fit the tool's input: ${parsed.value.issue}` : undefined;
  }
  const options = { program: agent, explicit: true, wake: false, recoveries: 0, marked: false, hasBase: false };
  const session = new Session(run, { ...options, secret: await deps.store.ready() }, now);
  // An edit keeps its tool, so `observe` need not be asked which tools are active.
  session.observed = { turn: run.turn.number, observation: { instructions: "", activeTools: null } };
  const steps = judgeEdit(session, run.turn, call, input);
  try {
    for (let result: unknown; ; ) {
      const step = steps.next(result);
      if (step.done) return step.value.kind === "editRefused" ? step.value.reason : undefined;
      if (step.value.do === "commit") session.acknowledge([], undefined);
      result = step.value.do === "commit" || (await reads.perform(step.value as Read));
    }
  } catch (thrown) {
    if (thrown instanceof Block) return undefined;
    throw thrown;
  }
}
