import { SizedCache } from "../../util/sized-cache.ts";
import { load, NO_COMMITS } from "../io/load-row.ts";
import { loadLatest } from "../io/load-run.ts";
import type { StoreClient } from "../io/store-client.ts";
import { getRun, type Run, viewOf, withChild, withChildren } from "../queries/run-view.ts";

/** A run that waits for more children than this is wide. */
const MOST_CHILDREN = 16;
const MOST_KEPT = 8;

const isWide = ({ children }: Run): boolean => children.length > MOST_CHILDREN;

/**
 * The top run that a notice shows. Every child of a wide run may ask for a person, and reading them all for each would
 * be quadratic. So the top run then has only what the line down to the asking run adds.
 */
export class TopRuns {
  /** Wide runs, without what their children add, by where each stood. Reading one costs as much as it has children. */
  private readonly kept = new SizedCache<Promise<Run>>(MOST_KEPT);

  async above(store: StoreClient, id: string): Promise<Run> {
    const asking = await getRun(store, id);
    const ancestors: Run[] = [];
    for (let { parent } = asking; parent !== undefined; parent = ancestors.at(-1)?.parent)
      ancestors.push(await this.alone(store, parent));
    const top = ancestors.at(-1);
    if (top && !ancestors.some(isWide)) return withChildren(store, top);
    return ancestors.reduce((child, parent) => withChild(parent, child), asking);
  }

  private async alone(store: StoreClient, id: string): Promise<Run> {
    const { kept } = this;
    const { row, inboxPosted } = await load(store, id, NO_COMMITS);
    const place = [store.addressOf(id), row.head.digest, row.status, inboxPosted].join(" ");
    const view = kept.get(place) ?? loadLatest(store, id).then(viewOf);
    kept.set(place, view, 1);
    if (!(await view.then(isWide, () => false))) kept.delete(place);
    return view;
  }
}
