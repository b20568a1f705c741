import { liveChildren } from "../../core/state/run.ts";
import { hasEnded } from "../../core/state/status.ts";
import type { RunHead } from "../../stores/store.ts";
import { idOf } from "../../util/address.ts";
import { tryLoadLatest } from "../io/load-run.ts";
import type { FeedParts } from "./run-feed.ts";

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
    const heads = await Promise.all(children.map((id) => this.parts.heads.of(this.parts.store.addressOf(id))));
    const live = heads.filter((head) => !head || !hasEnded(head.status));
    if (!live.every(isIdle)) return false;
    const drivable = live.filter(({ quarantined }) => !quarantined);
    // A parent is about to be woken once the last child that can end has done so.
    if (drivable.length === 0) return live.length === heads.length;
    for (const head of drivable) if (!(await this.rest(await this.childrenOf(head)))) return false;
    return true;
  }

  private async childrenOf({ id, seq }: RunHead): Promise<readonly string[]> {
    const known = this.known.get(id);
    if (known?.seq === seq) return known.children;
    const { store, pacer } = this.parts;
    const loaded = await store.persist(() => pacer.read(() => tryLoadLatest(store, idOf(id))));
    const children = loaded?.run ? liveChildren(loaded.run) : [];
    this.known.set(id, { seq, children });
    return children;
  }
}
