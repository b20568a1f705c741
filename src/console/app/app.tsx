import type { JSX } from "preact";
import { useCallback, useEffect, useLayoutEffect, useState } from "preact/hooks";
import type { InboxPage, KnownViewer } from "../api-types.ts";
import { useLive, ViewerContext } from "./hooks.ts";
import { InboxScreen } from "./inbox/inbox.tsx";
import { KeysHelp, useKeys } from "./keys.tsx";
import { Icon } from "./parts/icon.tsx";
import { Empty, Loaded } from "./parts/states.tsx";
import { Text } from "./parts/text.tsx";
import { RestoredBanner } from "./restored.tsx";
import { link, type Route, useRoute } from "./route.ts";
import { RunScreen } from "./run/run.tsx";
import { RunsScreen } from "./runs.tsx";

const THEME = "keelson.theme";

export function App(): JSX.Element {
  const route = useRoute();
  const live = useLive<KnownViewer>("viewer", 15_000);
  const viewer = live.data;
  const [help, setHelp] = useState(false);
  useKeys(useCallback(() => setHelp(true), []));
  const place = JSON.stringify([route.path.slice(0, isInbox(route) ? 4 : 2), route.query.cursor, route.query.tenant]);
  useEffect(() => void scrollTo(0, 0), [place]);
  return (
    <>
      <header class="top">
        <a class="brand" href={link([])} aria-label="Keelson">
          <Icon name="brand" />
          <span>Keelson</span>
        </a>
        {viewer && <Sections inbox={isInbox(route)} />}
        <span class="spacer" />
        {viewer && <FindRun />}
        {viewer?.readOnly && <span class="chip">View only</span>}
        {viewer && (
          <span class="viewer wide-only">
            <Text>{viewer.tenant === null ? viewer.by : `${viewer.by} · ${viewer.tenant}`}</Text>
          </span>
        )}
        <button type="button" class="quiet wide-only" aria-label="Keyboard shortcuts" onClick={() => setHelp(true)}>
          <Icon name="keys" />
        </button>
        <ThemeSwitch />
      </header>
      <main>
        {viewer && <RestoredBanner />}
        <Loaded live={viewer ? { data: viewer } : live}>
          {(known) => (
            <ViewerContext.Provider value={known}>
              <Screen route={route} />
            </ViewerContext.Provider>
          )}
        </Loaded>
      </main>
      {help && <KeysHelp onClose={() => setHelp(false)} />}
    </>
  );
}

function isInbox({ path: [first, , part] }: Route): boolean {
  return first === undefined || (first === "runs" && (part === "requests" || part === "blocked"));
}

function Screen({ route }: { readonly route: Route }): JSX.Element {
  const [first, id, tab = "timeline"] = route.path;
  if (isInbox(route)) return <InboxScreen route={route} />;
  if (first === "runs")
    return id === undefined ? (
      <RunsScreen query={route.query} />
    ) : (
      <RunScreen key={JSON.stringify([route.query.tenant, id])} id={id} tab={tab} query={route.query} />
    );
  return (
    <Empty icon="question" title="There is no such page">
      <a href={link([])}>Go to the inbox</a>
    </Empty>
  );
}

function Sections({ inbox }: { readonly inbox: boolean }): JSX.Element {
  const { data } = useLive<InboxPage>("inbox", 3_000);
  return (
    <nav aria-label="Sections">
      <a href={link([])} aria-current={inbox ? "page" : undefined}>
        Inbox
        {data && data.items.length > 0 && <span class="count">{`${data.items.length}${data.cursor ? "+" : ""}`}</span>}
      </a>
      <a href={link(["runs"])} aria-current={inbox ? undefined : "page"}>
        Runs
      </a>
    </nav>
  );
}

function FindRun(): JSX.Element {
  function open(event: Event): void {
    event.preventDefault();
    const form = event.currentTarget as HTMLFormElement;
    const id = String(new FormData(form).get("run")).trim();
    if (id !== "") location.hash = link(["runs", id]);
    form.reset();
    form.querySelector("input")?.blur();
  }
  return (
    <form class="wide-only" onSubmit={open}>
      <input type="search" name="run" placeholder="Go to a run ID" aria-label="Go to a run ID" autocomplete="off" />
    </form>
  );
}

/** The theme follows the system setting until this switch is first used. */
function ThemeSwitch(): JSX.Element {
  const [theme, setTheme] = useState(localStorage.getItem(THEME));
  useLayoutEffect(() => {
    document.documentElement.style.colorScheme = theme ?? "";
  }, [theme]);
  function flip(): void {
    const dark = theme === null ? matchMedia("(prefers-color-scheme: dark)").matches : theme === "dark";
    localStorage.setItem(THEME, dark ? "light" : "dark");
    setTheme(dark ? "light" : "dark");
  }
  return (
    <button type="button" class="quiet" aria-label="Switch between light and dark" onClick={flip}>
      <Icon name="theme" />
    </button>
  );
}
