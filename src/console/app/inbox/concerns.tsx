// Why Keelson itself asks about a call. Its own reasons are written for engineers, so these are made from the fields.
import type { JSX } from "preact";
import type { EarlierWrite, OpenRequest } from "../../api-types.ts";
import { moment } from "../format.ts";
import { Fact, RunLink } from "../parts/small.tsx";
import { Notice } from "../parts/states.tsx";
import { Text } from "../parts/text.tsx";
import { Excerpt, isBlank, Value } from "../parts/value.tsx";

type Concern = NonNullable<OpenRequest["concerns"]>[number];
type Props = { readonly request: OpenRequest };

export function Concerns({ request }: Props): JSX.Element {
  return (
    <>
      {request.concerns?.map((concern, at) => (
        <Notice key={at} tone="attention" title={request.warnings[at]?.title}>
          <p>{explained(concern, request)}</p>
        </Notice>
      ))}
    </>
  );
}

function explained(concern: Concern, { runId }: OpenRequest): JSX.Element | string {
  const other = "runId" in concern && concern.runId !== runId && <RunLink id={concern.runId} />;
  switch (concern.kind) {
    case "repeat":
      return (
        <>
          {other ? <>The run {other}</> : "This run"} already did this, on {moment(concern.at)}. If you approve, it
          happens again.
        </>
      );
    case "unsettled":
      return (
        <>
          The run {other} tried this, and was deleted or set aside before anyone knew whether it worked. Check where it
          was sent, and approve only if it did not happen.
        </>
      );
    case "untenanted":
      return `This ${concern.at === null ? "may have been done" : `was done on ${moment(concern.at)},`} by a run that belongs to no tenant, so it may have been for someone else. Check where it was sent before you approve.`;
    case "restored":
      return `Recent records may have been lost, which was noticed on ${moment(concern.at)}. So this run cannot tell whether it has done this already. Check where it would be sent, and approve only if it has not happened.${concern.settlesAt ? ` It could arrive as late as ${moment(concern.settlesAt)}, so check after that.` : ""}`;
    case "forked":
      return (
        <>
          This run is a fork: a copy of the run {other} that started again from an earlier point. After that point, the
          original {concern.unknown ? "may have taken" : "took"} this kind of action too, and that is not undone.
          Approve only if this should happen as well.
        </>
      );
    case "rejected":
      return (
        <Text>{`${concern.by ?? "Someone"} said no to this kind of action earlier${concern.reason ? `: “${concern.reason}”` : "."}`}</Text>
      );
    case "edited":
      return <Text>{`${concern.by ?? "Someone"} changed what the agent proposed. The details below are theirs.`}</Text>;
    case "message":
      return (
        <>
          Read it before you answer, since it may change what should happen.{" "}
          {other ? <>It was sent to the run {other}</> : "It says"}: <Text>{concern.text}</Text>
        </>
      );
  }
}

/** What was done before, to hold against what would be sent now. */
export function Earlier({ request: { concerns, earlier } }: Props): JSX.Element | null {
  const repeat = concerns?.find((concern) => concern.kind === "repeat");
  if (!repeat) return null;
  return (
    <section class="card" aria-label="What was already done">
      <header>
        <div>
          <h3>What was already done</h3>
          <p class="muted">
            {moment(repeat.at)}. {earlier && comparison(earlier)}
          </p>
        </div>
      </header>
      {earlier ? (
        <>
          <div class="input">
            <Value value={earlier.input} />
          </div>
          <dl class="earlier padded">
            <Fact name="Approved by">
              <Text>{earlier.approvers.map((by) => by ?? "someone").join(", ") || "Nobody was asked"}</Text>
            </Fact>
            <Fact name="Result">
              {isBlank(earlier.result) ? "None was recorded" : <Excerpt shown={earlier.result} runId={repeat.runId} />}
            </Fact>
          </dl>
        </>
      ) : (
        <p class="padded">Its details cannot be shown here. The run that did it may have been deleted.</p>
      )}
    </section>
  );
}

function comparison({ sameInput }: EarlierWrite): JSX.Element | string {
  return sameInput ? "The details are the same." : <strong class="warning">The details are not the same.</strong>;
}
