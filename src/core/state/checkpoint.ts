import { digestOf } from "../../journal/canonical.ts";
import type { Revision } from "../../journal/terms.ts";
import type { Json } from "../../util/json.ts";
import { pastOf } from "./past.ts";
import { toolDigests } from "./revision.ts";
import { idempotencyKeyOf, openCalls, type RunState } from "./run.ts";

/** The fields that `decide` compares. The optional ones are compared when both sides have them. */
export type RevisionFields = {
  readonly model: string;
  readonly effort: string | null;
  readonly policyHash: string;
  readonly toolSchemaHash: string;
  readonly baseRevision: string | null;
  readonly program?: { readonly version: number; readonly stateHash: string };
  readonly provider?: string;
  readonly effortOptions?: Json;
  readonly policyVersion?: string | null;
  readonly instructionsHash?: string;
  /** The digest of each tool's contract. */
  readonly tools?: Readonly<Record<string, string>>;
};

export type PendingIntent = { readonly kind: string; readonly inputHash: string; readonly idempotencyKey: string };

/** A summary of a run's state for `runtime.checkpoint`. A recovery does not start from it. */
export type Checkpoint = Required<RevisionFields> & {
  readonly schema: number;
  readonly operation: string;
  readonly checkpoint: number;
  readonly parent: number | null;
  readonly digest: string;
  /** The idempotency keys of the writes that have happened. */
  readonly completedEffects: readonly string[];
  /** The first of `pendingIntents`. */
  readonly pendingIntent: PendingIntent | null;
  readonly pendingIntents: readonly PendingIntent[];
  /** `tool:ok@base` or `tool:error@base`, for each piece of evidence that still holds. */
  readonly evidence: readonly string[];
};

export function revisionFields(
  revision: Revision,
  base: string | null,
  instructions: string,
): Required<RevisionFields> {
  return {
    program: { version: revision.version, stateHash: `sha256:${digestOf(revision.stateShape)}` },
    provider: revision.provider,
    model: revision.model,
    effort: revision.effort,
    effortOptions: revision.effortOptions,
    policyVersion: revision.policy,
    policyHash: `sha256:${digestOf(revision.policy)}`,
    toolSchemaHash: `sha256:${revision.registry}`,
    tools: toolDigests(revision.tools),
    baseRevision: base,
    instructionsHash: instructions,
  };
}

export function checkpointOf(run: RunState): Checkpoint {
  const pendingIntents = (run.ending ? [] : openCalls(run)).map((call) => ({
    kind: call.tool,
    inputHash: `sha256:${digestOf(call.input)}`,
    idempotencyKey: idempotencyKeyOf(run, call),
  }));
  return {
    schema: run.format,
    operation: run.id,
    checkpoint: run.head.seq,
    parent: run.head.seq > 1 ? run.head.seq - 1 : null,
    digest: run.head.digest,
    ...revisionFields(run.revision, run.base, run.declaredInstructions),
    completedEffects: pastOf(run).flatMap(({ written, intent }) => (written && intent ? intent.idempotencyKey : [])),
    pendingIntent: pendingIntents[0] ?? null,
    pendingIntents,
    evidence: run.evidence
      .filter(({ stale }) => !stale)
      .map(({ tool, ok, base }) => `${tool}:${ok ? "ok" : "error"}${base === null ? "" : `@${base}`}`),
  };
}
