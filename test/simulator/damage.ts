import type { InboxItem, StoredRun } from "../../src/index.ts";
import { canonical, sha256 } from "../../src/journal/canonical.ts";
import type { Commit } from "../../src/journal/commit.ts";
import type { World } from "./world.ts";

/** What each kind of damage leaves in place of one commit. */
const TO_COMMIT = {
  "commit altered": (text: string) => [text.replace(/"at":(\d+)/, (_, at) => `"at":${Number(at) + 1}`)],
  "commit torn": (text: string) => [text.slice(0, text.length / 2)],
  "commit lost": () => [],
  "commit doubled": (text: string) => [text, text],
  "key altered": (text: string) => [text.replace('{"at":', '{"as":1,"at":')],
};

/** What a later release might have written in place of one commit. The chain goes on from it, so this is no damage. */
export const FROM_LATER_RELEASE: Record<string, (commit: Commit) => object> = {
  "commit in a newer format": (commit) => ({ ...commit, format: 99 }),
  "commit with a new entry kind": (commit) => ({ ...commit, entries: [{ kind: "novelty" }, ...commit.entries] }),
};

/** `copied` is the body of another item, which stands in this one's place. */
type Harm = { readonly seq: number; readonly how: string } | { readonly item: number; readonly copied?: string };

/** Harm to stored records. It shows on every read until the run is restored. */
export class Damage {
  private readonly world: World;
  private readonly harms = new Map<string, Harm>();

  constructor(world: World) {
    this.world = world;
  }

  has(run: string) {
    return this.harms.has(run);
  }

  /** This release cannot use the snapshots of a later one. */
  isFromLaterRelease(run: string) {
    const harm = this.harms.get(run);
    return harm !== undefined && "how" in harm && harm.how in FROM_LATER_RELEASE;
  }

  toCommit(run: string, last: number) {
    if (this.has(run)) return;
    const { world } = this;
    const how = world.random.pick(Object.keys({ ...TO_COMMIT, ...FROM_LATER_RELEASE }));
    // No later commit vouches for the last, so it is the hardest case.
    const seq = world.random.chance(0.5) ? last : world.random.between(1, last);
    this.harms.set(run, { seq, how });
    world.count(how, `${run} #${seq}`);
    world.record({ kind: "damage", run, how, seq });
  }

  toItem(run: string, item: number, copied?: string) {
    if (this.has(run)) return;
    this.harms.set(run, { item, copied });
    this.world.record({ kind: "damage", run, how: copied ? "inbox item copied" : "inbox item damaged", item });
  }

  restore(run: string) {
    if (this.harms.delete(run)) this.world.record({ kind: "restored", run });
  }

  /** A run's commits above `after`, and its row, as they are read. */
  chain(run: string, { commits, row }: StoredRun, after: number) {
    const harm = this.harms.get(run);
    if (!harm || !("seq" in harm)) return { commits, row };
    const rewrite = FROM_LATER_RELEASE[harm.how];
    if (!rewrite) {
      return {
        row,
        commits: commits.flatMap((text, at) => (after + at + 1 === harm.seq ? TO_COMMIT[harm.how](text) : text)),
      };
    }
    if (after > 0) return { commits, row };
    let digest = null;
    const linked = commits.map((text, at) => {
      const commit = { ...JSON.parse(text), prev: digest };
      const written = canonical(at + 1 === harm.seq ? rewrite(commit) : commit);
      digest = sha256(written);
      return written;
    });
    return { commits: linked, row: { ...row, head: { ...row.head, digest } } };
  }

  items(run: string, items: readonly InboxItem[]) {
    const harm = this.harms.get(run);
    if (!harm || !("item" in harm)) return items;
    const altered = (body: string) => body.replace(/"digest":"(.)/, (_, first) => `"digest":"${first === "0" ? 1 : 0}`);
    return items.map((item) => (item.n === harm.item ? { ...item, body: harm.copied ?? altered(item.body) } : item));
  }
}
