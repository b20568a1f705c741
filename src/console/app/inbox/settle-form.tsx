import type { JSX } from "preact";
import { useMemo, useState } from "preact/hooks";
import type { Json } from "../../api-types.ts";
import { useDraft } from "../drafts.ts";
import { fieldOf } from "../fields/field.ts";
import { useFields } from "../fields/fields.tsx";
import { fromNow } from "../format.ts";
import { useArmed, useNow } from "../hooks.ts";
import { Form } from "../parts/form.tsx";
import { Value } from "../parts/value.tsx";
import type { AnswerProps } from "./approval-form.tsx";
import { Confirmation } from "./confirmation.tsx";

/** For a tool that does not say what it returns. */
const ANY_RESULT = { type: ["string", "null"], description: "A reference number, say. The agent is told this." };

/** Neither answer is chosen beforehand: a wrong "no" repeats the effect, and a wrong "yes" loses it. */
export function SettleForm({ request, disabled, answer }: AnswerProps): JSX.Element {
  const { kind, settlesAt = 0, outputSchema } = request;
  const [happened, setHappened] = useState(kind === "failed" ? true : undefined);
  const [ready, setReady] = useState<{ output?: Json }>();
  const field = useMemo(() => fieldOf(outputSchema ?? ANY_RESULT, "What was the result?"), [outputSchema]);
  const { fields, check } = useFields(field, ...useDraft(request, "result"));
  const armed = useArmed();
  const now = useNow();
  const early = now < settlesAt;
  async function review(): Promise<void> {
    const reading = happened ? check() : undefined;
    if (reading || happened === false) setReady({ output: reading?.value });
  }

  if (ready) {
    return (
      <Confirmation
        title={happened ? "Is this the result that you found?" : "Are you sure that it did not happen?"}
        verb={happened ? "Record that it happened" : "Record that it did not happen"}
        danger={!happened}
        disabled={disabled}
        onConfirm={() => answer("resolve", { happened, ...ready })}
        onBack={() => setReady(undefined)}
      >
        {happened ? (
          <>
            <div>
              <Value value={ready.output ?? null} />
            </div>
            <p class="muted">The agent is given this result, and the call is not sent again.</p>
          </>
        ) : (
          <p>The agent may then send it again. If it did go through the first time, it could happen twice.</p>
        )}
      </Confirmation>
    );
  }
  return (
    <Form disabled={disabled || !armed} onSubmit={review}>
      {kind === "uncertain" && (
        <div class="choices" role="radiogroup" aria-label="Did it happen?">
          <label>
            <input type="radio" name="happened" checked={happened === true} onChange={() => setHappened(true)} />
            <strong>Yes, it happened</strong>
            <span class="muted">I found it. The run goes on without sending it again.</span>
          </label>
          <label>
            <input
              type="radio"
              name="happened"
              disabled={early}
              checked={happened === false}
              onChange={() => setHappened(false)}
            />
            <strong>No, it did not happen</strong>
            <span class="muted">
              {early
                ? `It could still arrive. Look again ${fromNow(Math.max(settlesAt, now + 1_001), now)}.`
                : "I looked, and it is not there. It may be sent again, with the same key."}
            </span>
          </label>
        </div>
      )}
      {happened && field.kind === "group" && <h3>The result, as you found it</h3>}
      {happened && fields}
      <div class="row answers">
        <button type="submit" class="primary" disabled={happened === undefined}>
          Review this answer
        </button>
      </div>
    </Form>
  );
}

/** A late write is known to have happened, so there is only one answer, and it needs no result. */
export function AcknowledgeForm({ disabled, answer }: AnswerProps): JSX.Element {
  const armed = useArmed();
  return (
    <Form disabled={disabled || !armed} onSubmit={() => answer("resolve", { happened: true })}>
      <div class="row answers">
        <button type="submit" class="primary">
          I have seen to it
        </button>
        <span class="muted">The run then goes on. This undoes nothing.</span>
      </div>
    </Form>
  );
}
