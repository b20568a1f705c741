// Holds what the store says against what the ledger says happened.
import type { JournalEntry, Run, Runtime } from "../../src/index.ts";
import { addressOf } from "../../src/util/address.ts";
import type { Doubts } from "./limits.ts";
import { isDenied, REFUND_CENTS, viewOf } from "./shop.ts";

type Effect = { effect: string; run: string; step: number; tool: string; grant: string; policy: string };
type Line = Effect | { approved: string; policy: string };

/** Steps that no policy or person refuses, so a run that completed has done each of them. */
const CERTAIN = ["charge", "email", "upsert"];

export async function audit(runtime: Runtime, started: readonly string[], ledger: readonly Line[]) {
  const violations: string[] = [];
  const tally = new Map<string, number>();
  const count = (what: string) => tally.set(what, (tally.get(what) ?? 0) + 1);
  const doubts: Doubts = new Map();
  const effects = Map.groupBy(
    ledger.filter((line) => "effect" in line),
    ({ run }) => run,
  );
  const approvals = new Set(ledger.flatMap((line) => ("approved" in line ? `${line.approved} ${line.policy}` : [])));

  const { problems } = await runtime.verify();
  for (const { id, reason } of problems) violations.push(`damaged journal: ${id}: ${reason.message}`);
  const unseen = new Set([...started, ...effects.keys()]);

  for await (const run of allRuns(runtime)) {
    const address = addressOf(run.tenant, run.id);
    unseen.delete(address);
    if (problems.some(({ id, tenant }) => addressOf(tenant, id) === address)) continue;
    const journal = await viewOf(runtime, run.tenant).journal(run.id);
    const own = effects.get(address) ?? [];
    const { refunds = 0, tokens = 0 } = doubts.get(run.tenant) ?? {};
    const unsure = run.pending.filter(({ kind, tool }) => kind !== "approval" && tool === "refund").length;
    doubts.set(run.tenant, { refunds: refunds + unsure * REFUND_CENTS, tokens: tokens + unansweredTokens(journal) });
    const found = [...repeats(own), ...ungranted(own, journal, approvals), ...omissions(run, own), ...silence(run)];
    violations.push(...found.map((violation) => `${violation} (${address})`));

    count(`runs ${run.status}${run.reason ? ` (${run.reason.code})` : ""}`);
    for (const entry of journal) {
      if (entry.source) count(`calls ${entry.kind === "absent" ? "found absent" : "settled"}: ${entry.source}`);
      if (entry.throttled) count("calls put off by a throttle");
      if (entry.kind === "blocked") count(`blocks ${entry.reason.code}`);
      if (entry.kind === "decision") count(`decisions ${entry.decision}`);
    }
  }
  for (const id of unseen) violations.push(`lost run: ${id}`);
  return { violations, tally, doubts };
}

/** The worst case of each model call that has no stored answer. */
function unansweredTokens(journal: readonly JournalEntry[]) {
  const calls = journal.filter(({ kind }) => kind === "request" || kind === "proposal");
  const lost = calls.filter(({ kind }, at) => kind === "request" && calls[at + 1]?.kind !== "proposal");
  return lost.reduce((sum, { tokens }) => sum + tokens, 0);
}

export async function* allRuns(runtime: Runtime, query = {}) {
  let cursor: string | undefined;
  do {
    const page = await runtime.list({ ...query, cursor, limit: 200 });
    yield* page.runs;
    cursor = page.cursor;
  } while (cursor);
}

/** A step is known by its place in the task, so a repeat shows even under a new idempotency key. */
function* repeats(effects: readonly Effect[]) {
  for (const [step, same] of Map.groupBy(effects, (effect) => effect.step)) {
    const writes = same[0].tool === "upsert" ? new Set(same.map(({ effect }) => effect)).size : same.length;
    if (writes > 1) yield `repeated write: ${same[0].tool} at step ${step}, ${writes} times`;
  }
}

function* ungranted(effects: readonly Effect[], journal: readonly JournalEntry[], approvals: ReadonlySet<string>) {
  const unused = new Map(journal.flatMap((entry) => (entry.kind === "intent" ? [[entry.grant, entry]] : [])));
  for (const { effect, step, tool, grant, policy } of effects) {
    const intent = unused.get(grant);
    unused.delete(grant);
    const what = `${tool} at step ${step}`;
    if (intent?.tool !== tool || intent.input.step !== step || intent.idempotencyKey !== effect)
      yield `write without a grant: ${what} has no Intent of its own`;
    if (isDenied(tool, policy)) yield `write without a grant: policy ${policy} denies ${what}`;
    if (tool === "refund" && !approvals.has(`${effect} ${policy}`))
      yield `write without a grant: nobody approved ${what} under policy ${policy}`;
  }
}

function* omissions(run: Run, effects: readonly Effect[]) {
  if (run.status !== "completed") return;
  for (const [step, tool] of run.task.split(" for ")[0].split(" ").entries()) {
    if (CERTAIN.includes(tool) && !effects.some((effect) => effect.step === step))
      yield `missing write: the run completed without ${tool} at step ${step}`;
  }
}

function* silence({ status, pending, reason, parent, checkpoint }: Run) {
  // A child that its parent's dead worker never started is made already cancelled, and the parent starts another.
  if (status === "cancelled" && parent !== undefined && checkpoint.seq === 1) return;
  const explained = status === "blocked" ? reason && reason.code !== "INTERNAL" : pending.length > 0;
  if (status !== "completed" && !explained)
    yield `stuck run: it is ${status}. ${reason?.message ?? "It gives no reason."}`;
}
