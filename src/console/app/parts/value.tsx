import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { counted } from "../../../util/words.ts";
import type { Diff, Json, Shown } from "../../api-types.ts";
import { get, type Refusal, runPath } from "../client.ts";
import { inWords } from "../format.ts";
import { needsQuotes } from "../invisible.ts";
import { Text } from "./text.tsx";

/** Past these, a table is slower and harder to read than the JSON itself. */
const TABLE_ROWS = 5_000;
const TABLE_DEPTH = 4;

export function Raw({ value }: { readonly value: Json }): JSX.Element {
  return (
    <pre>
      <Text>{JSON.stringify(value, null, 2)}</Text>
    </pre>
  );
}

/** A whole value, for someone who does not read JSON. Nothing in it is cut, folded or rounded. */
export function Value(props: { readonly value: Json; readonly depth?: number; readonly room?: number }): JSX.Element {
  const { value, depth = 0, room = TABLE_ROWS } = props;
  if (typeof value === "string") return needsQuotes(value) ? <Literal value={value} /> : <Text>{value}</Text>;
  if (typeof value === "number") return <span>{value}</span>;
  if (typeof value === "boolean") return <i>{value ? "yes" : "no"}</i>;
  const fields = Object.entries(value ?? {});
  if (fields.length === 0) return <Literal value={value} />;
  const fits = rowsIn(value) <= room;
  if (depth >= TABLE_DEPTH || (!fits && (Array.isArray(value) || fields.length > room))) return <Raw value={value} />;
  // Only the parts that are too large become JSON, so the amount beside them stays a field.
  const share = fits ? room : room / fields.filter(([, member]) => rowsIn(member) > 0).length;
  const names = fields.map(([key], at) => (Array.isArray(value) ? `${at + 1}` : inWords(key)));
  const distinct = new Set(names).size === names.length;
  return (
    <dl class={Array.isArray(value) ? "fields numbered" : "fields"}>
      {fields.map(([key, member], at) => (
        <div key={key}>
          <dt>
            <Text>{distinct ? (names[at] ?? key) : key}</Text>
          </dt>
          <dd>
            <Value value={member} depth={depth + 1} room={share} />
          </dd>
        </div>
      ))}
    </dl>
  );
}

function rowsIn(value: Json): number {
  if (typeof value !== "object" || value === null) return 0;
  return Object.values(value).reduce((rows: number, member) => rows + 1 + rowsIn(member), 0);
}

function Literal({ value }: { readonly value: Json }): JSX.Element {
  if (typeof value === "string" && value !== "")
    return (
      <code>
        <Text>{JSON.stringify(value)}</Text>
      </code>
    );
  return <i class="muted">{value === null ? "none" : "empty"}</i>;
}

/** A value that the server may have cut short. The rest is fetched on a click. */
export function Excerpt({ shown, runId }: { readonly shown: Shown; readonly runId: string }): JSX.Element {
  const [loaded, setLoaded] = useState<{ of: string; value?: Json; error?: string }>();
  if ("value" in shown) return <Value value={shown.value} />;
  const of = JSON.stringify(shown);
  const current = loaded?.of === of ? loaded : undefined;
  if (current?.value !== undefined) return <Value value={current.value} />;
  const { source, path } = shown;
  function load(): void {
    setLoaded({ of });
    get<Json>(runPath(runId, source)).then(
      (whole) => setLoaded({ of, value: path.reduce((at, key) => (at as Record<string, Json>)[key] ?? null, whole) }),
      ({ message }: Refusal) => setLoaded({ of, error: message }),
    );
  }
  return (
    <div>
      <Text>{shown.preview}</Text>{" "}
      <button type="button" class="link" disabled={current && !current.error} onClick={load}>
        Show all {counted(shown.chars, "character")}
      </button>
      {current?.error && (
        <p role="alert">
          <Text>{current.error}</Text>
        </p>
      )}
    </div>
  );
}

export function isBlank(shown: Shown | undefined): boolean {
  return !shown || ("value" in shown && (shown.value === "" || shown.value === null));
}

export function Changes({ diff }: { readonly diff: Diff }): JSX.Element {
  return (
    <dl class="diff">
      {diff.fields.map(({ path, from, to }) => (
        <div>
          <dt>
            <Text>{path || "value"}</Text>
          </dt>
          <dd>
            {from !== undefined && (
              <del>
                <Text>{from}</Text>
              </del>
            )}
            {to !== undefined && (
              <ins>
                <Text>{to}</Text>
              </ins>
            )}
          </dd>
        </div>
      ))}
      {diff.omitted > 0 && <div class="muted">and {counted(diff.omitted, "more change")}</div>}
    </dl>
  );
}
