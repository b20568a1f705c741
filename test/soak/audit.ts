// Holds what the store says against what the ledger says happened.
import { isDeepStrictEqual } from "node:util";
import type { JournalEntry, Run, Runtime } from "../../src/index.ts";
import { addressOf, idOf, tenantOf } from "../../src/util/address.ts";
import { Margins } from "./limits.ts";
import { isDenied, REFUND_CENTS, readTask, SHIPPING, TOKENS_A_CALL, viewOf } from "./shop.ts";

type Effect = {
  effect: string;
  run: string;
  parcel: string;
  step: number;
  tool: string;
  grant: string;
  policy: string;
};
type Line = Effect | { approved: string; policy: string };
type Journal = readonly JournalEntry[];

/** Steps that no policy refuses, and no person unless they have happened. So a run that completed has done each of them. */
const CERTAIN = ["charge", "email", "upsert"];

/** A step is known by its place in its task, so a repeat shows even in another run or under a new idempotency key. */
const deedOf = (tenant: string | null, parcel: string, step: number) => addressOf(tenant, `step ${step} of ${parcel}`);

/** `former` has the journals of a primary that was lost, by address. Only they show what the standby never got. */
export async function audit(
  runtime: Runtime,
  started: readonly string[],
  ledger: readonly Line[],
  former: ReadonlyMap<string, Journal> = new Map(),
) {
  const violations: string[] = [];
  const tally = new Map<string, number>();
  const count = (what: string, times = 1) => tally.set(what, (tally.get(what) ?? 0) + times);
  const margins = new Margins();
  const all = ledger.filter((line) => "effect" in line);
  const effects = Map.groupBy(all, ({ run }) => run);
  const deeds = Map.groupBy(all, ({ run, parcel, step }) => deedOf(tenantOf(run), parcel, step));
  const approvals = new Set(ledger.flatMap((line) => ("approved" in line ? `${line.approved} ${line.policy}` : [])));
  const report = (address: string, ...found: Iterable<string>[]) => {
    for (const violation of found.flatMap((each) => [...each])) violations.push(`${violation} (${address})`);
  };

  /** Holds a run's effects to its Intents, those that the failover lost included. */
  function checkGrants(address: string, journal: Journal) {
    const [own, lost] = [effects.get(address) ?? [], after(journal, former.get(address))];
    report(address, ungranted(own, [...journal, ...lost], approvals));
    for (const { kind, tool, grant } of lost) {
      if (kind === "request") margins.of(tenantOf(address)).tokens.lost += TOKENS_A_CALL;
      if (kind !== "intent") continue;
      if (tool === "refund") margins.of(tenantOf(address)).refunds.lost += REFUND_CENTS;
      margins.lostGrants.add(grant);
      count("failover: effects whose Intent was lost", own.filter((effect) => effect.grant === grant).length);
    }
  }

  violations.push(...repeats(deeds));
  const { problems } = await runtime.verify();
  for (const { id, reason } of problems) violations.push(`damaged journal: ${id}: ${reason.message}`);
  const unseen = new Set([...started, ...effects.keys(), ...former.keys()]);

  for await (const run of allRuns(runtime)) {
    const address = addressOf(run.tenant, run.id);
    unseen.delete(address);
    if (problems.some(({ id, tenant }) => addressOf(tenant, id) === address)) continue;
    const view = viewOf(runtime, run.tenant);
    const journal = await view.journal(run.id);
    const { refunds, tokens } = margins.of(run.tenant);
    if (hasRefundInDoubt(journal)) refunds.doubted += REFUND_CENTS;
    tokens.doubted += unansweredTokens(journal);
    checkGrants(address, journal);
    const children = await childrenOf(view, run, journal);
    report(address, omissions(run, deeds), children.violations, (await isLeftAsleep(view, run)) ? [] : silence(run));

    count(`runs ${run.status}${run.reason ? ` (${run.reason.code})` : ""}`);
    count("children that never started", children.unstarted);
    for (const entry of journal) {
      if (entry.source) count(`calls ${entry.kind === "absent" ? "found absent" : "settled"}: ${entry.source}`);
      if (entry.throttled) count("calls put off by a throttle");
      if (entry.kind === "blocked") count(`blocks ${entry.reason.code}`);
      if (entry.kind === "decision") count(`decisions ${entry.decision}`);
      for (const { kind } of entry.concerns ?? []) count(`requests that the runtime made: ${kind}`);
    }
  }
  for (const address of unseen) {
    // A task that the failover lost is delivered again. Its children may get other ids, and `omissions` looks for their work.
    if (former.get(address)?.[0].parent) checkGrants(address, []);
    else violations.push(`lost run: ${address}`);
  }
  return { violations, tally, margins };
}

/** The journals of the runs that were live or changed at this time or later. */
export async function journalsSince(runtime: Runtime, since: number) {
  const journals = new Map<string, Journal>();
  for await (const { tenant, id, updatedAt } of allRuns(runtime, {}, "summaries")) {
    if (updatedAt >= since) journals.set(addressOf(tenant, id), await viewOf(runtime, tenant).journal(id));
  }
  return journals;
}

/** The entries of `former` from where it parts with `journal`. */
function after(journal: Journal, former: Journal = []) {
  const parting = former.findIndex((entry, at) => !isDeepStrictEqual(entry, journal[at]));
  return parting < 0 ? [] : former.slice(parting);
}

/** A turn has one call, so only the last Intent can be unsettled. A run that is set aside shows no request for it. */
function hasRefundInDoubt(journal: Journal) {
  const last = journal.findLast(({ kind }) => ["intent", "observed", "absent", "unsent"].includes(kind));
  return last?.kind === "intent" && last.tool === "refund";
}

/** The worst case of each model call under a quota that has no stored answer. */
function unansweredTokens(journal: Journal) {
  const calls = journal.filter(({ kind }) => kind === "request" || kind === "proposal");
  const lost = calls.filter(({ quotas }, at) => quotas && calls[at + 1]?.kind !== "proposal");
  return lost.reduce((sum, { tokens }) => sum + tokens, 0);
}

export async function* allRuns(runtime: Runtime, query = {}, method: "list" | "summaries" = "list") {
  let cursor: string | undefined;
  do {
    const page = await runtime[method]({ ...query, cursor, limit: 200 });
    yield* page.runs as Run[];
    cursor = page.cursor;
  } while (cursor);
}

function* repeats(deeds: ReadonlyMap<string, readonly Effect[]>) {
  for (const [deed, same] of deeds) {
    const writes = same[0].tool === "upsert" ? new Set(same.map(({ effect }) => effect)).size : same.length;
    if (writes > 1) yield `repeated write: ${same[0].tool} at ${deed}, ${writes} times`;
  }
}

function* ungranted(effects: readonly Effect[], entries: Journal, approvals: ReadonlySet<string>) {
  const unused = entries.filter(({ kind }) => kind === "intent");
  for (const { effect, step, tool, grant, policy } of effects) {
    const at = unused.findIndex((intent) => intent.grant === grant);
    const [intent] = at < 0 ? [] : unused.splice(at, 1);
    const what = `${tool} at step ${step}`;
    if (intent?.tool !== tool || intent.input.step !== step || intent.idempotencyKey !== effect)
      yield `write without a grant: ${what} has no Intent of its own`;
    if (isDenied(tool, policy)) yield `write without a grant: policy ${policy} denies ${what}`;
    if (tool === "refund" && !approvals.has(`${effect} ${policy}`))
      yield `write without a grant: nobody approved ${what} under policy ${policy}`;
  }
}

function* omissions({ status, tenant, task }: Run, deeds: ReadonlyMap<string, unknown>) {
  if (status !== "completed") return;
  const { steps, parcel } = readTask(task);
  const certain = steps.flatMap((tool, step) => {
    if (tool === "ship") return SHIPPING.map((_, at) => deedOf(tenant, `${parcel}/${step}`, at));
    return CERTAIN.includes(tool) ? deedOf(tenant, parcel, step) : [];
  });
  for (const deed of certain) if (!deeds.has(deed)) yield `missing write: the run completed without ${idOf(deed)}`;
}

/**
 * Each Intent for a child must have that child. One that a dead worker never started is made already cancelled, and no list
 * shows it. The next Intent must then be for another child with the same task. Only a blocked parent may be midway in this.
 */
async function childrenOf(runtime: Runtime, parent: Run, journal: Journal) {
  const found = { violations: [] as string[], unstarted: 0 };
  const intents = journal.filter(({ kind }) => kind === "intent");
  for (const [at, { child, input }] of intents.entries()) {
    const next = intents[at + 1];
    if (!child || (!next && parent.status === "blocked")) continue;
    const run = await runtime.get(child.id).catch(() => undefined);
    if (run?.parent !== parent.id) found.violations.push(`missing child: ${child.id} is not in the store`);
    if (run?.status !== "cancelled" || run.checkpoint.seq !== 1) continue;
    found.unstarted++;
    if (!next?.child || !isDeepStrictEqual(next.input, input))
      found.violations.push(`missing child: ${child.id} never started, and no other took its place`);
  }
  return found;
}

/** A child is made asleep, and its parent can be blocked before it wakes it. */
export async function isLeftAsleep(runtime: Runtime, { status, parent, checkpoint }: Run) {
  return status === "ready" && checkpoint.seq === 1 && !!parent && (await runtime.get(parent)).status === "blocked";
}

/** A child that holds its parent up is audited in its turn. */
function* silence({ status, pending, reason, stuckChild }: Run) {
  const explained = status === "blocked" ? reason && reason.code !== "INTERNAL" : pending.length > 0 || stuckChild;
  if (status !== "completed" && !explained)
    yield `stuck run: it is ${status}. ${reason?.message ?? "It gives no reason."}`;
}
