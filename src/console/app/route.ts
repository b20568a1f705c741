// Screens are named after the `#`, so that the page works under any path with no help from its server.
import { useEffect, useState } from "preact/hooks";

export type Query = Readonly<Record<string, string | number | undefined>>;
export type Route = { readonly path: readonly string[]; readonly query: Readonly<Record<string, string>> };

export function addressOf(path: string, query: Query = {}): string {
  const given = Object.entries(query).flatMap(([key, value]) =>
    value === undefined || value === "" ? [] : [[key, `${value}`]],
  );
  return given.length > 0 ? `${path}?${new URLSearchParams(given)}` : path;
}

let shownTenant: string | undefined;

/** A run's id means the run of the tenant that is on screen, unless `query` says otherwise. */
export function inTenant(query?: Query): Query {
  return { tenant: shownTenant, ...query };
}

export function link(path: readonly string[], query?: Query): string {
  return addressOf(`#/${path.map(encodeURIComponent).join("/")}`, path.length > 1 ? inTenant(query) : query);
}

export function requestLink({ runId, id }: { readonly runId: string; readonly id: string }, query?: Query): string {
  return link(["runs", runId, "requests", id], query);
}

export function useRoute(): Route {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const update = (): void => setHash(location.hash);
    addEventListener("hashchange", update);
    update();
    return () => removeEventListener("hashchange", update);
  }, []);
  const [path = "", query = ""] = hash.replace(/^#\/?/, "").split(/\?(.*)/s);
  shownTenant = new URLSearchParams(query).get("tenant") ?? undefined;
  try {
    return {
      path: path.split("/").filter(Boolean).map(decodeURIComponent),
      query: Object.fromEntries(new URLSearchParams(query)),
    };
  } catch {
    return { path: ["malformed"], query: {} };
  }
}
