// What a person has typed and not yet had accepted. It is kept by the tab, so it outlives a reload and a new request.
import { useContext, useState } from "preact/hooks";
import type { Pending } from "../api-types.ts";
import { ViewerContext } from "./hooks.ts";
import { inTenant } from "./route.ts";

/** Text by the name of its field. */
export type Draft = Readonly<Record<string, string>>;
type About = Pick<Pending, "runId" | "idempotencyKey" | "input">;

const PURPOSES = ["result", "edit", "reason"] as const;
type Purpose = (typeof PURPOSES)[number];

/** A call keeps its key when it is asked about anew, which a request's id does not. */
function keyOf(by: string, { runId, idempotencyKey }: About, purpose: Purpose): string {
  return `keelson.draft ${JSON.stringify([by, inTenant().tenant, runId, idempotencyKey, purpose])}`;
}

/** A draft is for one input. After a migration, the same figures may be in other units. */
function stored(key: string, input: About["input"]): Draft {
  const kept: { input: string; draft: Draft } | null = JSON.parse(sessionStorage.getItem(key) ?? "null");
  return kept?.input === JSON.stringify(input) ? kept.draft : {};
}

export function useDraft(about: About, purpose: Purpose): [Draft, (draft: Draft) => void] {
  const key = keyOf(useContext(ViewerContext).by, about, purpose);
  const [draft, setDraft] = useState<Draft>(() => stored(key, about.input));
  function keep(next: Draft): void {
    setDraft(next);
    sessionStorage.setItem(key, JSON.stringify({ input: JSON.stringify(about.input), draft: next }));
  }
  return [draft, keep];
}

export function forgetDrafts(by: string, about: About): void {
  for (const purpose of PURPOSES) sessionStorage.removeItem(keyOf(by, about, purpose));
}
