import { isEditable } from "../core/state/call.ts";
import { replaceFiles } from "../journal/file.ts";
import type { Runtime } from "../runtime/api.ts";
import { internalsOf } from "../runtime/internals.ts";
import { entriesFurtherBack, type StoredEntries } from "../runtime/queries/entries.ts";
import type { Run } from "../runtime/queries/run-view.ts";
import { type ApprovalRequest, Timeline, type TimelineCall } from "../runtime/queries/timeline.ts";
import { warningsOf } from "../runtime/queries/warnings.ts";
import { clip } from "../util/errors.ts";
import { inFieldOrder } from "../util/field-order.ts";
import { type Json, own } from "../util/json.ts";
import type { KnownViewer } from "../util/viewer.ts";
import type { Diff, RequestView } from "./api-types.ts";
import { diffOf, diffOfChanges, fieldDiff } from "./diff.ts";
import { RequestAnswers } from "./request-answers.ts";
import { replyOf } from "./timeline-items.ts";
import { detailOf } from "./views.ts";

const MESSAGE_CHARS = 4_000;

/** What the journal says of one request. A write in doubt has a call, and perhaps no `request`. */
type RequestHistory = {
  readonly timeline: Timeline;
  readonly answers: RequestAnswers;
  readonly request?: ApprovalRequest;
  readonly about?: TimelineCall;
};

export async function requestView(
  runtime: Runtime,
  id: string,
  pendingId: string,
  viewer: KnownViewer,
): Promise<RequestView> {
  const { run } = await internalsOf(runtime).latest(id);
  const owner = run.pending.find((each) => each.id === pendingId)?.runId ?? id;
  if (owner !== id) return requestView(runtime, owner, pendingId, viewer);
  return viewOf(run, await historyOf(runtime, run, pendingId), pendingId, viewer);
}

/** Reads back only as far as the turn in which the call was first asked about or sent. */
async function historyOf(runtime: Runtime, run: Run, pendingId: string): Promise<RequestHistory> {
  let history: RequestHistory = { timeline: new Timeline(), answers: new RequestAnswers(pendingId) };
  if (!run.readable) return history;
  const key = run.pending.find(({ id }) => id === pendingId)?.idempotencyKey;
  for await (const stored of entriesFurtherBack(runtime, run.id)) {
    history = await search(stored, pendingId, key);
    if (history.answers.settlement) break;
    if (history.about && !history.about.turn.partial && !history.request?.partial) break;
  }
  return history;
}

async function search(
  { from, entries, unread }: StoredEntries,
  pendingId: string,
  key: string | undefined,
): Promise<RequestHistory> {
  const timeline = new Timeline(from);
  let request = timeline.requests.get(pendingId);
  const answers = new RequestAnswers(pendingId);
  let sent: TimelineCall | undefined;
  for await (const entry of entries) {
    if (timeline.position > 0) answers.add(timeline.run, entry);
    const { turn, call } = timeline.add(entry);
    request = timeline.requests.get(pendingId) ?? request;
    if (key !== undefined && call?.attempt.intent?.idempotencyKey === key)
      sent = turn?.calls.find((each) => each.call === call) ?? sent;
  }
  answers.addUnread(timeline.run, unread());
  return { timeline, answers, request, about: request?.about ?? sent };
}

function viewOf(
  run: Run,
  { timeline, answers, request, about }: RequestHistory,
  pendingId: string,
  viewer: KnownViewer,
): RequestView {
  const { requests } = timeline;
  const { settlement, edit } = answers;
  const pending = run.pending.find(({ id }) => id === pendingId);
  // The run may have been read before the timeline got the answer.
  if (!pending || request?.answer || settlement || edit) {
    const successor =
      request && run.pending.find(({ id }) => id !== pendingId && requests.get(id)?.about === request.about);
    return { run: detailOf(run), answer: request?.answer, settlement, edit, replacedBy: successor?.id };
  }
  const tries = about?.attempts ?? [];
  const contract = own(timeline.run.revision.tools, pending.tool);
  const ordered = (value: Json): Json => inFieldOrder(value, contract?.order);
  const open = {
    ...pending,
    input: ordered(pending.input),
    askedAt: request?.at ?? tries.at(-1)?.at ?? run.updatedAt,
    description: clip(contract?.description ?? "", 2_000),
    outputSchema: ordered(contract?.output ?? null),
    said: about && replyOf(about.turn)?.text,
    warnings: warningsOf(pending),
    messages: pending.messages?.map((each) => ({ ...each, message: messagePreview(each.message) })),
    tries,
    changes: request && changesSinceLastAsked(request),
    standing: answers.standingOf(pending, about?.call, viewer),
    editable:
      pending.kind === "approval" && contract && about && isEditable(about.call)
        ? { schema: ordered(contract.input), input: about.call.rawInput, refusals: about.call.edits?.refusals ?? 0 }
        : undefined,
  };
  return { run: detailOf(run), open };
}

/** A message may hold megabytes of files. The timeline has it whole. */
function messagePreview(message: Json): Json {
  const named = replaceFiles(message, ({ $file }) => `[${$file.filename ?? $file.mediaType}]`);
  const text = typeof named === "string" ? named : JSON.stringify(named);
  return text.length > MESSAGE_CHARS ? clip(text, MESSAGE_CHARS) : named;
}

function changesSinceLastAsked({ reason, input, previous }: ApprovalRequest): Diff | undefined {
  if (!previous) return undefined;
  const reworded = previous.reason === reason ? [] : [fieldDiff("reason", previous.reason, reason)];
  const [ofInput, ofCode] = [diffOf({ input: previous.input }, { input }), diffOfChanges(previous.changes)];
  return { fields: [...reworded, ...ofInput.fields, ...ofCode.fields], omitted: ofInput.omitted + ofCode.omitted };
}
