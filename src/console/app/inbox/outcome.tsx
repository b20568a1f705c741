// What became of an answer that a worker must still check: a result, or an edit. It is green only once that is done.
import type { JSX } from "preact";
import type { EditMade, Json, Pending, Settlement } from "../../api-types.ts";
import { plainObjection } from "../fields/objection.ts";
import { When } from "../parts/small.tsx";
import { Notice } from "../parts/states.tsx";
import { Text } from "../parts/text.tsx";
import { Value } from "../parts/value.tsx";

type Props = {
  /** The viewer gave the answer, on this screen. */
  readonly own: boolean;
  /** The link to the request that came of it. */
  readonly successor: string | undefined;
  readonly onward: JSX.Element;
};

const SAID = {
  happened: ["said that it happened", "Recorded as done. It will not be sent again."],
  absent: ["said that it did not happen", "Recorded as not done. The agent may now send it again."],
  acknowledged: ["has seen to it", "Acknowledged"],
} as const;

export function Settled({
  settlement,
  own,
  successor,
  onward,
}: Props & { readonly settlement: Settlement }): JSX.Element {
  const { said, output, unchecked, refusal } = settlement;
  const [theirs, yours] = SAID[said];
  const unsure = unchecked || refusal !== undefined;
  const ownTitle = unchecked
    ? "Recorded that it happened. Your result is not checked yet."
    : unsure
      ? "Your result was not accepted"
      : yours;
  return (
    <Notice
      tone={refusal !== undefined ? "attention" : own && !unsure ? "good" : "plain"}
      title={own ? ownTitle : <Act {...settlement} did={theirs} />}
    >
      <Given value={output} />
      {unchecked && (
        <p>
          It will not be sent again. The agent checks the result by its own rules when it goes on, and asks for another
          if this one does not pass.
        </p>
      )}
      {refusal !== undefined && (
        <>
          <p>
            <Text>{plainObjection(refusal)}</Text>
          </p>
          <p>It still counts as having happened, and will not be sent again.{own && " What you typed is kept."}</p>
        </>
      )}
      <Onward successor={successor} onward={onward} label={refusal === undefined ? undefined : "Correct the result"} />
    </Notice>
  );
}

export function Edited({ edit, own, successor, onward }: Props & { readonly edit: EditMade }): JSX.Element {
  const ownTitle = edit.unchecked ? "Your changes are recorded, and not checked yet" : "Your changes were accepted";
  return (
    <Notice
      tone={own && !edit.unchecked && !successor ? "good" : "plain"}
      title={own ? ownTitle : <Act {...edit} did="changed it to this" />}
    >
      <Given value={edit.input} />
      {edit.unchecked && (
        <p>
          Nothing is sent until the agent's rules have checked the changes. If they refuse, this request opens again.
        </p>
      )}
      {successor && <p>It needs more approval before it is sent.</p>}
      <Onward successor={successor} onward={onward} />
    </Notice>
  );
}

export function RefusedEdit({ by, reason }: NonNullable<Pending["refusedEdit"]>): JSX.Element {
  return (
    <Notice tone="attention" title={<Text>{`The changes${by === null ? "" : ` by ${by}`} were refused`}</Text>}>
      <p>
        <Text>{plainObjection(reason)}</Text>
      </p>
      <p>Nothing was sent. The request is still open, as it is shown above.</p>
    </Notice>
  );
}

function Act({ by, at, did }: { readonly by: string | null; readonly at?: number; readonly did: string }): JSX.Element {
  return (
    <>
      <Text>{by ?? "Someone"}</Text> {did}
      {at !== undefined && (
        <>
          , <When at={at} />
        </>
      )}
    </>
  );
}

function Given({ value = null }: { readonly value: Json | undefined }): JSX.Element | null {
  if (value === null) return null;
  return (
    <div class="given">
      <Value value={value} />
    </div>
  );
}

function Onward({ successor, onward, label }: Omit<Props, "own"> & { readonly label?: string }): JSX.Element {
  if (!successor) return onward;
  return (
    <a class="button" href={successor}>
      {label ?? "Review the new request"}
    </a>
  );
}
