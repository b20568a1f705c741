import type { JSX } from "preact";
import { useMemo, useState } from "preact/hooks";
import { counted } from "../../../util/words.ts";
import type { OpenRequest, RunDetail } from "../../api-types.ts";
import { plainObjection } from "../fields/objection.ts";
import { moment } from "../format.ts";
import { hasInvisible } from "../invisible.ts";
import { Copy, When } from "../parts/small.tsx";
import { Notice } from "../parts/states.tsx";
import { Text } from "../parts/text.tsx";
import { Changes, Excerpt, isBlank, Raw, Value } from "../parts/value.tsx";
import { Concerns, Earlier } from "./concerns.tsx";
import { kindOf } from "./words.ts";

type Props = { readonly request: OpenRequest };

const WHY = {
  approval: "Why it needs approval",
  uncertain: "What went wrong",
  late: "What happened",
  failed: "What was wrong with the result",
};
const LEADS = {
  approval: undefined,
  uncertain: "It was sent, but no answer came back. It will not be sent again until you say what happened.",
  late: "It went through after the run had given it up. Check what it did, and undo what is too much.",
  failed: "It did happen, but what came back cannot be used. The run needs a result in its place.",
};

/** Everything a person needs in order to answer. It comes before the buttons, and none of it is collapsed. */
export function RequestFacts({ request }: Props): JSX.Element {
  const { tool, input, description, askedAgain, changes, held } = request;
  const reason = request.concerns ? (request.question ?? "Only because of the warning above.") : request.reason;
  const kind = kindOf(request);
  const [raw, setRaw] = useState(false);
  const hides = useMemo(() => hasInvisible([tool, input, reason]), [tool, input, reason]);
  return (
    <>
      {LEADS[kind] && <p>{LEADS[kind]}</p>}
      <Concerns request={request} />
      {held && (
        <Notice tone="plain" title="This call is held">
          <p>The agent is reading something new. Your answer counts only if it proposes the same call again.</p>
        </Notice>
      )}
      {askedAgain && (
        <Notice
          tone="attention"
          title={
            <>
              Asked again. <Text>{askedAgain.because}</Text>
            </>
          }
        >
          {changes && changes.fields.length > 0 ? (
            <Changes diff={changes} />
          ) : (
            <p>The details and the reason are the same as before.</p>
          )}
        </Notice>
      )}
      {hides && (
        <Notice tone="bad" title="This request contains invisible characters">
          <p>
            They can make text look like something it is not. Each is shown as a code, such as <mark>U+200B</mark>.
          </p>
        </Notice>
      )}
      <section>
        <h3>{WHY[kind]}</h3>
        <p class="lead">
          <Text>{kind === "failed" ? plainObjection(reason) : reason}</Text>
        </p>
      </section>
      <Messages request={request} />
      <Earlier request={request} />
      <section class="card" aria-label="Exact input">
        <header>
          <div>
            <h3>{kind === "approval" ? "Exactly what will be sent" : "Exactly what was sent"}</h3>
            <p class="muted">
              <code>
                <Text>{tool}</Text>
              </code>{" "}
              <Text>{description}</Text>
            </p>
          </div>
          <button type="button" class="quiet" aria-pressed={raw} onClick={() => setRaw(!raw)}>
            JSON
          </button>
        </header>
        <div class="input">{raw ? <Raw value={input} /> : <Value value={input} />}</div>
      </section>
      {kind !== "approval" && <Attempts request={request} />}
    </>
  );
}

function Messages({ request: { messages } }: Props): JSX.Element | null {
  if (!messages) return null;
  return (
    <section class="stack tight" aria-label="Latest messages">
      <h3>Latest messages</h3>
      {messages.map(({ message, by, at, unread }, index) => (
        <div key={index}>
          <p class="muted">
            <Text>{by === undefined ? "Sent" : `From ${by}`}</Text> {at !== undefined && <When at={at} />}
            {unread && <span class="warning"> · The agent has not read this</span>}
          </p>
          <blockquote>
            <Value value={message} />
          </blockquote>
        </div>
      ))}
    </section>
  );
}

function Attempts({ request: { idempotencyKey, attempts, tries } }: Props): JSX.Element {
  return (
    <section class="card">
      <header>
        <div>
          <h3>Look for this key where it was sent</h3>
          <code class="key">
            <Text>{idempotencyKey}</Text>
          </code>
        </div>
        <Copy text={idempotencyKey} label="Copy" />
      </header>
      <div class="padded">
        <h3>{counted(attempts, "attempt")}</h3>
        <ol>
          {tries.map(({ at, cause }) => (
            <li key={at}>
              {moment(at)}{" "}
              {cause && (
                <span class="hint">
                  <Text>{cause}</Text>
                </span>
              )}
            </li>
          ))}
        </ol>
      </div>
    </section>
  );
}

export function Background({ request, run }: Props & { readonly run: RunDetail }): JSX.Element {
  return (
    <section class="background stack">
      <div>
        <h3>The task</h3>
        <blockquote>
          <Excerpt shown={run.task} runId={run.id} />
        </blockquote>
      </div>
      {request.said && !isBlank(request.said) && (
        <div>
          <h3>
            What the agent says <span class="muted">(its own words, which nothing has checked)</span>
          </h3>
          <blockquote>
            <Excerpt shown={request.said} runId={run.id} />
          </blockquote>
        </div>
      )}
    </section>
  );
}
