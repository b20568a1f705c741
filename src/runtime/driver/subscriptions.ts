// How a process with no handler knows that another has one. A store that was never subscribed to keeps no notice of an
// end or a block, so a handler that is added later hears nothing of the past, and those who have none pay nothing.

import { isMovingIn } from "../../stores/state.ts";
import type { NoticeKind, StoreState, Subscription } from "../../stores/store.ts";
import { DAY_MS } from "../../util/time.ts";
import type { StoreConnection } from "../io/store-connection.ts";

/** A subscription lapses, so that taking a handler away does not keep runs from `prune` for ever. */
const LASTS_MS = 37 * DAY_MS;
/** Renewing it is a change to the whole store, so that is done once a week. */
const RENEWED_WITHIN_MS = 30 * DAY_MS;

export function subscriptionOf(
  state: StoreState | undefined,
  kind: NoticeKind,
  agent: string,
  now: number,
): Subscription | undefined {
  const found = state?.subscriptions?.[`${kind} ${agent}`];
  return found && found.until > now ? found : undefined;
}

/** Asks the store nothing if what it last said is enough. Requests for a person are always kept, and need no subscription. */
export async function subscribe(
  store: StoreConnection,
  kinds: readonly NoticeKind[],
  agents: readonly string[],
): Promise<void> {
  const names = kinds.flatMap((kind) => (kind === "pending" ? [] : agents.map((agent) => `${kind} ${agent}`)));
  if (names.length === 0) return;
  for (
    let state = store.knownState ?? (await store.state());
    !state.readOnly && !state.movedTo && !isMovingIn(state);
  ) {
    const now = store.time.earliest();
    const live = new Map(Object.entries(state.subscriptions ?? {}).filter(([, { until }]) => until > now));
    if (names.every((name) => (live.get(name)?.until ?? 0) > now + RENEWED_WITHIN_MS)) return;
    for (const name of names) live.set(name, { since: live.get(name)?.since ?? now, until: now + LASTS_MS });
    ({ state } = await store.changeState({ version: state.version, set: { subscriptions: Object.fromEntries(live) } }));
  }
}
