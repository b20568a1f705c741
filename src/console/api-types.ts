// What the API sends and the page reads. Types only.

import type { Pending } from "../core/state/pending.ts";
import type { Budget, Limits } from "../journal/terms.ts";
import type { Health } from "../runtime/api.ts";
import type { CallStatus, Label, Tone } from "../runtime/queries/call-status.ts";
import type { Told } from "../runtime/queries/latest.ts";
import type { QuotaUse } from "../runtime/queries/quotas.ts";
import type { Remedy } from "../runtime/queries/remedy.ts";
import type { Run, RunSummary } from "../runtime/queries/run-view.ts";
import type { Answer, SentAttempt } from "../runtime/queries/timeline.ts";
import type { Warning } from "../runtime/queries/warnings.ts";
import type { Reason } from "../util/errors.ts";
import type { Json } from "../util/json.ts";

export type { Status } from "../core/state/status.ts";
export type { Verification } from "../runtime/io/export-file.ts";
export type { Page } from "../runtime/queries/listing.ts";
export type { Found } from "../runtime/queries/search.ts";
export type { Ability, KnownViewer } from "../util/viewer.ts";
export type { Answer, Budget, Json, Label, Limits, Pending, QuotaUse, Reason, Remedy, RunSummary, Tone };

/** A value, or the start of a large one. The whole is at `path` in what `source` gives, under the run's address. */
export type Shown =
  | { readonly value: Json }
  | {
      readonly preview: string;
      readonly chars: number;
      readonly source: string;
      readonly path: readonly (string | number)[];
    };

/** Each side is JSON text, and is absent where the field did not exist. */
export type FieldDiff = { readonly path: string; readonly from?: string; readonly to?: string };
export type Diff = { readonly fields: readonly FieldDiff[]; readonly omitted: number };

/** Something that happened, in words. */
export type Note = {
  readonly kind: "note";
  readonly position: number;
  readonly at: number;
  readonly tone: Tone;
  readonly title: string;
  readonly text?: string;
  readonly shown?: Shown;
  readonly diff?: Diff;
  /** Its `diff` is of the state. */
  readonly ofState?: boolean;
  readonly pendingId?: string;
  /** Which call it is about, in a turn that has several. */
  readonly about?: { readonly index: number; readonly input: string };
  /** It is stored, and no worker has taken it in yet. */
  readonly unread?: true;
};

export type CallBrief = { readonly tool: string; readonly status: CallStatus; readonly label: Label };

export type CallDetail = CallBrief & {
  readonly input: Shown;
  readonly output?: Shown;
  readonly error?: string;
  readonly key?: string;
  readonly childRunId?: string;
  readonly attempts: readonly SentAttempt[];
  /** Who approved or rejected it, and when they did. */
  readonly answers: readonly (Pick<Answer, "approved" | "by"> & { readonly at?: number })[];
  /** Its result is to come later, from outside. */
  readonly deferred?: true;
  readonly endedAt?: number;
  /** The runtime made the call, to see whether the evidence for a write still holds. */
  readonly recheck?: true;
};

export type Turn = {
  readonly kind: "turn";
  readonly position: number;
  readonly number: number;
  readonly at: number;
  readonly lastAt: number;
  readonly reply?: { readonly at: number; readonly model: string; readonly text: Shown };
  readonly tokens: number;
  readonly usd: number;
  /** The cost includes the worst case of a model call that is not answered yet. */
  readonly reserved: boolean;
  /** The cost includes a summary of earlier turns. */
  readonly summarised?: boolean;
  readonly calls: readonly CallDetail[];
  readonly notes: readonly Note[];
  readonly omittedNotes: number;
  /** What it changed in the state. */
  readonly diff?: Diff;
};

export type TimelineItem = Turn | Note;
export type TimelineFilter = "all" | "events" | "state";

/** Items `from` up to `from + items.length`, of `total`, oldest first. */
export type Slice<T> = {
  readonly items: readonly T[];
  readonly from: number;
  readonly size: number;
  readonly total: number;
};

export type ConversationItem = {
  readonly index: number;
  readonly role: "user" | "assistant";
  readonly text: Shown;
  readonly queued: boolean;
  /** Why the agent will never read it. */
  readonly discarded?: string;
  readonly files: readonly string[];
  /** On a reply from the agent. */
  readonly turn?: number;
  readonly calls: readonly (CallBrief & { readonly id: string })[];
};

/** A request in a list: enough to choose it, and too little to answer it. */
export type PendingBrief = Pick<Pending, "id" | "kind" | "runId" | "tool" | "idempotencyKey" | "expiresAt" | "late"> & {
  readonly warnings: readonly Warning[];
  readonly reason: string;
  /** The start of a few of the input's fields. */
  readonly gist: readonly (readonly [name: string, text: string])[];
};

export type RunDetail = Pick<
  Run,
  | keyof RunSummary
  | "readable"
  | "reason"
  | "usage"
  | "budget"
  | "wakeAt"
  | "limits"
  | "revision"
  | "reserved"
  | "fork"
  | "stuckChild"
> & {
  readonly task: Shown;
  readonly state: Shown;
  readonly result?: Shown;
  readonly pending: readonly PendingBrief[];
  readonly remedy?: Remedy;
  /** The ancestor whose budget it is blocked on, and what to raise there. */
  readonly sharedBudget?: { readonly runId: string; readonly remedy: Remedy };
  readonly told?: Told;
};

export type Fork = Pick<Run, "id" | "status" | "fork">;

export type StoreView = Pick<Health, "restored">;

export type InboxKind = "approval" | "uncertain" | "blocked";

export type Needed = { readonly run: RunSummary } & (
  | { readonly pending: PendingBrief }
  | { readonly pending?: undefined; readonly reason: Reason; readonly remedy?: Remedy }
);
/** `since` is when its run began to need a person. */
export type InboxItem = Needed & { readonly since: number };
/** Longest waiting first. */
export type InboxPage = { readonly items: readonly InboxItem[]; readonly cursor?: string };

/** An open request, with its input whole. */
export type OpenRequest = Pending & {
  readonly askedAt: number;
  readonly warnings: readonly Warning[];
  readonly description: string;
  readonly outputSchema: Json;
  /** What the model wrote along with the call. */
  readonly said?: Shown;
  readonly tries: readonly SentAttempt[];
  /** How the input, the reason, the policy and the tool differ from when it was last asked. */
  readonly changes?: Diff;
  readonly standing?: Standing;
  readonly editable?: Editable;
  readonly earlier?: EarlierWrite;
};

/** The write that a request would repeat. Its run and its time are in the request's concern. */
export type EarlierWrite = {
  readonly input: Json;
  readonly sameInput: boolean;
  readonly approvers: readonly (string | null)[];
  readonly result: Shown;
};

export type RequestView = {
  readonly run: RunDetail;
  readonly open?: OpenRequest;
  readonly answer?: Answer;
  readonly settlement?: Settlement;
  readonly edit?: EditMade;
  /** The open request that took this one's place. */
  readonly replacedBy?: string;
};

type Signed = { readonly by: string | null; readonly at?: number };

/** What a person said of a call whose outcome was in doubt. */
export type Settlement = Signed & {
  readonly said: "happened" | "absent" | "acknowledged";
  /** Left out if it is large, or was refused. */
  readonly output?: Json;
  /** No worker has yet put the result to the tool's own schema. */
  readonly unchecked?: boolean;
  /** Why a worker did not accept the result. */
  readonly refusal?: string;
};

/** An approver's edit that has not been refused. `input` is left out if it is large. */
export type EditMade = Signed & { readonly input?: Json; readonly unchecked: boolean };

/** Where a request that needs a role or several people stands, for one viewer. */
export type Standing = {
  /** Who must approve, in words. */
  readonly needed: string;
  readonly roles: readonly string[];
  readonly approvals: readonly Signed[];
  readonly viewer: "mayAnswer" | "lacksRole" | "approved";
  /** Who else must approve once the viewer has, in words. */
  readonly remaining?: string;
};

/** What an edit starts from: the input as it was written, since the tool's schema parses an edit anew. */
export type Editable = { readonly schema: Json; readonly input: Json; readonly refusals: number };

/** `usd` is absent if no cost was counted. `uncounted` is how many model calls it leaves out, for want of prices. */
export type Spend = {
  readonly runs: number;
  readonly tokens: number;
  readonly usd?: number;
  readonly uncounted: number;
};
export type NamedSpend = Spend & { readonly name: string | null };

/** The first few of `total`. */
export type Top<T> = { readonly rows: readonly T[]; readonly total: number };

export type ScheduleBrief = {
  readonly id: string;
  readonly tenant: string | null;
  readonly agent: string;
  readonly cron: string | null;
  readonly timeZone: string | null;
  readonly nextAt: number;
  readonly lastRun?: string;
  readonly problem?: string;
};

export type Overview = {
  readonly total: Spend;
  /** Every UTC day of the period, oldest first. */
  readonly byDay: readonly NamedSpend[];
  readonly byAgent: Top<NamedSpend>;
  /** Only for a viewer of the whole store. */
  readonly byTenant?: Top<NamedSpend>;
  readonly quotas: Top<QuotaUse>;
  readonly schedules: Top<ScheduleBrief>;
};
