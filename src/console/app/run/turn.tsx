import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { counted } from "../../../util/words.ts";
import type { CallDetail, Note, Shown, Turn } from "../../api-types.ts";
import { count, dollars, duration } from "../format.ts";
import { Badge, CallBadge } from "../parts/badge.tsx";
import { Icon } from "../parts/icon.tsx";
import { Clock, Fact, RunLink } from "../parts/small.tsx";
import { Text } from "../parts/text.tsx";
import { Changes, Excerpt, isBlank } from "../parts/value.tsx";
import { requestLink } from "../route.ts";

type InRun = { readonly runId: string };

export function NoteRow({ note, runId }: InRun & { readonly note: Note }): JSX.Element {
  const { tone, title, text, shown, diff, pendingId, at, about, unread } = note;
  const heading = <Text>{title}</Text>;
  return (
    <li class="note">
      <span class={`dot ${tone}`}>
        <Icon name={tone} />
      </span>
      <strong>{pendingId ? <a href={requestLink({ runId, id: pendingId })}>{heading}</a> : heading}</strong>
      <Clock at={at} />
      {unread && <p class="muted">Stored. The run has not taken it in yet.</p>}
      {about && (
        <p class="about-call muted">
          Call {about.index + 1}: <Text>{about.input}</Text>
        </p>
      )}
      {text && (
        <p class="muted">
          <Text>{text}</Text>
        </p>
      )}
      {shown && !isBlank(shown) && (
        <blockquote>
          <Excerpt shown={shown} runId={runId} />
        </blockquote>
      )}
      {diff && <Changes diff={diff} />}
    </li>
  );
}

type TurnProps = InRun & { readonly turn: Turn };

export function TurnCard({
  turn,
  runId,
  copied,
  onFork,
}: TurnProps & { readonly copied: boolean; readonly onFork?: () => void }): JSX.Element {
  const { number, at, reply, tokens, usd, reserved, calls, notes, omittedNotes, diff } = turn;
  const spent = [tokens > 0 && counted(tokens, "token"), usd > 0 && dollars(usd)].filter(Boolean).join(" · ");
  const extras = [turn.summarised && "a summary", calls.some(({ childRunId }) => childRunId) && "child runs"].filter(
    Boolean,
  );
  return (
    <li class={`turn card${copied ? " copied" : ""}`}>
      <header>
        <strong>Turn {count(number)}</strong>
        {copied && <span class="chip">Copied from the original</span>}
        <span class="muted">
          {reserved ? `Up to ${spent}` : spent}
          {spent && extras.length > 0 && `, with ${extras.join(" and ")}`}
        </span>
        {onFork && (
          <button type="button" class="quiet" aria-label={`Fork from turn ${number}`} onClick={onFork}>
            Fork…
          </button>
        )}
        <Clock at={at} />
      </header>
      {reply?.model !== "" && (
        <div class="step">
          <span class="muted">
            <Text>{reply?.model ?? "No answer from the model yet"}</Text>
          </span>
          {reply && <Span turn={turn} from={at} to={reply.at} tone="plain" />}
        </div>
      )}
      {reply && !isBlank(reply.text) && (
        <div class="said">
          <Excerpt shown={reply.text} runId={runId} />
        </div>
      )}
      <Calls turn={turn} runId={runId} />
      {notes.length > 0 && (
        <ol class="notes">
          {omittedNotes > 0 && (
            <li class="muted">{counted(omittedNotes, "earlier event")} in this turn are left out.</li>
          )}
          {notes.map((note) => (
            <NoteRow key={`${note.position} ${note.title}`} note={note} runId={runId} />
          ))}
        </ol>
      )}
      {diff && (
        <div class="notes stack tight">
          <h3>State changed</h3>
          <Changes diff={diff} />
        </div>
      )}
    </li>
  );
}

const FEW_CALLS = 10;

/** A wide turn is counted by status, and shows first the calls that need a look. */
function Calls({ turn, runId }: TurnProps): JSX.Element {
  const [all, setAll] = useState(false);
  const rows = turn.calls.map((call, index) => ({ call, index }));
  const wide = rows.length > FEW_CALLS;
  const calm = ({ call }: (typeof rows)[number]): number => Number(!["bad", "attention"].includes(call.label.tone));
  const listed = wide && !all ? rows.toSorted((a, b) => calm(a) - calm(b)).slice(0, FEW_CALLS) : rows;
  return (
    <>
      {wide && (
        <div class="call-counts row">
          {[...Map.groupBy(turn.calls, ({ label }) => label.text)].map(([text, some]) => (
            <Badge key={text} look={[`${text}: ${count(some.length)}`, some[0]?.label.tone ?? "plain"]} />
          ))}
          <button type="button" class="quiet" onClick={() => setAll(!all)}>
            {all ? "Show fewer" : `Show all ${counted(rows.length, "call")}`}
          </button>
        </div>
      )}
      {listed.map(({ call, index }) => (
        <div key={index}>
          <CallRow call={call} turn={turn} runId={runId} />
          {call.answers.map(({ approved, by, at }) => (
            <p key={by} class="call-answers">
              {approved ? "Approved" : "Rejected"}
              {by !== null && (
                <>
                  {" "}
                  by{" "}
                  <b>
                    <Text>{by}</Text>
                  </b>
                </>
              )}{" "}
              {at !== undefined && <Clock at={at} />}
            </p>
          ))}
        </div>
      ))}
    </>
  );
}

function CallRow({ call, turn, runId }: InRun & { readonly call: CallDetail; readonly turn: Turn }): JSX.Element {
  const { tool, input, output, error, status, label, key, childRunId, attempts, endedAt, recheck } = call;
  const [open, setOpen] = useState(false);
  const sentAt = attempts[0]?.at;
  return (
    <details onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary class="step" data-row>
        <span class="what">
          <Icon name="next" />
          <code>
            <Text>{tool}</Text>
          </code>
          <CallBadge label={label} />
          {call.deferred && <span class="chip">Result to come</span>}
          {recheck && <span class="chip">Evidence checked again</span>}
          <span class="line muted">
            <Text>{gistOf(input)}</Text>
          </span>
        </span>
        {sentAt !== undefined && endedAt !== undefined && (
          <Span turn={turn} from={sentAt} to={endedAt} tone={status === "ok" ? "good" : "bad"} />
        )}
      </summary>
      {open && (
        <dl class="call">
          <Fact name="Input">
            <Excerpt shown={input} runId={runId} />
          </Fact>
          {output && (
            <Fact name="Result">
              <Excerpt shown={output} runId={runId} />
            </Fact>
          )}
          {error && (
            <Fact name="Error">
              <Text>{error}</Text>
            </Fact>
          )}
          {childRunId && (
            <Fact name="Child run">
              <RunLink id={childRunId} />
            </Fact>
          )}
          {key && (
            <Fact name="Key">
              <code>{key}</code>
            </Fact>
          )}
          {attempts.length > 1 && <Fact name="Attempts">{attempts.length}</Fact>}
        </dl>
      )}
    </details>
  );
}

/** Where a step lies within its turn. */
function Span(props: {
  readonly turn: Turn;
  readonly from: number;
  readonly to: number;
  readonly tone: string;
}): JSX.Element {
  const { turn, from, to } = props;
  const percent = (ms: number): string => `${(100 * ms) / Math.max(1, turn.lastAt - turn.at)}%`;
  return (
    <span class="span">
      <span class="track wide-only">
        <i
          class={props.tone}
          style={{ left: `min(${percent(from - turn.at)}, 100% - 4px)`, width: percent(to - from) }}
        />
      </span>
      {duration(to - from)}
    </span>
  );
}

function gistOf(shown: Shown): string {
  return ("value" in shown ? JSON.stringify(shown.value) : shown.preview).slice(0, 160).toWellFormed();
}
