import { isDeepStrictEqual } from "node:util";
import type { CompiledAgent } from "../../agent/compile.ts";
import { runStage } from "../../agent/stages.ts";
import { budgetFor } from "../../core/state/budget.ts";
import { boundsOf } from "../../core/state/limits.ts";
import type { EntryOf } from "../../journal/entry.ts";
import { filesIn, isFile } from "../../journal/file.ts";
import { KeelsonError } from "../../util/errors.ts";
import type { Json } from "../../util/json.ts";
import { toJson } from "../../util/json.ts";
import { NewJournal } from "../io/new-journal.ts";
import type { StoreClient } from "../io/store-client.ts";
import type { StageRunner } from "./stage-runner.ts";

type Deps = { readonly store: StoreClient; readonly stages: StageRunner };

/** What its starter says of a new run. The rest of its first entry comes from its agent. */
export type RunStart = Pick<
  EntryOf<"started">,
  "id" | "task" | "sent" | "labels" | "callerBudget" | "priority" | "parent" | "schedule"
>;

export async function firstCommitOf(deps: Deps, agent: CompiledAgent, start: RunStart): Promise<NewJournal> {
  const { task, callerBudget } = start;
  const prompt = agent.config.prompt && (await promptOf(deps.stages, agent, task));
  const now = deps.store.time.earliest();
  const started: EntryOf<"started"> = {
    kind: "started",
    ...start,
    ...(deps.store.tenant !== null && { tenant: deps.store.tenant }),
    agent: agent.name,
    budget: budgetFor(agent.budget, callerBudget, agent.defaultBudget),
    limits: agent.limits,
    revision: agent.revision,
    instructions: agent.instructions,
    now,
    ...(prompt && { prompt }),
    ...(agent.has.prices && { priced: true }),
  };
  return new NewJournal(started);
}

/** A file of the task is recorded by its number, so that it is stored once. */
async function promptOf(stages: StageRunner, { config, limits }: CompiledAgent, task: Json): Promise<Json[]> {
  const jobs = [(): unknown => runStage("prompt", config.prompt as never, { task })];
  const { values, failure } = await stages.run({ do: "stage", stage: "prompt", jobs }, limits.stageMs);
  if (failure) throw new KeelsonError(failure.code, `${failure.message} Nothing was started.`);
  const measured = toJson(values.flat(), boundsOf(limits, "taskBytes"));
  const pieces = measured.ok ? (measured.value as Json[]) : undefined;
  if (!pieces?.every((piece) => typeof piece === "string" || isFile(piece))) {
    const problem = measured.ok ? "it must give a string, or a list of strings and files" : measured.problem;
    throw new KeelsonError("STAGE_INVALID", `What prompt gave cannot be used: ${problem}. Nothing was started.`);
  }
  const files = filesIn(task);
  return pieces.map((piece) => {
    const at = files.findIndex((found) => isDeepStrictEqual(found, piece));
    return at < 0 ? piece : at;
  });
}
