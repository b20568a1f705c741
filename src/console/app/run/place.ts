// Keeps the reader's place in a list that grows at its end: while it grows, and after Back.

import { useLayoutEffect, useRef } from "preact/hooks";
import type { Slice } from "../../api-types.ts";
import { type Live, useLive } from "../hooks.ts";
import { currentVisit } from "../visit.ts";

type Place = { readonly slice: Slice<unknown>; readonly y: number };

const MOST_ITEMS = 200;
const MOST_PLACES = 20;
const NEAR_END_PX = 40;
/** By visit. They stay in memory, since a browser writes a history entry's own state to disk. */
const places = new Map<number, Place>();

/** The component that uses it needs a new `key` for each address. */
export function useSlice<T>(path: string): Live<Slice<T>> {
  const live = useLive<Slice<T>>(path);
  const back = useRef(places.get(currentVisit()));
  const shown = useRef(back.current?.slice as Slice<T> | undefined);
  const before = shown.current;
  const follows = before !== undefined && !back.current && isAtEnd();
  if (live.data) shown.current = before ? joined(before, live.data, follows) : live.data;

  useLayoutEffect(() => {
    if (follows && shown.current?.total !== before.total) scrollTo(0, document.documentElement.scrollHeight);
    if (!live.data || !back.current) return;
    scrollTo(0, back.current.y);
    back.current = undefined;
  });
  useLayoutEffect(() => {
    const { hash } = location;
    const visit = currentVisit();
    function remember(): void {
      if (!shown.current || back.current || location.hash !== hash) return;
      places.delete(visit);
      places.set(visit, { slice: shown.current, y: scrollY });
      for (const old of [...places.keys()].slice(0, -MOST_PLACES)) places.delete(old);
    }
    if (!back.current) scrollTo(0, 0);
    const mounted = new AbortController();
    for (const event of ["scroll", "click"]) addEventListener(event, remember, { signal: mounted.signal });
    return () => mounted.abort();
  }, []);
  return { ...live, data: live.data && shown.current };
}

function isAtEnd(): boolean {
  const { scrollHeight } = document.documentElement;
  return (
    scrollY + innerHeight >= scrollHeight - NEAR_END_PX && !document.querySelector(".timeline details[open], dialog")
  );
}

/** What is on the page stays, and what is new is added after it. Only a reader who follows the end is moved on. */
function joined<T>(old: Slice<T>, fresh: Slice<T>, follows: boolean): Slice<T> {
  const passed = fresh.from - old.from;
  if (passed <= 0) return fresh;
  if (passed <= Math.min(old.items.length, MOST_ITEMS))
    return { ...fresh, from: old.from, items: [...old.items.slice(0, passed), ...fresh.items] };
  return follows ? fresh : { ...old, total: fresh.total };
}
