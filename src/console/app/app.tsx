import type { JSX } from "preact";
import { useCallback, useLayoutEffect, useState } from "preact/hooks";
import type { InboxPage, KnownViewer, StoreView } from "../api-types.ts";
import { useLive, ViewerContext } from "./hooks.ts";
import { InboxScreen } from "./inbox/inbox.tsx";
import { KeysHelp, useKeys } from "./keys.tsx";
import { OverviewScreen } from "./overview/overview.tsx";
import { Icon } from "./parts/icon.tsx";
import { When } from "./parts/small.tsx";
import { Empty, Loaded, Notice, Sending } from "./parts/states.tsx";
import { Text } from "./parts/text.tsx";
import { link, type Route, useRoute } from "./route.ts";
import { RunScreen } from "./run/run.tsx";
import { RunsScreen } from "./runs.tsx";
import { FindRun, SearchScreen } from "./search.tsx";
import { useScrollMemory } from "./visit.ts";

const THEME = "keelson.theme";

export function App(): JSX.Element {
  const route = useRoute();
  const live = useLive<KnownViewer>("viewer", 15_000);
  const viewer = live.data;
  const [help, setHelp] = useState(false);
  useKeys(useCallback(() => setHelp(true), []));
  const place = JSON.stringify([route.path.slice(0, isInbox(route) ? 4 : 2), route.query.cursor, route.query.tenant]);
  useScrollMemory(place);
  return (
    <>
      <header class="top">
        <a class="brand" href={link([])} aria-label="Keelson">
          <Icon name="brand" />
          <span>Keelson</span>
        </a>
        {viewer && <Sections current={isInbox(route) ? "inbox" : route.path[0]} />}
        <span class="spacer" />
        {viewer && route.path[0] !== "search" && <FindRun />}
        {viewer?.readOnly && <span class="chip view-only">View only</span>}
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
        <Sending />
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
  if (first === "overview") return <OverviewScreen query={route.query} />;
  if (first === "search") return <SearchScreen query={route.query} />;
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

function Sections({ current }: { readonly current: string | undefined }): JSX.Element {
  const { data } = useLive<InboxPage>("inbox", 3_000);
  return (
    <nav aria-label="Sections">
      <a href={link([])} aria-current={current === "inbox" ? "page" : undefined}>
        Inbox
        {data && data.items.length > 0 && <span class="count">{`${data.items.length}${data.cursor ? "+" : ""}`}</span>}
      </a>
      <a href={link(["runs"])} aria-current={current === "runs" ? "page" : undefined}>
        Runs
      </a>
      <a href={link(["overview"])} aria-current={current === "overview" ? "page" : undefined}>
        Overview
      </a>
    </nav>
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

function RestoredBanner(): JSX.Element | null {
  const restored = useLive<StoreView>("store", 3_000).data?.restored;
  if (!restored) return null;
  return (
    <div class="banner">
      <Notice tone="attention" title="The store was restored, and may have lost recent history">
        <p>
          Something that was done may be missing here, so agents now check or ask before they act. Before you approve
          anything, check that it has not happened already.
        </p>
        <p class="hint">
          For engineers: noticed <When at={restored.at} />, <Text>{restored.cause}</Text>. End this with{" "}
          <code>keelson confirm-restore</code>.
        </p>
      </Notice>
    </div>
  );
}
