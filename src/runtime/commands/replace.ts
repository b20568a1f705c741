// A chat's edit: a fork that takes its original's place. Storing the fork is the one step that decides, and of rivals who
// want the same id, one wins. A crash before that leaves the original interrupted. After it, the fork's driver cancels it.

import { hasCode, KeelsonError } from "../../util/errors.ts";
import type { ReadDeps } from "../driver/reads.ts";
import { takeOver } from "../driver/take-over.ts";
import { ended } from "../errors.ts";
import { intact, loadLatest } from "../io/load-run.ts";
import type { Replacement } from "../queries/chat-state.ts";
import { getRun } from "../queries/run-view.ts";
import { checkedTask, forkAt } from "./fork.ts";
import { writable } from "./inbox.ts";
import { cancel, checkedMessage, interrupt, type SteeringDeps } from "./steering.ts";

export async function replace(deps: ReadDeps & SteeringDeps, of: string, wanted: Replacement): Promise<void> {
  const { id, by, content, ...at } = wanted;
  const { run } = writable(await loadLatest(deps.store, of));
  if (run.ending || run.cancel) throw ended(of);
  const edit =
    content !== undefined &&
    (at.message === 0
      ? { restart: await checkedTask(deps, run, id, content) }
      : { content: await checkedMessage(deps, run, content) });
  const { status, reason, usage, budget } = await getRun(deps.store, of);
  // The fork would only block, and each is a copy of the whole chat.
  if (reason?.code === "BUDGET_EXHAUSTED" || usage.turns >= budget.turns)
    throw new KeelsonError("CHAT_REWRITE_REFUSED", "This chat has reached its limit. Start a new one.");

  // It must begin nothing after its spending and its writes have been read.
  if (status !== "suspended") await interrupt(deps, of, { by });
  await forkAt(deps, of, { id, by, branch: { ...at, ...edit } });
  await takeOver(deps.store, intact(await loadLatest(deps.store, id)).run, by);
  // The cancel has been posted. This passes it on to the children, and ends a run that nobody holds.
  await cancel(deps, of, { by }).catch((thrown) => {
    if (!hasCode(thrown, "RUN_ENDED", "RUN_DELETED")) throw thrown;
  });
}
