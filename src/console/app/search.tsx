import type { JSX } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { counted } from "../../util/words.ts";
import type { Found } from "../api-types.ts";
import { refresh, useLive, useTitle } from "./hooks.ts";
import { Icon } from "./parts/icon.tsx";
import { Empty, Loaded } from "./parts/states.tsx";
import { addressOf, link, type Route } from "./route.ts";
import { RunTable } from "./runs.tsx";

/** A search may read the whole list of runs, so it is seldom repeated unasked. */
const AGAIN_MS = 300_000;

function submit(event: Event): void {
  event.preventDefault();
  const to = link(["search"], { q: String(new FormData(event.currentTarget as HTMLFormElement).get("q")).trim() });
  if (location.hash === to) refresh();
  else location.hash = to;
}

/** A phone's header has no room for the box, and leads to the screen that has it. */
export function FindRun(): JSX.Element {
  return (
    <>
      <form class="wide-only" onSubmit={submit}>
        <input type="search" name="q" placeholder="Search for a run" aria-label="Search for a run" autocomplete="off" />
      </form>
      <a class="button quiet narrow-only" href={link(["search"])} aria-label="Search">
        <Icon name="search" />
      </a>
    </>
  );
}

export function SearchScreen({ query: { q } }: Pick<Route, "query">): JSX.Element {
  useTitle("Search");
  const box = useRef<HTMLInputElement>(null);
  useEffect(() => {
    if (!q) box.current?.focus();
  }, [q]);
  return (
    <div class="page">
      <h1>Search</h1>
      <form class="filters search" key={q} onSubmit={submit}>
        <label>
          Part of a run's ID or label, or a write's whole key
          <input ref={box} type="search" name="q" defaultValue={q} maxLength={1_024} autocomplete="off" />
        </label>
        <button type="submit">Search</button>
      </form>
      {q && <Results text={q} />}
    </div>
  );
}

function Results({ text }: { readonly text: string }): JSX.Element {
  return (
    <Loaded live={useLive<Found>(addressOf("search", { q: text }), AGAIN_MS)}>
      {({ runs, more }) =>
        runs.length === 0 ? (
          <Empty icon="search" title="No runs match">
            <p>Try a shorter part of the ID. A write's key must be whole, with the same capitals.</p>
          </Empty>
        ) : (
          <div class="stack tight">
            <p class="muted" role="status">
              {more
                ? `These are the first ${runs.length}. Type more to narrow them down.`
                : `Found ${counted(runs.length, "run")}.`}
            </p>
            <div class="card">
              <RunTable runs={runs} />
            </div>
          </div>
        )
      }
    </Loaded>
  );
}
