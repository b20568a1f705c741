import { isDeepStrictEqual } from "node:util";
import { approvalsOf } from "../core/state/approvers.ts";
import type { Call } from "../core/state/call.ts";
import type { Concern } from "../journal/terms.ts";
import { internalsOf } from "../runtime/internals.ts";
import { entriesFurtherBack } from "../runtime/queries/entries.ts";
import { Timeline, type TimelineCall } from "../runtime/queries/timeline.ts";
import { inFieldOrder } from "../util/field-order.ts";
import { type Json, own } from "../util/json.ts";
import type { EarlierWrite, Pending } from "./api-types.ts";
import { LruCache } from "./lru-cache.ts";
import { shown } from "./preview.ts";
import { cacheKey, type Scope } from "./scope.ts";

type Repeat = Extract<Concern, { kind: "repeat" }>;

/** Finds the write that a request would repeat. It looks only in the request's own tenant, whoever is viewing. */
export class EarlierWrites {
  private readonly known = new LruCache<Promise<EarlierWrite | undefined>>(64, 20_000);

  /** Undefined if the request is no repeat, or the run that made the write is gone or cannot be read. */
  async of(scope: Scope, pending: Pending): Promise<EarlierWrite | undefined> {
    const repeat = pending.concerns?.find((concern) => concern.kind === "repeat");
    const [head] = repeat ? await internalsOf(scope.runtime).heads([repeat.runId]) : [];
    if (!repeat || !head) return undefined;
    const key = `${cacheKey(scope.tenant, pending.runId)} ${pending.id}`;
    try {
      return await this.known.use(key, () => find(scope, pending, repeat));
    } catch {
      // The request can be answered without it, and says that the details are missing.
      this.known.drop(key);
      return undefined;
    }
  }
}

async function find({ runtime }: Scope, pending: Pending, repeat: Repeat): Promise<EarlierWrite | undefined> {
  const key = `${pending.idempotencyKey.split("-")[0]}-${repeat.count - 1}`;
  for await (const { from, entries } of entriesFurtherBack(runtime, repeat.runId)) {
    const timeline = new Timeline(from);
    let found: TimelineCall | undefined;
    let exact: TimelineCall | undefined;
    for await (const entry of entries) {
      const { turn, call } = timeline.add(entry);
      const about = call?.tool === pending.tool && wasMade(call) && turn?.calls.find((each) => each.call === call);
      if (!about) continue;
      const { intent } = about.call.attempt;
      if (intent?.idempotencyKey === key || (repeat.count === 0 && intent?.now === repeat.at)) exact = about;
      // A deploy may have changed the tool's key since, and with it the write's identity.
      else if (!from && isDeepStrictEqual(about.call.input, pending.input)) found = about;
    }
    const about = exact ?? found;
    if (about && !about.turn.partial) return viewOf(about, timeline, pending.input);
  }
  return undefined;
}

function wasMade({ attempt }: Call): boolean {
  return attempt.kind === "badResult" || (attempt.kind === "done" && attempt.intent !== null && attempt.outcome.ok);
}

function viewOf({ call, outputPosition }: TimelineCall, { run }: Timeline, proposed: Json): EarlierWrite {
  const ordered = (value: Json): Json => inFieldOrder(value, own(run.revision.tools, call.tool)?.order);
  const { attempt } = call;
  const output = attempt.kind === "done" && attempt.outcome.ok ? attempt.outcome.output : null;
  return {
    input: ordered(call.input),
    sameInput: isDeepStrictEqual(call.input, proposed),
    approvers: approvalsOf(call).map(({ by }) => by),
    result: shown(ordered(output), `entries/${outputPosition}`, "output"),
  };
}
