// What people say to a run unasked: a message, more budget, another try, an interrupt or a cancel.

import { randomUUID } from "node:crypto";
import { checkedBudget, checkedLimits } from "../../agent/figures.ts";
import { charged } from "../../core/state/budget.ts";
import { boundsOf } from "../../core/state/limits.ts";
import type { ControlState } from "../../core/state/run.ts";
import { hasEnded, LIVE } from "../../core/state/status.ts";
import { digestOf } from "../../journal/canonical.ts";
import type { Item } from "../../journal/inbox.ts";
import { messageKey } from "../../journal/inbox.ts";
import { type Budget, type Limits, USAGE_KEYS } from "../../journal/terms.ts";
import { KeelsonError, sentence } from "../../util/errors.ts";
import { type Json, toJson } from "../../util/json.ts";
import { mapAtMost } from "../../util/map-at-most.ts";
import { checkOptions, type Validator } from "../../util/validator.ts";
import type { Agents } from "../agents.ts";
import { CHILDREN_AT_ONCE, PARENT_CANCELLED, PARENT_INTERRUPTED } from "../driver/children.ts";
import type { DriveRun } from "../driver/drive-run.ts";
import { WITHOUT_CODE } from "../driver/drive-run.ts";
import { ended, moved } from "../errors.ts";
import { listRows } from "../io/load-row.ts";
import { loadLatest, tryLoadLatest } from "../io/load-run.ts";
import { getRun, type Run, viewOf, withChildren } from "../queries/run-view.ts";
import { type By, signatureOf } from "./answers.ts";
import type { InboxDeps } from "./inbox.ts";
import { post, wasPosted, writable } from "./inbox.ts";
import { tellDescendants } from "./tell-family.ts";

type Deps = InboxDeps & { readonly agents: Agents; readonly driveRun: DriveRun };

export type { Deps as SteeringDeps };

type Totals = { readonly budget?: Partial<Budget>; readonly limits?: Partial<Limits> };

/** `from` has the figures that the caller saw. If one of them has changed, nothing is set. */
export type Extension = By & Totals & { readonly from?: Totals };

export async function send(
  deps: Deps,
  id: string,
  message: unknown,
  options: By & { readonly id?: string },
): Promise<Run> {
  const validator = checkOptions("send", options, ["id", "by"]);
  const messageId = options.id === undefined ? undefined : validator.at("id").name(options.id);
  const { by } = signatureOf({ by: options.by }, validator);
  // Some ids that release 0.1.0 knew are on record only after this.
  if (messageId !== undefined) await deps.store.ready();
  const stored = writable(await loadLatest(deps.store, id));
  const { run } = stored;
  if (messageId !== undefined && (await deps.store.wasPosted(id, messageKey(messageId)))) {
    // The first try may have been cut short before this.
    await tellDescendants(deps, run, messageKey(messageId));
    return withChildren(deps.store, viewOf(stored));
  }
  if (run.ending || run.cancel) throw ended(id);

  const item = {
    kind: "message",
    message: await checkedMessage(deps, run, message),
    ...(messageId !== undefined && { id: messageId }),
    ...(by !== null && { by }),
    ...(!deps.agents.has(run.started.agent) && { unchecked: true }),
    madeAt: stored.now,
  } as const;
  const key = messageId === undefined ? `unnamed:${randomUUID()}` : messageKey(messageId);
  const posted = await post(deps, stored, key, item);
  // A child must not write while an ancestor has an unread message.
  await tellDescendants(deps, run, key);
  return posted ? withChildren(deps.store, posted) : getRun(deps.store, id);
}

export async function checkedMessage(deps: Deps, run: ControlState, message: unknown): Promise<Json> {
  const refuse = (problem: string): KeelsonError =>
    new KeelsonError("INVALID_MESSAGE", `The message was not sent: ${sentence(problem)} Send one that fits.`);
  if (message === undefined) throw refuse("there is none");
  const measured = toJson(message, boundsOf(run.limits, "messageBytes"));
  if (!measured.ok) throw refuse(measured.problem);
  const agent = deps.agents.get(run.started.agent);
  const parsed = await agent?.parseMessage?.(measured.value);
  if (parsed?.issue !== undefined) throw refuse(`it does not fit messageSchema: ${parsed.issue}`);
  return measured.value;
}

export async function interrupt(deps: Deps, id: string, options: By): Promise<Run> {
  const validator = checkOptions("interrupt", options, ["by"]);
  const { by } = signatureOf(options, validator);
  const stored = writable(await loadLatest(deps.store, id));
  if (stored.run.ending || stored.run.cancel) throw ended(id);
  await post(deps, stored, `interrupt:${randomUUID()}`, { kind: "interrupt", by, madeAt: stored.now });
  await cancelChildren(deps, id, PARENT_INTERRUPTED);
  return getRun(deps.store, id);
}

export async function retry(deps: Deps, id: string, options: By): Promise<Run> {
  const validator = checkOptions("retry", options, ["by"]);
  const { by } = signatureOf(options, validator);
  const stored = writable(await loadLatest(deps.store, id));
  const { ending, cancel, blocked } = stored.run;
  if (ending || cancel) throw ended(id);
  if (!blocked || stored.row.quarantine)
    throw new KeelsonError(
      "NOT_BLOCKED",
      `Run ${id} has no block that a worker can try again. Look at it as it is now.`,
    );
  if (blocked.reason.code === "RECOVERY_LOOP") {
    // Only an explicit claim zeroes the count of crashes, on which a worker would block it again.
    const claim = await deps.store.claim(id, true);
    if (claim.kind === "claimed") await deps.driveRun(deps.leases.hold(claim.row), WITHOUT_CODE);
  }
  await post(deps, stored, `retry:${randomUUID()}`, { kind: "retry", blockedAt: blocked.now, by, madeAt: stored.now });
  return getRun(deps.store, id);
}

export async function extend(deps: Deps, id: string, extension: Extension): Promise<Run> {
  const validator = checkOptions("extend", extension, ["budget", "limits", "from", "by"]);
  const { budget, limits } = checkedTotals(extension, validator);
  validator.expect(Object.keys({ ...budget, ...limits }).length > 0, "be given a budget or limits to set");
  if (extension.from !== undefined) validator.at("from").object(extension.from, ["budget", "limits"]);
  const from = extension.from && checkedTotals(extension.from, validator.at("from"));
  const { by } = signatureOf(extension, validator);
  const lost = new Map<string, number>();
  for (;;) {
    const stored = writable(await loadLatest(deps.store, id));
    const { run } = stored;
    if (run.ending) throw ended(id);
    if (from) expectTotals(run, from);
    const used = charged(run);
    for (const key of USAGE_KEYS) {
      const floor = `be at least the ${used[key]} already used: it is the new total, not an amount to add`;
      validator.at(`budget.${key}`).expect((budget[key] ?? Infinity) >= used[key], floor);
    }
    // Those who saw the same figures race for one key. The loser looks again, and the figures may also have come back.
    const seen = digestOf([run.budget, run.limits]);
    const tries = lost.get(seen) ?? 0;
    lost.set(seen, tries + 1);
    const key = from ? `extend:${seen}:${tries}` : `extend:${randomUUID()}`;
    const posted = await post(deps, stored, key, { kind: "extended", budget, limits, by, madeAt: stored.now });
    if (!posted) continue;
    // Independent children draw on this budget, and may be blocked on it.
    if (Object.values(run.revision.tools).some(({ independent }) => independent)) await tellDescendants(deps, run, key);
    return withChildren(deps.store, posted);
  }
}

function checkedTotals({ budget, limits }: Totals, validator: Validator): Required<Totals> {
  return {
    budget: checkedBudget(budget, validator.at("budget")),
    limits: checkedLimits(limits, validator.at("limits")),
  };
}

function expectTotals(run: ControlState, from: Totals): void {
  for (const group of ["budget", "limits"] as const) {
    const now: Readonly<Record<string, number>> = run[group];
    for (const [key, seen] of Object.entries(from[group] ?? {})) {
      if (now[key] === seen) continue;
      const message = `Nothing was set: ${group}.${key} is ${now[key]} now, and no longer ${seen}. Look at it, and decide again.`;
      throw new KeelsonError("BUDGET_CHANGED", message);
    }
  }
}

export async function cancel(deps: Deps, id: string, options: By & { readonly reason?: string }): Promise<Run> {
  const validator = checkOptions("cancel", options, ["by", "reason"]);
  const signature = signatureOf(options, validator);
  const stored = await loadLatest(deps.store, id);
  if (stored.row.sealed) throw moved();
  if (stored.run?.ending?.status === "cancelled") return viewOf(stored);
  const item: Item = { kind: "cancel", ...signature, madeAt: stored.now };
  if (stored.run?.ending) throw ended(id);
  // A second cancel goes on too, and finishes one that was cut short.
  wasPosted(id, await deps.store.post(id, "cancel", item, stored.run !== undefined));
  await followThrough(deps, id);
  return getRun(deps.store, id);
}

/** Passes a posted cancel on to the children, then ends each run that nobody holds. That takes no agent's code. */
async function followThrough(deps: Deps, id: string): Promise<void> {
  const { store } = deps;
  await deps.leases.look(deps.store.addressOf(id));
  await cancelChildren(deps, id, PARENT_CANCELLED);
  const stored = await tryLoadLatest(store, id);
  if (!stored || stored.run?.ending || hasEnded(stored.row.status)) return;
  const claim = await store.claim(id, false);
  // Only the agent's code can check a deferred call's result. Without it, a worker ends the run.
  const unchecked = stored.run && stored.items.some(({ kind }) => kind === "completion");
  const agent = unchecked ? deps.agents.get(stored.row.agent) : undefined;
  if (claim.kind === "claimed") await deps.driveRun(deps.leases.hold(claim.row), { ...WITHOUT_CODE, agent });
}

async function cancelChildren(deps: Deps, id: string, cancel: Item): Promise<void> {
  const { store } = deps;
  // Children are listed after the post, because one that is created later is never woken.
  const children: string[] = [];
  for await (const { id: child, quarantine } of listRows(store, { parent: id, status: LIVE })) {
    await store.post(child, "cancel", cancel, quarantine === null);
    children.push(child);
  }
  await mapAtMost(CHILDREN_AT_ONCE, children, (child) => followThrough(deps, child));
}
