import type { ComponentChildren, JSX } from "preact";
import { useContext, useEffect, useState } from "preact/hooks";
import type { OpenRequest, Reason, RequestView } from "../../api-types.ts";
import { Refusal } from "../client.ts";
import { forgetDrafts } from "../drafts.ts";
import { plainObjection } from "../fields/objection.ts";
import { type Action, useCan, ViewerContext } from "../hooks.ts";
import { Notice, Refused } from "../parts/states.tsx";
import { ApprovalForm, type Verb } from "./approval-form.tsx";
import { Approvers } from "./approvers.tsx";
import { Edited, RefusedEdit, Settled } from "./outcome.tsx";
import { AcknowledgeForm, SettleForm } from "./settle-form.tsx";

/** The viewer's stored answer. An edit notes how many had been refused before it, to tell when it is refused too. */
type Sent = { readonly verb: Verb } | { readonly verb: "edit"; readonly refusals: number };

type Props = {
  readonly view: RequestView;
  /** As it was last seen open. */
  readonly request: OpenRequest;
  readonly successor: string | undefined;
  readonly action: Action;
  readonly path: (verb: Verb) => string;
  readonly onward: JSX.Element;
  /** Shown if it has closed without an answer from this screen. */
  readonly children: ComponentChildren;
};

/** The form that answers a request, and then what came of the answer. */
export function Answering(props: Props): JSX.Element {
  const { view, request, action } = props;
  const { by } = useContext(ViewerContext);
  const readOnly = !useCan("answer");
  const [last, setLast] = useState<Sent>();
  const refusals = request.editable?.refusals ?? 0;
  const sent = last?.verb === "edit" && refusals > last.refusals ? undefined : last;
  async function answer(verb: Verb, body: object): Promise<void> {
    if (await action.send(props.path(verb), body)) setLast("input" in body ? { verb: "edit", refusals } : { verb });
  }

  const outcome = view.settlement ?? view.edit ?? view.answer;
  const isFinal = outcome && !(view.settlement ?? view.edit)?.unchecked && view.settlement?.refusal === undefined;
  useEffect(() => {
    if (sent && isFinal) forgetDrafts(by, request);
  }, [sent, isFinal]);

  const { kind, late, standing, refusedEdit } = request;
  const open = view.open !== undefined;
  const mayAnswer = !readOnly && (standing?.viewer ?? "mayAnswer") === "mayAnswer";
  const AnswerForm = kind === "approval" ? ApprovalForm : late ? AcknowledgeForm : SettleForm;
  return (
    <>
      {open && standing && <Approvers standing={standing} readOnly={readOnly} />}
      {open && refusedEdit && !sent && <RefusedEdit {...refusedEdit} />}
      {mayAnswer && !sent && <AnswerForm request={request} disabled={!open || action.busy} answer={answer} />}
      <Refused error={action.error && inPlainWords(action.error, view)} />
      {sent ? <Recorded {...props} verb={sent.verb} /> : !open && !action.busy && props.children}
    </>
  );
}

/** To the runtime, a call that someone else has settled has no such request. */
function inPlainWords({ status, code, message }: Refusal, { settlement }: RequestView): Refusal {
  const beaten = code === "PENDING_NOT_FOUND" && settlement;
  return new Refusal(status, {
    code: beaten ? "ALREADY_ANSWERED" : (code as Reason["code"]),
    message: plainObjection(message),
  });
}

function Recorded({ view, successor, onward, verb, children }: Props & Pick<Sent, "verb">): ComponentChildren {
  const { open, settlement, edit, answer, run } = view;
  const own = { own: true, successor, onward };
  if (verb === "resolve" && settlement) return <Settled settlement={settlement} {...own} />;
  if (verb === "edit" && edit) return <Edited edit={edit} {...own} />;
  if (verb === "resolve" || verb === "edit") {
    return open ? <Notice tone="plain" title="Your answer is recorded" /> : children;
  }
  // One approval of several can be overtaken by a rejection, an edit or new terms.
  if (verb === "approve" && (answer?.approved === false || edit || successor)) return children;
  const approved = open?.standing ? "Your approval is recorded" : "Approved";
  return (
    <Notice tone="good" title={verb === "approve" ? approved : "Rejected. It will not be sent."}>
      {run.status === "ready" && !open && <p>The run goes on as soon as a worker picks it up.</p>}
      {onward}
    </Notice>
  );
}
