import { liveChildren } from "../../core/state/run.ts";
import { hasEnded } from "../../core/state/status.ts";
import type { RunHead } from "../../stores/store.ts";
import { tryLoadLatest } from "../io/load-run.ts";
import type { FeedParts } from "./run-feed.ts";

/** A child that has ended or gone is not idle: its parent is about to hear of it. */
export function isIdle(head: RunHead | undefined): head is RunHead {
  if (head?.lease !== "none" || head.status === "ready" || hasEnded(head.status)) return false;
  return head.unread === 0 || head.quarantined;
}

/** Tells whether a run's descendants all rest. It reads a child again only once that has changed. */
export class Descendants {
  private readonly parts: FeedParts;
  private readonly known = new Map<string, { readonly seq: number; readonly children: readonly string[] }>();

  constructor(parts: FeedParts) {
    this.parts = parts;
  }

  async rest(children: readonly string[]): Promise<boolean> {
    const heads = await Promise.all(children.map((id) => this.parts.heads.of(id)));
    if (!heads.every(isIdle)) return false;
    for (const head of heads) if (!head.quarantined && !(await this.rest(await this.childrenOf(head)))) return false;
    return true;
  }

  private async childrenOf({ id, seq }: RunHead): Promise<readonly string[]> {
    const known = this.known.get(id);
    if (known?.seq === seq) return known.children;
    const { store, turns } = this.parts;
    const loaded = await store.persist(() => turns.read(() => tryLoadLatest(store, id)));
    const children = loaded?.run ? liveChildren(loaded.run) : [];
    this.known.set(id, { seq, children });
    return children;
  }
}
