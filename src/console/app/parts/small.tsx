import type { ComponentChildren, JSX } from "preact";
import { useState } from "preact/hooks";
import type { RunSummary, Slice } from "../../api-types.ts";
import { clock, count, fromNow, moment } from "../format.ts";
import { useNow } from "../hooks.ts";
import { link } from "../route.ts";
import { Icon } from "./icon.tsx";
import { Text } from "./text.tsx";

export function When({ at }: { readonly at: number }): JSX.Element {
  return <time title={moment(at)}>{fromNow(at, useNow())}</time>;
}

export function Clock({ at }: { readonly at: number }): JSX.Element {
  return <time title={moment(at)}>{clock(at)}</time>;
}

export function RunLink({ id }: { readonly id: string }): JSX.Element {
  return (
    <a href={link(["runs", id])}>
      <Text>{id}</Text>
    </a>
  );
}

/** Follows a run's agent or id, and leads to the tenant's other runs. */
export function OfTenant({ tenant }: Pick<RunSummary, "tenant">): JSX.Element | null {
  if (tenant === null) return null;
  return (
    <>
      , tenant{" "}
      <a href={link(["runs"], { tenant })}>
        <Text>{tenant}</Text>
      </a>
    </>
  );
}

export function Labels({ labels }: Pick<RunSummary, "labels">): JSX.Element {
  return (
    <span class="labels">
      {Object.entries(labels).map(([name, value]) => (
        <a key={name} class="chip" href={link(["runs"], { label: `${name}=${value}` })}>
          <Text>{name}</Text>{" "}
          <b>
            <Text>{value}</Text>
          </b>
        </a>
      ))}
    </span>
  );
}

/** Browsers give the clipboard only to pages on HTTPS or on this machine. */
export function Copy({ text, label }: { readonly text: string; readonly label: string }): JSX.Element | null {
  const [copied, setCopied] = useState(false);
  if (!isSecureContext) return null;
  const copy = (): void => void navigator.clipboard.writeText(text).then(() => setCopied(true));
  return (
    <button type="button" class="quiet" onClick={copy} onBlur={() => setCopied(false)}>
      <Icon name={copied ? "check" : "copy"} />
      {label}
    </button>
  );
}

export function Fact({ name, children }: { readonly name: string; readonly children: ComponentChildren }): JSX.Element {
  return (
    <div>
      <dt>{name}</dt>
      <dd>{children}</dd>
    </div>
  );
}

export function Tabs(props: {
  readonly label: string;
  readonly class: "tabs" | "segments";
  readonly current: string;
  readonly choices: Readonly<Record<string, string>>;
  readonly to: (choice: string) => string;
}): JSX.Element {
  return (
    <nav class={props.class} aria-label={props.label}>
      {Object.entries(props.choices).map(([choice, name]) => (
        <a key={choice} href={props.to(choice)} aria-current={choice === props.current ? "page" : undefined}>
          {name}
        </a>
      ))}
    </nav>
  );
}

/** A link that is a disabled button while it leads nowhere. */
export function Step({ to, children }: { readonly to: string | false; readonly children: string }): JSX.Element {
  return to ? (
    <a class="button" href={to}>
      {children}
    </a>
  ) : (
    <button type="button" disabled>
      {children}
    </button>
  );
}

/** `to(undefined)` is the latest page, which follows the run as it grows. */
export function Pager(props: {
  readonly slice: Slice<unknown>;
  readonly to: (from?: number) => string;
}): JSX.Element | null {
  const { slice, to } = props;
  const { from, size, total } = slice;
  if (from === 0 && total <= size) return null;
  const end = from + slice.items.length;
  return (
    <nav class="pager" aria-label="Pages">
      <span>{`${count(from + 1)}–${count(end)} of ${count(total)}`}</span>
      <Step to={from > 0 && to(0)}>First</Step>
      <Step to={from > 0 && to(Math.max(0, from - size))}>Earlier</Step>
      <Step to={end < total && to(end + size < total ? end : undefined)}>Later</Step>
      <Step to={end < total && to()}>Latest</Step>
    </nav>
  );
}
