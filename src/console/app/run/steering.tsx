// The actions that need no request from the run: send, extend, retry, interrupt and cancel.
import type { JSX } from "preact";
import { useRef, useState } from "preact/hooks";
import type { RunDetail } from "../../api-types.ts";
import { runPath } from "../client.ts";
import { typedJson } from "../fields/typed-values.ts";
import { useAction, useCan } from "../hooks.ts";
import { Dialog } from "../parts/dialog.tsx";
import { type Entered, Form } from "../parts/form.tsx";
import { Refused } from "../parts/states.tsx";
import { ExtendForm } from "./extend-form.tsx";

type OfRun = { readonly run: RunDetail };
type FormProps = OfRun & { readonly onDone: () => void };

export function Steering({ run }: OfRun): JSX.Element {
  const [steers, extending] = [useCan("steer"), useCan("extend")];
  return (
    <div class="row">
      {steers && <SendButton run={run} />}
      {extending && <Opener run={run} label="Extend" form={ExtendForm} />}
      {steers && run.status !== "suspended" && <Opener run={run} label="Interrupt" form={InterruptForm} />}
      {steers && <CancelButton run={run} />}
    </div>
  );
}

export function SendButton({ run }: OfRun): JSX.Element {
  return <Opener run={run} label="Send a message" form={SendForm} />;
}

export function CancelButton({ run }: OfRun): JSX.Element {
  return <Opener run={run} label="Cancel run" form={CancelForm} />;
}

/** A budget that is too small would only stop the run again, so that block has its own form. */
export function RetryButton({ run }: OfRun): JSX.Element | null {
  const action = useAction();
  const [asked, setAsked] = useState(false);
  const retry = async (): Promise<void> => setAsked(await action.send(runPath(run.id, "retry"), {}));
  if (!useCan("steer") || !run.readable || run.reason?.code === "BUDGET_EXHAUSTED") return null;
  return (
    <div class="stack tight">
      <div class="row">
        <button type="button" disabled={action.busy} onClick={retry}>
          Try again
        </button>
        {asked && <span role="status">Another try was asked for. If this stays, the cause is still there.</span>}
      </div>
      <Refused error={action.error} />
    </div>
  );
}

function InterruptForm({ run, onDone }: FormProps): JSX.Element {
  const action = useAction();
  async function submit(): Promise<void> {
    if (await action.send(runPath(run.id, "interrupt"), {})) onDone();
  }
  return (
    <Form disabled={action.busy} onSubmit={submit}>
      <p>
        The agent stops, and waits for its next message. Calls that have not gone out are dropped, with their requests
        for approval, and child runs are cancelled. A write that is already on its way still finishes.
      </p>
      <Refused error={action.error} />
      <div class="row answers">
        <button type="submit" class="primary">
          Interrupt this run
        </button>
        <button type="button" onClick={onDone}>
          Let it go on
        </button>
      </div>
    </Form>
  );
}

function Opener(
  props: OfRun & { readonly label: string; readonly form: (props: FormProps) => JSX.Element },
): JSX.Element {
  const [open, setOpen] = useState(false);
  const close = (): void => setOpen(false);
  return (
    <>
      <button type="button" onClick={() => setOpen(true)}>
        {props.label}…
      </button>
      {open && (
        <Dialog title={props.label} onClose={close}>
          <props.form run={props.run} onDone={close} />
        </Dialog>
      )}
    </>
  );
}

function SendForm({ run, onDone }: FormProps): JSX.Element {
  const action = useAction();
  // The same text keeps its id, so sending it again after a lost answer counts once.
  const last = useRef({ text: "", id: "" });
  async function submit(entered: Entered): Promise<void> {
    const message = entered("json") ? typedJson(entered("message")) : entered("message");
    const text = JSON.stringify(message);
    if (last.current.text !== text)
      last.current = { text, id: `console-${crypto.getRandomValues(new Uint32Array(4)).join("-")}` };
    if (await action.send(runPath(run.id, "send"), { message, id: last.current.id })) onDone();
  }
  return (
    <Form disabled={action.busy} onSubmit={submit}>
      <label>
        Message <span class="hint">The agent reads it before its next write. A paused run wakes up.</span>
        <textarea name="message" rows={4} required />
      </label>
      <label class="row">
        <input type="checkbox" name="json" /> Send it as JSON
      </label>
      <Refused error={action.error} />
      <div class="row answers">
        <button type="submit" class="primary">
          Send
        </button>
      </div>
    </Form>
  );
}

function CancelForm({ run, onDone }: FormProps): JSX.Element {
  const action = useAction();
  async function submit(entered: Entered): Promise<void> {
    const reason = entered("reason").trim();
    if (await action.send(runPath(run.id, "cancel"), reason === "" ? {} : { reason })) onDone();
  }
  return (
    <Form disabled={action.busy} onSubmit={submit}>
      <p>
        The run and its child runs will do nothing more. What they have already done stays done. This cannot be undone.
      </p>
      <label>
        Why? <span class="muted">(optional)</span>
        <textarea name="reason" rows={2} maxLength={16_384} />
      </label>
      <Refused error={action.error} />
      <div class="row answers">
        <button type="submit" class="danger">
          Cancel this run
        </button>
        <button type="button" onClick={onDone}>
          Keep it
        </button>
      </div>
    </Form>
  );
}
