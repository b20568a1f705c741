// Where a worker dies. A signal from outside would mostly find it idle, so it sends itself the SIGKILL at a chosen point.
import type { Store } from "../../src/index.ts";

export const POINTS = [
  "after a claim",
  "with a commit on its way",
  "after a commit, before its answer",
  "in a model call",
  "before an effect",
  "after an effect",
  "in reconcile",
  "on a timer",
] as const;
export type Point = (typeof POINTS)[number];

/** It dies when it has passed `point` more than `passes` times. `delayMs` is for the timer. */
export type Fate = { readonly point: Point; readonly passes: number; readonly delayMs: number };

/** A worker may never come to its point. Once it has passed this many others, a timer will do. */
const PATIENCE = 40;

/** `lastWords` is told where it dies, and how many runs it holds. It never dies holding none. */
export function mortal(lastWords: (point: Point, holding: number) => void) {
  const held = new Set<string>();
  let fate: Fate | undefined;
  let [passed, waited] = [0, 0];

  function die(point: Point) {
    if (held.size === 0) return;
    lastWords(point, held.size);
    process.kill(process.pid, "SIGKILL");
  }

  function reach(point: Point) {
    if (!fate) return;
    if (point === fate.point && ++passed > fate.passes) die(point);
    if (fate.point === "on a timer" || ++waited > PATIENCE) setTimeout(die, fate.delayMs, "on a timer").unref();
  }

  const watching = (store: Store): Store => ({
    ...store,
    async claimDue(request) {
      const answer = await store.claimDue(request);
      for (const { id } of answer.rows) held.add(id);
      if (answer.rows.length > 0) reach("after a claim");
      return answer;
    },
    async renew(leases, leaseMs) {
      const answer = await store.renew(leases, leaseMs);
      for (const [at, { id }] of leases.entries()) if (!answer.leases[at].held) held.delete(id);
      return answer;
    },
    async append(appends) {
      for (const { id, release } of appends) if (release) held.delete(id);
      setImmediate(reach, "with a commit on its way");
      const answer = await store.append(appends);
      for (const [at, { id }] of appends.entries()) if (answer.results[at].kind === "fenced") held.delete(id);
      reach("after a commit, before its answer");
      return answer;
    },
  });

  return {
    reach,
    watching,
    /** The runtime has given the run up. */
    dropped: (address: string) => held.delete(address),
    doom(given: Fate) {
      fate = given;
    },
  };
}
